// The figures at the top, and the table of toolkits.

import { byId, count, duration, make, reconcile, redraw } from "./dom.js";
import { isSameToolkit, projectName, projectTag } from "./projects.js";

/** @import { Figures, Other, State, Toolkit, ToolkitId } from "./api.js" */

const query = /** @type {HTMLInputElement} */ (byId("toolkit-query"));

/** @param {State} state */
export function showFigures({ toolkits, recent, inFlight }) {
  const wanted = toolkits.filter(({ state }) => state !== "disabled" && state !== "shadowed");
  const serving = wanted.filter(({ state }) => state === "ready" || state === "idle");
  const figures = [
    ["Toolkits serving", `${serving.length} of ${wanted.length}`],
    ["Tools", count(toolkits.reduce((sum, toolkit) => sum + toolkit.tools, 0))],
    ["Calls, 15 min", count(recent.calls)],
    ["Errors, 15 min", count(recent.errors)],
    ["Median latency", duration(recent.median)],
  ];
  if (inFlight !== null) figures.push(["In flight", count(inFlight)]);
  redraw(byId("figures"), figures, () =>
    figures.map(([name, value]) => make("div", make("dt.quiet", name), make("dd", value))),
  );
}

/** @typedef {{key: unknown, build: () => HTMLElement, update?: (row: Element) => void}} Row */

/**
 * Draws the table. Each cell is redrawn on its own, so that the focus and selected text, such as an
 * error that is being copied, survive while the numbers change.
 * @param {State} state
 * @param {ToolkitId | null} chosen
 * @param {(toolkit: ToolkitId) => void} choose
 */
export function showToolkits({ toolkits, others, hosts }, chosen, choose) {
  const found = toolkits.filter(matchesQuery).toSorted((a, b) => urgency(b) - urgency(a) || a.name.localeCompare(b.name, "en", { numeric: true }));
  const rows = found.flatMap((toolkit) => toolkitRows(toolkit, chosen, choose));
  if (found.length === 0) rows.push(wideRow("p.quiet", whyNone(hosts, toolkits.length)));
  rows.push(...others.filter(matchesQuery).map(otherRow));
  const elements = reconcile(byId("toolkits"), rows, (row) => row.build(), (row) => row.key);
  rows.forEach((row, at) => row.update?.(elements[at]));
}

/** @param {ToolkitId} toolkit */
function matchesQuery({ name, project }) {
  const text = `${name} ${projectName(project)}`.toLowerCase();
  return query.value.toLowerCase().split(" ").every((word) => text.includes(word));
}

/**
 * Ranks a toolkit, so that those with errors come first in the list, and then those with warnings.
 * @param {Toolkit} toolkit
 */
function urgency({ error, warnings }) {
  return error === null ? Math.min(warnings.length, 1) : 2;
}

/**
 * @param {number} hosts
 * @param {number} toolkits
 */
function whyNone(hosts, toolkits) {
  if (hosts === 0) return "No host is running. An agent starts one when it connects.";
  return toolkits === 0 ? "No toolkits yet. Add one with `kitbag add`." : "No toolkit has such a name.";
}

/**
 * @param {Toolkit} toolkit
 * @param {ToolkitId | null} chosen
 * @param {(toolkit: ToolkitId) => void} choose
 * @returns {Row[]}
 */
function toolkitRows({ name, project, harness, version, state, tools, error, warnings, recent }, chosen, choose) {
  const id = { name, project };
  const isShadowed = state === "shadowed";
  const build = () => {
    // A shadowed toolkit cannot be chosen, since the calls, tools and log under its name are another's.
    const label = make(isShadowed ? "span" : "button", name);
    const row = make(isShadowed ? "tr.other" : "tr.toolkit", make("td", label, make("span")), ...emptyCells());
    if (!isShadowed) row.addEventListener("click", () => choose(id));
    return row;
  };
  /** @param {Element} row */
  const update = (row) => {
    const [label, about] = row.children[0].children;
    if (!isShadowed) label.ariaPressed = String(isSameToolkit(id, chosen));
    const origin = harness === "core" ? [make("span.tag", "core")] : projectTag(project);
    redraw(about, [version, harness, projectName(project)], () => [...origin, make("span.quiet.version", version)]);
    redraw(row.children[1], state, () => [make(`span.state.${state}`, state)]);
    showNumbers(row, tools, recent);
  };
  const troubles = [...(error ? [wideRow("pre.bad", error, id)] : []), ...warnings.map((warning) => wideRow("pre.wary", warning, id))];
  return [{ key: [id, isShadowed], build, update }, ...troubles];
}

/**
 * Makes a row for calls that count in the totals but belong to no listed toolkit.
 * @param {Other} other
 * @returns {Row}
 */
function otherRow({ name, project, recent }) {
  const state = name === "" ? "" : name === "kitbag" ? "built in" : "not served";
  const build = () => make("tr.other", make("td", name || "unknown names", ...projectTag(project)), make("td", state), ...emptyCells().slice(1));
  return { key: [name, projectName(project)], build, update: (row) => showNumbers(row, 0, recent) };
}

function emptyCells() {
  return Array.from({ length: 6 }, () => make("td"));
}

/**
 * @param {Element} row
 * @param {number} tools
 * @param {Figures} recent
 */
function showNumbers(row, tools, recent) {
  const numbers = [tools, recent.calls, recent.errors].map((number) => (number ? count(number) : "–"));
  [...numbers, duration(recent.median), duration(recent.p95)].forEach((text, at) => redraw(row.children[at + 2], text, () => [text]));
}

/**
 * @param {string} shape
 * @param {string} text
 * @param {ToolkitId} [toolkit]
 * @returns {Row}
 */
function wideRow(shape, text, toolkit) {
  const build = () => {
    const cell = make("td", make(shape, text));
    cell.setAttribute("colspan", "7");
    return make("tr.trouble", cell);
  };
  return { key: [toolkit, shape, text], build };
}
