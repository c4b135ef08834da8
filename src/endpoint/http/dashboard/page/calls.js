// The latest calls, newest first.

import { byId, callerLabel, clock, duration, hasSelection, make, redraw } from "./dom.js";
import { projectName, projectTag } from "./projects.js";

/** @import { Call, ToolkitId } from "./api.js" */

/** @type {ToolkitId | null} The toolkit whose calls were last drawn. */
let shown = null;

/**
 * Draws the calls. The list is left as it is while someone has scrolled down in it or selected text.
 * @param {ToolkitId | null} toolkit
 * @param {Call[]} calls
 */
export function showCalls(toolkit, calls) {
  const list = byId("calls");
  const isScrolled = list.checkVisibility() && list.getBoundingClientRect().top < 0;
  const isBeingRead = toolkit === shown && list.childElementCount > 1 && (isScrolled || hasSelection(list));
  shown = toolkit;
  redraw(byId("calls-paused"), isBeingRead, () => [isBeingRead ? "paused while you read" : ""]);
  if (isBeingRead) return;
  const projects = calls.map((call) => projectName(call.project));
  redraw(list, [calls, projects], () => (calls.length ? calls.map(row) : [make("p.empty", "No calls yet.")]));
}

/** @param {Call} call */
function row(call) {
  const word = call.refused ? "refused" : call.outcome.replace(/\W/g, "");
  const element = make(
    "div",
    clock(call.time),
    make("span.name", make("code", call.name), ...projectTag(call.project)),
    make("span.quiet.client", callerLabel(call)),
    make(`span.outcome.${word || "unknown"}`, word.replace("_", " ")),
    make("span.quiet.latency", duration(call.latencyMs)),
  );
  if (call.approvalMs > 0) element.append(make("span.quiet.detail", `after waiting ${duration(call.approvalMs)} for a person`));
  if (call.arguments !== null) element.append(make("pre.quiet.detail", call.arguments));
  element.role = "listitem";
  return element;
}
