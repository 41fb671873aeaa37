// Figures as people read them.

export const spellCount = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 }).format;

/**
 * @param {number} value
 * @param {string[]} units each a thousand of the one before
 */
function threeDigits(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  const decimals = unit ? Number(value < 9.995) + Number(value < 99.95) : 0;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

/** @param {number} ns */
export const spellDuration = (ns) => threeDigits(ns, ["ns", "µs", "ms", "s"]);

/**
 * A moment, with the digits that tell it from one `step` away.
 * @param {number} ns
 * @param {number} step
 */
export function spellMoment(ns, step) {
  const [unit, size] =
    ns >= 1e9 || step >= 1e8 ? ["s", 1e9] : ns >= 1e6 || step >= 1e5 ? ["ms", 1e6] : ["µs", 1e3];
  const digits = Math.ceil(Math.log10(Number(size) / Math.max(step, 1)) - 1e-9);
  return `${(ns / Number(size)).toFixed(Math.max(digits, 0))} ${unit}`;
}

/**
 * Never rounds a part to none or all of the whole.
 * @param {number} part
 * @param {number} whole
 */
export function spellShare(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  if (share > 0 && share < 0.05) return "<0.1%";
  return `${(part < whole ? Math.min(share, 99.9) : share).toFixed(1)}%`;
}

/**
 * Short, for a column.
 * @param {number} weight
 * @param {{unit: string}} metric
 */
export function spellAmount(weight, { unit }) {
  if (unit === "nanoseconds") return spellDuration(weight);
  return unit === "bytes" ? threeDigits(weight, ["B", "kB", "MB", "GB", "TB"]) : spellCount(weight);
}

/**
 * @param {number} weight
 * @param {{unit: string}} metric
 */
export function spellWeight(weight, metric) {
  const amount = spellAmount(weight, metric);
  if (metric.unit === "nanoseconds" || metric.unit === "bytes") return amount;
  return `${amount} ${weight === 1 && metric.unit === "samples" ? "sample" : metric.unit}`;
}
