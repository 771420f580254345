// Builds the page's elements. Strings always become text nodes, never markup.

/** @typedef {Node | string | null | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  fill(element, ...children);
  return element;
}

/**
 * Replaces what an element holds.
 * @param {HTMLElement} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {Record<string, string>} [attributes]
 */
export function button(label, action, attributes = {}) {
  const element = el("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", (event) => {
    // After a click by mouse, Enter is for the view again.
    if (event.detail) element.blur();
    action();
  });
  return element;
}

/**
 * A row of buttons of which one is pressed: at first, the first.
 * @template {string} Value
 */
export class Choice {
  /**
   * @param {string} label
   * @param {Value[]} values
   * @param {(value: Value) => void} choose asks for a value, and is expected to `set` it
   */
  constructor(label, values, choose) {
    this.values = values;
    this.value = values[0];
    this.buttons = values.map((value) => button(value, () => choose(value)));
    this.element = el(
      "div",
      { class: "choice", role: "group", "aria-label": label },
      ...this.buttons,
    );
    this.element.hidden = values.length < 2;
    this.set(null);
  }

  /** @param {string | null} wanted anything else gives the first */
  set(wanted) {
    this.value = this.values.find((value) => value === wanted) ?? this.values[0];
    this.buttons.forEach((one, i) =>
      one.setAttribute("aria-pressed", String(this.values[i] === this.value)),
    );
  }

  /** Its value, unless that is the first. */
  get changed() {
    return this.value !== this.values[0] && this.value;
  }
}

/** @typedef {[label: string, value: string] | false} Fact */

/**
 * @param {Fact[]} rows
 */
export function facts(rows) {
  const pairs = rows.map((row) => row && el("div", {}, el("dt", {}, row[0]), el("dd", {}, row[1])));
  return el("dl", { class: "facts" }, ...pairs);
}

/**
 * What a view shows in place of its content.
 * @param {string} title
 * @param {...Child} text
 */
export function placeholder(title, ...text) {
  return el("div", { class: "placeholder" }, el("h2", {}, title), el("p", {}, ...text));
}

/**
 * A colour key. Each class is styled in style/graphs.css.
 * @param {([className: string, label: string, title?: string] | false)[]} entries
 */
export function legend(entries) {
  const keys = entries.map(
    (entry) =>
      entry &&
      el("span", { title: entry[2] ?? "" }, el("i", { class: `swatch ${entry[0]}` }), entry[1]),
  );
  return el("div", { class: "legend" }, ...keys);
}

/**
 * @param {HTMLCanvasElement} canvas
 */
export function contextOf(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  return context;
}

/**
 * Diagonal stripes.
 * @param {string} colour
 */
export function hatching(colour) {
  const tile = el("canvas", { width: "6", height: "6" });
  const context = contextOf(tile);
  context.fillStyle = colour;
  for (let i = 0; i < 6; i++) context.fillRect(i, 5 - i, 1, 1);
  return context.createPattern(tile, "repeat") ?? colour;
}

/**
 * Sizes a canvas for the screen's density, clears it, and returns a context in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function prepareCanvas(canvas, width, height) {
  const across = Math.round(width * devicePixelRatio);
  const down = Math.round(height * devicePixelRatio);
  if (canvas.width !== across || canvas.height !== down) {
    canvas.width = across;
    canvas.height = down;
  }
  const context = contextOf(canvas);
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.textBaseline = "middle";
  context.imageSmoothingEnabled = false;
  return context;
}
