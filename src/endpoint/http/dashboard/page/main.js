// Signing in, and polling.

import * as api from "./api.js";
import { showCalls } from "./calls.js";
import { showDecisions } from "./decisions.js";
import { age, byId, fill, make, reconcile, redraw } from "./dom.js";
import { keepsDigits } from "./json.js";
import { showLog } from "./log.js";
import { showPlot } from "./plot.js";
import { isSameToolkit, noteProjects, projectTag } from "./projects.js";
import { sync } from "./sync.js";
import { showFigures, showToolkits } from "./toolkits.js";
import { refreshTools } from "./tools.js";
import { setUpViews, showScope } from "./views.js";

const POLL_MS = 1500;
const HIDDEN_POLL_MS = 10_000;
const WAS_REFUSED = "kitbag-token-refused";
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));

/** @type {api.ToolkitId | null} The toolkit that the plot, the calls, the tools and the log are narrowed to. */
let chosen = null;
/** @type {api.State | null} */
let shownState = null;
/** @type {Date | null} The time at which the state on the page was fetched. */
let shownAt = null;
/** Counts refreshes, so that a slow one cannot draw over a newer one. */
let latest = 0;
let nextPoll = 0;

async function refresh() {
  const turn = ++latest;
  clearTimeout(nextPoll);
  try {
    const [state, log] = await Promise.all([api.state(chosen), chosen === null ? null : api.log(chosen)]);
    if (turn !== latest) return;
    if (chosen !== null && !state.toolkits.some((toolkit) => isSameToolkit(toolkit, chosen))) return choose(null);
    show(state);
    showLog(chosen, log?.lines ?? []);
    refreshTools({ chosen, catalog: state.catalog });
  } catch (error) {
    if (turn !== latest) return;
    if (error instanceof api.Unauthorized) return askForToken();
    showOffline(error);
  }
  nextPoll = window.setTimeout(refresh, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
}

/** @param {api.State} state */
function show(state) {
  reveal("dashboard");
  shownState = state;
  shownAt = new Date();
  byId("offline").hidden = true;
  byId("live").classList.remove("stale");
  byId("sign-out").hidden = !api.token.get();
  document.title = state.waiting.length ? `(${state.waiting.length}) kitbag` : "kitbag";
  const hosts = state.mayDecide ? `${state.hosts} ${state.hosts === 1 ? "host" : "hosts"} running` : `up ${age(state.uptime)}`;
  const who = [api.token.get() && state.principal, state.profile && `profile ${state.profile}`];
  const about = [state.version, hosts, ...who].filter(Boolean).join(" · ");
  redraw(byId("about"), about, () => [about]);
  noteProjects(state);
  reconcile(byId("notices"), state.notices, ({ text, project }) => make("pre.notice", ...projectTag(project), text));
  showScope(chosen, () => choose(null));
  showDecisions(state, refresh);
  showFigures(state);
  showViews();
}

/** Draws the views. They also depend on the search and the window's size, so this runs between polls too. */
function showViews() {
  if (shownState === null) return;
  showToolkits(shownState, chosen, choose);
  showCalls(chosen, shownState.calls);
  showPlot(shownState);
}

/** @param {unknown} error */
function showOffline(error) {
  reveal("dashboard");
  const stale = shownAt ? ` What is shown is from ${shownAt.toLocaleTimeString("en-GB")}.` : "";
  const message = `kitbag does not answer (${api.reason(error)}).${stale} Trying again…`;
  redraw(byId("offline"), message, () => [message]);
  byId("offline").hidden = false;
  byId("live").classList.add("stale");
  redraw(byId("about"), "offline", () => ["offline"]);
  document.title = "kitbag (offline)";
}

/** @param {"dashboard" | "sign-in"} view */
function reveal(view) {
  for (const id of ["dashboard", "sign-in"]) byId(id).hidden = id !== view;
}

function askForToken() {
  if (api.token.get()) sessionStorage.setItem(WAS_REFUSED, "yes");
  api.token.forget();
  // Only reloading makes sure that the page keeps none of the data that the old token gave access to.
  if (shownAt) return location.reload();
  fill(byId("sign-in-error"), sessionStorage.getItem(WAS_REFUSED) ? "kitbag does not accept that token." : "");
  sessionStorage.removeItem(WAS_REFUSED);
  reveal("sign-in");
  tokenField.focus();
}

/**
 * Narrows the page to a toolkit. Choosing the same one again, or null, goes back to all toolkits.
 * @param {api.ToolkitId | null} toolkit
 */
function choose(toolkit) {
  chosen = toolkit === null || isSameToolkit(toolkit, chosen) ? null : toolkit;
  refresh();
}

function start() {
  byId("old-browser").hidden = keepsDigits;
  if (keepsDigits) api.takeTokenFromAddress().then(refresh);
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
byId("sync").addEventListener("click", () => sync().then(refresh));
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && shownAt) refresh();
});
byId("toolkit-query").addEventListener("input", showViews);
window.addEventListener("resize", showViews);
window.addEventListener("hashchange", start);
setUpViews(showViews);
start();
