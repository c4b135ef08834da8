//! Whether a toolkit's new name can serve as the prefix of its tools.

use crate::Diagnostic;
use crate::catalog::is_plain_prefix;
use crate::harness::{Entry, Harnesses, Plan, Prefix, SECTIONS, TOOLKIT_FILE, Verdict, read_json};

/// Some clients do not tell `-` from `_`, so one of two such prefixes gives hashed names.
pub fn read_alike(one: &str, other: &str) -> bool {
    one.replace('-', "_") == other.replace('-', "_")
}

/// Fails if every tool with the prefix `new` would get a hashed name.
pub fn check_plain(new: &str) -> Result<(), Diagnostic> {
    if is_plain_prefix(new) {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "no tool can be called `{new}__…`, so each would get a hashed name"
    ))
    .hint("choose a name of ASCII letters, digits, `-` and `_`, other than `kitbag__…`"))
}

/// Fails if another toolkit has `new` as its `prefix`. Tools of the two could take each other's
/// names, and a rule for `NEW__*` would hold for both.
pub fn check_unused(
    (harnesses, plan): (&Harnesses, &Plan),
    old: &str,
    new: &str,
) -> Result<(), Diagnostic> {
    for entry in plan.entries.iter().filter(|entry| entry.name != old) {
        if let Some(prefix) = custom_prefix(harnesses, entry)
            && read_alike(&prefix, new)
        {
            let why =
                Diagnostic::new(format!("`{}` has the prefix `{prefix}` already", entry.name));
            return Err(why.hint("choose another name, or change that `prefix` first"));
        }
    }
    Ok(())
}

/// Gives a toolkit's own `prefix`. One that does not run now has no spec, so its files are read.
fn custom_prefix(harnesses: &Harnesses, entry: &Entry) -> Option<String> {
    if let Verdict::Run(spec) = &entry.verdict {
        let Prefix::Custom(prefix) = &spec.exposure.prefix else { return None };
        return Some(prefix.clone());
    }
    let harness = harnesses.locations().find(|harness| harness.scope == entry.scope)?;
    for file in harness.local_settings().iter().chain([&harness.settings]) {
        let settings = read_json(file);
        for section in SECTIONS {
            if let Some(prefix) = settings[section][&entry.name].get("prefix") {
                return prefix.as_str().map(String::from);
            }
        }
    }
    read_json(&entry.path.join(TOOLKIT_FILE))["prefix"].as_str().map(String::from)
}
