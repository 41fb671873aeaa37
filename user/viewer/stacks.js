// A metric's call tree as flat arrays, and the sums over it. Each pass is linear in the tree.

/**
 * @typedef {object} Stacks Nodes lie before their children, so a subtree is a range. 0 is the root.
 * @property {Int32Array} labels
 * @property {Int32Array} parents
 * @property {Int32Array} sizes of subtrees
 *
 * @typedef {object} Weights by node, or by label
 * @property {Float64Array} self
 * @property {Float64Array} total
 */

/**
 * @param {Int32Array} labels
 * @param {Int32Array} parents
 * @returns {Stacks}
 */
export function makeStacks(labels, parents) {
  const sizes = new Int32Array(labels.length).fill(1);
  for (let node = labels.length - 1; node > 0; node--) sizes[parents[node]] += sizes[node];
  return { labels, parents, sizes };
}

/**
 * Splices frames out. `places` gives each old node's new one: itself, or its nearest caller.
 * @param {Stacks} stacks
 * @param {Uint8Array} hidden by label
 */
export function spliceStacks(stacks, hidden) {
  const count = stacks.labels.length;
  const places = new Int32Array(count);
  const labels = new Int32Array(count);
  const parents = new Int32Array(count);
  let kept = 1;
  for (let node = 1; node < count; node++) {
    places[node] = places[stacks.parents[node]];
    if (!hidden[stacks.labels[node]]) {
      labels[kept] = stacks.labels[node];
      parents[kept] = places[node];
      places[node] = kept++;
    }
  }
  return { stacks: makeStacks(labels.subarray(0, kept), parents.subarray(0, kept)), places };
}

/**
 * Says of each node whether its stack holds a marked label.
 * @param {Stacks} stacks
 * @param {Uint8Array} marked by label
 */
export function stacksThrough({ labels, sizes }, marked) {
  const through = new Uint8Array(labels.length);
  for (let node = 1; node < labels.length; node++) {
    if (marked[labels[node]]) {
      for (const end = node + sizes[node]; node < end; node++) through[node] = 1;
      node--;
    }
  }
  return through;
}

/**
 * @param {Stacks} stacks
 * @param {Float64Array} self
 * @returns {Weights}
 */
export function addUp({ parents }, self) {
  const total = self.slice();
  for (let node = parents.length - 1; node > 0; node--) total[parents[node]] += total[node];
  return { self, total };
}

/**
 * The nodes with a marked label that are not below another, so that recursion counts once.
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {Uint8Array} marked by label
 */
export function outermostNodes({ labels, sizes }, { total }, marked) {
  const found = new Int32Array(labels.length);
  let count = 0;
  for (let node = 1; node < labels.length; node++) {
    if (marked[labels[node]]) {
      if (total[node] > 0) found[count++] = node;
      node += sizes[node] - 1;
    }
  }
  return found.subarray(0, count);
}

/**
 * @param {Stacks} stacks
 * @param {Weights} weights
 * @param {number} labelCount
 * @returns {Weights} by label; recursion counts once
 */
export function sumByLabel({ labels, sizes }, weights, labelCount) {
  const self = new Float64Array(labelCount);
  const total = new Float64Array(labelCount);
  const coveredTo = new Int32Array(labelCount);
  for (let node = 0; node < labels.length; node++) {
    const label = labels[node];
    self[label] += weights.self[node];
    if (node >= coveredTo[label]) {
      total[label] += weights.total[node];
      coveredTo[label] = node + sizes[node];
    }
  }
  return { self, total };
}

/**
 * @param {ArrayLike<number>} nodes
 * @param {Float64Array} values by node
 */
export function sumOver(nodes, values) {
  let sum = 0;
  for (let i = 0; i < nodes.length; i++) sum += values[nodes[i]];
  return sum;
}
