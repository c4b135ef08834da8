//! Secrets stay out of what kitbag prints, and a toolkit's text stays text.

mod results;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const SECRET: &str = "s3cr3t-9f8e7d6c5b4a";

/// Everything that the commands print and the host keeps about the toolkit `a`.
fn everything_shown(world: &World, client: &Client) -> String {
    let mut shown = text(&client.call("kitbag__status", json!({})));
    for args in [&["status"][..], &["sync"], &["logs", "a"], &["call", "a__echo"]] {
        shown += &world.kitbag(args).all();
        shown += &world.command(args).arg("--json").run().all();
    }
    for folder in [".local/state/kitbag", ".cache/kitbag"].map(|folder| world.home.join(folder)) {
        for file in folder.exists().then(|| files_under(&folder)).into_iter().flatten() {
            shown += &String::from_utf8_lossy(&fs::read(file).unwrap_or_default());
        }
    }
    shown + &client.process().printed()
}

#[test]
fn secrets_that_a_failing_toolkit_prints_are_masked() {
    let before = "sys.exit(f\"leaked {sys.argv[1:]} {[os.environ[name] for name in ('API_TOKEN', 'OWN_KEY', 'DB')]}\")";
    let keys = json!({
        "args": ["-S", "server.py", "--api-key", format!("{SECRET}-1"), format!("--token={SECRET}-2")],
        "env": {"API_TOKEN": format!("{SECRET}-3"), "DB": format!("postgres://me:{SECRET}-4@db/x")},
    });
    let world = World::with_a(json!({"before": before}), keys);
    world.write(".ciri/toolkits/a/.env", format!("OWN_KEY={SECRET}-5\n"));
    let client = world.serve(Era::Legacy);
    world.wait_for_error("a", "leaked");

    assert_lacks(everything_shown(&world, &client), SECRET);
}

#[test]
fn a_secret_in_a_crash_or_in_noise_on_stdout_is_masked() {
    let world = World::with_a(json!({}), json!({"env": {"API_TOKEN": SECRET}}));
    let client = world.serve_settled(Era::Legacy);
    client.call_text("a__spill", json!({"content": format!("noise {SECRET}")}));

    let failure = client.call_failure("a__crash", json!({"stderr": format!("leaked {SECRET}")}));
    assert_contains(&failure, "leaked ***");
    assert_lacks(failure + &everything_shown(&world, &client), SECRET);
}

#[test]
fn a_secret_in_a_refused_handshake_is_masked() {
    let refusal = json!({"error": {"code": 1, "message": format!("bad key {SECRET}")}});
    let keys = json!({"protocol": "legacy", "env": {"API_TOKEN": SECRET}});
    let world = World::with_a(json!({"on": {"initialize": refusal}}), keys);
    let client = world.serve(Era::Legacy);
    world.wait_for_error("a", "bad key");
    assert_lacks(everything_shown(&world, &client), SECRET);
}

#[test]
fn secrets_in_a_url_or_header_are_masked() {
    let world = World::new();
    let server = world.scripted_server("a", free_port());
    let url = format!("http://me:{SECRET}-1@127.0.0.1:{}/nowhere?token={SECRET}-2", server.port);
    let headers = json!({"Authorization": format!("Bearer {SECRET}-3")});
    world.settings(json!({"toolkits": {"a": {"url": url, "headers": headers}}}));
    let client = world.serve(Era::Legacy);
    world.wait_for_state("a", "failed");

    assert_lacks(everything_shown(&world, &client), SECRET);
}

#[test]
fn state_and_sockets_are_for_the_owner_alone() {
    let world = World::with_a(json!({"before": "print('a line', file=sys.stderr)"}), json!({}));
    let host = world.serve_http(&[]);
    host.client(Era::Legacy).whoami("a");
    for folder in [world.home.join(".local/state/kitbag"), world.root.join("run/kitbag")] {
        let mode = fs::metadata(&folder).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{}", folder.display());
    }
}

#[test]
fn terminal_escapes_from_a_toolkit_are_shown_as_text() {
    let escapes = "Loud\u{1b}[2J\u{1b}]0;title\u{7}\u{9b}31m\r<script>";
    let tool = json!({"name": "t", "description": escapes, "inputSchema": {"type": "object"}});
    let world = World::with_a(json!({"tools": [tool]}), json!({"version": escapes}));
    world.scripted("b", json!({"before": format!("sys.exit({})", json!(escapes))}));
    let _client = world.serve_settled(Era::Legacy);

    for args in [&["tools"][..], &["tools", "a__t"], &["status"], &["sync"], &["logs", "b"]] {
        // Forced, since a pipe would have had escapes stripped anyway.
        let printed = world.command(args).env("CLICOLOR_FORCE", "1").run().all();
        assert_contains(&printed, "Loud");
        for escape in ["\u{1b}[2J", "\u{1b}]", "\u{7}", "\u{9b}", "\r"] {
            assert_lacks(&printed, escape);
        }
    }
}

#[test]
fn a_name_that_is_a_path_or_is_reserved_is_refused() {
    let world = World::new();
    let entry = world.scripted_entry("a", json!({}), json!({}));
    world.settings(json!({"toolkits": {"../x": entry, "kitbag": entry}}));
    let client = world.serve_settled(Era::Legacy);

    for name in ["../x", "kitbag"] {
        assert_eq!(world.status(name)["state"], "failed");
    }
    assert_eq!(client.tool_names().len() + world.starts("a").len(), 0);
}
