// The frames of a graph. A frame stands for a set of the call tree's nodes, and finds its children
// only when it is wide enough to be drawn. So no view ever builds a whole tree of its own.

import { sumOver } from "./stacks.js";

/**
 * @typedef {import("./stacks.js").Weights} Weights
 *
 * @typedef {object} Walk what the frames of one graph share
 * @property {import("./stacks.js").Stacks} stacks
 * @property {Weights} weights
 * @property {string[]} names by label
 * @property {boolean} heaviestFirst
 * @property {boolean} [fromRoot] it is the whole tree, top down
 * @property {"callees" | "callers" | "leaves"} kind `leaves` is callers, from every stack's leaf
 */

export class Frame {
  /**
   * @param {Walk} walk
   * @param {Frame | null} parent
   * @param {number} label
   * @param {ArrayLike<number>} nodes where the walk stands
   * @param {ArrayLike<number>} origins where it started for each, which is what carries the weight
   */
  constructor(walk, parent, label, nodes, origins) {
    this.walk = walk;
    this.parent = parent;
    this.label = label;
    this.nodes = nodes;
    this.origins = origins;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.total = this.totalIn(walk.weights);
    /** @type {Frame[] | null} */
    this.found = null;
  }

  /** @param {Weights} weights */
  totalIn(weights) {
    return sumOver(this.origins, this.walk.kind === "leaves" ? weights.self : weights.total);
  }

  /**
   * The weight of its stacks in which it is the leaf.
   * @param {Weights} weights
   */
  selfIn(weights) {
    const leaf = this.walk.kind === "callees" || this.depth === Number(this.walk.kind === "leaves");
    return leaf ? sumOver(this.origins, weights.self) : 0;
  }

  /** @returns {Frame[]} */
  get children() {
    if (!this.found) {
      const { names, heaviestFirst, kind } = this.walk;
      this.found = kind === "callees" ? this.findCallees() : this.findCallers();
      this.found.sort(
        (a, b) =>
          (heaviestFirst && b.total - a.total) ||
          (names[a.label] < names[b.label] ? -1 : Number(names[a.label] > names[b.label])),
      );
    }
    return this.found;
  }

  findCallees() {
    const {
      stacks: { labels, sizes },
      weights,
    } = this.walk;
    /** @type {Map<number, number[]>} */
    const groups = new Map();
    for (let i = 0; i < this.nodes.length; i++) {
      const end = this.nodes[i] + sizes[this.nodes[i]];
      for (let child = this.nodes[i] + 1; child < end; child += sizes[child]) {
        if (weights.total[child] > 0 && !groups.get(labels[child])?.push(child))
          groups.set(labels[child], [child]);
      }
    }
    return Array.from(groups, ([label, nodes]) => new Frame(this.walk, this, label, nodes, nodes));
  }

  findCallers() {
    const { labels, parents } = this.walk.stacks;
    const stays = this.walk.kind === "leaves" && !this.parent;
    /** @type {Map<number, {nodes: number[], origins: number[]}>} */
    const groups = new Map();
    for (let i = 0; i < this.nodes.length; i++) {
      const node = stays ? this.nodes[i] : parents[this.nodes[i]];
      if (!node) continue;
      let group = groups.get(labels[node]);
      if (!group) groups.set(labels[node], (group = { nodes: [], origins: [] }));
      group.nodes.push(node);
      group.origins.push(this.origins[i]);
    }
    return Array.from(
      groups,
      ([label, { nodes, origins }]) =>
        new Frame(
          this.walk,
          this,
          label,
          nodes,
          origins.length === this.origins.length ? this.origins : origins,
        ),
    );
  }

  /** From the root's child down to this frame. */
  get path() {
    const frames = [];
    for (let frame = /** @type {Frame} */ (this); frame.parent; frame = frame.parent)
      frames.push(frame);
    return frames.reverse();
  }
}

/**
 * @param {Walk} walk
 * @param {number} label
 * @param {ArrayLike<number>} nodes
 */
export const rootFrame = (walk, label, nodes) => new Frame(walk, null, label, nodes, nodes);

/**
 * The nodes at which stacks end.
 * @param {Weights} weights
 */
export function leafNodes({ self }) {
  const nodes = [];
  for (let node = 0; node < self.length; node++) {
    if (self[node] > 0) nodes.push(node);
  }
  return nodes;
}
