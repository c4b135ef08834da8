// Parses JSON that a client or a toolkit wrote, and keeps every digit of its numbers.

/** TypeScript does not know this part of the standard yet. */
const raw = /** @type {{rawJSON: (text: string) => object, isRawJSON: (value: unknown) => boolean}} */ (/** @type {unknown} */ (JSON));

export const keepsDigits = "rawJSON" in JSON;

/**
 * Parses JSON. Each number becomes an object that `JSON.stringify` writes with the original digits.
 * @param {string} text
 * @returns {unknown}
 */
export function parseExactly(text) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const keepDigits = (_, value, context) => (typeof value === "number" && context ? raw.rawJSON(context.source) : value);
  return JSON.parse(text, keepDigits);
}

/**
 * Tells whether a value from `parseExactly` is an object or an array.
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function hasMembers(value) {
  return typeof value === "object" && value !== null && !raw.isRawJSON(value);
}
