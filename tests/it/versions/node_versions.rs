//! Packages that need one version of Node: by a native module, or by their `engines`.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Stands in for a native module: it is built for one version of Node, and loads in no other.
const BUILD: &str = "import os\nos.system('node -p process.versions.modules > built-for')\n";
const LOAD: &str = r#"
const built = require("fs").readFileSync(`${__dirname}/built-for`, "utf8").trim();
if (built !== process.versions.modules) throw new Error(`compiled for NODE_MODULE_VERSION ${built}`);
exports.version = () => built;
"#;

/// Puts a Node first on the `PATH` that has another version of the interface for native modules.
fn upgrade_node(world: &mut World, module_version: &str) {
    let real = world.program("node").args(["-p", "process.execPath"]).run().ok().stdout;
    let folder = world.root.join(format!("node-{module_version}"));
    let change = format!(
        "Object.defineProperty(process.versions, 'modules', {{value: '{module_version}'}});"
    );
    let change = world.write(folder.join("change.cjs"), change);
    let script = format!("#!/bin/sh\nexec {} -r {} \"$@\"\n", real.trim(), change.display());
    let node = world.write(folder.join("node"), script);
    fs::set_permissions(node, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.display(), world.env[OsStr::new("PATH")].display());
    world.set_env("PATH", path);
}

#[test]
fn a_native_module_is_installed_again_for_a_newer_node_and_the_data_stays() {
    let mut scene = Scene::new(Language::Node);
    scene.publish("dep", "1.0.0", 101 * DAY, LOAD);
    scene.change_index(|state| state["releases"][0]["hook"] = BUILD.into());
    scene.use_folder(&[("dep", "1.0.0")]);
    scene.settings(json!({"toolkits": {"b": scene.entry("tool")}}));
    let note = |scene: &Scene, note| scene.kitbag(&["call", "b__say", note]).ok().stdout;
    scene.kitbag(&["sync"]).ok();
    note(&scene, "note=before");

    upgrade_node(&mut scene.world, "999");
    scene.kitbag(&["sync"]).ok();
    assert_eq!(says(&scene), "own with 999");
    assert_eq!(scene.kitbag(&["call", "b__say"]).ok().stdout.trim(), "1.0.0 with 999");
    assert_eq!(note(&scene, "note=-after").trim(), "before-after");
    assert_eq!(installs(&scene).len(), 1);
}

#[test]
fn a_server_that_dies_on_too_old_a_node_is_told_the_version_that_it_needs() {
    let scene = Scene::new(Language::Node);
    let options = json!({"minimumReleaseAge": 0});
    let manifest = json!({
        "name": "tool", "version": "1.0.0", "bin": "index.js", "engines": {"node": "^98.1 || >= 99"},
    });
    scene.publish("tool", "1.0.0", 100 * DAY, "process.exit(3);");
    scene.change_index(|state| {
        state["releases"][1]["files"] = json!({"package.json": manifest.to_string()});
    });
    scene.settings(json!({"kitbag": options, "toolkits": {"b": scene.entry("tool")}}));
    let in_folder = |name: &str, range: &str, source: &str| {
        let manifest = json!({"name": name, "engines": {"node": range}});
        scene.write(scene.toolkit(name).join("package.json"), manifest.to_string());
        scene.write(scene.toolkit(name).join("index.js"), source);
    };
    in_folder("fits", "16.x || 18 - 97", "throw new Error('a fault of its own');");
    let late = format!("const say = () => Future.call();\n{}", scene.read(fixture("tiny.cjs")));
    in_folder("late", ">=v99.0.0", &late);

    let client = scene.serve_settled(Era::Legacy);
    let version = scene.program("node").args(["-p", "process.versions.node"]).run().ok().stdout;
    let error = scene.wait_for_error("b", "tool needs Node ^98.1 || >= 99, but ");
    assert_contains(error["error"].to_string(), &format!("node is {}", version.trim()));
    assert_lacks(scene.wait_for_error("fits", "a fault of its own").to_string(), "needs Node");
    assert_contains(client.call_failure("late__say", json!({})), "late needs Node >=v99.0.0");
}
