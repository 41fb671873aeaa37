// Draws the boxes of a graph, once.

import { paintOf, paintOfChange } from "./colours.js";
import { changeOf, comparedWeight } from "./comparison.js";

/**
 * @typedef {import("./colours.js").Paint} Paint
 * @typedef {import("./frames.js").Frame} Frame
 * @typedef {import("./scene.js").Scene} Scene
 */

export const ROW_HEIGHT = 19;

/**
 * Whether a match lies at or below a frame. Only a walk to callees can tell without walking.
 * @param {Frame} frame
 * @param {NonNullable<Scene["search"]>} search
 */
function holdsMatch({ walk, nodes, label }, search) {
  if (search.marked[label] || walk.kind !== "callees") return Boolean(search.marked[label]);
  for (let i = 0; i < nodes.length; i++) {
    let low = 0;
    for (let high = search.nodes.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (search.nodes[middle] < nodes[i]) low = middle + 1;
      else high = middle;
    }
    if (search.nodes[low] < nodes[i] + walk.stacks.sizes[nodes[i]]) return true;
  }
  return false;
}

export class Painter {
  /**
   * @param {import("./scene.js").Viewer} viewer
   * @param {CanvasRenderingContext2D} context
   * @param {import("./layout.js").Layout} layout
   * @param {Map<number, Paint>} paints those known, by label
   * @param {import("./names.js").Fitter} fitter
   */
  constructor(viewer, context, layout, paints, fitter) {
    this.viewer = viewer;
    this.scene = viewer.scene();
    this.context = context;
    this.layout = layout;
    this.paints = paints;
    this.fitter = fitter;
    // Reading and setting these on the window and the canvas costs more than drawing does.
    this.ratio = devicePixelRatio;
    this.fill = "";
  }

  /** @param {string} fill */
  use(fill) {
    if (fill !== this.fill) this.context.fillStyle = this.fill = fill;
  }

  /**
   * @param {import("./layout.js").Box} box
   * @returns {Paint}
   */
  paintOf({ frame, crowd }) {
    const { metric, search, sides } = this.scene;
    const { theme } = this.viewer;
    const { label } = frame;
    if (search && (crowd || !search.marked[label])) {
      const holds = crowd?.some((each) => holdsMatch(each, search));
      return { fill: holds ? theme.accent : theme.faded, ink: theme.faint };
    }
    if (sides)
      return paintOfChange(changeOf(sides, frame, comparedWeight(this.viewer)), theme.dark);
    let paint = this.paints.get(label);
    if (!paint)
      this.paints.set(
        label,
        (paint = paintOf(metric.kinds[label], metric.names[label], theme.dark)),
      );
    return paint;
  }

  /**
   * @param {import("./layout.js").Box} box
   * @param {number} y
   */
  draw(box, y) {
    const {
      context,
      layout,
      ratio,
      scene: { metric },
      viewer: { theme, subject, pointed },
    } = this;
    const { frame, crowd } = box;
    const x = Math.round(Math.max(box.x, 0) * ratio) / ratio;
    const whole = Math.round(Math.min(box.x + box.width, layout.width) * ratio) / ratio - x;
    const width = whole > 3 && !crowd ? whole - 1 : Math.max(whole, 1 / ratio);
    // The callers of the zoomed frame are not to scale, so they stand back.
    const paint =
      frame.depth < layout.zoomed.depth && !this.scene.search
        ? { fill: theme.faded, ink: theme.text }
        : this.paintOf(box);
    this.use(paint.fill);
    context.fillRect(x, y, width, ROW_HEIGHT - 1);
    if (width > 22) {
      const name = this.fitter.fit(metric.names[frame.label], metric.kinds[frame.label], width - 7);
      this.use(paint.ink);
      context.fillText(name, x + 4, y + ROW_HEIGHT / 2);
    }
    if (frame === subject?.frame || (pointed && frame.label === pointed)) {
      context.lineWidth = 2;
      context.strokeStyle = theme.text;
      context.strokeRect(x + 1, y + 1, Math.max(width - 2, 0), ROW_HEIGHT - 3);
    }
  }
}
