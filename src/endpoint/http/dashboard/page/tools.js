// The list of tools, each of which opens to show its arguments.

import { byId, count, make, redraw } from "./dom.js";

/** @import { Argument, Tool } from "./api.js" */

/** @param {{total: number, tools: Tool[]}} found */
export function showTools(found) {
  const rest = found.total - found.tools.length;
  const note = found.total ? `${count(rest)} more. Search to narrow the list.` : "No tools found.";
  redraw(byId("tools"), found, () => [...found.tools.map(entry), ...(rest || !found.total ? [make("p.empty", note)] : [])]);
}

/** @param {Tool} tool */
function entry(tool) {
  const tags = tool.readOnly ? [make("span.tag", "read-only")] : [];
  const summary = make("summary", make("code", tool.name), ...tags, make("p.quiet", tool.description ?? ""));
  const rows = tool.arguments.length ? tool.arguments.flatMap(argument) : [make("dt.quiet", "No arguments.")];
  return make("details", summary, make("dl", ...rows));
}

/** @param {Argument} argument */
function argument({ name, type, required, description }) {
  const facts = [type, required && "required", description].filter(Boolean).join(" · ");
  return [make("dt", make("code", name)), make("dd.quiet", facts)];
}
