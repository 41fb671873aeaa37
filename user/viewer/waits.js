// The states of waits: their colours, and which of a metric's stacks end in each.

/** The leaves of waits' stacks, in the order in which a track piles them up from its top. */
const STATES = new Map([
  ["[blocked]", [215, 22, 72]],
  ["[stopped]", [40, 12, 56]],
  ["[uninterruptible]", [285, 55, 72]],
  ["[throttled]", [356, 85, 68]],
  ["[runnable]", [112, 52, 58]],
]);

/**
 * The colour of a state's mark, or nothing for any other name.
 * @param {string} name
 * @param {boolean} dark
 */
export function fillOfState(name, dark) {
  const shade = STATES.get(name);
  return shade && `hsl(${shade[0]} ${shade[1]}% ${shade[2] - (dark ? 12 : 0)}%)`;
}

/** @param {import("./data.js").Metric} metric */
export const isOfWaits = ({ name, names }) =>
  name === "wait" && names.some((each) => STATES.has(each));

/**
 * For each state that occurs, the nodes that end in it or in a later one. Drawn in this order, each
 * layer covers the foot of the last.
 * @param {import("./data.js").Metric} metric
 */
export function stateLayers({ names, stacks }) {
  const present = [...STATES.keys()].filter((state) => names.includes(state));
  const places = names.map((name) => Math.max(present.indexOf(name), 0));
  return present.map((state, place) => ({
    state,
    counted: Uint8Array.from(stacks.labels, (label) => Number(places[label] >= place)),
  }));
}
