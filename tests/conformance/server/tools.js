// Tools that answer without asking anything.

import { setTimeout as sleep } from "node:timers/promises";

import { z } from "zod";

import { audio, embedded, fromUser, image, reply, text } from "./content.js";

const STEP_MS = 50;

const FIXED = {
  test_simple_text: [text("This is a simple text response for testing.")],
  test_image_content: [image],
  test_audio_content: [audio],
  test_embedded_resource: [embedded("test://embedded-resource", "A resource inside a result.")],
  test_multiple_content_types: [text("Three kinds:"), image, embedded("test://mixed-content-resource", "The third.")],
};

export function addTools(server) {
  const tool = (name, description, handler) => server.registerTool(name, { description }, handler);

  for (const [name, content] of Object.entries(FIXED)) {
    tool(name, `Returns ${content.map((block) => block.type).join(", ")}`, () => ({ content }));
  }

  tool("test_error_handling", "Always fails", () => {
    throw new Error("This tool intentionally returns an error for testing");
  });

  tool("test_tool_with_logging", "Logs three steps", async ({ mcpReq }) => {
    for (const step of ["execution started", "processing data", "execution completed"]) {
      await mcpReq.log("info", `Tool ${step}`);
      await sleep(STEP_MS);
    }
    return reply("Logged three steps.");
  });

  tool("test_logging_tool", "Logs once, if the request has a level", async ({ mcpReq }) => {
    await mcpReq.log("info", "Called");
    return reply("Done.");
  });

  tool("test_tool_with_progress", "Reports progress three times", async ({ mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
      await sleep(STEP_MS);
    }
    return reply("Finished.");
  });

  server.registerTool(
    "test_mirrored_argument",
    {
      description: "Has its argument repeated in an Mcp-Param header",
      inputSchema: z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) }),
    },
    ({ region }) => reply(region),
  );

  // The lists really change, since kitbag announces nothing when they stay the same.
  const extras = {
    tool: tool("sometimes_listed", "Comes and goes", () => reply("Here.")),
    prompt: server.registerPrompt("sometimes_listed", { description: "Comes and goes" }, () => fromUser(text("Here."))),
  };
  for (const [kind, extra] of Object.entries(extras)) {
    tool(`test_trigger_${kind}_change`, `Adds or removes a ${kind}`, () => {
      extra.update({ enabled: !extra.enabled });
      return reply(`The ${kind} is now ${extra.enabled ? "listed" : "hidden"}.`);
    });
  }
}
