//! `kitbag prompts` and `kitbag resources`

use crate::support::*;

#[test]
fn prompts_and_resources_are_listed_and_got_with_and_without_a_host() {
    let arguments = json!([{"name": "topic", "required": true}, {"name": "tone"}]);
    let script = json!({
        "prompts": [{"name": "review", "description": "Reviews a topic.", "arguments": arguments}],
        "resources": ["memo://1"],
        "templates": ["memo://day/{day}"],
    });
    let world = World::with_a(script, json!({}));
    let blob = json!({"result": {"contents": [{"uri": "logo://1", "blob": "UE5H"}]}});
    let refusal = json!({"error": {"code": -32602, "message": "no topic"}});
    let on = json!({"resources/read": blob, "prompts/get": refusal});
    let prompts = json!([{"name": "plan", "arguments": arguments}]);
    world.scripted("b", json!({"resources": ["logo://1"], "prompts": prompts, "on": on}));

    for has_host in [false, true] {
        let _host = has_host.then(|| world.serve_settled(Era::Modern));
        assert_eq!(world.kitbag(&["resources", "memo://day/3"]).ok().stdout, "a:memo://day/3");
        assert_eq!(world.kitbag(&["resources", "logo://1"]).ok().stdout, "PNG");
        let read = world.kitbag(&["resources", "memo://1", "--json"]).ok().json();
        assert_eq!(read["contents"][0]["text"], "a:memo://1");
        assert_contains(world.kitbag(&["resources", "other://1"]).exits(1).stderr, "other://1");
        let listed = world.kitbag(&["resources", "--json"]).ok().json();
        assert_eq!(names(listed["resources"].as_array().unwrap()), ["memo://1", "logo://1"]);
        assert_eq!(listed["resourceTemplates"][0]["uriTemplate"], "memo://day/{day}");
        assert_contains(world.kitbag(&["resources"]).ok().stdout, "memo://day/{day}");

        assert_eq!(world.kitbag(&["prompts", "a__review", "topic=1=2"]).ok().stdout, "a:review\n");
        let sent = world.received("a", "prompts/get").pop().unwrap();
        assert_eq!(sent["params"]["arguments"], json!({"topic": "1=2"}));
        let listed = world.kitbag(&["prompts", "--json"]).ok().json();
        assert_eq!(listed["prompts"][0]["arguments"], arguments);
        assert_contains(world.kitbag(&["prompts"]).ok().stdout, "topic [tone]");
        assert_contains(world.kitbag(&["prompts", "a__reviw"]).exits(2).stderr, "a__review");
        assert_contains(world.kitbag(&["prompts", "b__plan"]).exits(2).stderr, "topic=VALUE");
        assert_contains(
            world.kitbag(&["prompts", "b__plan", "topic=x"]).exits(1).stderr,
            "no topic",
        );
        assert_contains(world.kitbag(&["prompts", "a__review", "x"]).exits(2).stderr, "KEY=VALUE");
    }
}
