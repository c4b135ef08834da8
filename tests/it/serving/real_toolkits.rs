//! Real servers, installed from nothing, under the official clients.

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::TokioChildProcess;

use crate::support::*;

#[test]
fn every_official_client_lists_and_calls_python_node_typescript_and_npx_toolkits() {
    let world = World::new();
    world.copy_fixture("fastmcp", "py");
    world.write(".ciri/toolkits/py/.env", "GREETING=Ahoy\n");
    world.copy_fixture("node", "js");
    world.copy_fixture("typescript", "ts");
    let note = world.write("notes/note.txt", "from a file");
    let args = json!(["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "notes"]);
    world.settings(json!({"mcpServers": {"files": {"command": "npx", "args": args}}}));
    let calls = [
        ("py__greet", json!({"name": "Ada"}), "Ahoy, Ada!"),
        ("js__add", json!({"a": 2, "b": 3}), "5"),
        ("ts__shout", json!({"text": "hi"}), "HI"),
        ("files__read_text_file", json!({"path": note}), "from a file"),
    ];

    for sdk in Sdk::ALL {
        let mut client = world.sdk_client(sdk);
        for (tool, arguments, expected) in &calls {
            client.wait_for_tool(tool);
            assert_eq!(client.call_text(tool, arguments.clone()), *expected, "{sdk:?}");
        }
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let serve = tokio::process::Command::from(world.command(&["serve"]));
        let client = ().serve(TokioChildProcess::new(serve).unwrap()).await.unwrap();
        let listed = client.list_all_tools().await.unwrap();
        for (tool, arguments, expected) in calls {
            assert!(listed.iter().any(|listed| listed.name == tool), "{tool} is not listed");
            let arguments = arguments.as_object().unwrap().clone();
            let call = CallToolRequestParams::new(tool).with_arguments(arguments);
            assert_eq!(text(&json!(client.call_tool(call).await.unwrap())), expected);
        }
        client.cancel().await.unwrap();
    });
}

#[test]
fn a_slow_first_install_holds_up_neither_the_handshake_nor_the_list() {
    for era in Era::BOTH {
        let world = World::with_a(json!({}), json!({}));
        let gate = world.gate("built")["gate"].take();
        let build = json!(["sh", "-c", "until [ -e \"$0\" ]; do sleep 0.1; done", gate]);
        world.scripted_with("slow", json!({}), json!({"build": build}));
        let client = world.serve(era);
        client.listen(&[]);
        world.wait_for_state("a", "ready");

        assert!(client.has_tool("a__echo"));
        assert_eq!(world.status("slow")["state"], "installing");

        let notices = client.notifications(TOOLS_CHANGED).len();
        world.open_gate("built");
        client.wait_for_notification(TOOLS_CHANGED, notices + 1);
        assert!(client.has_tool("slow__echo"));
    }
}

#[test]
fn a_name_in_both_harnesses_runs_from_core() {
    let world = World::with_a(json!({"label": "project"}), json!({}));
    world.scripted_at(&world.core.join("toolkits/a"), json!({"label": "core"}), json!({}));
    let client = world.serve_settled(Era::Legacy);

    assert_eq!(client.whoami("a")["label"], "core");
    let status = world.kitbag(&["status", "--json"]).json();
    let rows = status["toolkits"].as_array().unwrap();
    let rows: Vec<_> = rows.iter().map(|row| json!([row["harness"], row["state"]])).collect();
    assert_eq!(rows, [json!(["core", "ready"]), json!(["project", "shadowed"])]);
}
