// A frame's kind sets its colour and its name a shade, so colours hold from profile to profile.
// Kinds whose hues some eyes confuse differ in lightness too.

import { hashText } from "./names.js";
import { fillOfState } from "./waits.js";

/** @typedef {{fill: string, ink: string}} Paint */

/** @type {Map<string, {title: string, hue: number, saturation: number, lightness: number}>} */
export const KINDS = new Map([
  ["python", { title: "Python", hue: 164, saturation: 46, lightness: 52 }],
  ["native", { title: "native", hue: 28, saturation: 90, lightness: 69 }],
  ["inlined", { title: "inlined", hue: 31, saturation: 92, lightness: 86 }],
  ["jit", { title: "JIT", hue: 64, saturation: 85, lightness: 42 }],
  ["kernel", { title: "kernel", hue: 206, saturation: 88, lightness: 74 }],
  ["range", { title: "range", hue: 334, saturation: 52, lightness: 42 }],
  ["device", { title: "GPU", hue: 256, saturation: 58, lightness: 55 }],
  ["mark", { title: "mark", hue: 220, saturation: 6, lightness: 84 }],
  ["process", { title: "process", hue: 218, saturation: 18, lightness: 34 }],
]);

const DARK_INK = "#15181d";
const LIGHT_INK = "#fff";

/**
 * @param {string} kind
 * @param {string} name or empty for the kind's middle shade
 * @param {boolean} dark
 * @returns {Paint}
 */
export function paintOf(kind, name, dark) {
  const ofState = kind === "mark" && fillOfState(name, dark);
  if (ofState) return { fill: ofState, ink: DARK_INK };
  const { hue, saturation, lightness } = KINDS.get(kind) ?? {
    hue: 0,
    saturation: 0,
    lightness: 80,
  };
  const hash = hashText(name);
  const turn = name ? ((hash >>> 8) % 9) - 4 : 0;
  const lift = name ? ((hash >>> 20) % 5) - 2 : 0;
  const deep = ["range", "device", "process"].includes(kind);
  return {
    fill:
      `hsl(${hue + turn} ${saturation * (dark ? 0.8 : 1)}% ` +
      `${lightness + lift - (dark && !deep ? 7 : 0)}%)`,
    ink: deep ? LIGHT_INK : DARK_INK,
  };
}

/**
 * From blue for less, through grey, to orange-red for more.
 * @param {number} change from -1 to 1
 * @param {boolean} dark
 * @returns {Paint}
 */
export function paintOfChange(change, dark) {
  const level = dark ? [62, 68, 78] : [226, 228, 232];
  const end =
    change > 0 ? (dark ? [214, 84, 24] : [240, 110, 48]) : dark ? [38, 118, 214] : [74, 152, 232];
  const mix = level.map((value, i) => Math.round(value + (end[i] - value) * Math.abs(change)));
  return { fill: `rgb(${mix.join(" ")})`, ink: dark ? LIGHT_INK : DARK_INK };
}
