// The top of the page: what was recorded, whether it crashed, and whether anything is missing.

import { button, el, facts } from "./dom.js";
import { count, counted, duration } from "./format.js";

/** @import { Run, Summary } from "./recording.js" */

/** @param {Run} run */
export function titleOf(run) {
  return run.command || run.path;
}

/** @param {Summary} summary */
export function headingOf({ run, before, ending, has_times: timed, version }) {
  const origin = [run.path, run.host && `on ${run.host}`, before && `against ${before.path}`];
  return [
    el("span", { class: "brand", title: `Fluoro ${version}` }, "fluoro"),
    el(
      "div",
      { class: "title" },
      el("h1", { title: titleOf(run) }, titleOf(run)),
      el("span", { class: "muted" }, origin.filter(Boolean).join(" ")),
    ),
    (ending.signal !== "" || ending.abnormal) &&
      el(
        "strong",
        { class: "signal", title: ending.text },
        ending.signal ? `Killed by ${ending.signal}` : "Ended abnormally",
      ),
    facts([
      ["Mode", run.mode],
      run.duration > 0 && ["Duration", duration(run.duration)],
      ["Threads", count(run.threads)],
      (run.calls > 0 || !run.samples) && ["Calls", count(run.calls)],
      run.samples > 0 && ["Samples", count(run.samples)],
      ["Lost events", count(run.lost_events)],
      timed && ["Overhead subtracted", run.subtracted ? duration(run.subtracted) : "none"],
    ]),
  ];
}

/**
 * One line, beside the tabs, on the gravest thing that the numbers leave out. The summary has all.
 * @param {Summary} summary
 * @param {() => void} showAll
 */
export function noticeOf({ run, before, selection }, showAll) {
  const missing = [...run.missing, ...(before?.missing ?? []).map((text) => `Before: ${text}`)];
  const all = [...missing, ...(selection ? [`Only a part: ${selection}`] : []), ...run.notes];
  if (!all.length) return null;
  const notice = button("", showAll, {
    class: missing.length ? "notice incomplete" : "notice",
    title: all.join("\n"),
  });
  notice.append(
    el("span", {}, all[0]),
    all.length > 1 ? `and ${counted(all.length - 1, "more note")}` : "",
  );
  return notice;
}
