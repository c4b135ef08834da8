//! The user's own work needs no further step.

use super::{SETTINGS, SOURCE, Team};
use crate::support::*;

/// kitbag looks only after the last step, so it has to tell from git alone.
fn passes_after(team: &Team, steps: &[&str]) {
    for step in steps {
        match *step {
            "edit" => team.edit(&format!("edit {}", team.world.read(SOURCE).len())),
            "commit" => team.commit(),
            args => drop(team.git(args)),
        }
    }
    println!("after {steps:?}");
    assert_eq!(team.label(), "first");
}

#[test]
fn edits_commits_and_their_rewrites_pass() {
    let team = Team::new();
    passes_after(&team, &["edit"]);
    passes_after(&team, &["edit", "commit", "edit", "commit", "edit", "add --all", "edit"]);
    passes_after(&team, &["edit", "commit", "edit", "commit --all --amend --no-edit"]);
    passes_after(&team, &["edit", "stash"]);
    passes_after(&team, &["stash apply"]);
    passes_after(&team, &["commit", "edit", "commit", "reset --soft HEAD~2", "commit"]);
    passes_after(&team, &["edit", "commit", "edit", "commit", "revert --no-edit HEAD"]);
    let squash = "rebase --interactive --autosquash HEAD~2";
    passes_after(&team, &["edit", "commit", "edit", "commit --all --fixup HEAD", squash]);
    let on_side = ["switch -c side", "edit", "commit", "switch main"];
    passes_after(&team, &[&on_side[..], &["cherry-pick -x side"]].concat());
    let on_side = ["switch -c other", "edit", "commit", "switch main"];
    passes_after(&team, &[&on_side[..], &["merge --no-ff other"]].concat());
}

#[test]
fn a_pull_that_touches_nothing_that_runs_passes_with_own_commits_on_it() {
    let team = Team::new();
    team.push_file("src/main.py", "pass\n");
    team.push_file(".ciri/toolkits/a/README.md", "How to use it.\n");
    passes_after(&team, &["edit", "commit", "pull --rebase"]);
    team.push_file(SETTINGS, r#"{/* A note. */ "toolkits": {"a": {"description": "Ours."}}}"#);
    passes_after(&team, &["edit", "commit", "pull --no-rebase"]);

    // Own work comes back as part of a teammate's history.
    team.edit("shared");
    team.commit();
    team.git("push");
    team.push_file("src/other.py", "pass\n");
    passes_after(&team, &["pull"]);
}

#[test]
fn a_fetched_change_does_not_hold_back_own_edits() {
    let team = Team::new();
    team.push_source();
    passes_after(&team, &["fetch", "edit"]);
    team.world.release("a", "2.0.0", json!({}));
    team.commit();
    assert_eq!(team.label(), "2.0.0");
}

#[test]
fn own_work_that_comes_back_squashed_passes() {
    let team = Team::new();
    passes_after(&team, &["switch -c feature", "edit", "commit", "edit", "commit"]);
    team.push_file(SOURCE, team.world.read(SOURCE));
    passes_after(&team, &["switch main"]);
    passes_after(&team, &["pull"]);
}

#[test]
fn switching_back_to_a_trusted_branch_passes() {
    let team = Team::new();
    team.push_source();
    team.git("fetch");
    team.git("switch -c theirs origin/main");
    team.assert_waits("a");
    passes_after(&team, &["switch main"]);
    team.git("switch theirs");
    team.trust();
    passes_after(&team, &["switch main", "edit", "commit"]);
    team.git("reflog expire --expire=all --all");
    team.git("switch theirs");
    assert_eq!(team.label(), "pulled");
    passes_after(&team, &["switch main"]);
}

#[test]
fn commands_pass_and_wave_nothing_through() {
    let team = Team::new();
    let entry = team.world.scripted_entry("c", json!({}), json!({}));
    team.pull_settings(&json!({"toolkits": {"c": entry}}));
    for command in ["disable b", "enable b", "disable c", "enable c"] {
        team.kitbag(&command.split(' ').collect::<Vec<_>>()).ok();
    }
    team.commit();
    team.kitbag(&["call", "b__whoami"]).ok();
    team.assert_waits("c");
}

#[test]
fn a_command_passes_though_a_fetched_commit_does_the_same() {
    let team = Team::with(|world| world.settings(json!({"toolkits": {"a": {"enabled": false}}})));
    let mate = ["--project", team.mate.to_str().unwrap(), "enable", "a"];
    team.push(|_| drop(team.kitbag(&mate).ok()));
    team.git("fetch");
    team.kitbag(&["enable", "a"]).ok();
    assert_eq!(team.label(), "first");
}

#[test]
fn a_rename_passes_and_cannot_let_a_pulled_change_pass() {
    let team = Team::new();
    team.kitbag(&["rename", "b", "c"]).ok();
    team.kitbag(&["call", "c__whoami"]).ok();
    team.pull_source();
    assert_contains(team.kitbag(&["rename", "a", "d"]).exits(2).stderr, "kitbag trust");
    team.assert_waits("a");
}
