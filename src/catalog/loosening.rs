//! Finds the limits that a toolkit would lose by moving to another commit of its git source.
//!
//! The two specs are compared, and not the repository's two files, so a limit that the toolkit's
//! entry keeps in force does not count as lost.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::rules::rule_for;
use super::source::ListedToolkit;
use crate::harness::{ArgumentRule, Globs, Sourced, Spec};
use crate::mcp::Json;
use crate::mcp::listing::Listing;

/// How a new version is less limited than the old one.
#[derive(Default)]
pub struct Loosening {
    /// A sentence for each limit that is lost or widened.
    pub findings: Vec<String>,
    /// This is true if merely starting the new version gives it more than the old one had.
    pub frees_process: bool,
}

impl Loosening {
    /// `listing` is what the old version lists, if that is known.
    pub fn between(old: &Arc<Spec>, new: &Arc<Spec>, listing: Option<&Arc<Listing>>) -> Self {
        let mut findings = process_findings(old, new);
        let frees_process = !findings.is_empty();
        if new.exposure.on_change < old.exposure.on_change {
            findings.push("its `onChange` is less strict".into());
        }
        if new.exposure.shows_credentials && !old.exposure.shows_credentials {
            findings.push("its results are no longer masked".into());
        }
        if old.lifecycle.per_client && !new.lifecycle.per_client {
            findings.push("its clients share one process".into());
        }
        let listing = listing.cloned().unwrap_or_else(|| Arc::new(Listing::new(Json::EMPTY, None)));
        let before = ListedToolkit { spec: old.clone(), listing: listing.clone() };
        let after = ListedToolkit { spec: new.clone(), listing: listing.clone() };
        // A pattern is tried as a name too, since it stands for tools that are not listed yet.
        let listed = listing.tools.iter().map(|tool| &*tool.key);
        let tools: BTreeSet<&str> = listed.chain(patterns(old)).chain(patterns(new)).collect();
        for tool in tools {
            findings.extend(tool_findings(&before, &after, tool));
        }
        // A pattern may have been filled from a variable.
        let masked = |text: &String| new.secrets.mask(&old.secrets.mask(text)).into_owned();
        Self { findings: findings.iter().map(masked).collect(), frees_process }
    }
}

fn process_findings(old: &Spec, new: &Spec) -> Vec<String> {
    let mut findings = Vec::new();
    let is_isolated = |spec: &Spec| spec.launch.as_ref().map(|launch| launch.isolate);
    if is_isolated(old) == Some(true) && is_isolated(new) == Some(false) {
        findings.push("it is no longer isolated".into());
    }
    let Some(mut before) = old.sandbox.clone() else { return findings };
    before.read = in_new_checkout(&before.read, old, new);
    before.write = in_new_checkout(&before.write, old, new);
    if new.sandbox.is_none() {
        findings.push("it no longer has a sandbox".into());
    } else if new.is_looser_than(&Spec { sandbox: Some(before), ..new.clone() }) {
        findings.push("its sandbox allows more".into());
    }
    findings
}

/// Gives the paths with those in the old version's checkout moved to the new one's.
fn in_new_checkout(paths: &[PathBuf], old: &Spec, new: &Spec) -> Vec<PathBuf> {
    let top = |spec: &Spec| spec.source.as_ref()?.checkout.clone();
    let moved = |path: &PathBuf| Some(top(new)?.join(path.strip_prefix(top(old)?).ok()?));
    paths.iter().map(|path| moved(path).unwrap_or_else(|| path.clone())).collect()
}

/// Lists the patterns in a toolkit's filters and rules.
fn patterns(spec: &Spec) -> impl Iterator<Item = &str> {
    let exposure = &spec.exposure;
    let of_rules = exposure.rules.list.iter().map(|rule| &rule.tools);
    let all = exposure.include.iter().chain([&exposure.exclude]).chain(of_rules);
    let mut patterns: Vec<&str> = all.flat_map(Globs::patterns).map(String::as_str).collect();
    // No pattern names the tools that `includeTools` leaves out.
    patterns.extend(exposure.include.as_ref().map(|_| "*"));
    patterns.into_iter()
}

fn tool_findings(old: &ListedToolkit, new: &ListedToolkit, tool: &str) -> Vec<String> {
    if !new.exposes(tool) {
        return Vec::new();
    }
    if !old.exposes(tool) {
        return vec![format!("tool `{tool}` is now served")];
    }
    let before = rule_for(&old.spec, tool).unwrap_or_default();
    let after = rule_for(&new.spec, tool).unwrap_or_default();
    let mut findings = Vec::new();
    if after.policy() < before.policy() {
        findings.push(format!("tool `{tool}` no longer asks"));
    }
    for (name, rule) in &before.arguments {
        let mut rule = rule.clone();
        if let Some(under) = &mut rule.under {
            under.value = in_new_checkout(&under.value, &old.spec, &new.spec);
        }
        if !is_as_strict(&after.arguments.get(name).cloned().unwrap_or_default(), &rule) {
            findings.push(format!("argument `{name}` of tool `{tool}` is less limited"));
        }
    }
    findings
}

/// In doubt, the answer is no.
fn is_as_strict(new: &ArgumentRule, old: &ArgumentRule) -> bool {
    let list = |globs: &Option<Sourced<Globs>>| Some(globs.as_ref()?.value.patterns().to_vec());
    let folders = |rule: &ArgumentRule| Some(rule.under.as_ref()?.value.clone());
    let denied = list(&new.deny).unwrap_or_default();
    (old.value.is_none() || old.value == new.value)
        && list(&old.deny).iter().flatten().all(|pattern| denied.contains(pattern))
        && allows_no_more(list(&new.allow), list(&old.allow))
        && allows_no_more(folders(new), folders(old))
}

/// Compares two lists of what is allowed. With no list, everything is.
fn allows_no_more<T: PartialEq>(new: Option<Vec<T>>, old: Option<Vec<T>>) -> bool {
    let Some(old) = old else { return true };
    new.is_some_and(|new| new.iter().all(|item| old.contains(item)))
}
