//! The extension's example apps, under its own host library in Chromium.

use std::path::Path;

use crate::support::*;

/// A world with these examples as its toolkits, each under the name that comes first.
fn world_with(examples: &[(&str, &str)], folder: &Path) -> World {
    let world = World::new();
    let mut settings = json!({"kitbag": {"shared": {"linger": 1}}});
    for (name, package) in examples {
        let server =
            folder.join(format!("node_modules/@modelcontextprotocol/{package}/dist/index.js"));
        settings["mcpServers"][name] = json!({"command": "node", "args": [server, "--stdio"]});
    }
    world.settings(settings);
    world
}

/// Opens the client's page, and connects it to `target`: an address, or kitbag's arguments.
fn connect(world: &World, browser: &Browser, folder: &Path, target: &[&str]) -> Server {
    let port = free_port();
    let is_http = target[0].starts_with("http://");
    let mut relay = world.program("node");
    relay.arg(folder.join("relay.mjs")).arg(port.to_string());
    if is_http {
        relay.args(target);
    } else {
        let kitbag = world.command(target);
        relay.arg(kitbag.get_program()).args(kitbag.get_args());
    }
    let relay = Server::spawn(&mut relay, port);
    browser.open(&relay.url("/"));
    browser.evaluate(&format!("connect({is_http})"));
    relay
}

/// Shows the page of a tool, once its toolkit has started, and returns the page's address.
fn show(world: &World, browser: &Browser, tool: &str) -> Value {
    world.wait_for_state(tool.split_once("__").unwrap().0, "ready");
    browser.evaluate(&format!("show({})", json!(tool)))
}

fn in_frame<T>(browser: &Browser, frame: usize, act: impl FnOnce() -> T) -> T {
    browser.command("frame", json!({"id": frame}));
    let outcome = act();
    browser.command("frame", json!({"id": null}));
    outcome
}

/// Waits for the first call that the page of `tool` makes from now on, once `act` has run.
fn next_call(browser: &Browser, tool: &str, act: impl FnOnce()) -> Value {
    browser.evaluate("calls.length = 0");
    act();
    let find = format!("calls.find((call) => call.page === {}) ?? null", json!(tool));
    wait_for("the page's call", || Some(browser.evaluate(&find)).filter(|call| !call.is_null()))
}

fn click_in_both_apps(world: &World, browser: &Browser) {
    show(world, browser, "clock__get-time");
    show(world, browser, "monitor__get-system-info");

    in_frame(browser, 0, || browser.wait_for_text("#server-time", "Z"));
    let call = next_call(browser, "clock__get-time", || {
        in_frame(browser, 0, || browser.click("#get-time-btn"));
    });
    assert_eq!((&call["name"], &call["isListed"]), (&json!("get-time"), &json!(true)));
    let time = call["answer"]["structuredContent"]["time"].as_str().unwrap();
    in_frame(browser, 0, || browser.wait_for_text("#server-time", time));

    // The monitor polls from the start. One click stops it, and the next starts it again.
    let toggle_to = |label| {
        in_frame(browser, 1, || {
            browser.click("#poll-toggle-btn");
            browser.wait_for_text("#poll-toggle-btn", label);
        });
    };
    in_frame(browser, 1, || browser.wait_for_text("#memory-detail", "B"));
    toggle_to("Start");
    let call = next_call(browser, "monitor__get-system-info", || toggle_to("Stop"));
    assert_eq!((&call["name"], &call["isListed"]), (&json!("poll-system-stats"), &json!(true)));
    assert!(call["answer"]["structuredContent"]["memory"].is_object(), "{call}");
    toggle_to("Start");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn two_apps_work_side_by_side_on_stdio_shared_and_over_http() {
    let folder = tools::fetch("apps");
    let examples = [("clock", "server-basic-vanillajs"), ("monitor", "server-system-monitor")];
    let browser_world = World::new();
    let browser = browser_world.browser();

    let world = world_with(&examples, &folder);
    let relay = connect(&world, &browser, &folder, &["serve"]);
    click_in_both_apps(&world, &browser);
    drop(relay);

    let world = world_with(&examples, &folder);
    let founder = world.serve_with(&["--shared"], Era::Legacy);
    let relay = connect(&world, &browser, &folder, &["serve", "--shared"]);
    click_in_both_apps(&world, &browser);
    drop((relay, founder));

    let world = world_with(&examples, &folder);
    let host = world.serve_http(&[]);
    let _relay = connect(&world, &browser, &folder, &[&host.url("/mcp")]);
    click_in_both_apps(&world, &browser);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn two_apps_with_one_address_each_show_their_own_page_and_their_common_tool_is_refused() {
    let folder = tools::fetch("apps");
    let examples = [("plain", "server-basic-vanillajs"), ("react", "server-basic-react")];
    let world = world_with(&examples, &folder);
    let browser = world.browser();
    let click_in_react = |frame| {
        next_call(&browser, "react__get-time", || {
            in_frame(&browser, frame, || browser.click("#root button"));
        })
    };

    let _both = connect(&world, &browser, &folder, &["serve", "--shared"]);
    assert_eq!(
        show(&world, &browser, "plain__get-time"),
        "ui://kitbag/plain/get-time/mcp-app.html"
    );
    assert_eq!(
        show(&world, &browser, "react__get-time"),
        "ui://kitbag/react/get-time/mcp-app.html"
    );
    in_frame(&browser, 0, || browser.wait_for_text("#server-time", "Z"));
    in_frame(&browser, 1, || browser.wait_for_text("#root code", "Z"));
    let refused = click_in_react(1);
    assert_eq!(refused["answer"]["isError"], true);
    assert_contains(&refused["answer"], "the apps `plain` and `react` each have a tool");

    let _one = connect(&world, &browser, &folder, &["serve", "--shared", "--hide", "plain"]);
    show(&world, &browser, "react__get-time");
    let answer = click_in_react(0)["answer"].take();
    // Only the other example answers with structured content.
    assert!(answer["structuredContent"].is_null(), "{answer}");
    in_frame(&browser, 0, || browser.wait_for_text("#root code", &text(&answer)));
}
