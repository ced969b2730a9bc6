// The hot functions' source lines and instructions, side by side.

import { button, clipped, fill, make, meter } from "./dom.js";
import { percent } from "./format.js";
import { List } from "./list.js";
import { go, indexIn } from "./state.js";
/** @import {Selection} from "./selection.js" */
/** @import {State} from "./state.js" */
/** @import {Instruction, Listing, Remark} from "./unpack.js" */

/**
 * A row of either pane. `lines` has its own source line, and those that it was inlined into.
 * @typedef {Instruction | Remark} CodeRow
 */

/** @param {Listing} listing @returns {CodeRow[]} */
function sourceRows({ files }) {
  return files.flatMap(({ path, hasText, lines }, file) => [
    { remark: hasText ? path : `${path} (its text is not in this page)`, isLoop: false },
    ...lines.filter((line) => hasText || line.periods.length).flatMap(({ number, text, periods }, index) => [
      ...(hasText && index && lines[index - 1].number + 1 < number ? [{ remark: "⋯", isLoop: false }] : []),
      { address: String(number), text: text ?? "", place: hasText ? null : path.replace(/.*\//, ""), lines: [`${file}-${number}`], loops: 0, periods },
    ]),
  ]);
}

class CodePane {
  #list = new List("code", 20);

  /** @param {string} title */
  constructor(title) {
    this.element = make("section", `pane ${title.toLowerCase()}`, make("h3", "", title), this.#list.element);
  }

  /** @param {CodeRow[]} rows @param {number} event @param {number} whole @param {string} line the chosen one */
  show(rows, event, whole, line) {
    const periodOf = (/** @type {CodeRow} */ row) => ("periods" in row && row.periods[event]) || 0;
    const isChosen = (/** @type {CodeRow} */ row) => "lines" in row && row.lines.includes(line);
    const peak = rows.reduce((most, row) => Math.max(most, periodOf(row)), 0);
    this.element.hidden = !rows.length;
    this.#list.show(rows.length, (index) => {
      const row = rows[index];
      if ("remark" in row) return make("div", row.isLoop ? "remark loop" : "remark", clipped(row.remark));
      const period = periodOf(row);
      const element = make(
        "div",
        isChosen(row) ? "row chosen" : "row",
        meter(period ? percent(period, whole) : "", period && period / peak),
        make("span", "address", row.address),
        clipped(row.text, "statement"),
        row.place && make("span", "place", row.place),
      );
      element.style.setProperty("--loops", String(Math.min(row.loops, 4)));
      // A drag to copy text is no click.
      element.addEventListener("click", () => String(getSelection()) || go({ line: row.lines[0] ?? "" }));
      return element;
    });
    const candidates = rows.some(isChosen) ? rows.filter(isChosen) : line ? [] : rows;
    const hottest = candidates.reduce((best, row) => (periodOf(row) > periodOf(best) ? row : best), candidates[0]);
    if (!this.element.querySelector(".chosen") || !this.element.matches(":hover")) this.#list.reveal(rows.indexOf(hottest));
  }
}

export class CodeView {
  #menu = make("div", "menu");
  #about = make("div", "about");
  #source = new CodePane("Source");
  #assembly = new CodePane("Assembly");
  #panes = make("div", "panes", this.#source.element, this.#assembly.element);
  element = make("div", "code-view", this.#menu, make("div", "stack", this.#about, this.#panes));

  /** @param {Selection} selection @param {State} state */
  show({ profile: { listings, frames }, eventIndex, unfiltered }, state) {
    const periodOf = (/** @type {Listing} */ listing) => listing.periods?.[eventIndex] ?? -1;
    const order = [...listings].sort((a, b) => periodOf(b) - periodOf(a));
    const listing = listings[indexIn(state.piece, listings)] ?? order[0];
    const shareOf = (/** @type {Listing} */ it) => (it.periods ? percent(periodOf(it), unfiltered) : "no code");
    const entries = order.map((it) => {
      const choice = { piece: String(listings.indexOf(it)), function: String(it.frame), line: "", zoom: "" };
      const entry = button("", it === listing ? "chosen" : "", () => go(choice));
      fill(entry, clipped(frames[it.frame].name, "name"), make("span", "number muted", shareOf(it)));
      return entry;
    });
    const hadFocus = this.#menu.contains(document.activeElement);
    fill(this.#menu, ...entries);
    if (hadFocus) entries[order.indexOf(listing)].focus();

    const { name, module } = frames[listing.frame];
    const counted = listing.instructions.length ? "what is inlined into it" : "all that it calls";
    const share = listing.periods ? ` · ${shareOf(listing)} of all. Shares below are of this function. A line counts ${counted}.` : "";
    fill(
      this.#about,
      make("h2", "", clipped(name, "name")),
      make("p", "muted", module + share),
      ...listing.warnings.map((warning) => make("p", "warning", warning)),
    );
    this.#source.element.classList.toggle("bare", !listing.files[0]?.hasText);
    // Both must have their final size before either scrolls.
    this.#source.element.hidden = !listing.files.length;
    this.#assembly.show(listing.instructions, eventIndex, periodOf(listing), state.line);
    this.#source.show(sourceRows(listing), eventIndex, periodOf(listing), state.line);
  }
}
