// The table of functions. Only the rows in sight exist.

import { paintOf } from "./colours.js";
import { comparedWeight, spellChange, spellSide, standsOut } from "./comparison.js";
import { actionsOn, describe, hideTip, showMenu, showTip } from "./details.js";
import { byId, make, makeButton, makeSwatch } from "./dom.js";
import { memo } from "./memo.js";
import { Fitter } from "./names.js";
import { spellAmount, spellCount, spellShare } from "./words.js";

/**
 * @typedef {import("./scene.js").Scene} Scene
 *
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {Float64Array} values by label; the largest comes first
 * @property {(label: number) => HTMLElement} cell
 */

const LINE_HEIGHT = 22;
/** Browsers allow no element to be much taller. */
const LINE_LIMIT = 500000;

/**
 * @param {import("./data.js").Metric} metric
 * @param {import("./stacks.js").Weights} functions
 * @returns {Column[]}
 */
function weightColumns(metric, functions) {
  return /** @type {const} */ ([
    ["self", "Self"],
    ["total", "Total"],
  ]).map(([key, title]) => ({
    key,
    title,
    values: functions[key],
    cell(label) {
      const value = functions[key][label];
      const cell = make(
        "span",
        "figure",
        make("span", "faint", value ? spellAmount(value, metric) : ""),
        make("span", "", value ? spellShare(value, functions.total[0]) : "–"),
      );
      cell.style.setProperty("--share", `${(100 * value) / functions.total[0]}%`);
      return cell;
    },
  }));
}

/**
 * @param {import("./data.js").Metric} metric
 * @param {import("./comparison.js").Sides} sides
 * @param {"self" | "total"} weight
 * @returns {Column[]}
 */
function changeColumns(metric, sides, weight) {
  const [before, after] = [sides.functions.before[weight], sides.functions.after[weight]];
  /** @type {(key: string, title: string, values: Float64Array) => Column} */
  const side = (key, title, values) => ({
    key,
    title,
    values,
    cell: (label) => make("span", "figure", spellSide(sides, metric, values[label])),
  });
  const isNoise = (/** @type {number} */ label) => standsOut(sides, { label }, weight) === false;
  // What stands out comes first.
  const lead = sides.widths.total[0];
  return [
    {
      key: "change",
      title: "Change",
      values: after.map(
        (value, label) => Math.abs(value - before[label]) + (isNoise(label) ? 0 : lead),
      ),
      cell(label) {
        const [old, now] = [before[label], after[label]];
        const look = isNoise(label) || now === old ? "noise" : now > old ? "more" : "less";
        return make("span", `figure ${look}`, spellChange(old, now));
      },
    },
    side("before", "Before", before),
    side("after", "After", after),
  ];
}

/**
 * @param {import("./data.js").Metric} metric
 * @param {import("./stacks.js").Weights} functions
 * @param {Float64Array | undefined} values or none, to sort by name
 * @param {boolean} turned
 */
function sortLabels({ names, kinds }, { total }, values, turned) {
  const labels = [];
  for (let label = 1; label < names.length; label++) {
    if (total[label] > 0 && kinds[label] !== "process") labels.push(label);
  }
  const { compare } = new Intl.Collator("en");
  labels.sort(
    values
      ? (a, b) => values[b] - values[a] || total[b] - total[a]
      : (a, b) => compare(names[a], names[b]),
  );
  return Int32Array.from(turned ? labels.reverse() : labels);
}

export class Table {
  /** @param {import("./scene.js").Viewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    this.element = byId("lines");
    this.sheet = make("div", "sheet");
    this.fitter = new Fitter();
    /** @type {Int32Array} The labels listed. */
    this.labels = new Int32Array();
    this.weightColumns = memo(weightColumns);
    this.changeColumns = memo(changeColumns);
    this.sort = memo(sortLabels);
    this.narrow = memo((/** @type {Int32Array} */ labels, /** @type {Uint8Array=} */ marked) =>
      marked ? labels.filter((label) => marked[label]) : labels,
    );
    this.drawHead = memo(this.drawHead.bind(this));
    this.drawLines = memo(this.drawLines.bind(this));
    this.element.append(this.sheet);
    this.listen();
  }

  /** @param {MouseEvent} event */
  labelAt({ clientY }) {
    const line = Math.floor((clientY - this.sheet.getBoundingClientRect().top) / LINE_HEIGHT);
    return this.labels[line] ?? 0;
  }

  listen() {
    const { sheet, viewer } = this;
    /** @param {PointerEvent} event */
    const point = (event) => {
      const label = event.type === "pointerleave" ? 0 : this.labelAt(event);
      if (label) showTip(event, ...describe(viewer, { label }));
      else hideTip();
      if (label !== viewer.pointed) viewer.redraw();
      viewer.pointed = label;
    };
    this.element.addEventListener("scroll", viewer.redraw);
    sheet.addEventListener("pointermove", point);
    sheet.addEventListener("pointerleave", point);
    sheet.addEventListener("click", (event) => this.choose(this.labelAt(event)));
    sheet.addEventListener("contextmenu", (event) =>
      showMenu(viewer, event, { label: this.labelAt(event) }),
    );
  }

  /** @param {number} label */
  choose(label) {
    if (!label) return;
    this.viewer.subject = { label };
    actionsOn(this.viewer, { label }).calls.run();
  }

  /**
   * Chooses the line below or above the chosen one.
   * @param {number} step
   */
  move(step) {
    const line = Math.max(this.labels.indexOf(this.viewer.scene().label) + step, 0);
    const { element } = this;
    this.choose(this.labels[line]);
    element.scrollTop = Math.min(
      line * LINE_HEIGHT,
      Math.max(element.scrollTop, (line + 1) * LINE_HEIGHT - element.clientHeight),
    );
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { metric, sides, state } = scene;
    const functions = scene.functions();
    const columns = sides
      ? this.changeColumns(metric, sides, comparedWeight(this.viewer))
      : this.weightColumns(metric, functions);
    const turned = state.sort.startsWith("-");
    const asked = state.sort.slice(Number(turned));
    const column =
      asked === "name" ? undefined : (columns.find(({ key }) => key === asked) ?? columns[0]);
    this.labels = this.narrow(
      this.sort(metric, functions, column?.values, turned),
      scene.search?.marked,
    );
    this.sheet.style.height = `${Math.min(this.labels.length, LINE_LIMIT) * LINE_HEIGHT}px`;
    this.drawHead(columns, column?.key ?? "name", turned, this.labels.length);
    const { scrollTop, clientHeight, clientWidth } = this.element;
    this.drawLines(
      metric,
      columns,
      this.labels,
      Math.max(Math.floor(scrollTop / LINE_HEIGHT), 0),
      Math.ceil(clientHeight / LINE_HEIGHT) + 1,
      clientWidth,
      scene.label,
      this.viewer.theme.dark,
    );
  }

  /**
   * @param {Column[]} columns
   * @param {string} sorted
   * @param {boolean} turned
   * @param {number} count
   */
  drawHead(columns, sorted, turned, count) {
    const name = { key: "name", title: `${spellCount(count)} function${count === 1 ? "" : "s"}` };
    byId("columns").replaceChildren(
      ...[...columns, name].map(({ key, title }) => {
        const button = makeButton(title, () =>
          this.viewer.store.set({ sort: key === sorted && !turned ? `-${key}` : key }),
        );
        button.className = key === "name" ? "function" : "figure";
        if (key === sorted) button.dataset.order = turned === (key === "name") ? "↓" : "↑";
        return button;
      }),
    );
    this.element.scrollTop = 0;
  }

  /**
   * @param {import("./data.js").Metric} metric
   * @param {Column[]} columns
   * @param {Int32Array} labels
   * @param {number} first
   * @param {number} count
   * @param {number} width
   * @param {number} chosen
   * @param {boolean} dark
   */
  drawLines({ names, kinds }, columns, labels, first, count, width, chosen, dark) {
    const room = width - /** @type {HTMLElement} */ (byId("columns").lastChild).offsetLeft - 30;
    this.sheet.style.paddingTop = `${first * LINE_HEIGHT}px`;
    this.sheet.replaceChildren(
      ...Array.from(labels.subarray(first, first + count), (label) =>
        make(
          "div",
          label === chosen ? "line chosen" : "line",
          ...columns.map(({ cell }) => cell(label)),
          make(
            "span",
            "function",
            makeSwatch(paintOf(kinds[label], names[label], dark).fill),
            this.fitter.fit(names[label], kinds[label], room),
          ),
        ),
      ),
    );
  }
}
