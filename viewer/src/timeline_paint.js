// Draws the part of the timeline that is in view. The work grows with the pixels, not the calls: a
// lane is painted into a strip one pixel high, skipping by bisection all but one span to a pixel.

import { contextOf, el, hatching } from "./dom.js";
import { counted, duration, moment } from "./format.js";
import { NARROWEST_LABEL, drawLabel } from "./labels.js";
import { clamp, lowerBound } from "./numbers.js";
import { pixel } from "./theme.js";
import { SPAN, valuesLine } from "./timeline.js";
import { durationOf } from "./timeline_items.js";
import { HEADING, LANE, RULER, headingTop } from "./tracks.js";

/** @import { App } from "./app.js" */
/** @import { Surface } from "./surface.js" */
/** @import { Range, Timeline } from "./timeline.js" */
/** @import { Track, Tracks } from "./tracks.js" */

/** @typedef {((span: number) => boolean) | null} Matches which spans keep their colour; null for all */

const TICK_SPACING = 130;
const FAINT = 0.5;
const TORN = 10; // the width of the mark on a call that did not return

/**
 * The least of 1, 2, 5, 10, 20... that is at least `least`.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

export class TimelinePainter {
  /**
   * A painter serves one theme.
   * @param {App} app
   * @param {Timeline} timeline
   * @param {Surface} surface
   */
  constructor(app, timeline, surface) {
    this.app = app;
    this.timeline = timeline;
    this.surface = surface;
    const theme = (this.theme = app.theme);
    const colours = [...theme.hues, theme.dimmed];
    this.solid = Uint32Array.from(colours, (colour) => pixel(colour));
    this.faint = Uint32Array.from(colours, (colour) => pixel(colour, FAINT));
    this.blocked = [pixel(theme.blocked), pixel(theme.blocked, FAINT / 2)];
    this.runnable = [pixel(theme.runnable), pixel(theme.runnable, FAINT / 2)];
    this.mergedStripes = hatching(theme.background);
    this.strips = contextOf(el("canvas"));
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Tracks} tracks
   * @param {Matches} matches
   */
  draw(context, tracks, matches) {
    const { surface } = this;
    const bottom = surface.top + surface.height - RULER;
    const inView = tracks.all.slice(tracks.indexAt(surface.top), tracks.indexAt(bottom) + 1);
    context.font = this.theme.font;
    context.fillStyle = this.theme.line;
    context.globalAlpha = FAINT;
    for (const { x } of this.ticks()) context.fillRect(x, RULER, 1, surface.height);
    context.globalAlpha = 1;
    for (const track of inView) this.drawRunning(context, track);
    this.drawLanes(context, inView, matches);
    return inView;
  }

  /** @param {number} top in the tracks */
  yOf(top) {
    return top - this.surface.top + RULER;
  }

  /**
   * A range of time as a box on the canvas, at least a pixel wide.
   * @param {number} start
   * @param {number} end
   */
  extent(start, end) {
    const { surface } = this;
    const left = Math.floor(clamp(surface.xOf(start), -4, surface.width + 4));
    const right = Math.floor(clamp(surface.xOf(end), -4, surface.width + 4));
    return { left, width: Math.max(1, right - left) };
  }

  ticks() {
    const { from, to, scale } = this.surface;
    const step = roundStep(TICK_SPACING / scale);
    const ticks = [];
    for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
      ticks.push({ x: Math.floor(this.surface.xOf(time)), label: moment(time, step, to) });
    }
    return ticks;
  }

  /**
   * The ruler and the headings, which lie over all else.
   * @param {CanvasRenderingContext2D} context
   * @param {Track[]} tracks
   */
  drawFrame(context, tracks) {
    const { theme, surface } = this;
    for (const track of tracks) this.drawHeading(context, track);
    context.fillStyle = theme.background;
    context.fillRect(0, 0, surface.width, RULER);
    for (const { x, label } of this.ticks()) {
      context.fillStyle = theme.line;
      context.fillRect(x, 0, 1, RULER);
      context.fillStyle = theme.muted;
      context.fillText(label, x + 5, RULER / 2);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Track} track
   */
  drawHeading(context, track) {
    const { theme, surface } = this;
    const { label, row } = track.thread;
    const y = this.yOf(headingTop(track, surface.top));
    const middle = y + HEADING / 2 + 1;
    context.fillStyle = theme.panel;
    context.fillRect(0, y, surface.width, HEADING);
    context.fillStyle = theme.line;
    context.fillRect(0, y, surface.width, 1);
    context.fillStyle = theme.muted;
    context.fill(
      new Path2D(track.collapsed ? `M14 ${middle - 4}l5 4-5 4z` : `M12 ${middle - 3}h8l-4 5z`),
    );
    context.font = theme.boldFont;
    context.fillStyle = theme.text;
    context.fillText(label, 28, middle);
    const left = 38 + context.measureText(label).width;
    context.font = theme.font;
    context.fillStyle = theme.muted;
    const ids = `tid ${row.tid} · pid ${row.pid}`;
    context.fillText(ids, left, middle);
    const after = left + context.measureText(ids).width + 10;
    context.font = theme.boldFont;
    context.fillStyle = theme.up;
    context.fillText(row.remark, after, middle);
    context.font = theme.font;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Track} track
   */
  drawRunning(context, { stateTop, thread }) {
    if (stateTop < 0) return;
    const { left, width } = this.extent(thread.row.start, thread.row.end);
    context.fillStyle = this.theme.running;
    context.fillRect(left, this.yOf(stateTop) + LANE / 2 - 2, width, 3);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Track[]} tracks
   * @param {Matches} matches
   */
  drawLanes(context, tracks, matches) {
    const { surface, timeline, strips } = this;
    /** @type {{ y: number, range: Range, kind: "span" | "wait" | "blocking" }[]} */
    const lanes = [];
    for (const { thread, stateTop, blockingTop, callsTop, depth: depths } of tracks) {
      if (stateTop >= 0) lanes.push({ y: this.yOf(stateTop), range: thread.waits, kind: "wait" });
      if (blockingTop >= 0)
        lanes.push({ y: this.yOf(blockingTop), range: thread.blocking, kind: "blocking" });
      let depth = Math.max(0, Math.floor((surface.top - callsTop) / LANE));
      for (let y; depth < depths && (y = this.yOf(callsTop + depth * LANE)) < surface.height;) {
        lanes.push({ y, range: timeline.lane(thread, depth++), kind: "span" });
      }
    }
    if (!lanes.length) return;

    const image = new ImageData(surface.width, lanes.length);
    const pixels = new Uint32Array(image.data.buffer);
    const tables = { span: timeline, wait: timeline.waits, blocking: timeline.blocking };
    /** @type {(index: number, faint: boolean) => number} */
    const blocking = (_, faint) => this.blocked[+faint];
    const colours = { span: this.callColours(matches), wait: this.waitColours(), blocking };
    const wide = lanes.map(({ range, kind }, i) => {
      const strip = pixels.subarray(i * surface.width, (i + 1) * surface.width);
      return this.paintStrip(strip, tables[kind], range, colours[kind]);
    });
    if (strips.canvas.width !== image.width) strips.canvas.width = image.width;
    if (strips.canvas.height < image.height) strips.canvas.height = image.height;
    strips.putImageData(image, 0, 0);
    lanes.forEach(({ y, kind }, i) => {
      context.drawImage(strips.canvas, 0, i, image.width, 1, 0, y, image.width, LANE - 1);
      for (const index of wide[i]) {
        if (kind === "wait") this.labelWait(context, index, y);
        else if (kind === "blocking") this.labelBlocking(context, index, y);
        else this.labelSpan(context, index, y, matches);
      }
    });
  }

  /**
   * @param {Matches} matches
   * @returns {(span: number, faint: boolean) => number}
   */
  callColours(matches) {
    const { fn, flags } = this.timeline;
    const { hues } = this.app;
    const dimmed = this.solid.length - 1;
    return (span, faint) => {
      const hue = matches && !matches(span) ? dimmed : hues[fn[span]];
      return faint || flags[span] & SPAN.MERGED ? this.faint[hue] : this.solid[hue];
    };
  }

  /** @returns {(wait: number, faint: boolean) => number} */
  waitColours() {
    const { blocked, runnable, count } = this.timeline.waits;
    return (wait, faint) =>
      (blocked[wait] >= runnable[wait] ? this.blocked : this.runnable)[+(faint || count[wait] > 1)];
  }

  /**
   * Gives each pixel the colour of what covers its left edge; or, faintly, of something inside it.
   * @param {Uint32Array} strip
   * @param {{ start: Float64Array, end: Float64Array }} items
   * @param {Range} range
   * @param {(index: number, faint: boolean) => number} colourOf
   * @returns {number[]} the items that are wide enough for a label
   */
  paintStrip(strip, { start, end }, range, colourOf) {
    const { scale } = this.surface;
    // Pixels keep to a grid in time, or their colours would flicker while the view pans.
    const origin = Math.round(this.surface.from * scale);
    const wide = [];
    let index = lowerBound(end, origin / scale, range.first, range.end);
    while (index < range.end) {
      const left = Math.max(0, Math.ceil(start[index] * scale - origin));
      const right = Math.min(strip.length + 1, Math.ceil(end[index] * scale - origin));
      if (left > strip.length) break;
      if (right > left) {
        const colour = colourOf(index, false);
        if (right - left === 1) strip[left] = colour;
        else strip.fill(colour, left, right - left > 3 ? right - 1 : right);
        if (right - left >= NARROWEST_LABEL) wide.push(index);
        index++;
        continue;
      }
      if (left > 0 && !strip[left - 1]) strip[left - 1] = colourOf(index, true);
      let reach = 1; // most neighbours are near, so the search starts small
      const edge = (origin + left) / scale;
      while (index + reach < range.end && end[index + reach] < edge) reach *= 4;
      index = lowerBound(end, edge, index + 1, Math.min(range.end, index + reach));
    }
    return wide;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {{ start: number, end: number, y: number, striped?: boolean, vivid?: boolean }} box
   * @param {string} text
   * @param {...(string | undefined)} figures
   */
  label(context, { start, end, y, striped, vivid }, text, ...figures) {
    const { left, width } = this.extent(Math.max(start, this.surface.from), end);
    if (striped) {
      context.fillStyle = this.mergedStripes;
      context.fillRect(left, y, width, LANE - 1);
    }
    context.fillStyle = vivid ? this.theme.label : this.theme.text;
    drawLabel(context, text, left + 1, y + LANE / 2, width - 1, ...figures);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} span
   * @param {number} y
   * @param {Matches} matches
   */
  labelSpan(context, span, y, matches) {
    const { timeline } = this;
    const striped = Boolean(timeline.flags[span] & SPAN.MERGED);
    const vivid = !striped && (!matches || matches(span));
    const box = { start: timeline.start[span], end: timeline.end[span], y, striped, vivid };
    const name = this.app.recording.names[timeline.fn[span]];
    if (striped) return this.label(context, box, counted(timeline.calls(span), "call"), name);
    const flags = timeline.flags[span];
    const ending = flags & SPAN.UNFINISHED ? "unfinished" : flags & SPAN.UNWOUND ? "unwound" : "";
    const values = valuesLine(timeline.values[timeline.valuesOf(span)] ?? "");
    if (ending || flags & SPAN.SUSPENDED)
      this.tear(context, box.end, y, ending ? this.theme.up : this.theme.muted);
    return this.label(
      context,
      box,
      name,
      [durationOf(timeline, span), ending].filter(Boolean).join(", "),
      values,
    );
  }

  /**
   * Gives a ragged edge to a call that did not return there.
   * @param {CanvasRenderingContext2D} context
   * @param {number} end
   * @param {number} y
   * @param {string} colour
   */
  tear(context, end, y, colour) {
    const x = Math.ceil(this.surface.xOf(end));
    if (x > this.surface.width + TORN) return;
    const tooth = `l${-TORN / 2} ${(LANE - 1) / 6}l${TORN / 2} ${(LANE - 1) / 6}`;
    context.fillStyle = colour;
    context.fill(new Path2D(`M${x} ${y}h${-TORN / 2}${tooth.repeat(3)}h${TORN / 2}z`));
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} index
   * @param {number} y
   */
  labelBlocking(context, index, y) {
    const { start, end, site, sites } = this.timeline.blocking;
    this.label(
      context,
      { start: start[index], end: end[index], y },
      sites[site[index]],
      duration(end[index] - start[index]),
    );
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} wait
   * @param {number} y
   */
  labelWait(context, wait, y) {
    const { start, end, blocked, runnable, count } = this.timeline.waits;
    const box = { start: start[wait], end: end[wait], y, striped: count[wait] > 1 };
    const state = blocked[wait] ? "blocked" : "preempted";
    const text = box.striped ? counted(count[wait], "wait") : state;
    this.label(context, box, text, duration(blocked[wait] + runnable[wait]));
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} start
   * @param {number} end
   * @param {number} top in the tracks
   */
  drawOutline(context, start, end, top) {
    const { left, width } = this.extent(start, end);
    context.strokeStyle = this.theme.text;
    context.lineWidth = 2;
    context.strokeRect(left, this.yOf(top), width, LANE - 1);
  }
}
