//! The runtimes and compilers that an installer may call, wherever they are installed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::install::grants::runtime;
use crate::install::paths::{children, text};
use crate::install::programs::{append_to_path, folders};
use crate::platform::programs::find_in;
use crate::process::Command;

const PROGRAMS: &[&str] = &[
    "node", "npm", "python3", "python", "uv", "git", "cc", "c++", "make", "cmake", "cargo",
    "rustc", "go", "java", "bun", "deno", "pnpm", "yarn",
];
/// The parts of an installation prefix that a build needs, besides those that it takes to run.
const FOR_BUILDS: [&str; 3] = ["include", "share/git-core", "share/nodejs"];

/// Returns what `command` and the programs that it may call need to read. Some of it may not exist.
pub(super) fn files(command: &Command, home: &Path) -> Vec<PathBuf> {
    let path = folders(command.env.get("PATH").map(String::as_str));
    let programs = PROGRAMS.iter().filter_map(|name| find_in(name, &path));
    let mut files = Vec::new();
    for program in programs.chain([command.program.clone()]) {
        let prefix =
            program.canonicalize().ok().and_then(|it| Some(it.parent()?.parent()?.to_owned()));
        for prefix in prefix.iter().filter(|prefix| *prefix != home) {
            files.extend(FOR_BUILDS.map(|part| prefix.join(part)));
            // Go needs its whole installation, which holds its standard library.
            if prefix.join("go.env").exists() {
                files.push(prefix.clone());
            }
        }
        files.extend(runtime::files(&Command {
            program,
            env: command.env.clone(),
            ..Command::default()
        }));
    }
    let rustup = rustup_home(&command.env, home);
    files.extend(["toolchains", "settings.toml"].map(|part| rustup.join(part)));
    files.push(uv_pythons(&command.env, home));
    files
}

/// Lets version managers find what they keep in the user's home, which `HOME` no longer names.
pub(super) fn keep_reachable(env: &mut BTreeMap<String, String>, home: &Path) {
    env.insert("RUSTUP_HOME".into(), text(&rustup_home(env, home)));
    append_to_path(
        env,
        children(&uv_pythons(env, home))
            .map(|python| python.join("bin"))
            .filter(|bin| bin.is_dir()),
    );
}

fn rustup_home(env: &BTreeMap<String, String>, home: &Path) -> PathBuf {
    env.get("RUSTUP_HOME").map_or(home.join(".rustup"), PathBuf::from)
}

/// Returns the folder of the Pythons that the user's uv has downloaded.
fn uv_pythons(env: &BTreeMap<String, String>, home: &Path) -> PathBuf {
    let data = env.get("XDG_DATA_HOME").map_or(home.join(".local/share"), PathBuf::from);
    env.get("UV_PYTHON_INSTALL_DIR").map_or(data.join("uv/python"), PathBuf::from)
}
