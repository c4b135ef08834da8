//! One toolkit's part in a catalogue, and which of its tools its settings select.

use std::collections::HashSet;
use std::sync::Arc;

use super::names::{self, ExposedName};
use super::rules::{is_denied, new_name, rules_matching};
use crate::harness::{Exposure, Globs, OnChange, Rules, Spec};
use crate::mcp::ArgumentNames;
use crate::mcp::apps::UI_SCHEME;
use crate::mcp::listing::{Item, Listing, Mark};
use crate::mcp::parts::Part;
use crate::util::nearest::rank_by_likeness;

pub(super) const ALIAS_SCHEME: &str = "kitbag://";
/// The alias of a `ui://` address keeps that scheme, since clients show a page under no other.
pub(super) const UI_ALIAS_START: &str = "ui://kitbag/";
/// Finding the nearest name compares every tool's, so only this many warnings get one.
const WARNINGS_WITH_HINTS: usize = 10;

#[derive(Clone)]
pub struct ListedToolkit {
    pub spec: Arc<Spec>,
    pub listing: Arc<Listing>,
}

/// The filter that leaves a tool out.
pub enum LeftOutBy {
    Include,
    Exclude,
    /// Either filter, among a project's limits on the toolkit.
    OfProject,
}

impl ListedToolkit {
    /// Says whether the tool whose own name is `tool` is neither filtered out nor denied, and has
    /// a name under which all the clients' permissions hold.
    pub fn exposes(&self, tool: &str) -> bool {
        let permissions = &self.spec.exposure.client_permissions;
        self.passes_filters(tool)
            && !is_denied(&self.spec, tool)
            && self.exposed_name(self.shown_name(tool)).contested_by(permissions).is_none()
    }

    /// Returns the tools that pass the filters but that a rule denies, each as the exposed name
    /// that it would have and its own name.
    pub fn denied_tools(&self) -> impl Iterator<Item = (String, &str)> {
        let permissions = &self.spec.exposure.client_permissions;
        let tools = self.listing.tools.iter().map(|tool| &*tool.key);
        let denied = tools.filter(|own| is_denied(&self.spec, own) && self.passes_filters(own));
        denied.map(|own| (self.exposed_name(self.shown_name(own)).unless_taken(permissions), own))
    }

    /// Returns the names that an item can get, given what it is called before the prefix is added.
    pub(super) fn exposed_name<'a>(&'a self, name: &'a str) -> ExposedName<'a> {
        ExposedName::new(&self.spec.name, &self.spec.exposure.prefix, name)
    }

    /// Returns all the names of an item whose prefix has a short form in use, and otherwise none. A
    /// pattern that was written for any of them means the item.
    pub fn long_and_short_names(&self, own: &str) -> Vec<String> {
        let name = self.exposed_name(self.shown_name(own));
        let Some(short) = name.shortened() else { return Vec::new() };
        vec![short, name.hashed(), name.plain]
    }

    /// Returns a warning for each tool that is not served because clients' permissions use both its
    /// names, and one for the first tool that keeps its long name.
    fn long_name_warnings(&self) -> Vec<String> {
        let permissions = &self.spec.exposure.client_permissions;
        let mut warnings = Vec::new();
        let mut first_kept = None;
        for tool in &self.listing.tools {
            let name = self.exposed_name(self.shown_name(&tool.key));
            let Some(file) = name.kept_long_by(permissions) else { continue };
            let file = file.display();
            let long = name.hashed();
            let short = name.shortened().unwrap_or_default();
            let fix = format!("Write `{short}` in {file} instead, and restart the agent.");
            if let Some(other) = name.contested_by(permissions) {
                warnings.push(format!(
                    "`{}` is not served, since a permission would lapse under either of its names: \
                     {} has the short one, and {file} has `{long}`. {fix}",
                    tool.key,
                    other.display()
                ));
            } else {
                first_kept.get_or_insert(format!(
                    "`{long}` keeps that name, since a client's permission depends on it. {fix}"
                ));
            }
        }
        warnings.extend(first_kept);
        warnings
    }

    /// Returns what a tool is called before the prefix is added: a rule's name for it, or else its
    /// own.
    pub fn shown_name<'a>(&'a self, tool: &'a str) -> &'a str {
        new_name(&self.spec, &self.spec.exposure.rules, tool).unwrap_or(tool)
    }

    /// Says whether the tool has changed or is new, and may not be served until it is accepted.
    pub fn holds(&self, tool: &str) -> bool {
        self.spec.exposure.on_change == OnChange::Hold && self.listing.marks.has(Part::Tool, tool)
    }

    /// Says whether new wording is kept from clients until the user has accepted it.
    pub fn keeps_wording(&self) -> bool {
        self.spec.exposure.on_change >= OnChange::Keep
    }

    /// Says whether a change that the toolkit's running process makes counts as accepted, for that
    /// process.
    pub fn trusts_its_process(&self) -> bool {
        self.spec.exposure.on_change == OnChange::Keep && self.spec.launch.is_some()
    }

    /// Returns the item's mark if the item waits for a review.
    pub fn waiting(&self, part: Part, key: &str) -> Option<&Mark> {
        let mark = self.listing.marks.get(part, key)?;
        match self.spec.exposure.on_change {
            OnChange::Allow => None,
            OnChange::Keep if mark.excused_for.is_some() => None,
            _ => Some(mark),
        }
    }

    /// Returns the item's mark if the item is served with its accepted wording.
    pub fn kept(&self, part: Part, key: &str) -> Option<&Mark> {
        if self.keeps_wording() { self.waiting(part, key) } else { None }
    }

    pub fn pins(&self, tool: &str) -> bool {
        self.selects(&self.spec.exposure.pin, tool)
    }

    /// Returns a warning for each pattern in the toolkit's entry that matches none of its tools.
    pub fn pattern_warnings(&self) -> Vec<String> {
        let Exposure { include, exclude, pin, .. } = &self.spec.exposure;
        let lists = include.iter().map(|include| ("includeTools", include));
        let tools = || self.listing.tools.iter().map(|tool| &*tool.key);
        let mut warnings = Vec::new();
        for (key, globs) in lists.chain([("excludeTools", exclude), ("pinTools", pin)]) {
            let matched = tools()
                .flat_map(|tool| [globs.matching(tool), self.prefixed_matches(globs, tool)])
                .flatten();
            for pattern in unmatched(globs, matched) {
                let bare = self.without_prefix(pattern).unwrap_or(pattern);
                let names = tools().map(|tool| (tool, tool));
                warn_of_no_match(&mut warnings, &format!("`{key}`"), pattern, bare, names);
            }
        }
        warnings.extend(self.rule_warnings(&self.spec.exposure.rules));
        warnings.extend(self.long_name_warnings());
        for limits in &self.spec.exposure.project_limits {
            let mut of_project = self.rule_warnings(&limits.rules);
            let lists = limits.include.iter().map(|include| ("`includeTools`", include));
            for (key, globs) in lists.chain([("`excludeTools`", &limits.exclude)]) {
                let matched =
                    tools().flat_map(|tool| self.matches_in_project(globs, &limits.rules, tool));
                for pattern in unmatched(globs, matched) {
                    let names = tools().map(|tool| (tool, tool));
                    warn_of_no_match(&mut of_project, key, pattern, pattern, names);
                }
            }
            warnings.extend(of_project.iter().map(|warning| format!("in the project, {warning}")));
        }
        warnings
    }

    /// Warns of rules for a misspelt tool or argument, which would otherwise limit nothing
    /// unnoticed.
    fn rule_warnings(&self, rules: &Rules) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut matched = vec![Vec::new(); rules.list.len()];
        for tool in &self.listing.tools {
            for (position, _) in rules_matching(&self.spec, rules, &tool.key) {
                matched[position].push(tool);
            }
        }
        for (rule, tools) in rules.list.iter().zip(matched) {
            let pattern = &rule.tools.patterns()[0];
            if tools.is_empty() {
                let bare = self.without_prefix(pattern).unwrap_or(pattern);
                let names = self.listing.tools.iter().map(|tool| (&*tool.key, &*tool.key));
                warn_of_no_match(&mut warnings, "`tools`", pattern, bare, names);
                continue;
            }
            let may_take = |tool: &Item, argument: &str| {
                let renamed = ArgumentNames::of(&tool.json);
                let argument = renamed.as_ref().map_or(argument, |names| names.own(argument));
                let properties = tool.json.get("inputSchema").and_then(|it| it.get("properties"));
                properties.is_none_or(|all| all.get(argument).is_some())
            };
            let arguments = rule.says.arguments.keys();
            let unknown = arguments.filter(|name| !tools.iter().any(|tool| may_take(tool, name)));
            warnings.extend(unknown.map(|name| {
                format!("no tool that `{pattern}` in `tools` matches has an argument `{name}`")
            }));
        }
        warnings
    }

    /// Returns an address under which `uri` reaches this toolkit, even if another toolkit has the
    /// same URI.
    pub fn alias(&self, uri: &str) -> String {
        let reserved =
            const { &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.') };
        let host = percent_encoding::utf8_percent_encode(&self.spec.name, reserved);
        match uri.strip_prefix(UI_SCHEME) {
            Some(rest) => format!("{UI_ALIAS_START}{host}/{rest}"),
            None => format!("{ALIAS_SCHEME}{host}/{uri}"),
        }
    }

    /// Finds the filter that leaves out the tool which would have this exposed name.
    pub fn filter_against(&self, exposed: &str) -> Option<LeftOutBy> {
        let Exposure { include, exclude, client_permissions, .. } = &self.spec.exposure;
        let is_meant = |own: &&str| {
            self.exposed_name(self.shown_name(own)).unless_taken(client_permissions) == exposed
        };
        let own = self.listing.tools.iter().map(|tool| &*tool.key).find(is_meant)?;
        if self.selects(exclude, own) {
            Some(LeftOutBy::Exclude)
        } else if include.as_ref().is_some_and(|include| !self.selects(include, own)) {
            Some(LeftOutBy::Include)
        } else if !self.passes_filters(own) {
            Some(LeftOutBy::OfProject)
        } else {
            None
        }
    }

    fn passes_filters(&self, tool: &str) -> bool {
        let Exposure { include, exclude, .. } = &self.spec.exposure;
        include.as_ref().is_none_or(|include| self.selects(include, tool))
            && !self.selects(exclude, tool)
            && self.spec.exposure.project_limits.iter().all(|limits| {
                let selects =
                    |globs| !self.matches_in_project(globs, &limits.rules, tool).is_empty();
                limits.include.as_ref().is_none_or(selects) && !selects(&limits.exclude)
            })
    }

    /// Returns the patterns of a project's filter that match the tool, also under a name that the
    /// project's `rules` would give it.
    fn matches_in_project<'a>(&self, globs: &'a Globs, rules: &Rules, tool: &str) -> Vec<&'a str> {
        let mut patterns = globs.matching(tool);
        patterns.extend(self.prefixed_matches(globs, tool));
        if let Some(name) = new_name(&self.spec, rules, tool) {
            let positions = names::prefixed_positions(&self.spec, globs, name);
            patterns.extend(positions.into_iter().map(|position| &*globs.patterns()[position]));
        }
        patterns
    }

    fn selects(&self, globs: &Globs, tool: &str) -> bool {
        !globs.patterns().is_empty()
            && (globs.matches(tool) || !self.prefixed_matches(globs, tool).is_empty())
    }

    /// Returns the patterns that begin with `PREFIX__`, and match the tool under its own name or
    /// its new one.
    pub(super) fn prefixed_matches<'a>(&self, globs: &'a Globs, name: &str) -> Vec<&'a str> {
        let names = [Some(name), new_name(&self.spec, &self.spec.exposure.rules, name)]
            .into_iter()
            .flatten();
        let positions = names.flat_map(|name| names::prefixed_positions(&self.spec, globs, name));
        positions.map(|position| &*globs.patterns()[position]).collect()
    }

    fn without_prefix<'a>(&self, pattern: &'a str) -> Option<&'a str> {
        names::without_prefix(&self.spec.name, &self.spec.exposure.prefix, pattern)
    }
}

/// Returns the patterns of `globs` that are not among `matched`. It stops reading `matched` once
/// every pattern has been seen.
pub(super) fn unmatched<'a>(
    globs: &'a Globs,
    mut matched: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = &'a str> {
    let mut left: HashSet<_> = globs.patterns().iter().map(String::as_str).collect();
    while !left.is_empty()
        && let Some(found) = matched.next()
    {
        left.remove(found);
    }
    globs.patterns().iter().map(String::as_str).filter(move |pattern| left.contains(pattern))
}

/// Adds a warning that `pattern` in `list` matches no tool, and suggests the one of `names` that is
/// most like `sought`. `names` are pairs of spellings, as [`rank_by_likeness`] takes them.
pub(super) fn warn_of_no_match<'a>(
    warnings: &mut Vec<String>,
    list: &str,
    pattern: &str,
    sought: &str,
    names: impl Iterator<Item = (&'a str, &'a str)>,
) {
    let mut warning = format!("`{pattern}` in {list} matches no tool");
    if warnings.len() < WARNINGS_WITH_HINTS
        && let Some((name, _)) = rank_by_likeness(sought, names).first()
    {
        warning += &format!("; the nearest is `{name}`");
    }
    warnings.push(warning);
}
