// Talking to the host, and keeping the token.

/**
 * @typedef {{calls: number, errors: number, median: number | null, p95: number | null}} Figures
 * @typedef {{name: string, harness: string, version: string, state: string, tools: number,
 *   error: string | null, warnings: string[], recent: Figures}} Toolkit
 * @typedef {{version: string, principal: string, profile: string | null, uptime: number,
 *   inFlight: number, notices: string[], toolkits: Toolkit[], recent: Figures,
 *   slotSeconds: number, slots: (Figures | null)[]}} State The slots are newest first.
 * @typedef {{name: string, type: string | null, required: boolean, description: string | null}} Argument
 * @typedef {{name: string, description: string | null, readOnly: boolean, arguments: Argument[]}} Tool
 * @typedef {{added: string[], reloaded: string[], removed: string[], failed: {name: string}[]}} Report
 */

const KEY = "kitbag-token";
const PATIENCE_MS = 10_000;

export class Unauthorized extends Error {}

export const token = {
  get: () => sessionStorage.getItem(KEY),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function send(path, init) {
  const headers = new Headers(init.headers);
  const held = token.get();
  if (held) {
    if (/[^ -~]/.test(held)) throw new Unauthorized();
    headers.set("Authorization", `Bearer ${held}`);
  }
  const response = await fetch(`dashboard/api/${path}`, { ...init, headers });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

/**
 * @param {string} path
 * @param {string | null} toolkit
 * @param {Record<string, string>} [more]
 */
function get(path, toolkit, more = {}) {
  const query = new URLSearchParams(toolkit === null ? more : { ...more, toolkit });
  return send(`${path}?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
}

/** @type {(toolkit: string | null) => Promise<State>} */
export const state = (toolkit) => get("state", toolkit);

/** @type {(toolkit: string | null, query: string) => Promise<{total: number, tools: Tool[]}>} */
export const tools = (toolkit, query) => get("tools", toolkit, { query });

/** @type {(toolkit: string) => Promise<{lines: string[]}>} */
export const log = (toolkit) => get("log", toolkit);

/** @type {() => Promise<Report>} */
export const sync = () => send("sync", { method: "POST", headers: { "Content-Type": "application/json" }, body: "{}" });
