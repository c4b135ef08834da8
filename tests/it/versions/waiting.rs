//! `kitbag.minimumReleaseAge`, which holds with no setting.

use std::os::unix::fs::PermissionsExt;

use super::*;

for_each_language!(
    add_lock_and_first_installs_pass_over_young_releases,
    a_pin_a_lone_release_and_an_undated_index_are_exempt,
    no_release_is_chosen_that_is_older_than_one_that_has_run,
    what_an_imported_client_has_run_counts_too,
    no_withdrawn_release_is_chosen_for_a_young_one,
    the_user_s_own_longer_wait_counts,
);

const MINUTES: Duration = Duration::from_secs(15 * 60);

impl Scene {
    /// `dep` and `tool` have a version 1.1.0 that is 15 minutes old.
    fn with_young_releases(language: Language) -> Self {
        let scene = Self::new(language);
        scene.publish_dep("1.1.0", MINUTES);
        scene.publish_tool("1.1.0", MINUTES, "say");
        scene
    }

    /// Another person's machine, where toolkit `a` has this entry.
    fn elsewhere(&self, entry: Value) -> World {
        let mut world = World::new();
        use_index(&mut world, &self.port);
        world.settings(json!({"toolkits": {"a": entry}}));
        world
    }
}

fn add_lock_and_first_installs_pass_over_young_releases(language: Language) {
    let scene = Scene::new(language);
    let ran = scene.root.join("ran");
    let hook = format!("open({ran:?}, 'w').close()\n");
    scene.publish_dep("1.1.0", MINUTES);
    scene.amend("hook", hook.clone());
    scene.publish_tool("1.1.0", MINUTES, "say");
    scene.amend("hook", hook);

    let first = scene.elsewhere(scene.entry("tool"));
    assert_eq!(says(&first), "1.0.0 with 1.0.0");
    assert_contains(first.kitbag(&["logs", "a"]).ok().stdout, "passed over dep 1.1.0, tool 1.1.0");

    scene.use_folder(&[("dep", "*")]);
    assert_eq!(says(&scene.teammate()), "own with 1.0.0");
    let warning = scene.kitbag(&["lock"]).ok().stderr;
    assert_contains(&warning, "passed over dep 1.1.0");
    assert_contains(warning, "younger than 3 days");
    scene.kitbag(&["remove", "a", "--yes"]).ok();

    assert_contains(scene.add("tool").ok().stderr, "passed over tool 1.1.0");
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    assert!(!ran.exists(), "a young release's code has run");

    let options = json!({"minimumReleaseAge": 0});
    let impatient = scene.elsewhere(json!({}));
    impatient.settings(json!({"kitbag": options, "toolkits": {"a": scene.entry("tool")}}));
    assert_eq!(says(&impatient), "1.1.0 with 1.1.0");
}

fn a_pin_a_lone_release_and_an_undated_index_are_exempt(language: Language) {
    let scene = Scene::with_young_releases(language);
    assert_eq!(says(&scene.elsewhere(scene.entry("tool@1.1.0"))), "1.1.0 with 1.0.0");

    scene.change_index(|state| state["bare"] = true.into());
    assert_eq!(says(&scene.elsewhere(scene.entry("tool"))), "1.1.0 with 1.1.0");

    scene.change_index(|state| {
        state["bare"] = false.into();
        state["releases"].as_array_mut().unwrap().remove(1);
    });
    assert_eq!(says(&scene.elsewhere(scene.entry("tool"))), "1.1.0 with 1.0.0");
    scene.add("tool").ok();
    assert_eq!(says(&scene), "1.1.0 with 1.0.0");
}

fn no_release_is_chosen_that_is_older_than_one_that_has_run(language: Language) {
    let scene = Scene::with_young_releases(language);
    let options = json!({"minimumReleaseAge": 0});
    scene.settings(json!({"kitbag": options, "toolkits": {"a": scene.entry("tool")}}));
    assert_eq!(says(&scene), "1.1.0 with 1.1.0");
    fs::remove_dir_all(scene.home.join(".local/state/kitbag/toolkits")).unwrap();
    scene.publish_dep("1.2.0", MINUTES);
    scene.publish_tool("1.2.0", MINUTES, "say");

    let in_project = |name: &str, args: &[&str]| {
        fs::create_dir_all(scene.root.join(name).join(".ciri")).unwrap();
        scene.bare(&["--project"]).arg(scene.root.join(name)).args(args).run().ok().stdout
    };
    in_project("second", &["add", "a", scene.either("npm:tool", "pypi:tool")]);
    assert_eq!(in_project("second", &["call", "a__say"]).trim(), "1.1.0 with 1.1.0");

    // The release that has run is gone, and the one before it would be a step back.
    scene.change_index(|state| drop(state["releases"].as_array_mut().unwrap().remove(2)));
    for cache in ["npm_config_cache", "UV_CACHE_DIR"] {
        _ = fs::remove_dir_all(scene.home.join(cache));
    }
    let settings = json!({"toolkits": {"a": scene.entry("tool")}});
    scene.write(scene.root.join("third").join(SETTINGS), settings.to_string());
    assert_eq!(in_project("third", &["call", "a__say"]).trim(), "1.1.0 with 1.2.0");
}

fn what_an_imported_client_has_run_counts_too(language: Language) {
    let scene = Scene::with_young_releases(language);
    let (runner, args) = scene.either(("npx", &["-y", "tool"][..]), ("uvx", &["tool"]));
    scene.program(runner).args(args).run().ok();
    let servers = json!({"mcpServers": {"a": {"command": runner, "args": args}}});
    scene.write(".cursor/mcp.json", servers.to_string());
    scene.kitbag(&["import", "cursor"]).ok();

    scene.publish_tool("1.2.0", MINUTES, "say");
    assert_eq!(says(&scene), "1.1.0 with 1.1.0");
}

fn no_withdrawn_release_is_chosen_for_a_young_one(language: Language) {
    let scene = Scene::with_young_releases(language);
    scene.change_index(|state| {
        state["releases"][0]["withdrawn"] = true.into();
        state["releases"][1]["withdrawn"] = true.into();
    });
    assert_eq!(says(&scene.elsewhere(scene.entry("tool"))), "1.1.0 with 1.1.0");
    scene.add("tool").ok();
    assert_eq!(says(&scene), "1.1.0 with 1.1.0");
}

fn the_user_s_own_longer_wait_counts(language: Language) {
    let mut scene = Scene::new(language);
    scene.publish_dep("1.1.0", 5 * DAY);
    scene.publish_tool("1.1.0", 5 * DAY, "say");
    let date = humantime::format_rfc3339_seconds(SystemTime::now() - 7 * DAY).to_string();
    let (name, value) =
        scene.either(("npm_config_min_release_age", "7"), ("UV_EXCLUDE_NEWER", &date));
    let mut first = scene.elsewhere(scene.entry("tool"));
    first.set_env(name, value);
    assert_eq!(says(&first), "1.0.0 with 1.0.0");

    match language {
        Language::Node => drop(scene.write(scene.home.join(".npmrc"), "min-release-age=7\n")),
        Language::Python => scene.world.set_env(name, value),
    }
    scene.add("tool").ok();
    assert_eq!(scene.kitbag(&["update", "--json"]).ok().json()["unchanged"], json!(["a"]));
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    if language == Language::Node {
        scene.kitbag(&["update", "a@1.1.0"]).ok();
        assert_eq!(says(&scene), "1.1.0 with 1.0.0");
    }
}

#[test]
fn a_young_wheel_of_an_old_release_is_passed_over() {
    let scene = Scene::new(Language::Python);
    let time = humantime::format_rfc3339_seconds(SystemTime::now() - MINUTES).to_string();
    scene.change_index(|state| {
        let mut wheel = state["releases"][0].clone();
        wheel["build"] = 1.into();
        wheel["time"] = time.into();
        wheel["source"] = scene.dep_source("a young wheel").into();
        state["releases"].as_array_mut().unwrap().push(wheel);
    });
    assert_eq!(says(&scene.elsewhere(scene.entry("tool"))), "1.0.0 with 1.0.0");

    // The pin of a young release makes kitbag judge each package by itself.
    scene.publish_tool("1.1.0", MINUTES, "say");
    scene.add("tool@1.1.0").ok();
    assert_eq!(says(&scene), "1.1.0 with 1.0.0");
}

#[test]
fn a_folder_that_takes_a_package_from_its_own_index_waits_too() {
    let scene = Scene::with_young_releases(Language::Python);
    scene.write(scene.toolkit("a").join("server.py"), scene.server("own", "say"));
    let manifest = format!(
        "[project]\nname = 'a'\nversion = '1'\ndependencies = ['dep']\n\
         [tool.uv.sources]\ndep = {{ index = 'own' }}\n\
         [[tool.uv.index]]\nname = 'own'\nurl = 'http://127.0.0.1:{}/simple/'\nexplicit = true\n",
        scene.port
    );
    scene.write(scene.toolkit("a").join("pyproject.toml"), manifest);
    assert_eq!(says(&scene), "own with 1.0.0");
}

#[test]
fn a_young_package_with_no_older_release_is_exempt_under_an_alias_and_in_two_versions() {
    let scene = Scene::new(Language::Node);
    scene.publish("real", "1.0.0", MINUTES, &scene.dep_source("real 1"));
    scene.use_folder(&[("dep", "npm:real@^1.0.0")]);
    assert_eq!(says(&scene), "own with real 1");

    scene.publish("real", "2.0.0", MINUTES, &scene.dep_source("real 2"));
    scene.publish("dep", "2.0.0", 10 * DAY, "module.exports = require('real');");
    scene.amend("ranges", json!({"real": "1.0.0"}));
    scene.use_folder(&[("dep", "2.0.0"), ("real", "2.0.0")]);
    assert_eq!(says(&scene.teammate()), "own with real 1");
}

#[test]
fn add_waits_where_npm_gives_every_answer_as_a_list() {
    let mut scene = Scene::with_young_releases(Language::Node);
    let path = scene.env[OsStr::new("PATH")].to_str().unwrap().to_owned();
    // npm 12 does so, but needs a newer Node than the tests do.
    let script = format!(
        "#!/bin/sh\nPATH='{path}'\n[ \"$1\" = view ] || exec npm \"$@\"\n\
         npm \"$@\" | node -p 'JSON.stringify([JSON.parse(fs.readFileSync(0))].flat())'\n"
    );
    let npm = scene.write(scene.root.join("bin/npm"), script);
    fs::set_permissions(npm, fs::Permissions::from_mode(0o755)).unwrap();
    let bin = scene.root.join("bin");
    scene.world.set_env("PATH", format!("{}:{path}", bin.display()));
    assert_contains(scene.add("tool").ok().stderr, "passed over tool 1.1.0");
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
}
