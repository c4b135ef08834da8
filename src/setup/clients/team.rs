//! Telling what a project's team has committed for a client from what is one person's.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::interface::folders::repository_top;
use super::interface::section::Section;
use super::servers::translate::kitbag_command;
use crate::harness::{git, real_path};
use crate::setup::edit::{self, SettingsEdit};
use crate::util::json::{items, members};

/// The command of a portable entry, which each machine finds on its `PATH`.
pub const PORTABLE_COMMAND: &str = "kitbag";

/// Gives the file's settings as the index of the project's own repository has them. Whatever the
/// file has beyond those is the user's. In doubt this gives `None`, so that all of the file counts
/// as the user's.
pub fn staged_settings(file: &Path, project: &Path) -> Option<Value> {
    let real = real_path(file);
    // A link may lead into another repository, such as one of the user's dotfiles.
    if !real.starts_with(repository_top(project)) || !git::is_tracked(file).unwrap_or(false) {
        return None;
    }
    let text = git::staged_text(&real)?;
    edit::parse(file, text.trim_start_matches('\u{feff}')).ok()
}

/// Tells whether the team has committed, in this section, an entry that finds kitbag by its name.
pub fn has_portable_entry(section: &Section, project: &Path) -> bool {
    let Some(staged) = staged_settings(&section.file, project) else { return false };
    let entries = edit::at(&staged, &section.keys).into_iter().flat_map(members);
    let mut commands = entries.filter_map(|(name, entry)| kitbag_command(name, entry));
    commands.any(|(command, _)| command == PORTABLE_COMMAND)
}

/// Gives a warning for each file in which the `edits` change what the team has committed.
pub fn warnings_about_commits<'a>(
    edits: impl Iterator<Item = (&'a PathBuf, &'a SettingsEdit)>,
    project: &Path,
) -> Vec<String> {
    let mut by_file: IndexMap<_, Vec<_>> = IndexMap::new();
    for (file, edit) in edits {
        by_file.entry(file).or_default().push(edit);
    }
    let mut warnings = Vec::new();
    for (file, edits) in by_file {
        let Some(staged) = staged_settings(file, project) else { continue };
        if edits.iter().any(|it| edit::at(&staged, it.keys()).is_some()) {
            warnings.push(format!(
                "git tracks {}, and kitbag is registered only for you: committing this change \
                 takes the servers or their rules from your teammates",
                file.display()
            ));
        }
    }
    warnings
}

/// Gives the entry for `settings.local.json` that turns the `team`'s entry into the user's `own`.
pub fn own_changes(team: &Map<String, Value>, own: &Map<String, Value>) -> Map<String, Value> {
    let mut changes = own.clone();
    changes.retain(|key, value| team.get(key) != Some(value));
    if team.contains_key("enabled") && !own.contains_key("enabled") {
        changes.insert("enabled".into(), json!(true));
    }
    if let Some(excluded) = changes.shift_remove("excludeTools") {
        let by_team = team.get("excludeTools").unwrap_or(&Value::Null);
        let more = items(&excluded).filter(|glob| !items(by_team).any(|it| it == *glob));
        // A local `excludeTools` would replace the team's list, and so lift whatever the team adds
        // to it later. Rules that deny the tools do not.
        for glob in more.filter_map(Value::as_str) {
            if let Value::Object(rules) = changes.entry("tools").or_insert(json!({})) {
                // The first rule that matches decides.
                rules.shift_insert(0, glob.into(), json!({"policy": "deny"}));
            }
        }
    }
    changes
}
