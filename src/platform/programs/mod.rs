//! Naming, finding and starting programs.
//!
//! On Windows a program's file has an ending that its name lacks, such as `.exe` or `.cmd`, and the
//! system reads no `#!` line. `search.rs` finds such files, `scripts.rs` starts scripts, and
//! `runtimes.rs` knows where Python and Node keep things on each system.

pub mod runtimes;
mod scripts;
mod search;

use std::borrow::Cow;
use std::io;
use std::path::{Path, is_separator};

pub use scripts::{file_to_start, interpreter_of, launched_script};
pub use search::{PATH_SEPARATOR, default_path, find_at, find_in, system_folders};

/// The endings of the files that Windows can start, in the order that it tries them by default.
const ENDINGS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];
/// Windows' error for a file that is no program.
const BAD_EXE_FORMAT: i32 = 193;

/// The shell that every machine of this system has, and the option that gives it a line to run.
pub const SHELL: [&str; 2] = if cfg!(windows) { ["cmd", "/c"] } else { ["sh", "-c"] };
/// Whether the system has `sh`, `chmod` and the like, which scripts from other authors assume.
pub const HAS_POSIX_TOOLS: bool = !cfg!(windows);

/// Tells whether a command is a path, as opposed to a name that is looked up.
pub fn is_path(command: &str) -> bool {
    command.contains(is_separator)
}

/// Gives the name by which a program is known, such as `npx` for `C:\nodejs\NPX.cmd`.
pub fn name_of(program: &(impl AsRef<Path> + ?Sized)) -> Cow<'_, str> {
    let file = program.as_ref().file_name().unwrap_or_default().to_str().unwrap_or_default();
    if cfg!(windows) { without_ending(file).to_lowercase().into() } else { file.into() }
}

/// Takes the ending that marks a program off the name of a `file`, on a system that has such.
pub fn without_ending(file: &str) -> &str {
    let Some(dot) = file.rfind('.') else { return file };
    let is_program = ENDINGS.iter().any(|ending| file[dot..].eq_ignore_ascii_case(ending));
    if cfg!(windows) && is_program { &file[..dot] } else { file }
}

/// Splits a line into words as a POSIX shell would. On Windows a backslash is part of a path,
/// unless a double quote follows it.
pub fn split_words(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    if !cfg!(windows) {
        return shell_words::split(line);
    }
    // No argument can hold a NUL, so it can stand in for the backslashes meanwhile.
    let words = shell_words::split(&line.replace('\\', "\0").replace("\0\"", "\\\""))?;
    Ok(words.iter().map(|word| word.replace('\0', "\\")).collect())
}

/// Makes a step for the [`SHELL`] that runs `line` in `folder`, and leaves later steps where they
/// were.
pub fn step_in_folder(folder: &str, line: &str) -> String {
    if cfg!(windows) {
        format!(r#"pushd "{folder}" && {line} && popd"#)
    } else {
        format!("(cd {} && {line})", shell_words::quote(folder))
    }
}

/// Says what to do about the `error` with which an existing `program` could not be started.
pub fn hint_for(program: &Path, error: &io::Error) -> Option<String> {
    if cfg!(windows) {
        let is_batch_file = has_ending(program, &[".bat", ".cmd"]);
        return match (error.kind(), error.raw_os_error(), interpreter_of(program)) {
            (io::ErrorKind::InvalidInput, None, _) if is_batch_file => {
                Some("a batch file takes no line break in an argument; pass it in `env`".into())
            }
            (_, Some(BAD_EXE_FORMAT), Some(name)) => {
                Some(format!("its `#!` line names `{name}`: install that, or put it on `PATH`"))
            }
            (_, Some(BAD_EXE_FORMAT), None) => {
                Some("it is no program for Windows: name its interpreter as `command`".into())
            }
            _ => None,
        };
    }
    match error.kind() {
        io::ErrorKind::NotFound if program.exists() => {
            Some("its `#!` line names a missing interpreter, or ends in CRLF".into())
        }
        io::ErrorKind::PermissionDenied if program.is_file() => {
            let program = program.to_string_lossy();
            Some(format!("make it executable: chmod +x {}", shell_words::quote(&program)))
        }
        _ => None,
    }
}

fn has_ending(file: &Path, endings: &[&str]) -> bool {
    let name = file.to_string_lossy().to_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}
