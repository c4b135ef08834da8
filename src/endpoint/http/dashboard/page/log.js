// The log of the chosen toolkit.

import { byId, clock, hasSelection, make, redraw } from "./dom.js";

/** @import { ToolkitId } from "./api.js" */

/** @type {ToolkitId | null} The toolkit whose log was last drawn. */
let shown = null;
/** Hiding the log resets its scroll position, which then must not be taken for someone reading. */
let wasVisible = false;

/**
 * Draws the log. The host sends only the last lines, so a redraw would move the text. The log is
 * therefore left as it is while someone has scrolled up in it or selected text.
 * @param {ToolkitId | null} toolkit
 * @param {string[]} lines
 */
export function showLog(toolkit, lines) {
  const card = byId("log-card");
  const log = byId("log");
  const isNew = toolkit !== shown;
  const isBeingRead = !isNew && wasVisible && (log.scrollHeight - log.scrollTop - log.clientHeight > 8 || hasSelection(log));
  shown = toolkit;
  card.hidden = toolkit === null;
  wasVisible = log.checkVisibility();
  redraw(byId("log-paused"), isBeingRead, () => [isBeingRead ? "paused while you read" : ""]);
  if (isBeingRead) return;
  redraw(log, lines, () => (lines.length ? lines.map(logLine) : [make("span.quiet", "Nothing has been logged.")]));
  log.scrollTop = log.scrollHeight;
  if (isNew && toolkit !== null) card.scrollIntoView({ block: "nearest" });
}

/** @param {string} line A line of the log, which usually begins with its time. */
function logLine(line) {
  const stamp = line.split(" ", 1)[0];
  return Number.isNaN(Date.parse(stamp)) ? make("div", line) : make("div", clock(stamp), line.slice(stamp.length));
}
