// The data that tison packed into the page.

/**
 * @typedef {{name: string, module: string, kind: string}} Frame
 * @typedef {{name: string, tid: number, rank: number | null}} Thread
 * @typedef {{rank: number, host: string, computation: number, hiddenKernel: number | null, offCpu: number | null, isOutlier: boolean}} Member
 * @typedef {{name: string, module: string, isWaiting: boolean, periods: number[], slowest: string, imbalance: string}} Spread
 * @typedef {{findings: string[], members: Member[], functions: Spread[]}} Ranks
 * @typedef {{name: string, isClock: boolean, hasStacks: boolean, hasSamples: boolean, ranks: Ranks | null}} SampledEvent
 * @typedef {{number: number, text: string | null, periods: number[]}} SourceLine
 * @typedef {{path: string, hasText: boolean, lines: SourceLine[]}} SourceFile
 * @typedef {{address: string, text: string, place: string | null, lines: string[], loops: number, periods: number[]}} Instruction
 * @typedef {{remark: string, isLoop: boolean}} Remark
 * @typedef {{frame: number, warnings: string[], periods: number[] | null, files: SourceFile[], instructions: (Instruction | Remark)[]}} Listing
 * @typedef {{slice: number, count: number, hosts: number}} Timeline
 *
 * @typedef {{before: number, after: number, relative: number | null, low: number, high: number | null, verdict: string}} Change
 * @typedef {{names: string[], event: string | null, isClock: boolean, whole: number}} Side
 * @typedef {{name: string, module: string, tags: string[], own: Change, total: Change}} Entry
 * @typedef {{frame: number, depth: number, isMoved: boolean, total: Change}} ChangedNode
 *
 * @typedef {object} Comparison
 * @property {Side} before
 * @property {Side} after
 * @property {boolean} hasOneEvent
 * @property {boolean} hasIntervals
 * @property {boolean} hasStacks
 * @property {number} confidence
 * @property {string[]} notes
 * @property {string[]} warnings
 * @property {Change} total
 * @property {{name: string, isClock: boolean, change: Change | null}[]} counters
 * @property {Entry[]} entries
 * @property {{name: string, module: string}[]} frames
 * @property {ChangedNode[]} nodes depth first
 *
 * @typedef {object} About
 * @property {string} title
 * @property {[string, string][]} facts
 * @property {string[]} limits
 * @property {SampledEvent[]} events
 * @property {Thread[]} threads
 * @property {Frame[]} frames
 * @property {Timeline | null} timeline
 * @property {Listing[]} listings
 * @property {Comparison[]} comparisons
 * @property {{figures: string[], shortfalls: string[], warnings: string[]}} quality `shortfalls` are the figures that are not 0.
 *
 * @typedef {object} Stacks Stack i is `frames` from `starts[i]` up to `starts[i + 1]`, root first.
 * @property {Uint32Array} frames
 * @property {Uint32Array} starts
 *
 * @typedef {Record<"stack" | "event" | "thread" | "slice" | "samples" | "period", Float64Array>} Sums
 * @typedef {About & {stacks: Stacks, sampled: Float64Array, sums: Sums}} Profile `sampled` has a frame for each stack.
 */

class Unpacker {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  number() {
    if (this.bytes[this.at] < 128) return this.bytes[this.at++];
    // Shifts would stop at 32 bits.
    for (let number = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      number += (byte & 127) * scale;
      if (!(byte & 128)) return number;
    }
  }

  text() {
    const length = this.number();
    return new TextDecoder().decode(this.bytes.subarray(this.at, (this.at += length)));
  }

  column() {
    const column = new Float64Array(this.number());
    for (let index = 0; index < column.length; index++) column[index] = this.number();
    return column;
  }

  /** A column of steps around a dial. @param {number} size */
  steps(size) {
    const column = this.column();
    for (let index = 1; index < column.length; index++) {
      const sum = column[index] + column[index - 1];
      column[index] = sum < size ? sum : sum - size;
    }
    return column;
  }

  /** @returns {Stacks} */
  stacks() {
    const [shared, rests, added] = [this.column(), this.column(), this.column()];
    const starts = new Uint32Array(shared.length + 1);
    shared.forEach((count, stack) => (starts[stack + 1] = starts[stack] + count + rests[stack]));
    const frames = new Uint32Array(starts[shared.length]);
    for (let stack = 0, next = 0; stack < shared.length; stack++) {
      if (stack) frames.copyWithin(starts[stack], starts[stack - 1], starts[stack - 1] + shared[stack]);
      for (let at = starts[stack] + shared[stack]; at < starts[stack + 1]; at++) frames[at] = added[next++];
    }
    return { frames, starts };
  }
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {any} packed the list that `comparison.rs` makes of a node @returns {ChangedNode} */
function changedNode([frame, depth, isMoved, before, after, relative, low, high, verdict]) {
  return { frame, depth, isMoved, total: { before, after, relative, low, high, verdict } };
}

/** @param {string} base64 @returns {Promise<Profile>} */
export async function unpack(base64) {
  const read = new Unpacker(await inflate(base64));
  /** @type {About} */
  const about = JSON.parse(read.text());
  for (const comparison of about.comparisons) comparison.nodes = comparison.nodes.map(changedNode);
  const [stacks, sampled] = [read.stacks(), read.column()];
  const sums = {
    stack: read.steps(sampled.length),
    event: read.column(),
    thread: read.column(),
    slice: read.steps(about.timeline?.count ?? 1),
    samples: read.column(),
    period: read.column(),
  };
  return { ...about, stacks, sampled, sums };
}
