// Says what the timeline merged, and gives the command that shows the range in view in full.

import { button, el } from "./dom.js";
import { count, counted, duration } from "./format.js";

/** @import { Timeline } from "./timeline.js" */

const SETTLE_MS = 120; // counting the calls in view waits until the view stops moving
const TOO_MANY = 5e6; // calls for a page that opens quickly

/** @param {Timeline["detail"]} detail */
function whatWasMerged(detail) {
  const parts = [
    detail.merged_calls > 0 &&
      `${count(detail.merged_calls)} of ${count(detail.merged_calls + detail.kept_calls)} calls, ` +
        `each under ${duration(detail.threshold)}`,
    detail.merged_waits > 0 && counted(detail.merged_waits, "short wait"),
    detail.merged_events > 0 && counted(detail.merged_events, "event"),
  ].filter(Boolean);
  return [
    parts.length > 0 &&
      `Merged into paler blocks: ${parts.join("; ")}. Totals and slowest calls are exact.`,
    detail.omitted_blocking > 0 &&
      `Left out: ${counted(detail.omitted_blocking, "short blocking call")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export class MergeNote {
  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.lead = el("span", {}, "For all calls in view:");
    this.command = el("code");
    const merged = whatWasMerged(timeline.detail);
    const copy = button("Copy", () => this.copy());
    this.element = el(
      "div",
      { class: "merge-note" },
      el("span", {}, merged),
      el("span", { class: "recipe" }, this.lead, this.command, copy),
    );
    this.element.hidden = !merged;
    this.timer = 0;
  }

  copy() {
    getSelection()?.selectAllChildren(this.command);
    // Where the browser refuses, the selection is left for Ctrl+C.
    navigator.clipboard?.writeText(this.command.textContent ?? "").catch(() => {});
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  follow(from, to) {
    if (this.element.hidden) return;
    const range = `--from ${Math.floor(from)}ns --to ${Math.ceil(to)}ns`;
    this.command.textContent = `${this.timeline.detail.command} ${range} --full -o range.html`;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      const calls = this.timeline.callsIn(from, to);
      const advice = calls > TOO_MANY ? " (zoom in first)" : "";
      this.lead.textContent = `Up to ${counted(calls, "call")} in view. For all of them${advice}:`;
    }, SETTLE_MS);
  }
}
