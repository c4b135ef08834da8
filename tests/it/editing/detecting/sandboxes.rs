//! The sandboxes of proposed toolkits: each works inside its own, for every teammate.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::all_of_the_harness;
use crate::clients::importing::read_json;
use crate::support::*;

fn detect(world: &World) -> Value {
    world.bare(&["sync", "--detect", "--yes"]).run().ok();
    read_json(world, ".ciri/settings.json")["toolkits"].take()
}

fn query(world: &World, sql: &str) -> String {
    world.bare(&["call", "sql__query", &format!("sql={sql}")]).run().ok().stdout
}

/// Whether a statement in Python succeeds in the process of the `sql` toolkit.
fn sql_toolkit_can(world: &World, statement: &str) -> bool {
    let server = world.toolkit("sql").join("server.py");
    let source = world.read(&server);
    let probe = format!(
        "import socket, sys\ntry:\n    {statement}\n    print('probe: can', file=sys.stderr)\n\
         except OSError:\n    print('probe: cannot', file=sys.stderr)\n"
    );
    world.write(&server, probe + &source);
    query(world, "SELECT 1");
    world.write(&server, source);
    let log = world.bare(&["logs", "sql"]).run().ok().stdout;
    log.lines().rfind(|line| line.contains("probe: ")).unwrap().ends_with("can")
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_is_reached_wherever_each_teammate_has_it_and_nothing_else_is() {
    let [mine, theirs] = ["Rex", "Tom"]
        .map(|name| Postgres::start(&format!("CREATE TABLE pets AS SELECT '{name}' AS name")));
    let mut world = World::without_harness();
    world.write(".env", format!("DATABASE_URL={}\n", mine.url));
    detect(&world);
    assert_contains(query(&world, "SELECT name FROM pets"), "Rex");
    assert_lacks(world.read(".ciri/settings.json"), "127.0.0.1");
    assert_lacks(all_of_the_harness(&world), Postgres::PASSWORD);

    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = other.local_addr().unwrap().port();
    let connect = format!("socket.create_connection(('127.0.0.1', {port}))");
    if cfg!(target_os = "linux") {
        assert!(!sql_toolkit_can(&world, &connect));
    }

    world.write(".env", format!("DATABASE_URL={}\n", theirs.url.replace("127.0.0.1", "localhost")));
    assert_contains(query(&world, "SELECT name FROM pets"), "Tom");
    // A system with no sandbox, as macOS is.
    world.set_env("KITBAG_LANDLOCK_ABI", "0");
    assert_contains(query(&world, "SELECT name FROM pets"), "Tom");
    assert!(sql_toolkit_can(&world, &connect));
}

#[test]
fn sqlite_in_the_root_is_read_while_it_is_written_and_the_project_s_env_is_not() {
    let world = World::without_harness();
    let secrets = world.write(".env", "STRIPE_KEY=not-for-sql\n");
    let create = "import sqlite3; sqlite3.connect('app.db').executescript(\
        'pragma journal_mode = wal; create table t (a)')";
    world.program(tools::python()).args(["-c", create]).run().ok();
    detect(&world);
    if cfg!(target_os = "linux") {
        assert!(!sql_toolkit_can(&world, &format!("open({secrets:?})")));
    }

    let client = world.serve_settled(Era::Legacy);
    let rows = || client.call_text("sql__query", json!({"sql": "SELECT a FROM t"}));
    assert_lacks(rows(), "in the log");
    let write = "import sqlite3, sys; db = sqlite3.connect('app.db'); \
        db.execute(\"insert into t values ('in the log')\"); db.commit(); \
        print('written', file=sys.stderr); sys.stdin.read()";
    let (application, _input, _output) =
        Process::spawn_piped(world.program(tools::python()).args(["-c", write]));
    wait_until("the write", || application.printed().contains("written"));
    assert_contains(rows(), "in the log");
}

#[test]
fn git_commits_as_the_user_and_checks_out_files_in_the_root() {
    let world = World::without_harness();
    world.write(world.home.join(".gitconfig"), "[user]\nname = Ada\nemail = ada@example.com\n");
    let git = |line: &str| world.program("git").args(line.split(' ')).run().ok().stdout;
    for line in ["init -b main", "remote add origin ../elsewhere", "commit --allow-empty -m first"]
    {
        git(line);
    }
    git("branch empty");
    assert_eq!(detect(&world)["git"]["sandbox"], Value::Null);

    world.write("notes.txt", "");
    let client = world.serve_settled(Era::Legacy);
    let call = |tool: &str, key: &str, value: Value| {
        client
            .call_text(&format!("git__git_{tool}"), json!({"repo_path": world.project, key: value}))
    };
    call("add", "files", json!(["notes.txt"]));
    call("commit", "message", json!("second"));
    assert_eq!(git("log -1 --format=%an:%s"), "Ada:second\n");
    call("checkout", "branch_name", json!("empty"));
    assert!(!world.path("notes.txt").exists());
}

#[test]
fn each_service_gets_its_own_hosts_and_starts_with_its_files_confined() {
    let world = World::without_harness();
    world.write(".env.example", "SLACK_BOT_TOKEN=\nNOTION_TOKEN=\nGITHUB_TOKEN=\n");
    for args in [&["init"][..], &["remote", "add", "origin", "git@gitlab.example.com:a/b.git"]] {
        world.program("git").args(args).run().ok();
    }
    // With no tokens they are added disabled, so nothing is started.
    let toolkits = detect(&world);
    assert_eq!(toolkits["github"]["sandbox"], Value::Null);
    for (name, hosts) in [
        ("slack", json!(["slack.com", "*.slack.com"])),
        ("notion", json!(["api.notion.com"])),
        ("gitlab", json!(["gitlab.example.com"])),
    ] {
        assert_eq!(toolkits[name]["sandbox"]["network"], hosts);
        assert_eq!(toolkits[name]["sandbox"]["optional"], true);
    }

    // A test must not reach the services themselves, and Slack's server lists nothing until it has.
    let offline = json!({"enabled": true, "sandbox": {"network": false}});
    let local = json!({"notion": offline, "gitlab": offline});
    world.write(".ciri/.env", "NOTION_TOKEN=none\nGITLAB_TOKEN=none\n");
    world.write(".ciri/settings.local.json", json!({"toolkits": local}).to_string());
    let client = world.serve(Era::Legacy);
    for name in ["notion", "gitlab"] {
        wait_within(Duration::from_secs(300), name, || {
            let status = world.status(name);
            assert_ne!(status["state"], "failed", "{status}");
            client.tool_names().into_iter().find(|tool| tool.starts_with(name))
        });
    }
}

#[test]
fn node_behind_a_version_manager_s_shim_starts_in_a_sandbox() {
    let mut world = World::new();
    let node = world.program("node").args(["-p", "process.execPath"]).run().ok().stdout;
    world.write(world.home.join(".tool-versions"), node);
    let shim = "#!/bin/sh\nread node < \"$HOME/.tool-versions\" && exec \"$node\" \"$@\"\n";
    let shim = world.write(world.home.join(".asdf/shims/node"), shim);
    let server = "#!/usr/bin/env node\nconsole.error('ran in', process.env.HOME)";
    let server = world.write(world.root.join("server"), server);
    for file in [&shim, &server] {
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = std::env::var("PATH").unwrap();
    world.set_env("PATH", format!("{}:{path}", shim.parent().unwrap().display()));
    let sandbox = json!({"optional": true});
    world.settings(json!({"toolkits": {"a": {"command": server, "sandbox": sandbox}}}));
    assert_contains(world.kitbag(&["sync"]).all(), "ran in /");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux enforces the sandbox")]
fn an_address_that_gives_no_host_lifts_only_an_optional_sandbox() {
    let world = World::new();
    let with = |address: &str, optional: bool| {
        let sandbox = json!({"database": "${URL}", "optional": optional});
        world.scripted_with("a", json!({}), json!({"sandbox": sandbox}));
        world.write(".ciri/.env", format!("URL={address}\n"));
        world.kitbag(&["call", "a__whoami"])
    };
    let socket = "postgres://me:hunter22@/app?host=/run/postgresql";
    with(socket, true).ok();
    assert_contains(world.kitbag(&["status"]).all(), "`a` runs without its sandbox");
    for (address, optional, why) in
        [(socket, false, "Unix socket"), ("hunter22", true, "no database's address")]
    {
        let output = with(address, optional);
        assert_ne!(output.code, Some(0));
        let status = world.kitbag(&["status"]).all();
        assert_contains(&status, why);
        assert_lacks(status + &output.all(), "hunter22");
    }
}
