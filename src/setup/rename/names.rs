//! The names that change when a toolkit is renamed, and what becomes of a pattern for them.

use std::collections::HashSet;

use crate::Diagnostic;
use crate::catalog::{ExposedName, ListedToolkit, looks_hashed, without_prefix};
use crate::harness::{ClientPermissions, Globs, Prefix};

pub struct NameChange {
    pub old: String,
    pub new: String,
    prefix: Prefix,
    permissions: ClientPermissions,
    /// The toolkit's tools, denied ones too. This is `None` if it has never listed them.
    tools: Option<Vec<RenamedTool>>,
    /// A core toolkit has the old name too, so the rules for that name are still needed.
    pub is_old_name_in_use: bool,
}

/// One tool's names. Each pair has the name before the rename, and then the name after it.
pub struct RenamedTool {
    /// The name that clients are served.
    pub exposed: [String; 2],
    /// The name that clients are served if another tool has taken the usual one.
    hashed: [String; 2],
    /// The long and the short form of an old name that clients do not accept as it is. A rule may
    /// have been written for either, whichever is served now.
    old_forms: Vec<String>,
    /// The tool has a prefix that the rename keeps, so a toolkit that has taken its name still does.
    may_stay_taken: bool,
    /// `TOOLKIT__TOOL` with the tool's own name, as `--hide` and profiles know it.
    qualified: [String; 2],
}

impl RenamedTool {
    /// Gives every name under which the tool is served, or may have been.
    pub fn old_names(&self) -> impl Iterator<Item = &String> {
        [&self.exposed[0]].into_iter().chain(&self.old_forms)
    }

    /// Gives pairs of a name that a rule may spell out, and the name that takes its place.
    pub fn successors(&self) -> Vec<[&String; 2]> {
        let served = &self.exposed[1];
        let mut pairs: Vec<_> = self.old_names().map(|old| [old, served]).collect();
        pairs.push([&self.hashed[0], if self.may_stay_taken { &self.hashed[1] } else { served }]);
        pairs
    }
}

impl NameChange {
    pub fn new(old: &str, new: &str, prefix: Prefix, listed: Option<&ListedToolkit>) -> Self {
        let permissions = listed.map(|it| it.spec.exposure.client_permissions.clone());
        let permissions = permissions.unwrap_or_default();
        let tools = listed.map(|listed| {
            let mut taken = [HashSet::new(), HashSet::new()];
            let mut rename = |own: &str| {
                let shown = listed.shown_name(own);
                let names = [old, new].map(|toolkit| ExposedName::new(toolkit, &prefix, shown));
                let exposed = [0, 1].map(|side| {
                    let usual = names[side].unless_taken(&permissions);
                    // Of two tools whose names differ only in `-` and `_`, the later is hashed.
                    let is_free =
                        !listed.exposes(own) || taken[side].insert(usual.replace('-', "_"));
                    if is_free { usual } else { names[side].hashed() }
                });
                let mut old_forms = Vec::from_iter(names[0].shortened());
                if !names[0].is_valid {
                    old_forms.push(names[0].hashed());
                }
                RenamedTool {
                    exposed,
                    old_forms,
                    may_stay_taken: prefix != Prefix::Name && names[0].is_valid,
                    hashed: names.each_ref().map(ExposedName::hashed),
                    qualified: [old, new].map(|toolkit| format!("{toolkit}__{own}")),
                }
            };
            listed.listing.tools.iter().map(|tool| rename(&tool.key)).collect()
        });
        Self {
            old: old.into(),
            new: new.into(),
            prefix,
            permissions,
            tools,
            is_old_name_in_use: false,
        }
    }

    pub fn tools(&self) -> &[RenamedTool] {
        self.tools.as_deref().unwrap_or_default()
    }

    /// Gives the start of the exposed names before and after, unless the entry has a prefix of its
    /// own.
    pub fn prefixes(&self) -> Option<[String; 2]> {
        let start = |toolkit: &String| ExposedName::new(toolkit, &self.prefix, "").plain;
        (self.prefix == Prefix::Name).then(|| [&self.old, &self.new].map(start))
    }

    /// Gives a client's pattern of exposed names with the new prefix, if it has the old one.
    pub fn exposed_pattern(&self, pattern: &str) -> Option<String> {
        self.prefixes()?;
        let rest = without_prefix(&self.old, &self.prefix, pattern)?;
        let name = ExposedName::new(&self.new, &self.prefix, rest);
        Some(if rest.contains(['*', '?']) {
            name.plain
        } else {
            name.unless_taken(&self.permissions)
        })
    }

    /// Gives one of kitbag's own patterns of tools with the new name, if it has the old one.
    pub fn tool_pattern(&self, pattern: &str) -> Result<Option<String>, Diagnostic> {
        // A tool's own name holds whichever name it is served under.
        let is_named = |tool: &&RenamedTool| {
            tool.hashed[0] == pattern || tool.old_forms.iter().any(|form| form == pattern)
        };
        if let Some(tool) = self.tools().iter().find(is_named) {
            return Ok(Some(globset::escape(&tool.qualified[1])));
        }
        let escaped = format!("{}__", globset::escape(&self.old));
        let rest = without_prefix(&self.old, &Prefix::Name, pattern);
        let Some(rest) = rest.or(pattern.strip_prefix(&escaped)) else { return Ok(None) };
        if looks_hashed(pattern) {
            self.require_list(pattern)?;
        }
        Ok(Some(format!("{}__{rest}", globset::escape(&self.new))))
    }

    /// Gives a pattern of a profile or of `--hide` with the new name, if it spells the old one.
    pub fn toolkit_pattern(&self, pattern: &str) -> Result<Option<String>, Diagnostic> {
        if pattern == self.old || pattern == globset::escape(&self.old) {
            return Ok(Some(globset::escape(&self.new)));
        }
        self.tool_pattern(pattern)
    }

    /// Gives patterns for what a wildcard such as `git*` matches under the old name alone.
    pub fn missed_by(&self, pattern: &str) -> Vec<String> {
        let globs = Globs::new(vec![pattern.into()]).unwrap_or_default();
        let is_missed = |[old, new]: &&[String; 2]| globs.matches(old) && !globs.matches(new);
        let new = globset::escape(&self.new);
        if is_missed(&&[self.old.clone(), self.new.clone()]) {
            return vec![new];
        }
        if is_missed(&&[format!("{}__", self.old), format!("{}__", self.new)]) {
            return vec![format!("{new}__*")];
        }
        self.tools_lost_between(pattern, pattern)
    }

    /// Gives patterns for the tools that `before` matches by an old name, and `after` by no new one.
    pub fn tools_lost_between(&self, before: &str, after: &str) -> Vec<String> {
        let globs = |pattern: &str| Globs::new(vec![pattern.into()]).unwrap_or_default();
        let before = globs(before);
        let after = globs(after);
        let mut lost = Vec::new();
        for tool in self.tools() {
            let [old, new] = &tool.qualified;
            let matched = tool.old_names().chain([old]).any(|name| before.matches(name));
            if matched && !after.matches(new) && !after.matches(&tool.exposed[1]) {
                lost.push(globset::escape(new));
            }
        }
        lost
    }

    /// Gives the `tool` of an example with the new name, if it has the old one in front.
    pub fn example_tool(&self, tool: &str) -> Option<String> {
        let as_own_name = format!("{}__{tool}", self.old);
        if self.tools().iter().any(|it| it.qualified[0] == as_own_name) {
            return None;
        }
        let own = tool.strip_prefix(&format!("{}__", self.old))?;
        Some(format!("{}__{own}", self.new))
    }

    /// Fails if the toolkit's tools are not known, and so what `pattern` matches of them.
    pub fn require_list(&self, pattern: &str) -> Result<(), Diagnostic> {
        if self.tools.is_some() {
            return Ok(());
        }
        let old = &self.old;
        Err(Diagnostic::new(format!(
            "the tools of `{old}` are not known, so the rule `{pattern}` cannot follow them"
        ))
        .hint(format!("run `kitbag sync {old}` while it is enabled, and try again")))
    }
}
