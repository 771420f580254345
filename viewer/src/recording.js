// What the page knows of a recording, but for its timeline. Times are nanoseconds. Every figure and
// verdict was computed by src/analysis/, and src/cli/page/ writes the parts that are read here.

import { Forest } from "./forest.js";
import { duration } from "./format.js";
import { stemOf } from "./names.js";
import { offsetsOf } from "./numbers.js";

/** @import { Columns } from "./columns.js" */

/**
 * @typedef {object} Ending
 * @property {string} text how the run ended; empty if it had not, or that is unknown
 * @property {string} signal its name, if one killed a process
 * @property {number | null} thread the one that crashed, if that is known
 * @property {boolean} abnormal
 * @property {number[]} stack its open calls, innermost first
 */

/**
 * @typedef {object} Run
 * @property {string} path
 * @property {string} command
 * @property {string} host
 * @property {string} mode
 * @property {number} duration
 * @property {number} threads
 * @property {number} calls
 * @property {number} samples
 * @property {number} weight what shares are of: running time, or in count mode calls
 * @property {number} waiting
 * @property {number} subtracted
 * @property {number} lost_events
 * @property {string[]} missing sentences on what should be there and is not
 * @property {boolean} complete whether the account of what is missing is empty
 * @property {string[]} notes and on what was left out or subtracted
 */

/**
 * @typedef {object} Summary
 * @property {string} version
 * @property {Run} run
 * @property {Run | null} before
 * @property {Ending} ending
 * @property {string} selection the options that narrowed this page
 * @property {boolean} has_times
 * @property {boolean} has_durations
 * @property {boolean} has_waits
 * @property {boolean} has_timeline
 * @property {boolean} shows_blocked whether `report` has that column
 * @property {boolean} shows_preempted
 */

/**
 * @typedef {object} SlowCall
 * @property {number} fn
 * @property {number} thread
 * @property {number} start
 * @property {number} end
 * @property {number} duration
 * @property {boolean} at_least
 * @property {boolean} triggered
 * @property {string} cause
 * @property {string} values its argument and captured values, as `slowest` prints them
 * @property {string} story what `slowest` says of it
 */

/**
 * @typedef {object} Finding a function with slow or triggered calls
 * @property {number} fn
 * @property {SlowCall[]} calls the slowest first
 * @property {{ percent: number, calls: number, least: number } | null} tail
 * @property {{ cause: string, calls: number, total: number, slowest: SlowCall }[]} groups of the tail
 */

/**
 * @typedef {object} Change what `diff` says of a function
 * @property {number} fn
 * @property {string} verdict
 * @property {number} sign 1 if it is worse, -1 if better, 0 if the same
 * @property {number} before
 * @property {number} after
 * @property {string} change
 */

/** @param {Change} row */
export function verdictOf({ verdict, change }) {
  return change ? `${verdict}, ${change}` : verdict;
}

/** @typedef {{ verdict: string, sign: number, remarks: string[], rows: Change[] }} Comparison */

/**
 * @typedef {[line: number, text: string, inlined: string, depth: number, self: number,
 *   callees: number, uncertain: boolean]} SourceRow `self` is -1 where no sample was taken
 */

/**
 * @typedef {object} Sources
 * @property {boolean} with_text
 * @property {string[]} warnings
 * @property {{ fn: number, self: number, samples: number, rows: SourceRow[] }[]} functions
 */

// As in src/cli/page/profile.c.
export const MUTED = 1;
const UNCERTAIN = 2;
export const TIME_IN_CALLER = 4;
const HOLDS_COUNTED = 8;
const UNLISTED = 16;
export const KINDS = /** @type {const} */ ([
  "timed",
  "counted",
  "sampled",
  "library",
  "kernel",
  "inlined",
]);

/** @typedef {(typeof KINDS)[number]} Kind */

export class Recording {
  /** @param {Columns} columns */
  constructor(columns) {
    /** @type {Summary} */
    this.summary = columns.json("summary");
    /** @type {[name: string, full: string, path: string, line: number][]} */
    this.functions = columns.json("functions");
    this.names = this.functions.map(([name]) => name);
    this.fullNames = this.functions.map(([name, full]) => full || name);
    /** @type {string[] | null} */
    this.knownStems = null;
    this.ordinals = ordinalsOf(this.names.map((name, fn) => `${name} ${this.location(fn)}`));
    this.kinds = columns.numbers("functions.kind");
    this.flags = columns.numbers("functions.flags");
    /** @param {string} name */
    const column = (name) => columns.optionals(`functions.${name}`);
    /** The columns of `report`, with NaN for what is unknown. */
    this.table = {
      running: column("running"),
      blocked: column("blocked"),
      preempted: column("preempted"),
      total: column("total"),
      calls: column("calls"),
      unfinished: column("unfinished"),
      samples: column("samples"),
      median: column("median"),
      p99: column("p99"),
      max: column("max"),
    };
    /** As `slowest` gives them: with the probes' cost, as the histograms are. */
    this.measured = {
      median: column("measured_median"),
      p99: column("measured_p99"),
      max: column("measured_max"),
    };
    this.buckets = {
      offsets: offsetsOf(columns.numbers("functions.buckets")),
      index: columns.numbers("buckets.index"),
      count: columns.numbers("buckets.count"),
    };
    this.forest = new Forest(columns, this.names.length);
    /** @type {Finding[]} */
    this.findings = columns.json("findings");
    /** @type {Sources} */
    this.sources = columns.json("sources");
    this.sources.functions.sort((a, b) => b.self - a.self);
    /** @type {Comparison | null} */
    this.comparison = this.summary.before && columns.json("comparison");
    this.changes = new Map(this.comparison?.rows.map((row) => [row.fn, row]));
  }

  /** The names as a search sees them. */
  stems() {
    return (this.knownStems ??= this.fullNames.map(stemOf));
  }

  /** @param {number} fn */
  kind(fn) {
    return KINDS[this.kinds[fn]];
  }

  /**
   * Whether the table has a row for a function, as `report` or `diff` does.
   * @param {number} fn
   */
  isListed(fn) {
    return !(this.flags[fn] & UNLISTED);
  }

  /**
   * A function's running time, after ~ if it is uncertain, or + if it includes counted callees'.
   * @param {number} fn
   */
  runningText(fn) {
    const mark = this.flags[fn] & HOLDS_COUNTED ? "+" : this.flags[fn] & UNCERTAIN ? "~" : "";
    return mark + duration(this.table.running[fn]);
  }

  /** What `report` sorts by, and gives the share of. */
  get weights() {
    return this.summary.has_times ? this.table.running : this.table.calls;
  }

  /**
   * Where a function is defined, as far as that is known.
   * @param {number} fn
   * @param {boolean} [whole] with the folders
   */
  location(fn, whole = false) {
    const [, , path, line] = this.functions[fn];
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

  /**
   * What `slowest` found out about a call, if it is among those that were explained.
   * @param {number} fn
   * @param {number} thread
   * @param {number} end
   */
  slowCall(fn, thread, end) {
    return this.findings
      .flatMap(({ calls, groups }) => [...calls, ...groups.map(({ slowest }) => slowest)])
      .find((call) => call.fn === fn && call.thread === thread && call.end === end);
  }
}

/**
 * Numbers equal texts from 1, and gives 0 to one that is unlike all others.
 * @param {string[]} texts
 */
function ordinalsOf(texts) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  const ordinals = Uint32Array.from(texts, (text) => {
    seen.set(text, (seen.get(text) ?? 0) + 1);
    return seen.get(text) ?? 0;
  });
  return ordinals.map((ordinal, i) => (seen.get(texts[i]) === 1 ? 0 : ordinal));
}
