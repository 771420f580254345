// All about one function: its numbers, latency, slowest calls, callers and callees.

import { button, el, facts } from "./dom.js";
import { NONE } from "./forest.js";
import { change, count, counted, duration, moment, percent } from "./format.js";
import { badgesOf } from "./function_table.js";
import { histogramOf } from "./histogram.js";

/** @import { App } from "./app.js" */
/** @import { Child, Fact } from "./dom.js" */
/** @import { Neighbour } from "./forest.js" */
/** @import { Recording } from "./recording.js" */

const FIRST_ROWS = 6;
const MORE_ROWS = 200;

/**
 * @param {string} title
 * @param {string} remark
 * @param {Child} content
 */
function section(title, remark, content) {
  const heading = el("h3", {}, title, el("span", { class: "muted" }, remark));
  return el("section", { "aria-label": title }, heading, content);
}

/** @param {...Child} text */
function remarkOf(...text) {
  return el("p", { class: "muted" }, ...text);
}

/**
 * A list that shows its first rows, and more on request.
 * @template Entry
 * @param {Entry[]} entries
 * @param {(entry: Entry) => HTMLElement} rowOf
 */
function listOf(entries, rowOf) {
  const list = el("div", { class: "list" });
  /** @type {(from: number, to: number) => void} */
  const extend = (from, to) => {
    list.append(...entries.slice(from, to).map(rowOf));
    if (to >= entries.length) return;
    const more = button(`${count(entries.length - to)} more…`, () => {
      more.remove();
      extend(to, to + MORE_ROWS);
      /** @type {HTMLElement} */ (list.children[to]).focus();
    });
    more.className = "muted";
    list.append(more);
  };
  extend(0, FIRST_ROWS);
  return list;
}

/**
 * @param {(() => void) | null} action
 * @param {number} share how much of the row its bar fills
 * @param {string} name
 * @param {string[]} figures
 */
function entryOf(action, share, name, figures) {
  const row = action ? button("", action) : el("div");
  row.append(el("span", { class: "name", title: name }, name));
  row.append(...figures.map((figure) => el("span", { class: "number" }, figure)));
  row.style.setProperty("--share", String(Math.min(1, share || 0)));
  return row;
}

/**
 * @param {App} app
 * @param {number} fn
 * @param {Neighbour[]} neighbours
 */
function neighboursOf(app, fn, neighbours) {
  const { summary, names, costs } = app.recording;
  if (!neighbours.length) return remarkOf("None that is traced.");
  const allCalls = neighbours.reduce((sum, { calls }) => sum + calls, 0);
  return listOf(neighbours, ({ fn: other, calls, total }) =>
    entryOf(
      other === NONE ? null : () => app.showFunction(other),
      summary.has_times ? total / costs.total[fn] : calls / allCalls,
      other === NONE ? "(start of a stack)" : names[other],
      summary.has_times ? [counted(calls, "call"), duration(total)] : [counted(calls, "call")],
    ),
  );
}

/**
 * @param {App} app
 * @param {number} fn
 */
function slowestOf(app, fn) {
  const { timeline } = app;
  if (!timeline) {
    const option = el("code", {}, "fluoro record --mode trace");
    return remarkOf("Single calls are kept by ", option, " and by flight mode.");
  }
  const { slowest } = timeline;
  const calls = [...slowest.byFunction.of(fn)];
  if (!calls.length) return remarkOf("No call of it ends in this recording.");
  return listOf(calls, (call) => {
    const [thread, start, length] = [
      slowest.thread[call],
      slowest.start[call],
      slowest.length[call],
    ];
    const { label, row } = timeline.numbered[thread];
    return entryOf(
      () => app.showCall({ thread, depth: slowest.depth[call], start, end: start + length }),
      slowest.duration[call] / slowest.duration[calls[0]],
      `${label} (${row.tid})`,
      [`at ${moment(start)}`, duration(slowest.duration[call])],
    );
  });
}

/**
 * @param {Recording} recording
 * @param {number} fn
 * @returns {Fact[]}
 */
function figuresOf(recording, fn) {
  const { summary, costs, before } = recording;
  /** @type {(key: keyof typeof costs, show: (value: number) => string) => string} */
  const figure = (key, show) => {
    const value = costs[key][fn];
    if (before && (key === "calls" || summary.before?.mode !== "count")) {
      return `${show(before[key][fn])} → ${show(value)} (${change(before[key][fn], value)})`;
    }
    return key === "calls" ? show(value) : `${show(value)} (${percent(value, summary.run.total)})`;
  };
  const timed = summary.has_times;
  const sampled = recording.histogram(fn).index.length > 0;
  return [
    timed && ["Self", figure("self", duration)],
    timed && ["Total", figure("total", duration)],
    ["Calls", figure("calls", count)],
    recording.unfinished[fn] > 0 && ["Unfinished", count(recording.unfinished[fn])],
    recording.waiting[fn] > 0 && ["Waiting", duration(recording.waiting[fn])],
    sampled && ["Median", duration(recording.median[fn])],
    sampled && ["p99", duration(recording.p99[fn])],
    timed && ["Max", duration(recording.max[fn])],
  ];
}

/**
 * @param {App} app
 * @param {number} fn
 * @returns {Child[]}
 */
export function functionPanel(app, fn) {
  const { recording } = app;
  const buckets = recording.histogram(fn);
  const timed = recording.summary.has_times;
  const latency = buckets.index.length ? histogramOf(buckets) : remarkOf("No call was timed.");
  return [
    el("h2", {}, el("span", { class: "name" }, recording.names[fn]), ...badgesOf(recording, fn)),
    remarkOf(recording.location(fn, true)),
    facts(figuresOf(recording, fn)),
    timed && section("Latency", "as measured, on log scales", latency),
    timed && section("Slowest calls", app.timeline ? "as measured" : "", slowestOf(app, fn)),
    section("Callers", "", neighboursOf(app, fn, recording.forest.callers(fn))),
    section("Callees", "", neighboursOf(app, fn, recording.forest.callees(fn))),
  ];
}
