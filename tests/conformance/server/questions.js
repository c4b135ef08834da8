// Tools that ask the client. Each is written once: for a legacy client, the SDK turns an
// `input_required` result into requests.

import { randomBytes } from "node:crypto";

import {
  CLIENT_CAPABILITIES_META_KEY,
  createRequestStateCodec,
  inputRequired,
} from "@modelcontextprotocol/server";
import { z } from "zod";

import { reply } from "./content.js";

export const stateCodec = createRequestStateCodec({ key: randomBytes(32) });

const form = (message, properties, required = []) =>
  inputRequired.elicit({ message, requestedSchema: { type: "object", properties, required } });
export const field = (name, type = "string") => form(`Please give: ${name}`, { [name]: { type } }, [name]);
const sample = (text) =>
  inputRequired.createMessage({ messages: [{ role: "user", content: { type: "text", text } }], maxTokens: 100 });
const roots = inputRequired.listRoots();

const titled = (...titles) => titles.map((title, index) => ({ const: `value${index + 1}`, title }));
const options = ["option1", "option2", "option3"];

const DEFAULTS = {
  name: { type: "string", default: "John Doe" },
  age: { type: "integer", default: 30 },
  score: { type: "number", default: 95.5 },
  status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
  verified: { type: "boolean", default: true },
};

const ENUMS = {
  untitledSingle: { type: "string", enum: options },
  titledSingle: { type: "string", oneOf: titled("First", "Second", "Third") },
  legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
  untitledMulti: { type: "array", items: { type: "string", enum: options } },
  titledMulti: { type: "array", items: { anyOf: titled("First", "Second", "Third") } },
};

/** Tools with one round of questions, and no state. */
const STATELESS = {
  test_elicitation_sep1034_defaults: { details: form("Check these details", DEFAULTS) },
  test_elicitation_sep1330_enums: { choices: form("Make your choices", ENUMS) },
  test_streaming_elicitation: { user_name: field("name") },
  test_missing_capability: { opinion: sample("Say anything") },
  test_input_required_result_elicitation: { user_name: field("name") },
  test_input_required_result_sampling: { capital_question: sample("What is the capital of France?") },
  test_input_required_result_list_roots: { client_roots: roots },
};

/** Tools whose rounds are counted in a signed `requestState`. */
const STATEFUL = {
  test_input_required_result_request_state: [{ confirm: field("ok", "boolean") }],
  test_input_required_result_tampered_state: [{ confirm: field("ok", "boolean") }],
  test_input_required_result_multi_round: [{ step1: field("name") }, { step2: field("color") }],
  test_input_required_result_multiple_inputs: [
    { user_name: field("name"), greeting: sample("Greet the user"), client_roots: roots },
  ],
};

const answered = (questions, { inputResponses }) => Object.keys(questions).every((key) => inputResponses?.[key]);

/** Asks until every question has its answer, then gives them to `finish` as text. */
export function ask(inputRequests, { mcpReq }, finish = reply) {
  if (!answered(inputRequests, mcpReq)) return inputRequired({ inputRequests });
  return finish(JSON.stringify(mcpReq.inputResponses));
}

async function askInRounds(rounds, { mcpReq }) {
  const asked = mcpReq.requestState();
  const round = asked ? asked.round + Number(answered(rounds[asked.round], mcpReq)) : 0;
  if (round === rounds.length) return reply(`state-ok: ${JSON.stringify(mcpReq.inputResponses)}`);
  return inputRequired({ inputRequests: rounds[round], requestState: await stateCodec.mint({ round }) });
}

export function addQuestions(server) {
  const description = "Asks the client, and returns its answers";
  for (const [name, questions] of Object.entries(STATELESS)) {
    server.registerTool(name, { description }, (context) => ask(questions, context));
  }
  for (const [name, rounds] of Object.entries(STATEFUL)) {
    server.registerTool(name, { description }, (context) => askInRounds(rounds, context));
  }

  server.registerTool(
    "test_sampling",
    { description, inputSchema: z.object({ prompt: z.string() }) },
    ({ prompt }, context) => ask({ completion: sample(prompt) }, context),
  );

  const account = { username: { type: "string" }, email: { type: "string" } };
  server.registerTool(
    "test_elicitation",
    { description, inputSchema: z.object({ message: z.string() }) },
    ({ message }, context) => ask({ account: form(message, account, Object.keys(account)) }, context),
  );

  server.registerTool("test_input_required_result_capabilities", { description }, (context) => {
    const declared = context.mcpReq.envelope?.[CLIENT_CAPABILITIES_META_KEY] ?? {};
    const possible = Object.entries({ elicitation: field("name"), sampling: sample("Say anything"), roots });
    return ask(Object.fromEntries(possible.filter(([capability]) => capability in declared)), context);
  });
}
