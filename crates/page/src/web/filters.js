// The controls that choose samples, and the search.

import { fill, find, make } from "./dom.js";
import { cost, percent } from "./format.js";
import { matchedWeight, matching, parseRanges, threadChoices } from "./selection.js";
import { currentState, go } from "./state.js";
import { TimelineStrip, spanText } from "./timeline.js";
/** @import {Selection} from "./selection.js" */
/** @import {State} from "./state.js" */
/** @import {Profile} from "./unpack.js" */

const MOST_CHOICES = 500;

/** Makes a text field follow and lead one choice. @param {HTMLInputElement} field @param {"search" | "rank"} key */
export function bindField(field, key) {
  field.addEventListener("input", () => go({ [key]: field.value }, Boolean(currentState()[key])));
  field.addEventListener("keydown", (event) => event.key === "Escape" && go({ [key]: "" }));
}

/** @param {HTMLInputElement} field @param {string} text @param {boolean} isValid */
export function showField(field, text, isValid) {
  field.value = text;
  field.ariaInvalid = String(Boolean(text) && !isValid);
}

/** The busiest threads, by name and one by one. @param {Profile} profile */
function threadGroups({ threads, sums }) {
  const samples = new Float64Array(threads.length);
  sums.thread.forEach((thread, row) => (samples[thread] += sums.samples[row]));
  /** @type {Map<string, {label: string, samples: number}>[]} */
  const groups = [new Map(), new Map()];
  threads.forEach((thread, index) => {
    const [byName, byId] = threadChoices(thread);
    const add = (/** @type {number} */ group, /** @type {string} */ value, /** @type {string} */ label) =>
      groups[group].set(value, { label, samples: samples[index] + (groups[group].get(value)?.samples ?? 0) });
    if (samples[index]) add(0, byName, thread.name);
    if (samples[index] && thread.tid >= 0) add(1, byId, `${byId} ${thread.name}`);
  });
  return groups.map((group, index) => {
    const busiest = [...group].sort(([, a], [, b]) => b.samples - a.samples).slice(0, MOST_CHOICES);
    const options = busiest.map(([value, { label }]) => new Option(label, value));
    const label = ["By name", "By id"][index] + (group.size > MOST_CHOICES ? `, the ${MOST_CHOICES} busiest` : "");
    return Object.assign(make("optgroup", "", ...options), { label, hidden: !options.length });
  });
}

export class Filters {
  element = find("filters", HTMLElement);
  #thread = find("thread", HTMLSelectElement);
  #rank = find("rank", HTMLInputElement);
  #search = find("search", HTMLInputElement);
  #strip;

  /** @param {Profile} profile */
  constructor(profile) {
    this.#strip = profile.timeline && new TimelineStrip(profile.timeline);
    find("timeline", HTMLElement).hidden = !profile.timeline;
    fill(this.#thread, new Option("All threads", ""), ...threadGroups(profile));
    this.#thread.addEventListener("change", () => go({ thread: this.#thread.value }));
    this.#rank.hidden = profile.threads.every((thread) => thread.rank === null);
    bindField(this.#rank, "rank");
    bindField(this.#search, "search");
    find("clear", HTMLElement).addEventListener("click", () => go({ thread: "", rank: "", time: "" }));
  }

  /** @param {Selection} selection @param {State} state */
  show(selection, state) {
    const { profile, span, isFiltered, period } = selection;
    this.#thread.value = state.thread;
    showField(this.#rank, state.rank, parseRanges(state.rank) !== null);
    this.#strip?.show(selection);
    find("clear", HTMLElement).hidden = !isFiltered;
    const parts = [
      span && profile.timeline && spanText(span, profile.timeline),
      cost(selection.sampleCount, period, selection.event),
      isFiltered && `${percent(period, selection.unfiltered)} of all`,
    ];
    fill(find("chosen", HTMLElement), parts.filter(Boolean).join(" · "));

    const matches = matching(state.search, profile.frames);
    const share = matches && percent(matchedWeight(profile.stacks, selection.periods, matches), period);
    showField(this.#search, state.search, matches !== null);
    fill(find("matched", HTMLElement), share ? `${share} matched` : state.search && "Not a regular expression");
  }
}
