// The strip above the timeline: calls over the whole recording, and the part that is in view.
// Dragging across it picks a range, and a click moves the view there, or to a trigger's call.

import { el, prepareCanvas } from "./dom.js";
import { clamp } from "./numbers.js";
import { drawFlag } from "./timeline_marks.js";

/** @import { Surface } from "./surface.js" */
/** @import { Theme } from "./theme.js" */
/** @import { Call, Timeline } from "./timeline.js" */

const HEIGHT = 34;
const BINS = 400;
const REACH = 7; // how many pixels the pointer may miss a trigger by

export class Overview {
  /**
   * @param {Timeline} timeline
   * @param {Surface} surface
   * @param {(trigger: Call) => void} visit
   */
  constructor(timeline, surface, visit) {
    this.triggers = timeline.triggers;
    this.visit = visit;
    this.surface = surface;
    this.element = el("canvas", {
      class: "overview",
      "aria-hidden": "true",
      title: "Calls over time. Drag to pick a range.",
    });
    this.bins = new Float64Array(BINS);
    const scale = BINS / (surface.max - surface.min);
    /** @param {number} time */
    const binOf = (time) => clamp(Math.floor((time - surface.min) * scale), 0, BINS - 1);
    for (let span = 0; span < timeline.start.length; span++) {
      const calls = timeline.calls(span);
      const first = binOf(timeline.start[span]);
      const last = calls > 1 ? binOf(timeline.end[span]) : first;
      for (let bin = first; bin <= last; bin++) this.bins[bin] += calls / (last - first + 1);
    }
    this.tallest = Math.max(1, ...this.bins);
    this.listen();
  }

  /** @param {Call} trigger */
  xOf({ start, end }) {
    const { min, max, width } = this.surface;
    return clamp(((start + end) / 2 - min) / (max - min), 0, 1) * width;
  }

  /** @param {number} x */
  triggerAt(x) {
    /** @param {Call} trigger */
    const distance = (trigger) => Math.abs(this.xOf(trigger) - x);
    return this.triggers
      .filter((one) => distance(one) <= REACH)
      .sort((a, b) => distance(a) - distance(b))[0];
  }

  listen() {
    const { element, surface } = this;
    /** @param {number} x */
    const timeAt = (x) =>
      surface.min + clamp(x / surface.width, 0, 1) * (surface.max - surface.min);
    let pressedAt = 0;
    element.addEventListener("pointerdown", (event) => {
      element.setPointerCapture(event.pointerId);
      pressedAt = event.offsetX;
    });
    element.addEventListener("click", ({ offsetX }) => {
      if (Math.abs(offsetX - pressedAt) >= 3) return;
      const [trigger, half] = [this.triggerAt(offsetX), (surface.to - surface.from) / 2];
      if (trigger) this.visit(trigger);
      else surface.show(timeAt(offsetX) - half, timeAt(offsetX) + half);
    });
    element.addEventListener("pointermove", ({ pointerId, offsetX }) => {
      element.classList.toggle("pointing", Boolean(this.triggerAt(offsetX)));
      if (!element.hasPointerCapture(pointerId) || Math.abs(offsetX - pressedAt) < 3) return;
      surface.show(timeAt(Math.min(pressedAt, offsetX)), timeAt(Math.max(pressedAt, offsetX)));
    });
  }

  /** @param {Theme} theme */
  draw(theme) {
    const { width, min, max, from, to } = this.surface;
    this.element.style.width = `${width}px`;
    const context = prepareCanvas(this.element, width, HEIGHT);
    const left = ((from - min) / (max - min)) * width;
    const right = Math.max(left + 2, ((to - min) / (max - min)) * width);
    this.bins.forEach((calls, bin) => {
      const [x, next] = [bin, bin + 1].map((edge) => Math.round((edge * width) / BINS));
      const height = Math.ceil(Math.sqrt(calls / this.tallest) * (HEIGHT - 6));
      context.fillStyle = next >= left && x <= right ? theme.running : theme.dimmed;
      context.fillRect(x, HEIGHT - height, next - x + 1, height); // overlapping leaves no seams
    });
    context.fillStyle = theme.trigger;
    for (const trigger of this.triggers) {
      context.fillRect(Math.round(this.xOf(trigger)) - 1, 0, 2, HEIGHT);
      drawFlag(context, Math.round(this.xOf(trigger)), 0);
    }
    if (from === min && to === max) return;
    context.strokeStyle = theme.accent;
    context.strokeRect(Math.round(left) + 0.5, 0.5, Math.round(right - left) - 1, HEIGHT - 1);
  }
}
