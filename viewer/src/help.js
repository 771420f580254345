// The list of keys.

import { button, el } from "./dom.js";

/** @type {Record<string, [keys: string, action: string][]>} */
const KEYS = {
  Everywhere: [
    ["h 1 2 3 4 5", "Switch views"],
    ["/", "Search; then Enter goes to the next match"],
    ["t", "Switch between light and dark"],
  ],
  "Timeline and flame graph": [
    ["w s", "Zoom in and out, as + and - do, and Ctrl with the wheel"],
    ["a d", "Pan, as dragging does"],
    ["PgUp PgDn Home End", "Scroll, as Shift with the wheel does"],
    ["0", "Show everything"],
    ["Enter", "Select a call, or zoom to the selected one"],
    ["← → ↑ ↓", "Move the selection; without one, pan and scroll"],
    ["f", "Show the selected function"],
    ["Esc", "Drop the selection"],
  ],
  Timeline: [
    ["[ ]", "Previous and next thread"],
    ["c", "Fold or unfold the thread"],
    ["n N", "Next and previous trigger"],
    ["e E", "Next and previous trigger, event or gap"],
    ["k", "Go to the thread that ended the selected wait"],
  ],
  Functions: [["↑ ↓ PgUp PgDn", "Choose a function; Tab reaches its calls"]],
  Source: [["[ ]", "Previous and next function"]],
};

export function helpDialog() {
  const dialog = el("dialog", { "aria-label": "Keys" });
  for (const [place, rows] of Object.entries(KEYS)) {
    const entries = rows.flatMap(([keys, action]) => [
      el("dt", {}, ...keys.split(" ").map((key) => el("kbd", {}, key))),
      el("dd", {}, action),
    ]);
    dialog.append(el("h3", {}, place), el("dl", {}, ...entries));
  }
  dialog.append(button("Close", () => dialog.close()));
  return dialog;
}
