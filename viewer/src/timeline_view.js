// The timeline: a track to a thread, and the ways to move about it and pick things on it.

import { numbersIn } from "./address.js";
import { button, el, fill, legend } from "./dom.js";
import { counted, duration, moment } from "./format.js";
import { MergeNote } from "./merge_note.js";
import { Overview } from "./overview.js";
import { Search, matchFunctions, matchTexts } from "./search.js";
import { Surface } from "./surface.js";
import { EVENT, SPAN, nearest, threadName, valuesLine } from "./timeline.js";
import { boundsOf, describeItem } from "./timeline_items.js";
import { TimelineKeys } from "./timeline_keys.js";
import { MarkPainter } from "./timeline_marks.js";
import { TimelinePainter } from "./timeline_paint.js";
import { HEADING, LANE, RULER, Tracks, headingTop } from "./tracks.js";

/** @import { App } from "./app.js" */
/** @import { Call, Thread, Timeline } from "./timeline.js" */
/** @import { Item } from "./timeline_items.js" */
/** @import { Matches } from "./timeline_paint.js" */

const NARROWEST_NS = 20;
const REACH = 3; // how many pixels the pointer may miss by
const LAST_CALLS = 12; // that are in view at the end of a thread
const ITEM_KINDS = /** @type {const} */ (["span", "wait", "blocking", "event", "trigger"]);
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
    this.marks = new MarkPainter(this.painter);
    this.overview = new Overview(timeline, this.surface, (trigger) => app.showCall(trigger));
    this.keys = new TimelineKeys(this);
    this.note = new MergeNote(timeline);
    /** @type {Matches} */
    this.matches = null;
    this.valueMatches = false;
    this.search = new Search(
      timeline.values.length ? "Search names, values" : "Search functions",
      (query) => matchFunctions(query, app.recording),
      () => this.find(),
      (step) => this.keys.visitMatch(step),
    );
    const labels = timeline.threads.map((thread) => `${threadName(thread)} ${thread.row.pid}`);
    this.filter = new Search(
      "Filter threads",
      (query) => matchTexts(query, labels),
      () => this.arrange(),
    );
    this.complaint = el("output", { class: "complaint" });
    this.triggerAt = -1;
    this.triggerLabel = el("output", { class: "trigger-label" });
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
    this.go(new URLSearchParams());
  }

  toolbar() {
    const { surface, timeline } = this;
    const several = timeline.threads.length > 1;
    const triggers = el(
      "span",
      { class: "triggers" },
      button("‹", () => this.keys.visitTrigger(-1), {
        "aria-label": "Previous trigger",
        title: "Key: N",
      }),
      this.triggerLabel,
      button("›", () => this.keys.visitTrigger(1), {
        "aria-label": "Next trigger",
        title: "Key: n",
      }),
    );
    return el(
      "div",
      { class: "toolbar" },
      this.search.input,
      several && this.filter.input,
      several && button("Fold all", () => this.fold(timeline.threads), { title: "Fold or unfold" }),
      timeline.triggers.length > 0 && triggers,
      this.complaint,
      this.range,
      button("−", () => surface.zoom(1 / 2), { "aria-label": "Zoom out" }),
      button("+", () => surface.zoom(2), { "aria-label": "Zoom in" }),
      button("Reset zoom", () =>
        this.app.address.jump(() => surface.show(surface.min, surface.max)),
      ),
    );
  }

  legend() {
    const { events, blocking, triggers } = this.timeline;
    const { has_waits: hasWaits } = this.app.recording.summary;
    return legend([
      hasWaits && ["running", "running"],
      hasWaits && ["blocked", "blocked"],
      hasWaits && ["runnable", "preempted"],
      triggers.length > 0 && ["trigger", "trigger"],
      events.kind.some((kind) => kind < EVENT.STALL) && ["event", "event"],
      blocking.waker.some((thread) => thread >= 0) && ["arrow", "woken by"],
      events.kind.includes(EVENT.GAP) && ["hole", "events missing"],
      events.kind.includes(EVENT.STALL) && ["stalled", "stalled by the recorder"],
    ]);
  }

  place() {
    const { selected: item, collapsed, timeline } = this;
    const folded = [...collapsed].map(({ row }) => row.number).join(".");
    return {
      ...this.surface.place(),
      at:
        item !== null &&
        [ITEM_KINDS.indexOf(item.kind), item.thread.row.number, item.depth, item.index].join("."),
      q: this.search.input.value,
      threads: this.filter.input.value,
      folded: collapsed.size === timeline.threads.length ? "all" : folded,
    };
  }

  /** @param {URLSearchParams} place */
  go(place) {
    const { timeline } = this;
    const folded =
      place.get("folded") === "all"
        ? timeline.threads
        : numbersIn(place, "folded").map((number) => timeline.numbered[number]);
    this.collapsed = new Set(folded.filter(Boolean));
    this.search.set(place.get("q") ?? "");
    this.filter.set(place.get("threads") ?? "");
    this.arrange();
    this.select(this.itemIn(place));
    this.surface.go(place);
    const crashed = this.app.recording.summary.ending.thread;
    if (!String(place) && crashed !== null && timeline.numbered[crashed]) this.showEnd(crashed);
  }

  /**
   * @param {URLSearchParams} place
   * @returns {Item | null}
   */
  itemIn(place) {
    const [which, number, depth, index] = numbersIn(place, "at");
    const [kind, thread] = [ITEM_KINDS[which], this.timeline.numbered[number]];
    if (!kind || !thread || !Number.isInteger(depth) || !Number.isInteger(index)) return null;
    const { first, end } = {
      span: this.timeline.lane(thread, depth),
      wait: thread.waits,
      blocking: thread.blocking,
      event: thread.events,
      trigger: { first: 0, end: thread.triggers.length },
    }[kind];
    return index >= first && index < end ? { kind, thread, depth, index } : null;
  }

  find() {
    const { timeline } = this;
    const { query, matches } = this.search;
    const texts = query && timeline.values.map(valuesLine);
    const values = query && texts && matchTexts(query, texts);
    this.matches =
      matches &&
      ((span) => Boolean(matches[timeline.fn[span]] || values?.[timeline.valuesOf(span)]));
    this.valueMatches = Boolean(values?.includes(1));
    this.arrange();
  }

  focus() {
    this.surface.canvas.focus();
  }

  refresh() {
    this.painter = new TimelinePainter(this.app, this.timeline, this.surface);
    this.marks = new MarkPainter(this.painter);
    this.surface.redraw();
  }

  /** @returns {Tracks} */
  arrange() {
    const threads = this.timeline.threads.filter((_, i) => this.filter.matches?.[i] !== 0);
    this.tracks = new Tracks(threads, this.collapsed, this.app.recording.summary.has_waits);
    this.complaint.textContent =
      this.filter.complaint("thread") ||
      (this.valueMatches ? "" : this.search.complaint("function"));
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
    const tracks = this.painter.draw(context, this.tracks, this.matches);
    this.marks.draw(context, this.tracks, tracks, this.selected);
    const top = this.selected && this.topOf(this.selected);
    if (this.selected && top) {
      const { start, end } = boundsOf(this.timeline, this.selected);
      this.painter.drawOutline(context, start, end, top);
    }
    this.painter.drawFrame(context, tracks);
    this.overview.draw(this.app.theme);
    this.note.follow(from, to);
    this.range.textContent = `${duration(to - from)} from ${moment(from, (to - from) / 100, to)}`;
    this.app.address.moved();
  }

  /**
   * Where an item's lane lies among the tracks, or null if it does not show.
   * @param {Item} item
   */
  topOf({ kind, thread, depth }) {
    const track = this.tracks.byThread.get(thread);
    if (!track) return null;
    if (kind === "span") return track.collapsed ? null : track.callsTop + depth * LANE;
    return {
      wait: track.stateTop,
      blocking: track.blockingTop,
      event: track.eventsTop,
      trigger: track.eventsTop,
    }[kind];
  }

  /** @param {Item | null} item */
  select(item) {
    this.selected = item;
    this.surface.redraw();
    const { timeline } = this;
    const { triggers } = timeline;
    this.triggerAt = triggers.findIndex((trigger) =>
      item?.kind === "span"
        ? trigger.thread === item.thread.row.number &&
          trigger.fn === timeline.fn[item.index] &&
          timeline.find(trigger)?.index === item.index
        : item?.kind === "trigger" && item.thread.triggers[item.index] === trigger,
    );
    this.triggerLabel.textContent =
      this.triggerAt < 0
        ? counted(triggers.length, "trigger")
        : `Trigger ${this.triggerAt + 1} of ${triggers.length}`;
    if (!item) return fill(this.details, el("span", { class: "muted gap" }, HINT), this.legend());
    const { fn } = boundsOf(timeline, item);
    const woken =
      item.kind === "blocking" && Boolean(timeline.numbered[timeline.blocking.waker[item.index]]);
    return fill(
      this.details,
      describeItem(this.app.recording, timeline, item, true),
      button("Zoom to it", () => this.jumpTo(item)),
      fn !== undefined && button("Show function", () => this.app.showFunction(fn)),
      woken && button("Go to the waker", () => this.keys.visitWaker(item.index)),
    );
  }

  /** @param {Item} item */
  jumpTo(item) {
    this.app.address.jump(() => this.visit(item, true));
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
    const tiny = item.kind === "span" && surface.width > 0 && (end - start) * surface.scale < REACH;
    if ((zoom && end > start) || tiny) surface.show(start - margin, end + margin);
    else if (end < surface.from || start > surface.to) surface.show(start - half, start + half);
    this.select(item); // first, since its details take some of the height
    const top = this.topOf(item) ?? 0;
    const heading = this.tracks.byThread.get(item.thread)?.top ?? 0;
    surface.reveal(
      Math.max(heading, top - HEADING - 10 * LANE),
      top + RULER + (zoom ? 16 : 2) * LANE,
    );
  }

  /** @param {Call} call */
  showCall(call) {
    const span = this.timeline.find(call);
    const thread = this.timeline.numbered[call.thread];
    const index = thread?.triggers.findIndex(({ fn, end }) => fn === call.fn && end === call.end);
    if (span) this.visit({ kind: "span", ...span }, true);
    else if (index >= 0) this.visit({ kind: "trigger", thread, depth: 0, index }, true);
    else this.surface.show(call.start, call.end);
  }

  /**
   * Shows a thread's last calls, and selects the innermost that it left unfinished.
   * @param {number} number
   */
  showEnd(number) {
    const { timeline, surface } = this;
    const thread = timeline.numbered[number];
    /** @type {number[]} */
    const starts = [];
    /** @type {Item | null} */
    let open = null;
    for (let depth = 0; depth < thread.depth; depth++) {
      const { first, end } = timeline.lane(thread, depth);
      starts.push(...timeline.start.subarray(Math.max(first, end - LAST_CALLS), end));
      if (timeline.flags[end - 1] & SPAN.UNFINISHED)
        open = { kind: "span", thread, depth, index: end - 1 };
    }
    if (!starts.length) return;
    starts.sort((a, b) => b - a);
    const [from, last] = [starts.slice(0, LAST_CALLS).at(-1) ?? 0, starts[0]];
    // The recording ends long after the crash, when the process has been cleared away.
    surface.show(from, Math.min(thread.row.end, last + (last - from || Infinity) / 3));
    if (open) this.visit(open, false);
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
    if (track.blockingTop >= 0 && top >= track.blockingTop && top < track.blockingTop + LANE)
      return item("blocking", nearest(timeline.blocking, thread.blocking, time, reach));
    const wait = item("wait", nearest(timeline.waits, thread.waits, time, reach));
    if (track.eventsTop < 0 || top < track.eventsTop) return wait;
    const trigger = thread.triggers.findIndex(
      ({ start, end }) => start - 2 * reach <= time && time <= end + 2 * reach,
    );
    const event = nearest(timeline.events, thread.events, time, 2 * reach);
    const hole = timeline.events.kind[event] >= EVENT.STALL;
    if (event >= 0 && this.marks.shows(event) && !(hole && trigger >= 0))
      return item("event", event);
    return track.eventsTop === track.stateTop ? wait : item("trigger", trigger);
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
    else if (item?.kind === "trigger") this.app.showCall(item.thread.triggers[item.index]);
    else if (item && twice) this.jumpTo(item);
    else this.select(item);
  };

  /** @param {KeyboardEvent} event */
  key({ key }) {
    return this.keys.press(key) || this.surface.move(key);
  }
}
