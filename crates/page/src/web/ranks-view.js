// A job's functions by rank, as a heat map.

import { clipped, fill, make, swatch, withTooltip } from "./dom.js";
import { amount } from "./format.js";
import { go } from "./state.js";
/** @import {Selection} from "./selection.js" */
/** @import {Member, Ranks} from "./unpack.js" */

/** With more ranks, a column shows the largest figure of several. */
const MOST_COLUMNS = 128;
const MOST_LABELS = 16;

class HeatMap {
  /** @param {Selection} selection @param {Ranks} ranks */
  constructor({ event, profile }, ranks) {
    this.event = event;
    this.ranks = ranks;
    this.canFilter = profile.threads.some((thread) => thread.rank !== null);
    this.span = Math.ceil(ranks.members.length / MOST_COLUMNS);
    /** The indices of the members in each column. */
    this.columns = Array.from({ length: Math.ceil(ranks.members.length / this.span) }, (_, column) =>
      ranks.members.slice(column * this.span, (column + 1) * this.span).map((_, index) => column * this.span + index),
    );
    this.peak = ranks.functions.flatMap((it) => it.periods).reduce((most, it) => Math.max(most, it), 1);
  }

  /** @param {string} className @param {string} name @param {number[]} periods by member @param {number} peak */
  #cells(className, name, periods, peak) {
    const cells = this.columns.map((indices) => {
      const index = indices.reduce((best, it) => (periods[it] > periods[best] ? it : best));
      const { rank, host, isOutlier } = this.ranks.members[index];
      const cell = make("span", isOutlier ? "outlier" : "");
      cell.style.setProperty("--share", String(periods[index] / peak));
      if (this.canFilter) cell.addEventListener("click", () => go({ view: "graph", rank: String(rank), thread: "" }));
      return withTooltip(cell, () => [
        make("strong", "name", name),
        make("span", "", `Rank ${rank} on ${host}: ${amount(periods[index], this.event)}`),
        this.canFilter && make("span", "muted", "Click for this rank's flame graph"),
      ]);
    });
    return make("span", `cells ${className}`, ...cells);
  }

  /** Time that samples cannot show. @param {string} name @param {(number | null)[]} seconds by member */
  #times(name, seconds) {
    if (seconds.every((it) => it === null)) return make("span", "muted", "not measured");
    const peak = this.ranks.members.reduce((most, it) => Math.max(most, it.hiddenKernel ?? 0, it.offCpu ?? 0), 1e-9);
    const cells = this.columns.map((indices) => {
      const index = indices.reduce((best, it) => ((seconds[it] ?? -1) > (seconds[best] ?? -1) ? it : best));
      const { rank, host } = this.ranks.members[index];
      const time = seconds[index];
      const cell = make("span", "");
      const scale = this.event.isClock ? Math.max(peak, this.peak / 1e9) : peak;
      cell.style.setProperty("--share", String((time ?? 0) / scale));
      const text = time === null ? "not measured" : `${time.toFixed(3)} s`;
      return withTooltip(cell, () => [make("strong", "name", name), make("span", "", `Rank ${rank} on ${host}: ${text}`)]);
    });
    return make("span", "cells waiting", ...cells);
  }

  rows() {
    const { members, functions } = this.ranks;
    const stride = 2 ** Math.ceil(Math.log2(Math.ceil(this.columns.length / MOST_LABELS)));
    const labels = this.columns.map(([first], column) => make("span", "", column % stride ? "" : String(members[first].rank)));
    const work = members.map((/** @type {Member} */ member) => member.computation);
    /** @type {(className: string, name: HTMLElement, cells: HTMLElement, ...figures: string[]) => HTMLElement} */
    const row = (className, name, cells, ...figures) =>
      make("div", `row ${className}`, name, cells, ...figures.map((it) => make("span", "number optional", it)));
    const bars = this.#cells("bars", "Computation", work, work.reduce((most, it) => Math.max(most, it), 1));
    return [
      row("tall", make("span", "muted", "All computation"), bars),
      row("", make("span", "muted", "Hidden in the kernel"), this.#times("Hidden in the kernel", members.map((it) => it.hiddenKernel))),
      row("", make("span", "muted", "Off CPU, at least"), this.#times("Off CPU, at least", members.map((it) => it.offCpu))),
      row("head", make("span", "", "Function, by rank"), make("span", "cells labels", ...labels), "Slowest", "Imbalance"),
      ...functions.map(({ name, isWaiting, periods, slowest, imbalance }) => {
        const cells = this.#cells(isWaiting ? "waiting" : "working", name, periods, this.peak);
        return row("", clipped(name, "name"), cells, slowest, imbalance);
      }),
    ];
  }

  legend() {
    const span = this.span > 1 ? ` A column shows the largest of ${this.span} ranks.` : "";
    return make(
      "p",
      "legend",
      swatch("working", "computation"),
      swatch("waiting", "MPI, OpenMP or the system: mostly waiting"),
      `In each function itself. The strongest colour is ${amount(this.peak, this.event)}.${span}`,
    );
  }
}

export class RanksView {
  element = make("div", "sheet");

  /** @param {Selection} selection */
  show(selection) {
    const { ranks, name } = selection.event;
    if (!ranks) return fill(this.element, make("p", "muted", `Fewer than two ranks have samples of ${name}.`));
    const map = new HeatMap(selection, ranks);
    const findings = make("div", "findings", ...ranks.findings.map((finding) => make("p", "", finding)));
    fill(this.element, findings, make("div", "heat-map", ...map.rows()), map.legend());
  }
}
