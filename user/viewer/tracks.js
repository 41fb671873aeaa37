// The tree of tracks, and how busy each one is over time.

import { eventsAround, facetsOf } from "./selection.js";
import { isOfWaits } from "./waits.js";

/**
 * @typedef {import("./data.js").Lane} Lane
 * @typedef {import("./data.js").Metric} Metric
 * @typedef {{lane: Lane, facets: ReturnType<typeof facetsOf>}} Member
 *
 * @typedef {object} Track
 * @property {string} title
 * @property {Metric} metric
 * @property {Lane[]} lanes
 * @property {number} weight
 * @property {boolean} serial it does one thing at a time, so that full height is always busy
 * @property {Partial<Record<import("./selection.js").Facet, string[]>>} filter what selects it
 * @property {Track[]} children
 * @property {boolean} open
 * @property {boolean} idle none of its threads did work
 */

/**
 * @param {Member[]} members
 * @param {(member: Member) => string} keyOf
 */
function groupMembers(members, keyOf) {
  /** @type {Map<string, Member[]>} */
  const groups = new Map();
  for (const member of members) {
    if (!groups.get(keyOf(member))?.push(member)) groups.set(keyOf(member), [member]);
  }
  return [...groups];
}

/**
 * @param {Metric} metric
 * @param {string} title
 * @param {Member[]} members
 * @param {Track["filter"]} filter
 * @param {Track[]} children
 * @returns {Track}
 */
function makeTrack(metric, title, members, filter, children) {
  return {
    title,
    metric,
    filter,
    children,
    open: false,
    lanes: members.map(({ lane }) => lane),
    weight: members.reduce((sum, { lane }) => sum + lane.weight, 0),
    serial: !children.length,
    idle: members.every(({ facets }) => facets.activity === "idle"),
  };
}

/** @param {Track[]} tracks */
const heaviestTracks = (tracks) =>
  tracks.sort((a, b) => Number(a.idle) - Number(b.idle) || b.weight - a.weight);

/**
 * Programs, their processes and their threads. A level with one member is left out.
 * @param {Metric} metric
 * @param {Member[]} members
 */
function hostTrack(metric, members) {
  const programs = groupMembers(members, ({ facets }) => facets.program).map(([program, all]) => {
    const processes = groupMembers(all, ({ facets }) => facets.process).map(([process, own]) => {
      const threads = groupMembers(own, ({ facets }) => facets.thread).map(([thread, lanes]) =>
        makeTrack(metric, thread, lanes, { thread: [thread] }, []),
      );
      return makeTrack(
        metric,
        process,
        own,
        { process: [process] },
        threads.length > 1 ? heaviestTracks(threads) : [],
      );
    });
    return processes.length === 1
      ? processes[0]
      : makeTrack(
          metric,
          `${program} ×${processes.length}`,
          all,
          { process: [program] },
          heaviestTracks(processes),
        );
  });
  if (programs.length === 1)
    return {
      ...programs[0],
      title: `${metric.title}: ${programs[0].title}`,
      filter: {},
      open: true,
    };
  return { ...makeTrack(metric, metric.title, members, {}, heaviestTracks(programs)), open: true };
}

/**
 * @param {Metric} metric
 * @param {Member[]} members
 */
function deviceTracks(metric, members) {
  return groupMembers(members, ({ lane }) => lane.device ?? "")
    .map(([device, all]) => {
      const streams = groupMembers(all, ({ facets }) => facets.stream);
      const children = streams.map(([stream, own]) =>
        makeTrack(metric, `stream ${own[0].lane.stream}`, own, { stream: [stream] }, []),
      );
      if (children.length === 1)
        return { ...children[0], title: `${children[0].title} on ${device}` };
      return {
        ...makeTrack(
          metric,
          device,
          all,
          { stream: streams.map(([stream]) => stream) },
          heaviestTracks(children),
        ),
        open: true,
        serial: true,
      };
    })
    .sort((a, b) => a.title.localeCompare(b.title, "en", { numeric: true }));
}

/** @param {import("./data.js").Profile} profile */
export function makeTracks(profile) {
  const [hosts, devices] = /** @type {Track[][]} */ ([[], []]);
  for (const metric of profile.duration ? profile.metrics : []) {
    // Its events are those of the CPU's tracks and the waits'.
    if (metric.name === "wall" && profile.metrics.some(isOfWaits)) continue;
    const members = metric.lanes
      .filter((lane) => lane.timed)
      .map((lane) => ({ lane, facets: facetsOf(profile, lane) }));
    if (members.length && members[0].facets.stream) devices.push(...deviceTracks(metric, members));
    else if (members.length) hosts.push(hostTrack(metric, members));
  }
  // Many threads must not push the devices out of sight.
  for (const track of hosts) track.open = !devices.length || track.children.length <= 2;
  return [...hosts, ...devices];
}

/**
 * @param {Float64Array} bins
 * @param {Metric} metric
 * @param {Lane} lane
 * @param {number[]} span
 * @param {Uint8Array | null} counted
 */
function addToBins(bins, metric, lane, [from, to], counted) {
  const { times, weights, nodes } = metric;
  const scale = bins.length / (to - from);
  const stretch = metric.weightNs * scale;
  const longest = lane.heaviest * metric.weightNs;
  const [first, last] = eventsAround(metric, lane, from, to);
  for (let i = first; i < last;) {
    let start = (times[i] - from) * scale;
    let bin = Math.max(Math.floor(start), 0);
    // Most events end in the bin where they start, and need only be added up.
    const safe = start < 0 ? 0 : Math.min(from + (bin + 1) / scale - longest, to);
    if (times[i] < safe || !stretch) {
      let sum = 0;
      do sum += counted ? weights[i] * counted[nodes[i]] : weights[i];
      while (++i < last && times[i] < safe);
      bins[bin] += sum * (stretch || 1);
      continue;
    }
    const end = Math.min(start + weights[i] * stretch, bins.length);
    if (!counted || counted[nodes[i]]) {
      for (start = Math.max(start, 0); start < end; start = ++bin)
        bins[bin] += Math.min(end, bin + 1) - start;
    }
    i++;
  }
}

/**
 * How many things ran at once, on average, in each of `count` equal parts of a span. An event lasts
 * as long as its weight stands for. Where weights are not time, it is the weight in each part.
 * @param {Track} track
 * @param {number[]} span
 * @param {number} count
 * @param {Uint8Array | null} counted by node, or null for every event
 */
export function busyness({ metric, lanes }, span, count, counted) {
  const bins = new Float64Array(count);
  for (const lane of lanes) addToBins(bins, metric, lane, span, counted);
  return bins;
}
