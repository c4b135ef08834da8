//! `kitbag allow`, `kitbag ask` and `kitbag deny`.

use super::*;
use crate::clients::importing::read_json;

#[test]
fn each_command_writes_its_rule_where_it_wins() {
    let script = json!({"tools": ["read", "drop_a", "drop_b", "create", "get.key"]});
    let world = World::with_a(script.clone(), json!({"tools": {"read": {"description": "Ours."}}}));
    let core = json!({"toolkits": {"b": world.scripted_entry("b", script, json!({}))}});
    let core = world.write(world.core.join("settings.json"), core.to_string());
    let file = world.write(
        ".ciri/settings.json",
        "{\n  \"toolkits\": {\n    \"a\": {\n      \"tools\": {\n        \"*\": {\"policy\": \"allow\"}, // why\n        \
         \"create\": {\"name\": \"make\"}\n      }\n    }\n  }\n}\n",
    );
    let client = world.serve_settled(Era::Legacy);
    let of_a = || {
        client
            .tool_names()
            .into_iter()
            .filter_map(|it| Some(format!("{:.7}", it.strip_prefix("a__")?)))
            .collect::<Vec<_>>()
    };

    let report = world.kitbag(&["deny", "*__drop_*", "--json"]).ok().json();
    assert_eq!(
        names(report["tools"].as_array().unwrap()),
        ["b__drop_a", "b__drop_b", "a__drop_a", "a__drop_b"]
    );
    assert_eq!(
        read_json(&world, &core)["toolkits"]["b"]["tools"],
        json!({"drop_*": {"policy": "deny"}})
    );
    assert_eq!(of_a(), ["read", "make", "get_key"]);
    assert_eq!(world.kitbag(&["deny", "*__drop_*", "--json"]).ok().json()["changed"], false);
    assert_contains(
        world.kitbag(&["allow", "a__drop_b"]).ok().stdout,
        "a__drop_b: allow (was deny)",
    );
    world.kitbag(&["deny", "a__make"]).ok();
    world.kitbag(&["deny", "a__get_key_*", "--local"]).ok();
    assert_eq!(of_a(), ["read", "drop_b"]);
    assert_contains(world.read(".ciri/.gitignore"), "settings.local.json");

    // The local file decides this tool now, so the change goes there.
    world.kitbag(&["allow", "a__get_key_*"]).ok();
    world.kitbag(&["ask", "a__make"]).ok();
    assert_eq!(of_a(), ["read", "drop_b", "make", "get_key"]);
    assert_contains(world.read(&file), "\"*\": {\"policy\": \"allow\"}, // why\n");
    assert_eq!(world.starts("a").len(), 1);

    // A renamed tool is not caught by a glob that only its own name matches.
    world.kitbag(&["deny", "*rea*"]).ok();
    assert_eq!(of_a(), ["drop_b", "make", "get_key"]);
    assert_eq!(read_json(&world, &core)["toolkits"]["b"]["tools"]["*rea*"]["policy"], "deny");

    let before = world.read(&file);
    assert_contains(world.kitbag(&["deny", "a__raed"]).exits(2).stderr, "did you mean `a__read`?");
    assert_contains(
        world.kitbag(&["deny", "a__read", "--global"]).exits(2).stderr,
        "leave --global out",
    );
    assert_eq!(world.read(&file), before);
}

#[test]
fn a_held_tool_can_be_denied_before_it_is_accepted() {
    let world = World::new();
    let entry =
        |tools| world.scripted_entry("a", json!({"tools": tools}), json!({"onChange": "hold"}));
    world.settings(json!({"toolkits": {"a": entry(json!(["read"]))}}));
    world.kitbag(&["sync"]).ok();
    entry(json!(["read", "drop"]));
    world.kitbag(&["sync"]).ok();
    assert_contains(world.kitbag(&["call", "a__drop"]).exits(1).stdout, "is held");
    world.kitbag(&["deny", "a__drop"]).ok();
    assert_contains(world.kitbag(&["call", "a__drop"]).exits(1).stdout, "says `deny`");
}
