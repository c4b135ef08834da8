//! `kitbag rename`, for a toolkit that runs from a checkout.

use super::*;

#[test]
fn a_renamed_toolkit_stays_at_its_locked_commit() {
    let world = World::new();
    let upstream = Upstream::scripted(&world, json!({}));
    world.settings(json!({"toolkits": {"a": {"source": upstream.source("main")}}}));
    world.kitbag(&["sync"]).ok();
    world.kitbag(&["lock"]).ok();
    let lock = world.read(LOCK);
    upstream.publish("v2.0.0", "two", json!({}));

    world.kitbag(&["rename", "a", "b"]).ok();
    assert_eq!(world.read(LOCK), lock.replace("[toolkits.a.", "[toolkits.b."));
    assert_eq!(world.kitbag(&["call", "b__whoami"]).ok().json()["label"], "one");
}
