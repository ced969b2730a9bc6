// The bar that tells of the chosen function, and leads to its other views.

import { button, clipped, fill, find, make } from "./dom.js";
import { percent } from "./format.js";
import { originOf } from "./selection.js";
import { go, indexIn } from "./state.js";
/** @import {Selection} from "./selection.js" */
/** @import {State} from "./state.js" */

/** @param {Selection} selection @param {State} state */
export function showDetails(selection, state) {
  const { frames, listings } = selection.profile;
  const bar = find("details", HTMLElement);
  const chosen = indexIn(state.function, frames);
  if (chosen < 0) return fill(bar, make("span", "muted", "Click a function for its callers, callees and source."));
  const { own, total } = selection.byFrame;
  const figure = (/** @type {string} */ label, /** @type {number} */ period) =>
    make("span", "figure", make("span", "muted", label), " ", percent(period, selection.period));
  const piece = listings.findIndex(({ frame }) => frame === chosen);
  fill(
    bar,
    clipped(frames[chosen].name, "name"),
    clipped(originOf(frames[chosen]), "muted spring optional"),
    figure("Self", own[chosen]),
    figure("Total", total[chosen]),
    button("Callers", "", () => go({ view: "graph", mode: "callers", zoom: "" })),
    button("Callees", "", () => go({ view: "graph", mode: "callees", zoom: "" })),
    piece >= 0 && button("Source", "", () => go({ view: "code", piece: String(piece), line: "" })),
  );
}
