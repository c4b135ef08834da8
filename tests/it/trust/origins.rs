//! A change from elsewhere waits, by whichever way git brings it.

use std::fs;
use std::os::unix::fs::symlink;

use super::{SOURCE, Team};
use crate::support::*;

/// Runs git commands after the teammate has pushed a change. `edit` and `commit` are the user's.
fn waits_after(steps: &[&str]) {
    let team = Team::new();
    team.push_source();
    for (index, step) in steps.iter().enumerate() {
        match *step {
            "edit" => team.edit(&format!("mine {index}")),
            "edit the same line" => team.world.replace(SOURCE, "\n\nmain(", "\n\nmain( "),
            "commit" => team.commit(),
            args => drop(team.git(args)),
        }
    }
    println!("after {steps:?}");
    team.assert_waits("a");
    assert_contains(team.trust().stderr, "pulled");
    team.edit("later");
    assert_eq!(team.label(), "pulled");
}

#[test]
fn a_pulled_change_waits_and_trust_shows_it() {
    let team = Team::new();
    team.push(|mate| {
        let file = mate.join(SOURCE);
        team.world.replace(&file, r#"\"first\""#, r#"\"pulled\""#);
        team.world.write(&file, format!("# \u{1b}[2J\u{202e}\n{}", team.world.read(&file)));
    });
    team.git("pull");
    team.assert_waits("a");
    assert_contains(&team.world.status("a")["error"], "server.py was changed by commit");
    team.kitbag(&["call", "b__whoami"]).ok();
    for command in ["status", "doctor", "doctor --json", "sync", "sync a", "lock", "update a"] {
        let said = team.kitbag(&command.split(' ').collect::<Vec<_>>()).all();
        assert!(said.contains("kitbag trust"), "{command}: {said}");
    }

    let shown = team.kitbag(&["trust"]).exits(1).stderr;
    assert_contains(&shown, "+# \\u{1b}[2J\\u{202e}\n");
    assert!(shown.lines().any(|line| line.starts_with("    -main(") && line.contains("first")));
    assert!(team.world.starts("a").is_empty());
    let accepted = team.kitbag(&["trust", "--yes", "--json"]).ok().json();
    assert_eq!(accepted["changes"][0]["file"], SOURCE);
    assert_eq!(accepted["changes"][0]["toolkits"], json!(["a"]));
    assert_eq!(team.label(), "pulled");
}

#[test]
fn merges_and_rebases_wait() {
    waits_after(&["edit", "commit", "pull --no-rebase"]);
    waits_after(&["edit", "commit", "pull --rebase"]);
    waits_after(&["edit", "commit", "fetch", "merge --no-commit origin/main"]);
    waits_after(&["edit", "pull --rebase --autostash"]);
    waits_after(&["fetch", "reset --hard origin/main"]);
    waits_after(&["fetch", "switch --detach origin/main"]);
}

#[test]
fn copies_of_a_commit_wait() {
    waits_after(&["edit", "commit", "fetch", "cherry-pick origin/main"]);
    waits_after(&["fetch", "cherry-pick --no-commit origin/main", "edit", "commit"]);
    waits_after(&["edit", "commit", "fetch", "merge --squash origin/main", "commit"]);
    waits_after(&["-C ../mate format-patch -1 --output ../patch", "am ../patch"]);
    waits_after(&["fetch ../mate main", "checkout FETCH_HEAD -- .ciri"]);
    waits_after(&["fetch", "restore --source origin/main .ciri", "edit the same line"]);
}

#[test]
fn own_work_on_top_does_not_wave_a_change_through() {
    waits_after(&["pull", "edit"]);
    waits_after(&["pull", "edit", "commit"]);
    waits_after(&["pull", "edit the same line", "commit --all --amend --no-edit"]);
    waits_after(&["pull", "edit", "commit", "reset --soft HEAD~2", "commit"]);
    waits_after(&["pull", "edit", "commit", "reflog expire --expire=all --all"]);
}

#[test]
fn a_resolved_conflict_waits() {
    let team = Team::new();
    team.push_source();
    team.world.replace(SOURCE, r#"\"first\""#, r#"\"mine\""#);
    team.commit();
    team.world.program("git").args(["pull", "--no-rebase"]).run().exits(1);
    team.assert_waits("a");
    team.world.scripted("a", json!({"label": "both"}));
    team.assert_waits("a");
    team.commit();
    team.assert_waits("a");
}

#[test]
fn a_commit_that_no_reflog_explains_waits() {
    let team = Team::new();
    team.edit("mine");
    team.commit();
    team.git("reflog expire --expire=all --all");
    team.assert_waits("a");
}

#[test]
fn a_fresh_clone_in_the_same_place_waits_only_if_it_differs() {
    for flags in ["", "--depth 1"] {
        let team = Team::new();
        team.push_file("notes.txt", "unrelated");
        team.clone_afresh(flags);
        assert_eq!(team.label(), "first");
        team.push_source();
        team.clone_afresh(flags);
        team.assert_waits("a");
    }
}

#[test]
fn a_linked_work_tree_has_its_own_trust() {
    let mut team = Team::new();
    team.git("worktree add -b side ../side");
    team.world.project = team.world.root.join("side");
    team.trust();
    team.edit("mine");
    team.commit();
    assert_eq!(team.label(), "first");
    team.push_source();
    team.git("pull --no-rebase origin main");
    team.assert_waits("a");
}

#[test]
fn a_submodule_and_a_clone_under_toolkits_wait_for_their_own_pulls() {
    let team = Team::new();
    let release = |label: &str| {
        for name in ["c", "d"] {
            let upstream = team.world.root.join("upstream").join(name);
            team.world.scripted_at(&upstream, json!({"label": label}), json!({}));
            for args in ["init", "add --all", "commit --message Work"] {
                team.git_in(&upstream, args);
            }
        }
    };
    release("first");
    team.push(|mate| drop(team.git_in(mate, "submodule add ../upstream/c .ciri/toolkits/c")));
    team.git("pull");
    team.git("submodule update --init");
    team.git("clone ../upstream/d .ciri/toolkits/d");
    team.assert_waits("c");
    team.kitbag(&["call", "d__whoami"]).ok();
    team.trust();
    team.kitbag(&["call", "c__whoami"]).ok();

    release("pulled");
    team.git("submodule update --remote");
    team.git_in(&team.world.toolkit("d"), "pull");
    team.assert_waits("c");
    team.assert_waits("d");
}

#[test]
fn a_named_script_and_what_it_imports_wait() {
    let team = Team::with(|world| {
        let source = scripted_source(&json!({"journal": world.root.join("journals/s")}));
        world.write("tools/server.py", format!("import helper\n{source}"));
        world.write("tools/helper.py", "");
        let args = ["-SB", "tools/server.py", "src"];
        world.settings(json!({"toolkits": {"s": {"command": tools::python(), "args": args}}}));
    });
    team.push_file("tools/unrelated.py", "pass\n");
    team.push_file("src/main.py", "pass\n");
    team.git("pull");
    team.kitbag(&["call", "s__whoami"]).ok();
    for file in ["tools/helper.py", "tools/server.py"] {
        team.push_file(file, format!("{}\nchanged = True\n", team.world.read(file)));
        team.git("pull");
        team.assert_waits("s");
        assert_contains(team.trust().stderr, "+changed = True");
    }
    team.kitbag(&["call", "s__whoami"]).ok();
}

#[test]
fn any_file_of_a_folder_waits_whether_added_removed_or_linked() {
    let team = Team::with(|world| drop(world.write("old/server.py", "print('never seen')\n")));
    team.push_file(".ciri/toolkits/a/dist/plugin.bin", [0, 159, 146]);
    team.git("pull");
    team.assert_waits("a");
    team.trust();

    team.push(|mate| fs::remove_file(mate.join(".ciri/toolkits/a/dist/plugin.bin")).unwrap());
    team.git("pull");
    team.assert_waits("a");
    team.trust();

    team.push(|mate| {
        fs::remove_file(mate.join(SOURCE)).unwrap();
        symlink("../../../old/server.py", mate.join(SOURCE)).unwrap();
    });
    team.git("pull");
    team.assert_waits("a");
    assert_contains(team.trust().stderr, "never seen");
}

#[test]
fn always_trusts_whatever_comes_until_it_is_taken_back() {
    let team = Team::new();
    team.kitbag(&["trust", "--always"]).exits(1);
    team.kitbag(&["trust", "--always", "--yes"]).ok();
    team.pull_source();
    assert_eq!(team.label(), "pulled");

    team.trust();
    assert_eq!(team.label(), "pulled");
    team.push_file(".ciri/toolkits/a/more.py", "pass\n");
    team.git("pull");
    team.assert_waits("a");
}

#[test]
fn a_record_of_the_first_release_covers_what_is_there_at_the_upgrade() {
    let team = Team::new();
    let records = files_under(&team.world.home.join(".local/state/kitbag/trust"));
    records.iter().for_each(|file| fs::remove_file(file).unwrap());
    let record = records.iter().find(|file| file.extension().unwrap() == "json").unwrap();
    let (project, harness) = (&team.world.project, team.world.path(".ciri"));
    let old = json!({"version": 1, "project": project, "harness": harness});
    team.world.write(record, old.to_string());
    team.pull_source();
    assert_eq!(team.label(), "pulled");

    team.push_file(".ciri/toolkits/a/more.py", "pass\n");
    team.git("pull");
    team.assert_waits("a");
}
