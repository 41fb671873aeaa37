// Unpacks the profile that user/formats/html*.c put in the page. html_part.h gives the encoding.

/**
 * @typedef {object} Thread
 * @property {string} name
 * @property {number} tid 0 if it is not known
 * @property {string} process its process's name
 * @property {number} pid
 * @property {string} [host] given only if there are several
 * @property {string} [rank]
 * @property {boolean} [idle] it did next to no work; given only in a profile with waits
 * @property {string} [container]
 *
 * @typedef {object} Lane a run of events that share a thread and a stream, in time order
 * @property {number} thread an index
 * @property {string} [device]
 * @property {number} [stream]
 * @property {boolean} timed
 * @property {number} count
 * @property {number} start the index of its first event
 * @property {number} weight of all its events
 * @property {number} heaviest of one
 *
 * @typedef {object} Fact a figure in the header
 * @property {string} value
 * @property {string} text
 * @property {boolean} [warning]
 *
 * @typedef {object} Heading
 * @property {string} title
 * @property {string[]} commands
 * @property {Fact[]} facts
 * @property {string[]} caveats
 * @property {[string, string][]} about
 * @property {number} duration in nanoseconds
 * @property {string} metric the one to show first
 * @property {boolean} reverse
 * @property {Thread[]} threads
 * @property {import("./verdict.js").Verdict} [verdict]
 * @property {import("./comparison.js").Comparison} [comparison]
 *
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} title
 * @property {string} unit "nanoseconds", "bytes", or a plural such as "samples"
 * @property {number} weightNs the time that a weight of 1 stands for, or 0 if it is not time
 * @property {string[]} names by label; label 0 is the root's
 * @property {string[]} modules by label
 * @property {string[]} kinds by label
 * @property {Lane[]} lanes
 * @property {import("./stacks.js").Stacks} stacks
 * @property {Float64Array} times by event: nanoseconds from the start
 * @property {Int32Array} nodes by event
 * @property {Float64Array} weights by event
 *
 * @typedef {Heading & {metrics: Metric[]}} Profile
 */

import { makeStacks } from "./stacks.js";

/** @param {string} text */
function decodeBase64(text) {
  if ("fromBase64" in Uint8Array)
    return /** @type {(text: string) => BufferSource} */ (Uint8Array.fromBase64)(text);
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

/**
 * Returns a part's JSON, and the bytes of its columns.
 * @param {Element} element
 */
async function unpack(element) {
  const inflater = new DecompressionStream("deflate");
  const writer = inflater.writable.getWriter();
  // The reading side reports any failure.
  writer
    .write(decodeBase64(element.textContent))
    .then(() => writer.close())
    .catch(() => {});
  const bytes = new Uint8Array(await new Response(inflater.readable).arrayBuffer());
  const end = bytes.indexOf(0);
  return {
    head: JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))),
    columns: { bytes, at: end + 1 },
  };
}

/**
 * @param {{bytes: Uint8Array, at: number}} columns
 * @param {number} count
 */
function readColumn(columns, count) {
  const values = new Float64Array(count);
  const planes = columns.bytes[columns.at++];
  for (let plane = 0; plane < planes; plane++, columns.at += count) {
    const bytes = columns.bytes.subarray(columns.at, columns.at + count);
    const scale = 256 ** plane;
    for (let i = 0; i < count; i++) values[i] += bytes[i] * scale;
  }
  return values;
}

/**
 * Returns the tree, and the nodes that events end at. Node 0 is the root, which is not stored.
 * @param {{bytes: Uint8Array, at: number}} columns
 * @param {number} count
 */
function readTree(columns, count) {
  const labels = new Int32Array(count + 1);
  labels.set(readColumn(columns, count), 1);
  const steps = readColumn(columns, count);
  const parents = new Int32Array(count + 1);
  const ends = new Int32Array(count);
  for (let node = 1, found = 0; node <= count; node++) {
    let parent = node - 1;
    for (let rise = steps[node - 1] >> 1; rise > 0; rise--) parent = parents[parent];
    parents[node] = parent;
    if (steps[node - 1] & 1) ends[found++] = node;
  }
  return { stacks: makeStacks(labels, parents), ends };
}

/**
 * Turns a lane's stored numbers into times, nodes and weights, and sums them up.
 * @param {Metric & {tickNs: number, divisor: number}} metric
 * @param {Lane} lane
 * @param {Int32Array} ends
 */
function readLane({ times, nodes, weights, tickNs, divisor }, lane, ends) {
  let [ticks, weight, heaviest] = [0, 0, 0];
  for (let i = lane.start, end = i + lane.count; i < end; i++) {
    times[i] = (ticks += times[i]) * tickNs;
    nodes[i] = ends[nodes[i]];
    weight += weights[i] /= divisor;
    heaviest = weights[i] > heaviest ? weights[i] : heaviest;
  }
  Object.assign(lane, { weight, heaviest });
}

/**
 * @param {Awaited<ReturnType<typeof unpack>>} part
 * @returns {Metric}
 */
function readMetric({ head, columns }) {
  const { stacks, ends } = readTree(columns, head.nodeCount);
  const [times, places, weights] = [0, 1, 2].map(() => readColumn(columns, head.eventCount));
  const metric = { ...head, stacks, times, nodes: new Int32Array(places), weights };
  let start = 0;
  for (const lane of head.lanes) {
    lane.start = start;
    start += lane.count;
    readLane(metric, lane, ends);
  }
  return metric;
}

/** @returns {Promise<Profile>} */
export async function loadProfile() {
  const parts = await Promise.all([...document.querySelectorAll("script.part")].map(unpack));
  // The heading comes last, so a page that was cut between parts does not pass for whole.
  const [heading, metrics] = [parts[parts.length - 1], parts.slice(0, -1)];
  if (!heading?.head.facts) throw new Error("its last part is missing");
  return { ...heading.head, metrics: metrics.map(readMetric) };
}

/**
 * The index of a lane's first event at or after `time`.
 * @param {Metric} metric
 * @param {Lane} lane
 * @param {number} time
 */
export function firstEventFrom({ times }, lane, time) {
  let low = lane.start;
  for (let high = lane.start + lane.count; low < high;) {
    const middle = (low + high) >>> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}
