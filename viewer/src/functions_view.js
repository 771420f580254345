// The function table, with the chosen function's panel beside it.

import { numberIn } from "./address.js";
import { el, fill } from "./dom.js";
import { count, counted } from "./format.js";
import { functionPanel } from "./function_panel.js";
import { FunctionTable } from "./function_table.js";
import { Search, matchFunctions } from "./search.js";

/** @import { App } from "./app.js" */

export class FunctionsView {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.table = new FunctionTable(
      app.recording,
      (fn) => this.show(fn),
      () => app.address.moved(),
    );
    this.firstOrder = this.table.order;
    this.search = new Search(
      "Filter functions",
      (query) => matchFunctions(query, app.recording),
      () => this.filter(),
      () => this.takeFirst(),
    );
    this.tally = el("output", { class: "muted" });
    this.panel = el("aside", { class: "panel", "aria-label": "Chosen function" });
    const toolbar = el("div", { class: "toolbar" }, this.search.input, this.tally);
    this.element = el(
      "div",
      {},
      toolbar,
      el("div", { class: "split" }, this.table.element, this.panel),
    );
    this.filter();
    this.takeFirst();
  }

  focus() {
    this.table.element.focus();
  }

  place() {
    const { selected, order } = this.table;
    return { fn: selected, sort: order !== this.firstOrder && order, q: this.search.input.value };
  }

  /** @param {URLSearchParams} place */
  go(place) {
    this.table.order = place.get("sort") ?? "";
    this.search.set(place.get("q") ?? "");
    const fn = numberIn(place, "fn", -1);
    this.choose(fn in this.app.recording.names ? fn : (this.table.rows[0] ?? 0));
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    return this.table.key(event);
  }

  filter() {
    const { matches } = this.search;
    this.table.filter(matches);
    const all = counted(this.table.sorted.length, "function");
    const complaint = this.search.complaint("function");
    this.tally.textContent =
      complaint || (matches ? `${count(this.table.rows.length)} of ${all}` : all);
    this.tally.className = complaint ? "complaint" : "muted";
    this.app.address.moved();
  }

  takeFirst() {
    if (!this.table.rows.length) return;
    this.show(this.table.rows[0]);
    this.focus();
  }

  /** @param {number} fn */
  show(fn) {
    if (this.search.matches?.[fn] === 0) this.search.set("");
    this.choose(fn);
  }

  /** @param {number} fn */
  choose(fn) {
    if (fn !== this.table.selected) fill(this.panel, ...functionPanel(this.app, fn));
    this.table.select(fn);
    requestAnimationFrame(() => this.table.select(this.table.selected)); // once it has a height
    this.app.address.moved();
  }
}
