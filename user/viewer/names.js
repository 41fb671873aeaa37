// Shortens names so that what tells them apart goes last. A C++ name loses its parameters, then the
// scopes and depth of its template arguments, then its own scopes, and only then its end.

import { setFont } from "./dom.js";

/** A longer name is never drawn whole, so the rest of it need not be read. */
const SHORTENED_LIMIT = 4000;
const TOKEN = /operator\s?(?:<=>|<<=?|>>=?|->\*?|[<>]=?|\(\))|->|::|\w+|[^]/g;
const NOISE = /\(anonymous namespace\)::|\[abi:\w+\]| \[clone [^\]]{1,40}\]/g;
/** These say nothing without the scope around them. */
const NAMELESS = /^(?:operator\(\)|λ|(?:call|_M_invoke|apply|run)\b)/;

/**
 * Drops every list of parameters, and folds the template arguments that lie deeper than `depth`.
 * Returns the name's scopes, outermost first.
 * @param {string} name
 * @param {number} depth
 */
function foldScopes(name, depth) {
  const scopes = [""];
  let [level, parentheses] = [0, 0];
  for (const token of name.match(TOKEN) ?? []) {
    const closes = token === ")" && parentheses > 0;
    parentheses += Number(token === "(") - Number(closes);
    if (parentheses || closes) continue;
    level -= Number(token === ">" && level > 0);
    const folds = token === "<" && level === depth;
    if (token === "::" && !level) scopes.push("");
    else if (level <= depth) scopes[scopes.length - 1] += folds ? "<…" : token;
    level += Number(token === "<");
  }
  return scopes.map((scope) =>
    scope
      .replace(/(?:\{lambda#\d+\}(?:::operator\(\)(?: const)?)?(?:::)?)+/g, "λ")
      .replace(/\b\w+::(?!λ)/g, "")
      .replace(/ (?=>)| const$/g, ""),
  );
}

/** @param {string} name */
function shortenCompiled(name) {
  const plain = name.replace(NOISE, "");
  const bare = plain.replace(/^(?:void|std::enable_if<[^<>]{0,200}>::type) /, "");
  const [detailed, flat] = [foldScopes(bare, 1), foldScopes(bare, 0)];
  const last = flat.length - 1;
  // A scope that opens with a bracket is Rust's <Type as Trait>.
  const scopes = flat.map((scope, i) =>
    i === last || scope.startsWith("<") ? detailed[i] : scope,
  );
  let own = last;
  while (own > 0 && NAMELESS.test(flat[own])) own--;
  const from = (/** @type {number} */ first) =>
    scopes
      .slice(Math.max(first, 0))
      .join("::")
      .replace(/(?:::λ(?:::operator\(\))?)+/g, "::λ");
  return [plain, detailed.join("::"), from(0), from(own - 1), from(own)];
}

/**
 * Java's, Go's and Node's names lose their parameters and their packages or folders.
 * @param {string} name
 */
function shortenPackaged(name) {
  const plain = name.replace(/(?<=\w)\([^()]*\)$/, "");
  const pathless = plain.replace(/(?<=^|[ (])[\w.:@/-]*\/(?=\w)/g, "");
  return [plain, pathless, pathless.replace(/\b(?:[a-z]\w*\.){2,}(?=[A-Z])/, "")];
}

/**
 * Ever shorter spellings of a name, from the whole one down.
 * @param {string} name
 * @param {string} kind
 */
export function spellings(name, kind) {
  const start = name.slice(0, SHORTENED_LIMIT);
  /** @type {string[]} */
  let shorter = [];
  if (kind === "python") shorter = start.startsWith("<") ? [] : [start.replace(/ \([^()]*\)$/, "")];
  else if (kind !== "process")
    shorter =
      /::|\w</.test(start) || kind === "device" ? shortenCompiled(start) : shortenPackaged(start);
  const found = [start];
  for (const each of shorter) {
    if (each && each.length < found[found.length - 1].length) found.push(each);
  }
  return found;
}

/** Fits names to widths, in the page's font. */
export class Fitter {
  constructor() {
    this.context = /** @type {CanvasRenderingContext2D} */ (
      document.createElement("canvas").getContext("2d")
    );
    setFont(this.context);
    /** @type {Map<string, number>} */
    this.letters = new Map();
    /** @type {Map<string, string[]>} */
    this.known = new Map();
  }

  /**
   * How many of the text's code units fit.
   * @param {string} text
   * @param {number} room
   */
  fitting(text, room) {
    let length = 0;
    for (const letter of text) {
      let width = this.letters.get(letter);
      if (width === undefined)
        this.letters.set(letter, (width = this.context.measureText(letter).width));
      // Letters of no width must not make a name endless.
      if ((room -= Math.max(width, 1)) < 0) break;
      length += letter.length;
    }
    return length;
  }

  /**
   * @param {string} text
   * @param {number} room
   */
  cut(text, room) {
    if (this.fitting(text, room) === text.length) return text;
    const length = this.fitting(text, room - 10);
    return length > 1 ? `${text.slice(0, length)}…` : "";
  }

  /**
   * @param {string} name
   * @param {string} kind
   * @param {number} room
   */
  fit(name, kind, room) {
    if (name.length < 100 && this.fitting(name, room) === name.length) return name;
    let choices = this.known.get(name);
    if (!choices) this.known.set(name, (choices = spellings(name, kind)));
    return (
      choices.find((each) => this.fitting(each, room) === each.length) ??
      this.cut(choices[choices.length - 1], room)
    );
  }
}

/**
 * FNV-1a. It picks a name's shade, and stands for the name in the address.
 * @param {string} text
 */
export function hashText(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}
