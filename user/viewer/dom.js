// Helpers for the page. Names are hostile, so they only ever enter it as text nodes.

/**
 * The font of style.css. Its ligatures are off, since they would turn 0x into 0×.
 * @param {CanvasRenderingContext2D} context
 */
export function setFont(context) {
  context.font = "12px Inter, system-ui, 'Segoe UI', Roboto, sans-serif";
  context.textRendering = "optimizeSpeed";
  context.textBaseline = "middle";
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
export function makeButton(text, action) {
  const button = make("button", "", text);
  button.addEventListener("click", action);
  return button;
}

/** @param {string} colour */
export function makeSwatch(colour) {
  const swatch = make("i", "swatch");
  swatch.style.background = colour;
  return swatch;
}

/**
 * Sizes and clears a canvas, and returns a context that counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function beginDrawing(canvas, width, height) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  setFont(context);
  return context;
}

/** The style sheet's colours, for drawing. */
export function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const [page, panel, line, text, faint, accent, faded] = [
    "page",
    "panel",
    "line",
    "text",
    "faint",
    "accent",
    "faded",
  ].map((name) => style.getPropertyValue(`--${name}`));
  return { dark: style.colorScheme === "dark", page, panel, line, text, faint, accent, faded };
}

/** @typedef {ReturnType<typeof readTheme>} Theme */

/**
 * Follows a press of the main button until its release.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} move called once the pointer has clearly moved
 * @param {(event: PointerEvent) => void} [click] called if it never did
 */
export function followDrag(press, move, click) {
  if (press.button) return;
  const ending = new AbortController();
  const { signal } = ending;
  let moved = false;
  addEventListener(
    "pointermove",
    (event) => {
      moved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 3;
      if (moved) move(event);
    },
    { signal },
  );
  addEventListener(
    "pointerup",
    (event) => {
      ending.abort();
      if (!moved) click?.(event);
    },
    { signal },
  );
  addEventListener("pointercancel", () => ending.abort(), { signal });
}

/**
 * Scales a span about a point in it and then shifts it, keeping it within 0 and `whole`.
 * @param {number[]} span or empty for the whole
 * @param {{whole: number, least: number}} bounds
 * @param {{factor?: number, at?: number, shift?: number}} move `at` and `shift` are in spans
 */
export function moveSpan(span, { whole, least }, { factor = 1, at = 0.5, shift = 0 }) {
  const [low, high] = span.length ? span : [0, whole];
  const size = Math.max((high - low) * factor, least);
  const start = Math.max(Math.min(low + (high - low) * at + size * (shift - at), whole - size), 0);
  return size >= whole ? [] : [start, Math.min(start + size, whole)];
}

/**
 * What a turn of the wheel asks of a span: Ctrl or a pinch zooms, and sideways scrolling shifts.
 * @param {WheelEvent} event
 * @param {number} x the pointer's place
 * @param {number} width
 */
export function wheelMove(event, x, width) {
  const unit = event.deltaMode ? 30 : 1;
  if (event.ctrlKey || event.metaKey) {
    const turn = Math.max(Math.min(event.deltaY * unit, 40), -40);
    return { factor: Math.exp(turn / 100), at: x / width };
  }
  const sideways = event.shiftKey
    ? event.deltaX || event.deltaY
    : Math.abs(event.deltaX) > Math.abs(event.deltaY)
      ? event.deltaX
      : 0;
  return sideways ? { shift: (sideways * unit) / width } : null;
}
