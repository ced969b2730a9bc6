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

/** @param {number} relative @param {(number: number) => number} round picks the last digit */
function relativeText(relative, round = Math.round) {
  const places = Math.abs(relative) < 10 ? 1 : 0;
  return signed(round(relative * 10 ** (2 + places)), (size) => `${(size / 10 ** places).toFixed(places)}%`);
}

/** @param {Change} change */
export function changeText({ relative, before, after }) {
  return relative === null ? (after && !before ? "new" : "–") : relativeText(relative);
}

/** Rounded outwards, so that it never looks narrower than it is. @param {Change} change */
export function intervalText({ low, high }) {
  const least = relativeText(low, Math.floor);
  if (high === null) return low > -1 ? `${least} upwards` : "unbounded";
  return `${least} to ${relativeText(high, Math.ceil)}`;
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
