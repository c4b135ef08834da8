//! Starting a script by its `#!` line, which Windows does not read by itself.
//!
//! npm makes a `.cmd` launcher for each script there. Such a launcher is passed over, since
//! `cmd.exe` would limit the arguments' length and content, and stay between kitbag and the server.

use std::fs::File;
use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::{env, iter};

use super::{ENDINGS, default_path, find_in, has_ending, name_of, runtimes};

/// Linux reads no more of a `#!` line than this.
const LONGEST_SHEBANG: u64 = 256;
const LONGEST_LAUNCHER: u64 = 4096;
/// An interpreter may itself be a script, as `tsx` is, and two scripts could name each other.
const MOST_INTERPRETERS: usize = 4;

/// Returns the file to start in order to run `program`, and the arguments that go before its own.
/// `path` is the `PATH` that the process gets.
pub fn file_to_start(program: &Path, path: Option<&str>) -> (PathBuf, Vec<PathBuf>) {
    if !cfg!(windows) {
        return (program.into(), Vec::new());
    }
    let path = path.map_or_else(default_path, String::from);
    let folders: Vec<_> = env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
    let mut words = vec![program.to_owned()];
    for _ in 0..MOST_INTERPRETERS {
        let Some(replacement) = words_that_run(&words[0], &folders) else { break };
        words.splice(..1, replacement);
    }
    let file = words.remove(0);
    (file, words)
}

/// Returns what a script's `#!` line runs: a path, or the name that it gives to `env`. On Windows
/// it is always a name, and a launcher counts as its script.
pub fn interpreter_of(program: &Path) -> Option<String> {
    let script = launched_script(program);
    let words = shebang(script.as_deref().unwrap_or(program))?;
    let interpreter = words.into_iter().find(|word| !word.contains('='))?;
    Some(if cfg!(windows) { name_of(&interpreter).into() } else { interpreter })
}

/// Returns the file that `launcher` runs, if it is a `.cmd` file that npm has made.
pub fn launched_script(launcher: &Path) -> Option<PathBuf> {
    if !cfg!(windows) || !has_ending(launcher, &[".cmd"]) {
        return None;
    }
    let text = String::from_utf8(start_of(launcher, LONGEST_LAUNCHER)?).ok()?;
    let folder = launcher.parent()?;
    // npm's own two launchers prefer an npm that the user has installed globally.
    let own = format!(r"node_modules\npm\bin\{}-cli.js", name_of(launcher));
    if text.starts_with(":: Created by npm") && text.contains(&own) {
        let places = runtimes::npm_prefix(launcher).into_iter().chain([folder.into()]);
        return places.map(|place| place.join(&own)).find(|script| script.is_file());
    }
    if !text.starts_with("@ECHO off\r\nGOTO start\r\n:find_dp0\r\n") {
        return None;
    }
    let (_, last_word) = text.trim_end().strip_suffix("%*")?.rsplit_once(r#""%dp0%\"#)?;
    path::absolute(folder.join(last_word.trim_end().strip_suffix('"')?)).ok()
}

/// Returns the words that run a script or a launcher on Windows, or `None` if `program` is to be
/// started as it is.
fn words_that_run(program: &Path, path: &[PathBuf]) -> Option<Vec<PathBuf>> {
    let mut folders = path.to_vec();
    let script = match launched_script(program) {
        Some(script) if has_ending(&script, &ENDINGS) => return Some(vec![script]),
        Some(script) => {
            // A launcher prefers the interpreter that stands beside it.
            folders.insert(0, program.parent()?.into());
            script
        }
        None if has_ending(program, &ENDINGS) => return None,
        None => program.into(),
    };
    let words = shebang(&script)?;
    // Only a launcher can set the variables with which a `#!` line may begin.
    let (name, options) = words.split_first().filter(|(name, _)| !name.contains('='))?;
    let interpreter = find_in(&name_of(name), &folders)?;
    Some(iter::once(interpreter).chain(options.iter().map(PathBuf::from)).chain([script]).collect())
}

/// Returns the words of a script's `#!` line, without a leading `env` and its options.
fn shebang(script: &Path) -> Option<Vec<String>> {
    let start = start_of(script, LONGEST_SHEBANG)?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace().peekable();
    words.next_if(|first| first.ends_with("/env"));
    Some(words.skip_while(|word| word.starts_with('-')).map(String::from).collect())
}

fn start_of(file: &Path, bytes: u64) -> Option<Vec<u8>> {
    if !file.is_file() {
        return None;
    }
    let mut start = Vec::new();
    File::open(file).and_then(|file| file.take(bytes).read_to_end(&mut start)).ok()?;
    Some(start)
}
