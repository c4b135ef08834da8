import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

import { fetchText } from "./page.js";

const KEPT_PAGES = 8;

/**
 * The pages read last, so that the later parts of one continue the text that its first part began.
 * @type {Map<string, string>}
 */
const recent = new Map();

/**
 * @param {string} url
 * @param {number} start
 * @param {AbortSignal} signal
 */
async function textOf(url, start, signal) {
  const text = (start > 0 ? recent.get(url) : undefined) ?? (await fetchText(url, signal));
  recent.delete(url);
  recent.set(url, text);
  for (const old of [...recent.keys()].slice(0, -KEPT_PAGES)) recent.delete(old);
  return text;
}

/**
 * @param {string} text
 * @param {number} start
 * @param {number} length
 */
function part(text, start, length) {
  if (start > 0 && start >= text.length) {
    throw new Error(`the page has only ${text.length} characters`);
  }
  let end = start + length;
  const splitsACharacter = (text.codePointAt(end - 1) ?? 0) > 0xffff;
  if (splitsACharacter) end += 1;
  if (end >= text.length) return text.slice(start);
  return `${text.slice(start, end)}\n\n[${end} of ${text.length} characters; go on with start=${end}]`;
}

serveStdio(() => {
  const server = new McpServer({ name: "web", version: "0.1.0" });
  server.registerTool(
    "fetch",
    {
      description: "Fetch a web page by its URL and return it as plain text. A long page comes in parts.",
      inputSchema: z.object({
        url: z.url({ protocol: /^https?$/ }).describe("An http or https address"),
        start: z.int().min(0).default(0).describe("The character to start at"),
        length: z.int().min(1).max(100_000).default(20_000).describe("The most characters"),
      }),
      annotations: { readOnlyHint: true, openWorldHint: true },
    },
    async ({ url, start, length }, context) => {
      const text = await textOf(url, start, context.mcpReq.signal);
      return { content: [{ type: "text", text: part(text, start, length) }] };
    },
  );
  return server;
});
