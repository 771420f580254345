// All about one function: its numbers, latency, slowest calls, callers and callees.

import { button, el, facts } from "./dom.js";
import { NONE } from "./forest.js";
import { count, counted, duration, lowerBoundOf, moment, percent } from "./format.js";
import { labelOf } from "./function_label.js";
import { histogramOf } from "./histogram.js";
import { entryOf, listOf, remarkOf, section } from "./lists.js";
import { verdictOf } from "./recording.js";
import { threadName } from "./timeline.js";

/** @import { App } from "./app.js" */
/** @import { Child, Fact } from "./dom.js" */
/** @import { Neighbour } from "./forest.js" */
/** @import { Recording } from "./recording.js" */

/**
 * @param {App} app
 * @param {Neighbour[]} neighbours
 */
function neighboursOf(app, neighbours) {
  const { recording } = app;
  const timed = recording.summary.has_times;
  if (!neighbours.length) return remarkOf("None that was recorded.");
  const all = neighbours.reduce((sum, { calls, total }) => sum + (timed ? total : calls), 0);
  return listOf(neighbours, ({ fn, calls, exact, total }) =>
    entryOf(
      fn === NONE ? null : () => app.showFunction(fn),
      (timed ? total : calls) / all,
      fn === NONE ? ["(start of a stack)"] : labelOf(recording, fn),
      [exact ? counted(calls, "call") : "", ...(timed ? [duration(total)] : [])],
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
  if (!calls.length) return remarkOf("The timeline has no call of it.");
  return listOf(calls, (call) => {
    const [thread, start, end] = [slowest.thread[call], slowest.start[call], slowest.end[call]];
    return entryOf(
      () => app.showCall({ fn, thread, start, end }),
      slowest.duration[call] / slowest.duration[calls[0]],
      [el("span", { class: "name" }, threadName(timeline.numbered[thread]))],
      [
        `at ${moment(start)}`,
        lowerBoundOf(duration(slowest.duration[call]), slowest.atLeast[call] > 0),
      ],
    );
  });
}

/**
 * @param {Recording} recording
 * @param {number} fn
 * @returns {Fact[]}
 */
function figuresOf({ summary, table, changes, weights }, fn) {
  const change = changes.get(fn);
  const share = percent(weights[fn], summary.run.weight);
  const waits = summary.shows_blocked || summary.shows_preempted;
  return [
    change !== undefined && ["Verdict", verdictOf(change)],
    table.running[fn] >= 0 && [
      waits ? "Running" : "Self",
      `${duration(table.running[fn])} (${share})`,
    ],
    table.blocked[fn] > 0 && ["Blocked", duration(table.blocked[fn])],
    table.preempted[fn] > 0 && ["Preempted", duration(table.preempted[fn])],
    table.total[fn] >= 0 && ["Total", duration(table.total[fn])],
    table.calls[fn] >= 0 && [
      "Calls",
      count(table.calls[fn]) + (summary.has_times ? "" : ` (${share})`),
    ],
    table.unfinished[fn] > 0 && ["Unfinished", count(table.unfinished[fn])],
    table.samples[fn] > 0 && ["Samples", count(table.samples[fn])],
  ];
}

/**
 * Everything here is as measured, so that the figures, the bars and the calls agree.
 * @param {App} app
 * @param {number} fn
 * @returns {Child[]}
 */
function latencyOf(app, fn) {
  const { recording, timeline } = app;
  const { median, p99, max } = recording.measured;
  if (!(max[fn] >= 0)) return [];
  const buckets = recording.histogram(fn);
  const timed = buckets.count.reduce((sum, calls) => sum + calls, 0);
  const slowest = timeline?.slowest.byFunction.of(fn)[0];
  const openEnded = slowest !== undefined && Boolean(timeline?.slowest.atLeast[slowest]);
  const corrected = recording.summary.run.subtracted > 0;
  return [
    section(
      "Latency",
      corrected ? "as measured; the table subtracts the probes" : "as measured",
      facts([
        timed > 0 && ["Median", duration(median[fn])],
        timed > 0 && ["p99", duration(p99[fn])],
        ["Max", lowerBoundOf(duration(max[fn]), openEnded)],
        timed > 0 && timed < recording.table.calls[fn] && ["Calls timed", count(timed)],
      ]),
      timed > 0 && histogramOf(buckets),
    ),
    section("Slowest calls", timeline ? "with those nested in them" : "", slowestOf(app, fn)),
  ];
}

/**
 * @param {App} app
 * @param {number} fn
 * @returns {Child[]}
 */
export function functionPanel(app, fn) {
  const { recording } = app;
  const { forest, names, fullNames, sources } = recording;
  const gone = forest.isGone(fn) ? "in the earlier recording" : "";
  const hasLines = sources.functions.some((one) => one.fn === fn);
  return [
    el("h2", { class: "label" }, ...labelOf(recording, fn)),
    remarkOf(
      recording.location(fn, true),
      hasLines && button("Time by line", () => app.showSource(fn), { class: "link" }),
    ),
    fullNames[fn] !== names[fn] && el("details", {}, el("summary", {}, "Full name"), fullNames[fn]),
    facts(figuresOf(recording, fn)),
    ...latencyOf(app, fn),
    section("Callers", gone, neighboursOf(app, forest.callers(fn))),
    section("Callees", gone, neighboursOf(app, forest.callees(fn))),
  ];
}
