//! Asks whether a new sandboxed toolkit may use the paths among its arguments. A server that is told
//! to serve a folder is of no use without it.

use std::path::{Path, PathBuf, is_separator};

use crate::cli::context::CommandContext;
use crate::cli::editing::target::path_text;
use crate::cli::terminal::{output, prompt};
use crate::harness::expand_editor_variables;
use crate::platform::path_syntax::{is_on_share, path_in_file_url};
use crate::setup::sandbox::{SandboxAdditions, grantable_path};

/// Adds the paths that the user agrees to. `--yes` grants reading alone, and with no terminal
/// nothing is granted. A relative argument starts at `base`.
pub fn ask_about(
    context: &CommandContext,
    name: &str,
    arguments: &[String],
    base: &Path,
    additions: &mut SandboxAdditions,
) {
    for argument in arguments {
        let Some(path) = path_in(argument, base, context) else { continue };
        if additions.read.iter().chain(&additions.write).any(|it| path.starts_with(it)) {
            continue;
        }
        let shown = path_text(&path);
        if context.yes {
            output::note(&format!("`{name}` may read {shown}; --write would let it change that."));
            additions.read.push(path);
        } else if !prompt::is_possible() {
            let command = format!("kitbag sandbox {}", shell_words::join([name, "--read", &shown]));
            output::warning(&format!(
                "its sandbox leaves out {shown}, which its arguments name; grant that with --read \
                 or --write, or later with `{command}`"
            ));
        } else if prompt::confirm(&format!("Its arguments name {shown}. May it read that?"), true) {
            if prompt::confirm("May it change that too?", false) {
                additions.write.push(path);
            } else {
                additions.read.push(path);
            }
        }
    }
}

/// Finds an existing path in an argument such as `~/notes`, `--root=docs` or `sqlite:///shop.db`.
fn path_in(argument: &str, base: &Path, context: &CommandContext) -> Option<PathBuf> {
    let value = match argument.split_once('=') {
        Some((flag, value)) if !flag.contains(is_separator) => value,
        _ => argument,
    };
    let prefixes = ["sqlite:///", "file://"];
    let value =
        prefixes.iter().find_map(|it| value.strip_prefix(it)).map_or(value, path_in_file_url);
    if value.is_empty() || is_on_share(value) {
        return None;
    }
    let value = expand_editor_variables(value, base, &context.dirs.home);
    let typed = if value.starts_with('~') { PathBuf::from(value) } else { base.join(value) };
    grantable_path(&typed, &context.dirs).ok().filter(|path| path.exists())
}
