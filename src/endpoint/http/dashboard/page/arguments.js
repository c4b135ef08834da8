// Lays out a waiting call's arguments for reading. A string keeps its line breaks, and nothing is cut.

import { count, make, withMarkedEscapes } from "./dom.js";
import { hasMembers, parseExactly } from "./json.js";

/** JSON up to this length is shown on one line. */
const SHORT = 60;
/** Lists nest no deeper than this, since a phone would have no room left for their values. */
const DEEPEST = 4;

/** @param {[name: string, json: string][]} members */
export function describeValues(members) {
  if (members.length === 0) return make("p.quiet", "No arguments.");
  return list(members.map(([name, json]) => [name, parseExactly(json)]), 1);
}

/**
 * @param {[string, unknown][]} members
 * @param {number} depth
 * @returns {HTMLElement}
 */
function list(members, depth) {
  const rows = members.flatMap(([name, value]) => {
    // JSON's escapes keep a name on one line, so that it cannot pass for several arguments.
    const label = make("code", JSON.stringify(name).slice(1, -1));
    return [make("dt", label, make("span.quiet", kindOf(value))), make("dd", shown(value, depth))];
  });
  return make("dl.values", ...rows);
}

/**
 * @param {unknown} value
 * @param {number} depth
 */
function shown(value, depth) {
  if (typeof value === "string") return make("pre", withMarkedEscapes(value));
  if (hasMembers(value) && depth < DEEPEST && hasLines(value)) return list(Object.entries(value), depth + 1);
  const compact = JSON.stringify(value);
  return make("pre.literal", withMarkedEscapes(compact.length <= SHORT ? compact : JSON.stringify(value, null, 2)));
}

/**
 * Tells whether a string anywhere in `value` has several lines.
 * @param {unknown} value
 * @returns {boolean}
 */
function hasLines(value) {
  return typeof value === "string" ? value.includes("\n") : hasMembers(value) && Object.values(value).some(hasLines);
}

/**
 * Describes a value's type. Strings are shown without quotes, so only this tells "1" from 1.
 * @param {unknown} value
 */
function kindOf(value) {
  if (Array.isArray(value)) return `list of ${count(value.length)}`;
  if (typeof value !== "string") return "";
  if (value === "") return "empty text";
  const lines = value.replace(/\n$/, "").split("\n").length;
  return lines > 1 ? `text, ${count(lines)} lines` : "text";
}
