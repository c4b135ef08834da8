//! What keeps `kitbag rename` from beginning, or from being undone.

use std::fs::{self, File};

use nix::sys::signal::Signal;

use crate::support::*;

const SETTINGS: &str = ".ciri/settings.json";

#[test]
fn a_killed_rename_that_an_edit_keeps_from_being_undone_holds_both_names_back() {
    let world = World::new();
    for name in ["fa", "o"] {
        world.scripted(name, json!({"tools": ["whoami", "wipe"]}));
    }
    world.settings(json!({"toolkits": {"fa": {"tools": {"wipe": {"policy": "deny"}}}}}));
    let profiles = json!({"kitbag": {"profiles": {"some": ["fa"]}}});
    world.write(world.core.join("settings.json"), profiles.to_string());
    world.kitbag(&["sync"]).ok();
    let before = world.read(SETTINGS);

    // The rename waits for this lock to edit core's profile, and is killed there.
    let core = File::open(&world.core).unwrap();
    core.lock().unwrap();
    let rename = Process::spawn(&mut world.command(&["rename", "fa", "fb"]));
    wait_until("the folder to move", || world.toolkit("fb").exists());
    rename.signal(Signal::SIGKILL);
    rename.wait();
    core.unlock().unwrap();
    world.write(SETTINGS, world.read(SETTINGS) + "\n");

    let warning = world.kitbag(&["status"]).stderr;
    assert_lacks(&warning, "has been undone");
    assert_contains(&warning, "settings.json has been edited");
    assert_contains(world.kitbag(&["rename", "o", "o2"]).exits(2).stderr, "half done");
    assert_contains(&world.status("fa")["error"], "settings.json has been edited");
    for tool in ["fa__wipe", "fb__wipe"] {
        assert_lacks(world.kitbag(&["call", tool]).all(), "fa:wipe");
    }
    world.kitbag(&["call", "o__whoami"]).ok();

    let copy = warning.split_once("copy ").unwrap().1.split_once(" over it").unwrap().0;
    fs::copy(copy, world.path(SETTINGS)).unwrap();
    assert_contains(world.kitbag(&["call", "fa__whoami"]).ok().stderr, "has been undone");
    assert_eq!(world.read(SETTINGS), before);
    assert_contains(world.kitbag(&["call", "fa__wipe"]).all(), "says `deny`");
    world.kitbag(&["rename", "o", "o2"]).ok();
}

#[test]
fn what_git_ignores_stays_ignored() {
    let world = World::new();
    world.scripted("n", json!({}));
    world.program("git").args(["init", "--quiet"]).run().ok();
    world.write(".ciri/toolkits/n/.gitignore", "own.txt\n");
    for file in ["notes.txt", "own.txt", "any.log"] {
        world.write(world.toolkit("n").join(file), "private");
    }
    let mut patterns = "*.log\n".to_owned();
    // Nothing that the second pattern matches has been written yet.
    for pattern in [".ciri/toolkits/n/notes.txt", "**/n/cache/"] {
        patterns += &format!("{pattern}\n");
        world.write(".gitignore", &patterns);
        let refusal = world.kitbag(&["rename", "n", "m"]).exits(2).stderr;
        assert_contains(refusal, &format!("the pattern `{pattern}`"));
        patterns += &format!("{}\n", pattern.replace("/n/", "/m/"));
    }
    world.write(".gitignore", &patterns);
    world.kitbag(&["rename", "n", "m"]).ok();
    let visible = world.program("git").args(["status", "--short", "-uall"]).run().ok().stdout;
    assert_contains(&visible, "m/server.py");
    assert_lacks(&visible, ".txt");
}

#[test]
fn a_name_that_is_another_s_prefix_or_can_be_no_prefix_is_refused() {
    let world = World::with_a(json!({}), json!({}));
    world.scripted_with("running", json!({}), json!({"prefix": "my_db"}));
    world.scripted_with("folder", json!({}), json!({"prefix": "resting", "enabled": false}));
    let off = json!({"command": "x", "prefix": "work", "enabled": false});
    world.write(world.core.join("settings.json"), json!({"toolkits": {"off": off}}).to_string());
    for (new, why) in [
        ("my-db", "`running` has the prefix `my_db`"),
        ("resting", "`folder` has the prefix"),
        ("work", "`off` has the prefix"),
        ("a b", "hashed name"),
        ("kitbag__a", "hashed name"),
    ] {
        assert_contains(world.kitbag(&["rename", "a", new]).exits(2).stderr, why);
    }

    // With a prefix of its own, a toolkit keeps its tools' names under any name.
    world.kitbag(&["rename", "running", "a b"]).ok();
    world.kitbag(&["rename", "a b", "my_db"]).ok();
    world.kitbag(&["call", "my_db__whoami"]).ok();
}
