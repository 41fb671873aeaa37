// Draws the tracks under a ruler, and lets the reader select a span of time or a track.

import { paintOf } from "./colours.js";
import { hideTip, showTip } from "./details.js";
import { beginDrawing, byId, followDrag, make, moveSpan, wheelMove } from "./dom.js";
import { memo, whenChanged } from "./memo.js";
import { Fitter } from "./names.js";
import { FACETS, passingLanes } from "./selection.js";
import { stacksThrough } from "./stacks.js";
import { toggled } from "./state.js";
import { busyness, eventsAround, makeTracks } from "./tracks.js";
import { spellDuration, spellMoment, spellWeight } from "./words.js";

/**
 * @typedef {import("./tracks.js").Track} Track
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {{track: Track, level: number}} TrackRow
 */

const RULER = 20;
const TRACK_HEIGHT = 22;
const INDENT = 14;
const GRIP = 5;
/** An open track with no more children than this is their sum, as they are drawn anyway. */
const SUMMED_LIMIT = 32;

export class Timeline {
  /** @param {import("./scene.js").Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.element = byId("tracks");
    this.canvas = make("canvas", "");
    this.sheet = make("div", "sheet", this.canvas);
    this.fitter = new Fitter();
    this.tracks = makeTracks(viewer.profile);
    this.rows = this.openRows();
    this.bounds = { whole: viewer.profile.duration, least: 100 };
    this.gestures = 0;
    const cache = () => /** @type {Map<Track, Float64Array>} */ (new Map());
    this.allBins = whenChanged(cache);
    this.matchedBins = whenChanged(cache);
    this.drawChanges = whenChanged(() => this.drawAll(viewer.scene()));
    this.matchedStacks = memo(stacksThrough);
    this.passing = memo((/** @type {string[][]} */ filters) => new Set(viewer.profile.metrics.flatMap(
      (metric) => passingLanes(viewer.profile, metric, filters))));
    this.element.hidden = !this.tracks.length;
    this.element.append(this.sheet);
    this.listen();
  }

  openRows() {
    /** @type {(track: Track, level: number) => TrackRow[]} */
    const rowsOf = (track, level) => [{ track, level },
      ...track.open ? track.children.flatMap((child) => rowsOf(child, level + 1)) : []];
    const rows = this.tracks.flatMap((track) => rowsOf(track, 0));
    this.sheet.style.height = `${RULER + rows.length * TRACK_HEIGHT}px`;
    return rows;
  }

  /** Where the titles end and time begins. */
  get left() {
    return Math.min(250, Math.round(this.element.clientWidth / 3));
  }

  get span() {
    const { window } = this.viewer.store.state;
    return window.length ? window : [0, this.bounds.whole];
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    const [from, to] = this.span;
    const x = event.clientX - this.canvas.getBoundingClientRect().left - this.left;
    const fraction = x / (this.element.clientWidth - this.left);
    return Math.round(from + (to - from) * Math.max(Math.min(fraction, 1), 0));
  }

  /** @param {number} time */
  xOf(time) {
    const [from, to] = this.span;
    return this.left + (time - from) / (to - from) * (this.element.clientWidth - this.left);
  }

  /**
   * @param {MouseEvent} event
   * @returns {TrackRow | undefined}
   */
  rowAt({ offsetY }) {
    const row = Math.floor((offsetY - RULER + this.element.scrollTop) / TRACK_HEIGHT);
    return offsetY < RULER ? undefined : this.rows[row];
  }

  /**
   * Which end of the selection the pointer is on, or -1.
   * @param {MouseEvent} event
   */
  gripAt({ offsetX }) {
    return this.viewer.store.state.range.findIndex((time) => Math.abs(this.xOf(time) - offsetX) < GRIP);
  }

  listen() {
    const { canvas, viewer: { store, redraw } } = this;
    this.element.addEventListener("scroll", redraw);
    canvas.addEventListener("pointerleave", hideTip);
    canvas.addEventListener("pointermove", (event) => this.point(event));
    canvas.addEventListener("pointerdown", (press) => {
      if (press.offsetX < this.left)
        followDrag(press, () => {}, () => this.pressTitle(press));
      else
        this.select(press);
    });
    canvas.addEventListener("wheel", (event) => {
      const move = wheelMove(event, Math.max(event.offsetX - this.left, 0), canvas.clientWidth - this.left);
      if (move) {
        event.preventDefault();
        store.set({ window: moveSpan(store.state.window, this.bounds, move).map(Math.round) }, "window");
      }
    }, { passive: false });
  }

  /**
   * A drag makes a selection or moves one of its ends, and a click outside it clears it.
   * @param {PointerEvent} press
   */
  select(press) {
    const { store } = this.viewer;
    const { range } = store.state;
    const grip = this.gripAt(press);
    const anchor = grip < 0 ? this.timeAt(press) : range[1 - grip];
    const gesture = `select ${this.gestures++}`;
    followDrag(press, (event) => {
      const time = this.timeAt(event);
      // A range leaves out its end, so one that reaches the recording's end must pass it.
      const end = Math.max(anchor, time);
      if (time !== anchor)
        store.set({ range: [Math.min(anchor, time), end + Number(end === this.bounds.whole)] }, gesture);
    }, () => {
      if (grip < 0 && (anchor < range[0] || anchor > range[1]))
        store.clear(["range"]);
    });
  }

  /** @param {Track} track */
  isChosen({ filter }) {
    const { state } = this.viewer.store;
    return FACETS.some((facet) => filter[facet]?.every((value) => state[facet].includes(value)));
  }

  /** @param {PointerEvent} press */
  pressTitle(press) {
    const { store, redraw, scene } = this.viewer;
    const row = this.rowAt(press);
    if (!row)
      return;
    const { track } = row;
    if (track.children.length && press.offsetX < 24 + INDENT * row.level) {
      track.open = !track.open;
      this.rows = this.openRows();
      return redraw();
    }
    const adds = press.ctrlKey || press.metaKey || press.shiftKey;
    const switches = track.metric !== scene().metric;
    const drops = this.isChosen(track) && !switches;
    const filters = FACETS.filter((facet) => facet !== "container").map((facet) => {
      const values = track.filter[facet] ?? [];
      return [facet, adds ? values.reduce(toggled, store.state[facet]) : drops ? [] : values];
    });
    store.set({ ...Object.fromEntries(filters),
      ...switches && { metric: track.metric.name, zoom: "", callers: "", part: [] } });
  }

  /** @param {PointerEvent} event */
  point(event) {
    const track = this.rowAt(event)?.track;
    const onTitle = event.offsetX < this.left;
    this.canvas.style.cursor = onTitle ? "pointer" : this.gripAt(event) < 0 ? "text" : "ew-resize";
    if (!track || event.buttons)
      return hideTip();
    const { metric } = track;
    if (onTitle) {
      return showTip(event, make("div", "name", track.title), make("div", "figures",
        `${spellWeight(track.weight, metric)}. Click to see it alone; Ctrl+click adds it.`));
    }
    const [from, to] = this.span;
    const time = this.timeAt(event);
    const bins = this.binsOf(track, null);
    const level = bins[Math.min(Math.floor((time - from) / (to - from) * bins.length), bins.length - 1)];
    const amount = !metric.weightNs ? spellWeight(level, metric) :
      `${Math.round(100 * level)}% ${track.serial ? "busy" : "of one CPU"}`;
    showTip(event, make("div", "name", this.eventAt(track, time) ?? track.title),
      make("div", "figures", `${amount} at ${spellMoment(time, (to - from) / 1000)}`));
  }

  /**
   * Describes what a thread or stream was doing.
   * @param {Track} track
   * @param {number} time
   */
  eventAt({ metric, lanes, children }, time) {
    for (const lane of children.length ? [] : lanes) {
      const [first, last] = eventsAround(metric, lane, time, time + 1);
      for (let i = last - 1; i >= first; i--) {
        const name = metric.names[metric.stacks.labels[metric.nodes[i]]];
        if (metric.times[i] + metric.weights[i] * metric.weightNs > time)
          return `${spellWeight(metric.weights[i], metric)}: ${name}`;
      }
    }
    return null;
  }

  /**
   * @param {Track} track
   * @param {Uint8Array | null} counted
   * @returns {Float64Array}
   */
  binsOf(track, counted) {
    const { span } = this;
    const width = this.element.clientWidth - this.left;
    const cache = (counted ? this.matchedBins : this.allBins)(span, width, counted);
    // Bins of only a sample or two would show the timer's beat instead of the load.
    const most = (span[1] - span[0]) / (8 * track.metric.weightNs);
    const count = Math.max(Math.floor(most > 50 ? Math.min(most, width) : width), 1);
    let bins = cache.get(track);
    if (!bins && track.open && track.children.length && track.children.length <= SUMMED_LIMIT) {
      bins = track.children.map((child) => this.binsOf(child, counted))
        .reduce((sums, own) => sums.map((sum, i) => sum + own[i]));
    }
    cache.set(track, bins ??= busyness(track, span, count, counted));
    return bins;
  }

  /** @param {Scene} scene */
  draw({ state, metric, search }) {
    const { hidden, clientWidth, clientHeight, scrollTop } = this.element;
    if (!hidden) {
      this.drawChanges(clientWidth, clientHeight, scrollTop, devicePixelRatio, this.viewer.theme,
        this.rows.length, metric, search?.marked, state.range, state.window,
        FACETS.map((facet) => state[facet]));
    }
  }

  /** @param {Scene} scene */
  drawAll(scene) {
    const { clientWidth: width, clientHeight: height, scrollTop } = this.element;
    const context = beginDrawing(this.canvas, width, height);
    const last = Math.min((scrollTop + height - RULER) / TRACK_HEIGHT, this.rows.length);
    for (let row = Math.max(Math.floor(scrollTop / TRACK_HEIGHT), 0); row < last; row++)
      this.drawTrack(context, scene, this.rows[row], RULER + row * TRACK_HEIGHT - Math.round(scrollTop));
    this.drawRuler(context, width);
    if (scene.state.range.length)
      this.drawRange(context, scene.state.range, width, height);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Scene} scene
   * @param {TrackRow} row
   * @param {number} y
   */
  drawTrack(context, scene, { track, level }, y) {
    const { theme } = this.viewer;
    const { left } = this;
    const passing = this.passing(FACETS.map((facet) => scene.state[facet]));
    const passes = track.lanes.some((lane) => passing.has(lane));
    const x = 12 + INDENT * level;
    const middle = y + TRACK_HEIGHT / 2;
    context.fillStyle = this.isChosen(track) ? theme.faded : theme.panel;
    context.fillRect(0, y, left, TRACK_HEIGHT);
    context.fillStyle = theme.line;
    context.fillRect(0, y + TRACK_HEIGHT - 1, this.element.clientWidth, 1);
    context.fillStyle = theme.faint;
    if (track.children.length)
      context.fill(new Path2D(track.open ? `M${x} ${middle - 3}h8l-4 5z` : `M${x + 2} ${middle - 5}v8l5 -4z`));
    const { weightNs } = track.metric;
    const amount = weightNs ? spellDuration(track.weight * weightNs) : "";
    const room = context.measureText(amount).width + 8;
    context.fillText(amount, left - room, middle);
    context.fillStyle = passes ? theme.text : theme.faint;
    context.fillText(this.fitter.cut(track.title, left - room - x - 19), x + 13, middle);

    const bins = this.binsOf(track, null);
    const full = weightNs && track.serial ? 1 : Math.max(weightNs && 1, ...bins);
    const search = track.metric === scene.metric && scene.search;
    const { fill } = paintOf(track.lanes[0].device === undefined ? "native" : "device", "", theme.dark);
    context.fillStyle = passes && !search ? fill : theme.line;
    this.drawBins(context, bins, full, y);
    if (search && passes) {
      context.fillStyle = fill;
      this.drawBins(context, this.binsOf(track, this.matchedStacks(scene.metric.stacks, search.marked)), full, y);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Float64Array} bins
   * @param {number} full the value at full height
   * @param {number} y
   */
  drawBins(context, bins, full, y) {
    const { left } = this;
    const step = (this.element.clientWidth - left) / bins.length;
    const heightOf = (/** @type {number} */ i) =>
      Math.ceil(Math.min(bins[i] / full - 1e-9, 1) * (TRACK_HEIGHT - 4));
    for (let i = 0, end = 1; i < bins.length; i = end++) {
      const height = heightOf(i);
      while (end < bins.length && heightOf(end) === height)
        end++;
      const x = Math.round(i * step);
      if (height > 0)
        context.fillRect(left + x, y + TRACK_HEIGHT - 1 - height, Math.round(end * step) - x, height);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   */
  drawRuler(context, width) {
    const { theme } = this.viewer;
    const [from, to] = this.span;
    const least = Math.max((to - from) * 100 / (width - this.left), 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
    context.fillStyle = theme.panel;
    context.fillRect(0, 0, width, RULER);
    context.fillStyle = theme.line;
    context.fillRect(0, RULER - 1, width, 1);
    context.fillRect(this.left - 1, 0, 1, this.element.clientHeight);
    const first = Math.ceil(from / step);
    for (let tick = 0; tick <= (to - from) / step; tick++) {
      const x = Math.round(this.xOf((first + tick) * step));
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
    const { theme } = this.viewer;
    const [start, end] = range.map((time) => Math.round(Math.max(Math.min(this.xOf(time), width), this.left)));
    context.fillStyle = theme.page;
    context.globalAlpha = 0.65;
    context.fillRect(this.left, RULER, start - this.left, height);
    context.fillRect(end, RULER, width - end, height);
    context.fillStyle = theme.accent;
    context.globalAlpha = 0.15;
    context.fillRect(start, 0, end - start, RULER);
    context.globalAlpha = 1;
    context.fillRect(start, 0, 2, height);
    context.fillRect(Math.max(end - 2, start), 0, 2, height);
  }
}
