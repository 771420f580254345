// Draws what lies over the timeline's lanes: events, gaps and stalls, triggers, and an arrow from
// each waker to the thread that it woke.

import { hatching } from "./dom.js";
import { duration } from "./format.js";
import { NARROWEST_LABEL, drawLabel } from "./labels.js";
import { lowerBound } from "./numbers.js";
import { EVENT } from "./timeline.js";
import { HEADING, LANE } from "./tracks.js";

/** @import { Item } from "./timeline_items.js" */
/** @import { TimelinePainter } from "./timeline_paint.js" */
/** @import { Track, Tracks } from "./tracks.js" */

const FAINT = 0.5;
const FLAG = 6; // half the width of a trigger's marker
const NARROWEST_ARROW = 40; // narrower waits get one only while they are selected

/**
 * The marker of a trigger, which points down at its place.
 * @param {CanvasRenderingContext2D} context
 * @param {number} x
 * @param {number} y
 */
export function drawFlag(context, x, y) {
  context.fill(new Path2D(`M${x - FLAG} ${y}h${2 * FLAG}l${-FLAG} ${1.7 * FLAG}z`));
}

export class MarkPainter {
  /** @param {TimelinePainter} lanes */
  constructor(lanes) {
    this.lanes = lanes;
    this.timeline = lanes.timeline;
    this.surface = lanes.surface;
    this.theme = lanes.theme;
    this.gapStripes = hatching(this.theme.gap);
    this.stallStripes = hatching(this.theme.stalled);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Tracks} tracks
   * @param {Track[]} inView
   * @param {Item | null} selected
   */
  draw(context, tracks, inView, selected) {
    const { start, end } = this.timeline.blocking;
    const { from, to, scale } = this.surface;
    for (const track of inView) {
      this.drawEvents(context, track);
      this.drawTriggers(context, track);
    }
    for (const track of inView) {
      const range = track.thread.blocking;
      for (
        let i = lowerBound(end, from, range.first, range.end);
        i < range.end && end[i] <= to;
        i++
      ) {
        if ((end[i] - start[i]) * scale >= NARROWEST_ARROW)
          this.drawArrow(context, tracks, track, i);
      }
    }
    const track = selected?.kind === "blocking" && tracks.byThread.get(selected.thread);
    if (selected && track) this.drawArrow(context, tracks, track, selected.index);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Tracks} tracks
   * @param {Track} waiter
   * @param {number} index of its blocking call
   */
  drawArrow(context, tracks, waiter, index) {
    const { blocking, numbered } = this.timeline;
    const waker = tracks.byThread.get(numbered[blocking.waker[index]]);
    if (!waker) return;
    const [x0, y0] = [
      this.surface.xOf(blocking.woken[index] || blocking.end[index]),
      this.lanes.yOf(waker.top + HEADING + LANE / 2),
    ];
    const [x1, y1] = [
      this.surface.xOf(blocking.end[index]),
      this.lanes.yOf(waiter.blockingTop + LANE / 2),
    ];
    context.save();
    context.fillStyle = context.strokeStyle = this.theme.event;
    context.lineWidth = 1.5;
    context.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
    context.fill(new Path2D(`M${x0 - 3} ${y0}a3 3 0 1 0 6 0a3 3 0 1 0-6 0`));
    context.translate(x1, y1);
    context.rotate(Math.atan2(y1 - y0, x1 - x0));
    context.fill(new Path2D("M1 0l-9 4.5v-9z"));
    context.restore();
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Track} track
   */
  drawTriggers(context, { thread, eventsTop }) {
    const { surface, lanes } = this;
    const y = lanes.yOf(eventsTop);
    for (const { start, end, fn } of thread.triggers) {
      if (end < surface.from || start > surface.to) continue;
      const { left, width } = lanes.extent(start, end);
      context.fillStyle = this.theme.trigger;
      context.fillRect(left, y, Math.max(width, 2), LANE - 1);
      if (width < 2 * FLAG) drawFlag(context, left + Math.max(width, 2) / 2, y);
      context.fillStyle = this.theme.background;
      const shown = lanes.extent(Math.max(start, surface.from), end);
      drawLabel(
        context,
        lanes.app.recording.names[fn],
        shown.left,
        y + LANE / 2,
        shown.width,
        `${duration(end - start)}, trigger`,
      );
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Track} track
   */
  drawEvents(context, track) {
    if (track.eventsTop < 0) return;
    const { surface, theme } = this;
    const { end: time, kind, count, texts } = this.timeline.events;
    const { first, end } = track.thread.events;
    const y = this.lanes.yOf(track.eventsTop);
    // The first stall or gap that ends past the view may still reach into it.
    let event = lowerBound(time, surface.valueAt(-6), first, end);
    for (let drawn = -Infinity, x = 0; event < end && x < surface.width + 6; event++) {
      x = surface.xOf(time[event]);
      if (!this.shows(event)) continue;
      if (kind[event] >= EVENT.STALL) {
        if (x - drawn < 1) continue;
        this.drawHole(context, track, event);
        drawn = x;
      } else if (x - drawn >= 3) {
        const room = (event + 1 < end ? surface.xOf(time[event + 1]) : surface.width) - x - 10;
        context.fillStyle = theme.event;
        context.fill(new Path2D(`M${x} ${y + 3}l5 5.5-5 5.5-5-5.5z`));
        context.fillStyle = theme.muted;
        const more = count[event] > 1 ? `and ${count[event] - 1} more` : "";
        if (room >= NARROWEST_LABEL) drawLabel(context, texts[event][0], x + 4, y + 9, room, more);
        drawn = x;
      }
    }
  }

  /**
   * Stalls are many and mostly brief, so they show only at their true width.
   * @param {number} event
   */
  shows(event) {
    const { kind, start, end } = this.timeline.events;
    return kind[event] !== EVENT.STALL || (end[event] - start[event]) * this.surface.scale >= 2;
  }

  /**
   * A stretch in which the thread stalled or its events are missing, across the whole track.
   * @param {CanvasRenderingContext2D} context
   * @param {Track} track
   * @param {number} event
   */
  drawHole(context, track, event) {
    const { events } = this.timeline;
    const [start, end] = [events.start[event], events.end[event]];
    const { left, width } = this.lanes.extent(start, end);
    const y = this.lanes.yOf(track.eventsTop);
    const top = Math.max(y, 0);
    const height = Math.min(this.lanes.yOf(track.bottom), this.surface.height) - top;
    const gap = events.kind[event] === EVENT.GAP;
    context.fillStyle = gap ? this.gapStripes : this.stallStripes;
    context.globalAlpha = gap ? 1 : FAINT;
    context.fillRect(left, top, width, height);
    context.globalAlpha = 1;
    context.fillStyle = gap ? this.theme.dimmed : this.theme.stalled;
    context.fillRect(left, y, Math.max(width, 2), LANE - 1);
    const text = gap ? "events missing" : "stalled";
    this.lanes.label(context, { start, end, y }, text, duration(end - start));
  }
}
