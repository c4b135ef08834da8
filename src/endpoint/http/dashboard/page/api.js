// Talking to kitbag, and keeping the token. Arguments, schemas and differences come as JSON text,
// which `json.js` reads without rounding a number.

/**
 * @typedef {{calls: number, errors: number, median: number | null, p95: number | null}} Figures
 * @typedef {{name: string, project: string | null}} ToolkitId
 *   Here and below, a project is its path, and is named only on a dashboard that can show several.
 * @typedef {ToolkitId & {harness: string, version: string, state: string, tools: number,
 *   error: string | null, warnings: string[], recent: Figures}} Toolkit
 * @typedef {ToolkitId & {recent: Figures}} Other The recent calls that belong to no listed toolkit.
 * @typedef {{time: string, project: string | null, principal: string, client: string | null, name: string,
 *   latencyMs: number, approvalMs: number, outcome: string, refused: boolean, arguments: string | null}} Call
 * @typedef {{id: string, name: string, project: string | null, principal: string, client: string, since: string,
 *   arguments: [name: string, json: string][] | null}} WaitingCall
 * @typedef {ToolkitId & {held: boolean, kept: boolean, digest: string, difference: string}} Changes
 * @typedef {{text: string, project: string | null}} Notice
 * @typedef {{version: string, principal: string | null, profile: string | null, mayDecide: boolean,
 *   hosts: number, uptime: number, inFlight: number | null, notices: Notice[],
 *   catalog: string, toolkits: Toolkit[], others: Other[], recent: Figures, slotSeconds: number,
 *   slots: (Figures | null)[], calls: Call[], waiting: WaitingCall[], changes: Changes[]}} State
 *   The slots and the calls are newest first. `catalog` changes whenever the tools do.
 * @typedef {{name: string, project: string | null, description: string | null, readOnly: boolean, inputSchema: string}} Tool
 * @typedef {{added: string[], reloaded: string[], removed: string[], unchanged: string[],
 *   failed: {name: string, error: string}[], warnings: string[]}} Report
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

/** Takes the token, or a ticket for it, out of an address from `kitbag dashboard`. */
export async function takeTokenFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
  const ticket = given.get("ticket");
  const value = ticket === null ? given.get("token") : await post("ticket", { ticket }).catch(() => null);
  if (value) token.set(value);
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function send(path, init) {
  const headers = new Headers(init.headers);
  const held = token.get();
  if (held) {
    // No valid token has such a character, and a header could not carry every one of them.
    if (/[^ -~]/.test(held)) throw new Unauthorized();
    headers.set("Authorization", `Bearer ${held}`);
  }
  const response = await fetch(`dashboard/api/${path}`, { ...init, headers });
  if (response.status === 401) throw new Unauthorized();
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `HTTP ${response.status}`);
}

/**
 * @param {string} path
 * @param {ToolkitId | null} toolkit
 * @param {Record<string, string>} [more]
 */
function get(path, toolkit, more = {}) {
  const query = new URLSearchParams(more);
  if (toolkit) query.set("toolkit", toolkit.name);
  if (toolkit?.project) query.set("project", toolkit.project);
  return send(`${path}?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
}

/**
 * @param {string} path
 * @param {object} body
 */
function post(path, body) {
  return send(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

/** @param {unknown} error */
export function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @type {(toolkit: ToolkitId | null) => Promise<State>} */
export const state = (toolkit) => get("state", toolkit);

/** @type {(toolkit: ToolkitId | null, query: string) => Promise<{tools: Tool[], hasMore: boolean}>} */
export const tools = (toolkit, query) => get("tools", toolkit, { query });

/** @type {(toolkit: ToolkitId) => Promise<{lines: string[]}>} */
export const log = (toolkit) => get("log", toolkit);

/** @type {() => Promise<Report>} */
export const sync = () => post("sync", {});

/** @type {(call: WaitingCall, approve: boolean) => Promise<{refusal: string | null}>} */
export const settle = ({ id }, approve) => post("settle", { id, approve });

/** @type {(changes: Changes) => Promise<{refusal: string | null}>} */
export const accept = ({ name, project, digest }) => post("accept", { name, project, digest });
