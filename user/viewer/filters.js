// The menus of containers, processes and threads, and the chips that show what narrows the view.

import { byId, make, makeButton } from "./dom.js";
import { memo, whenChanged } from "./memo.js";
import { FACETS, facetsOf, passingLanes } from "./selection.js";
import { toggled } from "./state.js";
import { spellDuration, spellMoment, spellShare } from "./words.js";

/**
 * @typedef {import("./scene.js").Viewer} Viewer
 * @typedef {import("./selection.js").Facet} Facet
 */

/** The lightest of more than this are left to the tracks. */
const OPTION_LIMIT = 500;
const MENUS = /** @type {const} */ ([
  ["container", "All containers"],
  ["process", "All processes"],
  ["thread", "All threads"],
]);

/**
 * A facet's values with their shares, the heaviest first, within what the wider filters leave.
 * @param {import("./data.js").Profile} profile
 * @param {import("./data.js").Metric} metric
 * @param {Facet} facet
 * @param {string[][]} filters
 */
function choicesOf(profile, metric, facet, filters) {
  /** @type {Map<string, number>} */
  const weights = new Map();
  /** @type {Map<string, string>} */
  const firstProcesses = new Map();
  const shared = new Set();
  let whole = 0;
  for (const lane of passingLanes(profile, metric, filters)) {
    const facets = facetsOf(profile, lane);
    const { weight } = lane;
    whole += weight;
    for (const value of new Set([
      facets[facet],
      facet === "process" ? facets.program : facets[facet],
    ]))
      weights.set(value, (weights.get(value) ?? 0) + weight);
    if ((firstProcesses.get(facets.program) ?? facets.process) !== facets.process)
      shared.add(facets.program);
    if (facets.program !== facets.process) firstProcesses.set(facets.program, facets.process);
  }
  // A program's name is a choice of its own only if several processes bear it.
  return [...weights]
    .filter(([value]) => facet !== "process" || !firstProcesses.has(value) || shared.has(value))
    .sort((a, b) => b[1] - a[1])
    .slice(0, OPTION_LIMIT)
    .map(
      ([value, weight]) =>
        new Option(
          `${shared.has(value) && facet === "process" ? "every " : ""}${value.slice(0, 80)} · ` +
            spellShare(weight, whole),
          value,
        ),
    );
}

/**
 * @param {Viewer} viewer
 * @param {Facet} facet
 * @param {string} all
 */
function startMenu({ profile, store }, facet, all) {
  const menu = /** @type {HTMLSelectElement} */ (byId(facet));
  const place = FACETS.indexOf(facet);
  const fill = memo(
    (/** @type {import("./data.js").Metric} */ metric, /** @type {string[][]} */ filters) => {
      const choices = choicesOf(profile, metric, facet, filters);
      menu.replaceChildren(new Option(all, ""), ...choices);
      return choices.length;
    },
  );
  menu.addEventListener("change", () => {
    store.set({
      ...Object.fromEntries(FACETS.slice(place).map((each) => [each, []])),
      [facet]: menu.value ? [menu.value] : [],
    });
  });
  const present =
    !profile.comparison &&
    profile.threads.some((thread) =>
      facet === "container" ? thread.container : facet === "thread" ? thread.tid : thread.process,
    );
  menu.hidden = !present;
  return (/** @type {import("./scene.js").Scene} */ { metric, state }) => {
    if (!present) return;
    fill(
      metric,
      FACETS.map((each, i) => (i < place ? state[each] : [])),
    );
    menu.value = state[facet][0] ?? "";
    menu.classList.toggle("set", state[facet].length > 0);
  };
}

/**
 * @param {string} text
 * @param {() => void} remove
 */
function makeChip(text, remove) {
  const button = makeButton("×", remove);
  button.ariaLabel = `Remove: ${text}`;
  const chip = make("span", "chip", make("span", "", text), button);
  chip.title = text;
  return chip;
}

/** @param {Viewer} viewer */
function makeChips({ store }) {
  const { state } = store;
  const chips = /** @type {const} */ ([...FACETS, "focus", "ignore"]).flatMap((key) =>
    state[key].map((value) =>
      makeChip(
        key === "focus" || key === "ignore"
          ? `${key === "focus" ? "with" : "without"} ${value.replace(/^=/, "")}`
          : value,
        () => store.set({ [key]: toggled(store.state[key], value) }),
      ),
    ),
  );
  if (state.range.length) {
    const length = state.range[1] - state.range[0];
    const [from, to] = state.range.map((time) => spellMoment(time, length / 100));
    chips.unshift(
      makeChip(`${from} to ${to} (${spellDuration(length)})`, () => store.clear(["range"])),
    );
  }
  const fitted =
    state.window.length && (!state.range.length || `${state.window}` === `${state.range}`);
  if (fitted || state.range.length) {
    chips.push(
      makeButton(fitted ? "Show all time" : "Zoom tracks", () =>
        store.set({ window: fitted ? [] : store.state.range }),
      ),
    );
  }
  return chips;
}

/**
 * Returns what draws the filters.
 * @param {Viewer} viewer
 */
export function startFilters(viewer) {
  const menus = MENUS.map(([facet, all]) => startMenu(viewer, facet, all));
  const drawChips = whenChanged(() => byId("chips").replaceChildren(...makeChips(viewer)));
  return () => {
    const scene = viewer.scene();
    const { state } = scene;
    menus.forEach((draw) => draw(scene));
    drawChips(
      FACETS.map((facet) => state[facet]),
      state.focus,
      state.ignore,
      state.range,
      state.window,
    );
  };
}
