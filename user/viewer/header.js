// What was recorded, and what the recording lacks. It is always in sight.

import { byId, make } from "./dom.js";

/** No line has room for more, and the dialog has it all. */
const HEADER_TEXT_LIMIT = 1000;

/** @param {import("./data.js").Profile} profile */
export function drawHeader({ title, commands, facts, caveats, about }) {
  document.title = `${title} – stackfuse`;
  byId("title").textContent = byId("title").title = title;
  byId("command").textContent = commands.join("  ·  ").slice(0, HEADER_TEXT_LIMIT);
  byId("facts").replaceChildren(
    ...facts.map(({ value, text, warning }) =>
      make("span", warning ? "fact warning" : "fact", make("b", "", value), ` ${text}`),
    ),
  );
  byId("caveats").hidden = !caveats.length;
  byId("caveats").replaceChildren(
    make("span", "", caveats.join(" ").slice(0, HEADER_TEXT_LIMIT)),
    make("b", "", caveats.length > 1 ? `All ${caveats.length} notes` : "More"),
  );

  const rows = [...commands.map((command) => ["Command", command]), ...about];
  byId("about-list").replaceChildren(
    ...rows.flatMap(([key, value]) => [make("dt", "", key), make("dd", "", value)]),
  );
  for (const text of caveats.length ? caveats : ["Nothing was lost."])
    byId("about-caveats").append(make("li", "", text));
  for (const id of ["facts", "caveats", "command"])
    byId(id).addEventListener("click", () =>
      /** @type {HTMLDialogElement} */ (byId("about")).showModal(),
    );
}
