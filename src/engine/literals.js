// Finds an integer in a script's code that JavaScript would round as it reads the script.

/** Matches what looks like an integer with no `n`, even inside a string or a comment. */
const INTEGER = /(?<![\w$.])(?:0[box][\da-f_]+|\d[\d_]*)(?![\w$])/gi;

/** @param {string} source */
function compiles(source) {
  try {
    Function(source);
    return true;
  } catch {
    return false;
  }
}

/**
 * Puts a letter into each match. That is a syntax error in a number, and harmless in a string, a
 * comment or a regular expression, so the engine's own parser tells which of them are code.
 * @param {string} source
 * @param {RegExpExecArray[]} matches
 */
function spoil(source, matches) {
  const cuts = [0, ...matches.map((match) => match.index + 1)];
  return cuts.map((cut, at) => source.slice(cut, cuts[at + 1])).join("z");
}

/**
 * Finds the first integer literal that is too long for a `Number`, and returns the failure to
 * report for it.
 * @param {string} source
 * @returns {{why: string, line: number} | undefined}
 */
export function findLongLiteral(source) {
  const isLong = (/** @type {RegExpExecArray} */ [text]) =>
    Number(text.replaceAll("_", "")) > Number.MAX_SAFE_INTEGER;
  let suspects = [...source.matchAll(INTEGER)].filter(isLong);
  if (suspects.length === 0 || compiles(spoil(source, suspects))) return undefined;
  // If the script has a syntax error of its own, that error is the one to report.
  if (!compiles(source)) return undefined;

  // A binary search finds the first suspect that is code.
  while (suspects.length > 1) {
    const half = suspects.slice(0, suspects.length >> 1);
    suspects = compiles(spoil(source, half)) ? suspects.slice(half.length) : half;
  }
  const [{ 0: digits, index }] = suspects;
  return {
    why: `RangeError: a Number cannot hold every digit of ${digits}: write ${digits}n`,
    line: source.slice(0, index).split("\n").length,
  };
}
