// Finds frames by regular expression.

/** @param {string} text */
export const escapePattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/**
 * Marks the labels that match. Text that is no expression, such as `operator(`, is sought as it is.
 * @param {{names: string[]}} metric
 * @param {string} text
 * @param {boolean} matchCase
 */
export function markMatches({ names }, text, matchCase) {
  const marked = new Uint8Array(names.length);
  const flags = matchCase ? "" : "i";
  let pattern;
  let literal = false;
  try {
    pattern = new RegExp(text, flags);
    pattern.test("");
  } catch {
    pattern = new RegExp(escapePattern(text), flags);
    literal = true;
  }
  for (let label = 1; label < names.length; label++)
    marked[label] = Number(pattern.test(names[label]));
  return { marked, literal };
}

/**
 * The same for a filter. One that starts with `=` is a whole name, which may be of any length.
 * @param {{names: string[]}} metric
 * @param {string} text
 * @param {boolean} matchCase
 */
export function markFilter(metric, text, matchCase) {
  const name = text.slice(1);
  return text.startsWith("=")
    ? Uint8Array.from(metric.names, (each) => Number(each === name))
    : markMatches(metric, text, matchCase).marked;
}
