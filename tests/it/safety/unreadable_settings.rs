//! Settings, variables, locks and folders that cannot be read lift no limit and remove nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use crate::support::*;

const SHARED: &str = ".ciri/settings.json";
const LOCAL: &str = ".ciri/settings.local.json";
const LOCK: &str = ".ciri/kitbag.lock";
const HIDES_DROP: &str = r#"{"toolkits": {"a": {"excludeTools": ["drop"]}}}"#;
const LOCK_OF_ALPHA: &str = "version = 1\n\n[toolkits.alpha.npm]\nrequested = [\"dep@1\"]\n\n\
    [toolkits.alpha.npm.packages]\n\"node_modules/dep\" = { version = \"1.0.0\" }\n";

fn script() -> Value {
    json!({"tools": ["whoami", "echo", "drop"]})
}

fn world() -> World {
    World::with_a(script(), json!({}))
}

/// `kitbag ARGS`, bound by file modes even when the tests run as root.
fn unprivileged(world: &World, args: &[&str]) -> Command {
    let command = world.command(args);
    if !nix::unistd::geteuid().is_root() {
        return command;
    }
    let mut bound = world.program("setpriv");
    bound.args(["--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]);
    bound.arg(command.get_program()).args(command.get_args());
    bound
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn remove(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir(path)).unwrap();
}

/// Has `check` look at each way in which a settings file can be unreadable. It is given a part of
/// the error to expect.
fn with_each_damage(world: &World, file: &Path, check: impl Fn(&str)) {
    let misspelt = HIDES_DROP.replace("toolkits", "toolkit");
    let unmarked: Vec<u8> = HIDES_DROP.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let contents: [(&[u8], &str); 13] = [
        (&HIDES_DROP.as_bytes()[..HIDES_DROP.len() - 1], "not valid JSON"),
        (misspelt.as_bytes(), "did you mean `toolkits`?"),
        (b"", "is empty"),
        (b"// Only this line was saved.\n", "is empty"),
        (br#"{"toolkits": [{"a": {"enabled": false}}]}"#, "must be an object"),
        (b"{\n// caf\xe9\n}", "line 2 is not UTF-8"),
        (&unmarked, "save the file as UTF-8"),
        (br#"{"sandbox": true}"#, "in a toolkit's entry"),
        (br#"{"http": {"tokenFile": "token"}}"#, "under `kitbag`"),
        (br#"{"Kitbag": {"history": false}}"#, "did you mean `kitbag`?"),
        (br#"{"kitbag": {"htpp": {"tokenFile": "token"}}}"#, "did you mean `http`?"),
        (br#"{"kitbag": {"limits": {"mesageBytes": 9}}}"#, "did you mean `messageBytes`?"),
        (br#"{"kitbag": {"profiles": {"p": [], "p": ["*"]}}}"#, "`p` is written twice"),
    ];
    for (content, error) in contents {
        world.write(file, content);
        check(error);
    }
    // Each of the others takes the file's place in one step, so that it is never absent.
    let draft = world.write("draft", HIDES_DROP);
    set_mode(&draft, 0);
    fs::rename(&draft, file).unwrap();
    check("Permission denied");
    symlink("unmounted/settings.json", &draft).unwrap();
    fs::rename(&draft, file).unwrap();
    check("a link to something that is not there");
    symlink(&world.root, &draft).unwrap();
    fs::rename(&draft, file).unwrap();
    check("not a regular file");
}

#[test]
fn a_new_host_starts_nothing_of_a_harness_whose_settings_cannot_be_read() {
    let world = world();
    world.scripted_at(&world.core.join("toolkits/c"), script(), json!({}));
    for file in [SHARED, LOCAL].map(|file| world.path(file)) {
        with_each_damage(&world, &file, |error| {
            let refused = unprivileged(&world, &["call", "a__drop"]).run().exits(2);
            assert_contains(refused.all(), error);
        });
        world.kitbag(&["call", "c__echo"]).ok();
        remove(&file);
    }
    assert_eq!(world.starts("a"), [0; 0]);
    world.kitbag(&["call", "a__drop"]).ok();
}

#[test]
fn a_running_host_keeps_what_it_last_read_and_starts_nothing_new() {
    let world = world();
    world.write(SHARED, HIDES_DROP);
    let client = Client::spawn(&mut unprivileged(&world, &["serve"]), Era::Legacy);
    let pid = client.whoami("a")["pid"].take();

    with_each_damage(&world, &world.path(SHARED), |error| {
        world.wait_for_error("a", error);
        assert!(!client.has_tool("a__drop"), "{error}");
        assert_eq!(client.whoami("a")["pid"], pid, "{error}");
    });
    // Its sandbox, or the word that turns it off, may be in the file.
    world.scripted("late", script());
    world.wait_for_error("late", "settings.json");
    assert_eq!(world.starts("late"), [0; 0]);

    world.write(SHARED, HIDES_DROP);
    client.wait_for_tool("late__echo");
    assert_eq!(client.whoami("a")["pid"], pid);
}

#[test]
fn a_guard_that_is_moved_into_a_broken_file_stays_in_force() {
    let world = World::with_a(script(), json!({"excludeTools": ["drop"]}));
    let client = world.serve_settled(Era::Legacy);
    world.write(SHARED, &HIDES_DROP[1..]);
    world.wait_for_error("a", "not valid JSON");
    world.scripted("a", script());
    world.kitbag(&["sync"]).exits(2);
    assert!(client.has_tool("a__echo") && !client.has_tool("a__drop"));
}

#[test]
fn a_project_s_toolkit_never_stands_in_for_one_of_an_unreadable_core() {
    let world = world();
    let (settings, toolkits) = (world.core.join("settings.json"), world.core.join("toolkits"));
    let refuses = || {
        let refused = unprivileged(&world, &["call", "a__drop"]).run();
        assert_ne!(refused.code, Some(0));
        assert_contains(refused.all(), world.core.to_str().unwrap());
    };
    world.write(&settings, r#"{"toolkits": {"a": {"command": "a", "enabled": false}}"#);
    refuses();
    remove(&settings);

    world.write(toolkits.join("a/toolkit.json"), r#"{"command": "a"}"#);
    for folder in [toolkits.join("a"), toolkits] {
        set_mode(&folder, 0);
        refuses();
        set_mode(&folder, 0o755);
    }
    assert_eq!(world.starts("a"), [0; 0]);
}

#[test]
fn a_guard_that_would_be_ignored_fails_its_toolkit_alone() {
    let world = world();
    world.scripted("b", script());
    let in_entry = |keys: &str| format!(r#"{{"toolkits": {{"a": {{{keys}}}}}}}"#);
    for (settings, error) in [
        (in_entry(r#""excludeTool": ["drop"]"#), "did you mean `excludeTools`?"),
        (in_entry(r#""include_tools": ["echo"]"#), "did you mean `includeTools`?"),
        (in_entry(r#""disable": true"#), "did you mean `disabled`?"),
        (in_entry(r#""tool": {"drop": {"policy": "deny"}}"#), "did you mean `tools`?"),
        (in_entry(r#""sandox": true"#), "did you mean `sandbox`?"),
        (in_entry(r#""onchange": "hold""#), "did you mean `onChange`?"),
        (in_entry(r#""blockedTools": ["drop"]"#), "did you mean `excludeTools`?"),
        (in_entry(r#""sandbox": {"instal": true}"#), "did you mean `install`?"),
        (in_entry(r#""sandbox": {"network": false, "network": true}"#), "written twice"),
        (in_entry(r#""excludeTools": ["drop"], "excludeTools": []"#), "written twice"),
        (in_entry(r#""excludeTools": true"#), "must be a list"),
        (in_entry(r#""enabled": false, "disabled": false"#), "contradicts"),
        (r#"{"a": {"enabled": false}}"#.into(), "unless it is under `toolkits`"),
        (r#"{"toolkits": {"a": {}, "a": {"enabled": false}}}"#.into(), "`a` is written twice"),
        (r#"{"toolkits": {"a": {}, "excludeTools": ["drop"]}}"#.into(), "outside the entry"),
    ] {
        world.write(SHARED, &settings);
        let report = world.kitbag(&["sync", "--json"]).exits(1).json();
        assert_eq!(report["failed"][0]["name"], "a", "{settings}");
        assert_contains(&report["failed"][0]["error"], error);
        assert!(!names(report["failed"].as_array().unwrap()).contains(&"b".into()));
    }
    world.write(SHARED, "{}");
    world.scripted_with("a", script(), json!({"Sandbox": true}));
    assert_contains(world.kitbag(&["sync", "a"]).exits(1).stderr, "toolkit.json:1");
    assert_eq!(world.starts("a"), [0; 0]);
}

#[test]
fn guards_under_a_misspelt_name_fail_the_toolkit_that_they_were_meant_for() {
    let world = World::new();
    for name in ["github", "shard1"] {
        world.scripted(name, script());
    }
    let guards = json!({"excludeTools": ["drop"]});
    world.settings(json!({"toolkits": {"githbu": guards, "shard2": guards}}));
    let report = world.kitbag(&["sync", "--json"]).exits(1).json();
    assert_eq!(names(report["failed"].as_array().unwrap()), ["github", "githbu", "shard2"]);
    assert_contains(&report["failed"][0]["error"], "did you mean `github`?");
    assert_eq!(world.starts("github"), [0; 0]);
}

#[test]
fn other_clients_keys_are_warnings_and_their_lists_of_tools_hold() {
    let world = world();
    let entry = json!({
        "autoApprove": ["echo"], "alwaysAllow": [], "timeout": 60, "trust": true, "roots": [],
        "tool_timeout_sec": 5, "excludeTools": ["whoami"], "disabledTools": ["drop"],
    });
    world.settings(json!({"toolkits": {"a": entry}, "inputs": [], "server": {"port": 1}}));
    let listed = world.kitbag(&["tools", "--json"]).ok();
    assert_eq!(names(listed.json()["tools"].as_array().unwrap()), ["a__echo"]);
    assert_contains(&listed.stderr, "unknown key `autoApprove`");
    assert_contains(&listed.stderr, "`disabledTools` is another client's key");
}

#[test]
fn a_running_toolkit_takes_no_calls_while_a_new_guard_cannot_be_applied() {
    let world = World::with_a(script(), json!({"onChange": "allow"}));
    let client = world.serve_settled(Era::Legacy);
    world.write(SHARED, HIDES_DROP.replace("excludeTools", "excludeTool"));
    world.wait_for_error("a", "excludeTool");
    assert_contains(client.call_failure("a__drop", json!({})), "did you mean `excludeTools`?");

    world.write(LOCK, "");
    world.write(SHARED, HIDES_DROP);
    world.wait_for_error("a", "kitbag.lock is empty");
    client.call_failure("a__drop", json!({}));

    remove(&world.path(LOCK));
    wait_until("the guard", || client.has_tool("a__echo") && !client.has_tool("a__drop"));
    // Guards that are in force already are no reason to refuse.
    world.write(world.toolkit("a").join("toolkit.json"), "{");
    world.wait_for_error("a", "toolkit.json");
    client.call_text("a__echo", json!({}));
    assert!(world.received("a", "tools/call").iter().all(|it| it["params"]["name"] == "echo"));
}

#[test]
fn a_limit_that_cannot_be_read_does_not_fall_to_its_default() {
    let world = world();
    world.settings(json!({"kitbag": {"limits": {"toolsPerToolkit": "few"}}}));
    assert_contains(world.kitbag(&["sync"]).exits(2).stderr, "`toolsPerToolkit` must be");
    assert_eq!(world.starts("a"), [0; 0]);

    let audit = world.path("audit.log");
    world.settings(json!({"kitbag": {"audit": {"file": audit}}}));
    let client = world.serve_settled(Era::Legacy);
    world.settings(json!({"kitbag": {"audit": {"file": "${UNSET}"}}}));
    world.wait_for_error("a", "`UNSET` is not set");
    client.call_text("a__echo", json!({}));
    wait_until("its line", || fs::read_to_string(&audit).is_ok_and(|it| it.contains("a__echo")));
}

#[test]
fn commands_that_edit_or_delete_refuse() {
    let world = world();
    world.write(LOCK, LOCK_OF_ALPHA);
    world.write(world.toolkit("alpha").join("package.json"), r#"{"dependencies": {"dep": "1"}}"#);
    let local = world.write(LOCAL, "{}");
    let core = world.write(world.core.join("settings.json"), "{}");
    for (path, mode) in [(local, 0o644), (core, 0o644), (world.toolkit(""), 0o755)] {
        set_mode(&path, 0);
        for command in [
            "lock",
            "prune",
            "update",
            "remove a --yes",
            "disable a",
            "deny a__drop",
            "new b --node",
            "add b --no-check -- b",
        ] {
            let args: Vec<_> = command.split(' ').collect();
            assert_contains(unprivileged(&world, &args).run().exits(2).stderr, "cannot be read");
        }
        set_mode(&path, mode);
    }
    assert_eq!(world.read(LOCK), LOCK_OF_ALPHA);
    assert!(world.toolkit("a").exists() && !world.toolkit("b").exists());
    assert!(!world.path(SHARED).exists());
}

#[test]
fn a_folder_that_cannot_be_read_is_not_taken_for_one_that_is_gone() {
    let world = World::new();
    world.write(LOCK, LOCK_OF_ALPHA);
    let alpha = world.toolkit("alpha");
    let keeps_its_lines = || {
        let refused = unprivileged(&world, &["lock"]).run().exits(1);
        assert_contains(&refused.stderr, "alpha cannot be read");
        assert_lacks(&refused.stdout, "removed");
        assert_eq!(world.read(LOCK), LOCK_OF_ALPHA);
    };
    fs::create_dir_all(&alpha).unwrap();
    set_mode(&alpha, 0);
    keeps_its_lines();
    remove(&alpha);
    symlink(world.root.join("unmounted"), &alpha).unwrap();
    keeps_its_lines();

    remove(&alpha);
    assert_eq!(world.kitbag(&["lock", "--json"]).ok().json()["removed"], json!(["alpha"]));
}

#[test]
fn a_lock_that_is_empty_or_cut_short_unlocks_nothing() {
    let world = World::new();
    let ran = world.path("ran");
    let npx = world.write("bin/npx", format!("#!/bin/sh\ntouch {}\n", ran.display()));
    set_mode(&npx, 0o755);
    // kitbag does not know this option, so it would run the command as it is written.
    let package = json!({"command": npx, "args": ["--unknown", "pkg"]});
    let plain = world.scripted_entry("plain", script(), json!({}));
    world.settings(json!({"toolkits": {"beta": package, "plain": plain}}));

    let misspelt = LOCK_OF_ALPHA.replace("toolkits", "toolkit");
    let cut = |before: &str| &LOCK_OF_ALPHA[..LOCK_OF_ALPHA.find(before).unwrap()];
    for lock in ["", "# Written by", cut("1.0.0"), cut("[toolkits.alpha.npm.p"), &misspelt] {
        world.write(LOCK, lock);
        let failed = world.kitbag(&["sync", "--json"]).exits(1).json()["failed"].take();
        assert_eq!(names(failed.as_array().unwrap()), ["beta"], "{lock}");
        assert_contains(&failed[0]["error"], "restore the file from git");
        for command in ["lock", "update"] {
            assert_contains(world.kitbag(&[command]).exits(2).stderr, "kitbag.lock");
        }
        assert_eq!(world.read(LOCK), lock);
    }
    assert!(!ran.exists());
}

#[test]
fn variables_that_are_not_utf8_are_refused_by_line_and_left_as_they_are() {
    let saved = ["PASS=pässword\n".as_bytes(), b"# caf\xe9\n"].concat();
    let keys = json!({"env": {"PASS": "${PASS:-default}"}, "valuesFile": "app.env"});
    let world = World::with_a(script(), keys);
    world.scripted("plain", script());
    let values = world.write(world.toolkit("a").join("app.env"), "");
    let harness = world.path(".ciri/.env");
    for file in [&values, &world.toolkit("a").join(".env"), &harness] {
        world.write(file, &saved);
        let refused = world.kitbag(&["call", "a__whoami"]);
        for part in [".env:2:", "save the file as UTF-8"] {
            assert_contains(refused.all(), part);
        }
        world.kitbag(&["call", "plain__echo"]).ok();
        world.write(file, "");
    }
    assert_eq!(world.starts("a"), [0; 0]);

    world.write(&harness, &saved);
    let add = world.kitbag(&["add", "b", "-e", "TOKEN=s3cr3t-1", "--no-check", "--", "b"]);
    assert_contains(add.exits(2).stderr, ".env:2:");
    assert_eq!(fs::read(&harness).unwrap(), saved);

    let marked = "\u{feff}PASS=pässword\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    world.write(&harness, marked.collect::<Vec<_>>());
    world.kitbag(&["add", "b", "-e", "TOKEN=s3cr3t-1", "--no-check", "--", "b"]).ok();
    assert_eq!(world.kitbag(&["call", "a__whoami"]).ok().json()["env"]["PASS"], "pässword");
}

#[test]
fn a_python_script_may_have_the_encoding_that_it_declares() {
    let world = World::new();
    let header = b"# coding: latin-1\n# caf\xe9\n\n# /// script\n# dependencies = []\n# ///\n";
    let source = [&header[..], scripted_source(&script()).as_bytes()].concat();
    world.write(world.toolkit("a").join("weather.py"), source);
    world.kitbag(&["call", "a__echo"]).ok();
}

#[cfg(target_os = "linux")]
#[test]
fn a_host_with_no_free_descriptor_keeps_its_plan_and_reads_again() {
    let world = world();
    world.kitbag(&["trust", "--yes"]).ok();
    let client = Client::spawn(&mut world.bare(&["serve"]), Era::Legacy);
    let pid = client.whoami("a")["pid"].take();
    world.settle();
    let shortage = open_files::NoFreeDescriptors::in_process(client.process().pid());

    let entry = world.scripted_entry("b", script(), json!({}));
    world.settings(json!({"toolkits": {"b": entry}}));
    wait_until("the fault", || client.process().printed().contains("settings.json cannot be read"));
    assert_eq!(client.whoami("a")["pid"], pid);

    shortage.restore();
    client.wait_for_tool("b__echo");
    assert_eq!(client.whoami("a")["pid"], pid);
}
