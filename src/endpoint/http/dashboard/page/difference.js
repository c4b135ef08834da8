// How the definitions of a toolkit have changed.

import { make, withMarkedEscapes } from "./dom.js";
import { parseExactly } from "./json.js";

/**
 * @typedef {Record<string, unknown>} Members
 * @typedef {{added: string[], removed: string[], changed: {name: string, before: Members, after: Members}[],
 *   definitions: Record<string, Members>}} PartDifference
 * @typedef {PartDifference & {others?: Record<string, PartDifference>}} Difference
 */

/**
 * The words that precede an item's name, for each part of a listing other than the tools.
 * @type {Record<string, string>}
 */
const LABELS = {
  prompts: "The prompt ",
  resources: "The resource ",
  resourceTemplates: "The resource template ",
  skills: "The skill ",
  instructions: "The text of its instructions",
};

/** @param {string} json */
export function describeDifference(json) {
  const difference = /** @type {Difference} */ (parseExactly(json));
  const others = Object.entries(difference.others ?? {}).flatMap(([part, ofOne]) => ofPart(LABELS[part] ?? "", ofOne));
  return [...ofPart("", difference), ...others];
}

/**
 * @param {string} label
 * @param {PartDifference} difference
 */
function ofPart(label, { changed, added, removed, definitions }) {
  return [
    ...changed.map((item) => ofItem(`${label}${item.name} has changed`, item.before, item.after)),
    ...added.map((name) => ofItem(`${label}${name} is new`, {}, definitions[name] ?? {})),
    ...removed.map((name) => ofItem(`${label}${name} is gone`, {}, {})),
  ];
}

/**
 * @param {string} title
 * @param {Members} before
 * @param {Members} after
 */
function ofItem(title, before, after) {
  const members = [...new Set([...Object.keys(before), ...Object.keys(after)])];
  const lines = members.flatMap((member) => [make("div.quiet", member), ...ofMember(before[member], after[member])]);
  return make("pre", make("b", title), ...lines);
}

/**
 * @param {unknown} before
 * @param {unknown} after
 */
function ofMember(before, after) {
  if (JSON.stringify(before) === JSON.stringify(after)) return [make("ins", "It differs only in a secret, which is masked.")];
  // Without its quotes, the text "1" would not differ from the number.
  const areTexts = [before, after].every((value) => value === undefined || typeof value === "string");
  /** @param {unknown} value */
  const linesOf = (value) => (value === undefined ? [] : (areTexts ? String(value) : JSON.stringify(value, null, 2)).split("\n"));
  return marked(linesOf(before), linesOf(after));
}

/**
 * Makes a simple diff. The lines that both sides begin and end with are left plain, and all that
 * lies between them is marked as removed or added.
 * @param {string[]} before
 * @param {string[]} after
 */
function marked(before, after) {
  const shorter = Math.min(before.length, after.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  /** @type {[string, string, string[]][]} */
  const parts = [
    ["div", " ", after.slice(0, head)],
    ["del", "-", before.slice(head, before.length - tail)],
    ["ins", "+", after.slice(head, after.length - tail)],
    ["div", " ", after.slice(after.length - tail)],
  ];
  return parts.filter(([, , lines]) => lines.length).map(([tag, sign, lines]) => make(tag, withMarkedEscapes(lines.map((line) => `${sign} ${line}`).join("\n"))));
}
