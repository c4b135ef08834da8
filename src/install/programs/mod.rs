//! Finds programs even when `PATH` is the bare one that a desktop app hands on.

mod usual_places;

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(super) use self::usual_places::{newest_first, usual_places};
use super::paths::{file_name, text};
use crate::Diagnostic;
use crate::platform::path_syntax::canonical;

const DEFAULT_PATH: &str = "/usr/bin:/bin";

/// Looks for a program on `path`, and then in the usual places. A name with a slash is only
/// checked.
pub fn find_program(name: &str, path: Option<&str>, home: &Path) -> Result<PathBuf, Diagnostic> {
    if name.contains('/') {
        let missing = || {
            Diagnostic::new(format!("{name} does not exist"))
                .hint("correct `command`, or add a `build` that makes it")
        };
        return if Path::new(name).exists() { Ok(name.into()) } else { Err(missing()) };
    }
    let on_path = folders(path);
    look_in(name, &on_path).or_else(|| look_in(name, &usual_places(home))).ok_or_else(|| {
        Diagnostic::new(format!("`{name}` was not found"))
            .cause(format!(
                "looked in PATH ({}) and in the usual places: nvm, fnm, Volta, Homebrew, \
                 ~/.local/bin, ~/.cargo/bin",
                path.unwrap_or(DEFAULT_PATH)
            ))
            .hint(how_to_get(name))
    })
}

/// Returns the file that a command names and, for a script, the interpreter that `env` would find
/// for it. Two `PATH`s that lead to the same files give equal lists.
pub fn programs_behind(name: &str, path: Option<&str>, home: &Path) -> Vec<PathBuf> {
    let Ok(program) = find_program(name, path, home) else { return Vec::new() };
    let mut env = BTreeMap::from([("PATH".into(), path.unwrap_or(DEFAULT_PATH).into())]);
    make_reachable(&mut env, &program, home);
    let path = env.get("PATH").map(String::as_str);
    let interpreter =
        interpreter_of(&program).and_then(|name| find_program(&name, path, home).ok());
    // Only the folder's links are followed. A virtual environment's `python` is a link to the
    // system's, but behaves as another program.
    let in_real_folder = |file: PathBuf| match canonical(file.with_file_name("")) {
        Ok(folder) => folder.join(file_name(&file)),
        Err(_) => file,
    };
    [program].into_iter().chain(interpreter).map(in_real_folder).collect()
}

/// Lets a program that is not on `PATH` find its companions, and a script its interpreter.
pub(super) fn make_reachable(env: &mut BTreeMap<String, String>, program: &Path, home: &Path) {
    let path = folders(env.get("PATH").map(String::as_str));
    let own_folder = program.with_file_name("").components().collect::<PathBuf>();
    let interpreter = interpreter_of(program).filter(|name| !name.contains('/'));
    let beside = interpreter.as_ref().is_some_and(|name| own_folder.join(name).exists());
    if !path.contains(&own_folder) && (beside || usual_places(home).contains(&own_folder)) {
        prepend_to_path(env, &own_folder);
    }
    if !beside
        && let Some(name) = interpreter
        && look_in(&name, &path).is_none()
    {
        let found = look_in(&name, &usual_places(home));
        append_to_path(env, found.and_then(|found| found.parent().map(Path::to_owned)));
    }
}

/// Returns what a script's `#!` line runs: a path, or the name that it gives to `env`.
pub(super) fn interpreter_of(script: &Path) -> Option<String> {
    if !script.is_file() {
        return None;
    }
    let mut start = Vec::new();
    File::open(script).and_then(|file| file.take(256).read_to_end(&mut start)).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let first = words.next()?;
    if !first.ends_with("/env") {
        return Some(first.into());
    }
    words.find(|word| !word.starts_with('-') && !word.contains('=')).map(str::to_owned)
}

pub(super) fn prepend_to_path(env: &mut BTreeMap<String, String>, folder: &Path) {
    let rest = env.get("PATH").map_or(DEFAULT_PATH, String::as_str);
    env.insert("PATH".into(), format!("{}:{rest}", text(folder)));
}

pub(super) fn append_to_path(
    env: &mut BTreeMap<String, String>,
    more: impl IntoIterator<Item = PathBuf>,
) {
    let path = env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    let known = folders(Some(path));
    for folder in more.into_iter().filter(|folder| !known.contains(folder)) {
        *path = format!("{path}:{}", text(&folder));
    }
}

/// Splits a `PATH`. Relative entries are left out, since they would mean whatever folder kitbag was
/// started in.
pub(super) fn folders(path: Option<&str>) -> Vec<PathBuf> {
    env::split_paths(path.unwrap_or(DEFAULT_PATH)).filter(|folder| folder.is_absolute()).collect()
}

pub(super) fn look_in(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    which::which_in_global(name, Some(env::join_paths(folders).ok()?)).ok()?.next()
}

fn how_to_get(name: &str) -> String {
    let what = match name {
        "node" | "npm" | "npx" => "Node.js (https://nodejs.org)",
        "uv" | "uvx" => "uv (https://docs.astral.sh/uv)",
        "python" => "Python, or write `python3`",
        "python3" => "uv (https://docs.astral.sh/uv) or Python 3",
        "go" => "Go (https://go.dev/dl)",
        "cargo" => "Rust (https://rustup.rs)",
        _ => name,
    };
    format!("install {what}, or put its folder in this toolkit's `PATH` under `env`")
}
