// Buttons that ignore clicks for a moment after they have appeared or moved, so that a click meant
// for one call cannot land on another that has just taken its place.

import { byId } from "./dom.js";

/** The pause is long enough for a person to notice the change, and to hold back the click. */
const PAUSE_MS = 1000;
const WATCH_MS = 100;

/** @type {Map<HTMLElement, {place: string, since: number}>} Where each button is, and since when. */
const buttons = new Map();
/** The page's layout when it was last measured, which scrolling does not change. */
let layout = "";

/**
 * Runs `act` for a click on `button`, unless the button has just appeared or moved. The caller must
 * add the button to the page at once, since a button that is not on the page is no longer watched.
 * @param {HTMLElement} button
 * @param {() => Promise<void>} act
 */
export function onSteadyClick(button, act) {
  buttons.set(button, { place: "", since: performance.now() });
  button.ariaDisabled = "true";
  let wasPressedEarly = false;
  button.addEventListener("pointerdown", () => (wasPressedEarly = !isSteady(button)));
  button.addEventListener("click", async (event) => {
    // `detail` counts a pointer's consecutive clicks, and is 0 for a key press.
    const isStray = event.detail > 1 || (event.detail === 1 && wasPressedEarly);
    if (isStray || !isSteady(button)) return;
    button.ariaBusy = "true";
    await act();
    button.ariaBusy = null;
  });
}

/** @param {HTMLElement} button */
function isSteady(button) {
  watchButtons();
  return button.ariaDisabled !== "true" && button.ariaBusy !== "true";
}

/**
 * Pauses the buttons that have moved, and readies those that have stood still. A button that only
 * the person's own scrolling has moved is where they expect it, and stays ready.
 */
export function watchButtons() {
  for (const button of buttons.keys()) if (!button.isConnected) buttons.delete(button);
  if (buttons.size === 0) return;
  const barHeight = byId("bar").offsetHeight;
  const entries = [...buttons.keys()].map((button) => button.closest("article")?.offsetTop);
  const newLayout = JSON.stringify([entries, barHeight, document.body.offsetHeight, innerWidth]);
  const hasNewLayout = newLayout !== layout;
  layout = newLayout;

  const now = performance.now();
  for (const [button, seen] of buttons) {
    const { x, y } = button.getBoundingClientRect();
    // The bar counts too, since it may have covered the button.
    const place = JSON.stringify([Math.round(x), Math.round(y), barHeight]);
    if (seen.place === "" || (hasNewLayout && place !== seen.place)) seen.since = now;
    seen.place = place;
    const isPaused = String(now - seen.since < PAUSE_MS);
    if (button.ariaDisabled !== isPaused) button.ariaDisabled = isPaused;
  }
}

window.setInterval(watchButtons, WATCH_MS);
window.addEventListener("resize", watchButtons);
// To someone who comes back to the tab, every button has just appeared.
document.addEventListener("visibilitychange", () => {
  for (const seen of buttons.values()) seen.place = "";
});
