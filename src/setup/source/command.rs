//! A command, as it was typed.

use std::path::Path;

use serde_json::json;

use super::{Programs, npm, pypi};
use crate::setup::Draft;
use crate::setup::template::literal;

/// Pins the package of a plain `npx` or `uvx`. `words` is not empty.
pub async fn from_command(programs: &Programs, words: &[String], working_dir: &Path) -> Draft {
    let mut command = words[0].clone();
    let mut args = words[1..].to_vec();
    let version = pin(programs, &command, &mut args, working_dir).await;

    // The settings' relative paths start at the harness, and the user's where they typed them.
    let is_relative = |word: &str| {
        !word.is_empty() && Path::new(word).is_relative() && working_dir.join(word).exists()
    };
    let here = match working_dir.strip_prefix(&programs.base) {
        Ok(within) => Path::new(".").join(within),
        Err(_) => working_dir.into(),
    };
    let has_moved = working_dir != programs.base;
    if has_moved && command.contains('/') && is_relative(&command) {
        command = literal(&here.join(command.trim_start_matches("./")).to_string_lossy());
    }
    let mut draft = Draft::new("", json!({"command": command}));
    let needs_cwd = args.iter().any(|arg| arg.rsplit('=').next().is_some_and(is_relative));
    draft.add_arguments(args);
    if has_moved && needs_cwd {
        draft.entry.insert("cwd".into(), json!(literal(&here.to_string_lossy())));
    }
    Draft { version, ..draft }
}

/// Pins the package in `args`. One that cannot be looked up is left for the first start to report.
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
