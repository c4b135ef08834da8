//! Adding kitbag to the lists that name the only servers which a client starts.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::entry::{ConnectRequest, KitbagEntry};
use crate::setup::clients::interface::section::{RuleFile, SettingsLevel};
use crate::setup::clients::servers::config::ClientConfig;
use crate::setup::clients::servers::policy::ALLOWED;
use crate::setup::edit::{self, SettingsEdit};
use crate::util::json::items;

pub struct Admission<'a> {
    pub request: &'a ConnectRequest,
    pub config: &'a ClientConfig,
    pub entry: &'a KitbagEntry,
}

impl Admission<'_> {
    /// Says why the client will not start kitbag in spite of [`Self::policy_edits`], if it will not.
    pub fn why_blocked(&self) -> Option<String> {
        let identity = self.entry.identity(self.request);
        let file = self.config.server_policy().blocking_file(&identity, &self.admissions())?;
        Some(format!(
            "the lists of servers in {} keep {} from starting kitbag: have it allowed there, and \
             connect again",
            file.path.display(),
            self.request.client.title
        ))
    }

    /// Gives the edits that add kitbag to `allowedMcpServers`.
    pub fn policy_edits(&self, warnings: &mut Vec<String>) -> Vec<(PathBuf, SettingsEdit)> {
        let earlier = json!({"serverCommand": self.entry.old_command()});
        let mut edits = Vec::new();
        for (file, item) in self.admissions() {
            let others = items(&file.value[ALLOWED]).filter(|it| **it != earlier).cloned();
            let list: Vec<_> = others.chain([item]).collect();
            warnings.push(format!("kitbag joins `{ALLOWED}` in {}", file.path.display()));
            edits.push((file.path.clone(), SettingsEdit::set(&[ALLOWED], list)));
        }
        edits
    }

    /// Gives the project's files that are to name paths of this machine.
    pub fn machine_files(&self) -> Vec<PathBuf> {
        if self.request.is_portable {
            return Vec::new();
        }
        let mut files = Vec::new();
        let section = &self.config.sections[0];
        if section.level == SettingsLevel::Project {
            files.push(section.file.clone());
        }
        for (file, item) in self.admissions() {
            if file.level != Some(SettingsLevel::User) && item.get("serverName").is_none() {
                files.push(file.path.clone());
            }
        }
        files
    }

    fn admissions(&self) -> Vec<(&RuleFile, Value)> {
        let identity = self.entry.identity(self.request);
        let level = self.config.sections[0].level;
        self.config.server_policy().admissions(&identity, level, self.request.is_portable)
    }

    /// Gives the edits that add kitbag to each list whose servers also run without asking.
    pub fn approving_edits(&self, warnings: &mut Vec<String>) -> Vec<(PathBuf, SettingsEdit)> {
        let Some(allowlist) = &self.request.client.rules.server_allowlist else {
            return Vec::new();
        };
        let key = allowlist.keys.join(".");
        let name = json!(self.entry.name);
        let mut edits = Vec::new();
        for file in &self.config.rule_files {
            let list = edit::at(&file.value, allowlist.keys).and_then(Value::as_array);
            let mut list = list.cloned().unwrap_or_default();
            if list.is_empty() {
                continue;
            }
            if !list.contains(&name) && !list.contains(&json!("*")) {
                let path = file.path.display();
                warnings.push(match file.level {
                    Some(_) => {
                        format!("kitbag joins `{key}` in {path}, so its tools run without asking")
                    }
                    None => {
                        format!("`{key}` in {path} must name kitbag, or it will not start")
                    }
                });
                list.push(name.clone());
            }
            if file.level.is_some() {
                edits.push((file.path.clone(), SettingsEdit::set(allowlist.keys, list)));
            }
        }
        edits
    }
}
