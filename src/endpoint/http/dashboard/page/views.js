// The three views, and the bar that switches between them.

import { byId, make, redraw } from "./dom.js";
import { projectName, projectTag } from "./projects.js";

/** @import { ToolkitId } from "./api.js" */

const VIEWS = ["toolkits", "calls", "tools"];
const KEY = "kitbag-view";

/** @param {() => void} onSwitch */
export function setUpViews(onSwitch) {
  for (const view of VIEWS) {
    byId(`show-${view}`).addEventListener("click", () => {
      switchTo(view);
      // This scrolls past any calls and changes that wait for a person. The bar still shows their number.
      byId("views").scrollIntoView();
      onSwitch();
    });
  }
  switchTo(VIEWS.find((view) => view === sessionStorage.getItem(KEY)) ?? VIEWS[0]);
  // What is scrolled into view must not end up under the bar, whose height varies.
  const measureBar = () => document.documentElement.style.setProperty("--bar", `${byId("bar").offsetHeight}px`);
  new ResizeObserver(measureBar).observe(byId("bar"));
}

/** @param {string} wanted */
function switchTo(wanted) {
  sessionStorage.setItem(KEY, wanted);
  byId("views").dataset.view = wanted;
  for (const view of VIEWS) {
    byId(`${view}-view`).hidden = view !== wanted;
    byId(`show-${view}`).ariaCurrent = String(view === wanted);
  }
}

/**
 * Says in each heading which toolkit the page is narrowed to, with a button that widens it again.
 * @param {ToolkitId | null} chosen
 * @param {() => void} widen
 */
export function showScope(chosen, widen) {
  const build = () => {
    if (chosen === null) return [make("span.quiet", "all toolkits")];
    const button = make("button", chosen.name, ...projectTag(chosen.project), make("span.quiet", " ✕"));
    button.title = "Show all toolkits";
    button.addEventListener("click", widen);
    return [button];
  };
  for (const scope of document.querySelectorAll(".scope")) redraw(scope, [chosen, projectName(chosen?.project ?? null)], build);
}
