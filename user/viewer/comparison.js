// Two profiles in one tree: the first lane is "before" and the second is "after".

import { addUp, sumByLabel } from "./stacks.js";
import { spellAmount } from "./words.js";

/**
 * @typedef {import("./data.js").Metric} Metric
 * @typedef {import("./stacks.js").Weights} Weights
 * @typedef {ReturnType<typeof weighSides>} Sides
 *
 * @typedef {object} Comparison
 * @property {[number, number]} divisors what turns each side's weights into the mean of its runs
 * @property {boolean} absolute as it was asked for; the state turns it round
 * @property {boolean} self the same
 * @property {number[]} clearSelf the labels whose change stands out from the noise
 * @property {number[]} clearTotal
 */

/**
 * Scales each side to shares of its own total, or to its mean run. A frame is as wide as both sides
 * together, so that what only one of them has still shows.
 * @param {Comparison} comparison
 * @param {Metric} metric
 * @param {boolean} turned
 * @param {(metric: Metric, lanes: import("./data.js").Lane[], range: number[],
 *   passes: Uint8Array | null, spliced: import("./scene.js").Spliced) => Weights} weigh
 * @param {Uint8Array | null} passes
 * @param {import("./scene.js").Spliced} spliced
 */
export function weighSides(comparison, metric, turned, weigh, passes, spliced) {
  const absolute = comparison.absolute !== turned;
  const [before, after] = metric.lanes.map((lane, side) => {
    const { self } = weigh(metric, [lane], [], passes, spliced);
    const whole = weigh(metric, [lane], [], null, spliced).total[0];
    const divisor = absolute ? comparison.divisors[side] : whole || 1;
    return addUp(spliced.stacks, self.map((weight) => weight / divisor));
  });
  const byLabel = (/** @type {Weights} */ side) =>
    sumByLabel(spliced.stacks, side, metric.names.length);
  return {
    absolute, before, after,
    widths: addUp(spliced.stacks, before.self.map((weight, node) => weight + after.self[node])),
    functions: { before: byLabel(before), after: byLabel(after) },
  };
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
  if (!frame)
    return [sides.functions.before[weight][label], sides.functions.after[weight][label]];
  return [sides.before, sides.after].map(
    (side) => weight === "self" ? frame.selfIn(side) : frame.totalIn(side));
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
  if (!before || !after)
    return before ? "gone" : after ? "new" : "0%";
  const percent = (100 * Math.abs(after / before - 1)).toFixed(after > 10 * before ? 0 : 1);
  return percent === "0.0" ? "0%" : `${after > before ? "+" : "−"}${percent}%`;
}
