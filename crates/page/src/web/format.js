// Numbers in words.

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

/** @param {number} number */
export const grouped = (number) => WHOLE.format(number);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(2)}%`;

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  const power = [9, 6, 3].find((it) => Math.abs(nanoseconds) >= 10 ** it) ?? 0;
  const unit = nanoseconds ? ["ns", "µs", "ms", "s"][power / 3] : "s";
  return `${SHORT.format(nanoseconds / 10 ** power)} ${unit}`;
}

/** A period: time for a clock, and a count otherwise. @param {number} period @param {{isClock: boolean}} event */
export const amount = (period, event) => (event.isClock ? duration(period) : grouped(period));

/** As in "12 samples · 3 ms". @param {number} samples @param {number} period @param {{isClock: boolean}} event */
export function cost(samples, period, event) {
  return `${counted(samples, "sample")} · ${event.isClock ? duration(period) : counted(period, "event")}`;
}
