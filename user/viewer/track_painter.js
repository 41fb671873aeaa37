// Draws the tracks, their ruler and the selected span.

import { paintOf } from "./colours.js";
import { beginDrawing } from "./dom.js";
import { memo, whenChanged } from "./memo.js";
import { Fitter } from "./names.js";
import { FACETS, passingLanes } from "./selection.js";
import { stacksThrough } from "./stacks.js";
import { busyness } from "./tracks.js";
import { isOfWaits, stateLayers } from "./waits.js";
import { spellDuration, spellMoment } from "./words.js";

/**
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {import("./timeline.js").TrackRow} TrackRow
 * @typedef {import("./tracks.js").Track} Track
 */

export const RULER = 20;
export const TRACK_HEIGHT = 22;
export const INDENT = 14;
/** An open track with no more children than this is their sum, as they are drawn anyway. */
const SUMMED_LIMIT = 32;

export class TrackPainter {
  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    const { profile } = timeline.viewer;
    this.timeline = timeline;
    this.fitter = new Fitter();
    const cache = () => /** @type {Map<Track, Float64Array>} */ (new Map());
    this.allBins = whenChanged(cache);
    this.matchedBins = whenChanged(cache);
    this.waits = profile.metrics.find(isOfWaits);
    this.layers = (this.waits ? stateLayers(this.waits) : []).map((layer) => ({
      ...layer,
      caches: whenChanged(cache),
    }));
    this.matchedStacks = memo(stacksThrough);
    this.passing = memo(
      (/** @type {string[][]} */ filters) =>
        new Set(profile.metrics.flatMap((metric) => passingLanes(profile, metric, filters))),
    );
  }

  /**
   * @param {Track} track
   * @param {Uint8Array | null} counted
   * @returns {Float64Array}
   */
  binsOf(track, counted, caches = counted ? this.matchedBins : this.allBins) {
    const { span } = this.timeline;
    const width = this.timeline.element.clientWidth - this.timeline.left;
    const cache = caches(span, width, counted);
    // Bins of only a sample or two would show the timer's beat instead of the load.
    const { weightNs } = track.metric;
    const most = weightNs ? (span[1] - span[0]) / (8 * weightNs) : width / 5;
    const count = Math.max(Math.floor(most > 50 ? Math.min(most, width) : width), 1);
    let bins = cache.get(track);
    if (!bins && track.open && track.children.length && track.children.length <= SUMMED_LIMIT) {
      bins = track.children
        .map((child) => this.binsOf(child, counted, caches))
        .reduce((sums, own) => sums.map((sum, i) => sum + own[i]));
    }
    cache.set(track, (bins ??= busyness(track, span, count, counted)));
    return bins;
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { clientWidth: width, clientHeight: height, scrollTop } = this.timeline.element;
    const context = beginDrawing(this.timeline.canvas, width, height);
    const last = Math.min((scrollTop + height - RULER) / TRACK_HEIGHT, this.timeline.rows.length);
    for (let row = Math.max(Math.floor(scrollTop / TRACK_HEIGHT), 0); row < last; row++)
      this.drawTrack(
        context,
        scene,
        this.timeline.rows[row],
        RULER + row * TRACK_HEIGHT - Math.round(scrollTop),
      );
    this.drawRuler(context, width);
    if (scene.state.range.length) this.drawRange(context, scene.state.range, width, height);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Scene} scene
   * @param {TrackRow} row
   * @param {number} y
   */
  drawTrack(context, scene, { track, level }, y) {
    const { theme } = this.timeline.viewer;
    const { left } = this.timeline;
    const passing = this.passing(FACETS.map((facet) => scene.state[facet]));
    const passes = track.lanes.some((lane) => passing.has(lane));
    const x = 12 + INDENT * level;
    const middle = y + TRACK_HEIGHT / 2;
    context.fillStyle = this.timeline.isChosen(track) ? theme.faded : theme.panel;
    context.fillRect(0, y, left, TRACK_HEIGHT);
    context.fillStyle = theme.line;
    context.fillRect(0, y + TRACK_HEIGHT - 1, this.timeline.element.clientWidth, 1);
    context.fillStyle = theme.faint;
    if (track.children.length)
      context.fill(
        new Path2D(track.open ? `M${x} ${middle - 3}h8l-4 5z` : `M${x + 2} ${middle - 5}v8l5 -4z`),
      );
    const { weightNs } = track.metric;
    const amount = weightNs ? spellDuration(track.weight * weightNs) : "";
    const room = context.measureText(amount).width + 8;
    context.fillText(amount, left - room, middle);
    context.fillStyle = passes ? theme.text : theme.faint;
    context.fillText(this.fitter.cut(track.title, left - room - x - 19), x + 13, middle);

    const bins = this.binsOf(track, null);
    const full = weightNs && track.serial ? 1 : Math.max(weightNs && 1, ...bins);
    const search = track.metric === scene.metric && scene.search;
    const { fill } = paintOf(
      track.lanes[0].device === undefined ? "native" : "device",
      "",
      theme.dark,
    );
    context.fillStyle = passes && !search ? fill : theme.line;
    if (track.metric !== this.waits || !passes || search) this.drawBins(context, bins, full, y);
    else {
      for (const { state, counted, caches } of this.layers) {
        context.fillStyle = paintOf("mark", state, theme.dark).fill;
        this.drawBins(context, this.binsOf(track, counted, caches), full, y);
      }
    }
    if (search && passes) {
      context.fillStyle = fill;
      this.drawBins(
        context,
        this.binsOf(track, this.matchedStacks(scene.metric.stacks, search.marked)),
        full,
        y,
      );
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Float64Array} bins
   * @param {number} full the value at full height
   * @param {number} y
   */
  drawBins(context, bins, full, y) {
    const { left } = this.timeline;
    const step = (this.timeline.element.clientWidth - left) / bins.length;
    const heightOf = (/** @type {number} */ i) =>
      Math.ceil(Math.min(bins[i] / full - 1e-9, 1) * (TRACK_HEIGHT - 4));
    for (let i = 0, end = 1; i < bins.length; i = end++) {
      const height = heightOf(i);
      while (end < bins.length && heightOf(end) === height) end++;
      const x = Math.round(i * step);
      if (height > 0)
        context.fillRect(
          left + x,
          y + TRACK_HEIGHT - 1 - height,
          Math.round(end * step) - x,
          height,
        );
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   */
  drawRuler(context, width) {
    const { theme } = this.timeline.viewer;
    const [from, to] = this.timeline.span;
    const least = Math.max(((to - from) * 100) / (width - this.timeline.left), 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
    context.fillStyle = theme.panel;
    context.fillRect(0, 0, width, RULER);
    context.fillStyle = theme.line;
    context.fillRect(0, RULER - 1, width, 1);
    context.fillRect(this.timeline.left - 1, 0, 1, this.timeline.element.clientHeight);
    const first = Math.ceil(from / step);
    for (let tick = 0; tick <= (to - from) / step; tick++) {
      const x = Math.round(this.timeline.xOf((first + tick) * step));
      context.fillStyle = theme.line;
      context.fillRect(x - 1, 4, 1, RULER - 4);
      context.fillStyle = theme.faint;
      context.fillText(spellMoment((first + tick) * step, step), x + 4, RULER / 2);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number[]} range
   * @param {number} width
   * @param {number} height
   */
  drawRange(context, range, width, height) {
    const { theme } = this.timeline.viewer;
    const [start, end] = range.map((time) =>
      Math.round(Math.max(Math.min(this.timeline.xOf(time), width), this.timeline.left)),
    );
    context.fillStyle = theme.page;
    context.globalAlpha = 0.55;
    context.fillRect(this.timeline.left, RULER, start - this.timeline.left, height);
    context.fillRect(end, RULER, width - end, height);
    context.fillStyle = theme.accent;
    context.globalAlpha = 0.15;
    context.fillRect(start, 0, end - start, RULER);
    context.globalAlpha = 1;
    context.fillRect(start, 0, 2, height);
    context.fillRect(Math.max(end - 2, start), 0, 2, height);
  }
}
