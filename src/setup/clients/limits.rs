//! What a toolkit's settings keep from agents, tool by tool.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::{ListedToolkit, rule_for};
use crate::harness::{Policy, Prefix, Spec};
use crate::mcp::Object;
use crate::mcp::listing::Listing;

/// The limits by the tools' own names. A tool that runs freely is absent.
pub type ToolLimits = BTreeMap<String, ToolLimit>;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolLimit {
    /// A rule fixes or limits the tool's arguments.
    Arguments,
    Ask,
    /// `includeTools` or `excludeTools` leaves the tool out.
    Filtered,
    Denied,
}

/// Gives the limits of these tools, and of any others that the settings name without a wildcard.
pub fn tool_limits<'a>(spec: &'a Arc<Spec>, tools: impl Iterator<Item = &'a str>) -> ToolLimits {
    // The filters go by a tool's name alone, so an empty listing is enough.
    let listing = Arc::new(Listing::new(Object::default().into(), None));
    // A core toolkit's server goes back to the user's own files, where no project's limits belong.
    let mut own = Spec::clone(spec);
    own.exposure.project_limits.clear();
    let source = ListedToolkit { spec: Arc::new(own), listing };
    let named = patterns(spec).filter(|pattern| !is_glob(pattern));
    let mut limits = ToolLimits::new();
    for tool in tools.chain(named) {
        let rule = rule_for(&source.spec, tool).unwrap_or_default();
        let limit = match rule.policy() {
            Policy::Deny => ToolLimit::Denied,
            _ if !source.exposes(tool) => ToolLimit::Filtered,
            _ if !rule.arguments.is_empty() => ToolLimit::Arguments,
            Policy::Ask => ToolLimit::Ask,
            Policy::Allow => continue,
        };
        limits.insert(tool.to_owned(), limit);
    }
    limits
}

/// Tells whether the settings have limits that can be turned into names only with the toolkit's
/// list of tools.
pub fn needs_list(spec: &Spec) -> bool {
    spec.exposure.include.is_some() || patterns(spec).any(is_glob)
}

/// Gives the patterns of `excludeTools` and of the rules, without the toolkit's prefix.
fn patterns(spec: &Spec) -> impl Iterator<Item = &str> {
    let prefix = match &spec.exposure.prefix {
        Prefix::Custom(prefix) => format!("{prefix}__"),
        _ => format!("{}__", spec.name),
    };
    let of_rules = spec.exposure.rules.list.iter().flat_map(|rule| rule.tools.patterns());
    let all = spec.exposure.exclude.patterns().iter().chain(of_rules);
    all.map(move |pattern| pattern.strip_prefix(&prefix).unwrap_or(pattern))
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{'])
}
