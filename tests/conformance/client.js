// Makes kitbag the client of one scenario: `node client.js legacy|modern URL`.
//
// The suite's server becomes a remote toolkit. This plays the agent, which uses whatever kitbag
// lists, and the person, who logs in whenever kitbag says to. It never speaks to that server
// itself, and does not know which scenario is running.

import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { KITBAG, TOOLKIT, scratchHome } from "./scratch.js";

// More than the suite allows, so that the limit which it observes is kitbag's.
const MAX_LOGINS = 5;
const METADATA_DOCUMENT = "https://conformance-test.local/client-metadata.json";
const SAMPLES = { string: "a", number: 2, integer: 2, boolean: true, array: [], object: {}, null: null };

const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const era = process.argv.at(-2);
const { flags, env } = scratchHome({
  url: process.argv.at(-1),
  oauth: { clientId: given.client_id, clientSecret: given.client_secret, clientMetadataUrl: METADATA_DOCUMENT },
});

async function connect() {
  const agent = new Client(
    { name: "conformance-agent", version: "1.0.0" },
    {
      capabilities: { elicitation: { form: { applyDefaults: true } }, sampling: {}, roots: {} },
      versionNegotiation: { mode: era === "legacy" ? era : { pin: "2026-07-28" } },
    },
  );
  agent.setRequestHandler("elicitation/create", () => ({ action: "accept", content: {} }));
  agent.setRequestHandler("roots/list", () => ({ roots: [] }));
  await agent.connect(new StdioClientTransport({ command: KITBAG, args: [...flags, "serve"], env }));
  return agent;
}

function sampleCall({ name, inputSchema: { required = [], properties } }) {
  return { name, arguments: Object.fromEntries(required.map((key) => [key, SAMPLES[properties[key].type ?? "string"]])) };
}

async function call(agent, request) {
  const result = await agent.callTool(request);
  console.log(request.name, JSON.stringify(result));
  if (result.isError || result.structuredContent?.failed?.length) throw new Error(JSON.stringify(result.content));
}

async function useEverything(agent) {
  // Waits for the toolkit to start, and says why if it cannot.
  await call(agent, { name: "kitbag__sync" });
  const list = (method) => agent.request({ method });
  const tools = (await list("tools/list")).tools.filter(({ name }) => !name.startsWith("kitbag__"));
  for (const request of given.toolCalls ?? tools.map(sampleCall)) await call(agent, request);
  for (const { uri } of (await list("resources/list")).resources) await agent.readResource({ uri });
  for (const { name } of (await list("prompts/list")).prompts) {
    if (name !== "sync") await agent.getPrompt({ name });
  }
}

function logIn() {
  const BROWSER = `'${process.execPath}' '${join(import.meta.dirname, "browser.js")}'`;
  execFileSync(KITBAG, [...flags, "login", TOOLKIT], { env: { ...env, BROWSER }, stdio: "inherit" });
}

const agent = await connect();
try {
  for (let logins = 0; ; logins++) {
    try {
      await useEverything(agent);
      break;
    } catch (error) {
      if (!error.message.includes("kitbag login") || logins === MAX_LOGINS) throw error;
      logIn();
    }
  }
} finally {
  await agent.close();
}
