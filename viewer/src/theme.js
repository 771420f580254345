// The colours of the canvases. They come from style/theme.css, so that both themes are defined once.

import { contextOf, el } from "./dom.js";

const NAMES = /** @type {const} */ ([
  "text",
  "muted",
  "line",
  "panel",
  "background",
  "accent",
  "label",
  "dimmed",
  "running",
  "blocked",
  "runnable",
  "stalled",
  "event",
  "trigger",
  "gap",
  "worse",
  "better",
  "up",
  "library",
  "kernel",
]);
const HUES = 14;

/** @typedef {[red: number, green: number, blue: number]} Rgb */

const probe = contextOf(el("canvas"));

/**
 * @param {string} colour
 * @returns {Rgb}
 */
function rgbOf(colour) {
  probe.fillStyle = colour; // reads back as #rrggbb
  const value = parseInt(String(probe.fillStyle).slice(1), 16);
  return [value >> 16, (value >> 8) & 255, value & 255];
}

/**
 * A colour as a pixel of an ImageData that is seen through a Uint32Array.
 * @param {string} colour
 * @param {number} [opacity]
 */
export function pixel(colour, opacity = 1) {
  return new Uint32Array(Uint8ClampedArray.of(...rgbOf(colour), opacity * 255).buffer)[0];
}

/**
 * @param {string} from
 * @param {string} to
 * @param {number} share of `to`
 */
export function blend(from, to, share) {
  const [a, b] = [rgbOf(from), rgbOf(to)];
  return `rgb(${a.map((value, i) => Math.round(value + (b[i] - value) * share)).join(" ")})`;
}

/**
 * Which of a theme's `hues` a function has: the same in every view and every recording.
 * @param {string} name
 */
export function hueOf(name) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  return (hash >>> 8) % HUES;
}

/** @typedef {ReturnType<typeof readTheme>} Theme */

export function readTheme() {
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  const colours = /** @type {Record<(typeof NAMES)[number], string>} */ (
    Object.fromEntries(NAMES.map((name) => [name, read(name)]))
  );
  return {
    ...colours,
    hues: read("hues").split(/\s+/),
    font: `11px ${read("sans")}`,
    boldFont: `600 11px ${read("sans")}`,
  };
}

/**
 * Follows the system's theme, until the returned function switches to the other.
 * @param {() => void} changed
 */
export function followTheme(changed) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const follow = () => (root.dataset.theme = system.matches ? "dark" : "light");
  follow();
  system.addEventListener("change", () => {
    follow();
    changed();
  });
  return () => {
    root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
    changed();
  };
}
