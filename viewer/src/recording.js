// What the page knows of a recording, but for its timeline. Times are nanoseconds.

import { Forest } from "./forest.js";
import { offsetsOf } from "./numbers.js";

/** @import { Columns } from "./columns.js" */

/**
 * @typedef {object} Run
 * @property {string} path
 * @property {string} command
 * @property {string} host
 * @property {string} mode
 * @property {number} duration
 * @property {number} threads
 * @property {number} calls
 * @property {number} total the time in traced functions
 * @property {number} subtracted
 * @property {number} lost_events
 * @property {boolean} incomplete whether calls are missing from the numbers
 * @property {string[]} notices sentences on all that was lost, left out or subtracted
 */

/**
 * @typedef {object} Summary
 * @property {string} version
 * @property {Run} run
 * @property {Run | null} before
 * @property {string} selection the options that narrowed this page
 * @property {boolean} has_times
 * @property {boolean} has_waits
 * @property {boolean} has_timeline
 */

/** @typedef {{ calls: Float64Array, total: Float64Array, self: Float64Array }} Costs */

// As in src/export/page/profile.c.
export const MUTED = 1;
export const UNCERTAIN = 2;

/**
 * @param {Columns} columns
 * @param {string} table
 * @returns {Costs}
 */
function costsOf(columns, table) {
  return {
    calls: columns.numbers(`${table}.calls`),
    total: columns.numbers(`${table}.total`),
    self: columns.numbers(`${table}.self`),
  };
}

export class Recording {
  /** @param {Columns} columns */
  constructor(columns) {
    /** @type {Summary} */
    this.summary = columns.json("summary");
    /** @type {[name: string, path: string, line: number][]} the path may be a binary's */
    this.functions = columns.json("functions");
    this.names = this.functions.map(([name]) => name);
    this.flags = columns.numbers("functions.flags");
    this.costs = costsOf(columns, "functions");
    this.before = this.summary.before && costsOf(columns, "before");
    this.unfinished = columns.numbers("functions.unfinished");
    this.waiting = columns.numbers("functions.waiting");
    this.median = columns.numbers("functions.median");
    this.p99 = columns.numbers("functions.p99");
    this.max = columns.numbers("functions.max");
    this.buckets = {
      offsets: offsetsOf(columns.numbers("functions.buckets")),
      index: columns.numbers("buckets.index"),
      count: columns.numbers("buckets.count"),
    };
    this.forest = new Forest(columns, this.names.length);
  }

  /**
   * Where a function is defined, as far as that is known.
   * @param {number} fn
   * @param {boolean} [whole] with the folders
   */
  location(fn, whole = false) {
    const [, path, line] = this.functions[fn];
    return (whole ? path : path.slice(path.lastIndexOf("/") + 1)) + (line ? `:${line}` : "");
  }

  /**
   * The buckets in use of a function's latency histogram, in rising order.
   * @param {number} fn
   */
  histogram(fn) {
    const { offsets, index, count } = this.buckets;
    const [first, end] = [offsets[fn], offsets[fn + 1]];
    return { index: index.subarray(first, end), count: count.subarray(first, end) };
  }
}
