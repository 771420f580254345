// A search box over names: plain text in any case, or a /regular expression/.

import { el } from "./dom.js";

/**
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
function matcherOf(query) {
  if (/^\/.+\/$/.test(query)) {
    try {
      const pattern = new RegExp(query.slice(1, -1));
      return (name) => pattern.test(name);
    } catch {
      // Not a regular expression, so it is text.
    }
  }
  const lower = query.toLowerCase();
  return (name) => name.toLowerCase().includes(lower);
}

export class Search {
  /**
   * @param {string} label
   * @param {string[]} names
   * @param {() => void} changed
   * @param {(step: number) => void} [advance] for Enter, with 1, and Shift+Enter, with -1
   */
  constructor(label, names, changed, advance) {
    /** @type {Uint8Array | null} a 1 for each name that matches; null while the box is empty */
    this.matches = null;
    this.input = el("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      title: "Text, or a /regular expression/",
      spellcheck: "false",
    });
    this.input.addEventListener("input", () => {
      const test = matcherOf(this.input.value);
      this.matches = this.input.value ? Uint8Array.from(names, (name) => +test(name)) : null;
      changed();
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") advance?.(event.shiftKey ? -1 : 1);
    });
  }

  /** @param {string} query */
  set(query) {
    this.input.value = query;
    this.input.dispatchEvent(new Event("input"));
  }
}
