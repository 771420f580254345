// Keeps the user's place in the page's address, as in #timeline&from=100&to=200, so that Back,
// reloading and a shared link all return there. A jump adds to the history; zooming and panning
// change its last entry.

/** @typedef {Record<string, string | number | false | undefined>} Place what is false or empty is left out */

const SETTLE_MS = 100; // browsers limit how often the address may change

/**
 * A number from an address, which anyone may have edited.
 * @param {URLSearchParams} place
 * @param {string} key
 * @param {number} otherwise
 */
export function numberIn(place, key, otherwise) {
  const value = Number(place.get(key) || NaN);
  return Number.isFinite(value) ? value : otherwise;
}

/**
 * Numbers that were joined by dots.
 * @param {URLSearchParams} place
 * @param {string} key
 */
export function numbersIn(place, key) {
  return (place.get(key) ?? "").split(".").filter(Boolean).map(Number);
}

export class Address {
  /**
   * @param {() => [view: string, place: Place]} where
   * @param {(view: string, place: URLSearchParams) => void} go
   */
  constructor(where, go) {
    this.where = where;
    this.go = go;
    this.timer = 0;
    this.jumping = false;
    addEventListener("popstate", () => this.follow());
  }

  /** Goes where the address says. */
  follow() {
    clearTimeout(this.timer);
    const [view, ...rest] = location.hash.slice(1).split("&");
    this.jumping = true;
    this.go(view, new URLSearchParams(rest.join("&")));
    this.jumping = false;
  }

  hash() {
    const [view, place] = this.where();
    const pairs = Object.entries(place).filter(([, value]) => value || value === 0);
    const query = new URLSearchParams(pairs.map(([key, value]) => [key, String(value)]));
    return [`#${view}`, String(query)].filter(Boolean).join("&");
  }

  /** Notes a small change of place. */
  moved() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => history.replaceState(null, "", this.hash()), SETTLE_MS);
  }

  /**
   * Makes a change of place that Back undoes.
   * @param {() => void} action
   */
  jump(action) {
    if (this.jumping) return action();
    const before = this.hash();
    history.replaceState(null, "", before);
    this.jumping = true;
    try {
      action();
    } finally {
      this.jumping = false;
    }
    return before === this.hash() ? undefined : history.pushState(null, "", this.hash());
  }
}
