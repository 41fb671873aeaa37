// What the toolbar's buttons and the keys do. The help is made from this list.

import { actionsOn } from "./details.js";
import { byId, make, moveSpan } from "./dom.js";
import { PART_BOUNDS } from "./graph.js";
import { moveSubject, nextMatch } from "./navigation.js";
import { RESETS } from "./state.js";

/**
 * @typedef {import("./scene.js").Viewer} Viewer
 *
 * @typedef {object} Panels
 * @property {import("./graph.js").Graph} main
 * @property {import("./graph.js").Graph} callers
 * @property {import("./table.js").Table} table
 *
 * @typedef {object} Command
 * @property {string[]} keys
 * @property {string} help
 * @property {(which: number) => void} run given the index of the key
 */

export const UNZOOMED = { zoom: "", callers: "", part: [] };

/**
 * @param {Viewer} viewer
 * @param {string} view
 */
export function showView(viewer, view) {
  if (view === "calls" && viewer.subject?.label) actionsOn(viewer, viewer.subject).calls.run();
  else viewer.store.set({ view, ...UNZOOMED });
}

/**
 * Acts on the search if there is one, and else on the chosen frame.
 * @param {Viewer} viewer
 * @param {"focus" | "ignore"} key
 */
export function narrowStacks(viewer, key) {
  const { store, subject } = viewer;
  const { search } = store.state;
  if (search) store.set({ [key]: [...store.state[key], search.replace(/^=/, "\\=")], search: "" });
  else if (subject?.label) actionsOn(viewer, subject)[key].run();
}

/**
 * Steps through the values of a menu.
 * @param {string} id
 * @param {number} step
 */
function turnMenu(id, step) {
  const menu = /** @type {HTMLSelectElement} */ (byId(id));
  if (menu.hidden) return;
  menu.selectedIndex = (Math.max(menu.selectedIndex, 0) + step + menu.length) % menu.length;
  menu.dispatchEvent(new Event("change"));
}

/**
 * @param {Viewer} viewer
 * @param {Panels} panels
 * @returns {[string, Command[]][]}
 */
function listCommands(viewer, panels) {
  const { store, profile } = viewer;
  const click = (/** @type {string} */ id) => () => byId(id).click();
  const movePart = (/** @type {Parameters<typeof moveSpan>[2]} */ move) =>
    store.set({ part: moveSpan(store.state.part, PART_BOUNDS, move) }, "pan");
  const moveRange = (/** @type {number} */ shift) =>
    profile.duration &&
    !byId("tracks").hidden &&
    store.set(
      {
        range: (store.state.range.length
          ? moveSpan(store.state.range, { whole: profile.duration + 1, least: 1 }, { shift })
          : [0, Math.ceil(profile.duration / 10)]
        ).map(Math.round),
      },
      "range",
    );
  return [
    [
      "View",
      [
        {
          keys: ["1", "2", "3"],
          help: "Top down; leaf first; callers and callees",
          run: (which) => showView(viewer, ["down", "leaf", "calls"][which]),
        },
        {
          keys: ["m"],
          help: "Next metric",
          run() {
            const next =
              (profile.metrics.indexOf(viewer.scene().metric) + 1) % profile.metrics.length;
            store.set({ metric: profile.metrics[next].name, ...UNZOOMED });
          },
        },
        { keys: ["t"], help: "Show or hide the table", run: click("show-table") },
        { keys: ["o"], help: "Order by name, or heaviest first", run: click("heavy") },
        { keys: ["i"], help: "Root at the top or the bottom", run: click("flame") },
        { keys: ["l"], help: "Light or dark", run: click("theme") },
        { keys: ["?"], help: "This help", run: click("show-help") },
      ],
    ],
    [
      "Move",
      [
        {
          keys: ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"],
          help: "Choose a neighbouring frame",
          run: (which) => moveSubject(viewer, panels, which),
        },
        {
          keys: ["Enter"],
          help: "Zoom to the chosen frame",
          run() {
            const frame = viewer.subject?.frame;
            if (frame) (frame.walk.kind === "callers" ? panels.callers : panels.main).zoomTo(frame);
          },
        },
        {
          keys: ["+", "-", "0"],
          help: "Zoom in; out; all the way out",
          run: (which) => (which < 2 ? movePart({ factor: which ? 2 : 0.5 }) : store.set(UNZOOMED)),
        },
        {
          keys: ["w", "s", "a", "d"],
          help: "Zoom in; out; pan left; right",
          run: (which) =>
            movePart([{ factor: 0.8 }, { factor: 1.25 }, { shift: -0.1 }, { shift: 0.1 }][which]),
        },
        {
          keys: ["j", "k"],
          help: "Next or previous function in the table",
          run: (which) => panels.table.move(which ? -1 : 1),
        },
        {
          keys: ["Escape"],
          help: "Undo the zoom, then the search, the span and the filters",
          run() {
            viewer.subject = null;
            store.clear(RESETS.find((keys) => store.isSet(keys)) ?? []);
          },
        },
      ],
    ],
    [
      "Search",
      [
        {
          keys: ["/", "Ctrl+f", "F3"],
          help: "Search by regular expression",
          run: () => /** @type {HTMLInputElement} */ (byId("search")).select(),
        },
        {
          keys: ["n", "N"],
          help: "Next or previous match (in the box: Enter, Shift+Enter)",
          run: (which) => nextMatch(viewer, panels.main, which ? -1 : 1),
        },
        { keys: ["Ctrl+i"], help: "Match case", run: click("case") },
        {
          keys: ["c"],
          help: "Copy the chosen frame's name",
          run: () => viewer.subject && actionsOn(viewer, viewer.subject).copy.run(),
        },
      ],
    ],
    [
      "Filter",
      [
        {
          keys: ["f", "x"],
          help: "Keep or drop the stacks of the search, or of the chosen frame",
          run: (which) => narrowStacks(viewer, which ? "ignore" : "focus"),
        },
        {
          keys: ["p", "P"],
          help: "Next or previous process",
          run: (which) => turnMenu("process", which ? -1 : 1),
        },
        {
          keys: ["h", "H"],
          help: "Next or previous thread",
          run: (which) => turnMenu("thread", which ? -1 : 1),
        },
        {
          keys: ["[", "]"],
          help: "Select an earlier or later span",
          run: (which) => moveRange(which ? 1 : -1),
        },
        {
          keys: ["z"],
          help: "Zoom the tracks to the span, or back",
          run() {
            const { range, window } = store.state;
            store.set({ window: `${range}` === `${window}` ? [] : range });
          },
        },
      ],
    ],
  ];
}

/** @param {string} key */
const spellKey = (key) =>
  new Map([
    ["ArrowUp", "↑"],
    ["ArrowDown", "↓"],
    ["ArrowLeft", "←"],
    ["ArrowRight", "→"],
    ["Escape", "Esc"],
  ]).get(key) ?? key.replace(/\+\w$/, (end) => end.toUpperCase());

/**
 * @param {Viewer} viewer
 * @param {Panels} panels
 */
export function startKeys(viewer, panels) {
  const groups = listCommands(viewer, panels);
  const commands = groups.flatMap(([, group]) => group);
  byId("keys").prepend(
    ...groups.map(([title, group]) =>
      make(
        "section",
        "",
        make("h3", "", title),
        make(
          "dl",
          "",
          ...group.flatMap(({ keys, help }) => [
            make("dt", "", ...keys.map((key) => make("kbd", "", spellKey(key)))),
            make("dd", "", help),
          ]),
        ),
      ),
    ),
  );

  addEventListener("keydown", (event) => {
    const { target } = event;
    // AltGr, which some layouts need for [ and ], arrives as Ctrl and Alt together.
    const modified =
      !event.getModifierState("AltGraph") && (event.ctrlKey || event.metaKey || event.altKey);
    const key = (modified ? (event.altKey ? "Alt+" : "Ctrl+") : "") + event.key.replace(/^=$/, "+");
    const dialog = document.querySelector("dialog[open]");
    if (dialog instanceof HTMLDialogElement)
      return void ((key === "?" || key === "Escape") && dialog.close());
    if (key === "Escape" && !byId("menu").hidden) return void (byId("menu").hidden = true);
    if (target instanceof HTMLInputElement && !modified && key !== "F3") {
      if (key === "Enter") nextMatch(viewer, panels.main, event.shiftKey ? -1 : 1);
      if (key === "Escape") {
        viewer.store.clear(["search"]);
        target.blur();
      }
      return;
    }
    if (
      (target instanceof HTMLSelectElement && /^(Arrow|Enter)/.test(key)) ||
      (target instanceof HTMLButtonElement && key === "Enter")
    )
      return;
    const command = commands.find(({ keys }) => keys.includes(key));
    if (!command) return;
    event.preventDefault();
    // Otherwise Enter would press the button that was last clicked.
    if (target instanceof HTMLButtonElement) target.blur();
    command.run(command.keys.indexOf(key));
  });
}
