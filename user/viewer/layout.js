// Places a graph's frames in rows, under one zoom.

/**
 * @typedef {import("./frames.js").Frame} Frame
 *
 * @typedef {object} Box
 * @property {Frame} frame
 * @property {number} x may lie off the canvas
 * @property {number} width
 * @property {Frame[]} [crowd] neighbours, `frame` among them, that are too narrow to draw apart
 */

const NARROWEST = 1.5;
const NARROWEST_CROWD = 0.4;
const TRUNK_SHARE = 0.99;
/** Past this many boxes, further rows are laid out only as they are scrolled to. */
const EAGER_BOXES = 15000;

export class Layout {
  /**
   * @param {Frame} zoomed
   * @param {number[]} part the visible fractions of it, or empty for all
   * @param {number} width
   */
  constructor(zoomed, part, width) {
    const [low, high] = part.length ? part : [0, 1];
    const whole = width / (high - low);
    this.zoomed = zoomed;
    this.width = width;
    this.scale = whole / zoomed.total;
    this.boxes = 0;
    this.complete = !zoomed.total;
    /** @type {Box[][]} */
    this.rows = [];
    for (let frame = zoomed.parent; frame; frame = frame.parent)
      this.rows.push([{ frame, x: 0, width }]);
    this.rows.reverse();
    if (zoomed.total) this.rows.push([{ frame: zoomed, x: -low * whole, width: whole }]);
  }

  /** @param {number} count the rows that are needed now */
  extend(count) {
    while (!this.complete && (this.rows.length < count || this.boxes < EAGER_BOXES)) {
      /** @type {Box[]} */
      const row = [];
      for (const box of this.rows[this.rows.length - 1]) {
        if (!box.crowd) this.placeChildren(box, row);
      }
      this.boxes += row.length;
      this.complete = !row.length;
      if (row.length) this.rows.push(row);
    }
  }

  /**
   * @param {Box} parent
   * @param {Box[]} row
   */
  placeChildren(parent, row) {
    let { x } = parent;
    /** @type {Box | null} */
    let run = null;
    const endRun = () => {
      if (run && run.width >= NARROWEST_CROWD) row.push(run);
      run = null;
    };
    for (const frame of parent.frame.children) {
      const width = frame.total * this.scale;
      if (x >= this.width) break;
      if (x + width > 0 && width >= NARROWEST) {
        endRun();
        row.push({ frame, x, width });
      } else if (x + width > 0) {
        run ??= { frame, x, width: 0, crowd: [] };
        run.crowd?.push(frame);
        if ((run.width += width) >= 2 * NARROWEST) endRun();
      }
      x += width;
    }
    endRun();
  }

  /** The depth at which the stacks first fork, slivers aside; 0 if they never do. */
  trunkDepth() {
    const least = TRUNK_SHARE * this.zoomed.total;
    const end = this.rows.findIndex((row) => row.every((box) => box.frame.total < least));
    return Math.max(end - 1, 0);
  }

  /**
   * @param {number} row
   * @param {number} x
   */
  boxAt(row, x) {
    return this.rows[row]?.find((box) => x >= box.x && x < box.x + box.width);
  }

  /** @param {Frame} frame */
  boxOf(frame) {
    return this.rows[frame.depth]?.find((box) => box.frame === frame);
  }
}
