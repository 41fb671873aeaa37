// Turns the profile and the state into all that the panels draw. Each step is redone only when what
// it reads has changed, so a zoom or a search never weighs the events again.

import { weighSides } from "./comparison.js";
import { leafNodes, rootFrame } from "./frames.js";
import { memo } from "./memo.js";
import { hashText } from "./names.js";
import { markMatches } from "./search.js";
import { FACETS, passingLanes, passingStacks, spliceKinds, weighStacks } from "./selection.js";
import { outermostNodes, sumByLabel, sumOver } from "./stacks.js";

/**
 * @typedef {import("./data.js").Metric} Metric
 * @typedef {import("./frames.js").Frame} Frame
 * @typedef {import("./stacks.js").Stacks} Stacks
 * @typedef {import("./stacks.js").Weights} Weights
 * @typedef {ReturnType<typeof makeScene>} Scene
 *
 * @typedef {object} Viewer what the panels share
 * @property {import("./data.js").Profile} profile
 * @property {import("./state.js").Store} store
 * @property {() => Scene} scene
 * @property {() => void} redraw
 * @property {import("./dom.js").Theme} theme
 * @property {Subject | null} subject what the details bar and the keys act on
 * @property {number} pointed the label under the pointer in the table, or 0
 *
 * @typedef {{label: number, frame?: Frame}} Subject a function, or one of its frames
 */

const steps = {
  lanes: memo(passingLanes),
  passes: memo(passingStacks),
  spliced: memo(spliceKinds),
  weights: memo(weighStacks),
  sides: memo(weighSides),
  functions: memo(sumByLabel),
  matches: memo(markMatches),
  matchedNodes: memo(outermostNodes),
  whole: memo((/** @type {Metric} */ metric) =>
    metric.lanes.reduce((sum, lane) => sum + lane.weight, 0),
  ),
  label: memo((/** @type {Metric} */ metric, /** @type {string} */ key) => {
    const [kind, name] = [key.slice(0, key.indexOf(":")), key.slice(key.indexOf(":") + 1)];
    return metric.names.findIndex((each, i) => each === name && metric.kinds[i] === kind);
  }),
  roots: memo(makeRoots),
};

/**
 * @param {Metric} metric
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {string} view
 * @param {number} label
 * @param {boolean} heaviestFirst
 * @returns {{main: Frame, callers?: Frame}}
 */
function makeRoots({ names }, stacks, weights, view, label, heaviestFirst) {
  const walk = { stacks, weights, names, heaviestFirst };
  if (view === "down")
    return { main: rootFrame({ ...walk, kind: "callees", fromRoot: true }, 0, [0]) };
  // Leaves and callers are read as a ranking, not as a map of the program.
  walk.heaviestFirst = true;
  if (view === "leaf")
    return { main: rootFrame({ ...walk, kind: "leaves" }, 0, leafNodes(weights)) };
  const marked = new Uint8Array(names.length);
  marked[label] = Number(label > 0);
  const nodes = outermostNodes(stacks, weights, marked);
  return {
    main: rootFrame({ ...walk, kind: "callees" }, label, nodes),
    callers: rootFrame({ ...walk, kind: "callers" }, label, nodes),
  };
}

/**
 * @param {Metric} metric
 * @param {number} label
 */
export const functionKey = (metric, label) => `${metric.kinds[label]}:${metric.names[label]}`;

/** @type {WeakMap<Metric, string[]>} */
const hashes = new WeakMap();

/**
 * @param {Metric} metric
 * @param {number} label
 */
function hashOf(metric, label) {
  const known = hashes.get(metric) ?? new Array(metric.names.length);
  hashes.set(metric, known);
  return (known[label] ??= hashText(functionKey(metric, label)).toString(36));
}

/**
 * @param {Metric} metric
 * @param {Frame} frame
 */
export const spellPath = (metric, frame) =>
  frame.path.map(({ label }) => hashOf(metric, label)).join(".");

/**
 * Goes as far as the path leads: a filter may have removed its end.
 * @param {Metric} metric
 * @param {Frame} frame
 * @param {string} path
 */
export function followPath(metric, frame, path) {
  for (const hash of path ? path.split(".") : []) {
    const child = frame.children.find(({ label }) => hashOf(metric, label) === hash);
    if (!child) break;
    frame = child;
  }
  return frame;
}

/**
 * @param {Metric} metric
 * @param {Weights} functions
 */
function hottestLabel(metric, { self }) {
  let best = 0;
  for (let label = 1; label < self.length; label++) {
    if (metric.kinds[label] !== "process" && self[label] > (best && self[best])) best = label;
  }
  return best;
}

/**
 * @param {import("./data.js").Profile} profile
 * @param {import("./state.js").State} state
 */
export function makeScene(profile, state) {
  const named = (/** @type {string} */ name) => profile.metrics.find((each) => each.name === name);
  const metric = named(state.metric) ?? named(profile.metric) ?? profile.metrics[0];
  const view = ["down", "leaf", "calls"].includes(state.view)
    ? state.view
    : profile.reverse
      ? "leaf"
      : "down";
  const spliced = steps.spliced(metric, state.hide);
  const { stacks } = spliced;
  const lanes = profile.comparison
    ? []
    : steps.lanes(
        profile,
        metric,
        FACETS.map((facet) => state[facet]),
      );
  const passes = steps.passes(metric, state.focus, state.ignore, state.case);
  const sides =
    profile.comparison && steps.sides(profile.comparison, metric, state.absolute, passes, spliced);
  const weights = sides?.widths ?? steps.weights(metric, lanes, state.range, passes, spliced);
  const functions = () => steps.functions(stacks, weights, metric.names.length);
  const label =
    view !== "calls"
      ? 0
      : state.function
        ? Math.max(steps.label(metric, state.function), 0)
        : hottestLabel(metric, functions());
  const matches = state.search ? steps.matches(metric, state.search, state.case) : null;
  const nodes = matches && steps.matchedNodes(stacks, weights, matches.marked);
  return {
    state,
    metric,
    view,
    label,
    stacks,
    weights,
    sides,
    passes,
    functions,
    whole: steps.whole(metric),
    total: weights.total[0],
    roots: steps.roots(metric, stacks, weights, view, label, state.heavy),
    search: matches && nodes && { ...matches, nodes, total: sumOver(nodes, weights.total) },
  };
}
