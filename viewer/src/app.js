// The page as a whole: its heading, its tabs, and the ways from one view to another.

import { Address } from "./address.js";
import { button, el, fill, placeholder } from "./dom.js";
import { FlameView } from "./flame_view.js";
import { FunctionsView } from "./functions_view.js";
import { headingOf, noticeOf, titleOf } from "./heading.js";
import { helpDialog } from "./help.js";
import { SourceView } from "./source_view.js";
import { SummaryView } from "./summary_view.js";
import { followTheme, hueOf, readTheme } from "./theme.js";
import { TimelineView } from "./timeline_view.js";
import { hideTooltip } from "./tooltip.js";

/** @import { Place } from "./address.js" */
/** @import { Recording } from "./recording.js" */
/** @import { Search } from "./search.js" */
/** @import { Timeline } from "./timeline.js" */

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {Search} [search]
 * @property {() => void} [focus]
 * @property {() => void} [refresh] after the theme changed
 * @property {(event: KeyboardEvent) => boolean} [key] whether it took the key
 * @property {() => Place} [place] what the address keeps
 * @property {(place: URLSearchParams) => void} [go] back to such a place
 */

const VIEWS = {
  summary: { title: "Summary", key: "h" },
  timeline: { title: "Timeline", key: "1" },
  flame: { title: "Flame graph", key: "2" },
  functions: { title: "Functions", key: "3" },
  diff: { title: "Difference", key: "4" },
  source: { title: "Source", key: "5" },
};

/** @typedef {keyof typeof VIEWS} ViewName */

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
    this.names = /** @type {ViewName[]} */ (Object.keys(VIEWS)).filter(
      (name) => name !== "diff" || summary.before,
    );
    this.tabs = this.names.map((name) =>
      button(VIEWS[name].title, () => this.show(name), {
        role: "tab",
        id: `tab-${name}`,
        title: `Key: ${VIEWS[name].key}`,
      }),
    );
    this.main = el("main");
    const first = summary.before ? "diff" : "summary";
    /** @type {ViewName} */
    this.current = first;
    /** @type {Address} */
    this.address = new Address(
      () => [this.current, this.views.get(this.current)?.place?.() ?? {}],
      (wanted, place) => {
        const view = this.open(this.names.find((name) => name === wanted) ?? first);
        view.go?.(place);
        view.focus?.();
      },
    );

    document.title = `${titleOf(summary.run)} · Fluoro`;
    fill(
      document.body,
      el("header", {}, ...headingOf(summary)),
      this.navigation(),
      this.main,
      this.help,
    );
    document.addEventListener("keydown", (event) => this.key(event));
    this.address.follow();
  }

  navigation() {
    const list = el("div", { role: "tablist" }, ...this.tabs);
    list.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
      const step = event.key === "ArrowRight" ? 1 : this.names.length - 1;
      const next = (this.names.indexOf(this.current) + step) % this.names.length;
      this.show(this.names[next]);
      this.tabs[next].focus();
      event.stopPropagation();
    });
    return el(
      "nav",
      {},
      list,
      el("span", { class: "gap" }),
      noticeOf(this.recording.summary, () => this.show("summary")),
      button("Keys", () => this.help.showModal(), { class: "quiet" }),
      button("Theme", this.switchTheme, { class: "quiet", title: "Switch between light and dark" }),
    );
  }

  /**
   * @param {ViewName} name
   * @returns {View}
   */
  build(name) {
    const { summary, forest, names, sources } = this.recording;
    const nodes = name === "diff" ? forest.length : forest.firstBefore;
    if (name === "summary") return new SummaryView(this);
    if (name === "functions" && names.length) return new FunctionsView(this);
    if (name === "timeline" && this.timeline?.threads.length)
      return new TimelineView(this, this.timeline);
    if (!nodes) return { element: noCalls(summary.selection) };
    if (name === "timeline") return { element: noTimeline(summary.run.mode, summary.has_timeline) };
    if (name === "source")
      return sources.functions.length
        ? new SourceView(this)
        : { element: noLines(summary.run.samples) };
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

  /**
   * Goes to a view, in a way that Back undoes.
   * @param {ViewName} name
   * @param {(view: View) => void} [then]
   */
  show(name, then) {
    this.address.jump(() => {
      const view = this.open(name);
      then?.(view);
      view.focus?.();
    });
  }

  /** @param {number} fn */
  showFunction(fn) {
    this.show("functions", (view) => view instanceof FunctionsView && view.show(fn));
  }

  /** @param {number} fn */
  showSource(fn) {
    this.show("source", (view) => view instanceof SourceView && view.show(fn));
  }

  /** @param {Parameters<TimelineView["showCall"]>[0]} call */
  showCall(call) {
    this.show("timeline", (view) => view instanceof TimelineView && view.showCall(call));
  }

  /** @param {number} thread whose last calls to show */
  showEnd(thread) {
    this.show("timeline", (view) => view instanceof TimelineView && view.showEnd(thread));
  }

  /**
   * Keys go to the view wherever the focus is, but for those that the focused control needs.
   * @param {KeyboardEvent} event
   */
  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || this.help.open) return;
    const view = this.views.get(this.current);
    if (event.target instanceof HTMLInputElement) {
      if (event.key === "Escape" && !event.target.value) view?.focus?.();
      return;
    }
    if (event.target instanceof HTMLButtonElement && ["Enter", " "].includes(event.key)) return;
    const name = this.names.find((one) => VIEWS[one].key === event.key);
    if (name) this.show(name);
    else if (event.key === "/") view?.search?.input.focus();
    else if (event.key === "t") this.switchTheme();
    else if (event.key === "?") this.help.showModal();
    else if (!view?.key?.(event)) return;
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

/**
 * @param {string} mode
 * @param {boolean} keepsCalls
 */
function noTimeline(mode, keepsCalls) {
  if (keepsCalls)
    return placeholder(
      "Only samples were taken",
      "Single calls need a build with ",
      el("code", {}, "fluoro cc"),
      ", or ",
      el("code", {}, "--patch"),
      ".",
    );
  return placeholder(
    `A ${mode} recording has no timeline`,
    "Record with ",
    el("code", {}, "--mode trace"),
    " to keep every call, or with ",
    el("code", {}, "--mode flight"),
    " to keep the latest.",
  );
}

/** @param {number} samples */
function noLines(samples) {
  return samples
    ? placeholder(
        "No lines",
        "None of the samples has a source line. Build with ",
        el("code", {}, "-g"),
        ", or record for longer.",
      )
    : placeholder("No lines", "Time by line comes from samples, and this recording has none.");
}
