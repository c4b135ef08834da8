//! Starting, locking and hints agree on what kind of toolkit an entry is.

use super::tiny_server;
use crate::support::*;

/// A world whose toolkit `a` runs `program`, which fails as a server for version 1 of `mcp` does.
fn with_failing_runner(program: &str, args: &[&str]) -> World {
    let world = World::new();
    let script = "#!/bin/sh\necho \"No module named 'mcp.server.fastmcp'\" >&2\nexit 1\n";
    let runner = world.write_program(world.root.join("runners").join(program), script);
    world.settings(json!({"toolkits": {"a": {"command": runner, "args": args}}}));
    world
}

#[test]
fn uv_tool_run_is_taken_for_uvx_also_where_it_runs_as_written() {
    for (program, args, place) in [
        ("uvx", &["--refresh", "a"][..], "first"),
        ("uv", &["tool", "run", "--refresh", "a"], r#"after `"run"`"#),
    ] {
        let world = with_failing_runner(program, args);
        assert_contains(world.kitbag(&["lock"]).ok().stderr, "its command runs as it is written");
        let hint = format!(r#"put `"--with", "mcp<2"` {place} in its `args`"#);
        assert_contains(world.sync_failure(), &hint);
    }
}

#[test]
fn a_bundle_that_is_installed_for_its_build_is_locked_before_its_first_start() {
    let world = World::new();
    let server = json!({"type": "node", "entry_point": "index.js"});
    let manifest = json!({"manifest_version": "0.3", "name": "a", "server": server});
    world.add("manifest.json", &manifest.to_string());
    world.add("index.js", &tiny_server("'up'"));
    world
        .add("package.json", &json!({"dependencies": {"dep": world.tarball("1.0.0")}}).to_string());
    world.add("node_modules/dep/version", "bundled");

    world.kitbag(&["lock"]).ok();
    assert!(!world.path(".ciri/kitbag.lock").exists());

    world.settings(json!({"toolkits": {"a": {"build": "node --version"}}}));
    world.kitbag(&["lock"]).ok();
    assert_contains(world.read(".ciri/kitbag.lock"), "node_modules/dep");
}
