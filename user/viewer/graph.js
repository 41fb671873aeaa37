// A flame graph on a canvas that is only as tall as its window, however deep the stacks are.

import { paintOf, paintOfChange } from "./colours.js";
import { bothSides, comparedWeight } from "./comparison.js";
import { hideTip, showMenu, showTip, describe } from "./details.js";
import { beginDrawing, followDrag, make, moveSpan, wheelMove } from "./dom.js";
import { Layout } from "./layout.js";
import { memo } from "./memo.js";
import { Fitter } from "./names.js";
import { followPath, spellPath } from "./scene.js";

/**
 * @typedef {import("./frames.js").Frame} Frame
 * @typedef {import("./layout.js").Box} Box
 * @typedef {import("./scene.js").Scene} Scene
 */

const ROW_HEIGHT = 19;
export const PART_BOUNDS = { whole: 1, least: 1e-9 };

/**
 * Whether a match lies at or below a frame. Only a walk to callees can tell without walking.
 * @param {Frame} frame
 * @param {NonNullable<Scene["search"]>} search
 */
function holdsMatch({ walk, nodes, label }, search) {
  if (search.marked[label] || walk.kind !== "callees")
    return Boolean(search.marked[label]);
  for (let i = 0; i < nodes.length; i++) {
    let low = 0;
    for (let high = search.nodes.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (search.nodes[middle] < nodes[i])
        low = middle + 1;
      else
        high = middle;
    }
    if (search.nodes[low] < nodes[i] + walk.stacks.sizes[nodes[i]])
      return true;
  }
  return false;
}

export class Graph {
  /**
   * @param {import("./scene.js").Viewer} viewer
   * @param {HTMLElement} element it scrolls
   * @param {"zoom" | "callers"} key where the state keeps its zoom
   */
  constructor(viewer, element, key) {
    this.viewer = viewer;
    this.element = element;
    this.key = key;
    this.canvas = make("canvas", "");
    this.sheet = make("div", "sheet", this.canvas);
    this.fitter = new Fitter();
    this.upward = false;
    /** @type {Layout | null} */
    this.layout = null;
    /** @type {Frame | null} */
    this.hovered = null;
    this.layOut = memo((/** @type {Frame} */ zoomed, /** @type {number[]} */ part,
      /** @type {number} */ width) => new Layout(zoomed, part, width));
    this.follow = memo(followPath);
    this.paints = memo((/** @type {unknown[]} */ ...inputs) => inputs &&
      /** @type {Map<number | Frame, import("./colours.js").Paint>} */ (new Map()));
    this.showZoomed = memo((/** @type {unknown[]} */ ...inputs) => inputs && this.scrollToZoomed());
    element.append(this.sheet);
    this.listen();
  }

  listen() {
    const { canvas, viewer } = this;
    this.element.addEventListener("scroll", viewer.redraw);
    canvas.addEventListener("pointermove", (event) => this.point(event.buttons ? null : event));
    canvas.addEventListener("pointerleave", () => this.point(null));
    canvas.addEventListener("pointerdown", (press) => {
      const { part } = viewer.store.state;
      const top = this.element.scrollTop;
      followDrag(press, (event) => {
        const shift = (press.clientX - event.clientX) / canvas.clientWidth;
        this.element.scrollTop = top + press.clientY - event.clientY;
        if (part.length && this.key === "zoom")
          viewer.store.set({ part: moveSpan(part, PART_BOUNDS, { shift }) }, "pan");
      }, () => {
        const frame = this.boxAt(press)?.frame;
        viewer.subject = frame ? { label: frame.label, frame } : null;
        if (frame)
          this.zoomTo(frame);
        viewer.redraw();
      });
    });
    canvas.addEventListener("contextmenu", (event) => {
      const frame = this.boxAt(event)?.frame;
      if (frame?.label)
        showMenu(viewer, event, { label: frame.label, frame });
    });
    canvas.addEventListener("wheel", (event) => {
      const move = wheelMove(event, event.offsetX, canvas.clientWidth);
      this.point(null);
      if (move && this.key === "zoom") {
        event.preventDefault();
        viewer.store.set({ part: moveSpan(viewer.store.state.part, PART_BOUNDS, move) }, "pan");
      }
    }, { passive: false });
  }

  /** @param {Frame} frame */
  zoomTo(frame) {
    this.point(null);
    this.viewer.store.set({ [this.key]: spellPath(this.viewer.scene().metric, frame),
      ...(this.key === "zoom" && { part: [] }) });
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const y = this.upward ? this.canvas.clientHeight - event.offsetY : event.offsetY;
    return this.layout?.boxAt(Math.floor((y + this.scrolled) / ROW_HEIGHT), event.offsetX);
  }

  /** @param {PointerEvent | null} event */
  point(event) {
    const box = event && this.boxAt(event);
    const frame = box?.frame ?? null;
    this.canvas.style.cursor = frame ? "pointer" : "";
    if (event && frame) {
      const others = (box?.crowd?.length ?? 1) - 1;
      showTip(event, ...describe(this.viewer, { label: frame.label, frame }),
        others ? make("div", "faint", `and ${others} more too narrow to draw`) : "");
    } else {
      hideTip();
    }
    if (frame !== this.hovered)
      this.viewer.redraw();
    this.hovered = frame;
  }

  /** The distance from the root's edge to the window's. */
  get scrolled() {
    const { scrollHeight, clientHeight, scrollTop } = this.element;
    return Math.round(this.upward ? scrollHeight - clientHeight - scrollTop : scrollTop);
  }

  set scrolled(distance) {
    const { scrollHeight, clientHeight } = this.element;
    this.element.scrollTop = this.upward ? scrollHeight - clientHeight - distance : distance;
  }

  /** @param {number} row */
  reveal(row) {
    const end = (row + 2) * ROW_HEIGHT - this.element.clientHeight;
    this.scrolled = Math.min(Math.max(this.scrolled, end), (row - 1) * ROW_HEIGHT);
  }

  /** Leaves the zoomed frame where it is, unless that would hide it or most of its callees. */
  scrollToZoomed() {
    const top = (this.layout?.zoomed.depth ?? 0) * ROW_HEIGHT;
    if (top < this.scrolled || top > this.scrolled + this.element.clientHeight / 2)
      this.scrolled = top - 3 * ROW_HEIGHT;
  }

  /**
   * @param {Scene} scene
   * @param {Frame} root
   * @param {boolean} upward
   */
  draw(scene, root, upward) {
    const { clientWidth: width, clientHeight: height } = this.element;
    const zoomed = this.follow(scene.metric, root, scene.state[this.key]);
    const layout = this.layOut(zoomed, this.key === "zoom" ? scene.state.part : [], width);
    const { scrolled } = this;
    this.layout = layout;
    this.upward = upward;
    layout.extend(Math.max(scrolled / ROW_HEIGHT, zoomed.depth) + 2 * height / ROW_HEIGHT);
    const tall = `${Math.max(layout.rows.length * ROW_HEIGHT + 8, height)}px`;
    if (tall !== this.sheet.style.height || upward) {
      this.sheet.style.height = tall;
      this.scrolled = scrolled;
    }
    this.showZoomed(scene.state[this.key], scene.view, scene.label, upward, scene.stacks);
    const context = beginDrawing(this.canvas, width, height);
    const offset = this.scrolled;
    const last = Math.min((offset + height) / ROW_HEIGHT, layout.rows.length);
    for (let row = Math.max(Math.floor(offset / ROW_HEIGHT), 0); row < last; row++) {
      const y = row * ROW_HEIGHT - offset;
      for (const box of layout.rows[row])
        this.drawBox(context, scene, box, upward ? height - y - ROW_HEIGHT + 1 : y, layout);
    }
  }

  /**
   * @param {Scene} scene
   * @param {Frame} frame
   */
  paintOf({ metric, sides }, frame) {
    const { dark } = this.viewer.theme;
    const weight = comparedWeight(this.viewer);
    const paints = this.paints(metric, dark, sides && frame.walk, weight);
    const key = sides ? frame : frame.label;
    let paint = paints.get(key);
    if (!paint && sides) {
      const [before, after] = bothSides(sides, { label: frame.label, frame }, weight);
      // The change is weighed against the whole frame, and a half or more is at full strength.
      const change = Math.max(Math.min(5 * (after - before) / frame.total, 1), -1);
      paints.set(key, paint = paintOfChange(change, dark));
    } else if (!paint) {
      paints.set(key, paint = paintOf(metric.kinds[frame.label], metric.names[frame.label], dark));
    }
    return paint;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Scene} scene
   * @param {Box} box
   * @param {number} y
   * @param {Layout} layout
   */
  drawBox(context, scene, box, y, layout) {
    const { theme, subject, pointed } = this.viewer;
    const { frame, crowd } = box;
    const { search, metric } = scene;
    const snap = (/** @type {number} */ at) => Math.round(at * devicePixelRatio) / devicePixelRatio;
    const x = snap(Math.max(box.x, 0));
    const whole = snap(Math.min(box.x + box.width, layout.width)) - x;
    const width = whole > 3 && !crowd ? whole - 1 : Math.max(whole, 0.5);
    const matches = search &&
      (crowd ? crowd.some((each) => holdsMatch(each, search)) : search.marked[frame.label]);
    const paint = !search || (matches && !crowd) ? this.paintOf(scene, frame) :
      { fill: matches ? theme.match : theme.faded, ink: theme.faint };
    const above = frame.depth < layout.zoomed.depth;
    context.globalAlpha = above ? 0.6 : crowd && !search ? 0.65 : 1;
    context.fillStyle = paint.fill;
    context.fillRect(x, y, width, ROW_HEIGHT - 1);
    context.globalAlpha = 1;
    if (width > 22) {
      context.fillStyle = above && !theme.dark && paint.ink !== theme.faint ? theme.text : paint.ink;
      context.fillText(this.fitter.fit(metric.names[frame.label], metric.kinds[frame.label], width - 7),
        x + 4, y + ROW_HEIGHT / 2);
    }
    const chosen = frame === subject?.frame;
    if (chosen || frame === this.hovered || (pointed && frame.label === pointed && !crowd)) {
      const line = context.lineWidth = chosen ? 2 : 1;
      context.strokeStyle = theme.text;
      context.strokeRect(x + line / 2, y + line / 2, Math.max(width - line, 0), ROW_HEIGHT - 1 - line);
    }
  }
}
