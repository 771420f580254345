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
  element.addEventListener("click", action);
  return element;
}

/**
 * A row of buttons of which one is pressed: at first, the first.
 * @template {string} Value
 * @param {string} label
 * @param {Value[]} values
 * @param {(value: Value) => void} choose
 */
export function choice(label, values, choose) {
  const buttons = values.map((value, index) => {
    const press = () => {
      buttons.forEach((other, at) => other.setAttribute("aria-pressed", String(at === index)));
      choose(value);
    };
    return button(value, press, { "aria-pressed": String(index === 0) });
  });
  return el("div", { class: "choice", role: "group", "aria-label": label }, ...buttons);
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
 * @param {([className: string, label: string] | false)[]} entries
 */
export function legend(entries) {
  const keys = entries.map(
    (entry) => entry && el("span", {}, el("i", { class: `swatch ${entry[0]}` }), entry[1]),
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
