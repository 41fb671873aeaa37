// The panel of tracks: where each lies, and selecting a track or a span of time.

import { hideTip, showTip } from "./details.js";
import { byId, followDrag, make, moveSpan, wheelMove } from "./dom.js";
import { whenChanged } from "./memo.js";
import { FACETS, eventsAround } from "./selection.js";
import { toggled } from "./state.js";
import { INDENT, RULER, TRACK_HEIGHT, TrackPainter } from "./track_painter.js";
import { makeTracks } from "./tracks.js";
import { isOfWaits } from "./waits.js";
import { spellMoment, spellWeight } from "./words.js";

/**
 * @typedef {import("./tracks.js").Track} Track
 * @typedef {import("./scene.js").Scene} Scene
 * @typedef {{track: Track, level: number}} TrackRow
 */

/** How near to an end of the selection a drag takes hold of it, in pixels. */
const GRIP = 5;
const MANY_EVENTS = 100000;
const PAUSE_MS = 200;

export class Timeline {
  /** @param {import("./scene.js").Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.element = byId("tracks");
    this.canvas = make("canvas", "");
    this.sheet = make("div", "sheet", this.canvas);
    this.tracks = makeTracks(viewer.profile);
    this.rows = this.openRows();
    this.bounds = { whole: viewer.profile.duration, least: 100 };
    this.gestures = 0;
    /** The timer that drawing waits for, or 0. */
    this.pause = 0;
    this.pauseForTyping = whenChanged(() => this.beginPause());
    this.listRows = whenChanged(() => (this.rows = this.openRows()));
    this.painter = new TrackPainter(this);
    this.drawChanges = whenChanged(() => this.painter.draw(viewer.scene()));
    this.element.hidden = !this.tracks.length;
    this.element.append(this.sheet);
    this.listen();
  }

  openRows() {
    /** @type {(track: Track, level: number) => TrackRow[]} */
    const rowsOf = (track, level) => [
      { track, level },
      ...(track.open ? track.children : [])
        .filter((child) => !(child.idle && this.viewer.store.state.activity.includes("active")))
        .flatMap((child) => rowsOf(child, level + 1)),
    ];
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
    return this.left + ((time - from) / (to - from)) * (this.element.clientWidth - this.left);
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
    return this.viewer.store.state.range.findIndex(
      (time) => Math.abs(this.xOf(time) - offsetX) < GRIP,
    );
  }

  listen() {
    const {
      canvas,
      viewer: { store, redraw },
    } = this;
    this.element.addEventListener("scroll", redraw);
    canvas.addEventListener("pointerleave", hideTip);
    canvas.addEventListener("pointermove", (event) => this.point(event));
    canvas.addEventListener("pointerdown", (press) => {
      if (press.offsetX < this.left)
        followDrag(
          press,
          () => {},
          () => this.pressTitle(press),
        );
      else this.select(press);
    });
    canvas.addEventListener(
      "wheel",
      (event) => {
        const move = wheelMove(
          event,
          Math.max(event.offsetX - this.left, 0),
          canvas.clientWidth - this.left,
        );
        if (move) {
          event.preventDefault();
          store.set(
            { window: moveSpan(store.state.window, this.bounds, move).map(Math.round) },
            "window",
          );
        }
      },
      { passive: false },
    );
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
    followDrag(
      press,
      (event) => {
        const time = this.timeAt(event);
        // A range leaves out its end, so one that reaches the recording's end must pass it.
        const end = Math.max(anchor, time);
        if (time !== anchor)
          store.set(
            { range: [Math.min(anchor, time), end + Number(end === this.bounds.whole)] },
            gesture,
          );
      },
      () => {
        if (grip < 0 && (anchor < range[0] || anchor > range[1])) store.clear(["range"]);
      },
    );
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
    if (!row) return;
    const { track } = row;
    if (track.children.length && press.offsetX < 24 + INDENT * row.level) {
      track.open = !track.open;
      this.rows = this.openRows();
      return redraw();
    }
    const adds = press.ctrlKey || press.metaKey || press.shiftKey;
    const inWall = scene().metric.name === "wall" && track.lanes[0].device === undefined;
    const switches = track.metric !== scene().metric && !inWall;
    const drops = this.isChosen(track) && !switches;
    const filters = FACETS.slice(FACETS.indexOf("process")).map((facet) => {
      const values = track.filter[facet] ?? [];
      return [facet, adds ? values.reduce(toggled, store.state[facet]) : drops ? [] : values];
    });
    store.set({
      ...Object.fromEntries(filters),
      ...(switches && { metric: track.metric.name, zoom: "", callers: "", part: [] }),
    });
  }

  /** @param {PointerEvent} event */
  point(event) {
    const track = this.rowAt(event)?.track;
    const onTitle = event.offsetX < this.left;
    this.canvas.style.cursor = onTitle ? "pointer" : this.gripAt(event) < 0 ? "text" : "ew-resize";
    if (!track || event.buttons) return hideTip();
    const { metric } = track;
    if (onTitle) {
      return showTip(
        event,
        make("div", "name", track.title),
        make(
          "div",
          "figures",
          `${spellWeight(track.weight, metric)}. Click to see it alone; Ctrl+click adds it.`,
        ),
      );
    }
    const [from, to] = this.span;
    const time = this.timeAt(event);
    const bins = this.painter.binsOf(track, null);
    const level =
      bins[Math.min(Math.floor(((time - from) / (to - from)) * bins.length), bins.length - 1)];
    const [one, many] = isOfWaits(metric)
      ? ["waiting", "of one thread waiting"]
      : ["busy", "of one CPU"];
    const amount = !metric.weightNs
      ? spellWeight(level, metric)
      : `${Math.round(100 * level)}% ${track.serial ? one : many}`;
    showTip(
      event,
      make("div", "name", this.eventAt(track, time) ?? track.title),
      make("div", "figures", `${amount} at ${spellMoment(time, (to - from) / 1000)}`),
    );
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
        if (metric.times[i] + metric.weights[i] * metric.weightNs <= time) continue;
        const { labels, parents } = metric.stacks;
        const node = metric.nodes[i];
        const where = isOfWaits(metric) ? ` in ${metric.names[labels[parents[node]]]}` : "";
        return `${spellWeight(metric.weights[i], metric)}: ${metric.names[labels[node]]}${where}`;
      }
    }
    return null;
  }

  /** @param {Scene} scene */
  draw({ state, metric, search }) {
    const { hidden, clientWidth, clientHeight, scrollTop } = this.element;
    if (hidden) return;
    this.listRows(state.activity);
    this.pauseForTyping(search?.marked);
    if (this.pause) return;
    const place = [clientWidth, clientHeight, scrollTop, devicePixelRatio, this.rows.length];
    const choices = [state.range, state.window, ...FACETS.map((facet) => state[facet])];
    this.drawChanges(place, choices, this.viewer.theme, metric, search?.marked);
  }

  /** Finding when a search's matches ran reads every event, which must not hold up typing. */
  beginPause() {
    const { metric, search } = this.viewer.scene();
    clearTimeout(this.pause);
    this.pause = 0;
    if (!search || metric.times.length < MANY_EVENTS) return;
    this.pause = setTimeout(() => {
      this.pause = 0;
      this.viewer.redraw();
    }, PAUSE_MS);
  }
}
