// The flame graph, and the differential one: the root on top, and the widest frames on the left.

import { numbersIn } from "./address.js";
import { Choice, button, el, facts, fill, legend } from "./dom.js";
import { FlamePainter } from "./flame_paint.js";
import { FlameTree } from "./flame_tree.js";
import { NONE } from "./forest.js";
import { count, counted, duration, percent } from "./format.js";
import { KIND_MEANINGS, labelOf } from "./function_label.js";
import { clamp, cycle } from "./numbers.js";
import { KINDS, verdictOf } from "./recording.js";
import { Search, matchFunctions } from "./search.js";
import { Surface } from "./surface.js";

/** @import { App } from "./app.js" */
/** @import { Frame, Measure, Widths } from "./flame_tree.js" */

const ROW = 20;
const MARGIN = 6;
const HINT = "Click a frame to zoom in.";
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
    const { recording } = app;
    const { summary } = recording;
    this.app = app;
    this.compares = compares;
    this.wheelZooms = false;
    const timed = summary.has_times && !(compares && summary.before?.mode === "count");
    const measures = [
      timed && "Running",
      timed && summary.run.waiting > 0 && "Waiting",
      (summary.run.calls > 0 || !timed) && "Calls",
    ];
    this.direction = this.choice("Direction", ["Top-down", "Bottom-up"]);
    this.measure = this.choice("Measure", /** @type {Measure[]} */ (measures.filter(Boolean)));
    this.widths = this.choice(
      "Widths",
      /** @type {Widths[]} */ (compares ? ["Larger", "After", "Before"] : ["After"]),
    );
    this.surface = new Surface(compares ? "Differential flame graph" : "Flame graph", this);
    this.search = new Search(
      "Search functions",
      (query) => matchFunctions(query, recording),
      () => this.find(),
      (step) => this.visitMatch(step),
    );
    /** @type {number[]} the call tree's nodes that match the search */
    this.found = [];
    this.visited = -1;
    /** @type {Map<string, string>} the frame that was selected in each direction */
    this.left = new Map();
    this.matched = el("output", { class: "matched" });
    this.details = el("div", { class: "details", "aria-live": "polite" });
    const verdict = compares && el("p", { class: "headline" }, recording.comparison?.verdict ?? "");
    this.element = el("div", {}, this.toolbar(), verdict, this.surface.element, this.details);
    this.tree = this.build();
    this.selected = this.tree.root;
    this.select(this.tree.root);
  }

  /**
   * A choice after which the graph stays at the selected frame; or for a change of direction, goes
   * back to where it last was in that one.
   * @template {string} Value
   * @param {string} label
   * @param {Value[]} values
   */
  choice(label, values) {
    /** @type {Choice<Value>} */
    const choice = new Choice(label, values, (value) =>
      this.app.address.jump(() => {
        this.left.set(this.direction.value, this.selection());
        choice.set(value);
        this.tree = this.build();
        this.zoomTo(
          this.frameIn(new URLSearchParams({ at: this.left.get(this.direction.value) ?? "" })),
        );
        this.find();
      }),
    );
    return choice;
  }

  toolbar() {
    const { recording } = this.app;
    const kinds = KINDS.filter((_, kind) => recording.kinds.includes(kind));
    return el(
      "div",
      { class: "toolbar" },
      this.direction.element,
      this.measure.element,
      this.widths.element,
      this.search.input,
      this.matched,
      el("span", { class: "gap" }),
      this.compares
        ? legend([
            ["worse", "slower"],
            ["better", "faster"],
            ["same", "the same"],
          ])
        : kinds.some((kind) => kind !== "timed") &&
            legend(kinds.map((kind) => [kind, kind, KIND_MEANINGS[kind]])),
      button("Reset zoom", () => this.jumpTo(this.tree.root)),
    );
  }

  /** @returns {FlameTree} */
  build() {
    const tree = new FlameTree(this.app.recording.forest, {
      bottomUp: this.direction.value === "Bottom-up",
      measure: this.measure.value,
      widths: this.widths.value,
    });
    this.surface.reset(0, tree.root.width, 1);
    this.surface.contentHeight = 0;
    return tree;
  }

  /** The selected frame, as the address has it. */
  selection() {
    return this.selected.parent ? `${this.selected.node}.${this.selected.depth}` : "";
  }

  /** @param {URLSearchParams} place */
  frameIn(place) {
    const [node, depth] = numbersIn(place, "at");
    return Number.isInteger(node) ? this.tree.frameOf(node, depth) : this.tree.root;
  }

  place() {
    return {
      direction: this.direction.changed,
      measure: this.measure.changed,
      widths: this.widths.changed,
      at: this.selection(),
      ...this.surface.place(),
      q: this.search.input.value,
    };
  }

  /** @param {URLSearchParams} place */
  go(place) {
    for (const key of /** @type {const} */ (["direction", "measure", "widths"]))
      this[key].set(place.get(key));
    this.tree = this.build();
    this.search.set(place.get("q") ?? "");
    this.find();
    this.select(this.frameIn(place));
    this.surface.go(place);
  }

  focus() {
    this.surface.canvas.focus();
  }

  refresh() {
    this.surface.redraw();
  }

  /** @param {number} cost */
  show = (cost) => (this.measure.value === "Calls" ? counted(cost, "call") : duration(cost));

  find() {
    const result = this.search.matches && this.tree.search(this.search.matches);
    this.found = result?.nodes ?? [];
    this.visited = -1;
    const complaint = this.search.complaint("function");
    const share =
      result && `Matched ${this.show(result.cost)} (${percent(result.cost, this.tree.root.after)})`;
    this.matched.textContent = complaint || share;
    this.matched.classList.toggle("complaint", Boolean(complaint));
    this.surface.redraw();
  }

  /** @param {number} step */
  visitMatch(step) {
    const { length } = this.found;
    if (!length) return;
    this.visited = cycle(this.visited, step, length);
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

  /** @param {Frame} frame */
  jumpTo(frame) {
    this.app.address.jump(() => this.zoomTo(frame));
  }

  /** Makes room for the frames that exist by now. */
  grow() {
    const height = (this.tree.deepest + 1) * ROW + 2 * MARGIN;
    if (height === this.surface.contentHeight) return;
    this.surface.contentHeight = height;
    this.surface.redraw();
  }

  /** @param {Frame} frame */
  describeFrame(frame) {
    const { bottomUp } = this.tree;
    const { recording } = this.app;
    const measure = this.measure.value;
    const inner = frame.fn !== NONE;
    const cost = `${this.show(frame.after)} (${percent(frame.after, this.tree.root.after)})`;
    const title = !bottomUp || !inner ? measure : frame.depth > 1 ? "Through this caller" : "Self";
    const change = recording.changes.get(frame.fn);
    return el(
      "div",
      { class: "subject" },
      el("strong", { class: "label" }, ...(inner ? labelOf(recording, frame.fn) : ["All threads"])),
      el("span", { class: "muted" }, inner ? recording.location(frame.fn) : HINT),
      this.compares
        ? facts([
            ["Before", this.show(frame.before)],
            ["After", this.show(frame.after)],
            change !== undefined && ["The function itself", verdictOf(change)],
          ])
        : facts([
            [title, cost],
            inner && !bottomUp && ["Self", this.show(frame.self)],
            measure !== "Calls" &&
              (inner ? frame.exact : frame.calls > 0) && ["Calls", count(frame.calls)],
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
    if (frame && !twice) this.jumpTo(frame);
  };

  /** @param {KeyboardEvent} event */
  key({ key }) {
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
    else if (key === "Enter") this.jumpTo(frame);
    else if (key === "Escape") this.jumpTo(this.tree.root);
    else if (key === "f" && frame.fn !== NONE) this.app.showFunction(frame.fn);
    else return this.surface.move(key);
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

  /** @param {CanvasRenderingContext2D} context */
  draw(context) {
    const { surface, tree } = this;
    const { theme } = this.app;
    const painter = new FlamePainter(this, context);
    const deadline = performance.now() + PATIENCE_MS;
    context.font = theme.font;
    for (let frame, stack = [tree.root]; (frame = stack.pop());) {
      const box = this.boxOf(frame.start, frame.width, frame.depth);
      if (box.top > surface.height) continue;
      if (box.top > -ROW) painter.draw(frame, { ...box, height: ROW - 1 });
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
    this.app.address.moved();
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
}
