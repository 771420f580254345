// The top of the page: what was recorded, and all that is missing from the numbers.

import { el, facts } from "./dom.js";
import { count, duration } from "./format.js";

/** @import { Run, Summary } from "./recording.js" */

/** @param {Run} run */
export function titleOf(run) {
  return run.command || run.path;
}

/** @param {Summary} summary */
export function headingOf({ run, before, has_times: timed, version }) {
  const origin = [run.path, run.host && `on ${run.host}`, before && `against ${before.path}`];
  return [
    el("span", { class: "brand", title: `Fluoro ${version}` }, "fluoro"),
    el(
      "div",
      { class: "title" },
      el("h1", { title: titleOf(run) }, titleOf(run)),
      el("span", { class: "muted" }, origin.filter(Boolean).join(" ")),
    ),
    facts([
      ["Mode", run.mode],
      run.duration > 0 && ["Duration", duration(run.duration)],
      ["Threads", count(run.threads)],
      ["Calls", count(run.calls)],
      ["Lost events", count(run.lost_events)],
      timed && ["Overhead subtracted", run.subtracted ? duration(run.subtracted) : "none"],
    ]),
  ];
}

/** @param {Summary} summary */
export function noticesOf({ run, before, selection }) {
  const sentences = [
    ...(selection ? [`This page shows only a part of the recording: ${selection}`] : []),
    ...run.notices,
    ...(before?.notices ?? []).map((sentence) => `Before: ${sentence}`),
  ];
  const items = sentences.map((sentence) => el("li", {}, sentence));
  const list = el("ul", { class: "notices", "aria-label": "What the numbers leave out" }, ...items);
  list.classList.toggle("incomplete", run.incomplete || Boolean(before?.incomplete));
  list.hidden = !items.length;
  return list;
}
