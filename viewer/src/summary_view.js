// The opening view: how the run ended, where its time went, which calls were slow and why, and what
// is missing. Each line leads to the view that has more.

import { button, el } from "./dom.js";
import { count, counted, duration, lowerBoundOf, moment, percent } from "./format.js";
import { badge, labelOf } from "./function_label.js";
import { entryOf, listOf, remarkOf, section } from "./lists.js";

/** @import { App } from "./app.js" */
/** @import { Finding, SlowCall } from "./recording.js" */

const TOP_FUNCTIONS = 8;
const TOP_WAITS = 3;
const FIRST_CALLS = 3;

/**
 * The indexes of the largest values above zero, largest first.
 * @param {Float64Array} values
 * @param {number} limit
 */
function largest(values, limit) {
  const above = [...values.keys()].filter((i) => values[i] > 0);
  return above.sort((a, b) => values[b] - values[a] || a - b).slice(0, limit);
}

/** @param {App} app */
function endingOf(app) {
  const { recording, timeline } = app;
  const { text, abnormal, thread, stack } = recording.summary.ending;
  const sentence = text
    ? `${text[0].toUpperCase()}${text.slice(1)}.`
    : "The recording does not hold the program's end.";
  const lastCalls =
    thread !== null &&
    timeline?.numbered[thread] &&
    button("Show its last calls", () => app.showEnd(thread));
  const frames = stack.map((fn) =>
    entryOf(() => app.showFunction(fn), 0, labelOf(recording, fn), [recording.location(fn)]),
  );
  return el(
    "section",
    { class: abnormal ? "verdict bad" : "verdict", "aria-label": "How it ended" },
    el("h2", {}, el("span", {}, sentence), lastCalls || null),
    frames.length > 0 &&
      section(
        "Open calls",
        "innermost first",
        listOf(frames, (row) => row, 4),
      ),
  );
}

/** @param {App} app */
function changesOf(app) {
  const { recording } = app;
  if (!recording.comparison) return null;
  const { verdict, sign, remarks, rows } = recording.comparison;
  const changed = rows.filter((row) => row.sign);
  return el(
    "section",
    { class: sign > 0 ? "verdict bad" : "verdict", "aria-label": "What changed" },
    el(
      "h2",
      {},
      el("span", {}, verdict),
      button("Show the difference", () => app.show("diff")),
    ),
    ...remarks.map((remark) => remarkOf(remark)),
    listOf(changed, ({ fn, verdict: word, change }) =>
      entryOf(() => app.showFunction(fn), 0, labelOf(recording, fn), [word, change]),
    ),
  );
}

/** @param {App} app */
function runningOf(app) {
  const { recording } = app;
  const { summary, weights } = recording;
  const title = summary.has_times
    ? "Where the running time went"
    : "Which functions were called most";
  const show = summary.has_times ? duration : count;
  const rows = largest(weights, TOP_FUNCTIONS).map((fn) => {
    const figure = summary.has_times ? recording.runningText(fn) : count(weights[fn]);
    const figures = [figure, percent(weights[fn], summary.run.weight)];
    return entryOf(
      () => app.showFunction(fn),
      weights[fn] / summary.run.weight,
      labelOf(recording, fn),
      figures,
    );
  });
  if (!rows.length) return section(title, "", remarkOf("Nothing ran in the recorded part."));
  const all = button("As a flame graph", () => app.show("flame"), { class: "link" });
  return section(
    title,
    `${show(summary.run.weight)} in all`,
    el("div", { class: "list" }, ...rows),
    all,
  );
}

/** @param {App} app */
function waitingOf(app) {
  const { recording } = app;
  const { summary, table } = recording;
  if (!summary.shows_blocked && !summary.shows_preempted) return null;
  const waiting = table.blocked.map((blocked, fn) => blocked + table.preempted[fn]);
  const rows = largest(waiting, TOP_WAITS).map((fn) => {
    const state = table.blocked[fn] >= table.preempted[fn] ? "mostly blocked" : "mostly preempted";
    const share = waiting[fn] / summary.run.waiting;
    return entryOf(() => app.showFunction(fn), share, labelOf(recording, fn), [
      state,
      duration(waiting[fn]),
    ]);
  });
  return section(
    "Where threads waited",
    `${duration(summary.run.waiting)} in all`,
    el("div", { class: "list waiting" }, ...rows),
  );
}

/**
 * @param {App} app
 * @param {Finding} finding
 */
function findingOf(app, { fn, calls, tail, groups }) {
  const { recording } = app;
  const { median, max } = recording.measured;
  /** @param {SlowCall} call */
  const rowOf = (call) =>
    entryOf(
      () => app.showCall(call),
      call.duration / calls[0].duration,
      [
        call.triggered && badge("trigger", "This call tripped a trigger", "trigger"),
        el("span", { class: "cause", title: call.cause }, call.cause),
        el("span", { class: "values muted", title: call.values }, call.values),
      ],
      [`at ${moment(call.start)}`, lowerBoundOf(duration(call.duration), call.at_least)],
    );
  const usual = median[fn] >= 0 ? `typically ${duration(median[fn])}` : "";
  const worst = !calls.length && `slowest ${duration(max[fn])}`;
  return el(
    "div",
    { class: "finding" },
    el(
      "div",
      { class: "list title" },
      entryOf(() => app.showFunction(fn), 0, labelOf(recording, fn), [
        [counted(recording.table.calls[fn], "call"), usual, worst].filter(Boolean).join(", "),
      ]),
    ),
    calls.length > 0 && listOf(calls, rowOf, FIRST_CALLS),
    tail &&
      el(
        "div",
        { class: "tail" },
        remarkOf(
          `The slowest ${tail.percent}%, ${counted(tail.calls, "call")} of ${duration(tail.least)} or more, by cause:`,
        ),
        listOf(
          groups,
          (group) =>
            entryOf(
              () => app.showCall(group.slowest),
              group.calls / tail.calls,
              [el("span", { class: "cause", title: group.cause }, group.cause)],
              [counted(group.calls, "call"), percent(group.calls, tail.calls)],
            ),
          FIRST_CALLS,
        ),
      ),
  );
}

/** @param {App} app */
function slowCallsOf(app) {
  const { summary, findings } = app.recording;
  if (!summary.has_durations) return null;
  const option = el("code", {}, "--mode flight");
  return section(
    "Slow calls",
    "as measured",
    ...findings.map((finding) => findingOf(app, finding)),
    !findings.length && remarkOf("No call took much longer than its function usually does."),
    findings.length > 0 &&
      !summary.has_timeline &&
      remarkOf("To see why they were slow, record with ", option, "."),
  );
}

/** @param {App} app */
function missingOf({ recording }) {
  const { run, before, selection } = recording.summary;
  /** @type {(key: "missing" | "notes") => string[]} */
  const both = (key) => [...run[key], ...(before?.[key] ?? []).map((text) => `Before: ${text}`)];
  const notes = [
    ...(selection ? [`This page shows only a part of the recording: ${selection}`] : []),
    ...both("notes"),
  ];
  return section(
    "What is missing",
    "",
    el("ul", { class: "missing" }, ...both("missing").map((text) => el("li", {}, text))),
    run.complete && before?.complete !== false && el("p", {}, "No events were lost."),
    el("ul", { class: "notes muted" }, ...notes.map((text) => el("li", {}, text))),
  );
}

export class SummaryView {
  /** @param {App} app */
  constructor(app) {
    this.scroller = el(
      "div",
      { class: "summary", tabindex: "-1" },
      changesOf(app),
      endingOf(app),
      el("div", { class: "column" }, runningOf(app), waitingOf(app), missingOf(app)),
      el("div", { class: "column" }, slowCallsOf(app)),
    );
    this.element = el("div", {}, this.scroller);
  }

  focus() {
    this.scroller.focus();
  }
}
