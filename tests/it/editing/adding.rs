//! `kitbag add`, `remove`, `enable` and `disable`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::clients::importing::read_json;
use crate::support::*;

const SETTINGS: &str = ".ciri/settings.json";
const MINE: &str = "\u{feff}{\r\n  // Mine.\r\n  \"z\": 1.10,\r\n  \"toolkits\": {\r\n    \"old\": { \"command\": \"old\", \"enabled\": false } // Off.\r\n  }\r\n}\r\n";

/// `kitbag add NAME FLAGS -- SERVER`, for a scripted server.
pub fn add_scripted(world: &World, name: &str, script: Value, flags: &[&str]) -> Command {
    let entry = world.scripted_entry(name, script, json!({}));
    let mut command = world.command(&["add", name]);
    command.args(flags).args([
        "--",
        entry["command"].as_str().unwrap(),
        entry["args"][1].as_str().unwrap(),
    ]);
    command
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_command_is_added_switched_and_removed_around_what_was_there() {
    let world = World::new();
    world.write(SETTINGS, MINE);
    world.write(".ciri/.env", "# Mine.\r\nA=1");
    let agent = world.serve_settled(Era::Legacy);
    let flags = ["-e", "API_TOKEN=s3cr3t value", "-e", "MODE=fast", "-e", "A", "--json"];
    let added = add_scripted(&world, "new", json!({"tools": ["whoami"]}), &flags).run().ok().json();
    assert_eq!((&added["tools"], &added["secrets"]), (&json!(1), &json!(["NEW_API_TOKEN"])));
    let stored = "# kitbag: NEW_API_TOKEN was given to new\r\nNEW_API_TOKEN=\"s3cr3t value\"\r\n";
    assert_eq!(world.read(".ciri/.env"), format!("# Mine.\r\nA=1\r\n{stored}"));
    assert_lacks(world.read(SETTINGS), "s3cr3t");
    let env = agent.whoami("new")["env"].take();
    assert_eq!([&env["API_TOKEN"], &env["MODE"], &env["A"]], ["s3cr3t value", "fast", "1"]);
    assert_contains(add_scripted(&world, "new", json!({}), &[]).run().exits(2).stderr, "already");

    world.kitbag(&["disable", "new"]).ok();
    world.wait_for_state("new", "disabled");
    assert_eq!(world.kitbag(&["disable", "new", "--json"]).ok().json()["changed"], false);
    world.kitbag(&["enable", "new"]).ok();
    agent.wait_for_tool("new__whoami");

    let removed = world.kitbag(&["remove", "new", "--json"]).ok().json();
    assert_eq!(removed["unusedVariables"], json!(["A", "NEW_API_TOKEN"]));
    assert_contains(world.read(".ciri/.env"), "s3cr3t");
    assert_eq!(world.read(SETTINGS), MINE);
}

#[test]
fn one_that_does_not_start_leaves_nothing_behind() {
    let world = World::without_harness();
    let broken = || {
        let script = json!({"before": "sys.exit('no luck with ' + os.environ['TOKEN'])"});
        add_scripted(&world, "bad", script, &["-e", "TOKEN=s3cr3t-value"]).run().exits(1)
    };
    assert_contains(broken().stderr, "no luck with ***");
    assert!(!world.path(".ciri").exists());

    world.write(SETTINGS, MINE);
    assert_lacks(broken().stderr, "tried again");
    world.write("empty/notes.txt", "");
    assert_contains(world.kitbag(&["add", "./empty"]).exits(1).stderr, "no manifest");
    assert_eq!(names_in(&world.path(".ciri")), ["settings.json"]);
    assert_eq!(world.read(SETTINGS), MINE);
}

#[test]
fn an_interrupted_add_undoes_itself_and_no_other() {
    let world = World::new();
    let stuck = json!({"before": "time.sleep(600)"});
    let stuck = Process::spawn(&mut add_scripted(&world, "stuck", stuck, &["-e", "TOKEN=first"]));
    wait_until("its entry", || world.path(SETTINGS).exists());
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            let mut add =
                add_scripted(&world, name, json!({}), &["--no-check", "-e", "TOKEN=later"]);
            scope.spawn(move || add.run().ok());
        }
    });
    stuck.signal(Signal::SIGINT);
    assert_eq!(stuck.wait().code(), Some(1));
    assert_eq!(read_json(&world, SETTINGS)["toolkits"].as_object().unwrap().len(), 3);
    assert_lacks(world.read(SETTINGS) + &world.read(".ciri/.env"), "stuck");
    assert_eq!(world.read(".ciri/.env").matches("_TOKEN=later").count(), 3);
    assert_lacks(world.read(".ciri/.env"), "first");
    assert_eq!(
        world.read(".ciri/.gitignore"),
        ".env\n.env.local\nsettings.local.json\n__pycache__\n"
    );
}

#[test]
fn an_address_is_added_with_its_token_in_env() {
    let world = World::new();
    let server = world.scripted_server("remote", free_port());
    world.kitbag(&["add", "docs", &server.url("/mcp"), "-H", "Authorization: Bearer s3cr3t"]).ok();
    assert_eq!(
        read_json(&world, SETTINGS)["toolkits"]["docs"]["headers"]["Authorization"],
        "Bearer ${DOCS_TOKEN}"
    );
    assert_contains(json!(world.journal("remote")), "Bearer s3cr3t");
}

#[test]
fn packages_are_pinned() {
    let world = World::new();
    let files = "npm:@modelcontextprotocol/server-filesystem@<=2026.8.31";
    world.kitbag(&["add", files, "--", "${workspaceFolder}"]).ok();
    let time = world.kitbag(&["add", "pypi:mcp-server-time<=2026.10.19", "--json"]).ok().json();
    assert_eq!((&time["version"], &time["tools"]), (&json!("2026.10.19"), &json!(2)));
    world.kitbag(&["add", "typed", "--no-check", "--", "uvx", "mcp-server-time", "-v"]).ok();

    let toolkits = read_json(&world, SETTINGS)["toolkits"].take();
    assert_eq!(
        toolkits["filesystem"]["args"][1],
        "@modelcontextprotocol/server-filesystem@2026.8.31"
    );
    assert_eq!(toolkits["time"], json!({"command": "uvx", "args": ["mcp-server-time@2026.10.19"]}));
    assert_contains(&toolkits["typed"]["args"][0], "mcp-server-time@20");
    for absent in
        ["npm:@modelcontextprotocol/server-filesystem@0.0.0", "pypi:mcp-server-time==0.0.0"]
    {
        assert_contains(world.kitbag(&["add", "other", absent]).exits(1).stderr, "cannot give");
    }
}

#[test]
fn a_repository_is_added_at_one_commit() {
    let world = World::new();
    let origin = world.root.join("weather");
    let git = |args: &str| {
        let mut git = world.program("git");
        git.current_dir(&origin).args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
        ]);
        git.args(args.split(' ')).run().ok().stdout.trim().to_owned()
    };
    for (label, folder) in [("one", ""), ("two", "servers/tides")] {
        world.scripted_at(&origin.join(folder), json!({"label": label}), json!({}));
        for step in ["init", "add .", "commit -m change", &format!("branch {label}")] {
            git(step);
        }
    }
    let url = |fragment: &str| format!("file://{}#{fragment}", origin.display());
    let added = world.kitbag(&["add", &url("one"), "--json"]).ok().json();
    assert_eq!(added["version"], git("rev-parse one"));
    assert_eq!(world.kitbag(&["call", "weather__whoami"]).ok().json()["label"], "one");
    let added = world.kitbag(&["add", &url(":servers/tides")]).ok();
    assert_contains(added.stdout, &format!("Added `tides` {:.12} to", git("rev-parse HEAD")));
    assert_eq!(world.kitbag(&["call", "tides__whoami"]).ok().json()["label"], "two");

    for (fragment, why) in
        [("three", "no revision"), (":..", "no folder"), (":servers", "no manifest")]
    {
        assert_contains(world.kitbag(&["add", "other", &url(fragment)]).exits(1).stderr, why);
    }
    assert_lacks(world.read(".ciri/settings.json"), "other");
    assert!(!world.path(".ciri/toolkits").exists());
}

#[test]
fn a_folder_is_linked_and_source_is_deleted_only_on_a_yes() {
    let world = World::new();
    world.scripted_at(&world.path("tools/linked"), json!({}), json!({}));
    world.kitbag(&["add", "tools/linked", "--", "--fast"]).ok();
    assert_eq!(fs::read_link(world.toolkit("linked")).unwrap(), Path::new("../../tools/linked"));
    assert_eq!(world.kitbag(&["call", "linked__whoami"]).ok().json()["args"], json!(["--fast"]));
    world.kitbag(&["remove", "linked"]).ok();
    assert!(world.path("tools/linked/server.py").exists());

    world.scripted_with("own", json!({}), json!({"enabled": false}));
    world.write(world.toolkit("own").join(".env"), "TOKEN=1");
    symlink(world.path("tools"), world.toolkit("own").join("tools")).unwrap();
    world.kitbag(&["enable", "own"]).ok();
    assert_contains(world.kitbag(&["remove", "own"]).exits(2).stderr, ".env too");
    world.kitbag(&["call", "own__whoami"]).ok();
    world.command(&["remove", "own"]).run_with_input("y\n").ok();
    assert_eq!(names_in(&world.path(".ciri/toolkits")), [""; 0]);
    assert_eq!(read_json(&world, SETTINGS), json!({"toolkits": {}}));
    assert!(world.path("tools/linked/server.py").exists());
}

#[test]
fn changes_go_to_core_with_global_and_never_start_in_an_untrusted_project() {
    let world = World::new();
    world.scripted_at(&world.project, json!({}), json!({}));
    let add = |flags: &[&str]| {
        world.bare(&["add", "a"]).args(flags).args(["--", "python3", "server.py"]).run()
    };
    assert_contains(add(&[]).exits(2).stderr, "kitbag trust");
    add(&["--global"]).ok();
    assert_eq!(world.status("a")["harness"], "core");
    assert_contains(world.kitbag(&["remove", "a"]).exits(2).stderr, "add --global");
    assert_contains(world.kitbag(&["enable", "aa"]).exits(2).stderr, "did you mean `a`");
}

#[test]
fn bad_usage_is_named_and_changes_nothing() {
    let world = World::new();
    for (args, why) in [
        (&["weather"][..], "npm:weather"),
        (&["./absent"], "no folder"),
        (&["kitbag", "--", "x"], "reserved"),
        (&["../x", "npm:x"], "looks like a path"),
        (&["npm:x", "-H", "A: b"], "remote server"),
        (&["a", "-e", "=s3cr3t", "--", "x"], "NAME=VALUE"),
    ] {
        assert_contains(world.command(&["add"]).args(args).run().exits(2).stderr, why);
    }
    world.write(SETTINGS, "{\"toolkits\": ");
    assert_contains(world.kitbag(&["add", "a", "--", "x"]).exits(2).stderr, "settings.json:1");
    assert_eq!(names_in(&world.path(".ciri")), ["settings.json"]);
}

#[test]
fn a_bundle_is_unpacked_and_run_as_its_manifest_says() {
    let world = World::new();
    let config = json!({"command": "python3", "args": ["${__dirname}/server/main.py", "--fast"]});
    let server = json!({"type": "python", "entry_point": "server/main.py", "mcp_config": config});
    let manifest = json!({"manifest_version": "0.3", "name": "weather-mcp", "version": "1.2.0", "server": server});
    let pack = |files: Value| {
        let program = "import json, sys, zipfile\n\
            with zipfile.ZipFile('a.mcpb', 'w', zipfile.ZIP_DEFLATED) as archive:\n    \
                for name, text in json.load(sys.stdin).items(): archive.writestr(name, text)\n\
            open('a.mcpb', 'ab').write(b'MCPB_SIG_V1' + bytes(2000) + b'MCPB_SIG_END')";
        world
            .program(tools::python())
            .args(["-c", program])
            .run_with_input(&files.to_string())
            .ok();
    };
    for (files, why) in [
        (json!({"a/manifest.json": "{}"}), "no manifest.json"),
        (json!({"manifest.json": manifest.to_string(), "../../out": ""}), "leads out of it"),
    ] {
        pack(files);
        assert_contains(world.kitbag(&["add", "a.mcpb"]).exits(2).stderr, why);
    }
    assert_eq!(files_under(&world.project), [world.path("a.mcpb")]);

    pack(
        json!({"manifest.json": manifest.to_string(), "server/main.py": scripted_source(&json!({}))}),
    );
    assert_eq!(world.kitbag(&["add", "a.mcpb", "--json"]).ok().json()["version"], "1.2.0");
    assert_eq!(world.kitbag(&["call", "weather__whoami"]).ok().json()["args"], json!(["--fast"]));
}
