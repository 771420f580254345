// A canvas that zooms and pans across and scrolls down, by mouse, touch and keys. It is only ever
// as large as the window, and its scene draws only what is in view.

import { numberIn } from "./address.js";
import { el, prepareCanvas } from "./dom.js";
import { clamp } from "./numbers.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/**
 * Positions are CSS pixels from the canvas's corner.
 * @typedef {object} Scene
 * @property {(context: CanvasRenderingContext2D) => void} draw
 * @property {(x: number, y: number) => HTMLElement | null} describe
 * @property {(x: number, y: number, twice: boolean) => void} click
 * @property {boolean} wheelZooms otherwise the wheel scrolls, and zooms with Ctrl
 */

const TALLEST = 8e6; // browsers limit an element's height, so taller content scrolls in proportion
const DRAG_SLOP = 4;
const ZOOM_STEP = 1.5;
const LINE = 54;

export class Surface {
  /**
   * @param {string} label
   * @param {Scene} scene
   */
  constructor(label, scene) {
    this.scene = scene;
    this.canvas = el("canvas", { tabindex: "0", role: "application", "aria-label": label });
    this.spacer = el("div", {}, this.canvas);
    this.element = el("div", { class: "surface", tabindex: "-1" }, this.spacer);
    this.width = this.height = 0;
    /** The scene's extent across, in its own unit, and the part in view. */
    this.min = this.from = 0;
    this.max = this.to = 1;
    this.narrowest = 1;
    this.contentHeight = this.top = 0;
    this.scrollTop = 0; // as last set, to tell the user's scrolling from ours
    /** @type {{ top: number, bottom: number } | null} to reveal, once the height is known */
    this.band = null;
    this.pending = false;
    new ResizeObserver(() => this.redraw()).observe(this.element);
    this.element.addEventListener("scroll", () => this.followScrollbar());
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.listenToPointer();
  }

  /** Pixels to a unit of the scene. */
  get scale() {
    return this.width / (this.to - this.from);
  }

  /** @param {number} value */
  xOf(value) {
    return (value - this.from) * this.scale;
  }

  /** @param {number} x */
  valueAt(x) {
    return this.from + x / this.scale;
  }

  /**
   * Sets the scene's extent and shows all of it.
   * @param {number} min
   * @param {number} max
   * @param {number} narrowest the least that can fill the width
   */
  reset(min, max, narrowest) {
    this.min = min;
    this.max = Math.max(max, min + narrowest);
    this.narrowest = narrowest;
    this.show(this.min, this.max);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const extent = clamp(to - from, this.narrowest, this.max - this.min);
    this.from = clamp((from + to - extent) / 2, this.min, this.max - extent);
    this.to = this.from + extent;
    this.redraw();
  }

  /** The part in view, for the address. */
  place() {
    const zoomed = this.from > this.min || this.to < this.max;
    return {
      from: zoomed && Math.round(this.from),
      to: zoomed && Math.round(this.to),
      top: this.top > 0 && Math.round(this.top),
    };
  }

  /** @param {URLSearchParams} place */
  go(place) {
    this.top = numberIn(place, "top", 0);
    this.band = null;
    this.show(numberIn(place, "from", this.min), numberIn(place, "to", this.max));
  }

  /**
   * @param {number} factor above 1 moves closer
   * @param {number} [x] the place that stays still
   */
  zoom(factor, x = this.width / 2) {
    const extent = clamp((this.to - this.from) / factor, this.narrowest, this.max - this.min);
    const from = this.valueAt(x) - (extent * x) / this.width;
    this.show(from, from + extent);
  }

  /**
   * @param {number} across pixels
   * @param {number} down pixels
   */
  pan(across, down) {
    this.top += down;
    this.show(this.valueAt(across), this.valueAt(this.width + across));
  }

  /**
   * Scrolls, if need be, so that a band of the content is in view.
   * @param {number} top
   * @param {number} bottom
   */
  reveal(top, bottom) {
    this.band = { top, bottom };
    this.redraw();
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      this.draw();
    });
  }

  draw() {
    this.height = this.element.clientHeight;
    if (!this.height) return;
    this.spacer.style.height = `${clamp(this.contentHeight, this.height, TALLEST)}px`;
    this.canvas.style.height = `${this.height}px`;
    this.width = Math.max(1, this.element.clientWidth);
    if (this.band) this.top = clamp(this.top, this.band.bottom - this.height, this.band.top);
    this.band = null;
    this.top = Math.round(clamp(this.top, 0, this.contentHeight - this.height));
    this.element.scrollTop = this.top / this.scrollRatio();
    this.scrollTop = this.element.scrollTop;
    this.scene.draw(prepareCanvas(this.canvas, this.width, this.height));
  }

  scrollRatio() {
    return Math.max(1, (this.contentHeight - this.height) / (TALLEST - this.height));
  }

  followScrollbar() {
    if (this.element.scrollTop === this.scrollTop) return;
    this.top = this.element.scrollTop * this.scrollRatio();
    hideTooltip();
    this.redraw();
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    event.preventDefault();
    hideTooltip();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE / 3;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.shiftKey) this.pan(0, down || across);
    else if (Math.abs(across) > Math.abs(down)) this.pan(across, 0);
    else if (!event.ctrlKey && !event.metaKey && !this.scene.wheelZooms) this.pan(0, down);
    else this.zoom(Math.exp(-down / 300), event.offsetX);
  }

  /**
   * Returns whether the key is one that moves the view.
   * @param {string} key
   */
  move(key) {
    /** @param {...string} keys */
    const is = (...keys) => keys.includes(key);
    if (is("w", "+", "=")) this.zoom(ZOOM_STEP);
    else if (is("s", "-")) this.zoom(1 / ZOOM_STEP);
    else if (is("a", "ArrowLeft")) this.pan(-this.width / 8, 0);
    else if (is("d", "ArrowRight")) this.pan(this.width / 8, 0);
    else if (is("ArrowUp")) this.pan(0, -LINE);
    else if (is("ArrowDown")) this.pan(0, LINE);
    else if (is("PageUp")) this.pan(0, LINE - this.height);
    else if (is("PageDown")) this.pan(0, this.height - LINE);
    else if (is("Home")) this.pan(0, -this.top);
    else if (is("End")) this.pan(0, this.contentHeight);
    else if (is("0")) this.show(this.min, this.max);
    else return false;
    hideTooltip();
    return true;
  }

  listenToPointer() {
    /** @type {PointerEvent | null} where the held pointer last moved the scene from */
    let held = null;
    let dragged = false;
    const canvas = this.canvas;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      held = event;
      dragged = false;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!held) {
        showTooltip(this.scene.describe(event.offsetX, event.offsetY), event);
        return;
      }
      const [across, down] = [held.clientX - event.clientX, held.clientY - event.clientY];
      dragged ||= Math.hypot(across, down) >= DRAG_SLOP;
      if (!dragged) return;
      held = event;
      hideTooltip();
      this.pan(across, down);
    });
    canvas.addEventListener("lostpointercapture", () => (held = null));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("click", (event) => {
      hideTooltip();
      if (!dragged) this.scene.click(event.offsetX, event.offsetY, event.detail > 1);
    });
  }
}
