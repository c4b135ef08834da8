// The figures at the top, the table of toolkits, and the log of the chosen one.

import { byId, count, duration, make, redraw } from "./dom.js";

/** @import { State, Toolkit } from "./api.js" */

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
    ["In flight", count(inFlight)],
  ];
  redraw(byId("figures"), figures, () =>
    figures.map(([name, value]) => make("div.card", make("dt.quiet", name), make("dd", value))),
  );
}

/**
 * Each cell is redrawn alone, so that focus and a selected error outlast the changing numbers.
 * @param {Toolkit[]} toolkits
 * @param {string | null} chosen
 * @param {(name: string) => void} choose
 */
export function showToolkits(toolkits, chosen, choose) {
  const table = byId("toolkits");
  const fixed = toolkits.map(({ name, harness, version, error, warnings }) => [name, harness, version, error, warnings]);
  const none = "No toolkits yet. Add one with `kitbag add`.";
  redraw(table, fixed, () =>
    toolkits.length ? toolkits.flatMap((toolkit) => rows(toolkit, choose)) : [wideRow(make("p.quiet", none))],
  );
  table.querySelectorAll("tr.toolkit").forEach((row, index) => {
    const { name, state, tools, recent } = toolkits[index];
    const [first, second, ...cells] = row.children;
    first.firstElementChild?.setAttribute("aria-pressed", String(name === chosen && state !== "shadowed"));
    redraw(second, state, () => [make(`span.state.${state}`, state)]);
    const numbers = [tools, recent.calls, recent.errors].map((number) => (number ? count(number) : "–"));
    [...numbers, duration(recent.median), duration(recent.p95)].forEach((text, at) => redraw(cells[at], text, () => [text]));
  });
}

/**
 * @param {Toolkit} toolkit
 * @param {(name: string) => void} choose
 */
function rows({ name, harness, version, error, warnings }, choose) {
  const about = make("span.quiet", harness === "core" ? `${version} core` : version);
  const cells = Array.from({ length: 6 }, () => make("td"));
  const row = make("tr.toolkit", make("td", make("button", name), about), ...cells);
  row.addEventListener("click", () => choose(name));
  const troubles = [...(error ? [make("pre.bad", error)] : []), ...warnings.map((warning) => make("pre", warning))];
  return [row, ...troubles.map(wideRow)];
}

/** @param {HTMLElement} content */
function wideRow(content) {
  const cell = make("td", content);
  cell.setAttribute("colspan", "7");
  return make("tr.trouble", cell);
}

/**
 * @param {string | null} toolkit
 * @param {string[]} lines
 */
export function showLog(toolkit, lines) {
  const log = byId("log");
  const follows = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  const none = toolkit === null ? "Choose a toolkit to follow its log." : "Nothing has been logged.";
  redraw(byId("log-scope"), toolkit, () => [toolkit ?? ""]);
  redraw(log, [toolkit, lines], () => (lines.length ? lines.map(logLine) : [make("span.quiet", none)]));
  if (follows) log.scrollTop = log.scrollHeight;
}

/** @param {string} line It begins with its time. */
function logLine(line) {
  const stamp = line.split(" ", 1)[0];
  const time = make("span.quiet", new Date(stamp).toLocaleTimeString("en-GB"));
  time.title = stamp;
  return Number.isNaN(Date.parse(stamp)) ? make("div", line) : make("div", time, line.slice(stamp.length));
}
