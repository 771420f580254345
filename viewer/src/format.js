// Numbers and names as people read them.

/** @type {[name: string, ns: number][]} */
const UNITS = [
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
  ["ns", 1],
];

const grouped = new Intl.NumberFormat("en-US");

/** @param {number} ns */
function unitOf(ns) {
  return UNITS.find(([, size]) => ns >= size * 0.9995) ?? UNITS[UNITS.length - 1];
}

/** @param {number} value */
export function count(value) {
  return grouped.format(value);
}

/**
 * @param {number} value
 * @param {string} noun in the singular
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * Three significant digits and a unit.
 * @param {number} ns
 */
export function duration(ns) {
  const [unit, size] = unitOf(ns);
  const value = ns / size;
  const decimals = size === 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${unit}`;
}

/**
 * A point in time, with as many digits as tell apart points that are `step` from each other.
 * @param {number} ns
 * @param {number} [step]
 * @param {number} [largest] the time that chooses the unit
 */
export function moment(ns, step = unitOf(ns)[1] / 1000, largest = ns) {
  const [unit, size] = unitOf(largest);
  const needed = Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9));
  const decimals = needed > 3 ? 3 * Math.ceil(needed / 3) : needed;
  return `${(ns / size).toFixed(decimals).replace(/(\d{3})(?=\d)(?<=\.\d*)/g, "$1\u202f")} ${unit}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const value = whole > 0 ? (100 * part) / whole : 0;
  return value > 0 && value < 0.05 ? "<0.1%" : `${value.toFixed(1)}%`;
}

/**
 * A figure of a call whose start or end was not seen is only a lower bound.
 * @param {string} figure
 * @param {boolean} atLeast
 */
export function lowerBoundOf(figure, atLeast) {
  return atLeast ? `at least ${figure}` : figure;
}
