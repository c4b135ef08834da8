// Building the page from nodes and text, never from markup.

/** @typedef {Node | string} Child */

/**
 * Matches the characters that would be invisible, or would reorder the text around them. The two
 * variation selectors that choose how an emoji is drawn are left alone.
 */
const UNPRINTABLE = /((?![\n\t]|\ufe0e|\ufe0f)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/gu;

/** @param {string} character */
function escaped(character) {
  return `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/** @param {Child} child */
function printable(child) {
  return typeof child === "string" ? child.replaceAll("\r\n", "\n").replace(UNPRINTABLE, escaped) : child;
}

/**
 * Renders text that a person is asked to agree to. Each escape is highlighted, so that it differs
 * from the same characters typed out, and a carriage return is shown too.
 * @param {string} text
 */
export function withMarkedEscapes(text) {
  const parts = document.createDocumentFragment();
  // The split puts each unprintable character at an odd index.
  for (const [at, part] of text.split(UNPRINTABLE).entries()) {
    if (at % 2 === 0) parts.append(part);
    else parts.append(make("mark", part === "\r" ? "\\r" : escaped(part)));
  }
  return parts;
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

/** @type {WeakMap<Element, string>} The data that `redraw` last filled each element from. */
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

/** @type {WeakMap<Element, string>} The key of each child that `reconcile` has placed. */
const keys = new WeakMap();

/**
 * Gives `parent` a child for each item. A child whose key was there before is kept, so that
 * focus, a selection and an open entry outlast changes to the others.
 * @template T
 * @param {Element} parent
 * @param {T[]} items
 * @param {(item: T) => Element} build
 * @param {(item: T) => unknown} keyOf
 */
export function reconcile(parent, items, build, keyOf = (item) => item) {
  const old = new Map([...parent.children].map((child) => [keys.get(child), child]));
  const children = items.map((item) => {
    const key = JSON.stringify(keyOf(item));
    const child = old.get(key) ?? build(item);
    old.delete(key);
    keys.set(child, key);
    return child;
  });
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  for (const [at, child] of children.entries()) {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  }
  return children;
}

/** @param {Element} element */
export function hasSelection(element) {
  const selection = getSelection();
  return selection?.isCollapsed === false && element.contains(selection.anchorNode);
}

/**
 * Shows the time of day for a moment today, and the date for any other.
 * @param {string} stamp A time in RFC 3339.
 */
export function clock(stamp) {
  const date = new Date(stamp);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  const time = make("time.quiet", isToday ? date.toLocaleTimeString("en-GB") : day);
  time.title = stamp;
  return time;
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

/**
 * Names a caller by its principal, which the host has verified, and by the name that its client has chosen.
 * @param {{principal: string, client: string | null}} call
 */
export function callerLabel({ principal, client }) {
  return client === null || client === principal ? principal : `${principal} (${client})`;
}
