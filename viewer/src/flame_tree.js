// The frames of a flame graph, made from the call tree only as they come into view. A bottom-up
// tree can be as large as the square of the call tree, so it is never built whole.

import { NONE } from "./forest.js";

/** @import { Forest } from "./forest.js" */

/** @typedef {"Larger" | "After" | "Before"} Widths which side of a comparison sets the widths */
/** @typedef {"Running" | "Waiting" | "Calls"} Measure */

/**
 * @typedef {object} Frame
 * @property {number} fn NONE for the root
 * @property {Frame | null} parent
 * @property {Frame[] | null} children the widest first; null until they are asked for
 * @property {number[]} nodes top-down, the nodes that it stands for; bottom-up, the nodes whose own
 *   cost it holds
 * @property {number[]} reached bottom-up, how far up the stack each of `nodes` has been followed
 * @property {number} node the first of those, by which it can be found again
 * @property {number} depth
 * @property {number} start
 * @property {number} width
 * @property {number} after its cost
 * @property {number} before its cost in the earlier recording
 * @property {number} calls
 * @property {boolean} exact whether `calls` is known
 * @property {number} self its own cost
 */

/**
 * @param {number} fn
 * @param {Frame | null} parent
 * @returns {Frame}
 */
function newFrame(fn, parent) {
  const depth = parent ? parent.depth + 1 : 0;
  const sums = { start: 0, width: 0, after: 0, before: 0, calls: 0, self: 0 };
  return {
    fn,
    parent,
    children: null,
    nodes: [],
    reached: [],
    node: NONE,
    exact: true,
    depth,
    ...sums,
  };
}

/**
 * For each node, the first that has the same stack: itself, or its match in the other recording.
 * @param {Forest} forest
 */
function twinsOf(forest) {
  const twins = forest.parent.map((_, node) => node);
  if (forest.firstBefore === forest.length) return twins;
  const firsts = new Map();
  forest.parent.forEach((parent, node) => {
    const key = (parent === NONE ? 0 : twins[parent] + 1) * 2 ** 26 + forest.fn[node];
    if (!firsts.has(key)) firsts.set(key, node);
    twins[node] = firsts.get(key);
  });
  return twins;
}

/**
 * The width that each node adds. With "Larger", a stack is as wide as on its more costly side, so
 * that both what is new and what is gone show.
 * @param {Forest} forest
 * @param {Float64Array} own
 * @param {Widths} widths
 * @param {Int32Array} twins
 */
function ownWidths(forest, own, widths, twins) {
  if (widths === "After") return own.slice().fill(0, forest.firstBefore);
  if (widths === "Before") return own.slice().fill(0, 0, forest.firstBefore);
  return own.map((cost, node) =>
    node >= forest.firstBefore && twins[node] < forest.firstBefore
      ? Math.max(0, cost - own[twins[node]])
      : cost,
  );
}

export class FlameTree {
  /**
   * @param {Forest} forest
   * @param {{ bottomUp: boolean, measure: Measure, widths: Widths }} options
   */
  constructor(forest, { bottomUp, measure, widths }) {
    this.forest = forest;
    this.bottomUp = bottomUp;
    this.own = { Running: forest.running, Waiting: forest.waiting, Calls: forest.calls }[measure];
    this.twins = twinsOf(forest);
    const ownWidth = ownWidths(forest, this.own, widths, this.twins);
    this.cost = bottomUp ? this.own : forest.inclusive(this.own);
    this.width = bottomUp ? ownWidth : forest.inclusive(ownWidth);
    this.deepest = 0; // of the frames made so far
    this.root = newFrame(NONE, null);
    const members = bottomUp ? forest.parent.keys() : forest.children(NONE);
    for (const node of members) this.add(this.root, node, node);
    this.root.calls = forest.calls.subarray(0, forest.firstBefore).reduce((a, b) => a + b, 0);
  }

  /**
   * @param {Frame} frame
   * @param {number} node
   * @param {number} reached
   */
  add(frame, node, reached) {
    if (frame.node === NONE) frame.node = node;
    frame.nodes.push(node);
    if (this.bottomUp) frame.reached.push(reached);
    frame.width += this.width[node];
    if (node >= this.forest.firstBefore) {
      frame.before += this.cost[node];
      return;
    }
    frame.after += this.cost[node];
    frame.calls += this.forest.calls[node];
    frame.exact &&= this.forest.exact[node] > 0;
    frame.self += this.own[node];
  }

  /**
   * @param {Frame} frame
   * @returns {Frame[]}
   */
  children(frame) {
    if (frame.children) return frame.children;
    const { forest } = this;
    /** @type {Map<number, Frame>} */
    const byFunction = new Map();
    /** @type {(node: number, reached: number) => void} */
    const place = (node, reached) => {
      const fn = forest.fn[reached];
      let child = byFunction.get(fn);
      if (!child) byFunction.set(fn, (child = newFrame(fn, frame)));
      this.add(child, node, reached);
    };
    frame.nodes.forEach((node, i) => {
      if (!frame.parent) place(node, node);
      else if (!this.bottomUp) for (const child of forest.children(node)) place(child, child);
      else if (forest.parent[frame.reached[i]] !== NONE)
        place(node, forest.parent[frame.reached[i]]);
    });
    frame.nodes = [];
    frame.reached = [];
    frame.children = [...byFunction.values()].filter((child) => child.width > 0);
    frame.children.sort((a, b) => b.width - a.width || a.fn - b.fn);
    let start = frame.start;
    for (const child of frame.children) {
      child.start = start;
      start += child.width;
      this.deepest = Math.max(this.deepest, child.depth);
    }
    return frame.children;
  }

  /**
   * The cost of the stacks that hold a matching function, and a node for each of the outermost
   * frames that match, the widest frame first.
   * @param {Uint8Array} matches by function
   */
  search(matches) {
    const { forest } = this;
    const inside = new Uint8Array(forest.length);
    /** @type {Map<number, { node: number, width: number }>} */
    const frames = new Map();
    let cost = 0;
    for (let node = 0; node < forest.length; node++) {
      const below = forest.parent[node] !== NONE && inside[forest.parent[node]];
      inside[node] = below || matches[forest.fn[node]];
      if (inside[node] && node < forest.firstBefore) cost += this.own[node];
      if (matches[forest.fn[node]] && (this.bottomUp || !below) && this.width[node] > 0) {
        const key = this.bottomUp ? forest.fn[node] : this.twins[node];
        frames.set(key, { node, width: this.width[node] + (frames.get(key)?.width ?? 0) });
      }
    }
    const widest = [...frames.values()].sort((a, b) => b.width - a.width);
    return { cost, nodes: widest.map(({ node }) => node) };
  }

  /**
   * The frame in which a node's function appears for that node's sake. Bottom-up, `depth` follows
   * its callers that far.
   * @param {number} node
   * @param {number} [depth]
   */
  frameOf(node, depth = 1) {
    const path = [];
    for (let at = node; at >= 0 && at < this.forest.length; at = this.forest.parent[at])
      path.push(at);
    let frame = this.root;
    for (const step of this.bottomUp ? path.slice(0, depth) : path.reverse()) {
      frame = this.children(frame).find((child) => child.fn === this.forest.fn[step]) ?? frame;
    }
    return frame;
  }
}
