//! A toolkit for a command that the user has typed.

use std::path::{Path, is_separator};

use serde_json::{Value, json};

use super::{Programs, npm, pypi};
use crate::harness::unwrap_cmd;
use crate::platform::path_syntax::with_slashes;
use crate::setup::Draft;
use crate::setup::template::literal;

/// Makes a draft that runs `words`, which must not be empty. The package of a plain `npx` or `uvx`
/// command is pinned.
pub async fn from_command(programs: &Programs, words: &[String], working_dir: &Path) -> Draft {
    let unwrapped = unwrap_cmd(&json!(words), &Value::Null).ok().flatten();
    let words = unwrapped.as_deref().unwrap_or(words);
    let mut command = words[0].clone();
    let mut args = words[1..].to_vec();
    let version = pin(programs, &command, &mut args, working_dir).await;

    // A relative path in the settings starts at the harness, whereas the user's starts in the
    // working directory.
    let is_relative = |word: &str| {
        !word.is_empty() && Path::new(word).is_relative() && working_dir.join(word).exists()
    };
    let here = match working_dir.strip_prefix(&programs.base) {
        Ok(within) => Path::new(".").join(within),
        Err(_) => working_dir.into(),
    };
    let has_moved = working_dir != programs.base;
    if has_moved && command.contains(is_separator) && is_relative(&command) {
        command =
            literal(&with_slashes(here.join(with_slashes(&command).trim_start_matches("./"))));
    } else if is_relative(&command) {
        command = with_slashes(&command);
    }
    // Teammates on other systems read only `/` as a separator.
    for arg in args.iter_mut().filter(|arg| arg.rsplit('=').next().is_some_and(is_relative)) {
        *arg = with_slashes(&*arg);
    }
    let mut draft = Draft::new("", json!({"command": command}));
    let needs_cwd = args.iter().any(|arg| arg.rsplit('=').next().is_some_and(is_relative));
    draft.add_arguments(args);
    if has_moved && needs_cwd {
        draft.entry.insert("cwd".into(), json!(literal(&with_slashes(&here))));
    }
    Draft { version, ..draft }
}

/// Pins the package in `args`, and gives its version. A package that cannot be looked up is left
/// for the first start to report.
async fn pin(
    programs: &Programs,
    command: &str,
    args: &mut [String],
    here: &Path,
) -> Option<String> {
    let mut words = args.iter_mut().skip_while(|arg| ["-y", "--yes", "-q"].contains(&arg.as_str()));
    let first = words.next()?;
    match command {
        "npx" if !here.join("node_modules/.bin").join(&first).exists() => {
            let version = npm::version_of(programs, first).await.ok()?;
            *first = format!("{}@{version}", npm::name_in(first));
            Some(version)
        }
        "uvx" if !first.starts_with("python@") && first != "python" => {
            let is_from = first == "--from";
            let package = if is_from { words.next()? } else { first };
            let version = pypi::release_of(programs, package).await.ok()?.version;
            let requirement = pypi::requirement(package, &version);
            *package = if is_from { requirement } else { requirement.replace("==", "@") };
            Some(version)
        }
        _ => None,
    }
}
