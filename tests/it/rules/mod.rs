//! An entry's `tools`: policies, rules on arguments, overrides, approvals, and their commands.

mod approvals;
mod arguments;
mod commands;
mod policies;
mod project_and_core;
mod scale;
mod waiting;

use crate::support::*;

/// A world whose settings have the scripted toolkit `a`, with these rules.
fn with_rules(script: Value, rules: Value) -> World {
    let world = World::with_a(script, json!({}));
    set_rules(&world, rules);
    world
}

fn set_rules(world: &World, rules: Value) {
    world.settings(json!({"toolkits": {"a": {"tools": rules}}}));
}

/// The parameters of every call that reached `a`.
fn ran(world: &World) -> Vec<Value> {
    world.received("a", "tools/call").iter().map(|call| call["params"].clone()).collect()
}

/// The result of a legacy client's call whose parameters are spelled just so.
fn call_raw(client: &Client, params: &str) -> Value {
    let id = client.compose("tools/call", json!({}))["id"].take();
    client.send_raw(format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#
    ));
    client.response(&id)["result"].take()
}

#[track_caller]
fn assert_refused(result: &Value, why: &str) {
    assert_eq!(result["isError"], true, "{result}");
    assert_contains(text(result), "kitbag refused");
    assert_contains(text(result), why);
}
