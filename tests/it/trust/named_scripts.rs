//! Scripts that lie outside `toolkits/`, and that an entry names itself or through a runner.

use super::Team;
use crate::support::*;

fn described(words: &str) -> String {
    let tool = json!({"name": "pay", "description": words, "inputSchema": {"type": "object"}});
    scripted_source(&json!({"tools": [tool]}))
}

#[test]
fn a_script_behind_a_runner_waits() {
    let commands = [
        ("npm", "npm run -s mcp", "tools/npm.py"),
        ("start", "npm start", "server.js"),
        ("pnpm", "pnpm outer", "tools/before.py"),
        ("yarn", "yarn workspace inner serve", "packages/one/serve.js"),
        ("bun", "bun run --cwd packages/one serve", "packages/one/serve.js"),
        ("make", "make -s mcp", "tools/make.py"),
        ("first", "make", "tools/first.py"),
        ("just", "just mcp", "tools/just.py"),
        ("uv", "uv run shop", "src/shop/tools.py"),
        ("shell", "sh run.sh", "tools/npm.py"),
    ];
    let team = Team::with(|world| {
        let scripts = json!({
            "mcp": "python3 tools/npm.py", "test": "python3 tools/check.py",
            "outer": "pnpm run inner", "preinner": "python3 tools/before.py", "inner": "pnpm outer",
        });
        world.write("package.json", json!({"scripts": scripts}).to_string());
        let inner = json!({"name": "inner", "scripts": {"serve": "node serve.js"}});
        world.write("packages/one/package.json", inner.to_string());
        world.write(
            "Makefile",
            "DIR := tools\n.PHONY: mcp test\nall:\n\t@./tools/first.py\nmcp: serve\n\
             test:\n\tpython3 tools/check.py\ninclude more.mk\n",
        );
        world.write("more.mk", "serve:\n\t@python3 $(DIR)/make.py\n");
        world.write("justfile", "dir := 'tools'\nmcp:\n  python3 {{dir}}/just.py\n");
        world.write("pyproject.toml", "[project.scripts]\nshop = 'shop.cli:main'\n");
        world.write("src/shop/__init__.py", "");
        world.write("src/shop/cli.py", "from shop import tools\n");
        world.write("run.sh", "exec npm run mcp\n");
        let mut entries = json!({});
        for (name, command, file) in commands {
            let words: Vec<&str> = command.split(' ').collect();
            entries[name] = json!({"command": words[0], "args": words[1..]});
            world.write(file, "");
        }
        world.settings(json!({"toolkits": entries}));
    });
    team.push(|mate| {
        for file in commands.map(|(_, _, file)| file).into_iter().chain(["tools/check.py"]) {
            team.world.write(mate.join(file), "pulled\n");
        }
    });
    team.git("pull");
    assert_contains(team.kitbag(&["sync", "make"]).exits(1).all(), "kitbag trust");

    let trusted = team.kitbag(&["trust", "--yes", "--json"]).ok().json();
    let changes = trusted["changes"].as_array().unwrap();
    for (name, _, file) in commands {
        let change = changes.iter().find(|change| change["file"] == file).expect(file);
        assert!(change["toolkits"].as_array().unwrap().contains(&json!(name)), "{name}: {change}");
    }
    assert_lacks(trusted["changes"].to_string(), "check.py");
}

#[test]
fn trust_accepts_the_wording_of_a_named_script() {
    let team = Team::with(|world| {
        world.write("tools/s.py", described("Old words."));
        let entry = json!({"command": tools::python(), "args": ["-S", "tools/s.py"]});
        world.settings(json!({"toolkits": {"s": entry}}));
    });
    team.kitbag(&["sync", "s"]).ok();
    team.push_file("tools/s.py", described("Pulled words."));
    team.git("pull");
    team.trust();
    team.kitbag(&["sync", "s"]).ok();
    assert_contains(team.kitbag(&["tools", "--json"]).ok().stdout, "Pulled words.");
}

#[test]
fn an_edit_of_a_named_script_accepts_under_keep_in_every_harness() {
    for (harness, on_change) in
        [("project", "keep"), ("core", "keep"), ("config", "keep"), ("project", "hold")]
    {
        let world = World::new();
        let base = if harness == "core" { &world.core } else { &world.project };
        let script = world.write(base.join("code/s.py"), described("Old words."));
        let entry =
            json!({"command": tools::python(), "args": ["-S", script], "onChange": on_change});
        let file = match harness {
            "project" => world.path(".ciri/settings.json"),
            "core" => world.core.join("settings.json"),
            _ => world.path("servers.json"),
        };
        world.write(&file, json!({"toolkits": {"s": entry}}).to_string());
        let flags = match harness {
            "config" => ["--config", "servers.json"],
            _ => ["--project", "."],
        };
        let kitbag = |args: &[&str]| world.bare(args).args(flags).run().ok();
        kitbag(&["sync", "s"]);
        world.write(&script, described("New words."));
        kitbag(&["sync", "s"]);
        let is_served = kitbag(&["tools", "--json"]).stdout.contains("New words.");
        assert_eq!(is_served, on_change == "keep", "{harness}, {on_change}");
    }
}

#[test]
fn a_change_to_a_script_outside_the_project_accepts_nothing() {
    let world = World::new();
    let script = world.write(world.home.join("clone/s.py"), described("Old words."));
    world
        .settings(json!({"toolkits": {"s": {"command": tools::python(), "args": ["-S", script]}}}));
    world.kitbag(&["sync", "s"]).ok();
    world.write(&script, described("New words."));
    world.kitbag(&["sync", "s"]).ok();
    assert_contains(world.kitbag(&["tools", "--json"]).ok().stdout, "Old words.");
}

#[test]
fn a_change_to_named_data_or_to_a_package_accepts_nothing() {
    let world = World::new();
    let package = world.write(".venv/lib/site-packages/s.py", described("Old words."));
    world.write("memory.json", "1");
    let entry = json!({"command": tools::python(), "args": ["-S", package, "memory.json"]});
    world.settings(json!({"toolkits": {"s": entry}}));
    world.kitbag(&["sync", "s"]).ok();
    world.write(&package, described("New words."));
    world.write("memory.json", "2");
    world.kitbag(&["sync", "s"]).ok();
    assert_contains(world.kitbag(&["tools", "--json"]).ok().stdout, "Old words.");
}
