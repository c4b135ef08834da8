//! Packages that an agent adds with `kitbag__add`.

use super::*;
use crate::agent::adding::{AwaitingApproval, builder};

for_each_language!(the_version_that_was_approved_is_added_and_locked);

fn the_version_that_was_approved_is_added_and_locked(language: Language) {
    let scene = Scene::new(language);
    let client = builder(&scene);
    let source = format!("{}:tool", scene.either("npm", "pypi"));
    let asked = AwaitingApproval::begin(&client, json!({"source": source, "name": "a"}));
    assert_contains(asked.message(), "tool@1.0.0");
    scene.publish_tool("2.0.0", 50 * DAY, "say");

    assert_eq!(asked.answer(true)["structuredContent"]["tools"], json!(["a__say"]));
    assert_eq!(client.call_text("a__say", json!({})), "1.0.0 with 1.0.0");
    scene.kitbag(&["sync", "--locked"]).ok();

    let again = client.call_failure("kitbag__add", json!({"source": source, "name": "b"}));
    assert_contains(again, "`a` has this server already");
}

#[test]
fn no_package_is_built_before_its_approval() {
    let scene = Scene::new(Language::Python);
    let witness = scene.root.join("built");
    scene.amend("hook", format!("open({witness:?}, 'w').close()"));
    let refusal = builder(&scene).call_failure("kitbag__add", json!({"source": "pypi:tool"}));
    assert_contains(refusal, "no wheel");
    assert!(!witness.exists());

    scene.kitbag(&["add", "pypi:tool", "--no-check"]).ok();
    assert!(witness.exists());
}
