// Takes apart the names of functions, to lay them out and to search them. The shortening itself is
// done by src/symbols/names.c, so that the page and the terminal agree.

import { el } from "./dom.js";

// These hold brackets that open or close nothing.
const OPERATOR = /operator\s*(\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?)|->/g;

/**
 * The name with a NUL for each character within brackets, the brackets included.
 * @param {string} name
 */
function masked(name) {
  if (!/[<(]/.test(name)) return name;
  const plain = name.replace(OPERATOR, (operator) => "o".repeat(operator.length));
  let [depth, text] = [0, ""];
  for (let i = 0; i < name.length; i++) {
    if ("<(".includes(plain[i])) depth++;
    text += depth ? "\0" : name[i];
    if (depth && ">)".includes(plain[i])) depth--;
  }
  return text;
}

/**
 * A name without its template arguments and parameters, in lower case.
 * @param {string} name
 */
export function stemOf(name) {
  return masked(name).replaceAll("\0", "").toLowerCase();
}

/**
 * Where the function's own name begins, after its namespaces and classes.
 * @param {string} name
 */
export function methodStart(name) {
  const outside = masked(name);
  const at = outside.lastIndexOf(
    "::",
    outside.includes("operator") ? outside.indexOf("operator") : Infinity,
  );
  return at < 0 ? 0 : at + 2;
}

/**
 * A name that gives up its scope, and not its end, where there is too little room.
 * @param {string} name
 * @param {string} title
 */
export function nameElement(name, title) {
  const at = methodStart(name);
  if (!at) return el("span", { class: "name", title }, name);
  const parts = [el("span", {}, name.slice(0, at - 2)), el("span", {}, name.slice(at - 2))];
  return el("span", { class: "name scoped", title }, ...parts);
}
