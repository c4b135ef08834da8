//! A description whose addresses stand under its paths and operations.

use crate::support::*;

#[test]
fn each_operation_goes_to_its_own_address_and_moves_with_the_main_one() {
    let world = World::new();
    let [main, other] = [(); 2].map(|()| {
        CannedServer::new(|_| (200, "content-type: application/json\r\n".into(), b"{}".to_vec()))
    });
    let get =
        |name: &str| json!({"operationId": name, "responses": {"200": {"description": "ok"}}});
    let servers = |url: String| json!([{"url": url, "variables": {"v": {"default": "v2"}}}]);
    let mut own = get("own");
    own["servers"] = servers(format!("{}/far", other.url));
    let paths = json!({
        "/a": {"servers": servers(format!("{}/v1", main.url)), "get": get("first")},
        "/b": {"servers": servers(format!("{}/{{v}}", main.url)), "get": get("second"), "put": own},
    });
    let description =
        json!({"openapi": "3.1.0", "info": {"title": "A", "version": "1"}, "paths": paths});
    world.write("api.json", description.to_string());
    let made = world.kitbag(&["new", "api", "--openapi", "api.json"]).ok();
    assert_lacks(made.stderr, "no whole address");

    let client = world.serve_settled(Era::Legacy);
    for tool in ["api__first", "api__second", "api__own"] {
        client.call_text(tool, json!({}));
    }
    assert_contains(main.seen(), "GET /v1/a ");
    assert_contains(main.seen(), "GET /v2/b ");
    assert_contains(other.seen(), "PUT /far/b ");

    world.write(world.toolkit("api").join(".env"), format!("API_URL={}/v1\n", other.url));
    world.kitbag(&["sync", "api"]).ok();
    client.call_text("api__second", json!({}));
    assert_contains(other.seen(), "GET /v2/b ");
}
