// What the reader has chosen. It lives in the URL's fragment and nowhere else.

const KEYS = /** @type {const} */ ([
  "view", "event", "thread", "rank", "time", "search", "mode", "zoom", "function", "sort", "piece", "line", "theme",
  "compared", "panel", "measure", "widths", "diffzoom",
]);

/** A choice that was not made is empty. @typedef {Record<(typeof KEYS)[number], string>} State */

export function currentState() {
  const pairs = new URLSearchParams(location.hash.slice(1));
  return /** @type {State} */ (Object.fromEntries(KEYS.map((key) => [key, pairs.get(key) ?? ""])));
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} amends whether this only continues the last step, as a further letter does
 */
export function go(changes, amends = false) {
  const chosen = Object.entries({ ...currentState(), ...changes }).filter(([, value]) => value);
  const fragment = String(new URLSearchParams(chosen));
  if (fragment === location.hash.slice(1)) return;
  history[amends ? "replaceState" : "pushState"](null, "", `#${fragment}`);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The position in `list` that a choice names, or -1. @param {string} text @param {{length: number}} list */
export function indexIn(text, list) {
  return /^\d+$/.test(text) && Number(text) < list.length ? Number(text) : -1;
}
