// The Sync button, and its report, which says what `kitbag sync` would have printed.

import * as api from "./api.js";
import { byId, clock, count, fill, make } from "./dom.js";

/** A report with nothing wrong in it closes after this long. Any other stays until it is closed. */
const SHOWN_MS = 10_000;
/** If more toolkits than this are unchanged, the report gives their number instead of their names. */
const MOST_UNCHANGED = 8;
let closing = 0;

export async function sync() {
  // This uses `ariaDisabled`, since a button that is really disabled would lose the focus.
  const button = byId("sync");
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  say(make("p", "Syncing…"));
  try {
    showReport(await api.sync());
  } catch (error) {
    say(title("The sync failed", true), make("pre.bad", api.reason(error)));
  }
  button.ariaDisabled = null;
}

/** @param {api.Report} report */
function showReport({ added, reloaded, removed, unchanged, failed, warnings }) {
  const outcomes = Object.entries({ added, reloaded, removed, failed: failed.map(({ name }) => name), unchanged })
    .filter(([, names]) => names.length > 0)
    .map(([outcome, names]) => {
      const isCounted = outcome === "unchanged" && names.length > MOST_UNCHANGED;
      return isCounted ? `${count(names.length)} unchanged` : `${outcome} ${names.join(", ")}`;
    });
  say(
    title(failed.length ? "The sync failed" : "Synced", failed.length > 0),
    make("p", outcomes.join("; ") || "No toolkits to sync."),
    ...warnings.map((warning) => make("pre.wary", warning)),
    ...failed.map(({ error }) => make("pre.bad", error)),
  );
  if (failed.length === 0 && warnings.length === 0) closing = window.setTimeout(close, SHOWN_MS);
}

/**
 * Makes the report's title. It includes the time, since a report may stay open after it is out of date.
 * @param {string} text
 * @param {boolean} isBad
 */
function title(text, isBad) {
  return make("p", make(isBad ? "b.bad" : "b", text), " ", clock(new Date().toISOString()));
}

/** @param {HTMLElement[]} parts */
function say(...parts) {
  clearTimeout(closing);
  byId("sync-card").hidden = false;
  fill(byId("sync-report"), ...parts);
}

function close() {
  byId("sync-card").hidden = true;
}

byId("sync-close").addEventListener("click", close);
