//! A lock in a clone whose line ends git has turned into CRLF.

use super::*;

for_each_language!(a_lock_holds_after_a_checkout_with_crlf);

fn a_lock_holds_after_a_checkout_with_crlf(language: Language) {
    let scene = Scene::new(language);
    scene.publish("other", "1.0.0", 90 * DAY, "");
    scene.use_folder(&[("dep", "*")]);
    scene.write(SETTINGS, "{\n  \"toolkits\": {}\n}\n");
    scene.kitbag(&["lock"]).ok();
    let lock = scene.read(LOCK);
    scene.commit(&scene.project, DAY);
    scene.publish_dep("1.1.0", 50 * DAY);

    let mut teammate = World::without_harness();
    use_index(&mut teammate, &scene.port);
    let mut git = teammate.program("git");
    git.args(["clone", "--config", "core.autocrlf=true"]).arg(&scene.project).arg(".").run().ok();
    assert_eq!(teammate.read(LOCK), lock.replace('\n', "\r\n"));
    teammate.kitbag(&["lock", "--check"]).ok();
    teammate.kitbag(&["sync", "--locked"]).ok();
    assert_eq!(says(&teammate), "own with 1.0.0");
    assert_eq!(teammate.kitbag(&["lock", "--json"]).ok().json()["unchanged"], json!(["a"]));

    teammate.kitbag(&["update", "a"]).ok();
    teammate.kitbag(&["disable", "a"]).ok();
    assert_contains(teammate.read(LOCK), "1.1.0");
    for file in [LOCK, SETTINGS] {
        assert_lacks(teammate.read(file).replace("\r\n", ""), "\n");
    }
}
