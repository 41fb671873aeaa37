// Starts the viewer, and redraws its panels in each animation frame in which anything changed.

import { startKeys } from "./commands.js";
import { loadProfile } from "./data.js";
import { startDetails } from "./details.js";
import { byId, readTheme } from "./dom.js";
import { startFilters } from "./filters.js";
import { Graph } from "./graph.js";
import { drawHeader } from "./header.js";
import { memo, whenChanged } from "./memo.js";
import { makeScene } from "./scene.js";
import { Store } from "./state.js";
import { Table } from "./table.js";
import { Timeline } from "./timeline.js";
import { showsTable, startToolbar } from "./toolbar.js";
import { drawVerdict } from "./verdict.js";

/** @param {import("./scene.js").Scene} scene */
function whyEmpty({ whole, total, roots }) {
  if (!whole) return "This profile is empty. The notes above say why.";
  if (!total) return "Nothing passes the filters. Esc removes them.";
  return roots.main.total
    ? ""
    : "That function is in none of these stacks. Choose one in the table.";
}

/**
 * Forgets a chosen frame whose graph is gone, but keeps its function.
 * @param {import("./scene.js").Viewer} viewer
 * @param {import("./scene.js").Scene} scene
 */
function updateSubject(viewer, { roots }) {
  const { subject } = viewer;
  const walk = subject?.frame?.walk;
  if (subject && walk && walk !== roots.main.walk && walk !== roots.callers?.walk)
    viewer.subject = subject.label ? { label: subject.label } : null;
}

/** @param {import("./data.js").Profile} profile */
function start(profile) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const sceneOf = memo(makeScene);
  let pending = false;
  const redraw = () => {
    if (!pending) requestAnimationFrame(draw);
    pending = true;
  };
  const store = new Store(redraw);
  /** @type {import("./scene.js").Viewer} */
  const viewer = {
    profile,
    store,
    redraw,
    scene: () => sceneOf(profile, store.state),
    theme: readTheme(),
    subject: null,
    pointed: 0,
  };
  const timeline = new Timeline(viewer);
  const panels = {
    main: new Graph(viewer, byId("graph"), "zoom"),
    callers: new Graph(viewer, byId("callers"), "callers"),
    table: new Table(viewer),
  };
  const bars = [startToolbar(viewer), startFilters(viewer), startDetails(viewer)];
  const themeOf = memo((/** @type {boolean} */ dark) => {
    document.documentElement.className = dark ? "dark" : "";
    return readTheme();
  });
  // Labels are numbered afresh in each metric.
  const onMetric = whenChanged(() => Object.assign(viewer, { subject: null, pointed: 0 }));

  function draw() {
    pending = false;
    const scene = viewer.scene();
    const { state, roots } = scene;
    viewer.theme = themeOf(state.theme ? state.theme === "dark" : prefersDark.matches);
    onMetric(scene.metric);
    updateSubject(viewer, scene);
    bars.forEach((drawBar) => drawBar());
    byId("message").textContent = whyEmpty(scene);
    byId("table").hidden = !showsTable(state);
    byId("graphs").classList.toggle("calls", Boolean(roots.callers));
    timeline.draw(scene);
    panels.main.draw(scene, roots.main, state.flame && !roots.callers);
    if (roots.callers) panels.callers.draw(scene, roots.callers, true);
    if (showsTable(state)) panels.table.draw(scene);
  }

  drawHeader(profile);
  drawVerdict(viewer);
  startKeys(viewer, panels);
  prefersDark.addEventListener("change", redraw);
  const observer = new ResizeObserver(redraw);
  for (const id of ["graph", "tracks", "lines"]) observer.observe(byId(id));
  document.body.classList.remove("loading");
  draw();
  performance.mark("drawn");
}

loadProfile().then(start, (error) => {
  byId("message").textContent =
    "DecompressionStream" in window
      ? `This file is damaged or cut short (${error}). Write it again with stackfuse report.`
      : "This browser is too old: it needs Chrome 104, Firefox 113, Safari 16.4 or later.";
});
