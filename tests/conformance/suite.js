// Runs the official suite at kitbag from both sides, and fails unless every required scenario
// passes without a warning: `node suite.js RESULTS [server | client]`.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, openSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { parse } from "yaml";

import { KITBAG, scratchHome } from "./scratch.js";

const here = import.meta.dirname;
const suite = join(here, "node_modules/@modelcontextprotocol/conformance");
const [results, onlySide] = process.argv.slice(2);

const [LEGACY, MODERN] = ["2025-11-25", "2026-07-28"];
const REQUIRED = { server: { [LEGACY]: 30, [MODERN]: 37 }, client: { [LEGACY]: 18, [MODERN]: 32 } };

// `peer` is the era on kitbag's other side: its toolkit's as a server, and its agent's as a client.
const RUNS = [
  { side: "server", revision: LEGACY, peer: "legacy" },
  { side: "server", revision: LEGACY, peer: "modern" },
  { side: "server", revision: MODERN, peer: "modern" },
  { side: "client", revision: LEGACY, peer: "legacy" },
  { side: "client", revision: LEGACY, peer: "modern" },
  { side: "client", revision: MODERN, peer: "legacy" },
  { side: "client", revision: MODERN, peer: "modern" },
];

// The suite starts all client scenarios at once. One that measures time is judged in a run of its own.
const TIMED = ["sse-retry"];

function start(command, args, log, env) {
  const file = openSync(log, "a");
  return spawn(command, args, { cwd: here, env, stdio: ["ignore", file, file] });
}

async function runSuite(folder, args) {
  const command = [join(suite, "dist/index.js"), ...args, "--timeout", "120000", "--output-dir", folder];
  await once(start(process.execPath, command, join(folder, "suite.log")), "exit");
}

async function freePort() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = listener.address();
  await once(listener.close(), "close");
  return port;
}

async function untilListening(host, port) {
  for (let tries = 0; tries < 600 && host.exitCode === null; tries++) {
    const socket = connect(port, "127.0.0.1");
    const connected = await once(socket, "connect").catch(() => false);
    socket.destroy();
    if (connected) return;
    await sleep(50);
  }
  throw new Error("kitbag did not start listening; see kitbag.log in the results");
}

async function testServer({ revision, peer }, folder) {
  const server = { command: process.execPath, args: [join(here, "server/index.js")] };
  const { flags, env } = scratchHome({ ...server, protocol: peer, start: "eager" });
  const port = await freePort();
  const host = start(KITBAG, [...flags, "serve", "--http", `127.0.0.1:${port}`], join(folder, "kitbag.log"), env);
  const ended = once(host, "exit");
  try {
    await untilListening(host, port);
    // Some checks allow a call half a second, which is not enough to start Node in.
    execFileSync(KITBAG, [...flags, "call", "test_simple_text"], { env });
    await runSuite(folder, ["server", "--url", `http://127.0.0.1:${port}/mcp`, "--requirements", revision]);
  } finally {
    host.kill();
    await ended;
  }
}

async function testClient({ revision, peer }, folder, scenarios) {
  // `nice`, or forty drivers starting at once starve the one process that holds all their servers.
  const driver = ["client", "--command", `nice node client.js ${peer}`];
  await runSuite(folder, [...driver, "--requirements", revision]);
  for (const scenario of scenarios.filter((name) => TIMED.includes(name))) {
    await runSuite(folder, [...driver, "--scenario", scenario, "--spec-version", revision]);
  }
}

/** What is wrong in the latest run of a scenario, as lines. */
function problems(folder, name) {
  const stem = join(folder, name);
  const parent = dirname(stem);
  const runs = existsSync(parent) ? readdirSync(parent).map((entry) => join(parent, entry)) : [];
  const latest = runs.filter((run) => run.replace(/-\d{4}-\d\d-\d\dT[\d-]+Z$/, "") === stem).sort().at(-1);
  if (!latest || !existsSync(join(latest, "checks.json"))) return ["it did not run to its end"];
  const checks = JSON.parse(readFileSync(join(latest, "checks.json"), "utf8"));
  const bad = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  if (bad.length === 0 && !checks.some(({ status }) => status === "SUCCESS")) return ["nothing was checked"];
  return bad.map((check) => `${check.status} ${check.id}: ${check.errorMessage ?? check.description}`);
}

let [passed, failed] = [0, 0];
for (const run of RUNS.filter(({ side }) => side === (onlySide ?? side))) {
  const { side, revision, peer } = run;
  const required = REQUIRED[side][revision];
  const scenarios = parse(readFileSync(join(suite, `requirements/${revision}.yaml`), "utf8"))[side];
  if (scenarios.length !== required) throw new Error(`${revision} should require ${required} ${side} scenarios`);
  const folder = join(results, `${side}-${revision}-${peer}`);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  await (side === "server" ? testServer : testClient)(run, folder, scenarios);

  let good = 0;
  for (const scenario of scenarios) {
    const found = problems(folder, side === "server" ? `server-${scenario}` : scenario);
    if (found.length === 0) good++;
    for (const problem of found) console.log(`  ${scenario}: ${problem}`);
  }
  const other = side === "server" ? "toolkit" : "agent";
  console.log(`kitbag as a ${revision} ${side}, with a ${peer} ${other}: ${good} of ${required}`);
  passed += good;
  failed += required - good;
}
if (failed > 0) console.log(`Every check, and what each process printed, is in ${results}`);
console.log(`conformance: ${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
