// A change between two sides, in words and as a drawn interval.

import { make } from "./dom.js";
/** @import {Change} from "./unpack.js" */

/** Each verdict has a mark, so that none rests on colour alone. */
export const VERDICTS = /** @type {Record<string, {label: string, className: string, colour: string}>} */ ({
  slower: { label: "▲ slower", className: "slower", colour: "slower" },
  faster: { label: "▼ faster", className: "faster", colour: "faster" },
  "cannot tell": { label: "cannot tell", className: "muted", colour: "same" },
  moved: { label: "moved", className: "muted", colour: "same" },
});

/** @param {number} number @param {(size: number) => string} spell */
export const signed = (number, spell) => (number < 0 ? "−" : number > 0 ? "+" : "") + spell(Math.abs(number));

/** @param {number} relative */
const relativeText = (relative) => signed(relative, (size) => `${(100 * size).toFixed(size < 10 ? 1 : 0)}%`);

/** @param {Change} change */
export function changeText({ relative, before, after }) {
  return relative === null ? (after && !before ? "new" : "–") : relativeText(relative);
}

/** @param {Change} change */
export function intervalText({ low, high }) {
  if (high === null) return low > -1 ? `${relativeText(low)} or more` : "unbounded";
  return `${relativeText(low)} to ${relativeText(high)}`;
}

/** @param {Change} change */
export const verdictLabel = ({ verdict }) => make("span", VERDICTS[verdict].className, VERDICTS[verdict].label);

/** The estimate and its interval, on an axis from `-limit` to `limit`. @param {Change} change @param {number} limit */
export function drawnInterval({ relative, low, high, verdict }, limit) {
  const element = make("span", `interval ${VERDICTS[verdict].className}`);
  for (const [name, value] of Object.entries({ low, high, point: relative })) {
    element.style.setProperty(`--${name}`, `${50 + 50 * Math.max(-1, Math.min(1, (value ?? Infinity) / limit))}%`);
  }
  return element;
}
