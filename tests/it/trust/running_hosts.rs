//! A running version serves while a change waits, and nothing starts from the changed source.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Team;
use crate::support::*;

/// What the agent is told when a call cannot be made.
fn refusal(client: &Client, tool: &str) -> String {
    client.request("tools/call", json!({"name": tool})).to_string()
}

#[test]
fn the_running_version_serves_until_the_change_is_trusted() {
    for flags in [&[][..], &["--watch"]] {
        let team = Team::new();
        let client = team.serve(flags);
        let running = client.whoami("a");
        team.pull_source();
        assert_eq!(team.world.wait_for_error("a", "kitbag trust")["state"], "ready");
        assert_contains(client.call("kitbag__sync", json!({})), "kitbag trust");
        assert_contains(client.call("kitbag__status", json!({})), "kitbag trust");
        team.kitbag(&["sync", "a"]).exits(1);
        assert_eq!(client.whoami("a")["pid"], running["pid"]);
        assert_eq!(team.label(), "first");

        team.trust();
        wait_until("the pulled version", || client.whoami("a")["label"] == "pulled");
    }
}

#[test]
fn a_crash_does_not_start_changed_source() {
    let team = Team::new();
    let client = team.serve(&[]);
    let pid = client.whoami("a")["pid"].as_i64().unwrap();
    // This leaves the index alone, so the host has no event and must find out at the start.
    team.push_source();
    team.git("fetch");
    let pulled = team.git(&format!("show origin/main:{}", super::SOURCE)).stdout;
    team.world.write(super::SOURCE, pulled);
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();

    team.world.wait_for_state("a", "untrusted");
    assert_contains(refusal(&client, "a__whoami"), "kitbag trust");
    assert_eq!(team.world.starts("a").len(), 1);
    client.whoami("b");
    team.trust();
    team.world.wait_for_state("a", "ready");
    assert_eq!(client.whoami("a")["label"], "pulled");
}

#[test]
fn an_idle_toolkit_is_not_woken_from_changed_source() {
    let team = Team::with(|world| world.settings(json!({"toolkits": {"a": {"idleTimeout": 0.2}}})));
    let client = team.serve(&[]);
    team.world.wait_for_state("a", "idle");
    let starts = team.world.starts("a").len();
    team.pull_source();
    assert_contains(refusal(&client, "a__whoami"), "kitbag trust");
    assert_eq!(team.world.starts("a").len(), starts);
}

#[test]
fn a_further_client_gets_no_process_of_changed_source() {
    let team = Team::with(|world| world.settings(json!({"toolkits": {"a": {"perClient": true}}})));
    let client = team.serve(&[]);
    client.whoami("a");
    team.pull_source();
    assert_contains(team.kitbag(&["call", "a__whoami"]).all(), "kitbag trust");
    assert_eq!(client.whoami("a")["label"], "first");
    assert_eq!(team.world.starts("a").len(), 1);
}

#[test]
fn files_that_git_has_written_and_not_yet_logged_wait() {
    let team = Team::new();
    team.edit("mine");
    team.commit();
    let client = team.serve(&["--watch"]);
    client.whoami("a");
    // This hook holds the merge between writing its files and making its commit.
    let script = "#!/bin/sh\nwhile [ -d ../run ] && [ ! -e ../go ]; do sleep 0.05; done\n";
    let hook = team.world.write(".git/hooks/pre-merge-commit", script);
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
    team.push_source();
    let pull = Process::spawn(team.world.program("git").args(["pull", "--no-rebase"]));
    team.world.wait_for_error("a", "kitbag trust");
    team.world.write(team.world.root.join("go"), "");
    assert!(pull.wait().success());

    team.kitbag(&["sync"]).exits(1);
    assert_eq!(client.whoami("a")["label"], "first");
}

#[test]
fn an_entry_with_the_project_flag_follows_the_record() {
    let team = Team::untrusted(|_| {});
    let client = team.world.serve(Era::Legacy);
    client.wait_for_tool("a__whoami");
    client.whoami("a");
    team.pull_source();
    team.world.wait_for_error("a", "kitbag trust");
    assert_eq!(client.whoami("a")["label"], "first");
    assert_contains(team.trust().stderr, "pulled");
    wait_until("the pulled version", || client.whoami("a")["label"] == "pulled");

    team.kitbag(&["trust", "--revoke"]).ok();
    wait_until("the tools to go", || !client.has_tool("a__whoami"));
    assert_contains(refusal(&client, "a__whoami"), "kitbag trust");
    client.close();
    team.assert_waits("b");
}

#[test]
fn revoking_reaches_a_project_that_was_only_ever_named() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    let pid = client.whoami("a")["pid"].as_u64().unwrap();
    assert_contains(world.bare(&["trust", "--revoke"]).run().ok().stdout, "no longer");
    process::wait_for_end(pid as u32);
    assert_eq!(world.status("a")["state"], "untrusted");
}
