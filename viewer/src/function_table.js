// The sortable table of functions. Only the rows in view exist as elements.

import { button, el, fill } from "./dom.js";
import { percent } from "./format.js";
import { columnsOf } from "./function_columns.js";
import { labelOf } from "./function_label.js";
import { clamp } from "./numbers.js";

/** @import { Column } from "./function_columns.js" */
/** @import { Recording } from "./recording.js" */

const ROW = 28; // as in style/functions.css
const SPARE_ROWS = 4;

export class FunctionTable {
  /**
   * @param {Recording} recording
   * @param {(fn: number) => void} pick
   * @param {() => void} sorted
   */
  constructor(recording, pick, sorted) {
    this.recording = recording;
    this.pick = pick;
    this.onSort = sorted;
    this.columns = columnsOf(recording);
    /** @type {Column | null} null sorts by name */
    this.sortedBy = this.columns[0];
    this.descending = true;
    /** @type {Uint8Array | null} */
    this.matches = null;
    this.sorted = this.rows = new Uint32Array(0);
    this.selected = -1;
    /** @type {Map<number, HTMLElement>} by function: the rows that exist */
    this.shown = new Map();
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
    new ResizeObserver(() => this.render()).observe(this.element);
    this.sort();
  }

  /** @param {Column | null} column */
  heading(column) {
    const sort = () => {
      this.descending = column === this.sortedBy ? !this.descending : column !== null;
      this.sortedBy = column;
      this.sort();
      this.onSort();
    };
    const control = button(column?.title ?? "Function", sort, { title: column?.meaning ?? "Name" });
    return el("div", { role: "columnheader", class: classOf(column) }, control);
  }

  /** The order as the address has it: a column's title, after a minus sign if it falls. */
  get order() {
    return `${this.descending ? "-" : ""}${this.sortedBy?.title ?? "Function"}`;
  }

  set order(order) {
    const title = order.replace(/^-/, "");
    const column = title === "Function" ? null : this.columns.find((one) => one.title === title);
    this.sortedBy = column === undefined ? this.columns[0] : column;
    this.descending = column === undefined || order !== title;
    this.sort();
  }

  sort() {
    const { names } = this.recording;
    const sign = this.descending ? -1 : 1;
    const keys = this.sortedBy?.values.map((value) =>
      Number.isNaN(value) ? Infinity : sign * value,
    );
    this.sorted = Uint32Array.from(names.keys())
      .filter((fn) => this.recording.isListed(fn))
      .sort(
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
    this.shown.clear();
    fill(this.body);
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
    if (step && all)
      this.pick(this.rows[clamp(this.rows.indexOf(this.selected) + step, 0, all - 1)]);
    return Boolean(step);
  }

  /** Rows that stay in view keep their elements, so that text in them can be selected. */
  render() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW) - SPARE_ROWS);
    const shown = Math.ceil(this.element.clientHeight / ROW) + 2 * SPARE_ROWS;
    this.body.style.paddingTop = `${first * ROW}px`;
    const rows = [...this.rows.subarray(first, first + shown)];
    const next = new Map(rows.map((fn, i) => [fn, this.shown.get(fn) ?? this.row(fn, first + i)]));
    for (const [fn, row] of this.shown) if (!next.has(fn)) row.remove();
    let following = this.body.firstChild;
    for (const [fn, row] of next) {
      row.setAttribute("aria-selected", String(fn === this.selected));
      if (row === following) following = row.nextSibling;
      else this.body.insertBefore(row, following);
    }
    this.shown = next;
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
      },
      el(
        "div",
        { role: "gridcell", class: classOf(null) },
        ...labelOf(recording, fn),
        el("span", { class: "muted" }, recording.location(fn)),
      ),
      ...this.columns.map((column) => cellOf(column, fn)),
    );
    row.addEventListener("click", () => this.pick(fn));
    return row;
  }
}

/** @param {Column | null} column */
function classOf(column) {
  if (!column) return "function label";
  const { whole, wide, minor } = column;
  const classes = ["number", whole !== undefined && "share", wide && "wide", minor && "minor"];
  return classes.filter(Boolean).join(" ");
}

/**
 * @param {Column} column
 * @param {number} fn
 */
function cellOf(column, fn) {
  const [value, sign] = [column.values[fn], column.sign?.(fn)];
  const text = Number.isNaN(value) ? "–" : column.show(value, fn);
  const cell = el("div", { role: "gridcell", class: classOf(column) }, el("span", {}, text));
  if (sign) cell.classList.add(sign > 0 ? "up" : "down");
  if (column.whole === undefined || Number.isNaN(value)) return cell;
  cell.append(el("span", { class: "muted" }, percent(value, column.whole)));
  cell.style.setProperty("--share", String(value / (column.whole || 1)));
  return cell;
}
