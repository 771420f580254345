// The timeline: a track to a thread, and the ways to move about it and pick things on it.

import { button, el, fill, legend } from "./dom.js";
import { duration, moment } from "./format.js";
import { MergeNote } from "./merge_note.js";
import { lowerBound } from "./numbers.js";
import { Overview } from "./overview.js";
import { Search } from "./search.js";
import { Surface } from "./surface.js";
import { EVENT, nearest } from "./timeline.js";
import { boundsOf, describeItem } from "./timeline_items.js";
import { TimelineKeys } from "./timeline_keys.js";
import { TimelinePainter } from "./timeline_paint.js";
import { HEADING, LANE, RULER, Tracks, headingTop } from "./tracks.js";

/** @import { App } from "./app.js" */
/** @import { Thread, Timeline } from "./timeline.js" */
/** @import { Item } from "./timeline_items.js" */

const NARROWEST_NS = 20;
const REACH = 3; // how many pixels the pointer may miss by
const HINT = "Scroll to zoom, drag to pan, click for details. Press ? for the keys.";

export class TimelineView {
  /**
   * @param {App} app
   * @param {Timeline} timeline
   */
  constructor(app, timeline) {
    this.app = app;
    this.timeline = timeline;
    this.wheelZooms = true;
    this.surface = new Surface("Timeline", this);
    this.surface.reset(timeline.detail.from, timeline.detail.to, NARROWEST_NS);
    this.painter = new TimelinePainter(app, timeline, this.surface);
    this.overview = new Overview(timeline, this.surface);
    this.keys = new TimelineKeys(this);
    this.note = new MergeNote(timeline);
    this.search = new Search(
      "Search functions",
      app.recording.names,
      () => this.surface.redraw(),
      (step) => this.keys.visitMatch(step),
    );
    const labels = timeline.threads.map(({ label, row }) => `${label} ${row.tid} ${row.pid}`);
    this.filter = new Search("Filter threads", labels, () => this.arrange());
    /** @type {Set<Thread>} */
    this.collapsed = new Set();
    this.tracks = this.arrange();
    /** @type {Item | null} */
    this.selected = null;
    this.range = el("output", { class: "range muted", "aria-live": "off" });
    this.details = el("div", { class: "details", "aria-live": "polite" });
    this.element = el(
      "div",
      {},
      this.toolbar(),
      this.overview.element,
      this.surface.element,
      this.note.element,
      this.details,
    );
    this.select(null);
  }

  toolbar() {
    const { surface, timeline } = this;
    const { has_waits: hasWaits } = this.app.recording.summary;
    const several = timeline.threads.length > 1;
    return el(
      "div",
      { class: "toolbar" },
      this.search.input,
      several && this.filter.input,
      several && button("Fold all", () => this.fold(timeline.threads), { title: "Fold or unfold" }),
      legend([
        hasWaits && ["running", "running"],
        hasWaits && ["blocked", "blocked"],
        hasWaits && ["runnable", "preempted"],
        timeline.events.kind.some((kind) => kind < EVENT.STALL) && ["event", "event"],
        timeline.events.kind.includes(EVENT.STALL) && ["stalled", "stalled by the recorder"],
      ]),
      el("span", { class: "gap" }),
      this.range,
      button("−", () => surface.zoom(1 / 2), { "aria-label": "Zoom out" }),
      button("+", () => surface.zoom(2), { "aria-label": "Zoom in" }),
      button("Reset zoom", () => surface.show(surface.min, surface.max)),
    );
  }

  focus() {
    this.surface.canvas.focus();
  }

  refresh() {
    this.painter = new TimelinePainter(this.app, this.timeline, this.surface);
    this.surface.redraw();
  }

  /** @returns {Tracks} */
  arrange() {
    const threads = this.timeline.threads.filter((_, i) => this.filter.matches?.[i] !== 0);
    this.tracks = new Tracks(threads, this.collapsed, this.app.recording.summary.has_waits);
    this.surface.contentHeight = RULER + this.tracks.height;
    this.surface.redraw();
    return this.tracks;
  }

  /**
   * Folds threads to their headings; or unfolds them, if all are folded.
   * @param {Thread[]} threads
   */
  fold(threads) {
    const open = threads.some((thread) => !this.collapsed.has(thread));
    for (const thread of threads) this.collapsed[open ? "add" : "delete"](thread);
    const track = this.arrange().byThread.get(threads[0]);
    this.surface.top = Math.min(this.surface.top, track?.top ?? 0);
  }

  /** @param {CanvasRenderingContext2D} context */
  draw(context) {
    const { from, to } = this.surface;
    const tracks = this.painter.draw(context, this.tracks, this.search.matches);
    const top = this.selected && this.topOf(this.selected);
    if (this.selected && top) {
      const { start, end } = boundsOf(this.timeline, this.selected);
      this.painter.drawOutline(context, start, end, top);
    }
    this.painter.drawFrame(context, tracks);
    this.overview.draw(this.app.theme);
    this.note.follow(from, to);
    this.range.textContent = `${duration(to - from)} from ${moment(from, (to - from) / 100, to)}`;
  }

  /**
   * Where an item's lane lies among the tracks, or null if it does not show.
   * @param {Item} item
   */
  topOf({ kind, thread, depth }) {
    const track = this.tracks.byThread.get(thread);
    if (!track) return null;
    if (kind === "span") return track.collapsed ? null : track.callsTop + depth * LANE;
    return kind === "wait" ? track.stateTop : track.eventsTop;
  }

  /** @param {Item | null} item */
  select(item) {
    this.selected = item;
    this.surface.redraw();
    if (!item) return fill(this.details, el("span", { class: "muted" }, HINT));
    const { fn } = boundsOf(this.timeline, item);
    return fill(
      this.details,
      describeItem(this.app.recording, this.timeline, item),
      button("Zoom to it", () => this.visit(item, true)),
      fn !== undefined && button("Show function", () => this.app.showFunction(fn)),
    );
  }

  /**
   * Selects an item and brings it into view.
   * @param {Item} item
   * @param {boolean} zoom whether it should fill the view even if it shows already
   */
  visit(item, zoom) {
    const { surface } = this;
    if (!this.tracks.byThread.has(item.thread)) this.filter.set("");
    if (item.kind === "span" && this.collapsed.delete(item.thread)) this.arrange();
    const { start, end } = boundsOf(this.timeline, item);
    const half = (surface.to - surface.from) / 2;
    const margin = (end - start) / 10;
    const tiny = item.kind === "span" && (end - start) * surface.scale < REACH;
    if ((zoom && end > start) || tiny) surface.show(start - margin, end + margin);
    else if (end < surface.from || start > surface.to) surface.show(start - half, start + half);
    const top = this.topOf(item) ?? 0;
    surface.reveal(top - HEADING - 4 * LANE, top + RULER + (zoom ? 16 : 2) * LANE);
    this.select(item);
  }

  /**
   * @param {{ thread: number, depth: number, start: number, end: number }} call
   */
  showCall({ thread: number, depth, start, end }) {
    const thread = this.timeline.numbered[number];
    const lane = this.timeline.lane(thread, depth);
    let index = lowerBound(this.timeline.end, end, lane.first, lane.end);
    while (index + 1 < lane.end && this.timeline.start[index] < start) index++;
    this.visit({ kind: "span", thread, depth, index }, true);
  }

  /** @param {number} y on the canvas */
  placeAt(y) {
    const top = y - RULER + this.surface.top;
    const track = y >= RULER ? this.tracks.all[this.tracks.indexAt(top)] : undefined;
    return { top, track, onHeading: track && top < headingTop(track, this.surface.top) + HEADING };
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {Item | null}
   */
  itemAt(x, y) {
    const { timeline } = this;
    const { top, track, onHeading } = this.placeAt(y);
    if (!track || onHeading) return null;
    const { thread } = track;
    const [time, reach] = [this.surface.valueAt(x), REACH / this.surface.scale];
    const depth = Math.floor((top - track.callsTop) / LANE);
    /** @type {(kind: Item["kind"], index: number) => Item | null} */
    const item = (kind, index) => (index < 0 ? null : { kind, thread, depth, index });
    if (depth >= track.depth) return null;
    if (depth >= 0)
      return item("span", nearest(timeline, timeline.lane(thread, depth), time, reach));
    const wait = item("wait", nearest(timeline.waits, thread.waits, time, reach));
    if (track.eventsTop < 0 || top < track.eventsTop) return wait;
    const event = nearest(timeline.events, thread.events, time, 2 * reach);
    if (event >= 0 && this.painter.shows(event)) return item("event", event);
    if (track.eventsTop === track.stateTop) return wait;
    return item(
      "trigger",
      thread.triggers.findIndex((t) => t.start - reach <= time && time <= t.end + reach),
    );
  }

  /** @type {(x: number, y: number) => HTMLElement | null} */
  describe = (x, y) => {
    const item = this.itemAt(x, y);
    return item && describeItem(this.app.recording, this.timeline, item);
  };

  /** @type {(x: number, y: number, twice: boolean) => void} */
  click = (x, y, twice) => {
    const { track, onHeading } = this.placeAt(y);
    const item = this.itemAt(x, y);
    if (track && onHeading) this.fold([track.thread]);
    else if (item && twice) this.visit(item, true);
    else this.select(item);
  };

  /** @param {string} key */
  press(key) {
    return this.keys.press(key);
  }
}
