// Which columns the function table has, given what was recorded.

import { count, duration, signed } from "./format.js";

/** @import { Recording } from "./recording.js" */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} meaning
 * @property {Float64Array} values by function; NaN where unknown
 * @property {(value: number) => string} show
 * @property {number} [whole] what a bar behind the value is a share of
 * @property {boolean} [change] whether the values are differences
 * @property {boolean} [minor] whether it gives way in a narrow table
 * @property {boolean} [wide]
 */

/**
 * @param {Recording} recording
 * @returns {Column[]} the first is the one to sort by
 */
export function columnsOf(recording) {
  const { summary, costs, before, buckets } = recording;
  /** @type {(title: string, meaning: string, values: Float64Array, more?: object) => Column} */
  const time = (title, meaning, values, more) => ({
    title,
    meaning,
    values,
    show: duration,
    ...more,
  });
  /** @param {Float64Array} values */
  const sampled = (values) =>
    values.map((value, fn) => (buckets.offsets[fn] < buckets.offsets[fn + 1] ? value : NaN));
  /** @type {(title: string, key: keyof typeof costs, show: Column["show"]) => Column} */
  const change = (title, key, show) => ({
    title,
    meaning: "The change since the earlier recording",
    values: costs[key].map((value, fn) => value - (before?.[key][fn] ?? 0)),
    show: (value) => signed(value, show),
    change: true,
    wide: true,
  });

  const calls = {
    title: "Calls",
    meaning: "Entries",
    values: costs.calls,
    show: count,
    wide: true,
  };
  const changedCalls = before ? [change("Δ calls", "calls", count)] : [];
  if (!summary.has_times) return [{ ...calls, whole: summary.run.calls }, ...changedCalls];
  const whole = summary.run.total;
  const minor = true;
  /** @type {Column[]} */
  const columns = [
    time("Self", "Time outside traced callees", costs.self, { whole }),
    ...(before && summary.before?.mode !== "count" ? [change("Δ self", "self", duration)] : []),
    time("Total", "Time with callees; recursive calls count once", costs.total, { whole }),
    ...(summary.has_waits
      ? [time("Waiting", "Self time spent off the processor", recording.waiting, { minor })]
      : []),
    calls,
    ...changedCalls,
    time("Median", "Half of the calls were faster", sampled(recording.median), { minor }),
    time("p99", "99% of the calls were faster", sampled(recording.p99), { minor }),
    time("Max", "The longest call", recording.max),
  ];
  return columns.filter((column) => !(before && column.minor)); // the changes take their room
}
