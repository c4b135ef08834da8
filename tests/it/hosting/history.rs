//! `kitbag history`, and audit lines on transports other than HTTP.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;

use crate::support::*;

pub fn calls(world: &World, flags: &[&str]) -> Vec<Value> {
    let mut found = world.command(&["history", "--json"]).args(flags).run().ok().json();
    serde_json::from_value(found["calls"].take()).unwrap()
}

fn briefly(world: &World, flags: &[&str]) -> Vec<String> {
    let brief = |line: &Value| format!("{} {}", line["name"], line["outcome"]).replace('"', "");
    calls(world, flags).iter().map(brief).collect()
}

fn segments(world: &World) -> Vec<PathBuf> {
    let mut files = files_under(&world.home.join(".local/state/kitbag/history"));
    files.sort();
    files
}

fn whole_lines(text: &str) -> Vec<Value> {
    assert!(text.is_empty() || text.ends_with('\n'));
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_transport_leaves_its_calls_in_the_history_and_the_audit_file() {
    let world = World::with_a(json!({}), json!({}));
    world.settings(json!({"kitbag": {"audit": {"file": "audit.jsonl"}}}));
    assert_eq!(world.kitbag(&["history"]).ok().all(), "No calls found.\n");
    let alone = world.kitbag(&["call", "a__echo", "text=private"]).ok();
    assert_eq!(alone.stderr, "");
    let follower = Process::spawn(&mut world.command(&["history", "-f", "--json"]));

    let stdio =
        world.serve_with(&["--mode", "search"], Hello::from(Era::Legacy).named("odd\u{1b}[31m"));
    stdio.call_failure("a__fail", json!({}));
    assert_eq!(briefly(&world, &[]), ["a__echo ok", "a__fail tool_error"]);
    stdio.error("tools/call", json!({"name": "nobody"}));
    stdio.call_failure("kitbag__call_readonly", json!({"name": "a__crash"}));
    stdio.begin_call("a__wait", world.gate("never"));
    world.wait_for_received("a", "tools/call", 3);
    stdio.process().signal(Signal::SIGTERM);
    stdio.process().wait();
    assert_lacks(stdio.process().printed(), r#""format""#);

    world.serve_with(&["--shared"], Era::Modern).whoami("a");
    world.kitbag(&["stop"]).ok();
    let server = world.serve_http(&[]);
    server.client(Era::Modern).call_text("kitbag__status", json!({}));

    let all = calls(&world, &[]);
    let named = "a__echo a__fail nobody a__crash a__wait a__whoami kitbag__status";
    assert_eq!(names(&all).join(" "), named);
    assert_eq!((&all[1].get("refused"), &all[3]["refused"]), (&None, &json!(true)));
    let read_audit = || whole_lines(&world.read("audit.jsonl"));
    wait_until("the same lines in the audit file", || read_audit() == all);
    wait_until("the same lines from -f", || follower.printed() == world.read("audit.jsonl"));
    assert_lacks(json!(all), "private");
    assert_eq!(fs::metadata(&segments(&world)[0]).unwrap().permissions().mode() & 0o777, 0o600);

    assert_eq!(briefly(&world, &["kitbag"]), ["kitbag__status ok"]);
    let failed = briefly(&world, &["--failed", "--limit", "4"]);
    assert_eq!(failed[..3], ["a__fail tool_error", "nobody error", "a__crash tool_error"]);
    assert_eq!(briefly(&world, &["a", "-n", "1", "--since", "1h"]), ["a__whoami ok"]);
    let table = world.kitbag(&["history"]).ok().stdout;
    assert_contains(&table, r"odd\u{1b}[31m");
    assert_contains(table.lines().nth(4).unwrap(), "refused");

    // Another project has a history of its own, and outside both the core has all of them.
    let other = world.write(world.root.join("other/.ciri/settings.json"), "{}");
    let count_in = |folder: &std::path::Path| {
        let found = world.bare(&["history", "--json"]).current_dir(folder).run().ok().json();
        found["calls"].as_array().unwrap().len()
    };
    assert_eq!([count_in(other.parent().unwrap()), count_in(&world.root)], [0, 7]);

    drop(server);
    world.settings(json!({"kitbag": {"history": false, "audit": {"file": "/dev/stdout"}}}));
    assert_eq!(world.kitbag(&["call", "a__echo", "text=hello"]).ok().stdout, "hello\n");
    assert_eq!(calls(&world, &[]), all);
    assert_contains(world.kitbag(&["history"]).stderr, "`kitbag.history` is false");
}

#[test]
fn a_slow_call_is_recorded_as_begun_until_it_ends_and_for_good_if_its_host_is_killed() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    let ending = client.begin_call("a__wait", world.gate("first"));
    wait_until("it to be recorded", || briefly(&world, &[]) == ["a__wait begun"]);
    world.open_gate("first");
    client.response(&ending);
    assert_eq!(briefly(&world, &[]), ["a__wait ok"]);

    client.begin_call("a__wait", world.gate("never"));
    wait_until("the second to be recorded", || calls(&world, &[]).len() == 2);
    client.process().signal(Signal::SIGKILL);
    client.process().wait();
    assert_eq!(briefly(&world, &["a"]), ["a__wait ok", "a__wait begun"]);
    assert_eq!(briefly(&world, &["-n", "1"]), ["a__wait begun"]);
    assert_contains(world.kitbag(&["history"]).ok().stdout, "  begun  ");
}

#[test]
fn hosts_that_write_at_once_tear_no_line() {
    let world = World::new();
    world.settings(json!({"kitbag": {"audit": {"file": "audit.jsonl", "arguments": true}}}));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let client = world.serve(Era::Modern);
                let begin = |_| client.begin_call("nobody", json!({"text": "x".repeat(4000)}));
                (0..100)
                    .map(begin)
                    .collect::<Vec<_>>()
                    .iter()
                    .for_each(|id| drop(client.response(id)));
                client.close();
            });
        }
    });
    let stored = segments(&world).into_iter().flat_map(|it| whole_lines(&world.read(it)));
    assert_eq!([stored.count(), whole_lines(&world.read("audit.jsonl")).len()], [300, 300]);
    let times: Vec<_> = calls(&world, &[]).iter().map(|it| it["time"].to_string()).collect();
    assert!(times.len() == 300 && times.is_sorted());
}

#[test]
fn a_full_disk_fails_no_call_and_leaves_no_half_line() {
    let world = World::new();
    let mut command = world.program("sh");
    command.args(["-c", r#"ulimit -f 16; exec "$0" serve"#, env!("CARGO_BIN_EXE_kitbag")]);
    let client = Client::spawn(&mut command, Era::Modern);
    let warning = "calls are left out of the history";
    wait_until("the limit to be reached", || {
        (0..20).for_each(|_| drop(client.call_text("kitbag__status", json!({}))));
        client.process().printed().contains(warning)
    });
    client.call_text("kitbag__status", json!({}));
    let kept = calls(&world, &[]);
    assert_eq!(whole_lines(&world.read(&segments(&world)[0])), kept);
    assert_eq!(client.process().printed().matches(warning).count(), 1);
}

#[test]
fn old_and_damaged_segments_are_read_and_the_oldest_are_deleted() {
    let mut world = World::new();
    world.set_env("TZ", "XXX-2");
    world.kitbag(&["call", "kitbag__status"]).ok();
    let today = segments(&world).remove(0);
    let line = |time: &str, name: &str| {
        format!(
            r#"{{"format":1,"time":"{time}Z","principal":"ci","client":null,"method":"tools/call","name":"{name}","toolkit":null,"durationMs":4.2,"outcome":"ok","new":1}}"#
        )
    };
    let [late, early, glued] = [("22:30", "late"), ("21:30", "early"), ("23:00", "glued")]
        .map(|(time, name)| line(&format!("2020-03-01T{time}:00.000"), name));
    let damaged = format!("{late}\r\n\n\0\0\n{early}\n{}{glued}\n{}", &late[..50], &late[..50]);
    let segment = |name: &str, content: &str, bytes: u64, days_old: u64| {
        let mut file = File::create(today.with_file_name(name)).unwrap();
        file.write_all(content.as_bytes()).unwrap();
        file.set_len(bytes.max(content.len() as u64)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days_old * 24 * 3600)).unwrap();
    };
    segment("2020-03-03-000000.jsonl", &damaged, 0, 31);

    let reported = world.kitbag(&["history"]).exits(1);
    assert_contains(
        reported.stderr,
        "2020-03-03-000000.jsonl:3: 3 lines of the history are damaged",
    );
    for name in ["early", "late", "glued"] {
        assert_contains(&reported.stdout, name);
    }
    segment("2020-03-03-000000.jsonl", &format!("{late}\r\n\n{early}{glued}"), 0, 31);

    let since = |time| names(&calls(&world, &["--since", time])).join(" ");
    assert_eq!(since("2020-03-01"), "early late glued kitbag__status");
    for time in ["2020-03-02", "2020-03-02 00:30", "2020-03-01T22:30:00Z", "2020-03-01T17:00-05:30"]
    {
        assert_eq!(since(time), "late glued kitbag__status", "{time}");
    }
    assert_eq!([since("yesterday"), since("2 days ago")], ["kitbag__status"; 2]);
    assert_eq!(calls(&world, &[])[0]["new"], 1);
    assert_contains(world.kitbag(&["history"]).stdout, "\n2020-03-02 00:30:00  ok");
    let offsets = ["+99:99", "+24:00", "-01:60", "+1"].map(|it| format!("2020-03-01T12:00{it}"));
    for time in offsets.iter().map(String::as_str).chain(["soon", "2020-02-30", "2020-03-01 25:00"])
    {
        assert_contains(world.kitbag(&["history", "--since", time]).exits(2).stderr, "such as 30m");
    }

    segment("2020-03-01-000000.jsonl", "", 100 << 20, 2);
    segment("2020-03-04-000000.jsonl", "", 200 << 20, 1);
    segment("notes.jsonl", "mine", 0, 99);
    File::options().write(true).open(&today).unwrap().set_len(1 << 20).unwrap();
    world.kitbag(&["call", "kitbag__status"]).ok();
    let left = segments(&world);
    assert_eq!(left.len(), 4, "{left:?}");
    assert!(left[0].ends_with("2020-03-04-000000.jsonl") && left[3].ends_with("notes.jsonl"));
    assert_eq!(whole_lines(&world.read(&left[2])).len(), 1);
}
