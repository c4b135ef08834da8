//! Real servers answer the same through kitbag as directly.

use super::*;

fn everything(transport: &str) -> Vec<String> {
    let main = tools::sdk_node()
        .join("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    let [preload, main] = [fixture("loopback.cjs"), main].map(|path| path.display().to_string());
    vec!["--require".into(), preload, main, transport.into()]
}

/// Everything that `server-everything` answers alike every time.
fn tour(client: &Client) -> Vec<Value> {
    client.wait_for_tool("trigger-sampling-request");
    let mut seen = vec![json!(client.list("resources/templates/list", "resourceTemplates"))];
    for list in ["tools", "prompts", "resources"] {
        let mut items = client.list(&format!("{list}/list"), list);
        items.retain(|item| {
            !matches!(
                item["name"].as_str(),
                Some("sync" | "build_toolkit" | "kitbag__sync" | "kitbag__status")
            )
        });
        seen.extend(items);
    }
    let call = |name, arguments| ("tools/call", json!({"name": name, "arguments": arguments}));
    let completion = json!({
        "ref": {"type": "ref/prompt", "name": "completable-prompt"},
        "argument": {"name": "department", "value": "E"},
    });
    let slow = json!({
        "name": "trigger-long-running-operation",
        "arguments": {"duration": 0.1, "steps": 2},
        "_meta": {"progressToken": "mine"},
    });
    for (method, params) in [
        call("echo", json!({"message": "héllo"})),
        call("get-sum", json!({"a": "not a number"})),
        call("get-tiny-image", json!({})),
        call("get-annotated-message", json!({"messageType": "error", "includeImage": true})),
        call("get-structured-content", json!({"location": "Chicago"})),
        call("get-resource-links", json!({"count": 2})),
        call("trigger-sampling-request", json!({"prompt": "Who is there?"})),
        call("trigger-elicitation-request", json!({})),
        ("tools/call", slow),
        ("prompts/get", json!({"name": "args-prompt", "arguments": {"city": "Oslo"}})),
        ("resources/read", json!({"uri": "demo://resource/static/document/features.md"})),
        ("completion/complete", completion),
    ] {
        seen.push(client.result(method, params));
    }
    for method in ["notifications/progress", "sampling/createMessage", "elicitation/create"] {
        seen.extend(
            client.notifications(method).into_iter().map(|mut message| message["params"].take()),
        );
    }
    seen
}

#[test]
fn server_everything_answers_the_same_over_every_transport() {
    let world = World::new();
    let hello = Era::Legacy.with(json!({"elicitation": {}, "sampling": {}}));
    let direct =
        tour(&Client::spawn(world.program("node").args(everything("stdio")), hello.clone()));

    let remotes = [("sse", "/sse"), ("streamableHttp", "/mcp")].map(|(transport, path)| {
        let port = free_port();
        let mut server = world.program("node");
        (
            Server::spawn(server.args(everything(transport)).env("PORT", port.to_string()), port),
            path,
        )
    });
    let entries = remotes.iter().map(|(server, path)| json!({"url": server.url(path)}));
    for mut entry in entries.chain([json!({"command": "node", "args": everything("stdio")})]) {
        entry["prefix"] = json!(false);
        world.settings(json!({"toolkits": {"everything": entry}}));
        let relayed = tour(&world.serve(hello.clone()));
        for (relayed, direct) in relayed.iter().zip(&direct) {
            assert_eq!(relayed, direct, "through {entry}");
        }
        assert_eq!(relayed.len(), direct.len(), "through {entry}");
    }
}

#[test]
fn a_fastmcp_server_that_elicits_and_samples_answers_the_same_in_every_pairing() {
    let (python, asker) = (tools::sdk_python(), fixture("asker.py"));
    let outcome = |result: Value| (text(&result), result["structuredContent"].clone());
    let world = World::new();
    let direct = Client::spawn(world.program(&python).arg(&asker), Era::Legacy.answering());
    let expected = outcome(direct.call("interview", json!({})));
    assert_eq!(expected.0, "tester and tester");

    let entry = |era: Era| json!({"command": python, "args": [asker], "protocol": era.name()});
    world.settings(
        json!({"toolkits": {"legacy": entry(Era::Legacy), "modern": entry(Era::Modern)}}),
    );
    for era in Era::BOTH {
        let client = world.serve_settled(era.answering());
        for tool in ["legacy__interview", "modern__interview"] {
            assert_eq!(outcome(client.call(tool, json!({}))), expected, "{era:?} client, {tool}");
        }
    }
    let mut sdk = world.sdk_client(Sdk::Python(Era::Modern));
    assert_eq!(sdk.call_text("legacy__interview", json!({})), "sdk and sdk");
}
