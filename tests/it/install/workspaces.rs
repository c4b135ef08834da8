//! Node workspaces, as npm's and pnpm's files list their members.

use super::tiny_server;
use crate::support::*;

#[test]
fn a_workspace_is_served_however_its_members_are_listed() {
    let world = World::new();
    let member = |folder: &str, name: &str| {
        let manifest = json!({"name": name, "version": "1.0.0", "bin": "cli.js"});
        world.add(&format!("{folder}/package.json"), &manifest.to_string());
        world.add(&format!("{folder}/cli.js"), &tiny_server(&format!("{name:?}")));
    };
    member("one", "one");
    member("apps/deep/two", "two");
    member("apps/deep/test/fixture", "fixture");
    // npm refuses to run in a package that asks for another manager in this way.
    let manager = json!({"packageManager": {"name": "pnpm"}});
    let twice = json!({"private": true, "workspaces": ["./one/"], "devEngines": manager});
    let once = json!({"private": true});
    for (manifest, yaml, expected) in [
        (&twice, "packages:\n  - 'one' # the server\n", "one"),
        (&once, "packages: [\"apps/**\", '!**/test/**']\n", "two"),
        (&once, "onlyBuiltDependencies:\n- one\npackages:\n- apps/*/t?o\n", "two"),
    ] {
        world.add("package.json", &manifest.to_string());
        world.add("pnpm-workspace.yaml", yaml);
        assert_eq!(world.answer_of("a__say"), expected, "{yaml}");
    }
    assert_eq!(world.times("a", "installing with npm"), 0);
}
