//! What the patterns of a profile name: whole toolkits, or single tools and prompts.

use super::merge::{Catalog, CatalogEntry};
use super::names::without_prefix;
use super::source::{unmatched, warn_of_no_match};
use crate::harness::{Entry, Globs, Plan, Prefix, Profile, Verdict};
use crate::mcp::listing::Kind;

/// Returns those of a profile's patterns that name the whole toolkit.
pub fn toolkit_matches<'a>(profile: &'a Globs, toolkit: &str) -> Vec<&'a str> {
    [profile.matching(toolkit), profile.matching(&format!("{toolkit}__"))].concat()
}

/// Returns those of a profile's patterns that name this one tool or prompt.
pub fn entry_matches<'a>(profile: &'a Globs, entry: &CatalogEntry<'_>) -> Vec<&'a str> {
    let source = entry.source;
    let name = &*entry.item.key;
    let mut found = profile.matching(&format!("{}__{name}", source.spec.name));
    // A name with no prefix does not count: it says nothing of its toolkit, so any toolkit could
    // pose as its owner.
    if entry.exposed != name && entry.exposed != source.shown_name(name) {
        found.extend(profile.matching(entry.exposed));
    }
    for other in source.long_and_short_names(name) {
        found.extend(profile.matching(&other));
    }
    found.extend(source.prefixed_matches(profile, name));
    found
}

/// Returns the patterns of `left_out` that name this one tool or prompt. A name with no prefix counts
/// here, since posing as another toolkit's tool could only get a tool left out.
pub fn left_out_matches<'a>(left_out: &'a Globs, entry: &CatalogEntry<'_>) -> Vec<&'a str> {
    if left_out.patterns().is_empty() {
        return Vec::new();
    }
    [entry_matches(left_out, entry), left_out.matching(entry.exposed)].concat()
}

impl Catalog {
    /// Returns a warning for each pattern in a profile that matches nothing. A pattern for a
    /// toolkit whose lists are unknown is not judged.
    pub fn profile_warnings(&self, plan: &Plan) -> Vec<String> {
        let entries = || self.entries(Kind::Tool).chain(self.entries(Kind::Prompt));
        let is_listed = |entry: &&Entry| self.sources.iter().any(|it| it.spec.name == entry.name);
        let is_for_unlisted = |pattern: &str| {
            plan.entries.iter().filter(|entry| !is_listed(entry)).any(|entry| {
                let prefix = match &entry.verdict {
                    Verdict::Run(spec) => &spec.exposure.prefix,
                    _ => &Prefix::Name,
                };
                without_prefix(&entry.name, prefix, pattern).is_some()
            })
        };
        let mut warnings = Vec::new();
        for (name, profile) in &plan.options.profiles {
            let Profile { granted, left_out } = profile;
            let list = format!("profile `{name}`");
            if granted.patterns().is_empty() && !left_out.patterns().is_empty() {
                warnings
                    .push(format!("{list} only leaves out, and so grants nothing; add `*` to it"));
            }
            let toolkits = plan.entries.iter().map(|entry| &*entry.name);
            for (globs, is_left_out) in [(granted, false), (left_out, true)] {
                let of_entry = if is_left_out { left_out_matches } else { entry_matches };
                let matched = toolkits.clone().flat_map(|toolkit| toolkit_matches(globs, toolkit));
                let matched = matched.chain(entries().flat_map(|entry| of_entry(globs, &entry)));
                for pattern in unmatched(globs, matched).filter(|it| !is_for_unlisted(it)) {
                    let names = entries().map(|entry| (entry.exposed, &*entry.item.key));
                    let names = names.chain(toolkits.clone().map(|toolkit| (toolkit, toolkit)));
                    let written = if is_left_out { &format!("!{pattern}") } else { pattern };
                    warn_of_no_match(&mut warnings, &list, written, pattern, names);
                }
            }
        }
        warnings
    }
}
