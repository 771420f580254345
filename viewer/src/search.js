// A search box: plain text in any case, or a /regular expression/.

import { el } from "./dom.js";
import { stemOf } from "./names.js";

/** @import { Recording } from "./recording.js" */

/** @typedef {{ text: string, pattern: RegExp | null }} Query `text` is in lower case */

/**
 * @param {Query} query
 * @param {string[]} texts
 */
export function matchTexts({ text, pattern }, texts) {
  return Uint8Array.from(texts, (one) => +(pattern?.test(one) ?? one.toLowerCase().includes(text)));
}

/**
 * Whether the pieces appear in a text, in their order.
 * @param {string[]} pieces
 * @param {string} text
 */
function holdsInOrder(pieces, text) {
  let at = 0;
  return pieces.every((piece) => {
    const found = text.indexOf(piece, at);
    at = found + piece.length;
    return found >= 0;
  });
}

/**
 * A word matches names and their scopes, and never template arguments or parameters. A name that
 * was pasted matches at whatever width the terminal had shortened it.
 * @param {Query} query
 * @param {Recording} recording
 */
export function matchFunctions(query, recording) {
  if (query.pattern) return matchTexts(query, recording.names);
  const text = query.text.replace(/ \[inlined\]$/, "");
  if (/[<(]/.test(text)) {
    for (const names of [recording.names, recording.fullNames]) {
      const literal = matchTexts({ text, pattern: null }, names);
      if (literal.includes(1)) return literal;
    }
  }
  const pieces = stemOf(text)
    .split(/\.\.\.|…/)
    .map((piece) => piece.trim())
    .filter(Boolean);
  return Uint8Array.from(
    recording.stems(),
    (stem) => +(pieces.length > 0 && holdsInOrder(pieces, stem)),
  );
}

export class Search {
  /**
   * @param {string} label
   * @param {(query: Query) => Uint8Array} match
   * @param {() => void} changed
   * @param {(step: number) => void} [advance] for Enter, with 1, and Shift+Enter, with -1
   */
  constructor(label, match, changed, advance) {
    /** @type {Query | null} null while the box is empty, or holds a bad pattern */
    this.query = null;
    /** @type {Uint8Array | null} a 1 for each thing that matches; null with no query */
    this.matches = null;
    /** What is wrong with the pattern, if anything is. */
    this.problem = "";
    this.input = el("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      title: "Text, or a /regular expression/",
      spellcheck: "false",
    });
    this.input.addEventListener("input", () => {
      this.parse(this.input.value.trim());
      this.matches = this.query && match(this.query);
      this.input.setAttribute("aria-invalid", String(Boolean(this.problem)));
      changed();
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") advance?.(event.shiftKey ? -1 : 1);
    });
  }

  /** @param {string} text */
  parse(text) {
    [this.query, this.problem] = [null, ""];
    try {
      const pattern = /^\/.+\/$/.test(text) ? new RegExp(text.slice(1, -1)) : null;
      this.query = text ? { text: text.toLowerCase(), pattern } : null;
    } catch (error) {
      this.problem = `Bad regular expression: ${String(error).split(": ").at(-1)}`;
    }
  }

  /**
   * Why nothing shows, or an empty string if something matches.
   * @param {string} noun what is searched
   */
  complaint(noun) {
    const none = this.matches && !this.matches.includes(1);
    return this.problem || (none ? `No ${noun} matches “${this.input.value.trim()}”` : "");
  }

  /** @param {string} text */
  set(text) {
    if (text === this.input.value) return;
    this.input.value = text;
    this.input.dispatchEvent(new Event("input"));
  }
}
