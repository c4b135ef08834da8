//! Checks the guards, which are the keys of an entry that limit what its toolkit may do.
//!
//! Any other key that kitbag does not know is only a warning, since entries are copied from other
//! clients. A guard that would be ignored fails its toolkit instead.

use std::collections::HashSet;

use super::keys::{ENTRY_KEYS, SANDBOX_KEYS};
use super::rules;
use crate::Diagnostic;
use crate::harness::settings::json::{Node, Value};
use crate::harness::settings::values::{MAY_BE_A_LIMIT, near_miss, plain_key};

pub const KEYS: &[&str] = &[
    "enabled",
    "disabled",
    "includeTools",
    "excludeTools",
    "tools",
    "isolate",
    "sandbox",
    "onChange",
    "perClient",
    "maskResults",
];

/// Other words that people try for a guard, in the form of [`plain_key`].
const OTHER_WORDS: &[(&str, &[&str])] = &[
    ("includeTools", &["include", "allowtools", "allowedtools", "onlytools"]),
    ("excludeTools", &["exclude", "deny", "denytools", "deniedtools", "disallowedtools"]),
    ("excludeTools", &["blocktools", "blockedtools", "disabletools", "disabledtool"]),
    ("enabled", &["isactive"]),
    ("tools", &["rules", "policy", "toolrules"]),
    ("sandbox", &["network", "sandboxenabled"]),
    ("maskResults", &["mask", "masksecrets", "redact", "redactresults", "redactsecrets"]),
];

/// Gives kitbag's key for a member that is another client's guard, if kitbag applies that guard
/// too.
pub fn foreign_guard(member: &Node) -> Option<&'static str> {
    match &*member.key {
        "tools" if rules::is_list_of_names(member) => Some("includeTools"),
        "enabledTools" | "enabled_tools" => Some("includeTools"),
        "disabledTools" | "disabled_tools" => Some("excludeTools"),
        "isActive" => Some("enabled"),
        _ => None,
    }
}

/// Tells whether a key that is not kitbag's has the value with which it limits nothing.
pub fn asks_for_no_limit(member: &Node) -> bool {
    match &*plain_key(&member.key) {
        "sandboxenabled" => member.flag() == Ok(false),
        "isactive" => member.flag() == Ok(true),
        "tools" if rules::is_list_of_names(member) => {
            member.items().iter().any(|name| name.text().is_ok_and(|name| name == "*"))
        }
        plain => guard_by_other_word(plain) == Some("excludeTools") && member.items().is_empty(),
    }
}

fn guard_by_other_word(plain: &str) -> Option<&'static str> {
    OTHER_WORDS.iter().find(|(_, words)| words.contains(&plain)).map(|(guard, _)| *guard)
}

/// Gives the guard that a member is, or was probably meant to be.
pub fn guard_of(member: &Node) -> Option<&'static str> {
    if asks_for_no_limit(member) {
        return None;
    }
    if let Some(guard) = foreign_guard(member) {
        return Some(guard);
    }
    let key = &*member.key;
    if ENTRY_KEYS.contains(&key) {
        return KEYS.iter().copied().find(|guard| *guard == key);
    }
    guard_by_other_word(&plain_key(key)).or(near_miss(key, KEYS))
}

/// Refuses an entry in which a guard is misspelt, repeated, contradicted or of the wrong type.
pub fn check(entry: &Node) -> Result<(), Diagnostic> {
    let mut seen = HashSet::new();
    for member in entry.members()?.iter().filter(|member| !member.is_note()) {
        let Some(guard) = guard_of(member) else { continue };
        if !seen.insert((&member.key, &member.origin.file)) {
            return Err(member.written_twice());
        }
        if member.is_null() {
            continue;
        }
        if member.key != guard && foreign_guard(member).is_none() {
            return Err(member.misspelling_of(guard));
        }
        match guard {
            "includeTools" | "excludeTools" => check_names(member)?,
            "sandbox" => check_sandbox(member)?,
            "enabled" if member.key != guard => {
                member.flag()?;
            }
            "disabled" => check_agreement(member, entry.get("enabled"))?,
            _ => {}
        }
    }
    Ok(())
}

/// Refuses `true` or a number, which would be taken for the name of a tool.
fn check_names(filter: &Node) -> Result<(), Diagnostic> {
    if filter.items().iter().all(|item| matches!(item.value, Value::Text(_))) {
        return Ok(());
    }
    Err(filter.expected("a list of tools' names", r#"["delete_*"]"#))
}

fn check_sandbox(sandbox: &Node) -> Result<(), Diagnostic> {
    if let Some(remark) = sandbox.unknown_keys(&SANDBOX_KEYS).first() {
        return Err(Diagnostic::new(remark).hint(MAY_BE_A_LIMIT));
    }
    sandbox.check_no_repeats()
}

/// Refuses `enabled` and `disabled` that one file gives the same value.
fn check_agreement(disabled: &Node, enabled: Option<&Node>) -> Result<(), Diagnostic> {
    let Some(enabled) = enabled.filter(|it| it.origin.file == disabled.origin.file) else {
        return Ok(());
    };
    if enabled.flag().is_ok_and(|flag| disabled.flag() == Ok(flag)) {
        return Err(disabled.error("`disabled` contradicts `enabled`").hint("keep one of the two"));
    }
    Ok(())
}

/// Writes the guards of an entry as text, misspelt ones too, so that two versions can be compared.
/// The text is empty if there are none.
pub fn written(entry: Option<&Node>) -> String {
    let members = entry.and_then(|entry| entry.members().ok()).unwrap_or_default();
    let mut text = String::new();
    for member in members.iter().filter(|it| !it.is_null() && !it.is_note()) {
        if member.key == "tools" && !rules::is_list_of_names(member) {
            text += &rules::written(Some(member));
        } else if guard_of(member).is_some() {
            text += &format!("{}:{};", member.key, member.to_json());
        }
    }
    text
}

/// One toolkit's guards, as [`written`] gives them.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenGuards {
    pub in_settings: String,
    /// This is `None` while the toolkit's `toolkit.json` cannot be read.
    pub in_folder: Option<String>,
}

impl WrittenGuards {
    /// Tells whether these guards may ask for a limit that the `older` ones did not.
    pub fn may_add_to(&self, older: &Self) -> bool {
        let in_settings = !self.in_settings.is_empty() && self.in_settings != older.in_settings;
        let has_own = self.in_folder.as_ref().is_some_and(|text| !text.is_empty());
        in_settings || (has_own && self.in_folder != older.in_folder)
    }
}
