// Signing in, polling, and what the controls do.

import * as api from "./api.js";
import { age, byId, fill, make, redraw } from "./dom.js";
import { showPlot } from "./plot.js";
import { showFigures, showLog, showToolkits } from "./toolkits.js";
import { showTools } from "./tools.js";

const POLL_MS = 1500;
const query = /** @type {HTMLInputElement} */ (byId("query"));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));
const syncButton = /** @type {HTMLButtonElement} */ (byId("sync"));

/** @type {string | null} The toolkit that the plot, the tools and the log are narrowed to. */
let chosen = null;
/** Counts refreshes, so that a slow one cannot draw over a newer one. */
let latest = 0;
let nextPoll = 0;

async function refresh() {
  const turn = ++latest;
  clearTimeout(nextPoll);
  try {
    const state = await api.state(chosen);
    if (turn !== latest) return;
    if (chosen !== null && !state.toolkits.some(({ name }) => name === chosen)) return choose(chosen);
    const [tools, log] = await Promise.all([api.tools(chosen, query.value), chosen === null ? null : api.log(chosen)]);
    if (turn !== latest) return;
    show(state);
    showTools(tools);
    showLog(chosen, log?.lines ?? []);
  } catch (error) {
    if (turn !== latest) return;
    if (error instanceof api.Unauthorized) return askForToken();
    reveal("dashboard");
    fill(byId("offline"), `The host does not answer (${reason(error)}). Trying again…`).hidden = false;
  }
  if (!document.hidden) nextPoll = window.setTimeout(refresh, POLL_MS);
}

/** @param {api.State} state */
function show(state) {
  reveal("dashboard");
  byId("offline").hidden = true;
  byId("sign-out").hidden = !api.token.get();
  const who = [api.token.get() && state.principal, state.profile && `profile ${state.profile}`];
  fill(byId("about"), [state.version, `up ${age(state.uptime)}`, ...who].filter(Boolean).join(" · "));
  redraw(byId("notices"), state.notices, () => state.notices.map((notice) => make("pre.notice", notice)));
  document.querySelectorAll(".scope").forEach((scope) => fill(scope, chosen ?? "all toolkits"));
  showFigures(state);
  showToolkits(state.toolkits, chosen, choose);
  showPlot(state);
}

/** @param {"dashboard" | "sign-in"} view */
function reveal(view) {
  for (const id of ["dashboard", "sign-in"]) byId(id).hidden = id !== view;
}

function askForToken() {
  fill(byId("sign-in-error"), api.token.get() ? "The host does not accept that token." : "");
  api.token.forget();
  reveal("sign-in");
  tokenField.focus();
}

/** @param {string} name Choosing it again goes back to all of them. */
function choose(name) {
  chosen = name === chosen ? null : name;
  refresh();
}

/** @param {unknown} error */
function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

async function sync() {
  const report = byId("sync-report");
  syncButton.disabled = true;
  fill(report, "Syncing…");
  try {
    const { added, reloaded, removed, failed } = await api.sync();
    const lists = Object.entries({ added, reloaded, removed, failed: failed.map(({ name }) => name) });
    const said = lists.filter(([, names]) => names.length).map(([verb, names]) => `${verb} ${names.join(", ")}`);
    fill(report, `Synced: ${said.join("; ") || "nothing had changed"}`);
  } catch (error) {
    fill(report, error instanceof api.Unauthorized ? "" : make("span.bad", `The sync got no answer (${reason(error)}).`));
  }
  syncButton.disabled = false;
  refresh();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  api.token.set(tokenField.value.trim());
  tokenField.value = "";
  refresh();
});
byId("sign-out").addEventListener("click", () => {
  api.token.forget();
  location.reload();
});
syncButton.addEventListener("click", sync);
query.addEventListener("input", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
