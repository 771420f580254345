// A function's latency histogram. Both scales are logarithmic, so one slow call in a million shows.

import { el } from "./dom.js";
import { counted, duration, percent } from "./format.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const STEP = 8; // buckets to a power of two
const FEWEST_BARS = 24;
const TICKS = 4;

/**
 * The shortest duration in a bucket, as src/format/histogram.h defines it.
 * @param {number} bucket
 */
function floorOf(bucket) {
  return bucket < STEP ? bucket : (STEP + (bucket % STEP)) * 2 ** (Math.floor(bucket / STEP) - 1);
}

/**
 * @param {{ index: Float64Array, count: Float64Array }} buckets at least one
 */
export function histogramOf({ index, count }) {
  const used = index[index.length - 1] - index[0] + 1;
  const bars = Math.ceil(Math.max(used, FEWEST_BARS) / TICKS) * TICKS;
  const first = Math.max(0, index[0] - Math.floor((bars - used) / 2));
  const counts = new Array(bars).fill(0);
  index.forEach((bucket, i) => (counts[bucket - first] = count[i]));
  const all = count.reduce((sum, calls) => sum + calls, 0);
  const tallest = Math.log1p(Math.max(...count));

  const plot = el("div", { class: "bars", role: "list" });
  counts.forEach((calls, i) => {
    const range = `${duration(floorOf(first + i))} to ${duration(floorOf(first + i + 1))}`;
    const label = `${range}: ${counted(calls, "call")} (${percent(calls, all)})`;
    const bar = el("div", calls ? { role: "listitem", "aria-label": label } : {});
    bar.style.setProperty("--share", String(Math.log1p(calls) / tallest));
    bar.addEventListener("pointermove", (event) => showTooltip(el("div", {}, label), event));
    plot.append(bar);
  });
  plot.addEventListener("pointerleave", hideTooltip);
  const ticks = Array.from({ length: TICKS + 1 }, (_, i) =>
    el("span", {}, duration(floorOf(first + (i * bars) / TICKS))),
  );
  return el("div", { class: "histogram" }, plot, el("div", { class: "axis muted" }, ...ticks));
}
