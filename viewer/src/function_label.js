// How a function is named wherever it shows: its short name, and the marks that qualify its numbers.

import { el } from "./dom.js";
import { nameElement } from "./names.js";
import { MUTED, TIME_IN_CALLER } from "./recording.js";

/** @import { Kind, Recording } from "./recording.js" */

/** @type {Record<Kind, string>} */
export const KIND_MEANINGS = {
  timed: "Probes saw each call begin and end",
  counted: "Its calls were counted exactly, and its time comes from samples",
  sampled: "It has no probes: its time comes from samples, and its calls are unknown",
  library: "It lies in a library with no probes: its time comes from samples",
  kernel: "It is the kernel's: its time comes from samples",
  inlined: "The compiler put it inside its caller: its time comes from samples",
};

/**
 * @param {string} label
 * @param {string} title
 * @param {string} [style]
 */
export function badge(label, title, style = "") {
  return el("span", { class: `badge ${style}`.trim(), title }, label);
}

/**
 * @param {Recording} recording
 * @param {number} fn
 */
export function labelOf(recording, fn) {
  const [kind, flags, ordinal] = [recording.kind(fn), recording.flags[fn], recording.ordinals[fn]];
  return [
    nameElement(recording.names[fn], recording.fullNames[fn]),
    ordinal > 0 &&
      badge(`#${ordinal}`, "Others have this short name; point at it for the full one", "plain"),
    kind !== "timed" &&
      recording.names[fn] !== `(${kind})` &&
      badge(kind, KIND_MEANINGS[kind], "plain"),
    Boolean(flags & TIME_IN_CALLER) &&
      badge("time in caller", "There are no samples, so its time stays with its timed caller"),
    Boolean(flags & MUTED) &&
      badge("muted", "Switched off to keep within --budget; its later calls are not counted"),
  ];
}
