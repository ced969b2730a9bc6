// The samples that pass the filters, summed by stack, by time and by function.

import { parseSearch } from "../../../views/src/search.js";
import { indexIn } from "./state.js";
/** @import {State} from "./state.js" */
/** @import {Frame, Profile, Stacks, Thread} from "./unpack.js" */

/** The kinds of code, each with a colour in the theme, and their labels. */
export const KINDS = new Map([
  ["application", "application"],
  ["library", "library"],
  ["kernel", "kernel"],
  ["jit", "JIT"],
  ["python", "Python"],
  ["inlined", "inlined"],
  ["ready", "waiting for a CPU"],
  ["io", "blocked on I/O"],
  ["lock", "blocked on a lock"],
  ["sleep", "other waits"],
  ["unknown", "truncated or unknown"],
  ["inferred", "inferred, and may be wrong"],
]);

/** @param {Float64Array} numbers */
const sumOf = (numbers) => numbers.reduce((sum, number) => sum + number, 0);

/** The ranges in a list such as "0-3,8", or null if it is none. @param {string} text */
export function parseRanges(text) {
  const parts = text.split(",").map((part) => /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part));
  const ranges = parts.map((part) => [Number(part?.[1]), Number(part?.[2] ?? part?.[1])]);
  return ranges.every(([first, last]) => first <= last) ? ranges : null;
}

/** The values of the thread filter that choose a thread: by name, and by id. @param {Thread} thread */
export function threadChoices({ name, tid, rank }) {
  return [`name:${name}`, rank === null ? String(tid) : `${rank}/${tid}`];
}

/** @param {Profile} profile @param {State} state */
function chosenEvent({ events }, state) {
  const index = indexIn(state.event, events);
  return events[index]?.hasSamples ? index : Math.max(0, events.findIndex((event) => event.hasSamples));
}

export class Selection {
  /** @type {Record<"own" | "ownSamples" | "total" | "totalSamples", Float64Array> | undefined} */
  #byFrame;

  /** Equal for states that choose the same samples. @param {State} state */
  static keyOf = (state) => JSON.stringify([state.event, state.thread, state.rank, state.time]);

  /** @param {Profile} profile @param {State} state */
  constructor(profile, state) {
    const slices = profile.timeline?.count ?? 1;
    const span = profile.timeline && parseRanges(state.time)?.[0];
    const ranks = profile.threads.some((it) => it.rank !== null) ? parseRanges(state.rank) : null;
    this.profile = profile;
    this.key = Selection.keyOf(state);
    this.eventIndex = chosenEvent(profile, state);
    this.event = profile.events[this.eventIndex];
    /** The first and the last slice that are chosen. */
    this.span = span ? span.map((slice) => Math.min(slice, slices - 1)) : null;
    this.isFiltered = Boolean(this.span || ranks || state.thread);
    /** By stack. */
    this.periods = new Float64Array(profile.sampled.length);
    this.samples = new Float64Array(profile.sampled.length);
    /** For each kind of code, its periods by slice, whatever time is chosen. */
    this.history = new Map([...KINDS.keys()].map((kind) => [kind, new Float64Array(slices)]));
    /** The period of the event without any filter. */
    this.unfiltered = 0;
    const hasRank = (/** @type {Thread} */ { rank }) =>
      !ranks || ranks.some(([first, last]) => rank !== null && first <= rank && rank <= last);
    this.#add(profile.threads.map((it) => hasRank(it) && (!state.thread || threadChoices(it).includes(state.thread))));
    this.period = sumOf(this.periods);
    this.sampleCount = sumOf(this.samples);
  }

  /** @param {boolean[]} threads which of them pass */
  #add(threads) {
    const { stack, event, thread, slice, samples, period } = this.profile.sums;
    const [first, last] = this.span ?? [0, Infinity];
    const historyOf = (/** @type {number} */ frame) => this.history.get(this.profile.frames[frame].kind) ?? [];
    const histories = Array.from(this.profile.sampled, historyOf);
    for (let row = 0; row < stack.length; row++) {
      if (event[row] !== this.eventIndex) continue;
      this.unfiltered += period[row];
      if (!threads[thread[row]]) continue;
      histories[stack[row]][slice[row]] += period[row];
      if (slice[row] < first || slice[row] > last) continue;
      this.periods[stack[row]] += period[row];
      this.samples[stack[row]] += samples[row];
    }
  }

  /** What each frame weighs. A sample counts once towards a total, however deep the recursion. */
  get byFrame() {
    if (this.#byFrame) return this.#byFrame;
    const { stacks, sampled, frames } = this.profile;
    const [own, ownSamples, total, totalSamples] = [0, 0, 0, 0].map(() => new Float64Array(frames.length));
    const lastStack = new Int32Array(frames.length).fill(-1);
    const count = (/** @type {number} */ frame, /** @type {number} */ stack) => {
      if (lastStack[frame] === stack) return;
      lastStack[frame] = stack;
      total[frame] += this.periods[stack];
      totalSamples[frame] += this.samples[stack];
    };
    this.samples.forEach((samples, stack) => {
      if (!samples) return;
      own[sampled[stack]] += this.periods[stack];
      ownSamples[sampled[stack]] += samples;
      count(sampled[stack], stack);
      for (let at = stacks.starts[stack]; at < stacks.starts[stack + 1]; at++) count(stacks.frames[at], stack);
    });
    return (this.#byFrame = { own, ownSamples, total, totalSamples });
  }
}

/**
 * Which frames a search finds, or null for no search or a broken one. Capitals make it heed case.
 * @param {string} search @param {{name: string}[]} frames
 */
export function matching(search, frames) {
  if (!search) return null;
  const names = frames.map((frame) => frame.name);
  const pattern = parseSearch(search, names, !/(?<!\\)[A-Z]/.test(search));
  return pattern && names.map(pattern.test);
}

/** The weight of the stacks that have a match. @param {Stacks} stacks @param {Float64Array} weights @param {boolean[]} matches */
export function matchedWeight({ frames, starts }, weights, matches) {
  let sum = 0;
  weights.forEach((weight, stack) => {
    let at = starts[stack];
    while (weight && at < starts[stack + 1] && !matches[frames[at]]) at++;
    if (at < starts[stack + 1]) sum += weight;
  });
  return sum;
}

/** As in "libc.so.6 · library". @param {Frame} frame */
export const originOf = ({ module, kind }) => [module, KINDS.get(kind)].filter(Boolean).join(" · ");
