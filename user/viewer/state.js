// What the reader has chosen to see. It lives in the address, for links and for Back.

const BLANK = {
  metric: "",
  /** "down", "leaf" or "calls" */
  view: "",
  /** For "calls": a kind, a colon and a name. */
  function: "",
  /** The path to the zoomed frame: its names' hashes, with dots between. */
  zoom: "",
  /** The same, among the callers. */
  callers: "",
  /** @type {number[]} The visible part of the zoomed frame, as two fractions. */
  part: [],
  search: "",
  case: false,
  /** @type {number[]} The selected span, in nanoseconds from the start. */
  range: [],
  /** @type {number[]} The span that the tracks show. */
  window: [],
  /** @type {string[]} "active" leaves out the threads that did no work. */
  activity: [],
  /** @type {string[]} */
  container: [],
  /** @type {string[]} */
  process: [],
  /** @type {string[]} */
  thread: [],
  /** @type {string[]} */
  stream: [],
  /** @type {string[]} Expressions that a stack must match. */
  focus: [],
  /** @type {string[]} Expressions that it must not. */
  ignore: [],
  /** @type {string[]} Kinds of frame. */
  hide: [],
  heavy: false,
  flame: false,
  /** A column, after a minus if the order is turned round. */
  sort: "",
  /** "on" or "off"; else the window's width decides. */
  table: "",
  /** "light" or "dark"; else the system decides. */
  theme: "",
  /** In a comparison. */
  absolute: false,
  self: false,
};

/** @typedef {typeof BLANK} State */

const SPANS = ["part", "range", "window"];

/** What Escape clears, one step at a time. */
export const RESETS = /** @type {(keyof State)[][]} */ ([
  ["zoom", "callers", "part"],
  ["search"],
  ["range", "window"],
  ["activity", "container", "process", "thread", "stream", "focus", "ignore", "hide"],
  ["view", "function"],
]);

/** @param {unknown} value */
const isBlank = (value) => (Array.isArray(value) ? !value.length : !value);

/** @param {string} fragment */
function parseState(fragment) {
  const query = new URLSearchParams(fragment.slice(1));
  return /** @type {State} */ (
    Object.fromEntries(
      Object.entries(BLANK).map(([key, blank]) => {
        if (SPANS.includes(key)) {
          const span = (query.get(key) ?? "").split("_").map(Number);
          const valid =
            span.length === 2 &&
            span[0] >= 0 &&
            span[0] < span[1] &&
            span[1] <= (key === "part" ? 1 : 2 ** 64);
          return [key, valid ? span : blank];
        }
        if (Array.isArray(blank)) return [key, query.getAll(key)];
        return [key, typeof blank === "boolean" ? query.has(key) : (query.get(key) ?? "")];
      }),
    )
  );
}

/** @param {State} state */
function spellState(state) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(state).filter(([, each]) => !isBlank(each))) {
    if (!Array.isArray(value)) query.set(key, value === true ? "1" : String(value));
    else if (SPANS.includes(key)) query.set(key, value.join("_"));
    else value.forEach((each) => query.append(key, String(each)));
  }
  return `#${query}`;
}

export class Store {
  /** @param {() => void} changed */
  constructor(changed) {
    this.changed = changed;
    this.state = parseState(location.hash);
    /** The gesture that made the last change. */
    this.gesture = "";
    this.timer = 0;
    addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.timer = 0;
      this.gesture = "";
      this.state = parseState(location.hash);
      changed();
    });
  }

  /**
   * @param {Partial<State>} changes
   * @param {string} gesture Changes in a row by one gesture, such as typing, are one step back.
   */
  set(changes, gesture = "") {
    const continues = gesture && gesture === this.gesture;
    if (!continues && this.timer) this.write("replaceState");
    this.state = { ...this.state, ...changes };
    this.gesture = gesture;
    // Browsers refuse frequent changes of the address.
    if (continues) this.timer ||= setTimeout(() => this.write("replaceState"), 350);
    else this.write("pushState");
    this.changed();
  }

  /** @param {"pushState" | "replaceState"} method */
  write(method) {
    clearTimeout(this.timer);
    this.timer = 0;
    const fragment = spellState(this.state);
    try {
      if (fragment !== (location.hash || "#")) history[method](null, "", fragment);
    } catch {
      // A sandboxed frame has no address to keep; the page works without one.
    }
  }

  /** @param {(keyof State)[]} keys */
  isSet(keys) {
    return keys.some((key) => !isBlank(this.state[key]));
  }

  /** @param {(keyof State)[]} keys */
  clear(keys) {
    this.set(Object.fromEntries(keys.map((key) => [key, BLANK[key]])));
  }
}

/**
 * @param {string[]} list
 * @param {string} value
 */
export const toggled = (list, value) =>
  list.includes(value) ? list.filter((each) => each !== value) : [...list, value];
