// Moving from frame to frame without a mouse.

import { outermostNodes } from "./stacks.js";

/**
 * @typedef {import("./frames.js").Frame} Frame
 * @typedef {import("./graph.js").Graph} Graph
 * @typedef {import("./scene.js").Viewer} Viewer
 */

/**
 * @param {Viewer} viewer
 * @param {Graph} graph
 * @param {Frame} frame
 */
function chooseFrame(viewer, graph, frame) {
  viewer.subject = { label: frame.label, frame };
  if (graph.layout?.boxOf(frame)) graph.reveal(frame.depth);
  else graph.zoomTo(frame);
  viewer.redraw();
}

/**
 * @param {Viewer} viewer
 * @param {import("./commands.js").Panels} panels
 * @param {number} direction up, down, left or right
 */
export function moveSubject(viewer, { main, callers }, direction) {
  const frame = viewer.subject?.frame;
  const graph = frame?.walk.kind === "callers" ? callers : main;
  const { layout } = graph;
  if (!layout?.rows.length) return;
  if (!frame || !layout.boxOf(frame)) return chooseFrame(viewer, graph, layout.zoomed);
  /** @type {Frame | null | undefined} */
  let next;
  if (direction >= 2) {
    const row = layout.rows[frame.depth];
    next = row[row.findIndex((box) => box.frame === frame) + (direction === 2 ? -1 : 1)]?.frame;
  } else if (direction === Number(!graph.upward)) {
    next = (layout.rows[frame.depth + 1] ?? [])
      .map((box) => box.frame)
      .filter((each) => each.parent === frame)
      .sort((a, b) => b.total - a.total)[0];
  } else if (!frame.parent && viewer.scene().view === "calls") {
    const other = graph === main ? callers : main;
    return void (other.layout && chooseFrame(viewer, other, other.layout.rows[0][0].frame));
  } else {
    next = frame.parent;
  }
  if (next) chooseFrame(viewer, graph, next);
}

/**
 * The frame that stands for a node, in a walk to callees.
 * @param {Frame} root
 * @param {number} node
 */
function frameOfNode(root, node) {
  const { labels, parents } = root.walk.stacks;
  const path = [];
  for (; node; node = parents[node]) path.push(labels[node]);
  return path.reduceRight(
    (frame, label) => frame.children.find((child) => child.label === label) ?? frame,
    root,
  );
}

/**
 * Chooses the next matching frame, the heaviest first. Top down, it also finds those too narrow to
 * be drawn, and zooms to them.
 * @param {Viewer} viewer
 * @param {Graph} graph
 * @param {number} step
 */
export function nextMatch(viewer, graph, step) {
  const { search, view, roots, weights, stacks } = viewer.scene();
  const chosen = viewer.subject?.frame;
  if (!search || !graph.layout) return;
  /** @type {<Item>(items: ArrayLike<Item>, at: number) => Item} */
  const after = (items, at) =>
    items[(at < 0 && step < 0 ? items.length - 1 : at + step + items.length) % items.length];
  if (view !== "down") {
    const frames = graph.layout.rows
      .flat()
      .map((box) => box.frame)
      .filter((frame) => search.marked[frame.label])
      .sort((a, b) => b.total - a.total);
    if (frames.length)
      chooseFrame(
        viewer,
        graph,
        after(
          frames,
          frames.findIndex((frame) => frame === chosen),
        ),
      );
    return;
  }
  // With kinds hidden, one frame may stand for several nodes: only its first counts.
  const nodes = outermostNodes(stacks, weights, search.marked).sort(
    (a, b) => weights.total[b] - weights.total[a],
  );
  let at = nodes.indexOf(chosen?.nodes[0] ?? 0);
  for (let tries = 0; tries < nodes.length; tries++) {
    const node = after(nodes, at);
    const frame = frameOfNode(roots.main, node);
    if (frame.nodes[0] === node) return chooseFrame(viewer, graph, frame);
    at = nodes.indexOf(node);
  }
}
