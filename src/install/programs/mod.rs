//! Finds programs even when `PATH` is the bare one that a desktop app hands on.

mod usual_places;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

pub(super) use self::usual_places::{newest_first, usual_places};
use super::paths::{file_name, text};
use crate::Diagnostic;
use crate::platform::path_syntax::canonical;
use crate::platform::programs::{
    PATH_SEPARATOR, default_path, find_at, find_in, interpreter_of, is_path,
};

/// Looks for a program on `path`, and then in the usual places. A name with a slash is only
/// checked.
pub fn find_program(name: &str, path: Option<&str>, home: &Path) -> Result<PathBuf, Diagnostic> {
    if is_path(name) {
        let missing = || {
            Diagnostic::new(format!("{name} does not exist"))
                .hint("correct `command`, or add a `build` that makes it")
        };
        return find_at(Path::new(name)).ok_or_else(missing);
    }
    let on_path = folders(path);
    find_in(name, &on_path).or_else(|| find_in(name, &usual_places(home))).ok_or_else(|| {
        Diagnostic::new(format!("`{name}` was not found"))
            .cause(format!(
                "looked in PATH ({}) and in the usual places: nvm, fnm, Volta, those of \
                 package managers, ~/.local/bin, ~/.cargo/bin",
                path.unwrap_or(&default_path())
            ))
            .hint(how_to_get(name))
    })
}

/// Returns the file that a command names and, for a script, the interpreter that `env` would find
/// for it. Two `PATH`s that lead to the same files give equal lists.
pub fn programs_behind(name: &str, path: Option<&str>, home: &Path) -> Vec<PathBuf> {
    let Ok(program) = find_program(name, path, home) else { return Vec::new() };
    let mut env = BTreeMap::from([("PATH".into(), path.map_or_else(default_path, Into::into))]);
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
    let interpreter = interpreter_of(program).filter(|name| !is_path(name));
    let beside = interpreter.as_ref().is_some_and(|name| find_at(&own_folder.join(name)).is_some());
    if !path.contains(&own_folder) && (beside || usual_places(home).contains(&own_folder)) {
        prepend_to_path(env, &own_folder);
    }
    if !beside
        && let Some(name) = interpreter
        && find_in(&name, &path).is_none()
    {
        let found = find_in(&name, &usual_places(home));
        append_to_path(env, found.and_then(|found| found.parent().map(Path::to_owned)));
    }
}

pub(super) fn prepend_to_path(env: &mut BTreeMap<String, String>, folder: &Path) {
    let rest = env.remove("PATH").unwrap_or_else(default_path);
    env.insert("PATH".into(), format!("{}{PATH_SEPARATOR}{rest}", text(folder)));
}

pub(super) fn append_to_path(
    env: &mut BTreeMap<String, String>,
    more: impl IntoIterator<Item = PathBuf>,
) {
    let path = env.entry("PATH".into()).or_insert_with(default_path);
    let known = folders(Some(path));
    for folder in more.into_iter().filter(|folder| !known.contains(folder)) {
        *path = format!("{path}{PATH_SEPARATOR}{}", text(&folder));
    }
}

/// Splits a `PATH`. Relative entries are left out, since they would mean whatever folder kitbag was
/// started in.
pub(super) fn folders(path: Option<&str>) -> Vec<PathBuf> {
    env::split_paths(&path.map_or_else(default_path, Into::into))
        .filter(|folder| folder.is_absolute())
        .collect()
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
