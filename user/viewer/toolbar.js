// The switches above the graph, its legend, and the line that says how much is in view.

import { KINDS, paintOf, paintOfChange } from "./colours.js";
import { UNZOOMED, narrowStacks, showView } from "./commands.js";
import { comparedWeight, spellSide } from "./comparison.js";
import { byId, make, makeButton, makeSwatch } from "./dom.js";
import { memo } from "./memo.js";
import { sumOver } from "./stacks.js";
import { RESETS, toggled } from "./state.js";
import { spellShare, spellWeight } from "./words.js";

/**
 * @typedef {import("./scene.js").Viewer} Viewer
 * @typedef {import("./scene.js").Scene} Scene
 */

/** @param {import("./state.js").State} state */
export const showsTable = ({ table }) => (table ? table === "on" : innerWidth >= 1100);

/**
 * Returns what draws a row of buttons of which one is pressed.
 * @param {string} id
 * @param {string[][]} choices each a value and a title
 * @param {(value: string) => void} choose
 */
function startSwitch(id, choices, choose) {
  const buttons = choices.map(([value, title]) => makeButton(title, () => choose(value)));
  byId(id).replaceChildren(...buttons);
  byId(id).hidden = false;
  return (/** @type {string} */ chosen) =>
    buttons.forEach((button, i) =>
      button.setAttribute("aria-pressed", String(choices[i][0] === chosen)),
    );
}

/**
 * @param {import("./state.js").Store} store
 * @param {import("./data.js").Metric} metric
 * @param {string[]} hidden
 * @param {boolean} dark
 * @param {boolean} compared
 */
function drawLegend(store, metric, hidden, dark, compared) {
  const present = new Set(metric.kinds.slice(1));
  const buttons = [...KINDS]
    .filter(([kind]) => present.has(kind))
    .map(([kind, { title }]) => {
      const button = makeButton(title, () =>
        store.set({ hide: toggled(hidden, kind), ...UNZOOMED }),
      );
      button.prepend(compared ? "" : makeSwatch(paintOf(kind, "", dark).fill));
      button.title = `${hidden.includes(kind) ? "Show" : "Hide"} ${title} frames`;
      button.setAttribute("aria-pressed", String(!hidden.includes(kind)));
      return button;
    });
  const scale = [-1, -0.5, 0, 0.5, 1].map((change) => makeSwatch(paintOfChange(change, dark).fill));
  byId("legend").replaceChildren(
    compared ? make("span", "scale", "less", ...scale, "more") : "",
    ...buttons,
  );
}

/** @param {Scene} scene */
function spellMatches({ search, sides, metric, total }) {
  if (!search) return "";
  const share = sides
    ? [sides.before, sides.after]
        .map((side) => spellSide(sides, metric, sumOver(search.nodes, side.total)))
        .join(" → ")
    : spellShare(search.total, total);
  return (search.total ? `${share} match` : "No match") + (search.literal ? ", as plain text" : "");
}

/** @param {Scene} scene */
function spellShown({ sides, view, metric, total, whole }) {
  if (sides) {
    return sides.outstanding && view === "down"
      ? "Faint changes may be noise"
      : "Colours here show noise too";
  }
  return spellWeight(total, metric) + (total < whole ? `, ${spellShare(total, whole)} of all` : "");
}

/** @param {Viewer} viewer */
function listenToButtons(viewer) {
  const { store } = viewer;
  const actions = {
    case: () => store.set({ case: !store.state.case }),
    keep: () => narrowStacks(viewer, "focus"),
    drop: () => narrowStacks(viewer, "ignore"),
    active: () => store.set({ activity: store.state.activity.length ? [] : ["active"] }),
    heavy: () => store.set({ heavy: !store.state.heavy }),
    flame: () => store.set({ flame: !store.state.flame }),
    reset: () => store.clear(RESETS.slice(0, -1).flat()),
    theme: () => store.set({ theme: viewer.theme.dark ? "light" : "dark" }),
    "show-table": () => store.set({ table: showsTable(store.state) ? "off" : "on" }),
    "show-help": () => /** @type {HTMLDialogElement} */ (byId("help")).showModal(),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  for (const dialog of document.querySelectorAll("dialog"))
    dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
}

/**
 * Returns what draws the switches of a comparison.
 * @param {Viewer} viewer
 * @param {import("./comparison.js").Comparison} comparison
 */
function startComparison(viewer, comparison) {
  const { store } = viewer;
  const drawScale = startSwitch(
    "scales",
    [
      ["share", "Share"],
      ["absolute", "Absolute"],
    ],
    (value) => store.set({ absolute: (value === "absolute") !== comparison.absolute }),
  );
  const drawWeight = startSwitch(
    "weights",
    [
      ["self", "Self"],
      ["total", "Total"],
    ],
    (value) => store.set({ self: (value === "self") !== comparison.self }),
  );
  return () => {
    drawScale(viewer.scene().sides?.absolute ? "absolute" : "share");
    drawWeight(comparedWeight(viewer));
  };
}

/**
 * Returns what draws the toolbar.
 * @param {Viewer} viewer
 */
export function startToolbar(viewer) {
  const { store, profile } = viewer;
  const input = /** @type {HTMLInputElement} */ (byId("search"));
  const drawMetric = startSwitch(
    "metrics",
    profile.metrics.map(({ name, title }) => [name, title]),
    (metric) => store.set({ metric, ...UNZOOMED }),
  );
  const drawView = startSwitch(
    "views",
    [
      ["down", "Top down"],
      ["leaf", "Leaf first"],
      ["calls", "Callers and callees"],
    ],
    (view) => showView(viewer, view),
  );
  const drawComparison = profile.comparison && startComparison(viewer, profile.comparison);
  const legend = memo(drawLegend);
  input.addEventListener("input", () => store.set({ search: input.value }, "search"));
  byId("active").hidden = !profile.threads.some((thread) => thread.idle);
  listenToButtons(viewer);
  return () => {
    const scene = viewer.scene();
    const { state } = scene;
    const pressed = {
      case: state.case,
      active: state.activity.length > 0,
      heavy: state.heavy || scene.view !== "down",
      flame: state.flame,
      "show-table": showsTable(state),
    };
    const disabled = {
      heavy: scene.view !== "down",
      flame: scene.view === "calls",
      reset: !store.isSet(RESETS.slice(0, -1).flat()),
    };
    drawMetric(scene.metric.name);
    drawView(scene.view);
    drawComparison?.();
    legend(store, scene.metric, state.hide, viewer.theme.dark, Boolean(scene.sides));
    if (input.value !== state.search) input.value = state.search;
    byId("found").hidden = !scene.search;
    byId("matched").textContent = spellMatches(scene);
    byId("shown").textContent = spellShown(scene);
    for (const [id, value] of Object.entries(pressed))
      byId(id).setAttribute("aria-pressed", String(value));
    for (const [id, value] of Object.entries(disabled)) byId(id).toggleAttribute("disabled", value);
  };
}
