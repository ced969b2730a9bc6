// The flame graph of the chosen samples: from the roots, from the leaves, or around a function.

import { Segments, button, fill, make, swatch } from "./dom.js";
import { Flame } from "./flame.js";
import { cost, percent } from "./format.js";
import { KINDS, matching, originOf } from "./selection.js";
import { currentState, go, indexIn } from "./state.js";
import { CallTree, pathTo, sumUnder } from "./tree.js";
/** @import {Selection} from "./selection.js" */
/** @import {State} from "./state.js" */
/** @import {Branch} from "./tree.js" */
/** @import {Profile} from "./unpack.js" */

const MODES = [
  { mode: "", label: "Top down", isInverted: false, hasFocus: false },
  { mode: "inverted", label: "Inverted", isInverted: true, hasFocus: false },
  { mode: "callers", label: "Callers", isInverted: true, hasFocus: true },
  { mode: "callees", label: "Callees", isInverted: false, hasFocus: true },
];

/** @param {Selection} selection @param {Branch} branch */
function describeBranch(selection, branch) {
  const frame = selection.profile.frames[branch.frame];
  const weight = cost(sumUnder(branch, selection.samples), branch.weight, selection.event);
  return [
    make("strong", "name", frame?.name ?? "all"),
    make("span", "", `${percent(branch.weight, selection.period)} · ${weight}`),
    frame ? make("span", "muted", originOf(frame)) : null,
  ];
}

export class GraphView {
  #flame = new Flame();
  #modes = new Segments(MODES.map(({ mode, label }) => [mode, label]), (mode) => go({ mode, zoom: "" }));
  #reset = button("Reset zoom", "link", () => go({ zoom: "" }));
  #legend = make("span", "legend optional");
  #bar = make("div", "bar", this.#modes.element, this.#reset, make("span", "spring"), this.#legend);
  element = make("div", "stack", this.#bar, this.#flame.element);
  /** @type {{key: string, tree: CallTree} | undefined} */
  #last;

  /** @param {Profile} profile */
  constructor({ frames }) {
    const kinds = new Set(frames.map((frame) => frame.kind));
    fill(this.#legend, ...[...KINDS].map(([kind, label]) => kinds.has(kind) && swatch(kind, label)));
  }

  /** @param {Selection} selection @param {State} state */
  show(selection, state) {
    const { frames, stacks } = selection.profile;
    const chosen = indexIn(state.function, frames);
    const mode = MODES.find((it) => it.mode === state.mode && (chosen >= 0 || !it.hasFocus)) ?? MODES[0];
    const focus = mode.hasFocus ? chosen : -1;
    const key = [selection.key, mode.mode, focus].join();
    if (this.#last?.key !== key) {
      this.#last = { key, tree: new CallTree(stacks, selection.periods, frames, mode.isInverted, focus) };
    }
    const { tree } = this.#last;
    const zoomed = tree.follow(state.zoom);
    this.#reset.hidden = zoomed === tree.root;
    this.#modes.press(mode.mode);
    [...this.#modes.buttons.values()].forEach((control, index) => (control.disabled = MODES[index].hasFocus && chosen < 0));
    this.#flame.show({
      tree,
      zoomed,
      matches: matching(state.search, frames),
      colourOf: (branch) => frames[branch.frame].kind,
      describe: (branch) => describeBranch(selection, branch),
      zoom: (branch) => {
        // The function at the root stays the chosen one.
        const isKept = mode.hasFocus || branch.frame < 0;
        go({ zoom: pathTo(branch), function: isKept ? currentState().function : String(branch.frame) });
      },
    });
  }
}
