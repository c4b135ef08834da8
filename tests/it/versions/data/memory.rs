//! The real `server-memory`, which keeps its graph beside its code.

use super::*;

pub const MEMORY: &str = "@modelcontextprotocol/server-memory";
pub const OLD: &str = "2026.1.26";
pub const NEW: &str = "2026.8.31";

/// Ends the server as it starts, if the file `broken` names its version.
const SPOILER: &str = r#"
const fs = require("node:fs");
const [script, broken] = [process.argv[1] ?? "", `${process.env.HOME}/broken`];
if (script.endsWith("mcp-server-memory") && fs.existsSync(broken)) {
  const { version } = require(`${fs.realpathSync(script)}/../../package.json`);
  if (version === fs.readFileSync(broken, "utf8")) throw new Error("it is broken");
}
"#;

pub fn with_memory(version: &str) -> World {
    let world = World::new();
    let spoiler = world.write(world.home.join("spoiler.cjs"), SPOILER);
    let env = json!({"NODE_OPTIONS": format!("--require {}", spoiler.display())});
    let entry =
        json!({"command": "npx", "args": ["-y", format!("{MEMORY}@{version}")], "env": env});
    world.settings(json!({"toolkits": {"m": entry}}));
    world
}

pub fn entity(name: &str) -> Value {
    json!({"entities": [{"name": name, "entityType": "note", "observations": []}]})
}

#[track_caller]
pub fn graph(world: &World) -> Vec<String> {
    let result = world.kitbag(&["call", "m__read_graph", "--json"]).ok().json();
    sorted(names(result["structuredContent"]["entities"].as_array().unwrap()))
}

#[test]
fn every_entity_that_two_hosts_acknowledged_survives() {
    survives_every_step(with_memory(OLD));
}

#[test]
#[cfg(target_os = "linux")]
fn every_entity_survives_with_state_and_cache_on_two_file_systems() {
    let mut world = with_memory(OLD);
    let _cache = world.put_cache_on_another_file_system();
    survives_every_step(world);
}

fn survives_every_step(mut world: World) {
    let hosts = [world.serve(Era::Legacy), world.serve(Era::Legacy)];
    // The server rewrites its whole file without a lock, so its hosts take turns.
    let turn = Mutex::new(0);
    let write = |name: &str| {
        let mut turn = turn.lock().unwrap();
        *turn = 1 - *turn;
        hosts[*turn].call_text("m__create_entities", entity(name));
    };
    write("first");
    let to_new = format!("m@{NEW}");
    let runs = |version: &str| wait_until(version, || world.status("m")["version"] == version);
    let mut written = under_writes(&[&write], || {
        world.kitbag(&["update", &to_new, "--dry-run"]).ok();
        world.kitbag(&["lock"]).ok();
        let broken = world.write(world.home.join("broken"), NEW);
        assert_contains(world.kitbag(&["update", &to_new]).exits(1).stderr, "it is broken");
        fs::remove_file(broken).unwrap();
        world.kitbag(&["update", &to_new]).ok();
        runs(NEW);
        world.delete_cache();
        world.kitbag(&["rollback", "m"]).ok();
        runs(OLD);
    });
    hosts.iter().for_each(kill);
    world.delete_cache();
    world.move_project("moved");

    written.push("first".into());
    assert_eq!(graph(&world), sorted(written));
    let data = world.status("m")["data"].as_str().unwrap().to_owned();
    assert_contains(world.read(Path::new(&data).join("memory.jsonl")), "first");
    world.in_a_copy(|copy| {
        assert_contains(copy.warnings("m"), &data);
        assert!(graph(copy).is_empty());
    });
}

#[test]
fn calls_that_overlap_lose_no_entity() {
    let world = with_memory(NEW);
    let host = world.serve_settled(Era::Legacy);
    let written: Vec<_> = (0..20).map(|number| format!("entity-{number}")).collect();
    let calls: Vec<_> =
        written.iter().map(|name| host.begin_call("m__create_entities", entity(name))).collect();
    for (call, name) in calls.iter().zip(&written) {
        assert_contains(text(&host.response(call)["result"]), name);
    }
    assert_eq!(graph(&world), sorted(written));
}

#[test]
fn disconnect_says_where_the_graph_is() {
    let world = World::new();
    let memory = json!({"command": "npx", "args": ["-y", format!("{MEMORY}@{OLD}")]});
    world.write(".mcp.json", json!({"mcpServers": {"m": memory}}).to_string());
    world.kitbag(&["import"]).ok();
    world.kitbag(&["connect", "claude-code", "--replace"]).ok();
    world.kitbag(&["call", "m__create_entities", &entity("ada").to_string()]).ok();

    let data = world.status("m")["data"].as_str().unwrap().to_owned();
    let foreseen = world.kitbag(&["disconnect", "claude-code", "--dry-run", "--json"]).ok().json();
    assert_eq!(foreseen["data"], json!([{"name": "m", "path": data}]));
    assert_contains(world.kitbag(&["disconnect", "claude-code"]).ok().stdout, &data);
}
