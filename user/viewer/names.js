// Shortens names so that what tells them apart goes last: first the template arguments' scopes and
// depth, then the arguments, then the name's own scopes.

/** A longer name is never drawn whole, so the rest of it need not be read. */
const SHORTENED_LIMIT = 4000;
const OPERATOR = /operator\s?(?:<=>|<<=?|>>=?|->\*?|[<>]=?|\(\))/y;

/**
 * Replaces with an ellipsis what lies more than `depth` brackets deep.
 * @param {string} name
 * @param {number} depth
 */
function foldBrackets(name, depth) {
  let folded = "";
  for (let i = 0, level = 0; i < name.length; i++) {
    OPERATOR.lastIndex = i;
    const token = (name[i] === "o" && OPERATOR.exec(name)?.[0]) ||
      (name.startsWith("->", i) ? "->" : name[i]);
    i += token.length - 1;
    if (token === ">" && level)
      level--;
    if (level <= depth)
      folded += token;
    // A bracket that opens a name is Rust's <Type as Trait> or Python's <module>, not arguments.
    if (token === "<" && (level || /\w/.test(name[i - 1] ?? "") || folded.endsWith(" <")) &&
        level++ === depth)
      folded += "…";
  }
  return folded;
}

/** @param {string} name */
function dropParameters(name) {
  for (let round = 0; round < 3; round++)
    name = name.replace(/(operator\(\))|\([^()]*\)(?: const)?/g, "$1");
  return name;
}

/** @param {string} text */
const dropScopes = (text) => text.replace(/\b\w+::/g, "");

/** @param {string} name */
function shortenCompiled(name) {
  const plain = name.replace(/\(anonymous namespace\)::|\[abi:\w+\]| \[clone [^\]]{1,40}\]/g, "");
  const bare = dropParameters(plain).replace(/^(?:void|std::enable_if<[^<>]*>::type) /, "");
  const shallow = foldBrackets(bare, 1).replace(/<.*>/, dropScopes).replace(/ >/g, ">");
  const flat = foldBrackets(bare, 0);
  const scopes = flat.split("::");
  // "operator()" and "{lambda#1}" say nothing without the function around them.
  let last = scopes.length - 1;
  while (last > 0 && /^(?:operator\(\)|\{|call$|_M_invoke$)/.test(scopes[last]))
    last--;
  const own = scopes.slice(last).join("::");
  return [plain, shallow, shallow.replace(/^(?:\w+::)+(?=\w+<)/, ""), flat,
    scopes.slice(Math.max(last - 1, 0)).join("::"), own, own.replace(/<…>/g, "")];
}

/**
 * Ever shorter spellings of a name, from the whole one down.
 * @param {string} name
 * @param {string} kind
 */
export function spellings(name, kind) {
  const start = name.slice(0, SHORTENED_LIMIT);
  let shorter = [start.replace(/^[\w.-]+\/(?:[\w.-]+\/)*(?=[\w-]+\.)/, "")];
  if (kind === "python")
    shorter = start.startsWith("<") ? [] : [start.replace(/ \([^()]*\)$/, "")];
  else if (kind !== "process" && /::|\w</.test(start))
    shorter = shortenCompiled(start);
  const found = [start];
  for (const each of shorter) {
    if (each && each.length < found[found.length - 1].length)
      found.push(each);
  }
  return found;
}

/** Fits names to widths, in one font. */
export class Fitter {
  /** @param {string} font */
  constructor(font) {
    this.context = /** @type {CanvasRenderingContext2D} */ (
      document.createElement("canvas").getContext("2d"));
    this.context.font = this.font = font;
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
        this.letters.set(letter, width = this.context.measureText(letter).width);
      // Letters of no width must not make a name endless.
      if ((room -= Math.max(width, 1)) < 0)
        break;
      length += letter.length;
    }
    return length;
  }

  /**
   * @param {string} text
   * @param {number} room
   */
  cut(text, room) {
    if (this.fitting(text, room) === text.length)
      return text;
    const length = this.fitting(text, room - 10);
    return length > 1 ? `${text.slice(0, length)}…` : "";
  }

  /**
   * @param {string} name
   * @param {string} kind
   * @param {number} room
   */
  fit(name, kind, room) {
    if (name.length < 100 && this.fitting(name, room) === name.length)
      return name;
    let choices = this.known.get(name);
    if (!choices)
      this.known.set(name, choices = spellings(name, kind));
    return choices.find((each) => this.fitting(each, room) === each.length) ??
      this.cut(choices[choices.length - 1], room);
  }
}

/**
 * FNV-1a. It picks a name's shade, and stands for the name in the address.
 * @param {string} text
 */
export function hashText(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++)
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}
