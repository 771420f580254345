// The page as a whole: its heading, its tabs, and the ways from one view to another.

import { button, el, fill, placeholder } from "./dom.js";
import { FlameView } from "./flame_view.js";
import { FunctionsView } from "./functions_view.js";
import { headingOf, noticesOf, titleOf } from "./heading.js";
import { helpDialog } from "./help.js";
import { followTheme, hueOf, readTheme } from "./theme.js";
import { TimelineView } from "./timeline_view.js";
import { hideTooltip } from "./tooltip.js";

/** @import { Recording } from "./recording.js" */
/** @import { Search } from "./search.js" */
/** @import { Timeline } from "./timeline.js" */

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {Search} [search]
 * @property {() => void} [focus]
 * @property {() => void} [refresh] after the theme changed
 */

const TITLES = {
  timeline: "Timeline",
  flame: "Flame graph",
  functions: "Functions",
  diff: "Difference",
};

/** @typedef {keyof typeof TITLES} ViewName */

export class App {
  /**
   * @param {Recording} recording
   * @param {Timeline | null} timeline
   */
  constructor(recording, timeline) {
    const { summary } = recording;
    this.recording = recording;
    this.timeline = timeline;
    this.hues = Uint8Array.from(recording.names, hueOf);
    /** @type {Map<ViewName, View>} those that have been opened */
    this.views = new Map();
    this.switchTheme = followTheme(() => {
      this.theme = readTheme();
      for (const view of this.views.values()) view.refresh?.();
    });
    this.theme = readTheme();
    this.help = helpDialog();
    this.names = /** @type {ViewName[]} */ (Object.keys(TITLES)).slice(0, summary.before ? 4 : 3);
    this.tabs = this.names.map((name) =>
      button(TITLES[name], () => this.open(name), { role: "tab", id: `tab-${name}` }),
    );
    this.main = el("main");
    /** @type {ViewName} */
    this.current = summary.before ? "diff" : timeline ? "timeline" : "flame";

    document.title = `${titleOf(summary.run)} · Fluoro`;
    const header = el("header", {}, ...headingOf(summary));
    fill(document.body, header, noticesOf(summary), this.navigation(), this.main, this.help);
    document.addEventListener("keydown", (event) => this.key(event));
    this.open(this.names.find((name) => `#${name}` === location.hash) ?? this.current).focus?.();
  }

  navigation() {
    const list = el("div", { role: "tablist" }, ...this.tabs);
    list.addEventListener("keydown", ({ key }) => {
      if (key !== "ArrowLeft" && key !== "ArrowRight") return;
      const step = key === "ArrowRight" ? 1 : this.names.length - 1;
      const next = (this.names.indexOf(this.current) + step) % this.names.length;
      this.open(this.names[next]);
      this.tabs[next].focus();
    });
    return el(
      "nav",
      {},
      list,
      el("span", { class: "gap" }),
      button("Keys", () => this.help.showModal(), { class: "quiet" }),
      button("Theme", this.switchTheme, { class: "quiet", title: "Switch between light and dark" }),
    );
  }

  /**
   * @param {ViewName} name
   * @returns {View}
   */
  build(name) {
    const { summary, forest, names } = this.recording;
    const nodes = name === "diff" ? forest.length : forest.firstBefore;
    if (name === "functions" && names.length) return new FunctionsView(this);
    if (name === "timeline" && this.timeline?.threads.length)
      return new TimelineView(this, this.timeline);
    if (!nodes) return { element: noCalls(summary.selection) };
    if (name === "timeline") return { element: noTimeline(summary.run.mode) };
    return new FlameView(this, name === "diff");
  }

  /** @param {ViewName} name */
  open(name) {
    hideTooltip();
    this.current = name;
    let view = this.views.get(name);
    if (!view) {
      this.views.set(name, (view = this.build(name)));
      view.element.setAttribute("role", "tabpanel");
      view.element.setAttribute("aria-labelledby", `tab-${name}`);
      this.main.append(view.element);
    }
    for (const other of this.views.values()) other.element.hidden = other !== view;
    this.tabs.forEach((tab, i) =>
      tab.setAttribute("aria-selected", String(this.names[i] === name)),
    );
    return view;
  }

  /** @param {number} fn */
  showFunction(fn) {
    const view = /** @type {FunctionsView} */ (this.open("functions"));
    view.show(fn);
    view.focus();
  }

  /** @param {Parameters<TimelineView["showCall"]>[0]} call */
  showCall(call) {
    const view = /** @type {TimelineView} */ (this.open("timeline"));
    view.showCall(call);
    view.focus();
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || this.help.open) return;
    const view = this.views.get(this.current);
    if (event.target instanceof HTMLInputElement) {
      if (event.key === "Escape" && !event.target.value) view?.focus?.();
      return;
    }
    const name = this.names[Number(event.key) - 1];
    if (name) this.open(name).focus?.();
    else if (event.key === "/") view?.search?.input.focus();
    else if (event.key === "t") this.switchTheme();
    else if (event.key === "?") this.help.showModal();
    else return;
    event.preventDefault();
  }
}

/** @param {string} selection */
function noCalls(selection) {
  if (selection) return placeholder("No calls", "None matches ", el("code", {}, selection), ".");
  return placeholder(
    "No calls",
    "No traced function ran. ",
    el("code", {}, "fluoro doctor PROGRAM"),
    " tells whether a program was built for tracing.",
  );
}

/** @param {string} mode */
function noTimeline(mode) {
  return placeholder(
    `A ${mode} recording has no timeline`,
    "Record with ",
    el("code", {}, "--mode trace"),
    " to keep every call, or with ",
    el("code", {}, "--mode flight"),
    " to keep the latest.",
  );
}
