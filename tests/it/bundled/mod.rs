//! The toolkits and the example settings that come with kitbag, installed and run by it.

mod git;
mod sql;
mod web;

use std::fs;

use crate::support::*;

/// Copies a toolkit's source, and nothing that was installed beside it.
fn copy_toolkit(world: &World, name: &str) {
    for entry in fs::read_dir(repository().join("toolkits").join(name)).unwrap() {
        let file = entry.unwrap().path();
        if file.is_file() {
            world.write(
                world.toolkit(name).join(file.file_name().unwrap()),
                fs::read(&file).unwrap(),
            );
        }
    }
}

/// A client of the world's only toolkit, whose tools must be these, all marked read-only.
fn serve(world: &World, tools: &[&str]) -> Client {
    world.kitbag(&["sync"]).ok();
    let client = world.serve(Era::Modern);
    client.wait_for_tool(tools[0]);
    let mut listed = client.tool_names();
    listed.sort();
    assert_eq!(listed, tools);
    for tool in client.tools().iter().filter(|tool| tools.iter().any(|name| tool["name"] == *name))
    {
        assert_eq!(tool["annotations"]["readOnlyHint"], true, "{tool}");
    }
    client
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn every_server_in_the_example_settings_starts_and_answers() {
    let postgres = Postgres::start("");
    let world = World::new();
    world.write(".ciri/settings.json", world.read(repository().join("settings.example.json")));
    world.write(".ciri/.env", format!("DATABASE_URL={}\n", postgres.url));
    let note = world.write("note.txt", "a note");

    let synced = world.kitbag(&["sync", "--json"]).ok();
    assert_lacks(&synced.stderr, "warning");
    let client = world.serve(Era::Legacy);
    for (tool, arguments, expected) in [
        ("files__read_text_file", json!({"path": note}), "a note"),
        ("memory__read_graph", json!({}), "entities"),
        ("postgres__query", json!({"sql": "SELECT 6 * 7 AS answer"}), "42"),
        ("time__get_current_time", json!({"timezone": "Asia/Tokyo"}), "+09:00"),
    ] {
        client.wait_for_tool(tool);
        assert_contains(client.call_text(tool, arguments), expected);
    }
    assert_lacks(world.kitbag(&["status"]).ok().all(), Postgres::PASSWORD);
}
