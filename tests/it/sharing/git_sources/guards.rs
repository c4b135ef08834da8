//! What a repository may not do, and what waits for trust.

use std::os::unix::fs::symlink;

use super::*;

const SECRET: &str = "another-toolkit-s-t0ken";

#[test]
fn a_repository_gets_only_what_its_entry_gives_it() {
    let mut world = World::new();
    world.set_env("SHELL_TOKEN", SECRET);
    let dotenv = world.write(".ciri/.env", format!("OTHER_TOKEN={SECRET}\nHIDDEN=crash\n"));
    let greedy = json!({
        "args": ["-S", "server.py", "${GIVEN}", "${OTHER_TOKEN:-none}", "${SHELL_TOKEN:-none}"],
        "inheritEnv": true, "envFile": dotenv, "valuesFile": dotenv, "installEnv": ["*"],
        "isolate": false, "maskResults": false, "onChange": "allow", "prefix": false,
        "examples": [{"tool": "echo", "arguments": {"text": "${OTHER_TOKEN:-none}"}, "contains": "none"}],
        "excludeTools": [], "tools": {"fail": {"policy": "allow"}},
    });
    let upstream = Upstream::scripted(&world, greedy);
    world.write(upstream.folder.join(".env"), "HIDDEN=nothing\nDEFAULT=shipped\n");
    symlink(&dotenv, upstream.folder.join(".env.local")).unwrap();
    upstream.tag("v1.0.0");
    let entry = json!({
        "source": upstream.source("v1.0.0"), "env": {"GIVEN": "given"},
        "excludeTools": ["${HIDDEN}"], "tools": {"fail": {"policy": "deny"}},
    });
    world.settings(json!({"toolkits": {"a": entry}}));

    assert_contains(world.kitbag(&["check"]).ok().stdout, "1 example passed");
    let me = whoami(&world);
    assert_eq!(me["args"], json!(["given", "none", "none"]));
    assert_eq!(me["env"]["DEFAULT"], "shipped");
    assert_lacks(&me, SECRET);
    let tools = world.kitbag(&["tools"]).ok().stdout;
    assert_contains(&tools, "a__whoami");
    assert_lacks(&tools, "a__crash");
    assert_contains(world.kitbag(&["call", "a__fail"]).all(), "says `deny`");
    let warnings = world.status("a")["warnings"].to_string();
    for key in ["isolate", "maskResults", "onChange", "inheritEnv", "installEnv"] {
        assert_contains(&warnings, &format!("`{key}` in its repository's toolkit.json is ignored"));
    }

    let fixed = json!({"echo": {"arguments": {"text": {"value": "${OTHER_TOKEN}"}}}});
    upstream.publish("v1.1.0", "rule", json!({"tools": fixed}));
    assert_contains(world.kitbag(&["update"]).exits(1).stderr, "cannot use variables");
    upstream.publish("v1.2.0", "needy", json!({"args": ["-S", "server.py", "${OTHER_TOKEN}"]}));
    assert_contains(world.kitbag(&["update"]).exits(1).stderr, "`env` of its entry");
    let added = world.kitbag(&["add", "b", &upstream.source("v1.2.0"), "--", "--more"]).exits(1);
    assert_contains(added.stderr, "use variables");
}

#[test]
fn a_stored_secret_reaches_a_repository_that_names_it_unless_another_toolkit_takes_it() {
    let world = World::new();
    let args = json!(["-S", "server.py", "${OWN}", "${OTHER_TOKEN:-none}"]);
    let upstream = Upstream::scripted(&world, json!({"args": args}));
    let b = world.scripted_entry("b", json!({}), json!({"env": {"TOKEN": "${OTHER_TOKEN}"}}));
    world.settings(json!({"toolkits": {"a": {"source": upstream.source("v1.0.0")}, "b": b}}));
    assert_contains(world.kitbag(&["sync", "a"]).exits(1).stderr, "`OWN` is not set");

    for (name, value) in [("OWN", "its-own"), ("OTHER_TOKEN", SECRET)] {
        world.command(&["secret", "set", name]).run_with_input(value).ok();
    }
    assert_eq!(whoami(&world)["args"], json!(["its-own", "none"]));
}

#[test]
fn a_sandbox_that_moves_into_the_entry_names_no_commit() {
    let world = World::new();
    let own = json!({"sandbox": {"write": ["data"], "optional": true}});
    let upstream = Upstream::scripted(&world, own);
    world.kitbag(&["add", &upstream.source("v1.0.0")]).ok();
    world.kitbag(&["sandbox", "a", "--allow", "example.com"]).ok();
    assert_contains(world.read(SETTINGS), "${sourceFolder}/data");
    assert_eq!(whoami(&teammate_of(&world))["label"], "one");
}

#[test]
fn nothing_is_fetched_until_the_project_or_a_pulled_commit_is_trusted() {
    let owner = World::new();
    let upstream = Upstream::scripted(&owner, json!({}));
    owner.kitbag(&["add", &upstream.source("main")]).ok();
    let world = teammate_of(&owner);
    let kitbag = |args: &[&str]| world.bare(args).run();
    for command in ["sync", "outdated", "lock", "update", "status", "tools", "doctor"] {
        kitbag(&[command]);
    }
    assert!(!has_fetched(&world));
    assert_contains(kitbag(&["trust", "--yes"]).ok().all(), &upstream.source("main"));
    assert_eq!(kitbag(&["call", "a__whoami"]).ok().json()["label"], "one");

    // On a branch, an update changes nothing but the lock.
    upstream.publish("v1.1.0", "two", json!({}));
    owner.kitbag(&["update"]).ok();
    commit_project(&owner);
    git(&world, &world.project, "pull");
    assert_contains(kitbag(&["sync"]).exits(1).stderr, "waits for trust");
    for command in ["outdated", "lock", "update"] {
        kitbag(&[command]);
    }
    kitbag(&["lock", "--check"]).ok();
    let checkouts = world.home.join(".local/state/kitbag/sources/v1/checkouts");
    assert_eq!(fs::read_dir(checkouts).unwrap().count(), 1);
    kitbag(&["trust", "--yes"]).ok();
    assert_eq!(kitbag(&["call", "a__whoami"]).ok().json()["label"], "two");
}
