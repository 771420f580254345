// Text inside boxes on a canvas. Every call must use the same font, whose widths are cached.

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
 * Draws as much of a text as fits, and a fainter figure after it if that fits whole.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} left
 * @param {number} middle
 * @param {number} width
 * @param {string} figure
 */
export function drawLabel(context, text, left, middle, width, figure) {
  const room = width - 2 * PADDING;
  const whole = fit(context, text, room);
  if (whole.length < text.length) {
    const { length } = fit(context, text, room - fit(context, "…", Infinity).width);
    if (length > 3) context.fillText(`${text.slice(0, length)}…`, left + PADDING, middle);
    return;
  }
  context.fillText(text, left + PADDING, middle);
  const used = context.measureText(text).width + FIGURE_GAP;
  if (fit(context, figure, room - used).length < figure.length) return;
  context.globalAlpha = 0.7;
  context.fillText(figure, left + PADDING + used, middle);
  context.globalAlpha = 1;
}
