//! What a client's file works with when it reads the rules about one server's tools.

use std::path::PathBuf;
use std::rc::Rc;

use serde_json::Value;

use super::rule::{ClientRule, Decision, ListedTool, Place, Speller, Spelling, ToolNamer};
use super::section::{RuleFile, Section, SettingsLevel};
use crate::util::json::items;

/// The keys of an entry that list the tools which run without asking.
pub const APPROVAL_LISTS: [&str; 2] = ["autoApprove", "alwaysAllow"];

pub struct RuleReader<'a> {
    /// The client's files of rules, in rising precedence.
    pub files: &'a [RuleFile],
    pub tool_name: ToolNamer,
    /// The name of kitbag's entry in the client.
    pub kitbag: &'a str,
    /// The section that has kitbag's entry, or will get it.
    pub kitbag_section: &'a Section,
    pub server: &'a str,
    /// The server's entry, as the client has it.
    pub written: &'a Value,
    /// The server's tools. The list is empty if they are not known.
    pub tools: &'a [ListedTool],
}

impl RuleReader<'_> {
    /// Gives the name by which the client's rules know a tool of the server.
    pub fn name(&self, tool: &str) -> String {
        (self.tool_name)(self.server, tool)
    }

    /// Gives the path of the user's main file of rules.
    pub fn user_file(&self) -> PathBuf {
        let user = self.files.iter().find(|file| file.level == Some(SettingsLevel::User));
        user.map(|file| file.path.clone()).unwrap_or_default()
    }

    /// Gives the file that has kitbag's entry, without its content, for making a [`Place`] there.
    pub fn kitbag_file(&self) -> RuleFile {
        let Section { file, level, .. } = self.kitbag_section;
        RuleFile { path: file.clone(), level: Some(*level), value: Value::Null }
    }

    /// Describes a list of tool names in a file.
    pub fn list(&self, file: &RuleFile, keys: &[&str]) -> Place {
        let tool_name = self.tool_name;
        let kitbag = self.kitbag.to_owned();
        Place {
            file: if file.level.is_some() { file.path.clone() } else { self.user_file() },
            level: file.level,
            keys: keys.iter().map(ToString::to_string).collect(),
            takes_globs: true,
            spell: Rc::new(move |tool| Spelling::Item(tool_name(&kitbag, tool).into())),
        }
    }

    /// Describes an object in a file, in which each tool's name is to get `value`.
    pub fn object(&self, file: &RuleFile, keys: &[&str], value: &Value) -> Place {
        let tool_name = self.tool_name;
        let kitbag = self.kitbag.to_owned();
        let value = value.clone();
        let spell = move |tool: &str| Spelling::Member(tool_name(&kitbag, tool), value.clone());
        Place { spell: Rc::new(spell), ..self.list(file, keys) }
    }

    /// Describes a key of kitbag's own entry. It is an object if there is a `value` to give each
    /// tool, and otherwise a list.
    pub fn in_kitbag_entry(&self, key: &str, value: Option<Value>) -> Place {
        let section = self.kitbag_section;
        Place {
            file: section.file.clone(),
            level: Some(section.level),
            keys: section.keys_to(&[self.kitbag, key]),
            takes_globs: false,
            spell: without_server_name(value),
        }
    }

    /// Reads the lists `allow`, `ask` and `deny` under each file's `permissions`. `pattern_of` gives
    /// the pattern of one item, or `None` for an item that is not about MCP tools. `place_of`
    /// describes the list with these keys.
    pub fn permission_lists(
        &self,
        pattern_of: impl Fn(&str, Decision) -> Option<String>,
        place_of: impl Fn(&RuleFile, &[&str]) -> Place,
    ) -> Vec<ClientRule> {
        let lists = [("allow", Decision::Allow), ("ask", Decision::Ask), ("deny", Decision::Deny)];
        let mut rules = Vec::new();
        for (key, decision) in lists {
            for file in self.files {
                for text in texts(&file.value["permissions"][key]) {
                    let Some(pattern) = pattern_of(text, decision) else { continue };
                    let rule =
                        ClientRule::new(decision, pattern, place_of(file, &["permissions", key]));
                    rules.push(ClientRule { item: Some(text.into()), ..rule });
                }
            }
        }
        rules
    }
}

/// Reads the rules of a client that lists the approved tools in each server's entry.
pub fn approvals_in_entry(reader: &RuleReader) -> Vec<ClientRule> {
    let mut rules = Vec::new();
    for key in APPROVAL_LISTS {
        for tool in texts(&reader.written[key]) {
            let place = reader.in_kitbag_entry(key, None);
            rules.push(ClientRule::new(Decision::Allow, reader.name(tool), place));
        }
    }
    rules
}

/// Spells a rule with the tool's name alone: as a member with `value`, or else as a list's item.
pub fn without_server_name(value: Option<Value>) -> Speller {
    Rc::new(move |tool| match &value {
        Some(value) => Spelling::Member(tool.into(), value.clone()),
        None => Spelling::Item(tool.into()),
    })
}

/// Reads any of the words that clients have for a decision.
pub fn decision_in(value: &Value) -> Option<Decision> {
    match (value.as_bool(), value.as_str()) {
        (Some(true), _) | (_, Some("allow")) => Some(Decision::Allow),
        (_, Some("ask" | "ask_user" | "confirm")) => Some(Decision::Ask),
        (Some(false), _) | (_, Some("deny")) => Some(Decision::Deny),
        _ => None,
    }
}

/// Gives the items of a list that are strings.
pub fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}
