// Where each thread lies down the timeline. A track is a heading, a lane for the thread's state, one
// for its blocking calls and one for its events if it has any, and a lane for each depth of calls.

import { lowerBound, offsetsOf } from "./numbers.js";

/** @import { Thread } from "./timeline.js" */

export const RULER = 24;
export const HEADING = 24;
export const LANE = 18;
const BELOW = 8;

/**
 * @typedef {object} Track
 * @property {Thread} thread
 * @property {number} top below the ruler, as the next four are; those are -1 for a missing lane
 * @property {number} stateTop
 * @property {number} blockingTop
 * @property {number} eventsTop
 * @property {number} callsTop
 * @property {number} depth the lanes of calls that show
 * @property {number} bottom
 * @property {boolean} collapsed
 */

export class Tracks {
  /**
   * @param {Thread[]} threads
   * @param {Set<Thread>} collapsed
   * @param {boolean} hasWaits
   */
  constructor(threads, collapsed, hasWaits) {
    let y = 0;
    /** @param {boolean} present */
    const lane = (present) => (present ? (y += LANE) - LANE : -1);
    /** @type {Track[]} */
    this.all = threads.map((thread) => {
      const top = y;
      y += HEADING + 2;
      const stateTop = lane(hasWaits);
      const blockingTop = lane(thread.row.blocking > 0);
      const sharesLane = hasWaits && !thread.eventful; // stalls alone do not earn a lane
      const eventsTop = sharesLane ? stateTop : lane(thread.eventful || thread.row.events > 0);
      const callsTop = y;
      const depth = collapsed.has(thread) ? 0 : thread.depth;
      y += depth * LANE + (depth ? BELOW : 0);
      const folded = collapsed.has(thread);
      return {
        thread,
        top,
        stateTop,
        blockingTop,
        eventsTop,
        callsTop,
        depth,
        bottom: y,
        collapsed: folded,
      };
    });
    this.height = y;
    this.tops = offsetsOf(this.all.map((track) => track.bottom - track.top));
    this.byThread = new Map(this.all.map((track) => [track.thread, track]));
  }

  /**
   * The number of the track at a height; past the last, the number of tracks.
   * @param {number} y
   */
  indexAt(y) {
    return Math.max(0, lowerBound(this.tops, Math.floor(y) + 1, 0, this.tops.length) - 1);
  }
}

/**
 * Where a track's heading shows: it stays under the ruler while its lanes scroll by.
 * @param {Track} track
 * @param {number} scrolled
 */
export function headingTop(track, scrolled) {
  return Math.min(Math.max(track.top, scrolled), track.bottom - HEADING);
}
