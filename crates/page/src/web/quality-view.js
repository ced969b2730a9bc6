// What the profile cannot show, and where it was recorded.

import { make } from "./dom.js";
/** @import {Profile} from "./unpack.js" */

/** @param {string} title @param {string[][]} pairs */
function definitions(title, pairs) {
  const items = pairs.flatMap(([term, meaning]) => [make("dt", "", term), make("dd", "", meaning)]);
  return pairs.length ? make("section", "", make("h2", "", title), make("dl", "", ...items)) : null;
}

export class QualityView {
  /** @param {Profile} profile */
  constructor({ quality: { figures, warnings }, facts }) {
    this.element = make(
      "div",
      "sheet prose",
      ...warnings.map((warning) => make("p", "warning", warning)),
      definitions("Samples", figures.map((figure) => figure.split(/: (.*)/))),
      definitions("Recording", facts),
    );
  }

  show() {}
}
