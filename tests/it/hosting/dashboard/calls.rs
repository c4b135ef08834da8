//! Which calls the page lists and counts.

use std::time::{Duration, SystemTime};

use super::{data, look_at, open_page, open_standalone, standalone};
use crate::hosting::history;
use crate::hosting::observability::{ALICE, BOB, get, two_tokens, wait_until_ready};
use crate::support::*;

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn the_latest_calls_are_listed_however_long_ago_the_page_was_last_open() {
    let world = World::with_a(json!({}), json!({}));
    world.scripted("b", json!({}));
    let _host = world.serve_settled(Era::Modern);
    world.kitbag(&["call", "a__echo"]).ok();
    let model = history::calls(&world, &[]).remove(0);
    let segment = files_under(&world.home.join(".local/state/kitbag/history")).remove(0);
    let line = |toolkit: &str, tool: &str, seconds_ago: u64| {
        let time = SystemTime::now() - Duration::from_secs(seconds_ago);
        let mut line = model.clone();
        line["time"] = json!(humantime::format_rfc3339_millis(time).to_string());
        line["toolkit"] = json!(toolkit);
        line["name"] = json!(format!("{toolkit}__{tool}"));
        format!("{line}\n")
    };
    let mut lines = line("b", "long_ago", 9000);
    lines.extend((0..60).map(|_| line("a", "before", 7200)));
    world.write(&segment, &lines);
    let (own, token) = standalone(&world);
    assert_eq!(data(&own, "state", &token)["calls"][0]["name"], "a__before");

    // These were made while no page was open, the last of them 16 minutes ago.
    lines.extend((0..60).map(|number| line("a", &format!("call{number}"), 1020 - number)));
    world.write(&segment, &lines);
    let browser = world.browser();
    browser.open(&own.url(&format!("/#token={token}")));
    look_at(&browser, "calls");
    let latest: Vec<_> = (10..60).rev().map(|number| format!("a__call{number}")).collect();
    assert_eq!(browser.text("#calls code"), latest.join("\n"));

    // A toolkit has its own latest calls, though they are not among the latest of all.
    look_at(&browser, "toolkits");
    browser.click("tr.toolkit:nth-child(2)");
    look_at(&browser, "calls");
    wait_until("the call of `b`", || browser.text("#calls code") == "b__long_ago");

    assert_eq!(browser.text("#notices .notice"), "");
    world.write(&segment, lines + "not a call\n");
    browser.wait_for_text("#notices .notice", "a line of the history is damaged");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_token_with_a_profile_has_its_own_calls_and_counts() {
    let world = World::with_a(json!({}), json!({}));
    world.scripted("other", json!({}));
    world.settings(json!({"kitbag": two_tokens()}));
    let server = world.serve_http(&[]);
    wait_until_ready(&server);
    let [alice, bob] = [ALICE, BOB].map(|token| {
        server.client_with(&[("authorization", &format!("Bearer {token}"))], Era::Modern)
    });
    bob.whoami("a");
    bob.error("tools/call", json!({"name": "other__echo"}));
    for _ in 0..60 {
        alice.call_failure("a__fail", json!({}));
    }
    alice.begin_call("a__wait", world.gate("never"));
    world.wait_for_received("a", "tools/call", 62);

    let browser = open_page(&world, &server, BOB);
    assert_eq!(browser.text("#figures div:is(:nth-child(3), :nth-child(4)) dd"), "2\n1");
    assert_lacks(browser.text("#figures"), "In flight");
    assert_eq!(browser.text("tr.toolkit td:is(:nth-child(4), :nth-child(5))"), "1\n–");
    assert_eq!(browser.text("tr.other td:first-child"), "unknown names");
    look_at(&browser, "calls");
    assert_eq!(browser.text("#calls code"), "other__echo\na__whoami");

    let plotted = |token| -> u64 {
        let slots = data(&server, "state", token)["slots"].take();
        slots.as_array().unwrap().iter().filter_map(|slot| slot["calls"].as_u64()).sum()
    };
    assert_eq!([plotted(BOB), plotted(ALICE)], [2, 62]);
    assert_eq!(data(&server, "state?toolkit=other", BOB)["calls"], json!([]));
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_sync_is_no_call_and_a_wait_for_approval_is_no_latency() {
    let world = World::with_a(json!({}), json!({"tools": {"echo": {"policy": "ask"}}}));
    let server = world.serve_http(&["--scripts"]);
    wait_until_ready(&server);
    let (own, token, browser) = open_standalone(&world);
    browser.click("#sync");
    browser.wait_for_text("#sync-report", "Synced");
    super::post(&server, "sync", "", json!({})).error_for_status().unwrap();
    assert_eq!(history::calls(&world, &[]), [] as [Value; 0]);
    browser.click("#sync-close");

    let client = server.client(Era::Legacy);
    let script = json!({"script": "return await call('a__echo', {text: 'inner'})"});
    let approved = client.begin_call("kitbag__run", script);
    browser.wait_for_text("#waiting", "inner");
    assert_eq!(data(&server, "state", "")["inFlight"], 1, "only the script is in flight");
    let abandoned = client.begin_call("a__echo", json!({"text": "abandoned"}));
    browser.wait_for_text("#waiting", "abandoned");
    holds_for(Duration::from_secs(1), "the calls to wait", || !client.is_answered(&approved));
    client.cancel(&abandoned);
    wait_until("the call to leave", || !browser.text("#waiting").contains("abandoned"));
    super::press(&browser, "#waiting .approve");
    assert_contains(client.response(&approved), "inner");

    let lines = history::calls(&world, &[]);
    assert_eq!(names(&lines), ["a__echo", "a__echo", "kitbag__run"]);
    let mut latencies = Vec::new();
    for line in &lines {
        let waited = line["approvalMs"].as_f64().unwrap();
        assert!(waited >= 1000.0, "{line}");
        latencies.push(line["durationMs"].as_f64().unwrap() - waited);
    }
    let slowest = latencies.iter().copied().fold(0.0, f64::max);
    for state in [data(&server, "state", ""), data(&own, "state", &token)] {
        assert_eq!(state["recent"]["calls"], 3);
        let p95 = state["recent"]["p95"].as_f64().unwrap();
        assert!((p95 / slowest - 1.0).abs() < 0.05, "{p95} ms is not about {slowest} ms");
    }
    let metrics = get(&server, "/metrics", "").text().unwrap();
    let sum = metrics.split_once("kitbag_call_duration_seconds_sum{toolkit=\"a\"} ").unwrap().1;
    let seconds: f64 = sum.lines().next().unwrap().parse().unwrap();
    assert!((seconds * 1e3 - latencies[0] - latencies[1]).abs() < 1.0, "{seconds} s");
    look_at(&browser, "calls");
    browser.wait_for_text("#calls", "after waiting");
}
