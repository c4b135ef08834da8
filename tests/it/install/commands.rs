use std::os::unix::fs::symlink;

use super::tiny_server;
use crate::support::*;

#[test]
fn a_desktop_app_s_bare_path_still_finds_npx_under_nvm() {
    let mut world = World::new();
    let versions = world.home.join(".nvm/versions/node");
    for version in ["v9.0.0", "v20.1.0"] {
        let bin = versions.join(version).join("bin");
        let server = tiny_server("process.env.PATH");
        world.write_program(bin.join("npx"), &format!("#!/usr/bin/env node\n{server}"));
        symlink(world.which("node"), bin.join("node")).unwrap();
    }
    world.set_env("PATH", "/nonexistent");
    world.settings(json!({"toolkits": {"a": {"command": "npx", "args": ["-y", "anything"]}}}));
    let path = world.command(&["call", "a__say"]).current_dir("/").run().ok().stdout;
    assert_contains(path, &format!("{}/v20.1.0/bin:/nonexistent", versions.display()));
}

#[test]
fn a_missing_program_fails_alone_and_says_where_kitbag_looked() {
    let world = World::with_a(json!({}), json!({}));
    world.settings(json!({"toolkits": {"b": {"command": "no-such-program"}}}));
    let error = world.sync_failure();
    for part in ["`no-such-program` was not found", "PATH (", "nvm", "install no-such-program"] {
        assert_contains(&error, part);
    }
}

#[test]
fn a_program_that_cannot_be_run_gets_its_remedy() {
    let world = World::new();
    world.settings(json!({"toolkits": {"a": {"command": "./server"}}}));
    world.write("server", "#!/bin/sh\n");
    assert_contains(world.sync_failure(), "chmod +x");
    world.write_program("server", "#!/bin/sh\r\n");
    assert_contains(world.sync_failure(), "CRLF");
}

#[test]
fn a_failed_start_shows_the_first_of_twenty_lines_and_names_the_unset_variable() {
    let world = World::new();
    let script = "echo \"KeyError: 'SLACK_TOKEN'\" >&2; seq 19 >&2; exit 1";
    world.write(world.toolkit("a").join("server.sh"), script);
    let manifest = json!({"command": "sh", "args": ["server.sh"]});
    world.write(world.toolkit("a").join("toolkit.json"), manifest.to_string());
    let error = world.sync_failure();
    for part in
        ["sh exited with status 1", "KeyError: 'SLACK_TOKEN'", "set SLACK_TOKEN in", "a/.env"]
    {
        assert_contains(&error, part);
    }

    // A value that the folder asks for can be stored with a command, which the hint then names.
    assert_lacks(error, "secret set");
    world.write(world.toolkit("a").join(".env.example"), "SLACK_TOKEN=\n");
    assert_contains(world.sync_failure(), "run `kitbag secret set SLACK_TOKEN`");
}

#[test]
fn a_slow_install_holds_up_neither_the_handshake_nor_the_list() {
    let world = World::with_a(json!({"tools": ["echo"]}), json!({}));
    let gate = world.root.join("gates/build");
    let build = json!(["sh", "-c", "until [ -e \"$0\" ]; do sleep 0.1; done", gate]);
    world.scripted_with(
        "slow",
        json!({"tools": ["echo"]}),
        json!({"build": build, "startTimeout": 4}),
    );
    let client = world.serve(Era::Legacy);
    client.wait_for_tool("a__echo");
    assert_eq!(client.tool_names(), ["a__echo"]);
    assert_eq!(world.status("slow")["state"], "installing");
    let notices = client.notifications(TOOLS_CHANGED).len();
    world.open_gate("build");
    client.wait_for_notification(TOOLS_CHANGED, notices + 1);
    assert_eq!(client.tool_names(), ["a__echo", "slow__echo"]);
}

#[test]
fn a_build_runs_when_the_source_changes_or_its_product_is_gone() {
    let world = World::new();
    let folder = world.toolkit("a");
    let manifest = json!({"build": ["./build.sh"], "command": "node", "args": ["out/server.js"]});
    world.write(folder.join("toolkit.json"), manifest.to_string());
    world.write_program(
        folder.join("build.sh"),
        "#!/bin/sh\nmkdir -p out; cp source.js out/server.js",
    );
    world.write(folder.join("source.js"), tiny_server("1"));
    assert_eq!([world.answer_of("a__say"), world.answer_of("a__say")], ["1", "1"]);
    assert_eq!(world.times("a", "building"), 1);

    world.write(folder.join("source.js"), tiny_server("2"));
    assert_eq!(world.answer_of("a__say"), "2");
    std::fs::remove_dir_all(folder.join("out")).unwrap();
    assert_eq!(world.answer_of("a__say"), "2");
    assert_eq!(world.times("a", "building"), 3);

    world.write_program(folder.join("build.sh"), "#!/bin/sh\necho no compiler; exit 3");
    let error = world.sync_failure();
    assert_contains(&error, "exited with status 3");
    assert_contains(&error, "no compiler");
}

#[test]
fn an_npx_package_is_installed_once_and_then_starts_offline_without_npm() {
    let mut world = World::new();
    let args = json!(["-y", "@modelcontextprotocol/server-filesystem", "."]);
    world.settings(json!({"toolkits": {"files": {"command": "npx", "args": args}}}));
    assert_contains(world.answer_of("files__list_allowed_directories"), "project");
    world.wrap("npm", "exit 1");
    assert_contains(world.answer_of("files__list_allowed_directories"), "project");
    assert_eq!(world.times("files", "installing"), 1);
}

#[test]
fn an_unpinned_uvx_package_is_refreshed_in_the_background_once_it_is_old() {
    let world = World::new();
    let release = |version: &str| {
        let source = scripted_source(&json!({"label": version}));
        world.wheel("tool", version, &format!("{source}\nrun = lambda: None"));
    };
    release("1.0");
    let env = json!({"UV_NO_INDEX": "1", "UV_FIND_LINKS": world.wheels()});
    world.settings(
        json!({"toolkits": {"a": {"command": "uvx", "args": ["tool", "-x"], "env": env}}}),
    );
    let me = world.serve(Era::Legacy).whoami("a");
    assert_eq!((&me["label"], &me["args"]), (&json!("1.0"), &json!(["-x"])));

    release("2.0");
    let marker = |root: &std::path::PathBuf| root.join("kitbag-ready-v1");
    let old = std::fs::File::open(marker(&world.environments()[0])).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    let client = world.serve(Era::Legacy);
    assert_eq!(client.whoami("a")["label"], "1.0");
    wait_until("the refresh", || {
        world.environments().iter().filter(|it| marker(it).exists()).count() == 2
    });
    world.kitbag(&["sync", "a"]).ok();
    assert_eq!(client.whoami("a")["label"], "2.0");
}

#[test]
fn a_bare_path_finds_programs_in_the_other_homes_of_version_managers() {
    let mut world = World::new();
    let node = world.which("node");
    let source = format!("#!{}\n{}", node.display(), tiny_server("__filename"));
    world.set_env("PATH", "/nonexistent");
    world.set_env("XDG_DATA_HOME", world.home.join("data"));
    world.set_env("VOLTA_HOME", world.home.join("moved"));
    world.write(world.home.join(".config/nvm/alias/default"), "lts/*\n");
    world.write(world.home.join(".config/nvm/alias/lts/*"), "lts/iron\n");
    world.write(world.home.join(".config/nvm/alias/lts/iron"), "v20.1.0\n");
    let homes = [
        (".local/share/nvm/v22.1.0/bin", ".local/share/nvm/v9.0.0/bin"),
        (".local/share/nvm/versions/node/v22.1.0/bin", ".volta/bin"),
        (".config/nvm/versions/node/v20.1.0/bin", ".config/nvm/versions/node/v23.0.0/bin"),
        ("data/fnm/aliases/default/bin", "data/fnm/node-versions/v23.0.0/installation/bin"),
        ("moved/bin", ".nodenv/shims"),
    ];
    let mut toolkits = json!({});
    for (index, (best, other)) in homes.iter().enumerate() {
        let name = format!("server{index}");
        for folder in [best, other] {
            world.write_program(world.home.join(folder).join(&name), &source);
        }
        toolkits[&name] = json!({"command": name});
    }
    world.settings(json!({"toolkits": toolkits}));
    let client = world.serve_settled(Era::Legacy);
    for (index, (best, _)) in homes.iter().enumerate() {
        let found = client.call_text(&format!("server{index}__say"), json!({}));
        assert_contains(found, &format!("{best}/server{index}"));
    }
}

#[test]
fn the_hint_for_a_go_module_is_the_toolkit_json_that_builds_it() {
    let world = World::new();
    let folder = world.toolkit("a");
    world.write(folder.join("go.mod"), "module example.com/a\n");
    for program in ["gen", "a-server"] {
        world.write(folder.join("cmd").join(program).join("main.go"), "package main\n");
    }
    let suggested = || {
        let error = world.sync_failure();
        let json = error.split_once("toolkit.json: ").expect(&error).1.lines().next().unwrap();
        serde_json::from_str::<Value>(json).unwrap()
    };
    let build = ["go", "build", "-o", "bin/server", "./cmd/a-server"];
    assert_eq!(suggested(), json!({"build": build, "command": "./bin/server"}));
    world.write(folder.join("a.go"), "// The server.\npackage main\n");
    assert_eq!(suggested()["build"][4], ".");
}
