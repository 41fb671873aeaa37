// The verdict on the GPU's idle time, which opens the page. It is of the whole profile.

import { byId, make } from "./dom.js";
import { escapePattern } from "./search.js";
import { spellCount, spellDuration, spellShare } from "./words.js";

/**
 * @typedef {object} Cause
 * @property {string} part of a gap, such as "host late"
 * @property {string} mark that part's frame
 * @property {string} text
 * @property {string[]} stack root first, without the mark
 * @property {number} total_ns
 * @property {number} samples that it rests on, or 0 if it was measured
 *
 * @typedef {object} RankTimes
 * @property {string} rank
 * @property {number} compute_ns
 * @property {number} communication_ns
 * @property {number} idle_ns
 * @property {boolean} straggler
 *
 * @typedef {object} Verdict its texts are sentences, or empty
 * @property {string} time
 * @property {string} parts
 * @property {string} stragglers
 * @property {string[]} remarks
 * @property {number} kept_ns the idle time that the causes are shares of
 * @property {Cause[]} causes
 * @property {RankTimes[]} ranks
 */

/** The graph needs the room. */
const SHOWN_CAUSES = 3;

/**
 * A cause names a layer without the number that its frames have, and every layer has a `forward`.
 * @param {Cause} cause
 */
function makeFilters({ mark, stack }) {
  const layer = stack.filter((name) => name.startsWith("nn.Module: ")).pop();
  const last = stack.slice(-1).filter((name) => name !== layer);
  const filters = [mark, ...last].map((name) => `=${name}`);
  return layer ? [...filters, `^${escapePattern(layer)}(_\\d+)?$`] : filters;
}

/**
 * @param {import("./scene.js").Viewer} viewer
 * @param {Cause} cause
 * @param {number} whole
 */
function makeCause({ store }, cause, whole) {
  const button = make(
    "button",
    "cause",
    make("b", "", spellShare(cause.total_ns, whole)),
    make("span", "", spellDuration(cause.total_ns)),
    make("span", "faint", cause.part),
    make("span", "name", cause.text),
    make(
      "span",
      "faint",
      cause.samples ? `${spellCount(cause.samples)} sample${cause.samples > 1 ? "s" : ""}` : "",
    ),
  );
  button.title = "Show its idle time";
  const focus = makeFilters(cause);
  button.addEventListener("click", () =>
    store.set({ metric: "gpu-idle", focus, zoom: "", callers: "", part: [], stream: [] }),
  );
  return button;
}

/** @param {RankTimes} rank */
function makeRankRow({ rank, compute_ns, communication_ns, idle_ns, straggler }) {
  const whole = compute_ns + communication_ns + idle_ns;
  return make(
    "tr",
    straggler ? "straggler" : "",
    make("td", "", rank),
    ...[compute_ns, communication_ns, idle_ns].map((ns) =>
      make("td", "", `${spellDuration(ns)} `, make("span", "faint", spellShare(ns, whole))),
    ),
    make("td", "", straggler ? "straggler" : ""),
  );
}

/** @param {RankTimes[]} ranks */
function makeRankTable(ranks) {
  const heads = ["Rank", "Compute", "Communication", "Idle", ""];
  const table = make("table", "", make("tr", "", ...heads.map((text) => make("th", "", text))));
  // Only a few rows are in sight, so those that matter come first.
  for (const rank of [...ranks].sort((a, b) => Number(b.straggler) - Number(a.straggler)))
    table.append(makeRankRow(rank));
  return table;
}

/** @param {import("./scene.js").Viewer} viewer */
export function drawVerdict(viewer) {
  const { verdict } = viewer.profile;
  if (!verdict) return;
  byId("verdict").hidden = false;
  byId("verdict-line").append(
    make("b", "", verdict.time),
    ` ${verdict.parts} `,
    make("b", "straggler", verdict.stragglers),
  );
  byId("causes").append(
    ...verdict.causes
      .slice(0, SHOWN_CAUSES)
      .map((cause) => makeCause(viewer, cause, verdict.kept_ns)),
    ...verdict.remarks.map((text) => make("p", "", text)),
  );
  byId("ranks").hidden = !verdict.ranks.length;
  byId("ranks").append(makeRankTable(verdict.ranks));
}
