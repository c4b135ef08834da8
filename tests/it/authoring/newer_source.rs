//! Source that has been edited under a running host.

use crate::support::*;

#[test]
fn call_and_status_say_that_the_source_is_newer_until_it_is_loaded() {
    let world = World::with_a(json!({}), json!({}));
    let entry = world.scripted_entry("script", json!({}), json!({}));
    world.settings(json!({"toolkits": {"script": entry}}));
    let client = world.serve_settled(Era::Legacy);
    let call = |name: &str| world.kitbag(&["call", &format!("{name}__whoami")]).ok();

    for name in ["a", "script"] {
        let warning =
            format!("source is newer than the version that runs; run `kitbag sync {name}`");
        assert_eq!(call(name).stderr, "");
        let edited = json!({"label": "edited", "tools": ["whoami", "fresh"]});
        if name == "a" {
            world.scripted(name, edited);
            assert_eq!(call("script").stderr, "");
        } else {
            world.scripted_entry(name, edited, json!({}));
        }

        let output = call(name);
        assert_eq!(output.json()["label"], name);
        assert_contains(output.stderr, &warning);
        assert_contains(
            world.kitbag(&["call", &format!("{name}__fresh")]).exits(2).stderr,
            &warning,
        );
        assert_contains(&world.status(name)["warnings"], &warning);
        assert_contains(client.call_text("kitbag__status", json!({})), &warning);

        world.kitbag(&["sync", name]).ok();
        assert_eq!(call(name).json()["label"], "edited");
        assert_lacks(world.kitbag(&["status"]).ok().all(), "newer");
    }
}
