//! `kitbag sandbox`, the flags of `add` for paths, and the errors that lead to them.

use super::open_port;
use crate::clients::importing::read_json;
use crate::support::*;

const SETTINGS: &str = ".ciri/settings.json";
const TOOLS: &str = "
import socket
def attempt(action):
    try:
        return text(str(action()))
    except OSError:
        return {**text('it did not work'), 'isError': True}
Tools.reach = lambda _, host, port: attempt(lambda: socket.create_connection((host, int(port))).close())
Tools.load = lambda _, path: attempt(lambda: open(path).read())
Tools.save = lambda _, path: attempt(lambda: open(path, 'w').close())
";

fn script() -> Value {
    json!({"tools": ["reach", "load", "save"], "before": TOOLS, "journal": null})
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn a_call_names_the_refused_host_and_the_command_that_allows_it() {
    let mut world = World::new();
    world.env.retain(|name, _| !name.to_string_lossy().to_uppercase().ends_with("_PROXY"));
    let folder = world.root.join("fetch");
    world.scripted_at(&folder, script(), json!({}));
    world.kitbag(&["add", folder.to_str().unwrap(), "--sandbox", "--global"]).ok();
    let (_listener, port) = open_port();
    let client = world.serve_settled(Era::Legacy);

    let by_name = json!({"host": "api.localhost", "port": port});
    let failure = client.call_failure("fetch__reach", by_name);
    assert_contains(failure, "`kitbag sandbox fetch --allow api.localhost`");
    let by_address = json!({"host": "127.0.0.1", "port": port});
    let allow = format!("sandbox fetch --allow 127.0.0.1:{port}");
    for _ in 0..2 {
        assert_contains(client.call_failure("fetch__reach", by_address.clone()), &allow);
    }
    let note = world.write("notes/a", "noted");
    assert_lacks(client.call_failure("fetch__load", json!({"path": note})), "--allow");
    let shown = world.kitbag(&["sandbox", "fetch"]).ok().stdout;
    assert_contains(&shown, "network  none");
    assert_contains(&shown, &format!("refused  api.localhost, 127.0.0.1:{port}"));

    world.command(&["--json"]).args(allow.split(' ')).args(["--read", "notes"]).run().ok();
    client.call_text("fetch__reach", by_address);
    assert_eq!(client.call_text("fetch__load", json!({"path": note})), "noted");
    client.call_failure("fetch__save", json!({"path": note}));
    let shown = world.kitbag(&["sandbox", "fetch", "--write", "notes", "--json"]).ok().json();
    client.call_text("fetch__save", json!({"path": note}));
    let notes = [world.path("notes")];
    let sandbox = json!({
        "network": [format!("127.0.0.1:{port}")], "read": notes, "write": notes,
        "install": true, "optional": false,
    });
    assert_eq!(
        shown,
        json!({"name": "fetch", "harness": "core", "sandbox": sandbox, "refused": [], "changed": true})
    );
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
fn additions_keep_all_that_the_folder_the_team_and_the_user_have_written() {
    let own = json!({"read": ["./data"], "network": "a.test", "install": true});
    let world = World::with_a(json!({}), json!({"sandbox": own}));
    let command = json!({"command": "true", "sandbox": true});
    let ports = json!({"command": "true", "sandbox": {"network": [1]}});
    let remote = json!({"url": "http://127.0.0.1:1/mcp"});
    let bare = json!({"command": "true"});
    world.settings(
        json!({"toolkits": {"open": command, "ports": ports, "far": remote, "bare": bare}}),
    );
    let sandbox = |args: &str| world.command(&["sandbox"]).args(args.split(' ')).run();
    let written =
        |file: &str, name: &str| read_json(&world, file)["toolkits"][name]["sandbox"].take();

    world.write(world.home.join("notes/a"), "");
    sandbox("a --allow B.test --read ~/notes --write out").ok();
    let shared = json!({
        "read": ["./.ciri/toolkits/a/data", "~/notes"], "network": ["a.test", "b.test"],
        "install": true, "write": ["./out"],
    });
    assert_eq!(written(SETTINGS, "a"), shared);
    sandbox("a --allow mine.test --local").ok();
    let local = json!({"network": ["a.test", "b.test", "mine.test"]});
    assert_eq!(written(".ciri/settings.local.json", "a"), local);

    let before = world.read(SETTINGS);
    for args in ["a --allow b.test --read out/../out --json", "open --allow a.test --json"] {
        world.write("out/a", "");
        assert_eq!(sandbox(args).ok().json()["changed"], false);
    }
    for (args, why) in [
        ("a --allow c.test", "add --local"),
        ("a --allow https://c.test", "names no host"),
        ("a --read nowhere", "there is nothing at"),
        ("a --write .ciri", "kitbag's own"),
        ("ports --allow c.test", "it lists ports"),
        ("far", "remote server"),
        ("absent", "there is no toolkit"),
    ] {
        assert_contains(sandbox(args).exits(2).stderr, why);
    }
    assert_contains(sandbox("bare").ok().stdout, "has no sandbox");
    let mut elsewhere = world.command(&["sandbox", "bare", "--read", "out"]);
    assert_contains(elsewhere.env("KITBAG_LANDLOCK_ABI", "0").run().exits(2).stderr, "Landlock");
    assert_eq!(world.read(SETTINGS), before);

    sandbox("open --read out").ok();
    assert_eq!(written(SETTINGS, "open"), json!({"network": true, "read": ["./out"]}));
    assert_contains(sandbox("bare --read out").ok().stderr, "had no sandbox");
    assert_eq!(written(SETTINGS, "bare"), json!({"read": ["./out"]}));
}

#[test]
fn add_grants_the_paths_that_it_is_given_and_asks_about_those_among_the_arguments() {
    let world = World::new();
    for file in ["server.py", "docs/a", "notes/a", "shop.db"] {
        world.write(file, "");
    }
    let add = |name: &str, flags: &str| {
        let mut add = world.command(&["add", name, "--no-check"]);
        add.args(flags.split_whitespace());
        add.args([
            "--",
            "python3",
            "server.py",
            "docs",
            "--root=./notes",
            "sqlite:///shop.db",
            "x",
        ]);
        add
    };
    let granted = |name: &str| {
        let sandbox = read_json(&world, SETTINGS)["toolkits"][name]["sandbox"].take();
        json!([sandbox["read"], sandbox["write"]])
    };
    assert_contains(add("a", "--read docs").run().exits(2).stderr, "--sandbox");

    let warned = add("a", "--sandbox --write docs --read shop.db").run().ok().stderr;
    assert_contains(&warned, &format!("kitbag sandbox a --read {}", world.path("notes").display()));
    assert_eq!(warned.matches("leaves out").count(), 1, "{warned}");
    assert_eq!(granted("a"), json!([["./shop.db"], ["./docs"]]));

    add("b", "--sandbox --yes").run().ok();
    assert_eq!(granted("b"), json!([["./docs", "./notes", "./shop.db"], null]));

    let mut terminal = Terminal::run(add("c", "--sandbox"));
    terminal.answer("docs. May it read", "").answer("change that too?", "");
    terminal.answer("notes. May it read", "y").answer("change that too?", "y");
    terminal.answer("shop.db. May it read", "n").finish().ok();
    assert_eq!(granted("c"), json!([["./docs"], ["./notes"]]));
}
