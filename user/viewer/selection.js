// Which events pass the filters, and what they weigh.

import { firstEventFrom } from "./data.js";
import { markFilter } from "./search.js";
import { addUp, spliceStacks, stacksThrough } from "./stacks.js";

/**
 * @typedef {import("./data.js").Lane} Lane
 * @typedef {import("./data.js").Metric} Metric
 * @typedef {import("./data.js").Profile} Profile
 * @typedef {"activity" | "container" | "process" | "thread" | "stream"} Facet
 * @typedef {{stacks: import("./stacks.js").Stacks, places: Int32Array | null}} Spliced
 */

/** @type {Facet[]} */
export const FACETS = ["activity", "container", "process", "thread", "stream"];

/**
 * What a lane is called in each filter. `program` stands for every process of one name.
 * @param {Profile} profile
 * @param {Lane} lane
 */
export function facetsOf(profile, lane) {
  const thread = profile.threads[lane.thread];
  const place =
    (thread.rank ? `, rank ${thread.rank}` : "") + (thread.host ? `, ${thread.host}` : "");
  const program = thread.process || "[unnamed]";
  return {
    activity: thread.idle ? "idle" : "active",
    container: thread.container ?? "[no container]",
    program,
    process: thread.pid ? `${program} (${thread.pid}${place})` : program,
    thread: thread.tid ? `${thread.name} (${thread.tid}${place})` : thread.name || "[no thread]",
    stream: lane.device === undefined ? "" : `${lane.device}, stream ${lane.stream}`,
  };
}

/**
 * A lane passes a filter by matching any of its values. Streams do not filter the CPU's lanes.
 * @param {Profile} profile
 * @param {Metric} metric
 * @param {string[][]} filters in the order of FACETS
 */
export function passingLanes(profile, metric, filters) {
  if (filters.every((values) => !values.length)) return metric.lanes;
  return metric.lanes.filter((lane) => {
    const facets = facetsOf(profile, lane);
    return FACETS.every(
      (facet, i) =>
        !filters[i].length ||
        !facets[facet] ||
        filters[i].includes(facets[facet]) ||
        (facet === "process" && filters[i].includes(facets.program)),
    );
  });
}

/**
 * The range of a lane's events that may overlap a span of time.
 * @param {Metric} metric
 * @param {Lane} lane
 * @param {number} from
 * @param {number} to
 */
export const eventsAround = (metric, lane, from, to) =>
  [from - lane.heaviest * metric.weightNs, to].map((time) => firstEventFrom(metric, lane, time));

/**
 * The weight that ends at each node. Of a duration, only the part within the range counts.
 * @param {Metric} metric
 * @param {Lane[]} lanes
 * @param {number[]} range or empty for all time
 */
function weighEvents(metric, lanes, range) {
  const { times, nodes, weights } = metric;
  const [from, to] = range;
  const self = new Float64Array(metric.stacks.labels.length);
  for (const lane of range.length ? lanes.filter(({ timed }) => timed) : lanes) {
    if (range.length && metric.unit === "nanoseconds") {
      for (let [i, end] = eventsAround(metric, lane, from, to); i < end; i++)
        self[nodes[i]] += Math.max(
          Math.min(times[i] + weights[i], to) - Math.max(times[i], from),
          0,
        );
      continue;
    }
    const [start, end] = range.length
      ? range.map((time) => firstEventFrom(metric, lane, time))
      : [lane.start, lane.start + lane.count];
    for (let i = start; i < end; i++) self[nodes[i]] += weights[i];
  }
  return self;
}

/**
 * Says of each node whether its stack matches every `focus` and no `ignore`; null if all do.
 * @param {Metric} metric
 * @param {string[]} focus
 * @param {string[]} ignore
 * @param {boolean} matchCase
 */
export function passingStacks(metric, focus, ignore, matchCase) {
  if (!focus.length && !ignore.length) return null;
  const passes = new Uint8Array(metric.stacks.labels.length).fill(1);
  [...focus, ...ignore].forEach((text, i) => {
    const through = stacksThrough(metric.stacks, markFilter(metric, text, matchCase));
    const unwanted = Number(i >= focus.length);
    for (let node = 0; node < passes.length; node++) passes[node] &= through[node] ^ unwanted;
  });
  return passes;
}

/**
 * The tree without frames of these kinds.
 * @param {Metric} metric
 * @param {string[]} hidden
 * @returns {Spliced}
 */
export function spliceKinds({ stacks, kinds }, hidden) {
  if (!hidden.length) return { stacks, places: null };
  return spliceStacks(
    stacks,
    Uint8Array.from(kinds, (kind) => Number(hidden.includes(kind))),
  );
}

/**
 * The weights of a spliced tree's nodes, under every filter.
 * @param {Metric} metric
 * @param {Lane[]} lanes
 * @param {number[]} range
 * @param {Uint8Array | null} passes
 * @param {Spliced} spliced
 */
export function weighStacks(metric, lanes, range, passes, { stacks, places }) {
  const all = weighEvents(metric, lanes, range);
  if (!passes && !places) return addUp(stacks, all);
  const self = new Float64Array(stacks.labels.length);
  for (let node = 0; node < all.length; node++)
    self[places ? places[node] : node] += !passes || passes[node] ? all[node] : 0;
  return addUp(stacks, self);
}
