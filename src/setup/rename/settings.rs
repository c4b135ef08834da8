//! The names of a toolkit in kitbag's settings: the key of its entry, the patterns in that entry,
//! and the profiles.

use std::path::Path;

use serde_json::Value;

use super::names::NameChange;
use crate::Diagnostic;
use crate::harness::{DISABLED_CORE, Globs, Profile, SECTIONS};
use crate::setup::edit::{self, SettingsEdit};
use crate::util::json::{list as as_list, members};

/// Tells whether a key of an entry holds patterns of tools, in kitbag's spelling or a client's.
pub fn holds_patterns(key: &str) -> bool {
    key.to_lowercase().ends_with("tools")
}

/// Gives the text of a settings file with the toolkit's entry renamed where it stands.
pub fn with_entry_renamed(
    file: &Path,
    text: &str,
    change: &NameChange,
) -> Result<String, Diagnostic> {
    let mut text = text.to_owned();
    for section in SECTIONS {
        let keys = [section, &change.old];
        text = with_patterns_renamed(file, &text, &keys, change)?;
        text = edit::rename_member(file, &text, &keys, &change.new)?;
    }
    Ok(text)
}

/// Gives the text with the new name in the filters, rules and examples of the entry that `keys` lead to.
pub fn with_patterns_renamed(
    file: &Path,
    text: &str,
    keys: &[&str],
    change: &NameChange,
) -> Result<String, Diagnostic> {
    let settings = edit::parse(file, text)?;
    let entry = edit::at(&settings, keys).unwrap_or(&Value::Null);
    let mut text = text.to_owned();
    for (key, value) in members(entry).filter(|(key, _)| holds_patterns(key)) {
        let keys = [keys, &[key]].concat();
        if value.is_object() {
            // The rules keep their places, since the first one that matches decides.
            for (pattern, _) in members(value) {
                if let Some(renamed) = change.tool_pattern(pattern)? {
                    let rule = [&keys[..], &[pattern]].concat();
                    text = edit::rename_member(file, &text, &rule, &renamed)?;
                }
            }
        } else {
            let renamed = SettingsEdit::set(&keys, renamed_filter(value, change)?);
            text = edit::apply(file, &text, &[renamed])?.0;
        }
    }
    if let Some(examples) = entry["examples"].as_array() {
        let mut renamed = examples.clone();
        for example in &mut renamed {
            if let Some(tool) = example["tool"].as_str().and_then(|it| change.example_tool(it)) {
                example["tool"] = tool.into();
            }
        }
        if renamed != *examples {
            let renamed = SettingsEdit::set(&[keys, &["examples"]].concat(), renamed);
            text = edit::apply(file, &text, &[renamed])?.0;
        }
    }
    Ok(text)
}

/// Gives the edit that keeps a core toolkit switched off in a project, if `settings` switch it off.
pub fn disabled_core_edit(settings: &Value, change: &NameChange) -> Option<SettingsEdit> {
    let mut names = as_list(settings["kitbag"][DISABLED_CORE].clone());
    names.retain(|name| *name != change.new);
    *names.iter_mut().find(|name| **name == change.old)? = change.new.as_str().into();
    Some(SettingsEdit::set(&["kitbag", DISABLED_CORE], names))
}

/// A filter is one pattern, or a list of them.
fn renamed_filter(filter: &Value, change: &NameChange) -> Result<Value, Diagnostic> {
    match filter {
        Value::String(pattern) => {
            Ok(change.tool_pattern(pattern)?.map_or(filter.clone(), Value::from))
        }
        Value::Array(list) => list.iter().map(|item| renamed_filter(item, change)).collect(),
        _ => Ok(filter.clone()),
    }
}

/// Gives the edits with which the profiles in `settings` grant and leave out what they did. With
/// `keeps_old`, the old name stays beside the new one, for other toolkits of that name.
pub fn profile_edits(
    settings: &Value,
    change: &NameChange,
    keeps_old: bool,
    warnings: &mut Vec<String>,
) -> Result<Vec<SettingsEdit>, Diagnostic> {
    let mut edits = Vec::new();
    for (name, profile) in members(&settings["kitbag"]["profiles"]) {
        let written = as_list(profile.clone());
        let mut list = Vec::new();
        for item in &written {
            let text = item.as_str().unwrap_or_default();
            let pattern = text.strip_prefix(Profile::NOT).unwrap_or(text);
            let sign = &text[..text.len() - pattern.len()];
            let renamed = change.toolkit_pattern(pattern)?;
            if renamed.is_none() || keeps_old {
                list.push(item.clone());
            }
            let successors = match renamed {
                // A wildcard may match a tool only by the hash or the short prefix of its old name.
                Some(renamed) => {
                    let lost = change.tools_lost_between(pattern, &renamed);
                    [vec![renamed], lost].concat()
                }
                None => change.missed_by(pattern),
            };
            for pattern in successors {
                let item = Value::from(format!("{sign}{pattern}"));
                if !written.contains(&item) && !list.contains(&item) {
                    list.push(item);
                }
            }
        }
        let grants = |toolkit: &str| {
            let granted =
                written.iter().filter_map(Value::as_str).filter(|it| !it.starts_with(Profile::NOT));
            let globs = Globs::new(granted.map(String::from).collect()).unwrap_or_default();
            globs.matches(toolkit) || globs.matches(&format!("{toolkit}__"))
        };
        if grants(&change.new) && !grants(&change.old) {
            let NameChange { old, new, .. } = change;
            warnings.push(format!(
                "profile `{name}` did not grant `{old}`, and grants `{new}`: add `!{new}` to leave it out"
            ));
        }
        if list != written {
            edits.push(SettingsEdit::set(&["kitbag", "profiles", name], list));
        }
    }
    Ok(edits)
}
