// The list of tools and its search. Each tool opens to show its arguments.

import * as api from "./api.js";
import { byId, make, reconcile } from "./dom.js";
import { parseExactly } from "./json.js";
import { projectTag } from "./projects.js";
import { describeArguments } from "./schema.js";

const query = /** @type {HTMLInputElement} */ (byId("query"));
const list = byId("tools");

/** @type {{chosen: api.ToolkitId | null, catalog: string}} */
let scope = { chosen: null, catalog: "" };
/** The scope and the search, as JSON, that the list was last fetched for. */
let fetched = "";
let isFetching = false;

/**
 * Fetches the tools if the search or the catalogue has changed. One request runs at a time, so
 * that typing does not queue up searches. After a failure, the next poll tries again.
 * @param {typeof scope} now
 */
export async function refreshTools(now) {
  scope = now;
  const wanted = JSON.stringify([scope, query.value]);
  if (wanted === fetched || isFetching) return;
  isFetching = true;
  const found = await api.tools(scope.chosen, query.value).catch(() => null);
  isFetching = false;
  if (found === null) return;
  const notes = [];
  if (found.tools.length === 0) notes.push("No tools found.");
  else if (found.hasMore) notes.push("There are more. Search to narrow the list.");
  reconcile(list, [...found.tools, ...notes], (item) => (typeof item === "string" ? make("p.empty", item) : entry(item)));
  fetched = wanted;
  refreshTools(scope);
}

/** @param {api.Tool} tool */
function entry({ name, project, readOnly, description, inputSchema }) {
  const tags = readOnly ? [make("span.tag", "read-only")] : [];
  const details = make("details", make("summary", make("code", name), ...projectTag(project), ...tags, make("p.quiet", description ?? "")));
  const open = () => {
    const schema = parseExactly(inputSchema);
    const source = make("details", make("summary.quiet", "JSON Schema"), make("pre", JSON.stringify(schema, null, 2)));
    details.append(describeArguments(schema), source);
  };
  details.addEventListener("toggle", open, { once: true });
  return details;
}

query.addEventListener("input", () => refreshTools(scope));
