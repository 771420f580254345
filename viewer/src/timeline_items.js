// The things on the timeline that can be pointed at, and what the page says about each.

import { el, facts } from "./dom.js";
import { count, counted, duration, lowerBoundOf, moment } from "./format.js";
import { badge, labelOf } from "./function_label.js";
import { EVENT, SPAN, threadName } from "./timeline.js";

/** @import { Child, Fact } from "./dom.js" */
/** @import { Recording, SlowCall } from "./recording.js" */
/** @import { Thread, Timeline } from "./timeline.js" */

/**
 * @typedef {object} Item
 * @property {"span" | "wait" | "blocking" | "event" | "trigger"} kind
 * @property {Thread} thread
 * @property {number} index in the table of its kind
 * @property {number} depth of a span
 */

/** @type {[flag: number, text: string][]} */
const REMARKS = [
  [SPAN.CUT, "cut by the page's range of time"],
  [SPAN.RESUMED, "began before this stretch"],
  [SPAN.SUSPENDED, "goes on after this stretch"],
  [SPAN.UNWOUND, "left without returning"],
  [SPAN.UNFINISHED, "still running when the recording ended"],
  [SPAN.TAIL, "ended in a jump to untraced code"],
  [SPAN.BOUNDED, "its end was not seen, and may be earlier"],
];

/**
 * @param {Timeline} timeline
 * @param {Item} item
 * @returns {{ start: number, end: number, fn?: number }}
 */
export function boundsOf(timeline, { kind, thread, index }) {
  if (kind === "trigger") return thread.triggers[index];
  const { start, end } = {
    span: timeline,
    wait: timeline.waits,
    blocking: timeline.blocking,
    event: timeline.events,
  }[kind];
  const fn = kind === "span" ? timeline.fn[index] : undefined;
  return { start: start[index], end: end[index], fn };
}

/** @typedef {{ title: Child[], remark: string, rows: Fact[], slow?: SlowCall }} Account */

/**
 * A span's duration, in the one form that its label and its details both give.
 * @param {Timeline} timeline
 * @param {number} span
 */
export function durationOf(timeline, span) {
  const flags = timeline.flags[span];
  const figure = duration(timeline.extra(span).duration);
  if (flags & SPAN.BOUNDED && !(flags & SPAN.AT_LEAST)) return `at most ${figure}`;
  return lowerBoundOf(figure, Boolean(flags & SPAN.AT_LEAST));
}

/**
 * @param {string} values one of Timeline.values
 * @returns {Fact[]}
 */
function valueFacts(values) {
  const texts = values.split("\t");
  return texts.map((name, i) => i % 2 === 0 && [name, texts[i + 1]]);
}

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
      title: [`${counted(extra.calls, "call")} merged`],
      remark: `the longest is of ${recording.names[fn]}`,
      rows: [
        ["Span", duration(end - start)],
        ["In calls", duration(extra.busy)],
      ],
    };
  }
  const remarks = REMARKS.filter(([flag]) => timeline.flags[index] & flag).map(([, text]) => text);
  const whole = extra.duration + extra.stalled === end - start;
  const self = extra.self ?? end - start - timeline.calleeTime(thread, depth, index);
  const slow = recording.slowCall(fn, thread.row.number, end);
  return {
    title: [
      ...labelOf(recording, fn),
      slow?.triggered ? badge("trigger", "This call tripped a trigger", "trigger") : null,
    ],
    remark: [recording.location(fn), ...remarks].filter(Boolean).join(" · "),
    rows: [
      ["Duration", durationOf(timeline, index)],
      ...(extra.values < 0 ? [] : valueFacts(timeline.values[extra.values])),
      !whole && ["This stretch", duration(end - start)],
      ["Outside callees", duration(self)],
      extra.stalled > 0 && ["Stalls, left out", duration(extra.stalled)],
      extra.blocked > 0 && ["Blocked", duration(extra.blocked)],
      extra.runnable > 0 && ["Preempted", duration(extra.runnable)],
    ],
    slow,
  };
}

/**
 * @param {Timeline} timeline
 * @param {number} index
 * @returns {Account}
 */
function accountOfBlocking({ blocking, numbered }, index) {
  const waker = numbered[blocking.waker[index]];
  return {
    title: [blocking.sites[blocking.site[index]]],
    remark: "a call that blocked",
    rows: [
      ["Duration", duration(blocking.end[index] - blocking.start[index])],
      ["Ended by", waker ? threadName(waker) : "no thread that is known"],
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
      title: [`${counted(waits.count[index], "wait")} merged`],
      remark: "off the processor",
      rows: [
        ["Blocked", duration(blocked)],
        ["Preempted", duration(runnable)],
      ],
    };
  }
  return {
    title: [blocked ? "Blocked" : "Preempted"],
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
      title: [stall ? "Stalled" : "Events missing"],
      remark: stall
        ? "time that went to the recorder, and to no function"
        : "lost, overwritten or not recorded",
      rows: [["Duration", duration(events.end[index] - events.start[index])], merged],
    };
  }
  return {
    title: [text],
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
  if (item.kind === "blocking") return accountOfBlocking(timeline, item.index);
  const trigger = item.thread.triggers[item.index];
  const span = timeline.find(trigger);
  if (span) return accountOfSpan(recording, timeline, { kind: "span", ...span });
  const { fn, thread, start, end } = trigger;
  return {
    title: labelOf(recording, fn),
    remark: "this call tripped a trigger, and its events are gone",
    rows: [["Duration", duration(end - start)]],
    slow: recording.slowCall(fn, thread, end),
  };
}

/**
 * @param {Recording} recording
 * @param {Timeline} timeline
 * @param {Item} item
 * @param {boolean} [whole] with all that `slowest` says of the call, and not only its cause
 */
export function describeItem(recording, timeline, item, whole = false) {
  const { title, remark, rows, slow } = accountOf(recording, timeline, item);
  const { start, end } = boundsOf(timeline, item);
  return el(
    "div",
    { class: "subject" },
    el("strong", { class: "label" }, ...title),
    el("span", { class: "muted" }, remark),
    facts([
      ...rows,
      slow !== undefined && !whole && ["Cause", slow.cause],
      ["Start", moment(start, Math.min(end - start || Infinity, start) / 1000)],
      ["Thread", threadName(item.thread)],
    ]),
    slow && whole ? el("pre", { class: "story" }, slow.story) : null,
  );
}
