// Recomputing only what a change touches.

/**
 * Keeps a function's last result until an argument changes. Plain arrays compare by their items.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...values: Arguments) => Result} compute
 * @returns {(...values: Arguments) => Result}
 */
export function memo(compute) {
  /** @type {{values: Arguments, result: Result} | undefined} */
  let last;
  /** @type {(a: unknown, b: unknown) => boolean} */
  const same = (a, b) =>
    a === b ||
    (Array.isArray(a) &&
      Array.isArray(b) &&
      a.length === b.length &&
      a.every((item, i) => same(item, b[i])));
  return (...values) => {
    if (!last || !same(last.values, values)) last = { values, result: compute(...values) };
    return last.result;
  };
}

/**
 * The same for a function that finds its own inputs: the arguments only say when to call it again.
 * @template Result
 * @param {() => Result} compute
 * @returns {(...inputs: unknown[]) => Result}
 */
export const whenChanged = (compute) => memo(compute);
