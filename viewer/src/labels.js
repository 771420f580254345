// Text inside boxes on a canvas. Every call must use the same font, whose widths are cached.

import { methodStart } from "./names.js";

const PADDING = 4;
const FIGURE_GAP = 8;
export const NARROWEST_LABEL = 28;

/** @type {Map<string, number>} */
const widths = new Map();

/**
 * How much of a text fits in `room`: its length, and its width.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
function fit(context, text, room) {
  let [length, width] = [0, 0];
  for (const character of text) {
    let advance = widths.get(character);
    if (advance === undefined) {
      advance = context.measureText(character).width;
      widths.set(character, advance);
    }
    if (width + advance > room) break;
    width += advance;
    length += character.length;
  }
  return { length, width };
}

/**
 * Draws as much of a text as fits, a scoped name without its scope if need be, and after it
 * the fainter figures that fit whole.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} left
 * @param {number} middle
 * @param {number} width
 * @param {...(string | undefined)} figures
 */
export function drawLabel(context, text, left, middle, width, ...figures) {
  const room = width - 2 * PADDING;
  let whole = fit(context, text, room);
  const method = whole.length < text.length ? methodStart(text) : 0;
  if (method) whole = fit(context, (text = text.slice(method)), room);
  if (whole.length < text.length) {
    const { length } = fit(context, text, room - fit(context, "…", Infinity).width);
    if (length > 3) context.fillText(`${text.slice(0, length)}…`, left + PADDING, middle);
    return;
  }
  context.fillText(text, left + PADDING, middle);
  let used = context.measureText(text).width + FIGURE_GAP;
  context.globalAlpha = 0.7;
  for (const figure of figures) {
    if (!figure || fit(context, figure, room - used).length < figure.length) break;
    context.fillText(figure, left + PADDING + used, middle);
    used += context.measureText(figure).width + FIGURE_GAP;
  }
  context.globalAlpha = 1;
}
