// Building the page from nodes and text, never from markup.

/** @typedef {Node | string} Child */

/** Controls would be invisible, and direction overrides would reorder what stands around them. */
const UNPRINTABLE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

/** @param {Child} child */
function printable(child) {
  if (typeof child !== "string") return child;
  return child.replaceAll("\r\n", "\n").replace(UNPRINTABLE, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {Element} E
 * @param {E} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.map(printable));
  return parent;
}

/**
 * @param {string} shape A tag and its classes, as in `p.quiet`.
 * @param {Child[]} children
 */
export function make(shape, ...children) {
  const [tag, ...classes] = shape.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, ...children);
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Fills `parent` anew only if `data` has changed, so that a selection or an open entry survives a poll.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Child[]} children
 */
export function redraw(parent, data, children) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) !== key) fill(parent, ...children());
  drawn.set(parent, key);
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return "–";
  const [value, unit] = ms < 1000 ? [ms, "ms"] : [ms / 1000, "s"];
  return `${Number(value.toPrecision(2))} ${unit}`;
}

/** @param {number} seconds */
export function age(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}
