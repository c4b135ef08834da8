//! `lock` and `sync --locked`, and what a lock does for a host.

use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;

use super::*;

for_each_language!(
    a_teammate_gets_a_package_s_tree_and_refuses_a_swapped_file,
    a_folder_s_lock_holds_and_goes_stale,
    a_git_dependency_stays_at_its_commit,
    a_faulty_lock_stops_nothing_that_runs,
    an_index_with_no_dates_or_hashes_gets_one_warning,
);

fn a_teammate_gets_a_package_s_tree_and_refuses_a_swapped_file(language: Language) {
    let scene = Scene::new(language);
    scene.use_package("tool");
    assert_contains(scene.kitbag(&["sync", "--locked"]).exits(1).stderr, "`a` is not in");
    assert_contains(scene.kitbag(&["doctor"]).all(), "kitbag lock a");
    assert_eq!(scene.kitbag(&["lock", "--json"]).ok().json()["locked"], json!(["a"]));
    let lock = scene.read(LOCK);
    for of_this_machine in ["127.0.0.1", scene.root.to_str().unwrap()] {
        assert_lacks(&lock, of_this_machine);
    }

    scene.publish_dep("1.1.0", 50 * DAY);
    scene.publish_tool("1.1.0", 50 * DAY, "say");
    let teammate = scene.teammate();
    teammate.kitbag(&["sync", "--locked"]).ok();
    assert_eq!(says(&teammate), "1.0.0 with 1.0.0");
    assert_eq!(teammate.kitbag(&["lock", "--json"]).ok().json()["unchanged"], json!(["a"]));
    assert_eq!(teammate.read(LOCK), lock);

    scene.publish("dep", "1.0.0", 101 * DAY, &scene.dep_source("swapped"));
    let victim = scene.teammate();
    for entry in ["tool", "tool@1.1.0"] {
        victim.settings(json!({"toolkits": {"a": scene.entry(entry)}}));
        let error = victim.kitbag(&["sync"]).exits(1).stderr;
        for part in ["toolkit `a`", "the file of dep 1.0.0", "restore it from git"] {
            assert_contains(&error, part);
        }
    }
    assert_contains(victim.kitbag(&["lock"]).exits(1).stderr, "the file of dep 1.0.0");

    scene.index.signal(Signal::SIGKILL);
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    assert_eq!(installs(&scene).len(), 1);
}

fn a_folder_s_lock_holds_and_goes_stale(language: Language) {
    let scene = Scene::new(language);
    scene.publish("other", "1.0.0", 90 * DAY, "");
    scene.use_folder(&[("dep", "*")]);
    assert_eq!(says(&scene), "own with 1.0.0");
    scene.publish_dep("1.1.0", 50 * DAY);
    scene.kitbag(&["lock"]).ok();
    assert_eq!(says(&scene.teammate()), "own with 1.0.0");

    scene.use_folder(&[("dep", "*"), ("other", "*")]);
    assert_contains(scene.kitbag(&["sync", "--locked"]).exits(1).stderr, "stale for `a`");
    let (teammate, lock) = (scene.teammate(), scene.read(LOCK));
    assert_eq!(says(&teammate), "own with 1.0.0");
    assert_contains(&teammate.status("a")["warnings"], "stale");
    assert_eq!(teammate.read(LOCK), lock);
    scene.kitbag(&["lock", "a"]).ok();
    assert_contains(scene.read(LOCK), "other");
    assert_eq!(scene.status("a")["warnings"], json!([]));

    scene.publish("dep", "1.0.0", 101 * DAY, &scene.dep_source("swapped"));
    assert_contains(scene.teammate().kitbag(&["sync"]).exits(1).stderr, "the file of dep 1.0.0");
    scene.index.signal(Signal::SIGKILL);
    assert_eq!(says(&scene), "own with 1.0.0");
}

fn a_git_dependency_stays_at_its_commit(language: Language) {
    let scene = Scene::new(language);
    let repository = scene.root.join("dep");
    let commit = |version| {
        let project = "[project]\nname = 'dep'\nversion = '1'\n\
            [build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
        let (manifest, content, code) = scene.either(
            ("package.json", r#"{"name": "dep", "version": "1.0.0"}"#, "index.js"),
            ("pyproject.toml", project, "dep.py"),
        );
        scene.write(repository.join(manifest), content);
        scene.write(repository.join("backend.py"), include_str!("../../fixtures/backend.py"));
        scene.write(repository.join(code), scene.dep_source(version));
        scene.commit(&repository, HOUR);
    };
    commit("first");
    let address = format!("git+file://{}{}main", repository.display(), scene.either('#', '@'));
    scene.use_folder(&[("dep", &address)]);
    scene.kitbag(&["lock"]).ok();
    assert_lacks(scene.read(LOCK), scene.root.to_str().unwrap());
    commit("second");
    assert_eq!(says(&scene.teammate()), "own with first");

    scene.publish("other", "1.0.0", 90 * DAY, "");
    scene.use_folder(&[("dep", &address), ("other", "*")]);
    scene.kitbag(&["lock"]).ok();
    assert_eq!(says(&scene), "own with first");
    scene.kitbag(&["update"]).ok();
    assert_eq!(says(&scene), "own with second");
}

fn a_faulty_lock_stops_nothing_that_runs(language: Language) {
    let scene = Scene::new(language);
    scene.add("tool").ok();
    let (client, lock) = (scene.serve_settled(Era::Legacy), scene.read(LOCK));
    let say = || client.call_text("a__say", json!({}));
    say();
    let line = lock.lines().find(|line| line.contains("dep") && line.contains("sha")).unwrap();
    let (_, hash) = line.split_once(scene.either("sha512-", "sha256:")).unwrap();
    for (faulty, parts) in [
        (
            lock.replace(line, &format!("<<<<<<< HEAD\n{line}\n=======\n{line}\n>>>>>>> theirs")),
            ["merge conflict", "at dep", "git checkout"],
        ),
        (
            lock.replace("version = 1\n", "version = 99\n"),
            ["newer kitbag", "kitbag.lock", "upgrade"],
        ),
        (lock.replace(&hash[..8], "00000000"), ["the file of dep 1.0.0", "hash", "restore"]),
    ] {
        scene.write(LOCK, &faulty);
        let error = scene.kitbag(&["sync"]).exits(1).stderr;
        parts.iter().chain(&["toolkit `a`"]).for_each(|part| assert_contains(&error, part));
        assert_eq!(say(), "1.0.0 with 1.0.0");
        scene.teammate().kitbag(&["sync", "--locked"]).exits(1);
        assert_eq!(scene.read(LOCK), faulty);
    }
}

fn an_index_with_no_dates_or_hashes_gets_one_warning(language: Language) {
    let scene = Scene::new(language);
    scene.change_index(|state| state["bare"] = true.into());
    let added = scene.add("tool").ok().stderr;
    scene.publish_tool("1.1.0", HOUR, "say");
    for warnings in [added, scene.kitbag(&["update"]).ok().stderr] {
        assert_eq!(warnings.matches("warning").count(), 1, "{warnings}");
        assert_contains(warnings, "no release dates");
    }
    assert_eq!(says(&scene.teammate()), "1.1.0 with 1.0.0");
}

#[test]
fn without_uv_pip_installs_from_the_same_lock() {
    let scene = Scene::new(Language::Python);
    scene.add("tool").ok();
    scene.publish_dep("1.1.0", 50 * DAY);
    let without_uv = || {
        let (mut world, bin) = (scene.teammate(), scene.root.join("bin"));
        if fs::create_dir(&bin).is_ok() {
            symlink(tools::python(), bin.join("python3")).unwrap();
        }
        world.set_env("PATH", bin);
        world
    };
    assert_eq!(says(&without_uv()), "1.0.0 with 1.0.0");
    scene.publish("dep", "1.0.0", 101 * DAY, &scene.dep_source("swapped"));
    assert_contains(without_uv().kitbag(&["sync"]).exits(1).stderr, "the file of dep 1.0.0");
}

#[test]
fn a_swapped_file_of_an_optional_package_is_refused_too() {
    let scene = Scene::new(Language::Node);
    scene.use_folder(&[]);
    let manifest = json!({"optionalDependencies": {"dep": "*"}});
    scene.write(scene.toolkit("a").join("package.json"), manifest.to_string());
    scene.kitbag(&["lock"]).ok();

    scene.publish("dep", "1.0.0", 101 * DAY, &scene.dep_source("swapped"));
    assert_contains(scene.teammate().kitbag(&["sync"]).exits(1).stderr, "the file of dep 1.0.0");
}

#[test]
fn each_toolkit_has_its_own_lines_and_a_core_toolkit_may_not_shadow_it() {
    let scene = Scene::new(Language::Python);
    scene.add("tool").ok();
    let lock = scene.read(LOCK);
    scene.kitbag(&["add", "b", "pypi:tool", "--no-check"]).ok();
    assert!(scene.read(LOCK).starts_with(&lock) && scene.read(LOCK) != lock);
    scene.kitbag(&["remove", "b"]).ok();
    assert_eq!(scene.read(LOCK), lock);

    scene.kitbag(&["add", "a", "--global", "--no-check", "--", "true"]).ok();
    let report = scene.kitbag(&["sync", "--locked", "--json"]).exits(1).json();
    assert_contains(&report["failed"][0]["error"], "a core toolkit shadows the locked `a`");
    scene.settings(json!({}));
    assert_contains(scene.kitbag(&["sync", "--locked"]).exits(1).stderr, "no `a` any more");
    assert_eq!(scene.kitbag(&["lock", "--json"]).ok().json()["removed"], json!(["a"]));
}

#[test]
fn a_lone_settings_file_is_locked_in_the_state_folder() {
    let scene = Scene::new(Language::Python);
    scene.write("mcp.json", json!({"mcpServers": {"a": scene.entry("tool")}}).to_string());
    let kitbag = |args: &[&str]| scene.bare(&["--config", "mcp.json"]).args(args).run().ok();
    let path = kitbag(&["lock", "--json"]).json()["lock"].take();
    assert!(Path::new(path.as_str().unwrap()).starts_with(scene.home.join(".local/state/kitbag")));
    kitbag(&["sync", "--locked"]);
    assert_eq!(scene.files().len(), 1);
}
