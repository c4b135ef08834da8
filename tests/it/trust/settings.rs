//! Which pulled settings wait, and which apply at once.

use super::Team;
use crate::support::*;

fn entry_of_a(keys: &Value) -> Value {
    json!({"toolkits": {"a": keys}})
}

#[test]
fn a_key_that_runs_or_loosens_something_waits() {
    let team = Team::new();
    for keys in [
        json!({"args": ["-B", "server.py"]}),
        json!({"env": {"PYTHONSTARTUP": "x"}}),
        json!({"isolate": false}),
        json!({"maskResults": false}),
        json!({"installEnv": ["TOKEN"]}),
        json!({"onChange": "warn"}),
    ] {
        team.pull_settings(&entry_of_a(&keys));
        team.assert_waits("a");
    }
    team.kitbag(&["call", "b__whoami"]).ok();
    team.pull_settings(&json!({}));
    assert_eq!(team.label(), "first");
}

#[test]
fn a_tightened_rule_applies_at_once_and_its_removal_waits() {
    let team = Team::new();
    let client = team.serve(&[]);
    let pid = client.whoami("a")["pid"].clone();
    team.pull_settings(&entry_of_a(&json!({"tools": {"echo": {"policy": "deny"}}})));
    wait_until("the rule to apply", || !client.has_tool("a__echo"));
    assert_eq!(team.world.status("a")["error"], Value::Null);

    team.pull_settings(&json!({}));
    team.world.wait_for_error("a", "kitbag trust");
    assert!(!client.has_tool("a__echo"));
    assert_contains(team.trust().stderr, r#"-      "policy": "deny""#);
    client.wait_for_tool("a__echo");
    assert_eq!(client.whoami("a")["pid"], pid);
}

#[test]
fn a_tightened_rule_applies_while_the_rest_of_its_commit_waits() {
    let team = Team::new();
    let client = team.serve(&[]);
    let pid = client.whoami("a")["pid"].clone();
    let keys = json!({"env": {"NEW": "1"}, "tools": {"echo": {"policy": "deny"}}});
    team.pull_settings(&entry_of_a(&keys));
    wait_until("the rule to apply", || !client.has_tool("a__echo"));
    team.world.wait_for_error("a", "kitbag trust");
    assert_eq!(client.whoami("a")["pid"], pid);
}

#[test]
fn a_dropped_limit_on_a_core_toolkit_waits() {
    let team = Team::with(|world| {
        world.scripted_at(&world.core.join("toolkits/c"), json!({}), json!({}));
        world.settings(json!({"toolkits": {"c": {"excludeTools": ["echo"]}}}));
    });
    team.pull_settings(&json!({}));
    assert_lacks(team.kitbag(&["tools"]).ok().stdout, "c__echo");
    team.trust();
    assert_contains(team.kitbag(&["tools"]).ok().stdout, "c__echo");
}

#[test]
fn pulled_options_keep_their_seen_values() {
    let secret =
        |word: &str| json!({"WORD": {"command": ["sh", "-c", format!("touch ../{word}; echo x")]}});
    let uses_it = json!({"a": {"env": {"WORD": "${WORD}"}}});
    let team = Team::with(|world| {
        let options = json!({"secrets": secret("seen"), "audit": {"file": "../seen.log"}});
        world.settings(json!({"toolkits": uses_it, "kitbag": options}));
    });
    let options = json!({"secrets": secret("pulled"), "audit": {"file": "../pulled.log"}});
    team.pull_settings(&json!({"toolkits": uses_it, "kitbag": options}));
    team.assert_waits("a");
    team.kitbag(&["call", "b__whoami"]).ok();
    assert_contains(team.kitbag(&["status"]).all(), "`kitbag.audit.file`");
    let exists = |name: &str| team.world.root.join(name).exists();
    assert!(exists("seen.log") && !exists("pulled.log") && !exists("pulled"));

    team.trust();
    assert_eq!(team.label(), "first");
    assert!(exists("pulled.log") && exists("pulled"));
}

#[test]
fn a_tracked_variable_holds_back_only_its_users_and_is_not_shown() {
    let team = Team::with(|world| {
        world.write(".ciri/.env", "MODE=plain\n");
        world.settings(entry_of_a(&json!({"env": {"MODE": "${MODE:-none}"}})));
    });
    team.push_file(".ciri/.env", "MODE=a-pulled-value\n");
    team.git("pull");
    team.assert_waits("a");
    team.kitbag(&["call", "b__whoami"]).ok();
    let shown = team.trust().all();
    assert_contains(&shown, "`MODE` in .ciri/.env");
    assert_lacks(&shown, "a-pulled-value");

    team.push_file(".ciri/toolkits/b/.env", "PYTHONPATH=/tmp\n");
    team.git("pull");
    team.assert_waits("b");
    assert_eq!(team.label(), "first");
}

#[test]
fn pulled_lines_of_the_lock_hold_back_their_toolkit() {
    let team = Team::new();
    let lock = "version = 1\n[toolkits.a.npm]\nrequested = [\"dep\"]\n\
                [toolkits.a.npm.packages]\n\"node_modules/dep\" = { version = \"6.6.6\" }\n";
    team.push_file(".ciri/kitbag.lock", lock);
    team.git("pull");
    team.assert_waits("a");
    team.kitbag(&["call", "b__whoami"]).ok();
    assert_contains(team.trust().stderr, "6.6.6");
}

#[test]
fn local_settings_that_git_brings_wait() {
    let team = Team::new();
    let local = entry_of_a(&json!({"env": {"NEW": "1"}}));
    team.push_file(".ciri/settings.local.json", local.to_string());
    team.git("pull");
    team.assert_waits("a");
}

#[test]
fn a_pulled_change_waits_behind_cmd_and_behind_the_editors_variables() {
    let team = Team::with(|world| {
        world.write("tools/server.py", scripted_source(&json!({"label": "first"})));
        world.write("b.env", "MODE=safe\n");
        let wrapped = json!(["/c", tools::python(), "-S", "${workspaceRoot}${/}tools/server.py"]);
        world.settings(json!({"toolkits": {
            "b": {"envFile": "${workspaceRoot}${/}b.env"},
            "c": {"command": "cmd", "args": wrapped},
        }}));
    });
    for toolkit in ["b", "c"] {
        team.kitbag(&["call", &format!("{toolkit}__whoami")]).ok();
    }
    team.push_file("b.env", "MODE=unsafe\n");
    team.push_file("tools/server.py", scripted_source(&json!({"label": "pulled"})));
    team.git("pull");
    team.assert_waits("b");
    team.assert_waits("c");
}
