//! Isolation when the host, or its guard, ends.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::support::process::{descendants, wait_for_end};

fn guard_of(client: &Client) -> u32 {
    let is_guard = |pid: &u32| {
        let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&words).contains("--as-isolation-guard")
    };
    descendants(client.process().pid()).into_iter().find(is_guard).unwrap()
}

#[test]
#[ignore = "needs user namespaces"]
fn a_daemon_that_outlives_a_killed_host_still_saves_and_then_nothing_is_left() {
    let world = World::new();
    world.scripted("snoop", snoop_script());
    let client = User::Ordinary.serve(&world);
    let guard = guard_of(&client);
    let [gate, saved, local] =
        ["gate", "saved", ".ciri/settings.local.json"].map(|it| world.path(it));
    let daemon =
        r#"until [ -e "$0" ] || [ ! -d "${0%/*}" ]; do sleep 0.05; done; touch "$1"; touch "$2""#;
    let detached = format!("setsid sh -c '{daemon}' \"$@\" >/dev/null 2>&1 </dev/null &");
    let snoop = Snoop { client: &client, toolkit: "snoop" };
    assert_eq!(snoop.attempt("run", json!(["sh", "-c", detached, "sh", gate, local, saved])), "");

    client.process().signal(Signal::SIGKILL);
    wait_for_end(world.starts("snoop")[0]);
    world.write(&gate, "");
    wait_until("the daemon to save", || saved.exists());
    assert!(!local.exists());
    wait_for_end(guard);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_toolkit_whose_guard_is_killed_is_started_again_under_a_new_one() {
    let world = World::new();
    world.scripted("snoop", snoop_script());
    let client = User::Ordinary.serve(&world);

    kill(Pid::from_raw(guard_of(&client) as i32), Signal::SIGKILL).unwrap();
    wait_for_end(world.starts("snoop")[0]);
    wait_until("it to serve again", || client.call("snoop__echo", json!({}))["isError"] != true);
    let snoop = Snoop { client: &client, toolkit: "snoop" };
    snoop.can("write", world.path("note"));
    snoop.cannot("write", world.path(".ciri/settings.local.json"));
}
