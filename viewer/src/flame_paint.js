// Draws one frame of a flame graph. Its colour is its function's, and its texture tells how the
// function was measured. In a comparison, only the functions that `diff` finds changed have colour.

import { hatching } from "./dom.js";
import { NONE } from "./forest.js";
import { NARROWEST_LABEL, drawLabel } from "./labels.js";
import { verdictOf } from "./recording.js";

/** @import { Frame } from "./flame_tree.js" */
/** @import { FlameView } from "./flame_view.js" */

const COUNTED_OPACITY = 0.5;
const INLINED_OPACITY = 0.15;

export class FlamePainter {
  /**
   * A painter serves one drawing.
   * @param {FlameView} view
   * @param {CanvasRenderingContext2D} context
   */
  constructor(view, context) {
    this.view = view;
    this.context = context;
    this.stripes = hatching(view.app.theme.background);
  }

  /** @param {number} fn */
  colourOf(fn) {
    const { app, search, compares } = this.view;
    const { theme, recording } = app;
    if (fn === NONE || search.matches?.[fn] === 0) return theme.dimmed;
    const sign = recording.changes.get(fn)?.sign;
    if (compares && sign) return sign > 0 ? theme.worse : theme.better;
    if (compares && !search.matches) return theme.dimmed;
    const kind = recording.kind(fn);
    const foreign = !search.matches && (kind === "library" || kind === "kernel");
    return foreign ? theme[kind] : theme.hues[app.hues[fn]];
  }

  /**
   * @param {Frame} frame
   * @param {{ left: number, top: number, width: number, height: number }} box
   */
  draw(frame, { left, top, width, height }) {
    const { context, view } = this;
    const { theme, recording } = view.app;
    const colour = this.colourOf(frame.fn);
    const kind = theme.hues.includes(colour) ? recording.kind(frame.fn) : "timed";
    const inner = width > 2 ? width - 1 : width;
    context.fillStyle = context.strokeStyle = colour;
    context.globalAlpha =
      kind === "counted" ? COUNTED_OPACITY : kind === "inlined" ? INLINED_OPACITY : 1;
    context.fillRect(left, top, inner, height);
    context.globalAlpha = 1;
    if (kind === "inlined") {
      context.lineWidth = 1;
      context.strokeRect(left + 0.5, top + 0.5, inner - 1, height - 1);
    } else if (kind === "sampled") {
      context.fillStyle = this.stripes;
      context.globalAlpha = COUNTED_OPACITY;
      context.fillRect(left, top, inner, height);
      context.globalAlpha = 1;
    }
    if (width < NARROWEST_LABEL) return;
    const change = recording.changes.get(frame.fn);
    const verdict = change?.sign ? verdictOf(change) : "";
    const solid = theme.hues.includes(colour) && kind !== "counted" && kind !== "inlined";
    context.fillStyle = solid ? theme.label : theme.text;
    const name = frame.fn === NONE ? "All threads" : recording.names[frame.fn];
    drawLabel(
      context,
      name,
      left,
      top + (height + 1) / 2,
      width,
      view.compares ? verdict : view.show(frame.after),
    );
  }
}
