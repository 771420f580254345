// The sortable table of functions. Only the rows in view exist as elements.

import { button, el, fill } from "./dom.js";
import { percent } from "./format.js";
import { columnsOf } from "./function_columns.js";
import { clamp } from "./numbers.js";
import { MUTED, UNCERTAIN } from "./recording.js";

/** @import { Column } from "./function_columns.js" */
/** @import { Recording } from "./recording.js" */

const ROW = 28; // as in style/functions.css
const SPARE_ROWS = 4;

/**
 * The marks that go with a function's numbers wherever they show.
 * @param {Recording} recording
 * @param {number} fn
 */
export function badgesOf(recording, fn) {
  /** @type {(label: string, title: string) => HTMLElement} */
  const badge = (label, title) => el("span", { class: "badge", title }, label);
  return [
    Boolean(recording.flags[fn] & MUTED) &&
      badge("muted", "Switched off to keep within --budget; its later calls are not counted"),
    Boolean(recording.flags[fn] & UNCERTAIN) &&
      badge("≈", "Most of its measured self time was the probes' cost, which was subtracted"),
  ];
}

export class FunctionTable {
  /**
   * @param {Recording} recording
   * @param {(fn: number) => void} pick
   */
  constructor(recording, pick) {
    this.recording = recording;
    this.pick = pick;
    this.columns = columnsOf(recording);
    /** @type {Column | null} null sorts by name */
    this.sortedBy = this.columns[0];
    this.descending = true;
    /** @type {Uint8Array | null} */
    this.matches = null;
    this.sorted = this.rows = new Uint32Array(0);
    this.selected = -1;
    this.headings = new Map(
      [null, ...this.columns].map((column) => [column, this.heading(column)]),
    );
    this.body = el("div", { class: "rows", role: "rowgroup" });
    this.element = el(
      "div",
      { class: "table", role: "grid", tabindex: "0", "aria-label": "Functions" },
      el("div", { class: "row head", role: "row" }, ...this.headings.values()),
      this.body,
    );
    this.element.addEventListener("scroll", () => this.render());
    this.element.addEventListener("keydown", (event) => this.key(event));
    new ResizeObserver(() => this.render()).observe(this.element);
    this.sort();
  }

  /** @param {Column | null} column */
  heading(column) {
    const sort = () => {
      this.descending = column === this.sortedBy ? !this.descending : column !== null;
      this.sortedBy = column;
      this.sort();
    };
    const control = button(column?.title ?? "Function", sort, { title: column?.meaning ?? "Name" });
    return el("div", { role: "columnheader", class: classOf(column) }, control);
  }

  sort() {
    const { names } = this.recording;
    const sign = this.descending ? -1 : 1;
    const keys = this.sortedBy?.values.map((value) =>
      Number.isNaN(value) ? Infinity : sign * value,
    );
    this.sorted = Uint32Array.from(names.keys()).sort(
      keys
        ? (a, b) => keys[a] - keys[b] || a - b
        : (a, b) => sign * (Number(names[a] > names[b]) - Number(names[a] < names[b])),
    );
    for (const [column, heading] of this.headings) {
      const order = this.descending ? "descending" : "ascending";
      heading.setAttribute("aria-sort", column === this.sortedBy ? order : "none");
    }
    this.filter(this.matches);
  }

  /** @param {Uint8Array | null} matches */
  filter(matches) {
    this.matches = matches;
    this.rows = matches ? this.sorted.filter((fn) => matches[fn]) : this.sorted;
    this.body.style.height = `${this.rows.length * ROW}px`;
    this.element.setAttribute("aria-rowcount", String(this.rows.length + 1));
    this.element.scrollTop = 0;
    this.render();
  }

  /** @param {number} fn */
  select(fn) {
    this.selected = fn;
    const top = this.rows.indexOf(fn) * ROW;
    const { scrollTop, clientHeight } = this.element;
    this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + 2 * ROW - clientHeight));
    this.element.setAttribute("aria-activedescendant", `function-${fn}`);
    this.render();
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    const page = Math.floor(this.element.clientHeight / ROW) - 2;
    const all = this.rows.length;
    /** @type {Record<string, number | undefined>} */
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -all,
      End: all,
    };
    const step = steps[event.key];
    if (!step) return;
    event.preventDefault();
    if (all) this.pick(this.rows[clamp(this.rows.indexOf(this.selected) + step, 0, all - 1)]);
  }

  render() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW) - SPARE_ROWS);
    const shown = Math.ceil(this.element.clientHeight / ROW) + 2 * SPARE_ROWS;
    this.body.style.paddingTop = `${first * ROW}px`;
    const rows = [...this.rows.subarray(first, first + shown)];
    fill(this.body, ...rows.map((fn, i) => this.row(fn, first + i)));
  }

  /**
   * @param {number} fn
   * @param {number} place
   */
  row(fn, place) {
    const { recording } = this;
    const row = el(
      "div",
      {
        class: "row",
        role: "row",
        id: `function-${fn}`,
        "aria-rowindex": String(place + 2),
        "aria-selected": String(fn === this.selected),
      },
      el(
        "div",
        { role: "gridcell", class: classOf(null), title: recording.names[fn] },
        el("span", { class: "name" }, recording.names[fn]),
        ...badgesOf(recording, fn),
        el("span", { class: "muted" }, recording.location(fn)),
      ),
      ...this.columns.map((column) => cellOf(column, column.values[fn])),
    );
    row.addEventListener("click", () => this.pick(fn));
    return row;
  }
}

/** @param {Column | null} column */
function classOf(column) {
  if (!column) return "function";
  const { whole, wide, minor } = column;
  const classes = ["number", whole !== undefined && "share", wide && "wide", minor && "minor"];
  return classes.filter(Boolean).join(" ");
}

/**
 * @param {Column} column
 * @param {number} value
 */
function cellOf(column, value) {
  const text = Number.isNaN(value) ? "–" : column.show(value);
  const cell = el("div", { role: "gridcell", class: classOf(column) }, el("span", {}, text));
  if (column.change && value) cell.classList.add(value > 0 ? "up" : "down");
  if (column.whole === undefined) return cell;
  cell.append(el("span", { class: "muted" }, percent(value, column.whole)));
  cell.style.setProperty("--share", String(value / (column.whole || 1)));
  return cell;
}
