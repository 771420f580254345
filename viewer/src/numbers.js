// Small helpers over numbers and arrays of them.

/**
 * @param {number} value
 * @param {number} low wins if it exceeds `high`
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/**
 * The first index in [low, high) whose value is at least `wanted`, or `high`.
 * @param {ArrayLike<number>} rising
 * @param {number} wanted
 * @param {number} low
 * @param {number} high
 */
export function lowerBound(rising, wanted, low, high) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (rising[middle] < wanted) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Where each part begins when parts of these sizes lie end to end; then where the last ends.
 * @param {ArrayLike<number>} sizes
 */
export function offsetsOf(sizes) {
  const offsets = new Float64Array(sizes.length + 1);
  for (let i = 0; i < sizes.length; i++) offsets[i + 1] = offsets[i] + sizes[i];
  return offsets;
}

/** The indexes of an array, gathered by the small number that each holds, and otherwise in order. */
export class Groups {
  /**
   * @param {ArrayLike<number>} keys
   * @param {number} limit above every key
   */
  constructor(keys, limit) {
    const next = new Uint32Array(limit);
    for (let i = 0; i < keys.length; i++) next[keys[i]]++;
    this.offsets = Uint32Array.from(offsetsOf(next));
    next.set(this.offsets.subarray(0, limit));
    this.members = new Uint32Array(keys.length);
    for (let i = 0; i < keys.length; i++) this.members[next[keys[i]]++] = i;
  }

  /** @param {number} key */
  of(key) {
    return this.members.subarray(this.offsets[key], this.offsets[key + 1]);
  }
}

/**
 * The next or previous of `length` places, round the ends. From -1, it is the first or the last.
 * @param {number} at
 * @param {number} step 1 or -1
 * @param {number} length
 */
export function cycle(at, step, length) {
  return (at < 0 && step < 0 ? length - 1 : at + step + length) % length;
}
