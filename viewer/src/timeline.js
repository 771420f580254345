// The timeline's data, as src/cli/page/timeline.c chose it. A span is one stretch of a call, or a
// run of short calls merged into a block. Spans lie by thread, then depth, then time, so that what
// is in view is found by bisection.

import { Groups, lowerBound } from "./numbers.js";

/** @import { Columns } from "./columns.js" */

/**
 * @typedef {object} ThreadRow
 * @property {number} number
 * @property {number} tid
 * @property {number} pid
 * @property {string} name
 * @property {number} start
 * @property {number} end
 * @property {number} spans how many rows of that table are its own
 * @property {number} waits
 * @property {number} events
 * @property {number} blocking
 * @property {string} remark such as "crashed"; or empty
 */

/** @typedef {{ fn: number, thread: number, start: number, end: number }} Call `thread` is the recording's number */
/** @typedef {{ first: number, end: number }} Range of indexes */

/**
 * @typedef {object} Thread
 * @property {ThreadRow} row
 * @property {string} label
 * @property {number} firstLane
 * @property {number} depth its number of lanes
 * @property {Range} waits
 * @property {Range} events
 * @property {Range} blocking
 * @property {Call[]} triggers
 * @property {boolean} eventful whether it has a trigger, or any event but stalls
 */

/**
 * @typedef {object} Detail
 * @property {number} from
 * @property {number} to
 * @property {number} threshold calls shorter than this may have been merged
 * @property {number} kept_calls
 * @property {number} merged_calls
 * @property {number} merged_waits
 * @property {number} merged_events
 * @property {number} omitted_blocking
 * @property {string} command makes this page again, given a range
 */

// As in src/cli/page/spans.h and marks.h.
export const SPAN = {
  MERGED: 1,
  VALUES: 2,
  DURATION: 4,
  OFF: 8,
  RESUMED: 16,
  SUSPENDED: 32,
  AT_LEAST: 64,
  CUT: 128,
  UNWOUND: 256,
  UNFINISHED: 512,
  TAIL: 1024,
  BOUNDED: 2048,
};
export const EVENT = { MARK: 0, CUSTOM: 1, TYPED: 2, STALL: 3, GAP: 4 };

/** @param {Thread} thread */
export function threadName({ label, row }) {
  return `${label} (${row.tid})`;
}

/**
 * One of Timeline.values as the terminal shows it: `key="a"  return=0`.
 * @param {string} values
 */
export function valuesLine(values) {
  return values.replace(/([^\t]*)\t([^\t]*)\t?/g, "$1=$2  ").trimEnd();
}

/**
 * The item of a range that is nearest to a time, if any is within `reach`; or -1.
 * @param {{ start: Float64Array, end: Float64Array }} items
 * @param {Range} range
 * @param {number} time
 * @param {number} reach
 */
export function nearest({ start, end }, range, time, reach) {
  const next = lowerBound(end, time, range.first, range.end);
  const before = next > range.first ? time - end[next - 1] : Infinity;
  const after = next < range.end ? start[next] - time : Infinity;
  if (Math.min(before, after) > reach || range.first === range.end) return -1;
  return before < after ? next - 1 : next;
}

export class Timeline {
  /**
   * @param {Columns} columns
   * @param {number} functionCount
   */
  constructor(columns, functionCount) {
    /** @type {Detail & { threads: ThreadRow[], triggers: Call[] }} */
    const { threads, triggers, ...detail } = columns.json("timeline");
    this.detail = detail;
    this.triggers = triggers.sort((a, b) => a.start - b.start);
    /** The longest of the calls that `record --waits` saw block. */
    this.blocking = {
      start: columns.steps("blocking.start"),
      end: columns.numbers("blocking.length"),
      woken: columns.optionals("blocking.woken"),
      waker: columns.optionals("blocking.waker"),
      site: columns.numbers("blocking.site"),
      sites: columns.lines("blocking.sites"),
    };
    this.blocking.start.forEach((start, i) => {
      this.blocking.end[i] += start;
      this.blocking.woken[i] += start;
    });
    /** Each set of captured values, as names and texts in turn, with tabs between them. */
    this.values = columns.lines("spans.values");
    this.waits = {
      start: columns.steps("waits.start"),
      end: columns.numbers("waits.length"),
      blocked: columns.numbers("waits.blocked"),
      runnable: columns.numbers("waits.runnable"),
      count: columns.numbers("waits.count"),
    };
    this.waits.start.forEach((start, i) => (this.waits.end[i] += start));
    this.events = {
      start: columns.numbers("events.length"),
      end: columns.steps("events.end"),
      kind: columns.numbers("events.kind"),
      count: columns.numbers("events.count"),
      /** @type {[text: string, value: string][]} */
      texts: columns.json("events.text"),
    };
    this.events.end.forEach((end, i) => (this.events.start[i] = end - this.events.start[i]));

    this.slowest = {
      byFunction: new Groups(columns.numbers("slowest.function"), functionCount),
      thread: columns.numbers("slowest.thread"),
      start: columns.numbers("slowest.start"),
      end: columns.numbers("slowest.end"),
      atLeast: columns.numbers("slowest.at_least"),
      duration: columns.numbers("slowest.duration"),
    };

    const lanes = columns.numbers("spans.depth");
    this.threads = threadsOf(threads, lanes);
    /** @type {Thread[]} by the recording's own number, which triggers and slowest calls use */
    this.numbered = [];
    for (const thread of this.threads) this.numbered[thread.row.number] = thread;
    for (const trigger of triggers) this.numbered[trigger.thread].triggers.push(trigger);
    for (const thread of this.threads) {
      const kinds = this.events.kind.subarray(thread.events.first, thread.events.end);
      thread.eventful = thread.triggers.length > 0 || kinds.some((kind) => kind !== EVENT.STALL);
    }
    const last = this.threads.at(-1);
    const { offsets, members } = new Groups(lanes, last ? last.firstLane + last.depth : 0);
    this.laneOffsets = offsets;
    this.threads.sort((a, b) => Number(Boolean(b.row.remark)) - Number(Boolean(a.row.remark)));

    const flags = columns.numbers("spans.flags");
    this.extras = columns.numbers("spans.extra");
    this.flags = permute(flags, members, new Uint16Array(members.length));
    this.extraAt = permute(extraOffsets(flags), members, new Uint32Array(members.length));
    this.fn = permute(columns.numbers("spans.function"), members, new Uint32Array(members.length));
    this.end = permute(columns.steps("spans.end"), members, new Float64Array(members.length));
    this.start = permute(
      columns.numbers("spans.length"),
      members,
      new Float64Array(members.length),
    );
    for (let i = 0; i < members.length; i++) this.start[i] = this.end[i] - this.start[i];
  }

  /**
   * The spans at one depth of a thread.
   * @param {Thread} thread
   * @param {number} depth
   * @returns {Range}
   */
  lane(thread, depth) {
    if (depth < 0 || depth >= thread.depth) return { first: 0, end: 0 };
    const lane = thread.firstLane + depth;
    return { first: this.laneOffsets[lane], end: this.laneOffsets[lane + 1] };
  }

  /**
   * What few spans have. `calls` and `busy` are 1 and the length, unless the span is merged.
   * @param {number} span
   */
  extra(span) {
    const flags = this.flags[span];
    const length = this.end[span] - this.start[span];
    let at = this.extraAt[span];
    const next = () => this.extras[at++];
    const [calls, busy] = flags & SPAN.MERGED ? [next(), next()] : [1, length];
    const values = flags & SPAN.VALUES ? next() : -1;
    const [duration, stalled, self] =
      flags & SPAN.DURATION ? [next(), next(), next()] : [length, 0, null];
    const [blocked, runnable] = flags & SPAN.OFF ? [next(), next()] : [0, 0];
    return { calls, busy, values, duration, stalled, self, blocked, runnable };
  }

  /**
   * Which of `values` a span has, or -1.
   * @param {number} span
   */
  valuesOf(span) {
    return this.flags[span] & SPAN.VALUES ? this.extras[this.extraAt[span]] : -1;
  }

  /**
   * Where a call lies, or null if it was merged or its events are gone. A time range may have cut
   * its end off.
   * @param {Call} call
   */
  find({ fn, thread: number, start, end }) {
    const thread = this.numbered[number];
    let best = null;
    let least = Infinity;
    for (let depth = 0; thread && depth < thread.depth; depth++) {
      const lane = this.lane(thread, depth);
      let index = lowerBound(this.end, Math.min(end, thread.row.end), lane.first, lane.end);
      for (
        index = Math.max(index - 1, lane.first);
        index < lane.end && this.start[index] <= end;
        index++
      ) {
        const distance = Math.abs(this.end[index] - end) + Math.abs(this.start[index] - start);
        const same =
          this.fn[index] === fn && !(this.flags[index] & SPAN.MERGED) && this.end[index] >= start;
        if (same && distance < least) [best, least] = [{ thread, depth, index }, distance];
      }
    }
    return best;
  }

  /**
   * The calls that a span stands for.
   * @param {number} span
   */
  calls(span) {
    return this.flags[span] & SPAN.MERGED ? this.extras[this.extraAt[span]] : 1;
  }

  /**
   * The calls, merged or not, that touch a range of time.
   * @param {number} from
   * @param {number} to
   */
  callsIn(from, to) {
    let calls = 0;
    for (let lane = 0; lane + 1 < this.laneOffsets.length; lane++) {
      const end = this.laneOffsets[lane + 1];
      let span = lowerBound(this.end, from, this.laneOffsets[lane], end);
      for (; span < end && this.start[span] <= to; span++) calls += this.calls(span);
    }
    return calls;
  }

  /**
   * The time in a span's direct callees.
   * @param {Thread} thread
   * @param {number} depth
   * @param {number} span
   */
  calleeTime(thread, depth, span) {
    const { first, end } = this.lane(thread, depth + 1);
    let time = 0;
    let child = lowerBound(this.start, this.start[span], first, end);
    for (; child < end && this.end[child] <= this.end[span]; child++) {
      const merged = this.flags[child] & SPAN.MERGED;
      time += merged ? this.extras[this.extraAt[child] + 1] : this.end[child] - this.start[child];
    }
    return time;
  }
}

/**
 * Gives each thread its share of every table, and turns each span's depth into a lane's number.
 * @param {ThreadRow[]} rows
 * @param {Float64Array} depths
 * @returns {Thread[]}
 */
function threadsOf(rows, depths) {
  let [span, lane, wait, event, blocking] = [0, 0, 0, 0, 0];
  return rows.map((row) => {
    const firstLane = lane;
    for (const end = span + row.spans; span < end; span++) {
      depths[span] += firstLane;
      lane = Math.max(lane, depths[span] + 1);
    }
    return {
      row,
      label: row.name || "thread",
      firstLane,
      depth: lane - firstLane,
      waits: { first: wait, end: (wait += row.waits) },
      events: { first: event, end: (event += row.events) },
      blocking: { first: blocking, end: (blocking += row.blocking) },
      triggers: [],
      eventful: false,
    };
  });
}

/**
 * Where each span's numbers begin in "spans.extra".
 * @param {Float64Array} flags
 */
function extraOffsets(flags) {
  const offsets = new Uint32Array(flags.length);
  for (let i = 0, at = 0; i < flags.length; i++) {
    offsets[i] = at;
    if (flags[i] & SPAN.MERGED) at += 2;
    if (flags[i] & SPAN.VALUES) at += 1;
    if (flags[i] & SPAN.DURATION) at += 3;
    if (flags[i] & SPAN.OFF) at += 2;
  }
  return offsets;
}

/**
 * @template {Uint16Array | Uint32Array | Float64Array} Target
 * @param {ArrayLike<number>} values
 * @param {Uint32Array} order
 * @param {Target} target
 */
function permute(values, order, target) {
  for (let i = 0; i < order.length; i++) target[i] = values[order[i]];
  return target;
}
