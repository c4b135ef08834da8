//! `kitbag.lock` and the commands around it, with real npm, uv and pip on an index of the tests' own.
//!
//! Toolkit `a` is the package `tool`, or a folder. Either needs the package `dep`, and its one tool
//! answers with both versions.

mod by_agent;
#[cfg(target_os = "linux")]
mod confined;
pub mod data;
mod git_source;
mod healing;
#[cfg(target_os = "linux")]
mod interrupted;
mod line_ends;
mod local;
mod locking;
mod node_versions;
mod npm_12;
mod python_indexes;
mod summary;
mod updating;
mod variables;
mod waiting;
mod without_secrets;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use crate::support::*;

const LOCK: &str = ".ciri/kitbag.lock";
const SETTINGS: &str = ".ciri/settings.json";
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Node,
    Python,
}

/// Makes a test for each language out of each function.
macro_rules! for_each_language {
    ($($test:ident),* $(,)?) => {
        mod npm { $(#[test] fn $test() { super::$test(super::Language::Node) })* }
        mod python { $(#[test] fn $test() { super::$test(super::Language::Python) })* }
    };
}
use for_each_language;

/// Ends a calling thread even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// A world whose installers know only the index.
struct Scene {
    world: World,
    language: Language,
    index: Process,
    port: String,
    state: Mutex<Value>,
}

impl Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Scene {
    /// `dep` 1.0.0 and `tool` 1.0.0 were released about 100 days ago.
    fn new(language: Language) -> Self {
        let mut world = World::new();
        let mut python = world.program(tools::python());
        let index =
            Process::spawn(python.arg(fixture("index.py")).arg(world.root.join("index.json")));
        let port = wait_for("the index", || index.printed().lines().next().map(String::from));
        use_index(&mut world, &port);
        let state = Mutex::new(json!({"releases": [], "bare": false}));
        let scene = Self { world, language, index, port, state };
        scene.publish_dep("1.0.0", 101 * DAY);
        scene.publish_tool("1.0.0", 100 * DAY, "say");
        scene
    }

    /// Another person's machine, with only this project's files that git would bring.
    fn teammate(&self) -> World {
        let mut world = World::new();
        use_index(&mut world, &self.port);
        for file in self.files().into_keys() {
            world.write(&file, fs::read(self.path(&file)).unwrap());
        }
        world
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let own = files_under(&self.project).into_iter();
        let is_ignored = |part: &OsStr| {
            ["node_modules", "__pycache__", ".kitbag"].map(OsStr::new).contains(&part)
        };
        let own = own.filter(|file| !file.iter().any(is_ignored));
        own.map(|it| (it.strip_prefix(&self.project).unwrap().into(), fs::read(&it).unwrap()))
            .collect()
    }

    fn change_index(&self, change: impl FnOnce(&mut Value)) {
        let mut state = self.state.lock().unwrap();
        change(&mut state);
        self.write(self.root.join("index.json"), state.to_string());
    }

    /// Replaces the file of a version that is there already.
    fn publish(&self, name: &str, version: &str, age: Duration, source: &str) {
        let time = humantime::format_rfc3339_seconds(SystemTime::now() - age).to_string();
        let needs = if name == "tool" { json!({"dep": "1.0.0"}) } else { json!({}) };
        let release = json!({
            "name": name, "version": version, "time": time, "needs": needs, "source": source,
            "program": name == "tool",
        });
        self.change_index(|state| {
            let all = state["releases"].as_array_mut().unwrap();
            match all.iter_mut().find(|it| it["name"] == name && it["version"] == version) {
                Some(old) => *old = release,
                None => all.push(release),
            }
        });
    }

    /// Changes the release that was published last.
    fn amend(&self, key: &str, value: impl Into<Value>) {
        self.change_index(|state| {
            state["releases"].as_array_mut().unwrap().last_mut().unwrap()[key] = value.into();
        });
    }

    fn publish_dep(&self, version: &str, age: Duration) {
        self.publish("dep", version, age, &self.dep_source(version));
    }

    fn dep_source(&self, version: &str) -> String {
        self.either(
            format!("exports.version = () => {version:?};"),
            format!("def version(): return {version:?}"),
        )
    }

    /// A `dep` that lacks what its users import.
    fn publish_breaking_dep(&self, version: &str, age: Duration) {
        self.publish("dep", version, age, "");
    }

    fn publish_tool(&self, version: &str, age: Duration, tool: &str) {
        self.publish("tool", version, age, &self.server(version, tool));
    }

    /// The source of a server whose tool answers `VERSION with DEP'S VERSION`.
    fn server(&self, version: &str, tool: &str) -> String {
        let source = self.either(
            include_str!("../../fixtures/versioned.cjs"),
            include_str!("../../fixtures/versioned.py"),
        );
        source.replace("OWN_VERSION", version).replace("TOOL_NAME", tool)
    }

    fn either<T>(&self, node: T, python: T) -> T {
        if self.language == Language::Node { node } else { python }
    }

    fn entry(&self, package: &str) -> Value {
        json!({"command": self.either("npx", "uvx"), "args": [package]})
    }

    fn use_package(&self, package: &str) {
        self.settings(json!({"toolkits": {"a": self.entry(package)}}));
    }

    /// Makes `a` a folder with these dependencies, each a name and an exact version or `*`.
    fn use_folder(&self, dependencies: &[(&str, &str)]) {
        let line = |(name, version): &(&str, &str)| match *version {
            "*" => format!("{name}\n"),
            address if address.starts_with("git+") => format!("{name} @ {address}\n"),
            version => format!("{name}=={version}\n"),
        };
        let listed: BTreeMap<_, _> = dependencies.iter().copied().collect();
        let (manifest, content) = self.either(
            ("package.json", json!({"dependencies": listed}).to_string()),
            ("requirements.txt", dependencies.iter().map(line).collect()),
        );
        self.write(
            self.toolkit("a").join(self.either("index.js", "server.py")),
            self.server("own", "say"),
        );
        self.write(self.toolkit("a").join(manifest), content);
    }

    fn add(&self, package: &str) -> Output {
        self.kitbag(&["add", "a", &format!("{}:{package}", self.either("npm", "pypi"))])
    }

    /// Commits everything in `folder`, as if `age` ago.
    fn commit(&self, folder: &Path, age: Duration) {
        let date = humantime::format_rfc3339_seconds(SystemTime::now() - age).to_string();
        let commit = ["-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "A"];
        for args in [&["init", "-qb", "main"][..], &["add", "."], &commit] {
            self.program("git")
                .args(args)
                .env("GIT_COMMITTER_DATE", &date)
                .current_dir(folder)
                .run()
                .ok();
        }
    }
}

/// The download caches are the world's own, since tests publish other files under the same names.
fn use_index(world: &mut World, port: &str) {
    let simple = format!("http://127.0.0.1:{port}/simple/");
    world.set_env("npm_config_registry", format!("http://127.0.0.1:{port}/npm/"));
    // The index speaks plain HTTP, and reading certificates triples the time that Node takes to start.
    world.env.remove(OsStr::new("NODE_EXTRA_CA_CERTS"));
    world.set_env("npm_config_prefer_offline", "false");
    world.set_env("npm_config_fetch_retries", "0");
    // With these, npm 12 runs the releases' hooks and fetches from git, as earlier ones do.
    world.set_env("npm_config_dangerously_allow_all_scripts", "true");
    world.set_env("npm_config_allow_git", "all");
    world.set_env("UV_HTTP_RETRIES", "0");
    world.set_env("UV_PYTHON_DOWNLOADS", "never");
    world.set_env("UV_DEFAULT_INDEX", &simple);
    world.set_env("PIP_INDEX_URL", &simple);
    for name in ["npm_config_cache", "UV_CACHE_DIR", "PIP_CACHE_DIR"] {
        world.set_env(name, world.home.join(name));
    }
}

#[track_caller]
fn says(world: &World) -> String {
    world.kitbag(&["call", "a__say"]).ok().stdout.trim().into()
}

fn installs(world: &World) -> Vec<PathBuf> {
    let folder = world.home.join(".local/state/kitbag/toolkits");
    let all = if folder.exists() { files_under(&folder) } else { Vec::new() };
    all.into_iter().filter(|file| file.ends_with("kitbag-ready-v1")).collect()
}
