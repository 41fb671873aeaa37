// A flame graph on a canvas that is only as tall as its window, however deep the stacks are.

import { hideTip, showMenu, showTip, describe } from "./details.js";
import { beginDrawing, followDrag, make, moveSpan, wheelMove } from "./dom.js";
import { Layout } from "./layout.js";
import { memo, whenChanged } from "./memo.js";
import { Fitter } from "./names.js";
import { Painter, ROW_HEIGHT } from "./painter.js";
import { followPath, spellPath } from "./scene.js";

/**
 * @typedef {import("./frames.js").Frame} Frame
 * @typedef {import("./scene.js").Scene} Scene
 */

export const PART_BOUNDS = { whole: 1, least: 1e-9 };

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
    this.outline = make("div", "outline");
    this.outline.hidden = true;
    this.sheet = make("div", "sheet", this.canvas, this.outline);
    this.fitter = new Fitter();
    this.upward = false;
    this.drawn = { height: 0, offset: 0 };
    /** @type {Layout | null} */
    this.layout = null;
    this.layOut = memo(
      (/** @type {Frame} */ zoomed, /** @type {number[]} */ part, /** @type {number} */ width) =>
        new Layout(zoomed, part, width),
    );
    this.follow = memo(followPath);
    this.paints = whenChanged(() => new Map());
    this.showZoomed = whenChanged(() => this.scrollToZoomed());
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
      followDrag(
        press,
        (event) => {
          const shift = (press.clientX - event.clientX) / canvas.clientWidth;
          this.element.scrollTop = top + press.clientY - event.clientY;
          if (part.length && this.key === "zoom")
            viewer.store.set({ part: moveSpan(part, PART_BOUNDS, { shift }) }, "pan");
        },
        () => {
          const frame = this.boxAt(press)?.frame;
          viewer.subject = frame ? { label: frame.label, frame } : null;
          if (frame) this.zoomTo(frame);
          viewer.redraw();
        },
      );
    });
    canvas.addEventListener("contextmenu", (event) => {
      const frame = this.boxAt(event)?.frame;
      if (frame?.label) showMenu(viewer, event, { label: frame.label, frame });
    });
    canvas.addEventListener(
      "wheel",
      (event) => {
        const move = wheelMove(event, event.offsetX, canvas.clientWidth);
        this.point(null);
        if (move && this.key === "zoom") {
          event.preventDefault();
          viewer.store.set({ part: moveSpan(viewer.store.state.part, PART_BOUNDS, move) }, "pan");
        }
      },
      { passive: false },
    );
  }

  /** @param {Frame} frame */
  zoomTo(frame) {
    this.point(null);
    this.viewer.store.set({
      [this.key]: spellPath(this.viewer.scene().metric, frame),
      ...(this.key === "zoom" && { part: [] }),
    });
  }

  /** @param {MouseEvent} event */
  boxAt(event) {
    const y = this.upward ? this.canvas.clientHeight - event.offsetY : event.offsetY;
    return this.layout?.boxAt(Math.floor((y + this.scrolled) / ROW_HEIGHT), event.offsetX);
  }

  /** @param {PointerEvent | null} event */
  point(event) {
    const box = event && this.boxAt(event);
    this.outline.hidden = !box;
    this.canvas.style.cursor = box ? "pointer" : "";
    if (!box) return hideTip();
    const { frame, x, width, crowd } = box;
    showTip(
      event,
      ...describe(this.viewer, { label: frame.label, frame }),
      crowd?.[1] ? make("div", "faint", `and ${crowd.length - 1} more too narrow to draw`) : "",
    );
    const place = `${frame.depth * ROW_HEIGHT}px`;
    Object.assign(this.outline.style, {
      left: `${Math.max(x, 0)}px`,
      width: `${Math.min(x + width, this.canvas.clientWidth) - Math.max(x, 0)}px`,
      top: this.upward ? "" : place,
      bottom: this.upward ? place : "",
    });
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

  /**
   * Leaves the zoomed frame where it is, unless that would hide it or most of its callees.
   * With no zoom, it goes past a trunk that would take most of the window.
   */
  scrollToZoomed() {
    let top = (this.layout?.zoomed.depth ?? 0) * ROW_HEIGHT;
    if (!top && this.viewer.scene().view === "down") {
      const fork = (this.layout?.trunkDepth() ?? 0) * ROW_HEIGHT;
      if (fork > this.element.clientHeight / 2) top = fork;
    }
    if (top < this.scrolled || top > this.scrolled + this.element.clientHeight / 3)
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
    // Resizing moves the lower edge, which a root at the bottom must follow.
    const scrolled = height === this.drawn.height ? this.scrolled : this.drawn.offset;
    if (layout !== this.layout && !this.outline.hidden) this.point(null);
    this.layout = layout;
    this.upward = upward;
    layout.extend(Math.max(scrolled / ROW_HEIGHT, zoomed.depth) + (2 * height) / ROW_HEIGHT);
    const tall = `${Math.max(layout.rows.length * ROW_HEIGHT + 8, height)}px`;
    if (tall !== this.sheet.style.height || upward) {
      this.sheet.style.height = tall;
      this.scrolled = scrolled;
    }
    this.showZoomed(scene.state[this.key], scene.view, scene.label, upward, scene.stacks);
    const painter = new Painter(
      this.viewer,
      beginDrawing(this.canvas, width, height),
      layout,
      this.paints(scene.metric, this.viewer.theme),
      this.fitter,
    );
    const offset = this.scrolled;
    this.drawn = { height, offset };
    const last = Math.min((offset + height) / ROW_HEIGHT, layout.rows.length);
    for (let row = Math.max(Math.floor(offset / ROW_HEIGHT), 0); row < last; row++) {
      const y = row * ROW_HEIGHT - offset;
      for (const box of layout.rows[row])
        painter.draw(box, upward ? height - y - ROW_HEIGHT + 1 : y);
    }
  }
}
