//! The dashboard: what its routes give to whom, and the page itself in Chromium.

use crate::observability::{ALICE, BOB, get, two_tokens, wait_until_ready};
use crate::support::*;

const SECRET: &str = "s3cret-9d41c7b2";
const MARKUP: &str = "<script>window.hit=1</script><img src=x onerror=window.hit=1>";

/// `a` works, and `broken` prints markup and its secret as it fails.
fn furnished() -> (World, Server) {
    let keys = json!({"env": {"API_TOKEN": SECRET}});
    let tool = |name, description: &str| {
        let schema = json!({"type": "object", "properties": {"text": {"description": MARKUP}}});
        json!({"name": name, "description": description, "inputSchema": schema})
    };
    let tools = json!([
        tool("echo", &format!("{MARKUP} \u{1b}[31m \u{202e} {SECRET}")),
        tool("spill", "Print weather reports"),
        tool("weather", "Forecast the weather"),
    ]);
    let world = World::with_a(json!({"tools": tools}), keys.clone());
    let dying = format!("sys.exit({:?})", format!("no database {MARKUP} {SECRET}"));
    world.scripted_with("broken", json!({"before": dying}), keys);
    world.scripted("other", json!({"tools": ["secluded"]}));
    world.settings(json!({"kitbag": two_tokens()}));
    let server = world.serve_http(&[]);
    wait_until_ready(&server);
    (world, server)
}

#[test]
fn its_data_needs_the_token_and_follows_its_profile() {
    let (_world, server) = furnished();
    let page = get(&server, "/", "wrong");
    assert_eq!(page.status(), 401);
    assert_contains(
        page.headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'",
    );
    assert_eq!(page.text().unwrap(), get(&server, "/", ALICE).text().unwrap());
    let rebound = http().get(server.url("/")).header("host", "elsewhere.test").send().unwrap();
    assert_eq!(rebound.status(), 403);

    for (path, unseen) in
        [("state", "broken"), ("tools", "secluded"), ("log?toolkit=broken", "no database")]
    {
        let ask = |token| get(&server, &format!("/dashboard/api/{path}"), token);
        assert_eq!(ask("wrong").status(), 401);
        let everything = ask(ALICE).text().unwrap();
        assert_contains(&everything, unseen);
        assert_lacks(&everything, SECRET);
        assert_lacks(ask(BOB).text().unwrap(), unseen);
    }
    let sync = |token| {
        let request = http().post(server.url("/dashboard/api/sync")).json(&json!({}));
        request.bearer_auth(token).send().unwrap()
    };
    assert_eq!(sync("wrong").status(), 401);
    let report: Value = sync(BOB).json().unwrap();
    assert_eq!((&report["unchanged"], &report["failed"]), (&json!(["a"]), &json!([])));
}

#[test]
fn another_page_cannot_press_sync_where_there_is_no_token() {
    let world = World::with_a(json!({}), json!({}));
    let server = world.serve_http(&[]);
    let url = server.url("/dashboard/api/sync");
    let post = |origin: &str, kind| {
        let request = http().post(&url).header("origin", origin).header("content-type", kind);
        request.body("{}").send().unwrap().status()
    };
    let neighbour = "http://localhost:3000";
    assert_eq!(post("https://elsewhere.test", "application/json"), 403);
    assert_eq!(post(neighbour, "text/plain"), 415);
    assert_eq!(http().get(&url).send().unwrap().status(), 405);
    let preflight = http().request(reqwest::Method::OPTIONS, &url).header("origin", neighbour);
    assert!(!preflight.send().unwrap().headers().contains_key("access-control-allow-origin"));
    assert_eq!(post(&server.url(""), "application/json"), 200);
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn a_person_signs_in_looks_searches_and_syncs() {
    let (world, server) = furnished();
    let browser = world.browser();
    let sign_in = |token| {
        browser.wait_for_text("#sign-in", "token");
        browser.type_into("#token", &format!("{token}\n"));
    };
    browser.open(&server.url("/"));
    sign_in("wrong");
    browser.wait_for_text("#sign-in-error", "does not accept");
    sign_in(ALICE);
    browser.wait_for_text("#toolkits", &format!("no database {MARKUP} ***"));
    browser.wait_for_text("#tools", &format!(r"{MARKUP} \u{{1b}}[31m \u{{202e}} ***"));
    browser.wait_for_text("#plot text", "No calls");
    let addresses =
        "[location.href, document.cookie, ...performance.getEntries().map((it) => it.name)]";
    assert_lacks(browser.evaluate(addresses), ALICE);

    let client = server.client_with(&[("authorization", &format!("Bearer {ALICE}"))], Era::Modern);
    client.call_text(
        "a__spill",
        json!({"content": format!("{MARKUP} {SECRET}"), "stream": "stderr"}),
    );
    browser.wait_for_text("#plot text", "now");
    assert_contains(
        browser.evaluate("document.querySelector('#plot title').textContent"),
        "1 calls",
    );

    browser.type_into("#query", "weather forecasts");
    let ranked = world.kitbag(&["tools", "weather forecasts", "--json"]).json();
    let ranked = names(ranked["tools"].as_array().unwrap());
    assert_eq!(ranked[0], "a__weather");
    wait_until("the same ranking", || browser.text("#tools summary code") == ranked.join("\n"));
    browser.click("#tools summary");
    browser.wait_for_text("#tools dd", MARKUP);

    world.scripted("other", json!({"tools": ["edited"]}));
    browser.click("#sync");
    browser.wait_for_text("#sync-report", "reloaded other; failed broken");
    world.scripted("broken", json!({}));
    browser.click("#sync");
    browser.wait_for_text("#figures", "3 of 3");
    wait_until("the error to go", || browser.text("tr.trouble").is_empty());
    browser.click("tr.toolkit button");
    browser.wait_for_text("#log", &format!("{MARKUP} ***"));
    assert_eq!(browser.evaluate("window.hit"), Value::Null);

    let grounds = ["light", "dark"].map(|scheme| {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        let emulation =
            json!({"cmd": "Emulation.setEmulatedMedia", "params": {"features": features}});
        browser.command("goog/cdp/execute", emulation);
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(grounds[0], grounds[1]);

    browser.click("#sign-out");
    sign_in(BOB);
    browser.wait_for_text("#about", "bob · profile a");
    assert_eq!(browser.text("tr.toolkit button"), "a");
    let console = browser.command("se/log", json!({"type": "browser"}));
    let complaints =
        console.as_array().unwrap().iter().filter(|it| !it["message"].to_string().contains("401"));
    assert_eq!(complaints.collect::<Vec<_>>(), Vec::<&Value>::new());

    drop(server);
    browser.wait_for_text("#offline", "does not answer");
}
