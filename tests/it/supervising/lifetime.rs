//! No process outlives its host, or its use.

use nix::sys::signal::Signal;

use super::*;

#[track_caller]
fn assert_all_end(tree: &[u32]) {
    let ended = || tree.iter().all(|&pid| !process::is_alive(pid)).then_some(());
    wait_within(Duration::from_secs(10), "every process to end", ended);
}

fn a_stubborn_tree_ends_after(end_host: impl Fn(&Client)) {
    let world = World::with_a(json!({"stubborn": true}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(process::descendants(pid_of(&client, "a")).len(), 1);
    client.begin_call("a__wait", world.gate("never"));
    world.wait_for_received("a", "tools/call", 2);
    let host = client.process().pid();
    let tree = [process::descendants(host), vec![host]].concat();

    end_host(&client);
    assert_all_end(&tree);
}

#[test]
fn a_stubborn_tree_ends_with_the_hosts_input() {
    a_stubborn_tree_ends_after(Client::close_stdin);
}

#[test]
fn a_stubborn_tree_ends_on_sigint() {
    a_stubborn_tree_ends_after(|client| client.process().signal(Signal::SIGINT));
}

#[test]
fn a_stubborn_tree_ends_on_sigterm() {
    a_stubborn_tree_ends_after(|client| client.process().signal(Signal::SIGTERM));
}

#[test]
fn a_stubborn_tree_ends_on_sigkill() {
    a_stubborn_tree_ends_after(|client| client.process().signal(Signal::SIGKILL));
}

#[test]
fn a_build_ends_with_a_killed_host() {
    let world = World::with_a(json!({}), json!({"build": ["sh", "-c", "sleep 300 & wait"]}));
    let client = world.serve(Era::Legacy);
    let tree = wait_for("the keeper, the build and its child", || {
        Some(process::descendants(client.process().pid())).filter(|tree| tree.len() >= 3)
    });
    client.process().signal(Signal::SIGKILL);
    assert_all_end(&tree);
}

#[test]
fn a_willing_toolkit_is_ended_by_closing_its_input() {
    let (world, client) = serving_a();
    client.close();
    assert!(world.journal("a").last().unwrap().get("ended").is_some());
}

#[test]
fn an_idle_toolkit_stops_stays_listed_and_starts_again_at_its_next_call() {
    let world = World::with_a(json!({}), json!({"idleTimeout": 1}));
    let client = world.serve_settled(Era::Legacy);
    let first = pid_of(&client, "a");
    let notices = client.notifications(TOOLS_CHANGED).len();

    process::wait_for_end(first);
    assert_eq!(world.status("a")["state"], "idle");
    assert!(client.has_tool("a__echo"));
    assert_ne!(pid_of(&client, "a"), first);
    assert_eq!(client.notifications(TOOLS_CHANGED).len(), notices);
}

#[test]
fn a_toolkit_in_a_long_call_is_not_idle() {
    let world = World::with_a(json!({}), json!({"idleTimeout": 1}));
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.call_text("a__wait", json!({"seconds": 2.5})), "a");
}

#[test]
fn an_old_version_that_stands_in_for_a_broken_update_is_never_idle() {
    let world = World::with_a(json!({}), json!({"idleTimeout": 1}));
    let client = world.serve_settled(Era::Legacy);
    let hold = client.begin_call("a__wait", world.gate("broken"));
    let old = pid_of(&client, "a");

    let update = json!({"idleTimeout": 1, "version": "2"});
    world.scripted_with("a", json!({"before": "sys.exit('no luck')"}), update);
    world.wait_for_error("a", "no luck");
    world.open_gate("broken");
    client.response(&hold);

    holds_for(QUIET * 2, "the old version runs", || process::is_alive(old));
    assert_eq!(pid_of(&client, "a"), old);
}
