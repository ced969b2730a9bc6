// What a search finds, in the SVG and in the page.

/**
 * Whether a text that no name holds is still meant as a name. As a regular expression, `f()` would
 * find every name with an f, and `[truncated]` nearly all.
 * @param {string} text
 */
function looksLikeName(text) {
  const hasEmptyBrackets = /\(\)|\[\]/.test(text) && !/[\\|^$]|\.\*/.test(text);
  const isBracketedWord = /^\[[\w .+-]{4,}\]$/.test(text) && !/a-[fz]|0-9/i.test(text);
  return hasEmptyBrackets || isBracketedWord;
}

/**
 * A whole name finds that function alone, and a part of one is taken letter for letter. Any other
 * text is a regular expression. Gives null for a broken one.
 * @param {string} text @param {string[]} names all that could be found @param {boolean} ignoresCase
 * @returns {{test: (name: string) => boolean, isWholeName: boolean} | null}
 */
export function parseSearch(text, names, ignoresCase) {
  // The page cuts very long names short.
  const isWhole = (/** @type {string} */ name) => name === text || (name.endsWith("…") && text.startsWith(name.slice(0, -1)));
  if (names.some(isWhole)) return { test: isWhole, isWholeName: true };

  const fold = (/** @type {string} */ name) => (ignoresCase ? name.toLowerCase() : name);
  const holdsText = (/** @type {string} */ name) => fold(name).includes(fold(text));
  if ((/\w/.test(text) && names.some(holdsText)) || looksLikeName(text)) return { test: holdsText, isWholeName: false };

  try {
    const pattern = new RegExp(text, ignoresCase ? "i" : "");
    return { test: (name) => pattern.test(name), isWholeName: false };
  } catch {
    return null;
  }
}
