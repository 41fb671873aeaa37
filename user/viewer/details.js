// All about one frame or function: the tooltip, the bar at the foot, and the menu of actions.

import { KINDS, paintOf } from "./colours.js";
import { bothSides, spellChange, spellSide, standsOut } from "./comparison.js";
import { byId, make, makeButton, makeSwatch } from "./dom.js";
import { whenChanged } from "./memo.js";
import { functionKey } from "./scene.js";
import { spellDuration, spellShare, spellWeight } from "./words.js";

/**
 * @typedef {import("./scene.js").Subject} Subject
 * @typedef {import("./scene.js").Viewer} Viewer
 */

/** A tooltip has no room for more. */
const TIP_NAME_LIMIT = 2000;

/**
 * @param {import("./scene.js").Scene} scene
 * @param {Subject} subject
 * @param {"self" | "total"} weight
 */
function spellFigure({ metric, sides, weights, total, functions }, subject, weight) {
  if (sides) {
    const [before, after] = bothSides(sides, subject, weight);
    const clear = before === after ? null : standsOut(sides, subject, weight);
    const verdict = clear === null ? "" : clear ? ", beyond the noise" : ", may be noise";
    return [
      spellChange(before, after),
      `${spellSide(sides, metric, before)} → ${spellSide(sides, metric, after)}${verdict}`,
    ];
  }
  const { frame, label } = subject;
  const value = !frame
    ? functions()[weight][label]
    : weight === "self"
      ? frame.selfIn(weights)
      : frame.total;
  const time = value && metric.weightNs > 1 ? `, ${spellDuration(value * metric.weightNs)}` : "";
  return [spellShare(value, total), spellWeight(value, metric) + time];
}

/**
 * The whole name, where it is from, and its weights.
 * @param {Viewer} viewer
 * @param {Subject} subject
 * @param {number} limit of the name's length
 */
export function describe(viewer, subject, limit = TIP_NAME_LIMIT) {
  const scene = viewer.scene();
  const { names, kinds, modules } = scene.metric;
  const { label } = subject;
  const origin = [label && KINDS.get(kinds[label])?.title, modules[label]].filter(Boolean);
  const figures = /** @type {const} */ (["total", "self"]).map((weight) => {
    const [main, rest] = spellFigure(scene, subject, weight);
    return make("span", weight, `${weight} `, make("b", "", main), ` (${rest})`);
  });
  const swatch = makeSwatch(paintOf(kinds[label], names[label], viewer.theme.dark).fill);
  return [
    make("div", "name", names[label].slice(0, limit) + (names[label][limit] ? "…" : "")),
    make("div", "figures", ...figures, label ? make("span", "", swatch, origin.join(" · ")) : ""),
  ];
}

/**
 * Puts a floating element by the pointer, and inside the window.
 * @param {HTMLElement} element
 * @param {MouseEvent} event
 * @param {number} gap
 */
function placeNear(element, { clientX, clientY }, gap) {
  element.hidden = false;
  const { offsetWidth, offsetHeight } = element;
  const x = Math.min(clientX + gap, innerWidth - offsetWidth - 8);
  const y =
    clientY + gap + offsetHeight < innerHeight ? clientY + gap : clientY - gap - offsetHeight;
  element.style.translate = `${Math.max(x, 0)}px ${Math.max(y, 0)}px`;
}

/**
 * @param {MouseEvent} event
 * @param {(Node | string)[]} content
 */
export function showTip(event, ...content) {
  if (!byId("menu").hidden) return;
  byId("tip").replaceChildren(...content);
  placeNear(byId("tip"), event, 14);
}

export function hideTip() {
  byId("tip").hidden = true;
}

/** @param {string} text */
function copyText(text) {
  // A page served over plain HTTP has no navigator.clipboard.
  addEventListener(
    "copy",
    (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    },
    { once: true },
  );
  document.execCommand("copy");
}

/**
 * What can be done with a function, by key.
 * @param {Viewer} viewer
 * @param {Subject} subject
 */
export function actionsOn({ store, scene }, { label }) {
  const { metric } = scene();
  const name = metric.names[label];
  const narrow = (/** @type {"focus" | "ignore"} */ key) =>
    store.set({ [key]: [...new Set([...store.state[key], `=${name}`])] });
  return {
    calls: {
      title: "Callers and callees",
      run: () =>
        store.set({
          view: "calls",
          function: functionKey(metric, label),
          zoom: "",
          callers: "",
          part: [],
        }),
    },
    focus: { title: "Keep only its stacks", run: () => narrow("focus") },
    ignore: { title: "Drop its stacks", run: () => narrow("ignore") },
    copy: { title: "Copy name", run: () => copyText(name) },
  };
}

/**
 * @param {Viewer} viewer
 * @param {Subject} subject
 */
const actionButtons = (viewer, subject) =>
  !subject.label
    ? []
    : Object.values(actionsOn(viewer, subject)).map(({ title, run }) => makeButton(title, run));

/**
 * @param {Viewer} viewer
 * @param {MouseEvent} event
 * @param {Subject} subject
 */
export function showMenu(viewer, event, subject) {
  event.preventDefault();
  viewer.subject = subject;
  viewer.redraw();
  hideTip();
  byId("menu").replaceChildren(...actionButtons(viewer, subject));
  placeNear(byId("menu"), event, 2);
}

/**
 * Returns what draws the bar.
 * @param {Viewer} viewer
 */
export function startDetails(viewer) {
  const menu = byId("menu");
  addEventListener("pointerdown", ({ target }) => {
    menu.hidden ||= !(target instanceof Node && menu.contains(target));
  });
  menu.addEventListener("click", () => {
    menu.hidden = true;
  });
  const draw = whenChanged(() => {
    const { subject } = viewer;
    byId("hint").hidden = Boolean(subject);
    byId("subject").replaceChildren(...(subject ? describe(viewer, subject, Infinity) : []));
    byId("actions").replaceChildren(...(subject ? actionButtons(viewer, subject) : []));
  });
  return () => draw(viewer.subject, viewer.scene().weights, viewer.theme);
}
