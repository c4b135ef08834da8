// What waits for a person: calls to approve, and changed tools to accept. Nothing here is cut or
// folded, since people agree to what they see.

import * as api from "./api.js";
import { describeValues } from "./arguments.js";
import { describeDifference } from "./difference.js";
import { byId, callerLabel, clock, fill, make, reconcile, redraw } from "./dom.js";
import { onSteadyClick, watchButtons } from "./steady.js";

/** @typedef {(shape: string, label: string, decide: () => Promise<{refusal: string | null}>) => HTMLElement} MakeButton */

/** A message that a decision did not take effect is shown for this long. */
const REFUSAL_MS = 15_000;
let hideRefusal = 0;

/**
 * @param {api.State} state
 * @param {() => void} refresh
 */
export function showDecisions({ waiting, changes, mayDecide }, refresh) {
  /** @type {MakeButton} */
  const makeButton = (shape, label, decide) => {
    const button = make(shape, label);
    onSteadyClick(button, async () => {
      const { refusal } = await decide().catch((error) => ({ refusal: api.reason(error) }));
      showRefusal(refusal);
      button.closest("section")?.focus({ preventScroll: true });
      refresh();
    });
    return button;
  };
  const button = mayDecide ? makeButton : null;
  byId("waiting-card").hidden = waiting.length === 0;
  reconcile(byId("waiting"), waiting, (call) => waitingCall(call, button));
  byId("changes-card").hidden = changes.length === 0;
  reconcile(byId("changes"), changes, (toolkit) => changedToolkit(toolkit, button));

  let reminder = "";
  if (waiting.length > 0) reminder = `${waiting.length} to approve`;
  else if (changes.length > 0) reminder = `${changes.length} to review`;
  redraw(byId("show-decisions"), reminder, () => [reminder]);
  byId("show-decisions").hidden = reminder === "";
  watchButtons();
  markUnread();
}

/**
 * Marks each entry that goes on below the window. Its buttons stay in view, so a person could
 * otherwise agree unaware of the rest.
 */
function markUnread() {
  for (const entry of document.querySelectorAll("article")) {
    entry.classList.toggle("goes-on", entry.getBoundingClientRect().bottom > innerHeight + 16);
  }
}

/** @param {string | null} refusal */
function showRefusal(refusal) {
  const notice = fill(byId("refusal"), refusal ?? "");
  notice.hidden = refusal === null;
  clearTimeout(hideRefusal);
  hideRefusal = window.setTimeout(() => (notice.hidden = true), REFUSAL_MS);
}

/**
 * @param {api.WaitingCall} call
 * @param {MakeButton | null} button
 */
function waitingCall(call, button) {
  const about = make("p.quiet", `from ${callerLabel(call)}, since `, clock(call.since));
  const heading = make("header", make("p.kind", "Waiting for approval"), make("h3", call.name), about, ...inProject(call.project));
  const actions = button
    ? [button("button.primary.approve", "Approve", () => api.settle(call, true)), button("button.refuse", "Refuse", () => api.settle(call, false))]
    : [elsewhere("kitbag approve")];
  return entry(heading, call.arguments ? [describeValues(call.arguments)] : [], actions);
}

/**
 * @param {api.Changes} changes
 * @param {MakeButton | null} button
 */
function changedToolkit(changes, button) {
  const served = changes.kept ? "served meanwhile, without the new wording" : "served meanwhile";
  const about = make("p.quiet", changes.held ? "held until you accept" : served);
  const heading = make("header", make("p.kind", "Changed tools"), make("h3", changes.name), about, ...inProject(changes.project));
  const action = button?.("button.primary.accept", "Accept", () => api.accept(changes)) ?? elsewhere("kitbag review");
  return entry(heading, describeDifference(changes.difference), [action]);
}

/**
 * @param {HTMLElement} heading
 * @param {HTMLElement[]} content
 * @param {HTMLElement[]} actions
 */
function entry(heading, content, actions) {
  return make("article", heading, make("div.content", ...content), make("div.actions", make("span.more", "↓ There is more below"), ...actions));
}

/** @param {string | null} project */
function inProject(project) {
  return project === null ? [] : [make("p.quiet", "in ", make("code.place", project))];
}

/** @param {string} command */
function elsewhere(command) {
  return make("span.quiet", "Decide in ", make("code", "kitbag dashboard"), " or ", make("code", command));
}

byId("show-decisions").addEventListener("click", () => {
  scrollTo(0, 0);
  byId(byId("waiting-card").hidden ? "changes-card" : "waiting-card").focus({ preventScroll: true });
});
window.addEventListener("scroll", markUnread);
window.addEventListener("resize", markUnread);
