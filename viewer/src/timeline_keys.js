// Moves the timeline's selection by keyboard: among calls, threads, events and search matches.

import { fill } from "./dom.js";
import { clamp, cycle, lowerBound } from "./numbers.js";
import { EVENT, SPAN, nearest } from "./timeline.js";
import { boundsOf } from "./timeline_items.js";

/** @import { Thread } from "./timeline.js" */
/** @import { Item } from "./timeline_items.js" */
/** @import { TimelineView } from "./timeline_view.js" */
/** @import { Track } from "./tracks.js" */

export class TimelineKeys {
  /** @param {TimelineView} view */
  constructor(view) {
    this.view = view;
  }

  /** The selection's track, or else the first in view. */
  currentTrack() {
    const selected = this.view.selected && this.view.tracks.byThread.get(this.view.selected.thread);
    return selected ?? this.view.tracks.all.at(this.view.tracks.indexAt(this.view.surface.top));
  }

  /** @param {string} key */
  press(key) {
    const { selected, surface } = this.view;
    const track = this.currentTrack();
    if (!track) return false;
    const fn = selected ? boundsOf(this.view.timeline, selected).fn : undefined;
    if (key === "Escape") this.view.select(null);
    else if (key === "Enter" && selected) this.view.jumpTo(selected);
    else if (key === "Enter") this.visitNear(track.thread, 0, surface.valueAt(surface.width / 2));
    else if (key === "f" && fn !== undefined) this.view.app.showFunction(fn);
    else if (key === "c") this.view.fold([track.thread]);
    else if (key === "[" || key === "]") this.visitThread(track, key === "]" ? 1 : -1);
    else if (key === "e" || key === "E") this.visitEvent(key === "e" ? 1 : -1);
    else if (key === "n" || key === "N") this.visitTrigger(key === "n" ? 1 : -1);
    else if (key === "k" && selected?.kind === "blocking") this.visitWaker(selected.index);
    else if (selected?.kind === "span" && key.startsWith("Arrow")) this.step(selected, key);
    else return false;
    return true;
  }

  /**
   * @param {Thread} thread
   * @param {number} depth
   * @param {number} time
   */
  visitNear(thread, depth, time) {
    const index = nearest(
      this.view.timeline,
      this.view.timeline.lane(thread, depth),
      time,
      Infinity,
    );
    if (index >= 0) this.view.visit({ kind: "span", thread, depth, index }, false);
  }

  /**
   * @param {Track} from
   * @param {number} step
   */
  visitThread(from, step) {
    const { all } = this.view.tracks;
    const track = all[clamp(all.indexOf(from) + step, 0, all.length - 1)];
    this.view.surface.top = track.top;
    this.view.select(null);
    this.visitNear(track.thread, 0, this.view.surface.valueAt(this.view.surface.width / 2));
  }

  /**
   * Selects the innermost call that the waker was in as it ended a wait.
   * @param {number} index of the blocking call
   */
  visitWaker(index) {
    const { timeline } = this.view;
    const { waker, woken, end } = timeline.blocking;
    const thread = timeline.numbered[waker[index]];
    const time = woken[index] || end[index];
    if (!thread) return;
    let depth = Math.max(0, thread.depth - 1);
    while (depth && nearest(timeline, timeline.lane(thread, depth), time, 0) < 0) depth--;
    this.view.app.address.jump(() => this.visitNear(thread, depth, time));
  }

  /**
   * Goes to the next or previous trigger's call, in order of time.
   * @param {number} step
   */
  visitTrigger(step) {
    const { triggers } = this.view.timeline;
    const next = triggers.at(cycle(this.view.triggerAt, step, triggers.length));
    if (next) this.view.app.showCall(next);
  }

  /**
   * Goes to the next or previous of the triggers, events and gaps, in order of time.
   * @param {number} step
   */
  visitEvent(step) {
    const { selected, timeline } = this.view;
    /** @type {Item[]} */
    const items = [];
    for (const { thread } of this.view.tracks.all) {
      thread.triggers.forEach((_, index) =>
        items.push({ kind: "trigger", thread, depth: 0, index }),
      );
      for (let index = thread.events.first; index < thread.events.end; index++) {
        if (timeline.events.kind[index] !== EVENT.STALL)
          items.push({ kind: "event", thread, depth: 0, index });
      }
    }
    items.sort((a, b) => boundsOf(timeline, a).start - boundsOf(timeline, b).start);
    const at = items.findIndex(
      ({ kind, thread, index }) =>
        kind === selected?.kind && thread === selected.thread && index === selected.index,
    );
    // From anything else that is selected, it goes on from that time.
    const since = selected ? boundsOf(timeline, selected).start : NaN;
    const [before, after] = [
      items.findLastIndex((item) => boundsOf(timeline, item).start <= since),
      items.findIndex((item) => boundsOf(timeline, item).start >= since),
    ];
    const next = items.at(cycle(at >= 0 ? at : step > 0 ? before : after, step, items.length));
    if (next) this.view.visit(next, false);
  }

  /**
   * Moves the selection to the caller, the first callee in view, or a neighbour in the lane.
   * @param {Item} item
   * @param {string} key
   */
  step({ thread, depth, index }, key) {
    const { start, end } = this.view.timeline;
    if (key === "ArrowUp")
      return this.visitNear(thread, depth - 1, (start[index] + end[index]) / 2);
    const down = key === "ArrowDown";
    const lane = this.view.timeline.lane(thread, depth + Number(down));
    const next = down
      ? lowerBound(start, start[index], lane.first, lane.end)
      : index + (key === "ArrowRight" ? 1 : -1);
    if (next < lane.first || next >= lane.end || (down && end[next] > end[index])) return undefined;
    return this.view.visit(
      { kind: "span", thread, depth: depth + Number(down), index: next },
      false,
    );
  }

  /**
   * Goes to the next or previous call whose function or values match the search, in order of time.
   * @param {number} step
   */
  visitMatch(step) {
    const { timeline, selected } = this.view;
    const { matches } = this.view;
    if (!matches) return;
    const current = selected?.kind === "span" && matches(selected.index);
    const since = current ? timeline.start[selected.index] : this.view.surface.from;
    const place = current ? selected.index : -step * Infinity;
    const lap = this.view.surface.max - this.view.surface.min + 1;
    /** @type {Item | null} */
    let best = null;
    let least = Infinity;
    for (const { thread } of this.view.tracks.all) {
      for (let depth = 0; depth < thread.depth; depth++) {
        const { first, end } = timeline.lane(thread, depth);
        for (let index = first; index < end; index++) {
          if (!matches(index) || timeline.flags[index] & SPAN.MERGED) continue;
          let distance = (timeline.start[index] - since) * step;
          if (distance < 0 || (distance === 0 && (index - place) * step <= 0)) distance += lap;
          if (distance > least || (distance === least && step > 0)) continue;
          [best, least] = [{ kind: "span", thread, depth, index }, distance];
        }
      }
    }
    if (best) this.view.visit(best, false);
    else fill(this.view.details, "No call that the timeline keeps whole matches the search.");
  }
}
