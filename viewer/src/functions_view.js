// The function table, with the chosen function's panel beside it.

import { el, fill } from "./dom.js";
import { count, counted } from "./format.js";
import { functionPanel } from "./function_panel.js";
import { FunctionTable } from "./function_table.js";
import { Search } from "./search.js";

/** @import { App } from "./app.js" */

export class FunctionsView {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.table = new FunctionTable(app.recording, (fn) => this.show(fn));
    this.search = new Search(
      "Filter functions",
      app.recording.names,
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

  refresh() {
    this.table.render();
  }

  filter() {
    const { matches } = this.search;
    this.table.filter(matches);
    const all = counted(this.app.recording.names.length, "function");
    this.tally.textContent = matches ? `${count(this.table.rows.length)} of ${all}` : all;
  }

  takeFirst() {
    if (!this.table.rows.length) return;
    this.show(this.table.rows[0]);
    this.focus();
  }

  /** @param {number} fn */
  show(fn) {
    if (this.search.matches?.[fn] === 0) this.search.set("");
    this.table.select(fn);
    fill(this.panel, ...functionPanel(this.app, fn));
  }
}
