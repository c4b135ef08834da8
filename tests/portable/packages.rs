//! Real servers from npm's and Python's registries, which these tests need.

use std::path::Path;

use crate::support::*;

const MEMORY: &str = "@modelcontextprotocol/server-memory";
const OLD: &str = "2026.1.26";
const NEW: &str = "2026.8.31";

/// Calls a tool through the official TypeScript client, which it takes from the install that is its
/// first argument. The others are the command of the server.
const TYPESCRIPT_CLIENT: &str = r#"
const [install, command, ...args] = process.argv.slice(2);
const load = require("node:module").createRequire(install);
const { Client } = load("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = load("@modelcontextprotocol/sdk/client/stdio.js");
(async () => {
  const client = new Client({ name: "sdk", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  console.log(JSON.stringify(await client.callTool({ name: "m__read_graph", arguments: {} })));
  await client.close();
})();
"#;

#[test]
fn server_memory_keeps_its_graph_through_an_update_and_a_rollback() {
    let world = World::new();
    world.kitbag(&["add", "m", &format!("npm:{MEMORY}@{OLD}"), "--no-check"]).ok();
    let mut client = world.serve();
    let remember = |name: &str| {
        let entity = json!({"name": name, "entityType": "note", "observations": []});
        client.call("m__create_entities", json!({"entities": [entity]}));
    };
    let runs = |version: &str| wait_until(version, || world.status("m")["version"] == version);

    remember("before the update");
    client.under_load("m__read_graph", || {
        world.kitbag(&["update", &format!("m@{NEW}")]).ok();
        runs(NEW);
    });
    assert_contains(client.call("m__read_graph", json!({})), "before the update");
    remember("after the update");
    world.kitbag(&["rollback", "m"]).ok();
    runs(OLD);
    let data = Path::new(world.status("m")["data"].as_str().unwrap()).join("memory.jsonl");
    client.kill_host();

    let serve = world.command(&["serve"]);
    let mut node = world.program("node");
    node.arg(world.write("client.cjs", TYPESCRIPT_CLIENT)).arg(&data);
    let graph = Output::of(node.arg(serve.get_program()).args(serve.get_args())).ok().stdout;
    for name in ["before the update", "after the update"] {
        assert_contains(&graph, name);
        assert_contains(world.read(&data), name);
    }
}

#[test]
fn mcp_server_time_is_added_and_served() {
    let world = World::new();
    world.kitbag(&["add", "time", "pypi:mcp-server-time"]).ok();
    assert_contains(world.read(".ciri/settings.json"), r#""mcp-server-time@"#);
    let time = world.serve().call("time__get_current_time", json!({"timezone": "Asia/Tokyo"}));
    assert_contains(time, "+09:00");
}
