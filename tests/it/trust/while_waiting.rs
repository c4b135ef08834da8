//! What commands do and say while a project, or a change to it, is untrusted.

use std::fs;

use super::Team;
use crate::support::*;

#[test]
fn deny_and_ask_reach_a_toolkit_that_waits_and_still_serves() {
    for is_entry_changed in [false, true] {
        let team = Team::new();
        let client = team.serve(&[]);
        client.whoami("a");
        if is_entry_changed {
            team.pull_settings(&json!({"toolkits": {"a": {"env": {"NEW": "1"}}}}));
        } else {
            team.pull_source();
        }
        team.world.wait_for_error("a", "kitbag trust");
        assert_contains(team.kitbag(&["ask", "a__echo"]).ok().stdout, "a__echo: ask");
        assert_contains(team.kitbag(&["deny", "*__echo"]).ok().stdout, "a__echo: deny");
        wait_until("the rule to apply", || !client.has_tool("a__echo"));
        assert_contains(team.kitbag(&["allow", "*__echo"]).ok().stderr, "`a` gets no rule");
        assert_contains(team.world.status("a")["error"].to_string(), "kitbag trust");
        assert_eq!(team.world.starts("a").len(), 1);
    }
}

#[test]
fn what_was_seen_outlasts_a_lost_record() {
    let team = Team::untrusted(|_| {});
    team.world.kitbag(&["call", "a__whoami"]).ok();
    team.pull_source();
    let files = files_under(&team.world.home.join(".local/state/kitbag/trust"));
    fs::remove_file(files.iter().find(|file| file.extension().unwrap() == "json").unwrap())
        .unwrap();
    assert_contains(team.world.kitbag(&["call", "a__whoami"]).all(), "kitbag trust");
    assert_eq!(team.world.starts("a").len(), 1);
    team.world.kitbag(&["call", "b__whoami"]).ok();
    assert_contains(team.trust().stderr, "pulled");
}

#[test]
fn status_names_a_host_that_runs_an_untrusted_project() {
    let world = World::with_a(json!({}), json!({}));
    assert_lacks(world.bare(&["status"]).run().stderr, "does run");
    let client = world.serve_settled(Era::Legacy);
    client.whoami("a");
    assert_contains(world.bare(&["status"]).run().stderr, "does run this project's toolkits");
}

#[test]
fn limits_on_a_core_toolkit_run_nothing_and_are_lifted_by_trust() {
    let team = Team::untrusted(|world| {
        world.scripted_at(&world.core.join("toolkits/k"), json!({}), json!({}));
        let limits = json!({"enabled": false, "tools": {"echo": {"policy": "deny"}}});
        world.settings(json!({"toolkits": {"k": limits}}));
    });
    assert_contains(team.trust().stderr, "and run nothing:\n\n  k\n");
    team.pull_settings(&json!({}));
    let refused = team.kitbag(&["allow", "k__echo"]).all();
    assert_contains(&refused, "run `kitbag trust` first");
    assert_lacks(&refused, "by hand");
}
