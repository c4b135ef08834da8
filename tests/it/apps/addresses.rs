//! The `ui://` addresses of apps, above all those that two apps have.

use super::{PAGE, app, listed, showing_apps, tool};
use crate::support::*;

fn alias(toolkit: &str) -> String {
    format!("ui://kitbag/{toolkit}/widget/index.html")
}

#[test]
fn two_apps_with_one_address_each_get_their_own_in_either_order() {
    let ui =
        json!({"csp": {"resourceDomains": ["https://cdn.example.com"]}, "domain": "x.example"});
    for order in [["a", "b"], ["b", "a"]] {
        let world = World::new();
        let mut settings = json!({});
        for name in order {
            let mut script = app();
            script["tools"].as_array_mut().unwrap().push(json!("raw"));
            script["tools"][0]["_meta"]["openai/outputTemplate"] = json!(PAGE);
            script["resources"] = json!([{"uri": PAGE, "name": name, "_meta": {"ui": ui}}]);
            script["templates"] = json!([format!("ui://rows/{{{name}}}")]);
            settings["mcpServers"][name] = world.scripted_entry(name, script, json!({}));
        }
        world.settings(settings);
        let client = world.serve_settled(showing_apps(Era::Modern));

        for name in order {
            let own = alias(name);
            let meta = json!({"ui": {"resourceUri": own}, "ui/resourceUri": own, "openai/outputTemplate": own});
            assert_eq!(listed(&client.tools(), &format!("{name}__show"))["_meta"], meta);
            let resource = listed(&client.list("resources/list", "resources"), name);
            assert_eq!(resource, json!({"uri": own, "name": name, "_meta": {"ui": ui}}));
            let read = client.result("resources/read", json!({"uri": own}));
            assert_eq!(read["contents"], json!([{"uri": own, "text": format!("{name}:{PAGE}")}]));

            let templates = client.list("resources/templates/list", "resourceTemplates");
            let template = listed(&templates, &format!("ui://rows/{{{name}}}"));
            assert_eq!(template["uriTemplate"], format!("ui://kitbag/{name}/rows/{{{name}}}"));
            assert_eq!(
                client.read(&format!("ui://kitbag/{name}/rows/7")),
                format!("{name}:ui://rows/7")
            );

            let naming = |uri: &str| {
                let link = json!({"type": "resource_link", "uri": uri, "name": "page"});
                let embedded = json!({"type": "resource", "resource": {"uri": uri, "text": "<p>"}});
                json!({"content": [link, embedded], "_meta": {"ui": {"resourceUri": uri}}})
            };
            let result =
                client.call(&format!("{name}__raw"), json!({"result": naming(PAGE).to_string()}));
            assert_eq!(result["content"], naming(&own)["content"]);
            assert_eq!(result["_meta"]["ui"]["resourceUri"], own);
        }
        for uri in [PAGE, "ui://rows/7"] {
            assert_contains(client.error("resources/read", json!({"uri": uri})), "several apps");
        }
    }
}

#[test]
fn a_client_hears_when_a_second_app_moves_the_address_of_an_unlisted_page() {
    let script = json!({"tools": [tool("show", json!({"resourceUri": PAGE}))]});
    let world = World::with_a(script.clone(), json!({}));
    let client = world.serve_with(&["--hide", "b"], showing_apps(Era::Legacy));
    let address = || listed(&client.tools(), "a__show")["_meta"]["ui"]["resourceUri"].take();
    world.settle();
    assert_eq!(address(), PAGE);
    assert_eq!(client.read(&alias("a")), format!("a:{PAGE}"));

    let notices = client.notifications(TOOLS_CHANGED).len();
    world.scripted("b", script);
    world.kitbag(&["sync"]).ok();
    client.wait_for_notification(TOOLS_CHANGED, notices + 1);
    wait_until("the alias", || address() == alias("a"));
    // This client sees only one of the apps, so the plain address can mean no other.
    assert_eq!(client.read(PAGE), format!("a:{PAGE}"));
    assert_contains(client.error("resources/read", json!({"uri": alias("b")})), "not found");
}

#[test]
fn no_toolkit_can_take_the_address_of_anothers_page() {
    let world = World::new();
    world.scripted(
        "a",
        json!({"tools": ["link"], "resources": [alias("b")], "templates": ["ui://{any}"]}),
    );
    let client = world.serve_settled(showing_apps(Era::Legacy));
    client.call("a__link", json!({"uri": PAGE}));

    world.scripted("b", app());
    world.kitbag(&["sync"]).ok();
    client.wait_for_tool("b__show");
    for uri in [PAGE, &alias("b")] {
        assert_eq!(client.read(uri), format!("b:{PAGE}"));
    }
}
