//! What kitbag writes, to clients and to toolkits, is valid in the revision in use.

use std::collections::{BTreeSet, HashMap};

use jsonschema::Validator;

use super::*;

const REVISIONS: [&str; 5] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];

struct Schema {
    revision: &'static str,
    document: Value,
    validators: HashMap<&'static str, Validator>,
    faults: BTreeSet<String>,
}

impl Schema {
    fn of(revision: &'static str) -> Self {
        let document = std::fs::read(shared(&format!("schema/{revision}.json"))).unwrap();
        let document = serde_json::from_slice(&document).unwrap();
        Self { revision, document, validators: HashMap::new(), faults: BTreeSet::new() }
    }

    fn check(&mut self, definition: &'static str, value: &Value) {
        let validator = self.validators.entry(definition).or_insert_with(|| {
            let mut schema = self.document.clone();
            let folder = if schema.get("$defs").is_some() { "$defs" } else { "definitions" };
            schema["$ref"] = json!(format!("#/{folder}/{definition}"));
            jsonschema::validator_for(&schema).unwrap()
        });
        if !validator.is_valid(value) {
            self.faults.insert(format!("not a {definition} of {}: {value}", self.revision));
        }
    }

    fn check_sent_to_client(&mut self, message: &Value, answering: Option<String>) {
        self.check("JSONRPCMessage", message);
        match (message.get("method"), message.get("id"), message.get("result")) {
            (Some(_), Some(_), _) => self.check("ServerRequest", message),
            (Some(_), None, _) => self.check("ServerNotification", message),
            (None, _, Some(result)) => self.check(result_type(&answering.unwrap(), result), result),
            (None, _, None) => {}
        }
    }

    fn check_sent_to_toolkit(&mut self, message: &Value) {
        self.check("JSONRPCMessage", message);
        match (message.get("method"), message.get("id")) {
            (Some(_), Some(_)) => self.check("ClientRequest", message),
            (Some(_), None) => self.check("ClientNotification", message),
            (None, _) => {}
        }
    }
}

fn result_type(method: &str, result: &Value) -> &'static str {
    match method {
        _ if result["resultType"] == "input_required" => "InputRequiredResult",
        "initialize" => "InitializeResult",
        "server/discover" => "DiscoverResult",
        "tools/list" => "ListToolsResult",
        "tools/call" => "CallToolResult",
        "prompts/list" => "ListPromptsResult",
        "prompts/get" => "GetPromptResult",
        "resources/list" => "ListResourcesResult",
        "resources/templates/list" => "ListResourceTemplatesResult",
        "resources/read" => "ReadResourceResult",
        "completion/complete" => "CompleteResult",
        "subscriptions/listen" => "SubscriptionsListenResult",
        _ => "EmptyResult",
    }
}

/// Draws out every kind of message that kitbag makes up or translates.
fn exercise<L: Link>(world: &World, client: &Client<L>) {
    client.wait_for_tool("a__echo");
    client.listen(&["memo://1"]);
    let meta = match client.hello.era {
        Era::Legacy => json!({"progressToken": 1}),
        Era::Modern => json!({"progressToken": 1, "io.modelcontextprotocol/logLevel": "debug"}),
    };
    let call = |name, arguments| {
        ("tools/call", json!({"name": name, "arguments": arguments, "_meta": meta}))
    };
    let complete = |name| {
        let argument = json!({"name": "x", "value": ""});
        (
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": name}, "argument": argument}),
        )
    };
    for (method, params) in [
        ("ping", json!({})),
        ("logging/setLevel", json!({"level": "debug"})),
        ("prompts/list", json!({})),
        ("prompts/get", json!({"name": "a__p"})),
        ("prompts/get", json!({"name": "sync"})),
        ("resources/list", json!({})),
        ("resources/templates/list", json!({})),
        ("resources/read", json!({"uri": "memo://1"})),
        ("resources/read", json!({"uri": "nobody://1"})),
        ("no/such", json!({})),
        complete("a__p"),
        complete("sync"),
        call("kitbag__status", json!({})),
        call("kitbag__sync", json!({})),
        call("nobody__x", json!({})),
        call("a__progress", json!({})),
        call("a__log", json!({})),
        call("a__ask", json!({"method": "sampling/createMessage"})),
        call("a__ask", json!({"method": "roots/list"})),
        call("a__ask", json!({})),
        call("a__touch", json!({"uri": "memo://1"})),
        call("a__crash", json!({})),
        call("a__relist", json!({"items": ["wait"]})),
    ] {
        client.request(method, params);
    }
    wait_until("the new list", || client.tool_names() == ["a__wait"]);
    let calls = world.received("a", "tools/call").len();
    let id = client.begin_call("a__wait", world.gate("never"));
    let call = world.wait_for_received("a", "tools/call", calls + 1);
    client.cancel(&id);
    client.drop_streams();
    world.wait_for_cancellation("a", &call);
}

fn check_all<L: Link>(world: &World, client: &Client<L>, [near, far]: [&mut Schema; 2]) {
    exercise(world, client);
    for message in client.messages().iter().filter(|message| message.get("unanswered").is_none()) {
        near.check_sent_to_client(message, client.method_of(&message["id"]));
    }
    for note in world.journal("a") {
        note.get("in").inspect(|message| far.check_sent_to_toolkit(message));
    }
}

#[test]
#[ignore = "needs ../shared/data"]
fn every_message_is_valid_in_its_revision() {
    let era_of = |revision| if revision < "2026" { Era::Legacy } else { Era::Modern };
    let mut faults = BTreeSet::new();
    for revision in REVISIONS {
        let mut hello = Hello { revision, ..era_of(revision).answering() };
        if revision < "2025-06-18" {
            hello.capabilities = json!({"sampling": {}, "roots": {}});
        }
        let mut near = Schema::of(revision);
        for theirs in
            [revision, if era_of(revision) == Era::Legacy { REVISIONS[4] } else { REVISIONS[3] }]
        {
            let mut far = Schema::of(theirs);
            let script = json!({
                "revision": theirs, "instructions": "Be brief.",
                "prompts": ["p"], "resources": ["memo://1"], "templates": ["db://{table}"],
            });
            let [piped, served] =
                [(); 2].map(|()| World::with_a_in(era_of(theirs), script.clone()));
            check_all(&piped, &piped.serve(hello.clone()), [&mut near, &mut far]);
            let host = served.serve_http(&[]);
            check_all(&served, &host.client(hello.clone()), [&mut near, &mut far]);
            faults.append(&mut far.faults);
        }
        faults.append(&mut near.faults);
    }
    assert!(faults.is_empty(), "{}", Vec::from_iter(faults).join("\n"));
}
