// The flame graph, and the differential one: the root on top, and the widest frames on the left.

import { button, choice, el, facts, fill, legend } from "./dom.js";
import { FlameTree } from "./flame_tree.js";
import { NONE } from "./forest.js";
import { change, count, counted, duration, percent, signed } from "./format.js";
import { badgesOf } from "./function_table.js";
import { NARROWEST_LABEL, drawLabel } from "./labels.js";
import { clamp } from "./numbers.js";
import { Search } from "./search.js";
import { Surface } from "./surface.js";
import { blend } from "./theme.js";

/** @import { App } from "./app.js" */
/** @import { Frame, Widths } from "./flame_tree.js" */

const ROW = 20;
const MARGIN = 6;
const HINT = "Click a frame to zoom in.";
const SHADES = 10;
const PATIENCE_MS = 30; // making more frames than fit in this time waits for the next drawing

/**
 * The index of the first frame that ends after `value`.
 * @param {Frame[]} frames
 * @param {number} value
 */
function firstAfter(frames, value) {
  let [low, high] = [0, frames.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (frames[middle].start + frames[middle].width <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class FlameView {
  /**
   * @param {App} app
   * @param {boolean} compares whether to draw the change since the earlier recording
   */
  constructor(app, compares) {
    const { summary, names } = app.recording;
    this.app = app;
    this.compares = compares;
    this.wheelZooms = false;
    this.options = {
      bottomUp: false,
      byCalls: !summary.has_times || (compares && summary.before?.mode === "count"),
      widths: /** @type {Widths} */ (compares ? "Larger" : "After"),
    };
    this.surface = new Surface(compares ? "Differential flame graph" : "Flame graph", this);
    this.search = new Search(
      "Search functions",
      names,
      () => this.find(),
      (step) => this.visitMatch(step),
    );
    /** @type {number[]} the call tree's nodes that match the search */
    this.found = [];
    this.visited = -1;
    this.matched = el("output", { class: "matched" });
    this.details = el("div", { class: "details", "aria-live": "polite" });
    this.element = el("div", {}, this.toolbar(), this.surface.element, this.details);
    this.tree = new FlameTree(app.recording.forest, this.options);
    this.selected = this.tree.root;
    this.restart();
  }

  toolbar() {
    /** @param {Partial<FlameView["options"]>} changes */
    const set = (changes) => {
      this.tree = new FlameTree(this.app.recording.forest, Object.assign(this.options, changes));
      this.restart();
    };
    /** @type {Widths[]} */
    const sides = ["Larger", "After", "Before"];
    return el(
      "div",
      { class: "toolbar" },
      choice("Direction", ["Top-down", "Bottom-up"], (to) => set({ bottomUp: to === "Bottom-up" })),
      !this.options.byCalls &&
        choice("Measure", ["Time", "Calls"], (to) => set({ byCalls: to === "Calls" })),
      this.compares && el("span", { class: "muted" }, "Widths"),
      this.compares && choice("Widths", sides, (widths) => set({ widths })),
      this.search.input,
      this.matched,
      el("span", { class: "gap" }),
      this.compares &&
        legend([
          ["better", "less than before"],
          ["worse", "more"],
        ]),
      button("Reset zoom", () => this.zoomTo(this.tree.root)),
    );
  }

  restart() {
    this.surface.reset(0, this.tree.root.width, 1);
    this.surface.contentHeight = 0;
    this.select(this.tree.root);
    this.find();
  }

  focus() {
    this.surface.canvas.focus();
  }

  refresh() {
    this.surface.redraw();
  }

  /** @param {number} cost */
  show = (cost) => (this.options.byCalls ? counted(cost, "call") : duration(cost));

  find() {
    const result = this.search.matches && this.tree.search(this.search.matches);
    this.found = result?.nodes ?? [];
    this.visited = -1;
    this.matched.textContent = !result
      ? ""
      : !this.search.matches?.includes(1)
        ? "No function matches"
        : `Matched ${this.show(result.cost)} (${percent(result.cost, this.tree.root.after)})`;
    this.surface.redraw();
  }

  /** @param {number} step */
  visitMatch(step) {
    const { length } = this.found;
    if (!length) return;
    this.visited = (Math.max(this.visited, -step) + step + length) % length;
    this.zoomTo(this.tree.frameOf(this.found[this.visited]));
  }

  /** @param {Frame} frame */
  select(frame) {
    this.selected = frame;
    const open = () => this.app.showFunction(frame.fn);
    fill(
      this.details,
      this.describeFrame(frame),
      frame.fn !== NONE && button("Show function", open),
    );
    this.grow();
    this.surface.reveal(frame.depth * ROW - 2 * ROW, frame.depth * ROW + 4 * ROW);
  }

  /** @param {Frame} frame */
  zoomTo(frame) {
    this.surface.show(frame.start, frame.start + frame.width);
    this.select(frame);
  }

  /** Makes room for the frames that exist by now. */
  grow() {
    const height = (this.tree.deepest + 1) * ROW + 2 * MARGIN;
    if (height === this.surface.contentHeight) return;
    this.surface.contentHeight = height;
    this.surface.redraw();
  }

  /** @param {Frame} frame */
  nameOf(frame) {
    return frame.fn === NONE ? "All threads" : this.app.recording.names[frame.fn];
  }

  /** @param {Frame} frame */
  describeFrame(frame) {
    const { bottomUp, byCalls } = this.options;
    const { recording } = this.app;
    const inner = frame.fn !== NONE;
    const cost = `${this.show(frame.after)} (${percent(frame.after, this.tree.root.after)})`;
    const difference = signed(frame.after - frame.before, this.show);
    const title = !bottomUp || !inner ? "Total" : frame.depth > 1 ? "Through this caller" : "Self";
    return el(
      "div",
      { class: "subject" },
      el("strong", {}, this.nameOf(frame), ...(inner ? badgesOf(recording, frame.fn) : [])),
      el("span", { class: "muted" }, inner ? recording.location(frame.fn) : HINT),
      this.compares
        ? facts([
            ["Before", this.show(frame.before)],
            ["After", this.show(frame.after)],
            ["Change", `${difference} (${change(frame.before, frame.after)})`],
          ])
        : facts([
            [title, cost],
            inner && !bottomUp && !byCalls && ["Self", duration(frame.self)],
            !(byCalls && (bottomUp || !inner)) && ["Calls", count(frame.calls)],
          ]),
    );
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  frameAt(x, y) {
    const depth = Math.floor((y + this.surface.top - MARGIN) / ROW);
    const value = this.surface.valueAt(x);
    /** @type {Frame | undefined} */
    let frame = this.tree.root;
    while (frame && frame.depth < depth) {
      /** @type {Frame[]} */
      const children = frame.children ?? [];
      frame = children[firstAfter(children, value)];
    }
    return depth >= 0 ? frame : undefined;
  }

  /** @type {(x: number, y: number) => HTMLElement | null} */
  describe = (x, y) => {
    const frame = this.frameAt(x, y);
    return frame ? this.describeFrame(frame) : null;
  };

  /** @type {(x: number, y: number, twice: boolean) => void} */
  click = (x, y, twice) => {
    const frame = this.frameAt(x, y);
    if (frame && !twice) this.zoomTo(frame);
  };

  /** @param {string} key */
  press(key) {
    const frame = this.selected;
    const siblings = frame.parent?.children ?? [frame];
    /** @type {Record<string, () => Frame | null | undefined>} */
    const moves = {
      ArrowUp: () => frame.parent,
      ArrowDown: () => this.tree.children(frame)[0],
      ArrowLeft: () => siblings[siblings.indexOf(frame) - 1],
      ArrowRight: () => siblings[siblings.indexOf(frame) + 1],
    };
    if (key in moves) this.step(moves[key]() ?? frame);
    else if (key === "Enter") this.zoomTo(frame);
    else if (key === "Escape") this.zoomTo(this.tree.root);
    else if (key === "f" && frame.fn !== NONE) this.app.showFunction(frame.fn);
    else return false;
    return true;
  }

  /** @param {Frame} frame */
  step(frame) {
    const { from, to, scale } = this.surface;
    const hidden =
      frame.start >= to || frame.start + frame.width <= from || frame.width * scale < 2;
    if (hidden) this.zoomTo(frame);
    else this.select(frame);
  }

  /** @returns {(frame: Frame) => string} */
  painter() {
    const { theme, hues } = this.app;
    const { matches } = this.search;
    const shades = Array.from({ length: 2 * SHADES + 1 }, (_, i) =>
      blend(theme.dimmed, i < SHADES ? theme.better : theme.worse, Math.abs(i - SHADES) / SHADES),
    );
    return (frame) => {
      if (matches && !matches[frame.fn]) return theme.dimmed;
      if (!this.compares) return frame.fn === NONE ? theme.dimmed : theme.hues[hues[frame.fn]];
      // Full colour at double or half; the square root lets a tenth show.
      const doublings = clamp(Math.log2(frame.after / frame.before) || 0, -1, 1);
      const shade = Math.sign(doublings) * Math.floor(Math.sqrt(Math.abs(doublings)) * SHADES);
      return matches && !shade ? theme.hues[hues[frame.fn]] : shades[SHADES + shade];
    };
  }

  /** @param {CanvasRenderingContext2D} context */
  draw(context) {
    const { surface, tree } = this;
    const { theme } = this.app;
    const colourOf = this.painter();
    const deadline = performance.now() + PATIENCE_MS;
    context.font = theme.font;
    for (let frame, stack = [tree.root]; (frame = stack.pop());) {
      const box = this.boxOf(frame.start, frame.width, frame.depth);
      if (box.top > surface.height) continue;
      if (box.top > -ROW) this.drawFrame(context, frame, box, colourOf(frame));
      if (!frame.children && performance.now() > deadline) {
        surface.redraw();
        continue;
      }
      const children = tree.children(frame);
      for (let i = firstAfter(children, surface.from); children[i]?.start < surface.to; i++) {
        if (children[i].width * surface.scale >= 1) {
          stack.push(children[i]);
          continue;
        }
        // The rest are thinner still: one grey bar stands for them all.
        const last = children[children.length - 1];
        const width = last.start + last.width - children[i].start;
        const rest = this.boxOf(children[i].start, width, last.depth);
        context.fillStyle = theme.dimmed;
        context.fillRect(rest.left, rest.top, rest.width, ROW - 1);
        break;
      }
    }
    if (this.selected !== tree.root) {
      const box = this.boxOf(this.selected.start, this.selected.width, this.selected.depth);
      context.strokeStyle = theme.text;
      context.lineWidth = 2;
      context.strokeRect(box.left + 1, box.top, Math.max(1, box.width - 3), ROW - 1);
    }
    this.grow();
  }

  /**
   * @param {number} start
   * @param {number} width
   * @param {number} depth
   */
  boxOf(start, width, depth) {
    const { surface } = this;
    const left = Math.round(clamp(surface.xOf(start), 0, surface.width));
    const right = Math.round(clamp(surface.xOf(start + width), 0, surface.width));
    return { left, width: right - left, top: MARGIN + depth * ROW - surface.top };
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Frame} frame
   * @param {{ left: number, top: number, width: number }} box
   * @param {string} colour
   */
  drawFrame(context, frame, { left, top, width }, colour) {
    context.fillStyle = colour;
    context.fillRect(left, top, width > 2 ? width - 1 : width, ROW - 1);
    if (width < NARROWEST_LABEL) return;
    const figure = this.compares ? change(frame.before, frame.after) : this.show(frame.after);
    const { theme } = this.app;
    context.fillStyle = theme.hues.includes(colour) ? theme.label : theme.text;
    drawLabel(context, this.nameOf(frame), left, top + ROW / 2, width, figure);
  }
}
