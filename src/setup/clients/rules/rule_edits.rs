//! Writing a client's rules again for the names that their tools have in kitbag.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde_json::Value;

use super::server_rules::ServerRules;
use crate::Diagnostic;
use crate::setup::clients::interface::rule::{ClientRule, Decision, Place, Spelling};
use crate::setup::clients::interface::section::SettingsLevel;
use crate::setup::edit::{self, SettingsEdit};

/// The changes to a client's lists and objects of rules.
#[derive(Default)]
pub struct RuleEdits(IndexMap<(PathBuf, Vec<String>), Rewritten>);

#[derive(Default)]
struct Rewritten {
    removed: Vec<Value>,
    items: Vec<Value>,
    /// The last of the items that matches wins.
    is_ordered: bool,
    /// The new members keep their order, since in such an object the last match may win.
    members: IndexMap<String, Value>,
    /// The strictest of the rules here that were extended to search mode or scripts.
    strictest_extended: Option<Decision>,
}

impl RuleEdits {
    /// Writes a rule for kitbag's names. `removed` is the level that the server is removed from.
    pub fn rewrite(
        &mut self,
        rules: &ServerRules,
        rule: &ClientRule,
        prefix: Option<&str>,
        removed: Option<SettingsLevel>,
    ) {
        if rules.covers_kitbag(rule) && !self.may_override() {
            return;
        }
        for name in rules.new_names(rule, prefix) {
            self.add(&rule.place, &name);
        }
        self.retire(rules, rule, removed);
    }

    /// Tells whether a rule has been added at the end of a place where the last match wins. A rule
    /// that outranks it must then be written again, even if it matches the new names as it is.
    pub fn may_override(&self) -> bool {
        self.0.values().any(|it| it.is_ordered || !it.members.is_empty())
    }

    /// Removes a rule that only named a server which is being removed. `removed` is the level of
    /// that server's section.
    pub fn retire(
        &mut self,
        rules: &ServerRules,
        rule: &ClientRule,
        removed: Option<SettingsLevel>,
    ) {
        // A file that reaches further than the server did may have other users of the old name.
        let level = rule.place.level;
        let is_obsolete =
            removed.is_some() && (level == removed || level == Some(SettingsLevel::Private));
        let is_its_own =
            format!("{}*", rule.pattern).starts_with(&rules.client.tool_name(rules.server, ""));
        if is_obsolete && is_its_own && rule.decision != Decision::Deny {
            self.at(&rule.place).removed.extend(rule.item.clone());
        }
    }

    /// Extends a rule to `indirect_tools`, through which all others can be called.
    pub fn extend_to(&mut self, indirect_tools: &[&str], rules: &ServerRules, rule: &ClientRule) {
        if rules.covers_kitbag(rule) {
            return;
        }
        for name in indirect_tools {
            let strictest = &mut self.at(&rule.place).strictest_extended;
            // Where only one rule for a name counts, an ask rule must not displace a denial.
            let displaces = !matches!((rule.place.spell)(name), Spelling::Item(_));
            if displaces && *strictest > Some(rule.decision) {
                continue;
            }
            *strictest = Some(rule.decision);
            self.add(&rule.place, name);
        }
    }

    pub fn into_edits(self) -> Result<Vec<(PathBuf, SettingsEdit)>, Diagnostic> {
        let mut edits = Vec::new();
        for ((file, keys), Rewritten { removed, items, members, .. }) in self.0 {
            let document = edit::read(&file)?;
            let old = edit::at(&document, &keys).unwrap_or(&Value::Null);
            // A rule that the user has written for one of kitbag's names is not replaced.
            for (name, value) in members.into_iter().filter(|(name, _)| old.get(name).is_none()) {
                edits
                    .push((file.clone(), SettingsEdit::set(&[&keys[..], &[name]].concat(), value)));
            }
            if !items.is_empty() || !removed.is_empty() {
                let mut list = old.as_array().cloned().unwrap_or_default();
                list.retain(|item| !removed.contains(item));
                for item in items {
                    if !list.contains(&item) {
                        list.push(item);
                    }
                }
                edits.push((file, SettingsEdit::set(&keys, list)));
            }
        }
        Ok(edits)
    }

    /// Writes a rule for one of kitbag's names.
    pub fn add(&mut self, place: &Place, name: &str) {
        let rewritten = self.at(place);
        match (place.spell)(name) {
            Spelling::Item(item) => rewritten.items.push(item),
            Spelling::OrderedItem(item) => {
                rewritten.is_ordered = true;
                rewritten.items.retain(|earlier| *earlier != item);
                rewritten.items.push(item);
            }
            Spelling::Member(name, value) => {
                rewritten.members.shift_remove(&name);
                rewritten.members.insert(name, value);
            }
        }
    }

    fn at(&mut self, place: &Place) -> &mut Rewritten {
        self.0.entry((place.file.clone(), place.keys.clone())).or_default()
    }
}
