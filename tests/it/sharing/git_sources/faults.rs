//! Sources that are gone, have moved, are malformed or need a login.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

#[test]
fn a_moved_tag_or_a_lost_repository_is_named_and_what_is_installed_goes_on() {
    let world = World::new();
    let upstream = Upstream::scripted(&world, json!({"excludeTools": ["crash"]}));
    let source = upstream.source("v1.0.0");
    world.kitbag(&["add", &source]).ok();
    let teammate = teammate_of(&world);

    upstream.publish("v1.0.0", "swapped", json!({}));
    for (world, command) in [(&world, "outdated"), (&world, "update"), (&teammate, "sync")] {
        let error = world.kitbag(&[command]).exits(1).stderr;
        assert_contains(&error, &source);
        assert_contains(&error, "has moved");
    }
    teammate.kitbag(&["update", "a@v1.0.0"]).ok();
    assert_eq!(whoami(&teammate)["label"], "swapped");

    fs::remove_dir_all(&upstream.folder).unwrap();
    fs::remove_dir_all(world.home.join(".cache/kitbag")).unwrap();
    assert_contains(world.kitbag(&["update"]).exits(1).stderr, &source);
    world.kitbag(&["sync", "--locked"]).ok();
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.whoami("a")["label"], "one");

    world.replace(SETTINGS, "v1.0.0", "v2.0.0");
    world.wait_for_error("a", "v2.0.0 cannot be fetched");
    assert_eq!(client.whoami("a")["label"], "one");
    assert!(!client.has_tool("a__crash"));
}

#[test]
fn no_part_of_a_source_becomes_an_option_a_transport_or_a_way_out() {
    let world = World::new();
    let upstream = Upstream::scripted(&world, json!({}));
    let outside = world.root.join("outside");
    world.scripted_at(&outside, json!({}), json!({}));
    symlink(&outside, upstream.folder.join("absolute")).unwrap();
    symlink("../../../../../../../../../outside", upstream.folder.join("relative")).unwrap();
    symlink(".", upstream.folder.join("here")).unwrap();
    symlink("here/..", upstream.folder.join("above")).unwrap();
    upstream.tag("v1.1.0");

    let mark = world.root.join("ran");
    let touch = format!("touch {}", mark.display());
    let sources = [
        (format!("git+ext::{touch}"), "fetches only over"),
        (format!("git+--upload-pack={touch}"), "does not name a host"),
        (format!("git+ssh://-oProxyCommand={touch}"), "does not name a host"),
        (upstream.source(&format!("--upload-pack={touch}")), "is not the name of a tag"),
        (upstream.source("v1.1.0^"), "is not the name of a tag"),
        (upstream.source("v1.1.0:../outside"), "no folder"),
        (upstream.source(&format!("v1.1.0:{}", outside.display())), "no folder"),
        (upstream.source("v1.1.0:absolute"), "no folder"),
        (upstream.source("v1.1.0:relative"), "no folder"),
        (upstream.source("v1.1.0:above"), "no folder"),
    ];
    for (source, why) in &sources {
        world.settings(json!({"toolkits": {"a": {"source": source}}}));
        assert_contains(world.kitbag(&["sync"]).exits(1).stderr, why);
        assert_contains(world.kitbag(&["add", "b", source]).exits(1).stderr, why);
    }
    world.write(".ciri/.env", format!("URL='ext::{touch}'\n"));
    world.settings(json!({"toolkits": {"a": {"source": "git+${URL}#v1.0.0"}}}));
    assert_contains(world.kitbag(&["sync"]).exits(1).stderr, "fetches only over");
    assert!(!mark.exists() && world.starts("outside").is_empty());

    world.settings(json!({"toolkits": {"a": {"source": upstream.source("v1.1.0")}}}));
    world.kitbag(&["lock"]).ok();
    world.replace(LOCK, &upstream.git("rev-parse HEAD"), "../../outside");
    assert_contains(world.kitbag(&["sync"]).exits(1).stderr, "no valid commit");
}

#[test]
fn a_login_stays_out_of_files_and_messages_and_git_asks_for_none() {
    const PASSWORD: &str = "s3cr3t-0f-the-forge";
    let world = World::new();
    let upstream = Upstream::scripted(&world, json!({}));
    upstream.git("update-server-info");
    let mut python = world.program(tools::python());
    python.arg(fixture("git_server.py")).arg(&world.root).arg(format!("ada:{PASSWORD}"));
    let server = Process::spawn(&mut python);
    let port = wait_for("the port", || server.printed().lines().next().map(String::from));
    let url = |login: &str, tag: &str| format!("git+http://{login}127.0.0.1:{port}/a/.git#{tag}");

    let refused = world.kitbag(&["add", "a", &url("ada:wr0ng-passw0rd@", "v1.0.0")]).exits(1);
    assert_contains(&refused.stderr, &url("", "v1.0.0"));
    assert_lacks(refused.all(), "wr0ng");
    let added = world.kitbag(&["add", "a", &url(&format!("ada:{PASSWORD}@"), "v1.0.0")]).ok();
    upstream.publish("v1.1.0", "two", json!({}));
    upstream.git("update-server-info");
    let updated = world.kitbag(&["update"]).ok();
    assert_contains(world.read(SETTINGS), &url("${A_GIT_LOGIN:-}@", "v1.1.0"));
    let me = whoami(&world);
    assert_eq!(me["label"], "two");
    assert_lacks(format!("{}{}{me}", added.all(), updated.all()), PASSWORD);

    let mut teammate = teammate_of(&world);
    assert_lacks(git(&world, &world.project, "log --patch"), PASSWORD);
    teammate.bare(&["lock", "--check"]).run().ok();
    let asked = teammate.root.join("asked");
    let script = format!("#!/bin/sh\ntouch {}\n", asked.display());
    let askpass = teammate.write(teammate.root.join("askpass"), script);
    fs::set_permissions(&askpass, fs::Permissions::from_mode(0o755)).unwrap();
    teammate.set_env("GIT_ASKPASS", askpass);
    let client = teammate.serve(Era::Legacy);
    teammate.wait_for_error("a", "terminal prompts disabled");
    assert!(!asked.exists());
    teammate.write(".ciri/.env", format!("A_GIT_LOGIN=ada:{PASSWORD}\n"));
    client.wait_for_tool("a__whoami");
}
