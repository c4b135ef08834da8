//! Logging, completion, subscriptions, cache hints and tasks, across the eras.

use std::time::Duration;

use super::*;

#[test]
fn log_messages_arrive_from_the_level_that_the_client_chose() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({}));
        let client = world.serve_settled(era);
        let mut meta = json!({});
        match era {
            Era::Legacy => drop(client.result("logging/setLevel", json!({"level": "warning"}))),
            Era::Modern => meta["io.modelcontextprotocol/logLevel"] = json!("warning"),
        }
        for level in ["info", "error"] {
            client.result(
                "tools/call",
                json!({"name": "a__log", "arguments": {"level": level}, "_meta": meta}),
            );
        }
        let first = client.wait_for_notification("notifications/message", 1);
        assert_eq!(first["params"]["level"], "error", "{era:?} client, {toolkit:?} toolkit");
        assert_eq!(first["params"]["data"], "a log line");
    }
}

#[test]
fn a_modern_request_that_names_no_level_gets_no_log_messages() {
    let world = World::with_a_in(Era::Legacy, json!({}));
    let client = world.serve_settled(Era::Modern);
    client.listen(&[]);
    client.call_text("a__log", json!({"level": "emergency"}));
    client.whoami("a");
    assert_eq!(client.notifications("notifications/message").len(), 0);
}

#[test]
fn completion_goes_to_the_owner_of_the_prompt_or_template() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({"prompts": ["p"]}));
        world.scripted("b", json!({"templates": ["db://{table}"]}));
        let client = world.serve_settled(era);
        for (reference, expected) in [
            (json!({"type": "ref/prompt", "name": "a__p"}), "a:p"),
            (json!({"type": "ref/resource", "uri": "db://{table}"}), "b:db://{table}"),
        ] {
            let params = json!({"ref": reference, "argument": {"name": "table", "value": ""}});
            assert_eq!(
                client.result("completion/complete", params)["completion"]["values"],
                json!([expected])
            );
        }
    }
}

fn touch_once_subscribed(client: &Client, tool: &str, uri: &str) {
    wait_until("a subscription", || client.call_text(tool, json!({"uri": uri})) == "true");
}

#[test]
fn a_subscription_outlasts_a_reload_and_a_crash() {
    for (era, toolkit) in Era::pairings() {
        let world = World::with_a_in(toolkit, json!({"resources": ["memo://1"]}));
        let client = world.serve_settled(era);
        client.listen(&["memo://1"]);
        let is_updated = |count| {
            touch_once_subscribed(&client, "a__touch", "memo://1");
            assert_eq!(client.wait_for_notification(UPDATED, count)["params"]["uri"], "memo://1");
        };

        is_updated(1);
        world.kitbag(&["sync", "a"]).ok();
        is_updated(2);
        client.call_failure("a__crash", json!({}));
        is_updated(3);
    }
}

#[test]
fn an_update_names_the_uri_that_the_client_knows() {
    let world = World::with_a(json!({"resources": ["memo://1"]}), json!({}));
    world.scripted("b", json!({"resources": ["memo://1"]}));
    let client = world.serve_settled(Era::Modern);
    client.listen(&["kitbag://b/memo://1"]);

    touch_once_subscribed(&client, "b__touch", "memo://1");
    let update = client.wait_for_notification(UPDATED, 1)["params"].take();
    assert_eq!(update["uri"], "kitbag://b/memo://1");
    let listen = &update["_meta"]["io.modelcontextprotocol/subscriptionId"];
    assert_eq!(client.method_of(listen).unwrap(), "subscriptions/listen");
}

#[test]
fn a_toolkit_stays_subscribed_until_the_last_subscriber_leaves() {
    for toolkit in Era::BOTH {
        let world = World::with_a_in(toolkit, json!({"resources": ["memo://1"]}));
        let host = world.serve_http(&[]);
        let (early, late) = (host.client(Era::Legacy), host.client(Era::Modern));
        let touch = || early.call_text("a__touch", json!({"uri": "memo://1"})) == "true";
        early.wait_for_tool("a__touch");
        early.listen(&["memo://1"]);
        late.listen(&["memo://1"]);

        early.result("resources/unsubscribe", json!({"uri": "memo://1"}));
        wait_until("an update", || touch() && !late.notifications(UPDATED).is_empty());
        assert_eq!(early.notifications(UPDATED).len(), 0);

        late.drop_streams();
        wait_until("the subscription to end", || !touch());
    }
}

#[test]
fn a_modern_client_hears_only_of_the_lists_that_it_listens_for() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Modern);
    client.begin("subscriptions/listen", json!({"notifications": {"promptsListChanged": true}}));
    client.wait_for_notification("notifications/subscriptions/acknowledged", 1);

    world.release("a", "2", json!({"tools": ["new"], "prompts": ["p"]}));
    client.wait_for_notification("notifications/prompts/list_changed", 1);
    client.wait_for_tool("a__new");
    assert_eq!(client.notifications(TOOLS_CHANGED).len(), 0);
}

#[test]
fn a_modern_client_gets_cache_hints_even_from_a_legacy_toolkit() {
    let world = World::with_a_in(Era::Legacy, json!({"resources": ["memo://1"]}));
    let client = world.serve_settled(Era::Modern);
    for (method, params) in
        [("tools/list", json!({})), ("resources/read", json!({"uri": "memo://1"}))]
    {
        let result = client.result(method, params);
        assert!(result["ttlMs"].is_u64() && result["cacheScope"].is_string(), "{result}");
        assert_eq!(result["resultType"], "complete");
    }
}

#[test]
fn a_task_is_followed_to_the_process_that_holds_it_across_a_reload() {
    let extension = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    for (era, tasks) in [
        (Era::Legacy, json!({"tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}})),
        (Era::Modern, extension),
    ] {
        let mut capabilities = tasks.clone();
        capabilities["tools"] = json!({});
        let world = World::new();
        world.release("a", "1", json!({"capabilities": capabilities}));
        world.scripted("b", json!({"capabilities": capabilities}));
        let client = world.serve_settled(era.with(tasks));
        let made = client.result("tools/call", json!({"name": "a__task", "task": {}}));
        let task = json!({"taskId": made.get("task").unwrap_or(&made)["taskId"]});

        world.release("a", "2", json!({"capabilities": capabilities}));
        world.kitbag(&["sync"]).ok();
        let old = world.starts("a")[0];
        holds_for(Duration::from_millis(500), "the task holds its process", || {
            process::is_alive(old)
        });
        let state = client.result("tasks/get", task.clone());
        assert_eq!((&state["statusMessage"], &state["taskId"]), (&json!("1"), &task["taskId"]));

        client.result("tasks/cancel", task);
        process::wait_for_end(old);
        assert_eq!(client.error("tasks/get", json!({"taskId": "unknown"}))["code"], -32602);
    }
}
