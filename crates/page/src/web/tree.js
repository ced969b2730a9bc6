// Call trees that grow only where they are looked at, so that a large profile opens at once.

/** @import {Stacks} from "./unpack.js" */

/**
 * @typedef {object} Branch
 * @property {number} frame -1 for the root of all stacks
 * @property {Branch | null} parent
 * @property {number} depth
 * @property {number} weight
 * @property {number[]} stacks those that pass through it
 * @property {Branch[]} [children]
 */

export class CallTree {
  /**
   * @param {Stacks} stacks
   * @param {Float64Array} weights by stack
   * @param {{name: string}[]} names by frame
   * @param {boolean} isInverted whether it leads from callees to their callers
   * @param {number} focus the frame at its root, or -1
   */
  constructor(stacks, weights, names, isInverted, focus) {
    this.stacks = stacks;
    this.weights = weights;
    this.names = names;
    this.step = isInverted ? -1 : 1;
    /** For each stack, where its frame below the root is. */
    this.origins = new Int32Array(weights.length);
    /** @type {Branch} */
    this.root = { frame: focus, parent: null, depth: 0, weight: 0, stacks: [] };
    weights.forEach((weight, stack) => {
      if (!weight) return;
      let at = isInverted ? stacks.starts[stack + 1] - 1 : stacks.starts[stack];
      if (focus >= 0) {
        // Only the first meeting counts, so recursion adds no weight.
        while (this.#holds(stack, at) && stacks.frames[at] !== focus) at += this.step;
        if (!this.#holds(stack, at)) return;
        at += this.step;
      }
      this.origins[stack] = at;
      this.root.stacks.push(stack);
      this.root.weight += weight;
    });
  }

  /** @param {number} stack @param {number} at */
  #holds(stack, at) {
    return at >= this.stacks.starts[stack] && at < this.stacks.starts[stack + 1];
  }

  /** In order of name. @param {Branch} parent @returns {Branch[]} */
  childrenOf(parent) {
    return (parent.children ??= this.#onlyChild(parent) ?? this.#split(parent));
  }

  /** Most branches do not fork, and can share their list of stacks. @param {Branch} parent */
  #onlyChild(parent) {
    const { stacks, weight, depth } = parent;
    const frame = this.#frameBelow(stacks[0], depth);
    for (const stack of stacks) if (this.#frameBelow(stack, depth) !== frame) return null;
    return frame < 0 ? [] : [{ frame, parent, depth: depth + 1, weight, stacks }];
  }

  /** -1 if the stack ends at that depth. @param {number} stack @param {number} depth */
  #frameBelow(stack, depth) {
    const at = this.origins[stack] + this.step * depth;
    return this.#holds(stack, at) ? this.stacks.frames[at] : -1;
  }

  /** @param {Branch} parent */
  #split(parent) {
    /** @type {Map<number, Branch>} */
    const children = new Map();
    /** @type {Branch | undefined} */
    let child;
    for (const stack of parent.stacks) {
      const frame = this.#frameBelow(stack, parent.depth);
      if (frame < 0) continue;
      // Stacks are sorted, so most go where the last one went.
      if (child?.frame !== frame) child = children.get(frame);
      if (!child) children.set(frame, (child = { frame, parent, depth: parent.depth + 1, weight: 0, stacks: [] }));
      child.weight += this.weights[stack];
      child.stacks.push(stack);
    }
    const nameOf = (/** @type {Branch} */ branch) => this.names[branch.frame].name;
    return [...children.values()].sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
  }

  /** The branch that a path leads to, or the last one on the way that exists. @param {string} path */
  follow(path) {
    let branch = this.root;
    for (const frame of path.split(".")) {
      const child = this.childrenOf(branch).find((it) => String(it.frame) === frame);
      if (!child) break;
      branch = child;
    }
    return branch;
  }
}

/** The branches from the root to this one. @param {Branch} branch */
export function lineageOf(branch) {
  const lineage = [branch];
  for (let above = branch.parent; above; above = above.parent) lineage.push(above);
  return lineage.reverse();
}

/** What `follow` takes. @param {Branch} branch */
export const pathTo = (branch) => lineageOf(branch).slice(1).map((it) => it.frame).join(".");

/** @param {Branch} branch @param {Float64Array} column by stack */
export const sumUnder = (branch, column) => branch.stacks.reduce((sum, stack) => sum + column[stack], 0);
