// The exact call tree, a node to a stack. In a comparison, the tree of the earlier recording follows
// as more roots. Parents come first, so every walk is a loop, however deep the stacks are.

import { Groups } from "./numbers.js";

/** @import { Columns } from "./columns.js" */

/** @typedef {{ fn: number, calls: number, exact: boolean, total: number }} Neighbour */

export const NONE = -1;

export class Forest {
  /**
   * @param {Columns} columns
   * @param {number} functionCount
   */
  constructor(columns, functionCount) {
    this.fn = Uint32Array.from(columns.numbers("nodes.function"));
    const calls = columns.optionals("nodes.calls");
    /** Calls that were counted with no stack are 0 here, and lie under a root of their own. */
    this.calls = calls.map((value) => value || 0);
    this.exact = Uint8Array.from(calls, (value) => +(value >= 0));
    this.running = columns.numbers("nodes.running");
    this.waiting = columns.numbers("nodes.waiting");
    this.length = this.fn.length;
    /** Nodes from here on belong to the earlier recording. */
    this.firstBefore = columns.numbers("nodes.count")[0];
    const distances = columns.numbers("nodes.parent");
    this.parent = new Int32Array(this.length).map((_, i) =>
      distances[i] ? i - distances[i] : NONE,
    );
    this.total = this.inclusive(this.running.map((time, node) => time + this.waiting[node]));
    this.byParent = new Groups(
      this.parent.map((parent) => parent + 1),
      this.length + 1,
    );
    this.byFunction = new Groups(this.fn, functionCount);

    // A node's descendants are those whose rank lies within `size` after its own.
    this.size = this.inclusive(new Float64Array(this.length).fill(1));
    this.rank = new Uint32Array(this.length);
    const used = new Uint32Array(this.length + 1);
    this.parent.forEach((parent, i) => {
      this.rank[i] = (parent === NONE ? 0 : this.rank[parent] + 1) + used[parent + 1];
      used[parent + 1] += this.size[i];
    });
  }

  /** @param {number} node or NONE, for the roots */
  children(node) {
    return this.byParent.of(node + 1);
  }

  /**
   * Each node's value with those of all its descendants.
   * @param {Float64Array} own
   */
  inclusive(own) {
    const sums = own.slice();
    for (let i = this.length - 1; i >= 0; i--) {
      if (this.parent[i] !== NONE) sums[this.parent[i]] += sums[i];
    }
    return sums;
  }

  /**
   * Whether only the earlier recording has the function.
   * @param {number} fn
   */
  isGone(fn) {
    return this.byFunction.of(fn)[0] >= this.firstBefore;
  }

  /**
   * A function's nodes: in the main recording, unless it is gone from that.
   * @param {number} fn
   */
  nodesOf(fn) {
    const gone = this.isGone(fn);
    return [...this.byFunction.of(fn)].filter((node) => gone || node < this.firstBefore);
  }

  /**
   * Who calls a function, how often, and for how long. NONE stands for a thread's start.
   * @param {number} fn
   */
  callers(fn) {
    return this.gather(this.nodesOf(fn), (node) =>
      this.parent[node] === NONE ? NONE : this.fn[this.parent[node]],
    );
  }

  /** @param {number} fn */
  callees(fn) {
    const nodes = this.nodesOf(fn).flatMap((node) => [...this.children(node)]);
    return this.gather(nodes, (node) => this.fn[node]);
  }

  /**
   * Sums nodes by function. The time of one that lies inside another of its sum counts once.
   * @param {number[]} nodes
   * @param {(node: number) => number} functionOf
   * @returns {Neighbour[]} the most costly first
   */
  gather(nodes, functionOf) {
    /** @type {Map<number, Neighbour & { covered: number }>} */
    const sums = new Map();
    for (const node of nodes.sort((a, b) => this.rank[a] - this.rank[b])) {
      const fn = functionOf(node);
      const sum = sums.get(fn) ?? { fn, calls: 0, exact: true, total: 0, covered: 0 };
      sums.set(fn, sum);
      sum.calls += this.calls[node];
      sum.exact &&= this.exact[node] > 0;
      if (this.rank[node] < sum.covered) continue;
      sum.total += this.total[node];
      sum.covered = this.rank[node] + this.size[node];
    }
    return [...sums.values()].sort((a, b) => b.total - a.total || b.calls - a.calls);
  }
}
