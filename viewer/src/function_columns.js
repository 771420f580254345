// Which columns the function table has. They are those of `report`, or in a comparison of `diff`.

import { count, duration } from "./format.js";

/** @import { Change, Recording } from "./recording.js" */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} meaning
 * @property {Float64Array} values by function; NaN where unknown
 * @property {(value: number, fn: number) => string} show
 * @property {number} [whole] what a bar behind the value is a share of
 * @property {(fn: number) => number} [sign] above 0 shows it as worse, and below as better
 * @property {boolean} [minor] whether it gives way in a narrow table
 * @property {boolean} [wide]
 */

/**
 * @param {Recording} recording
 * @returns {Column[]}
 */
function changeColumns({ comparison, changes, names, summary }) {
  const show = summary.has_times && summary.before?.mode !== "count" ? duration : count;
  const ranks = new Map(comparison?.rows.map((row, i, all) => [row.fn, all.length - i]));
  /** @param {(row: Change) => number} valueOf */
  const column = (valueOf) =>
    Float64Array.from(names, (_, fn) => {
      const row = changes.get(fn);
      return row ? valueOf(row) : NaN;
    });
  /** @param {number} fn */
  const sign = (fn) => changes.get(fn)?.sign ?? 0;
  return [
    {
      title: "Verdict",
      meaning: "What `fluoro diff` finds",
      values: column((row) => (ranks.get(row.fn) ?? 0) + Math.abs(row.sign) * ranks.size),
      show: (_, fn) => changes.get(fn)?.verdict ?? "",
      sign,
    },
    {
      title: "Change",
      meaning: "The change since the earlier recording",
      values: column((row) => row.after - row.before),
      show: (_, fn) => changes.get(fn)?.change ?? "",
      sign,
      wide: true,
    },
    {
      title: "Before",
      meaning: "In the earlier recording",
      values: column((row) => row.before),
      show,
    },
    { title: "After", meaning: "In this recording", values: column((row) => row.after), show },
  ];
}

/**
 * @param {Recording} recording
 * @returns {Column[]} the first is the one to sort by
 */
export function columnsOf(recording) {
  const { summary, table } = recording;
  /** @type {(title: string, meaning: string, values: Float64Array, more?: Partial<Column>) => Column} */
  const time = (title, meaning, values, more) => ({
    title,
    meaning,
    values,
    show: duration,
    ...more,
  });
  /** @type {Column} */
  const calls = {
    title: "Calls",
    meaning: "Entries; * if some were unfinished when the recording ended",
    values: table.calls,
    show: (value, fn) => (table.unfinished[fn] > 0 ? "*" : "") + count(value),
    wide: true,
  };
  const whole = summary.run.weight;
  if (summary.before) return [...changeColumns(recording), calls];
  if (!summary.has_times) return [{ ...calls, whole }];
  const waits = summary.shows_blocked || summary.shows_preempted;
  const minor = true;
  return [
    time(
      waits ? "Running" : "Self",
      "Running time outside callees; ~ if it is uncertain, + if it includes that of counted callees",
      table.running,
      {
        whole,
        show: (_, fn) => recording.runningText(fn),
      },
    ),
    summary.shows_blocked && time("Blocked", "Asleep, or waiting for a lock or I/O", table.blocked),
    summary.shows_preempted &&
      time("Preempted", "Ready, but without a processor", table.preempted, { minor }),
    time("Total", "With callees and waiting; recursive calls count once", table.total),
    summary.run.calls > 0 && calls,
    summary.has_durations &&
      time("Median", "Half of the calls were faster", table.median, { minor }),
    summary.has_durations && time("p99", "99% of the calls were faster", table.p99, { minor }),
    summary.has_durations && time("Max", "The longest call", table.max),
  ].filter((column) => column !== false);
}
