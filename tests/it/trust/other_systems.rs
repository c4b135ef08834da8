//! A clone as git writes it on Windows: with CRLF, and with plain files in place of links.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

const AS_ON_WINDOWS: &str = "--config core.autocrlf=true --config core.symlinks=false";

#[test]
fn line_ends_neither_hold_a_toolkit_back_nor_let_a_change_pass() {
    // A file that is not UTF-8 is compared by its bytes.
    const LATIN: &str = ".ciri/toolkits/a/words.py";
    let team = Team::with(|world| drop(world.write(LATIN, b"# caf\xe9\nA = 1\n")));
    team.clone_afresh(AS_ON_WINDOWS);
    assert_contains(team.world.read(SOURCE), "\r\n");
    assert_eq!(team.label(), "first");

    team.edit("mine");
    assert_eq!(team.label(), "first");
    team.git("checkout -- .");
    team.pull_source();
    team.assert_waits("a");
    team.trust();
    assert_eq!(team.label(), "pulled");

    team.push_file(LATIN, b"# caf\xe9\nA = 2\n");
    team.git("fetch");
    team.git("checkout origin/main -- .ciri");
    team.assert_waits("a");
}

#[test]
fn a_link_that_git_wrote_as_a_file_is_followed_and_judged() {
    const LINK: &str = ".ciri/toolkits/c";
    let team = Team::untrusted(|world| {
        for label in ["one", "two"] {
            world.scripted_at(&world.path(label), json!({"label": label}), json!({}));
        }
        symlink("../../one", world.path(LINK)).unwrap();
        world.write(".ciri/toolkits/notes.txt", "../../two\n");
    });
    team.clone_afresh(AS_ON_WINDOWS);
    team.trust();
    let label = |name: &str| {
        team.kitbag(&["call", &format!("{name}__whoami")]).ok().json()["label"].clone()
    };
    assert_eq!(team.world.read(LINK), "../../one");
    assert_eq!(label("c"), "one");
    assert_lacks(team.kitbag(&["status"]).all(), "notes.txt");

    team.push(|mate| {
        fs::remove_file(mate.join(LINK)).unwrap();
        symlink("../../two", mate.join(LINK)).unwrap();
    });
    team.git("pull");
    assert_contains(team.kitbag(&["call", "c__whoami"]).all(), "kitbag trust");
    team.trust();
    team.kitbag(&["rename", "c", "d"]).ok();
    assert_eq!(label("d"), "two");

    assert_contains(team.kitbag(&["remove", "d"]).ok().all(), "was a link");
    assert!(team.world.path("two/server.py").exists());
    team.world.write(LINK, "../../gone");
    assert_contains(&team.world.status("c")["error"], "not there");
}

#[test]
fn a_folder_gets_no_name_that_a_teammate_could_not_check_out() {
    let world = World::new();
    world.scripted("notes", json!({}));
    world.scripted("other", json!({}));
    world.scripted_at(&world.path("own"), json!({}), json!({}));
    for (args, why) in [
        (&["new", "aux", "--python"][..], "device"),
        (&["new", "Notes", "--python"], "`notes`"),
        (&["add", "Con.d", "./own"], "device"),
        (&["rename", "other", "nul"], "device"),
        (&["rename", "other", "NOTES"], "`notes`"),
    ] {
        assert_contains(world.kitbag(args).exits(2).stderr, why);
    }
    assert_eq!(fs::read_dir(world.path(".ciri/toolkits")).unwrap().count(), 2);
}

#[test]
fn a_link_file_that_git_has_turned_away_lifts_no_limit_on_a_core_toolkit() {
    const LINK: &str = ".ciri/toolkits/c";
    let team = Team::with(|world| {
        world.scripted_at(&world.home.join(".local/share/ciri/toolkits/c"), json!({}), json!({}));
        world.write("strict/toolkit.json", r#"{"excludeTools": ["whoami"]}"#);
        world.write("lax/toolkit.json", "{}");
        world.write(LINK, "../../strict");
    });
    let is_served = || team.kitbag(&["tools"]).stdout.contains("c__whoami");
    assert!(!is_served());
    team.push_file(LINK, "../../lax");
    team.git("pull");
    assert!(!is_served());
    team.trust();
    assert!(is_served());
}
