//! Telling what a project's team has committed for a client from what is one person's.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::section::repository_top;
use crate::harness::{git, real_path};
use crate::util::json::items;

/// Whether the project's own repository tracks the file. In doubt, the file is the user's.
pub fn is_committed(file: &Path, project: &Path) -> bool {
    // A link may lead into another repository, such as one of the user's dotfiles.
    real_path(file).starts_with(repository_top(project)) && git::is_tracked(file).unwrap_or(false)
}

/// The entry for `settings.local.json` that makes the `team`'s entry into the user's `own`.
pub fn own_changes(team: &Map<String, Value>, own: &Map<String, Value>) -> Map<String, Value> {
    let mut changes = own.clone();
    changes.retain(|key, value| team.get(key) != Some(value));
    if team.contains_key("enabled") && !own.contains_key("enabled") {
        changes.insert("enabled".into(), json!(true));
    }
    if let Some(excluded) = changes.shift_remove("excludeTools") {
        let by_team = team.get("excludeTools").unwrap_or(&Value::Null);
        let more = items(&excluded).filter(|glob| !items(by_team).any(|it| it == *glob));
        // A local `excludeTools` would replace the team's, and lift what they add to it later.
        for glob in more.filter_map(Value::as_str) {
            if let Value::Object(rules) = changes.entry("tools").or_insert(json!({})) {
                // The first rule that matches decides.
                rules.shift_insert(0, glob.into(), json!({"policy": "deny"}));
            }
        }
    }
    changes
}
