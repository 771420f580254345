// The things on the timeline that can be pointed at, and what the page says about each.

import { el, facts } from "./dom.js";
import { count, counted, duration, moment } from "./format.js";
import { EVENT, SPAN } from "./timeline.js";

/** @import { Fact } from "./dom.js" */
/** @import { Recording } from "./recording.js" */
/** @import { Thread, Timeline } from "./timeline.js" */

/**
 * @typedef {object} Item
 * @property {"span" | "wait" | "event" | "trigger"} kind
 * @property {Thread} thread
 * @property {number} index in the table of its kind
 * @property {number} depth of a span
 */

/** @type {[flag: number, text: string][]} */
const REMARKS = [
  [SPAN.RESUMED, "began before this stretch"],
  [SPAN.SUSPENDED, "goes on after this stretch"],
  [SPAN.UNWOUND, "left without returning"],
  [SPAN.UNFINISHED, "still running when the recording ended"],
  [SPAN.TAIL, "ended in a jump to untraced code"],
];

/**
 * @param {Timeline} timeline
 * @param {Item} item
 * @returns {{ start: number, end: number, fn?: number }}
 */
export function boundsOf(timeline, { kind, thread, index }) {
  if (kind === "trigger") return thread.triggers[index];
  const { start, end } = { span: timeline, wait: timeline.waits, event: timeline.events }[kind];
  const fn = kind === "span" ? timeline.fn[index] : undefined;
  return { start: start[index], end: end[index], fn };
}

/** @typedef {{ title: string, remark: string, rows: Fact[] }} Account */

/**
 * @param {Recording} recording
 * @param {Timeline} timeline
 * @param {Item} item
 * @returns {Account}
 */
function accountOfSpan(recording, timeline, { thread, depth, index }) {
  const [start, end, fn] = [timeline.start[index], timeline.end[index], timeline.fn[index]];
  const extra = timeline.extra(index);
  if (timeline.flags[index] & SPAN.MERGED) {
    return {
      title: `${counted(extra.calls, "call")} merged`,
      remark: `the longest is of ${recording.names[fn]}`,
      rows: [
        ["Span", duration(end - start)],
        ["In calls", duration(extra.busy)],
      ],
    };
  }
  const remarks = REMARKS.filter(([flag]) => timeline.flags[index] & flag).map(([, text]) => text);
  const { blocked, runnable } = timeline.waitsIn(thread, start, end);
  const whole = extra.duration + extra.stalled === end - start;
  const self = extra.self ?? end - start - timeline.calleeTime(thread, depth, index);
  return {
    title: recording.names[fn],
    remark: [recording.location(fn), ...remarks].filter(Boolean).join(" · "),
    rows: [
      ["Duration", duration(extra.duration)],
      !whole && ["This stretch", duration(end - start)],
      ["Outside callees", duration(self)],
      extra.stalled > 0 && ["Stalls, left out", duration(extra.stalled)],
      blocked > 0 && ["Blocked", duration(blocked)],
      runnable > 0 && ["Preempted", duration(runnable)],
      extra.argument !== null && [
        "Argument",
        `${extra.argument} (0x${extra.argument.toString(16)})`,
      ],
    ],
  };
}

/**
 * @param {Timeline["waits"]} waits
 * @param {number} index
 * @returns {Account}
 */
function accountOfWait(waits, index) {
  const [blocked, runnable] = [waits.blocked[index], waits.runnable[index]];
  if (waits.count[index] > 1) {
    return {
      title: `${counted(waits.count[index], "wait")} merged`,
      remark: "off the processor",
      rows: [
        ["Blocked", duration(blocked)],
        ["Preempted", duration(runnable)],
      ],
    };
  }
  return {
    title: blocked ? "Blocked" : "Preempted",
    remark: blocked ? "asleep, or waiting for a lock or I/O" : "ready, but waiting for a processor",
    rows: [["Duration", duration(blocked + runnable)]],
  };
}

/**
 * @param {Timeline["events"]} events
 * @param {number} index
 * @returns {Account}
 */
function accountOfEvent(events, index) {
  const [text, value] = events.texts[index];
  const kind = events.kind[index];
  /** @type {Fact} */
  const merged = events.count[index] > 1 && ["Merged with it", count(events.count[index] - 1)];
  if (kind >= EVENT.STALL) {
    const stall = kind === EVENT.STALL;
    return {
      title: stall ? "Stalled" : "Events missing",
      remark: stall
        ? "time that went to the recorder, and to no function"
        : "lost, overwritten or not recorded",
      rows: [["Duration", duration(events.end[index] - events.start[index])], merged],
    };
  }
  return {
    title: text,
    remark: ["mark", "custom event", "typed event"][kind],
    rows: [kind !== EVENT.CUSTOM && [kind === EVENT.MARK ? "Value" : "Type", value], merged],
  };
}

/**
 * @param {Recording} recording
 * @param {Timeline} timeline
 * @param {Item} item
 * @returns {Account}
 */
function accountOf(recording, timeline, item) {
  if (item.kind === "span") return accountOfSpan(recording, timeline, item);
  if (item.kind === "wait") return accountOfWait(timeline.waits, item.index);
  if (item.kind === "event") return accountOfEvent(timeline.events, item.index);
  const { fn, start, end } = item.thread.triggers[item.index];
  return {
    title: recording.names[fn],
    remark: "this call tripped a trigger",
    rows: [["Duration", duration(end - start)]],
  };
}

/**
 * @param {Recording} recording
 * @param {Timeline} timeline
 * @param {Item} item
 */
export function describeItem(recording, timeline, item) {
  const { title, remark, rows } = accountOf(recording, timeline, item);
  const { start, end } = boundsOf(timeline, item);
  const { label, row } = item.thread;
  return el(
    "div",
    { class: "subject" },
    el("strong", {}, title),
    el("span", { class: "muted" }, remark),
    facts([
      ...rows,
      ["Start", moment(start, Math.min(end - start || Infinity, start) / 1000)],
      ["Thread", `${label} (${row.tid})`],
    ]),
  );
}
