//! Toolkits whose entry has a git `source`, with real repositories on disk or on loopback.

mod faults;
mod guards;
mod moves;
mod renaming;
mod versions;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const SETTINGS: &str = ".ciri/settings.json";
const LOCK: &str = ".ciri/kitbag.lock";

/// The repository in which an author publishes a toolkit.
pub struct Upstream<'a> {
    world: &'a World,
    pub folder: PathBuf,
}

impl<'a> Upstream<'a> {
    pub fn at(world: &'a World, folder: PathBuf) -> Self {
        fs::create_dir_all(&folder).unwrap();
        git(world, &folder, "init --initial-branch=main");
        Self { world, folder }
    }

    /// Makes the repository `a`, whose tag `v1.0.0` has a scripted server with the label `one`.
    fn scripted(world: &'a World, keys: Value) -> Self {
        let upstream = Self::at(world, world.root.join("a"));
        upstream.publish("v1.0.0", "one", keys);
        upstream
    }

    fn publish(&self, tag: &str, label: &str, keys: Value) {
        self.world.scripted_at(&self.folder, json!({"label": label}), keys);
        self.tag(tag);
    }

    /// Commits everything, and tags that commit.
    pub fn tag(&self, tag: &str) {
        self.git("add --all");
        self.git("commit --allow-empty --message Work");
        self.git(&format!("tag --force --annotate --message Release {tag}"));
    }

    #[track_caller]
    fn git(&self, args: &str) -> String {
        git(self.world, &self.folder, args)
    }

    pub fn source(&self, fragment: &str) -> String {
        format!("git+file://{}#{fragment}", self.folder.display())
    }
}

#[track_caller]
fn git(world: &World, folder: &Path, args: &str) -> String {
    let mut git = world.program("git");
    git.current_dir(folder).args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]);
    git.args(args.split(' ')).run().ok().stdout.trim().into()
}

fn commit_project(world: &World) {
    for args in ["init --initial-branch=main", "add --all", "commit --message Work"] {
        git(world, &world.project, args);
    }
}

/// Commits the project, and clones it for someone who has a fresh home.
fn teammate_of(world: &World) -> World {
    commit_project(world);
    let teammate = World::without_harness();
    git(&teammate, &teammate.project, &format!("clone {} .", world.project.display()));
    teammate
}

#[track_caller]
fn whoami(world: &World) -> Value {
    world.kitbag(&["call", "a__whoami"]).ok().json()
}

fn has_fetched(world: &World) -> bool {
    world.home.join(".local/state/kitbag/sources").exists()
}
