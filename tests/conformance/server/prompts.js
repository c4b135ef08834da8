import { completable } from "@modelcontextprotocol/server";
import { z } from "zod";

import { embedded, fromUser, image, text } from "./content.js";
import { ask, field } from "./questions.js";

const WORDS = ["paris", "park", "party", "test"];

export function addPrompts(server) {
  server.registerPrompt("test_simple_prompt", { description: "Takes no arguments" }, () =>
    fromUser(text("This is a simple prompt for testing.")),
  );

  const arg1 = completable(z.string(), (start) => WORDS.filter((word) => word.startsWith(start)));
  server.registerPrompt(
    "test_prompt_with_arguments",
    { description: "Repeats its arguments", argsSchema: z.object({ arg1, arg2: z.string() }) },
    (given) => fromUser(text(`Prompt with arguments: arg1='${given.arg1}', arg2='${given.arg2}'`)),
  );

  server.registerPrompt(
    "test_prompt_with_embedded_resource",
    { description: "Embeds a resource", argsSchema: z.object({ resourceUri: z.string() }) },
    ({ resourceUri }) => fromUser(embedded(resourceUri, "A resource inside a prompt."), text("Read it.")),
  );

  server.registerPrompt("test_prompt_with_image", { description: "Shows an image" }, () =>
    fromUser(image, text("Describe it.")),
  );

  server.registerPrompt("test_input_required_result_prompt", { description: "Asks for its context" }, (context) =>
    ask({ user_context: field("context") }, context, (answers) => fromUser(text(answers))),
  );
}
