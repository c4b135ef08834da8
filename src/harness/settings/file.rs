//! One settings file, split into its entries and kitbag's own options.

use std::collections::HashMap;
use std::path::Path;

use super::configure;
use super::json::{self, Node, Value};
use super::keys::{GROUPS, OPTION_KEYS};
use super::values::{MAY_BE_A_LIMIT, near_miss};
use crate::Diagnostic;
use crate::harness::Location;
use crate::harness::entry::guards;
use crate::harness::entry::keys::ENTRY_KEYS;
use crate::harness::text::read_optional;

/// The top-level keys under which entries stand.
pub const SECTIONS: [&str; 3] = ["toolkits", "mcpServers", "servers"];
/// The top-level key under which kitbag's own options stand.
const OPTIONS: &str = "kitbag";

#[derive(Clone, Default)]
pub struct SettingsFile {
    /// The entries in the order in which they were written. A name may repeat.
    pub entries: Vec<Node>,
    pub options: Option<Node>,
    pub warnings: Vec<String>,
    /// The faults of guards that stand where they have no effect, by the toolkit that they were
    /// written for.
    pub misplaced_guards: HashMap<String, Diagnostic>,
}

impl SettingsFile {
    /// A file that is not there has no settings.
    pub fn read(file: &Path, location: &Location) -> Result<Self, Diagnostic> {
        match read_optional(file)? {
            Some(text) => Self::parse(&text, file, location),
            None => Ok(Self::default()),
        }
    }

    pub fn parse(text: &str, file: &Path, location: &Location) -> Result<Self, Diagnostic> {
        let root = json::parse_required(text, file, &location.base)?;
        let mut settings = Self::default();
        for member in root.members()?.iter().filter(|it| !it.is_null() && !it.is_note()) {
            if SECTIONS.contains(&&*member.key) {
                let example = r#"{"name": {"command": "…"}}"#;
                let entries =
                    member.members().map_err(|_| member.expected("an object", example))?;
                settings.entries.extend(entries.iter().filter(|entry| !entry.is_note()).cloned());
            } else if member.key == OPTIONS {
                check_no_guards_among_options(member)?;
                configure::check_keys(member)?;
                if settings.options.replace(member.clone()).is_some() {
                    return Err(member.written_twice());
                }
            } else {
                check_spelling(member)?;
                // A lone file is often another program's, whose own keys may look like kitbag's.
                if location.folder.is_some() {
                    check_place(member)?;
                }
                settings.note_stray_entry(member);
            }
        }
        settings.note_repeated_entries();
        settings.note_guards_after_entries();
        Ok(settings)
    }

    /// Notes an entry that stands at the top of the file, outside every section.
    fn note_stray_entry(&mut self, member: &Node) {
        let problem = format!("`{}` is ignored unless it is under `toolkits`", member.key);
        if member.get("command").is_some() && member.get("args").is_some() {
            self.warnings.push(member.remark(problem));
        } else if !guards::written(Some(member)).is_empty() {
            let fault = member.error(problem).hint(MAY_BE_A_LIMIT);
            self.misplaced_guards.insert(member.key.clone(), fault);
        }
    }

    /// Notes an entry that repeats a name with other guards, since only one of the two counts.
    fn note_repeated_entries(&mut self) {
        let mut first_guards = HashMap::new();
        for entry in &self.entries {
            let guards = guards::written(Some(entry));
            let first = first_guards.entry(&entry.key).or_insert_with(|| guards.clone());
            if !guards.is_empty() && guards != *first {
                self.misplaced_guards.insert(entry.key.clone(), entry.written_twice());
            }
        }
    }

    /// Notes a guard that an early `}` has left outside its entry, where it would pass for a
    /// toolkit.
    fn note_guards_after_entries(&mut self) {
        for (entry, next) in self.entries.iter().zip(self.entries.iter().skip(1)) {
            let is_an_entry = next.members().is_ok_and(|members| {
                members.is_empty() || members.iter().any(|it| ENTRY_KEYS.contains(&&*it.key))
            });
            if guards::KEYS.contains(&&*next.key) && !next.is_null() && !is_an_entry {
                let problem = format!("`{}` stands outside the entry `{}`", next.key, entry.key);
                let fault = next.error(problem).hint("move the `}` before it to after it");
                self.misplaced_guards.insert(entry.key.clone(), fault);
            }
        }
    }
}

/// Refuses a top-level key that is a slip for one of kitbag's, and holds what that one would.
fn check_spelling(member: &Node) -> Result<(), Diagnostic> {
    let (Value::Object(inner) | Value::List(inner)) = &member.value else { return Ok(()) };
    let holds_entries = inner.iter().any(|node| node.members().is_ok());
    let section = if holds_entries { near_miss(&member.key, &SECTIONS) } else { None };
    match section.or(near_miss(&member.key, &[OPTIONS])) {
        Some(meant) => Err(member.misspelling_of(meant)),
        None => Ok(()),
    }
}

/// Refuses a guard or a group of options at the top of the file, where it would be ignored.
fn check_place(member: &Node) -> Result<(), Diagnostic> {
    let is_group = |(name, keys): &(&str, Vec<&str>)| {
        member.key == *name && keys.iter().any(|key| member.get(key).is_some())
    };
    let place = if guards::KEYS.contains(&&*member.key) {
        "in a toolkit's entry"
    } else if GROUPS.iter().any(is_group) {
        "under `kitbag`"
    } else {
        return Ok(());
    };
    Err(misplaced(member, place))
}

/// Refuses a guard, or entries that may hold one, under `kitbag`, where they would be ignored.
fn check_no_guards_among_options(options: &Node) -> Result<(), Diagnostic> {
    for member in configure::unknown_members(options, &OPTION_KEYS) {
        let place = if near_miss(&member.key, &SECTIONS).is_some() {
            "at the top of the file"
        } else if guards::guard_of(member).is_some() {
            "in a toolkit's entry"
        } else if !guards::written(Some(member)).is_empty() {
            "an entry under `toolkits`"
        } else {
            continue;
        };
        return Err(misplaced(member, place));
    }
    Ok(())
}

fn misplaced(member: &Node, place: &str) -> Diagnostic {
    let problem = format_args!("`{}` has no effect unless it is {place}", member.key);
    member.error(problem).hint(MAY_BE_A_LIMIT)
}
