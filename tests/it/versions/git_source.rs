//! The packages and the data of a toolkit that comes from a folder of a git repository.

use super::*;
use crate::sharing::git_sources::Upstream;

for_each_language!(its_packages_are_locked_and_its_data_follows_it);

/// Publishes `a` in the folder `servers/a` of a repository, as `v1.0.0`.
fn upstream(scene: &Scene) -> Upstream<'_> {
    let upstream = Upstream::at(scene, scene.root.join("all"));
    scene.use_folder(&[("dep", "*")]);
    scene.copy_folder(&scene.toolkit("a"), &upstream.folder.join("servers/a"));
    fs::remove_dir_all(scene.toolkit("a")).unwrap();
    upstream.tag("v1.0.0");
    upstream
}

fn its_packages_are_locked_and_its_data_follows_it(language: Language) {
    let scene = Scene::new(language);
    let upstream = upstream(&scene);
    let note = |tool: &str, text: &str| {
        scene.kitbag(&["call", tool, &format!("note={text}")]).ok().stdout.trim().to_owned()
    };
    scene.kitbag(&["add", &upstream.source("v1.0.0:servers/a")]).ok();
    note("a__say", "a");
    scene.publish_dep("1.1.0", 20 * DAY);
    assert_eq!(says(&scene.teammate()), "own with 1.0.0");

    let server = upstream.folder.join("servers/a").join(scene.either("index.js", "server.py"));
    scene.write(server, scene.server("next", "say"));
    upstream.tag("v1.1.0");
    scene.kitbag(&["update"]).ok();
    fs::remove_dir_all(scene.home.join(".cache/kitbag")).unwrap();
    assert_eq!([says(&scene), note("a__say", "b")], ["next with 1.1.0", "ab"]);
    assert!(Path::new(scene.status("a")["data"].as_str().unwrap()).join("notes.txt").exists());
    scene.kitbag(&["rollback", "a", "--data"]).ok();
    assert_eq!([says(&scene), note("a__say", "c")], ["own with 1.0.0", "ac"]);

    scene.kitbag(&["remove", "a"]).ok();
    scene.kitbag(&["prune"]).ok();
    scene.kitbag(&["add", &upstream.source("v1.1.0:servers/a")]).ok();
    assert_eq!(note("a__say", "d"), "acd");
}

#[test]
#[ignore = "needs Linux with Landlock"]
fn it_installs_and_runs_in_a_sandbox() {
    for language in [Language::Node, Language::Python] {
        let scene = Scene::new(language);
        scene.kitbag(&["add", &upstream(&scene).source("v1.0.0:servers/a"), "--sandbox"]).ok();
        assert_eq!(says(&scene), "own with 1.0.0");
    }
}
