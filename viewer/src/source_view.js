// A function's lines with the time of each, as `fluoro annotate` lists them.

import { numberIn } from "./address.js";
import { button, el, fill } from "./dom.js";
import { counted, duration, percent } from "./format.js";
import { labelOf } from "./function_label.js";
import { entryOf, remarkOf } from "./lists.js";
import { clamp } from "./numbers.js";

/** @import { App } from "./app.js" */
/** @import { SourceRow } from "./recording.js" */

/**
 * @param {SourceRow} row
 * @param {number} whole the function's self time
 */
function rowOf([line, text, inlined, depth, self, callees, uncertain], whole) {
  const code = el(
    "td",
    {},
    inlined !== "" && el("span", { class: "muted" }, `${"  ".repeat(depth + 1)}↳ ${inlined}  `),
    text,
  );
  const row = el(
    "tr",
    inlined ? { class: "inlined" } : {},
    el("td", {}, self < 0 ? "" : percent(self, whole)),
    el("td", {}, self < 0 ? "" : `${uncertain ? "~" : ""}${duration(self)}`),
    el("td", {}, callees ? duration(callees) : ""),
    el("td", { class: "muted" }, line ? String(line) : inlined ? "" : "⋮"),
    code,
  );
  row.style.setProperty("--share", String(Math.max(0, self) / (whole || 1)));
  return row;
}

export class SourceView {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    const { recording } = app;
    this.functions = recording.sources.functions;
    this.entries = this.functions.map(({ fn, self }) =>
      entryOf(
        () => app.showSource(fn),
        self / recording.summary.run.weight,
        labelOf(recording, fn),
        [percent(self, recording.summary.run.weight)],
      ),
    );
    this.listing = el("div", { class: "listing", tabindex: "-1" });
    const list = el(
      "aside",
      { class: "panel left list", "aria-label": "Functions with samples" },
      ...this.entries,
    );
    this.element = el("div", {}, el("div", { class: "split" }, list, this.listing));
    this.chosen = 0;
    this.show(this.functions[0].fn);
  }

  focus() {
    this.listing.focus();
  }

  place() {
    return { fn: this.functions[this.chosen].fn };
  }

  /** @param {URLSearchParams} place */
  go(place) {
    this.show(numberIn(place, "fn", -1));
  }

  /** @param {KeyboardEvent} event */
  key({ key }) {
    if (key === "f") this.app.showFunction(this.functions[this.chosen].fn);
    if (key !== "[" && key !== "]") return key === "f";
    this.show(
      this.functions[clamp(this.chosen + (key === "]" ? 1 : -1), 0, this.functions.length - 1)].fn,
    );
    return true;
  }

  /** @param {number} wanted */
  show(wanted) {
    const { recording } = this.app;
    const { with_text: withText, warnings } = recording.sources;
    this.chosen = Math.max(
      0,
      this.functions.findIndex(({ fn }) => fn === wanted),
    );
    this.entries.forEach((entry, i) =>
      entry.setAttribute("aria-current", String(i === this.chosen)),
    );
    const { fn, self, samples, rows } = this.functions[this.chosen];
    const share = percent(self, recording.summary.run.weight);
    const titles = ["Share", "Self", "Callees", "Line", "Source"].map((title) =>
      el("th", {}, title),
    );
    const lines = rows.map((row) => rowOf(row, self));
    fill(
      this.listing,
      el(
        "h2",
        { class: "label" },
        ...labelOf(recording, fn),
        el("span", { class: "gap" }),
        button("Show function", () => this.app.showFunction(fn)),
      ),
      remarkOf(
        `${recording.location(fn, true)} · ${duration(self)} self, ${share} of the running time, from ${counted(samples, "sample")}`,
      ),
      !withText &&
        remarkOf(
          "Pages get shared, so this one holds no source text. ",
          el("code", {}, "fluoro view --with-source"),
          " adds it.",
        ),
      ...warnings.map((warning) => remarkOf(warning)),
      el("table", {}, el("thead", {}, el("tr", {}, ...titles)), el("tbody", {}, ...lines)),
    );
    const hottest = rows.reduce((best, row, i) => (row[4] > rows[best][4] ? i : best), 0);
    this.listing.scrollTop = 0;
    requestAnimationFrame(() => {
      this.entries[this.chosen].scrollIntoView({ block: "nearest" });
      const below = lines[hottest]?.getBoundingClientRect().bottom > innerHeight;
      if (below) lines[hottest].scrollIntoView({ block: "center" });
    });
    this.app.address.moved();
  }
}
