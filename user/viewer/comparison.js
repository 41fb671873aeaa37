// Two profiles in one tree: the first lane is "before" and the second is "after".

import { weighStacks } from "./selection.js";
import { addUp, sumByLabel } from "./stacks.js";
import { spellAmount } from "./words.js";

/**
 * @typedef {import("./data.js").Metric} Metric
 * @typedef {import("./stacks.js").Weights} Weights
 * @typedef {ReturnType<typeof weighSides>} Sides
 *
 * @typedef {{self: number[], total: number[]}} Outstanding those whose change passes the noise
 *
 * @typedef {object} Comparison Weights are the means of a side's runs.
 * @property {[number, number]} wholes the weight of a run on each side, before any --focus
 * @property {boolean} absolute as it was asked for; the state turns it round
 * @property {boolean} self the same
 * @property {Outstanding} nodes
 * @property {Outstanding} labels
 */

/** @param {Outstanding} lists */
const makeSets = (lists) => ({ self: new Set(lists.self), total: new Set(lists.total) });

/**
 * Weighs each side as shares of its run, or absolutely. A frame is as wide as both sides together,
 * so that what only one of them has still shows.
 * @param {Comparison} comparison
 * @param {Metric} metric
 * @param {boolean} turned
 * @param {Uint8Array | null} passes
 * @param {import("./selection.js").Spliced} spliced
 */
export function weighSides(comparison, metric, turned, passes, spliced) {
  const absolute = comparison.absolute !== turned;
  const [before, after] = metric.lanes.map((lane, side) => {
    const { self } = weighStacks(metric, [lane], [], passes, spliced);
    const divisor = absolute ? 1 : comparison.wholes[side];
    return addUp(
      spliced.stacks,
      self.map((weight) => weight / divisor),
    );
  });
  const byLabel = (/** @type {Weights} */ side) =>
    sumByLabel(spliced.stacks, side, metric.names.length);
  return {
    absolute,
    before,
    after,
    widths: addUp(
      spliced.stacks,
      before.self.map((weight, node) => weight + after.self[node]),
    ),
    functions: { before: byLabel(before), after: byLabel(after) },
    // The noise was measured run by run, so it holds only for the figures that were asked for.
    outstanding:
      turned || passes || spliced.places
        ? null
        : { nodes: makeSets(comparison.nodes), labels: makeSets(comparison.labels) },
  };
}

/**
 * Whether a change passes the noise, or null if that is not known.
 * @param {Sides} sides
 * @param {import("./scene.js").Subject} subject
 * @param {"self" | "total"} weight
 */
export function standsOut({ outstanding }, { label, frame }, weight) {
  if (!outstanding || (frame && !frame.walk.fromRoot)) return null;
  return frame
    ? outstanding.nodes[weight].has(frame.nodes[0])
    : outstanding.labels[weight].has(label);
}

/**
 * How strongly to colour a frame, from -1 for half or less to 1 for twice or more. What may be
 * noise is always fainter than what is not.
 * @param {Sides} sides
 * @param {import("./frames.js").Frame} frame
 * @param {"self" | "total"} weight
 */
export function changeOf(sides, frame, weight) {
  const subject = { label: frame.label, frame };
  // A caller has no weight of its own.
  const compared = frame.walk.kind === "callees" ? weight : "total";
  const [before, after] = bothSides(sides, subject, compared);
  const doublings = Math.abs(after - before) > 1e-6 * before ? Math.log2(after / before) : 0;
  const strength = Math.sqrt(Math.min(Math.abs(doublings), 1));
  const clear = standsOut(sides, subject, compared);
  if (clear === null) return Math.sign(doublings) * strength;
  return Math.sign(doublings) * (clear ? 0.45 + 0.55 * strength : 0.2 * strength);
}

/**
 * Which weight a comparison is about.
 * @param {import("./scene.js").Viewer} viewer
 */
export const comparedWeight = ({ profile, store }) =>
  profile.comparison?.self !== store.state.self ? "self" : "total";

/**
 * Before and after, for a frame or else for a function.
 * @param {Sides} sides
 * @param {import("./scene.js").Subject} subject
 * @param {"self" | "total"} weight
 */
export function bothSides(sides, { label, frame }, weight) {
  if (!frame) return [sides.functions.before[weight][label], sides.functions.after[weight][label]];
  return [sides.before, sides.after].map((side) =>
    weight === "self" ? frame.selfIn(side) : frame.totalIn(side),
  );
}

/**
 * @param {Sides} sides
 * @param {Metric} metric
 * @param {number} value
 */
export const spellSide = (sides, metric, value) =>
  sides.absolute ? spellAmount(value, metric) : `${(100 * value).toFixed(2)}%`;

/**
 * @param {number} before
 * @param {number} after
 */
export function spellChange(before, after) {
  if (!before || !after) return before ? "gone" : after ? "new" : "0%";
  const percent = (100 * Math.abs(after / before - 1)).toFixed(after > 10 * before ? 0 : 1);
  return percent === "0.0" ? "0%" : `${after > before ? "+" : "−"}${percent}%`;
}
