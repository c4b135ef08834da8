//! A harness's settings with one person's `settings.local.json` laid over them.

use super::SettingsFile;
use super::json::{Node, Value};
use crate::harness::entry::rules;

/// Lays the local settings over the shared ones. An entry that is `null` in the local file is left
/// out.
pub fn merge(shared: &SettingsFile, local: &SettingsFile) -> SettingsFile {
    let mut merged = shared.clone();
    for change in &local.entries {
        if change.is_null() {
            merged.entries.retain(|entry| entry.key != change.key);
            continue;
        }
        match merged.entries.iter_mut().find(|entry| entry.key == change.key) {
            Some(entry) => *entry = overlay(entry, change, true),
            None => merged.entries.push(change.clone()),
        }
    }
    merged.options = match (merged.options, &local.options) {
        (Some(shared), Some(local)) => Some(overlay(&shared, local, false)),
        (shared, local) => shared.or_else(|| local.clone()),
    };
    merged.warnings.extend_from_slice(&local.warnings);
    merged.misplaced_guards.extend(local.misplaced_guards.clone());
    merged
}

/// Objects are merged key by key, and any other value replaces the shared one. Local members come
/// last, so that `enabled` also wins over its synonym `disabled`.
fn overlay(shared: &Node, local: &Node, is_entry: bool) -> Node {
    let (Value::Object(members), Value::Object(changes)) = (&shared.value, &local.value) else {
        return local.clone();
    };
    // Another client's list of tools and kitbag's rules both stand under `tools`, and neither
    // replaces the other.
    let replaces = |change: &Node, member: &Node| {
        let is_same_kind = rules::is_list_of_names(change) == rules::is_list_of_names(member);
        change.key == member.key && (!is_entry || is_same_kind || change.is_null())
    };
    let is_kept = |member: &&Node| !changes.iter().any(|change| replaces(change, member));
    let changed = |change: &Node| match shared.get(&change.key).filter(|it| replaces(change, it)) {
        Some(member) if change.key == "tools" && is_entry => rules::layer(member, change),
        Some(member) => overlay(member, change, false),
        None => change.clone(),
    };
    let kept = members.iter().filter(is_kept).cloned();
    shared.with(Value::Object(kept.chain(changes.iter().map(changed)).collect()))
}
