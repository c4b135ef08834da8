//! What a client's file works with when `disconnect` writes kitbag's limits into the client.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::Value;

use super::section::{RuleFile, Section, rule_file_for};
use crate::setup::edit::{self, SettingsEdit};

/// A tool that the client is to deny, or to ask about.
pub struct ToolRestriction<'a> {
    /// The server's own name for the tool.
    pub tool: &'a str,
    /// The tool is to be denied. Otherwise the client is to ask before each call.
    pub is_denial: bool,
    /// All of the server's tools. The list is empty if they are not known.
    pub all_tools: &'a [&'a str],
}

/// A server that `disconnect` puts back, with the means to change its settings.
pub struct RestoredServer<'a> {
    pub name: &'a str,
    pub section: &'a Section,
    /// The server's entry, as the client had it.
    pub written: &'a Value,
    pub rule_files: &'a [RuleFile],
    pub pending: &'a mut PendingEdits,
}

/// The new values and lists for a client's files, each under its file and keys. They are gathered
/// first because several tools and servers may add to one list.
#[derive(Default)]
pub struct PendingEdits {
    values: IndexMap<(PathBuf, Vec<String>), Value>,
    lists: IndexMap<(PathBuf, Vec<String>), Vec<Value>>,
}

impl RestoredServer<'_> {
    /// Sets a value in the file that has the server's entry.
    pub fn set_in_file(&mut self, keys: &[&str], value: impl Into<Value>) {
        let keys = keys.iter().map(ToString::to_string).collect();
        self.pending.values.insert((self.section.file.clone(), keys), value.into());
    }

    /// Sets a value in the server's entry.
    pub fn set_in_entry(&mut self, keys: &[&str], value: impl Into<Value>) {
        let keys = self.section.keys_to(&[&[self.name], keys].concat());
        self.pending.values.insert((self.section.file.clone(), keys), value.into());
    }

    /// Gives a list in the file that has the server's entry, for the caller to change.
    pub fn list_in_file(&mut self, keys: &[&str]) -> &mut Vec<Value> {
        self.list_in(&self.section.file, keys)
    }

    /// Gives a list in the server's entry, for the caller to change.
    pub fn list_in_entry(&mut self, key: &str) -> &mut Vec<Value> {
        let keys = self.section.keys_to(&[self.name, key]);
        self.pending.list(&self.section.file, keys, self.written.get(key))
    }

    /// Adds a rule to one of the lists under `permissions`, in a file that reaches as far as the
    /// server does. Returns false if the client has no such file.
    pub fn add_permission(&mut self, list: &str, rule: String) -> bool {
        let Some(file) = rule_file_for(self.rule_files, self.section.level) else { return false };
        let rules = self.list_in(&file.path, &["permissions", list]);
        let rule = Value::from(rule);
        if !rules.contains(&rule) {
            rules.push(rule);
        }
        true
    }

    fn list_in(&mut self, path: &Path, keys: &[&str]) -> &mut Vec<Value> {
        let file = self.rule_files.iter().find(|file| file.path == path);
        let present = file.and_then(|file| edit::at(&file.value, keys));
        self.pending.list(path, keys.iter().map(ToString::to_string).collect(), present)
    }
}

impl PendingEdits {
    pub fn by_file(&self) -> IndexMap<&Path, Vec<SettingsEdit>> {
        let mut edits: IndexMap<&Path, Vec<SettingsEdit>> = IndexMap::new();
        for ((file, keys), value) in &self.values {
            edits.entry(file).or_default().push(SettingsEdit::set(keys, value.clone()));
        }
        for ((file, keys), list) in &self.lists {
            edits.entry(file).or_default().push(SettingsEdit::set(keys, list.clone()));
        }
        edits
    }

    /// Gives the pending list at these keys, which starts as a copy of the `present` one.
    fn list(&mut self, file: &Path, keys: Vec<String>, present: Option<&Value>) -> &mut Vec<Value> {
        let present = present.and_then(Value::as_array).cloned().unwrap_or_default();
        self.lists.entry((file.into(), keys)).or_insert(present)
    }
}
