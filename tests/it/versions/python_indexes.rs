//! Python indexes and releases of uv as people have them.

use super::*;

#[test]
fn an_index_that_lacks_what_only_windows_needs_is_locked_from() {
    let scene = Scene::new(Language::Python);
    scene.publish("old", "1.0.0", 100 * DAY, "");
    let needs = |absent: &str| {
        json!({
            "dep": "1.0.0",
            "absent": format!("1.0 ; {absent}"),
            "old": "2.0 ; platform_system == 'Windows'",
        })
    };
    scene.change_index(|state| state["releases"][1]["needs"] = needs("sys_platform == 'win32'"));
    scene.use_package("tool");
    assert_contains(scene.kitbag(&["lock"]).ok().stderr, "absent");
    assert_lacks(scene.read(LOCK), "absent");
    let teammate = scene.teammate();
    teammate.kitbag(&["sync", "--locked"]).ok();
    assert_eq!(says(&teammate), "1.0.0 with 1.0.0");

    // What this machine needs too is never left out.
    scene.publish_tool("2.0.0", 50 * DAY, "say");
    scene.amend("needs", needs("sys_platform != 'win32'"));
    let error = scene.kitbag(&["update", "a@2.0.0"]).exits(1).stderr;
    assert_contains(error, "No solution found");

    scene.settings(json!({}));
    scene.use_folder(&[("dep", "*")]);
    scene.write(scene.toolkit("a").join("requirements.txt"), "dep\nabsent ; os_name == 'nt'\n");
    scene.kitbag(&["lock"]).ok();
    assert_eq!(says(&scene), "own with 1.0.0");
}

#[test]
fn a_uv_that_is_too_old_to_lock_is_named_and_still_installs() {
    let mut scene = Scene::new(Language::Python);
    scene.world.use_tool("uv-too-old");
    scene.use_package("tool@1.0.0");
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    for command in ["lock", "outdated", "update"] {
        assert_contains(scene.kitbag(&[command]).exits(1).stderr, "needs uv 0.6.15 or later");
    }
}

#[test]
fn status_and_outdated_warn_of_a_locked_release_that_was_yanked_until_it_is_replaced() {
    const WARNING: &str = "kitbag.lock has dep 1.0.0, which the index has yanked";
    let warnings = |world: &World| world.status("a")["warnings"].to_string();
    let scene = Scene::new(Language::Python);
    scene.add("tool").ok();
    assert_lacks(scene.kitbag(&["outdated"]).ok().stderr, "yanked");
    scene.change_index(|state| state["releases"][0]["withdrawn"] = true.into());
    scene.publish_dep("1.1.0", 50 * DAY);

    let teammate = scene.teammate();
    assert_eq!(says(&teammate), "1.0.0 with 1.0.0");
    assert_contains(warnings(&teammate), WARNING);

    let _host = scene.serve_settled(Era::Legacy);
    assert_contains(scene.kitbag(&["outdated"]).ok().stderr, WARNING);
    assert_contains(warnings(&scene), WARNING);
    scene.kitbag(&["update"]).ok();
    wait_until("the warning to go", || !warnings(&scene).contains("yanked"));
}
