//! npm 12, which runs no install script and fetches no git package until the user allows it, and
//! which reads no `npm-shrinkwrap.json`.

use super::*;

const ALLOW_ALL: &str = "npm_config_dangerously_allow_all_scripts";
const HOOK: &str = "dep@1.0.0 (postinstall: python3 hook.py)";

fn use_npm_12(world: &mut World) {
    world.use_tool("npm-12");
    world.env.remove(OsStr::new(ALLOW_ALL));
    world.env.remove(OsStr::new("npm_config_allow_git"));
}

impl Scene {
    fn with_npm_12() -> Self {
        let mut scene = Self::new(Language::Node);
        use_npm_12(&mut scene.world);
        scene
    }

    /// `dep` cannot be imported until its install script has run.
    fn with_needed_script() -> Self {
        let scene = Self::with_npm_12();
        scene.publish("dep", "1.0.0", 101 * DAY, "module.exports = require('native');");
        let hook = format!(
            "import os\nos.mkdir('node_modules')\nopen('node_modules/native.js', 'w').write({:?})\n",
            scene.dep_source("built")
        );
        scene.change_index(|state| state["releases"][0]["hook"] = hook.into());
        scene
    }

    fn teammate_with_npm_12(&self) -> World {
        let mut world = self.teammate();
        use_npm_12(&mut world);
        world
    }
}

#[test]
#[ignore = "needs Node 22, or micromamba to fetch it"]
fn a_package_s_skipped_script_is_named_and_runs_once_it_is_allowed_locked_too() {
    let scene = Scene::with_needed_script();
    let npmrc = scene.write(scene.home.join(".npmrc"), "allow-scripts=other,dep@0.9.0\n");
    scene.use_package("tool");
    let client = scene.serve(Era::Legacy);
    let error = scene.wait_for_error("a", HOOK)["error"].to_string();
    assert_contains(
        &error,
        &format!("put `allow-scripts=dep@0.9.0,other,dep` in {}", npmrc.display()),
    );
    assert_lacks(&error, "install the package that provides");

    scene.write(&npmrc, "allow-scripts=other,dep@1.0.0\n");
    scene.kitbag(&["sync"]).ok();
    assert_eq!(client.call_text("a__say", json!({})), "1.0.0 with built");
    drop(client);
    scene.kitbag(&["lock"]).ok();
    assert_lacks(scene.read(LOCK), "127.0.0.1");

    // `npx` takes approvals from this variable, which `npm install` refuses.
    let mut teammate = scene.teammate_with_npm_12();
    teammate.set_env("npm_config_allow_scripts", "dep@1.0.0");
    assert_eq!(says(&teammate), "1.0.0 with built");
}

#[test]
#[ignore = "needs Node 22, or micromamba to fetch it"]
fn a_folder_s_skipped_script_is_named_and_an_approval_of_its_version_holds_under_a_lock() {
    let scene = Scene::with_needed_script();
    scene.use_folder(&[("dep", "*")]);
    let manifest = scene.toolkit("a").join("package.json");
    let error = scene.kitbag(&["sync"]).exits(1).stderr;
    assert_contains(&error, HOOK);
    assert_contains(&error, r#"add `"dep": true` to `allowScripts` in "#);

    // The install that failed to start is kept for the next try, but must not be used for this one.
    scene.write(scene.home.join(".npmrc"), "allow-scripts[]=dep\n");
    assert_eq!(says(&scene), "own with built");

    let approved = json!({"dependencies": {"dep": "*"}, "allowScripts": {"dep@1.0.0": true}});
    scene.write(manifest, approved.to_string());
    scene.kitbag(&["lock"]).ok();
    assert_eq!(says(&scene.teammate_with_npm_12()), "own with built");
}

#[test]
#[ignore = "needs Node 22, or micromamba to fetch it"]
fn a_git_package_is_refused_with_its_cause_until_it_is_allowed() {
    let scene = Scene::with_npm_12();
    let repository = scene.root.join("tool");
    let manifest = json!({"name": "tool", "version": "1.0.0", "bin": "index.js", "dependencies": {"dep": "*"}});
    scene.write(repository.join("package.json"), manifest.to_string());
    let source = format!("#!/usr/bin/env node\n{}", scene.server("git", "say"));
    scene.write(repository.join("index.js"), source);
    scene.commit(&repository, HOUR);
    let address = format!("git+file://{}", repository.display());
    scene.use_package(&address);
    assert_contains(scene.kitbag(&["sync"]).exits(1).stderr, "put `allow-git=root` in ~/.npmrc");

    // Another manager is no way round it.
    let teammate = scene.teammate_with_npm_12();
    teammate.settings(json!({}));
    let manifest = json!({"dependencies": {"tool": address}});
    teammate.write(teammate.toolkit("a").join("package.json"), manifest.to_string());
    teammate.write(teammate.toolkit("a").join("pnpm-lock.yaml"), "lockfileVersion: '9.0'\n");
    assert_contains(teammate.kitbag(&["sync"]).exits(1).stderr, "put `allow-git=root`");

    scene.write(scene.home.join(".npmrc"), "allow-git=root\n");
    assert_eq!(says(&scene), "git with 1.0.0");
}

#[test]
#[ignore = "needs Node 22, or micromamba to fetch it"]
fn the_pins_of_a_folder_s_and_of_a_package_s_shrinkwrap_hold() {
    let scene = Scene::with_npm_12();
    scene.publish_dep("1.1.0", 50 * DAY);
    let pin = json!({"version": "1.0.0"});
    let shrinkwrap = json!({"lockfileVersion": 3, "packages": {"": {}, "node_modules/dep": pin}});
    scene.use_folder(&[("dep", "*")]);
    scene.write(scene.toolkit("a").join("npm-shrinkwrap.json"), shrinkwrap.to_string());
    assert_eq!(says(&scene), "own with 1.0.0");
    assert!(!scene.toolkit("a").join("package-lock.json").exists());
    fs::remove_dir_all(scene.toolkit("a")).unwrap();

    scene.publish_tool("2.0.0", 40 * DAY, "say");
    scene.amend("files", json!({"npm-shrinkwrap.json": shrinkwrap.to_string()}));
    scene.add("tool").ok();
    assert_eq!(says(&scene), "2.0.0 with 1.0.0");

    let old_form = json!({"lockfileVersion": 1, "dependencies": {"dep": pin}});
    scene.publish_tool("3.0.0", 30 * DAY, "say");
    scene.amend("files", json!({"npm-shrinkwrap.json": old_form.to_string()}));
    fs::remove_file(scene.path(LOCK)).unwrap();
    let options = json!({"minimumReleaseAge": 0});
    scene.settings(json!({"kitbag": options, "toolkits": {"a": scene.entry("tool@3.0.0")}}));
    assert_eq!(says(&scene), "3.0.0 with 1.0.0");
}

/// Makes a folder that needs zod, and a local package whose install script makes the file `ran`.
/// Its tool answers with zod's version, and with whether that script has run.
fn folder_with_zod_and_a_script() -> World {
    let mut world = World::new();
    use_npm_12(&mut world);
    let folder = world.toolkit("a");
    let scripts = json!({"postinstall": "touch ran"});
    let dep = json!({"name": "dep", "version": "1.0.0", "scripts": scripts});
    world.write(world.root.join("package/package.json"), dep.to_string());
    world.program("tar").args(["czf", "dep.tgz", "package"]).current_dir(&world.root).run().ok();
    let dep = format!("file:{}/dep.tgz", world.root.display());
    let manifest = json!({"name": "a", "dependencies": {"zod": "^3.22.0", "dep": dep}});
    world.write(folder.join("package.json"), manifest.to_string());
    let say = "const say = () => require('zod/package.json').version + ' ' + \
        require('fs').existsSync(__dirname + '/node_modules/dep/ran');\n";
    world.write(folder.join("index.js"), say.to_owned() + &world.read(fixture("tiny.cjs")));
    world
}

#[test]
#[ignore = "needs Node 22, or micromamba to fetch it"]
fn bun_s_pins_hold_although_its_own_install_script_is_skipped() {
    let world = folder_with_zod_and_a_script();
    let lock = json!({
        "lockfileVersion": 1,
        "workspaces": {"": {"name": "a", "dependencies": {"zod": "^3.22.0"}}},
        "packages": {"zod": ["zod@3.22.0", "", {}, ""]},
    });
    world.write(world.toolkit("a").join("bun.lock"), lock.to_string());
    assert_eq!(says(&world), "3.22.0 false");
}

#[test]
#[ignore = "needs Node 22, or micromamba to fetch it"]
fn pnpm_runs_only_the_scripts_that_npm_would_and_its_failure_drops_no_pins() {
    let world = folder_with_zod_and_a_script();
    let manifest = world.toolkit("a").join("package.json");
    world.write(world.toolkit("a").join("pnpm-lock.yaml"), "lockfileVersion: '9.0'\n");
    assert_contains(says(&world), " false");
    assert_contains(world.kitbag(&["logs", "a"]).ok().stdout, r#"add `"dep": true`"#);
    world.replace(&manifest, r#""name":"a""#, r#""name":"a","allowScripts":{"dep":true}"#);
    assert_contains(says(&world), " true");

    world.replace(&manifest, "dep.tgz", "absent.tgz");
    let error = world.kitbag(&["sync"]).exits(1).stderr;
    assert_contains(&error, "`pnpm install` exited");
    assert_contains(&error, "without the pins of pnpm-lock.yaml");
}
