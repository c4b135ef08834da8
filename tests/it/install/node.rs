use std::fs;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;

use super::{files_in, tiny_server};
use crate::support::*;

/// Empties `dist`, as many builds do, and notes each of its runs.
const BUILD: &str = r#"
const fs = require("fs");
fs.appendFileSync(process.env.HOME + "/builds", "x");
fs.rmSync("dist", { recursive: true, force: true });
fs.mkdirSync("dist");
fs.copyFileSync("src/server.js", "dist/cli.js");
if (fs.existsSync("src/broken.js")) throw new Error("it does not compile");
"#;

/// Reads its dependency afresh at each call, as a lazy import would.
const READS_DEP: &str = r#"require("fs").readFileSync("node_modules/dep/version", "utf8")"#;

impl World {
    /// Toolkit `a`, whose `bin` is built and whose `index.js` is a library.
    fn with_built_package(expression: &str) -> Self {
        let world = Self::new();
        world.add("build.js", BUILD);
        world.add("index.js", "exports.library = true;");
        world.add("src/server.js", &tiny_server(expression));
        world.package("1.0.0", &world.tarball("1.0.0"));
        world
    }

    fn package(&self, version: &str, dep: &str) {
        let package = json!({
            "name": "a",
            "version": version,
            "bin": {"a": "dist/cli.js", "helper": "index.js"},
            "main": "index.js",
            "scripts": {"build": "node build.js", "prepare": "husky install && npm run build"},
            "dependencies": {"dep": dep},
        });
        self.add("package.json", &package.to_string());
    }

    pub(super) fn tarball(&self, version: &str) -> String {
        let folder = self.root.join(format!("dep-{version}"));
        self.write(
            folder.join("package/package.json"),
            json!({"name": "dep", "version": version}).to_string(),
        );
        self.write(folder.join("package/version"), version);
        self.program("tar").args(["czf", "dep.tgz", "package"]).current_dir(&folder).run().ok();
        format!("file:{}/dep.tgz", folder.display())
    }

    pub(super) fn add(&self, file: &str, content: &str) {
        self.write(self.toolkit("a").join(file), content);
    }

    fn builds(&self) -> usize {
        self.read(self.home.join("builds")).len()
    }
}

#[test]
fn node_is_told_to_keep_compiled_code_where_it_is_not_taken_for_data() {
    let world = World::new();
    let say = "const say = () => process.env.NODE_COMPILE_CACHE;\n";
    let folder = world.toolkit("a");
    world.write(folder.join("index.js"), say.to_owned() + &world.read(fixture("tiny.cjs")));
    world.write(folder.join("package.json"), "{}");
    world.write(folder.join("node_modules/b.js"), "");
    let said = || world.kitbag(&["call", "a__say"]).ok().stdout;
    assert_contains(said(), "/a/node_modules/.kitbag-compiled");
    world.write(folder.join(".env"), "NODE_COMPILE_CACHE=/own\n");
    assert_eq!(said().trim(), "/own");
}

#[test]
fn bin_runs_after_one_build_and_only_what_changed_is_redone() {
    let mut world = World::with_built_package("1");
    assert_eq!([world.answer_of("a__say"), world.answer_of("a__say")], ["1", "1"]);
    assert_eq!(world.builds(), 1);
    assert!(!world.toolkit("a").join("package-lock.json").exists());

    world.add("dist/memory.json", "kept");
    world.add("src/server.js", &tiny_server("2"));
    world.replace(
        world.toolkit("a").join("package.json"),
        r#""version":"1.0.0""#,
        r#""version":"1.0.1""#,
    );
    assert_eq!(world.answer_of("a__say"), "2");
    assert_eq!((world.times("a", "installing"), world.builds()), (1, 2));
    assert_eq!(world.read(world.toolkit("a").join("dist/memory.json")), "kept");

    world.wrap("npm", "exit 1");
    assert_eq!(world.answer_of("a__say"), "2");
    assert_eq!(files_in(&world.path(".ciri/toolkits")), [world.toolkit("a")]);
}

#[test]
fn a_replaced_tarball_is_installed_again_and_the_data_stays() {
    let world = World::with_built_package(READS_DEP);
    let folder = world.toolkit("a");
    let put = |tarball: &str| fs::copy(world.root.join(tarball), folder.join("dep.tgz")).unwrap();
    put("dep-1.0.0/dep.tgz");
    world.package("1.0.0", "file:dep.tgz");
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.call_text("a__say", json!({})), "1.0.0");
    world.add("node_modules/dep/memory.json", "kept");

    world.tarball("2.0.0");
    put("dep-2.0.0/dep.tgz");
    world.kitbag(&["sync"]).ok();
    assert_eq!(client.call_text("a__say", json!({})), "2.0.0");
    assert_eq!(world.read(folder.join("node_modules/dep/memory.json")), "kept");
}

#[test]
fn an_update_that_cannot_install_build_or_start_leaves_the_old_files_in_place() {
    let world = World::with_built_package(READS_DEP);
    let client = world.serve_settled(Era::Legacy);
    let built = world.read(world.toolkit("a").join("dist/cli.js"));
    let is_as_before = |cause| {
        world.wait_for_error("a", cause);
        assert_eq!(client.call_text("a__say", json!({})), "1.0.0");
        assert_eq!(world.read(world.toolkit("a").join("dist/cli.js")), built);
    };
    world.package("1.1.0", "file:absent.tgz");
    is_as_before("absent.tgz");

    let newer = world.tarball("2.0.0");
    world.add("src/server.js", "throw new Error('it does not start')");
    world.add("src/broken.js", "");
    world.package("1.2.0", &newer);
    is_as_before("it does not compile");

    fs::remove_file(world.toolkit("a").join("src/broken.js")).unwrap();
    world.package("1.3.0", &newer);
    is_as_before("it does not start");
    let builds = world.builds();
    assert_contains(world.sync_failure(), "it does not start");
    assert_eq!(world.builds(), builds);

    world.add("src/server.js", &tiny_server(READS_DEP));
    world.kitbag(&["sync"]).ok();
    assert_eq!(client.call_text("a__say", json!({})), "2.0.0");
    wait_until("the copy to go", || files_in(&world.path(".ciri/toolkits")).len() == 1);
}

#[test]
fn a_build_that_was_killed_halfway_leaves_nothing_in_use() {
    let world = World::with_built_package("1");
    world.add("build.js", &format!("{BUILD}; setTimeout(() => {{}}, 100000);"));
    let host = Process::spawn(&mut world.command(&["sync"]));
    wait_until("the build to run", || world.home.join("builds").exists());
    let tree = process::descendants(host.pid());
    host.signal(Signal::SIGKILL);
    wait_until("the build to end", || !tree.iter().any(|&pid| process::is_alive(pid)));
    assert!(!world.toolkit("a").join("node_modules").exists());

    world.add("build.js", BUILD);
    assert_eq!(world.answer_of("a__say"), "1");
    assert_eq!(files_in(&world.path(".ciri/toolkits")), [world.toolkit("a")]);
}

/// Its lock pins zod 3.22.0, and knows nothing of the version or of `dep`.
fn a_stale_lock_is_honoured_and_untouched(lock: &str, make_lock: &[&str], build: &str) {
    let world = World::new();
    let package = |zod: &str, version: &str| json!({"name": "a", "version": version, "dependencies": {"zod": zod}});
    world.add("package.json", &package("3.22.0", "1.0.0").to_string());
    world.program("npm").args(make_lock).current_dir(world.toolkit("a")).run().ok();
    let lock = world.toolkit("a").join(lock);
    let locked = world.read(&lock);

    let mut package = package("^3.22.0", "2.0.0");
    package["dependencies"]["dep"] = world.tarball("1.0.0").into();
    package["scripts"] = json!({"build": build, "copy": "cp server.txt index.js"});
    world.add("package.json", &package.to_string());
    world.add(
        "server.txt",
        &tiny_server(&format!("require('zod/package.json').version + ' ' + {READS_DEP}")),
    );
    assert_eq!(world.answer_of("a__say"), "3.22.0 1.0.0");
    assert_eq!(world.read(lock), locked);
}

#[test]
fn npm_s_stale_lock_is_honoured() {
    a_stale_lock_is_honoured_and_untouched(
        "package-lock.json",
        &["install", "--package-lock-only"],
        "npm run copy",
    );
}

#[test]
fn pnpm_s_stale_lock_is_honoured() {
    let make_lock = ["exec", "--yes", "pnpm@9", "--", "install", "--lockfile-only"];
    a_stale_lock_is_honoured_and_untouched("pnpm-lock.yaml", &make_lock, "pnpm run copy");
}

#[test]
fn a_linked_workspace_with_an_awkward_path_installs() {
    let world = World::new();
    let package = json!({"workspaces": ["packages/*"], "main": "lib/server", "dependencies": {"own": "workspace:*"}});
    world.add("package.json", &format!("\u{feff}{package}"));
    world.add("packages/own/package.json", r#"{"name": "own", "version": "1.0.0"}"#);
    world.add("packages/own/index.js", "module.exports = 'own';");
    world.add("lib/server.js", &tiny_server("require('own')"));
    let elsewhere = world.root.join("mes outils é");
    fs::rename(world.toolkit("a"), &elsewhere).unwrap();
    symlink(&elsewhere, world.toolkit("a")).unwrap();
    assert_eq!(world.answer_of("a__say"), "own");
    assert_contains(world.read(elsewhere.join("package.json")), "workspace:*");
}

#[test]
fn a_manifest_that_node_cannot_read_gets_a_hint() {
    let world = World::new();
    world.add("package.json", r#"{"name": "a",}"#);
    world.add("index.js", &tiny_server("1"));
    assert_contains(world.sync_failure(), "no trailing commas");
}

#[test]
fn a_package_that_was_copied_out_of_a_monorepo_builds() {
    let world = World::new();
    world.copy_fixture("typescript", "a");
    let config = r#"{"extends": "../../tsconfig.json", "compilerOptions": {"outDir": "dist"}}"#;
    world.add("tsconfig.json", config);
    world.kitbag(&["sync"]).ok();
    assert_eq!(world.read(world.toolkit("a").join("tsconfig.json")), config);
}

#[test]
fn a_package_with_nothing_to_run_says_what_was_looked_for() {
    let world = World::new();
    world.add("package.json", r#"{"main": "out/main.js"}"#);
    assert_contains(world.sync_failure(), "index.js, out/main.js, dist/index.js");
}
