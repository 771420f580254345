// Moves the timeline's selection by keyboard: among calls, threads, events and search matches.

import { fill } from "./dom.js";
import { clamp, lowerBound } from "./numbers.js";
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
    else if (key === "Enter" && selected) this.view.visit(selected, true);
    else if (key === "Enter") this.visitNear(track.thread, 0, surface.valueAt(surface.width / 2));
    else if (key === "f" && fn !== undefined) this.view.app.showFunction(fn);
    else if (key === "c") this.view.fold([track.thread]);
    else if (key === "[" || key === "]") this.visitThread(track, key === "]" ? 1 : -1);
    else if (key === "e" || key === "E") this.visitEvent(key === "e" ? 1 : -1);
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
   * Goes to the next or previous of the triggers, and then of the events and gaps.
   * @param {number} step
   */
  visitEvent(step) {
    const { selected } = this.view;
    const { kind: kinds } = this.view.timeline.events;
    const threads = this.view.tracks.all.map(({ thread }) => thread);
    /** @type {Item[]} */
    const items = threads.flatMap((thread) =>
      thread.triggers.map((_, index) => ({ kind: "trigger", thread, depth: 0, index })),
    );
    for (const thread of threads) {
      for (let index = thread.events.first; index < thread.events.end; index++) {
        if (kinds[index] !== EVENT.STALL) items.push({ kind: "event", thread, depth: 0, index });
      }
    }
    const at = items.findIndex(
      ({ kind, thread, index }) =>
        kind === selected?.kind && thread === selected.thread && index === selected.index,
    );
    const next = items.at((Math.max(at, -step) + step) % items.length);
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
   * Goes to the next or previous call of a function that matches the search, in order of time.
   * @param {number} step
   */
  visitMatch(step) {
    const { timeline, selected } = this.view;
    const { matches } = this.view.search;
    if (!matches) return;
    const current = selected?.kind === "span" && matches[timeline.fn[selected.index]];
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
          if (!matches[timeline.fn[index]] || timeline.flags[index] & SPAN.MERGED) continue;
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
