//! Keeping a project's limits on a core toolkit that is renamed. They hold by its name.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::names::NameChange;
use super::settings::{holds_patterns, with_patterns_renamed};
use crate::Diagnostic;
use crate::harness::{Location, TOOLKIT_FILE, Trust, read_text_lossy};
use crate::setup::Editor;
use crate::setup::edit::{self, Transaction};
use crate::util::dirs::Dirs;
use crate::util::json::members;

/// The keys with which a person's own entry switches a core toolkit off in one project.
const SWITCHES: [&str; 3] = ["enabled", "disabled", "isActive"];

/// Tells whether the project's files may say anything of either name.
pub fn is_concerned(project: &Location, change: &NameChange) -> bool {
    let files = [Some(project.settings.clone()), project.local_settings()];
    let texts: Vec<_> = files.iter().flatten().filter_map(|it| read_text_lossy(it).ok()).collect();
    [&change.old, &change.new].into_iter().any(|name| {
        folder_of(project, name).is_some() || texts.iter().any(|text| text.contains(name))
    })
}

/// Gives the project's limits to the new name, in its `settings.local.json`. The team's files stay
/// as they are, since each teammate has a core of their own.
pub fn carry(
    dirs: &Dirs,
    project: &Location,
    change: &NameChange,
    transaction: &mut Transaction,
    warnings: &mut Vec<String>,
) -> Result<(), Diagnostic> {
    let NameChange { old, new, .. } = change;
    let editor = Editor::new(project.clone(), Trust::new(dirs).covers(&project.base))?;
    let Some(local) = editor.local() else { return Ok(()) };
    let entries = editor.all_entries()?;
    let local_entries = local.entries()?;
    let root = project.root();
    if folder_of(project, new).is_some()
        || has_server(entry_of(&entries, new))
        || !entry_of(&local_entries, new).is_null()
    {
        let why = Diagnostic::new(format!("there is a `{new}` already, in {}", root.display()));
        return Err(why.hint("choose another name, since the core toolkit would take its place"));
    }

    let folder = folder_of(project, old);
    let manifest = folder.as_ref().map(|it| edit::read(&it.join(TOOLKIT_FILE))).transpose()?;
    let mut limits = limits_in(entry_of(&entries, old), &manifest.unwrap_or_default());
    let own_entry = entry_of(&local_entries, old);
    let switches = members(own_entry).filter(|(key, _)| SWITCHES.contains(&key.as_str()));
    limits.extend(switches.map(|(key, value)| (key.clone(), value.clone())));
    let has_own_server = folder.is_some() || has_server(entry_of(&entries, old));
    if has_own_server {
        warnings.push(format!("the `{old}` in {} is no longer shadowed by core's", root.display()));
    }
    if limits.is_empty() {
        return Ok(());
    }

    let file = &local.location.settings;
    let limits = with_patterns_renamed(file, &Value::from(limits).to_string(), &[], change)?;
    let limits = edit::parse(file, &limits)?;
    let keys = members(&limits).map(|(key, value)| (&**new, &**key, value.clone()));
    let mut edits = local.entry_edits(keys.collect())?;
    let is_the_team_s = folder.is_some() || !entry_of(&editor.entries()?, old).is_null();
    if is_the_team_s {
        warnings.push(format!(
            "{} limits `{old}`, so {} has a copy of those limits for `{new}`; the team's later \
             changes to them do not reach it",
            root.display(),
            file.display()
        ));
    } else if !has_own_server {
        edits.extend(Editor::removal_edits(old));
    }
    transaction.keep_private(file)?;
    transaction.edit(file, &edits).map(drop)
}

/// Gives the keys that limit a toolkit. Those of its entry win over those of its folder.
fn limits_in(entry: &Value, manifest: &Value) -> Map<String, Value> {
    let mut limits = Map::new();
    for (key, value) in members(entry).chain(members(manifest)) {
        if !holds_patterns(key) && key != "onChange" && key != "prefix" {
            continue;
        }
        if let Value::Object(rules) = limits.entry(key).or_insert(value.clone()) {
            for (pattern, rule) in members(value) {
                rules.entry(pattern).or_insert(rule.clone());
            }
        }
    }
    limits
}

fn folder_of(project: &Location, toolkit: &str) -> Option<PathBuf> {
    project.toolkit_folder(toolkit).filter(|folder| folder.is_dir())
}

fn entry_of<'a>(entries: &'a [(String, Value)], toolkit: &str) -> &'a Value {
    entries.iter().find(|(name, _)| name == toolkit).map_or(&Value::Null, |(_, entry)| entry)
}

fn has_server(entry: &Value) -> bool {
    ["command", "url", "source"].iter().any(|key| entry.get(key).is_some())
}
