//! The Sync button says what `kitbag sync` says.

use super::{open_page, open_standalone, start_dashboard};
use crate::hosting::observability::{BOB, two_tokens, wait_until_ready};
use crate::support::*;

/// Presses Sync, and gives its report.
fn sync(browser: &Browser) -> String {
    browser.click("#sync");
    wait_for("the report", || Some(browser.text("#sync-report")).filter(|it| it != "Syncing…"))
}

#[track_caller]
fn assert_fails_as_the_command_does(world: &World, browser: &Browser) {
    let report = sync(browser);
    assert_contains(&report, "The sync failed");
    let said = world.kitbag(&["sync", "--json"]).json();
    let failure = &said["failed"][0];
    assert_contains(&report, &format!("failed {}", failure["name"].as_str().unwrap()));
    assert_contains(&report, failure["error"].as_str().unwrap().lines().next().unwrap());
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn with_no_host_it_checks_every_toolkit() {
    let world = World::new();
    let (_own, _, browser) = open_standalone(&world);
    assert_contains(sync(&browser), "No toolkits to sync.");

    world.scripted("a", json!({}));
    assert_contains(sync(&browser), "added a");
    process::wait_for_end(world.starts("a")[0]);

    world.settings(json!({"toolkits": {"broken": {"command": "no-such-program"}}}));
    assert_fails_as_the_command_does(&world, &browser);
    world.write(".ciri/settings.json", "{");
    assert_fails_as_the_command_does(&world, &browser);

    world.settings(json!({}));
    let (untrusting, token) = start_dashboard(world.bare(&[]));
    drop(browser);
    assert_contains(sync(&open_page(&world, &untrusting, &token)), "this project is untrusted");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn settings_that_a_running_host_cannot_read_fail_it_for_every_viewer() {
    let world = World::with_a(json!({}), json!({}));
    world.settings(json!({"kitbag": two_tokens()}));
    let server = world.serve_http(&[]);
    wait_until_ready(&server);
    let (_own, _, browser) = open_standalone(&world);
    assert_contains(sync(&browser), "unchanged a");
    world.write(".ciri/settings.json", "{");
    assert_fails_as_the_command_does(&world, &browser);

    drop(browser);
    let report = sync(&open_page(&world, &server, BOB));
    assert_contains(&report, "settings cannot be read");
    assert_contains(&report, "The sync failed");
}
