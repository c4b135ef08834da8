//! What a rename would spoil outside the settings: another toolkit's data, and what git ignores.

use std::path::Path;

use crate::Diagnostic;
use crate::harness::{Harnesses, Location, Plan, Scope, git};
use crate::install::ToolkitData;
use crate::util::dirs::Dirs;

/// Fails if a removed toolkit has left data under the name `new`, since no command could reach that
/// data afterwards.
pub fn check_no_data_left(
    dirs: &Dirs,
    (harnesses, plan): (&Harnesses, &Plan),
    harness: &Location,
    new: &str,
) -> Result<(), Diagnostic> {
    let folders = ToolkitData::find(dirs, plan, harness, new)?.all_folders()?;
    if folders.is_empty() {
        return Ok(());
    }
    let folders: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
    let needs_flag = harness.scope == Scope::Core && harnesses.project().is_some();
    let global = if needs_flag { " --global" } else { "" };
    let why = format!("an earlier `{new}` has left its data in {}", folders.join(" and "));
    Err(Diagnostic::new(why).hint(format!(
        "choose another name, or delete that data with `kitbag remove {new} --data{global}`"
    )))
}

/// Fails if git ignores something in the folder `old` only by that folder's name.
pub fn check_stays_ignored(toolkits: &Path, old: &str, new: &str) -> Result<(), Diagnostic> {
    let Some(found) = git::exposed_by_rename(toolkits, old, new)? else { return Ok(()) };
    let git::IgnoreMatch { file, pattern, path } = found;
    let file = file.display();
    Err(Diagnostic::new(format!("git would no longer ignore {}", path.display()))
        .cause(format!("the pattern `{pattern}` in {file} does not match it under `{new}`"))
        .hint(format!("add the same pattern with `{new}` to that file, and try again")))
}
