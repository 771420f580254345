// The titled lists of the summary and of a function's panel.

import { button, el, fill } from "./dom.js";
import { count } from "./format.js";

/** @import { Child } from "./dom.js" */

const MORE_ROWS = 200;

/**
 * @param {string} title
 * @param {string} remark
 * @param {...Child} content
 */
export function section(title, remark, ...content) {
  const heading = el("h3", {}, title, el("span", { class: "muted" }, remark));
  return el("section", { "aria-label": title }, heading, ...content);
}

/** @param {...Child} text */
export function remarkOf(...text) {
  return el("p", { class: "muted" }, ...text);
}

/**
 * A list that shows its first rows, and more on request.
 * @template Entry
 * @param {Entry[]} entries
 * @param {(entry: Entry) => HTMLElement} rowOf
 * @param {number} [first]
 */
export function listOf(entries, rowOf, first = 6) {
  const list = el("div", { class: "list" });
  /** @type {(from: number, to: number) => void} */
  const extend = (from, to) => {
    list.append(...entries.slice(from, to).map(rowOf));
    if (to >= entries.length) return;
    const more = button(`${count(entries.length - to)} more…`, () => {
      more.remove();
      extend(to, to + MORE_ROWS);
      /** @type {HTMLElement} */ (list.children[to]).focus();
    });
    more.className = "muted";
    list.append(more);
  };
  extend(0, first);
  return list;
}

/**
 * A row of a list.
 * @param {(() => void) | null} action
 * @param {number} share how much of the row its bar fills
 * @param {Child[]} label
 * @param {string[]} figures
 */
export function entryOf(action, share, label, figures) {
  const row = action ? button("", action) : el("div");
  const numbers = figures.map((figure) => el("span", { class: "number" }, figure));
  fill(row, el("span", { class: "label" }, ...label), ...numbers);
  row.style.setProperty("--share", String(Math.min(1, share || 0)));
  return row;
}
