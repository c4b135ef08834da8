// The names here and in the files beside it are the ones that the suite asks for.

import { McpServer } from "@modelcontextprotocol/server";

import { addPrompts } from "./prompts.js";
import { addQuestions, stateCodec } from "./questions.js";
import { addResources } from "./resources.js";
import { addTools } from "./tools.js";

export function createServer() {
  const server = new McpServer(
    { name: "conformance-toolkit", version: "1.0.0" },
    {
      capabilities: { logging: {}, resources: { subscribe: true } },
      requestState: { verify: stateCodec.verify },
    },
  );
  for (const add of [addTools, addQuestions, addPrompts, addResources]) add(server);
  return server;
}
