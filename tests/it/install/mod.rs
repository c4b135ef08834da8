//! Finding programs, installing toolkits with real uv, pip and npm, and explaining failed starts.

mod commands;
mod data;
mod deletions;
mod kinds;
mod manifests;
mod node;
mod python;
mod resilience;
mod workspaces;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

impl World {
    /// How many times kitbag has begun `step` ("installing", "building") for a toolkit.
    fn times(&self, toolkit: &str, step: &str) -> usize {
        let logs = files_in(&self.home.join(".local/state/kitbag/logs"));
        let prefix = format!("{toolkit}-");
        let own = logs
            .iter()
            .filter(|log| log.file_name().unwrap().to_string_lossy().starts_with(&prefix));
        own.map(|log| self.read(log).matches(&format!("kitbag: {step}")).count()).sum()
    }

    /// The toolkits' stores in the state folder.
    fn stores(&self) -> Vec<PathBuf> {
        let harnesses = files_in(&self.home.join(".local/state/kitbag/toolkits"));
        harnesses.iter().flat_map(|harness| files_in(harness)).filter(|it| it.is_dir()).collect()
    }

    /// The installs in those, finished or not.
    fn environments(&self) -> Vec<PathBuf> {
        self.stores().iter().flat_map(|store| files_in(&store.join("installs"))).collect()
    }

    fn write_program(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.write(path, content);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Puts a shell script ahead of the real program, which it can call as `$REAL`.
    fn wrap(&mut self, program: &str, script: &str) {
        let real = self.which(program);
        let folder = self.root.join("wrappers");
        self.write_program(
            folder.join(program),
            &format!("#!/bin/sh\nREAL={}\n{script}\n", real.display()),
        );
        let path =
            format!("{}:{}", folder.display(), self.env[std::ffi::OsStr::new("PATH")].display());
        self.set_env("PATH", path);
    }

    fn which(&self, program: &str) -> PathBuf {
        self.program("sh")
            .args(["-c", &format!("command -v {program}")])
            .run()
            .ok()
            .stdout
            .trim()
            .into()
    }

    #[track_caller]
    fn answer_of(&self, tool: &str) -> String {
        self.kitbag(&["call", tool]).ok().stdout.trim().into()
    }

    /// The error of the one toolkit that `sync` could not start.
    #[track_caller]
    fn sync_failure(&self) -> String {
        let report = self.kitbag(&["sync", "--json"]).exits(1).json();
        assert_eq!(report["failed"].as_array().unwrap().len(), 1, "{report}");
        report["failed"][0]["error"].as_str().unwrap().into()
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// A Node server with no dependencies, whose tool `say` answers with the value of `expression`.
fn tiny_server(expression: &str) -> String {
    format!("const say = () => {expression};\n{}", include_str!("../../fixtures/tiny.cjs"))
}
