// Latency over time on a logarithmic scale, above a bar for each slot's calls.

import { age, byId, count, duration, fill } from "./dom.js";

/** @import { State } from "./api.js" */

// The margins at the sides, in pixels.
const LEFT = 66;
const RIGHT = 18;
// The distances from the top, in pixels, of the latency lines, the bars and the time labels.
const TOP = 10;
const LINES_END = 150;
const BARS_START = 164;
const BARS_END = 198;
const LABELS = 216;
/** The plot spans the first of these, in seconds, that holds all the slots. */
const SPANS = [60, 180, 360, 900];
/** A plot narrower than this has room to label only its ends. */
const NARROW = 400;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, ...children);
}

/** @type {(x: number, y: number, anchor: string, text: string) => SVGElement} */
const label = (x, y, anchor, text) => shape("text", { x, y, "text-anchor": anchor }, text);

/** @param {State} state */
export function showPlot({ slots, slotSeconds }) {
  const plot = byId("plot");
  if (!plot.checkVisibility()) return;
  const right = plot.clientWidth - RIGHT;
  const busy = slots.flatMap((slot, ago) => (slot ? [{ ...slot, ago }] : []));
  if (busy.length === 0) {
    fill(plot, label(plot.clientWidth / 2, 105, "middle", "No calls in the last 15 minutes"));
    return;
  }
  const span = SPANS.find((seconds) => seconds >= slots.length * slotSeconds) ?? slots.length * slotSeconds;
  const width = ((right - LEFT) * slotSeconds) / span;
  const x = (/** @type {number} */ ago) => right - (ago + 0.5) * width;

  const powers = busy.flatMap((slot) => [slot.median, slot.p95]).map((ms) => Math.log10(ms || 0.001));
  const low = Math.floor(Math.min(...powers));
  const high = Math.max(Math.ceil(Math.max(...powers)), low + 1);
  const y = (/** @type {number} */ ms) => LINES_END - ((Math.log10(ms) - low) / (high - low)) * (LINES_END - TOP);

  const parts = [];
  for (let power = low; power <= high; power++) {
    const level = y(10 ** power);
    parts.push(shape("line", { class: "grid", x1: LEFT, x2: right, y1: level, y2: level }));
    parts.push(label(LEFT - 8, level + 4, "end", duration(10 ** power)));
  }
  ["end", "middle", "middle", "start"].forEach((anchor, third) => {
    if (anchor === "middle" && right < NARROW) return;
    const text = third ? `${age((span * third) / 3)} ago` : "now";
    parts.push(label(right - ((right - LEFT) * third) / 3, LABELS, anchor, text));
  });

  for (const kind of /** @type {const} */ (["p95", "median"])) {
    // The line breaks where there were no calls, and `h0` makes a lone point a dot.
    const steps = busy.map((slot) => `${slots[slot.ago - 1] ? "L" : "M"}${x(slot.ago)} ${y(slot[kind] || 0.001)}h0`);
    parts.push(shape("path", { class: kind, d: steps.join("") }));
  }

  const most = Math.max(...busy.map((slot) => slot.calls));
  parts.push(label(LEFT - 8, BARS_START + 8, "end", count(most)));
  for (const slot of busy) {
    const column = { x: x(slot.ago) - width * 0.4, width: width * 0.8 };
    for (const kind of /** @type {const} */ (["calls", "errors"])) {
      const height = Math.ceil((slot[kind] / most) * (BARS_END - BARS_START));
      parts.push(shape("rect", { class: kind, ...column, y: BARS_END - height, height, rx: 1 }));
    }
    const said = `${count(slot.calls)} calls, ${count(slot.errors)} errors, median ${duration(slot.median)}, 95% ${duration(slot.p95)}`;
    parts.push(shape("rect", { class: "slot", ...column, y: TOP, height: BARS_END - TOP }, shape("title", {}, said)));
  }
  fill(plot, ...parts);
}
