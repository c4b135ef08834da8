//! Writing a tool's policy into the settings, where no other rule comes before it.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::Editor;
use super::edit::{self, SettingsEdit};
use crate::harness::{Origin, Policy};

impl Editor {
    /// Gives the edits that make room for rules under `tools`. An entry copied from Copilot has a
    /// list of the tools to show there, which moves to `includeTools`.
    pub fn edits_to_move_tool_list(settings: &Value, toolkit: &str) -> Vec<SettingsEdit> {
        let keys = |key| [Self::section_for(settings, toolkit), toolkit, key];
        let list = edit::at(settings, &keys("tools")).and_then(Value::as_array);
        let Some(names) = list.filter(|list| list.iter().all(Value::is_string)) else {
            return Vec::new();
        };
        let mut edits = vec![SettingsEdit::remove(&keys("tools"))];
        if !names.contains(&json!("*")) {
            edits.push(SettingsEdit::set(&keys("includeTools"), json!(names)));
        }
        edits
    }

    /// Makes the edit that gives `policy` to the tools of `toolkit` that `pattern` matches.
    /// `settings` is the content of `file`, and `deciding` are the rules that give those tools
    /// their policies now.
    pub fn policy_edit(
        (file, settings): (&Path, &Value),
        toolkit: &str,
        (pattern, policy): (&str, Policy),
        deciding: &[Origin],
    ) -> SettingsEdit {
        let keys = [Self::section_for(settings, toolkit), toolkit, "tools"];
        let no_rules = Map::new();
        let rules = edit::at(settings, &keys).and_then(Value::as_object).unwrap_or(&no_rules);
        let position = |pattern: &str| rules.keys().position(|key| key == pattern);
        let rivals = deciding.iter().filter(|origin| origin.file == *file);
        let first_rival = rivals.filter_map(|origin| position(&origin.pattern)).min();

        let mut pattern = pattern.to_owned();
        while let Some(own) = position(&pattern) {
            if rules[&pattern].is_object() && first_rival.is_none_or(|rival| own <= rival) {
                return SettingsEdit::set(
                    &[&keys[..], &[&*pattern, "policy"]].concat(),
                    json!(policy),
                );
            }
            if rules[&pattern].as_object().is_none_or(|it| it.keys().all(|key| key == "policy")) {
                break;
            }
            // Moving the existing rule to the front would also put its other keys ahead. So a new
            // rule is added, whose pattern in braces means the same.
            pattern = format!("{{{pattern}}}");
        }
        SettingsEdit::set(&[&keys[..], &[&*pattern]].concat(), json!({"policy": policy})).first()
    }
}
