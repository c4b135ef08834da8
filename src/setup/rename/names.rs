//! The names that change when a toolkit is renamed, and what becomes of a pattern for them.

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
    pub hashed: [String; 2],
    /// `TOOLKIT__TOOL` with the tool's own name, as `--hide` and profiles know it.
    qualified: [String; 2],
}

impl NameChange {
    pub fn new(old: &str, new: &str, prefix: Prefix, listed: Option<&ListedToolkit>) -> Self {
        let permissions = listed.map(|it| it.spec.exposure.client_permissions.clone());
        let permissions = permissions.unwrap_or_default();
        let tools = listed.map(|listed| {
            let rename = |own: &str| {
                let shown = listed.shown_name(own);
                let names = [old, new].map(|toolkit| ExposedName::new(toolkit, &prefix, shown));
                RenamedTool {
                    exposed: names.each_ref().map(|name| name.unless_taken(&permissions)),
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
        if let Some(tool) = self.tools().iter().find(|tool| tool.hashed[0] == pattern) {
            return Ok(Some(tool.hashed[1].clone()));
        }
        let escaped = format!("{}__", globset::escape(&self.old));
        let rest = without_prefix(&self.old, &Prefix::Name, pattern);
        let Some(rest) = rest.or(pattern.strip_prefix(&escaped)) else { return Ok(None) };
        if looks_hashed(pattern) {
            self.require_list(pattern)?;
            if let Some(tool) = self.tools().iter().find(|tool| tool.exposed[0] == pattern) {
                return Ok(Some(tool.exposed[1].clone()));
            }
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
        let mut missed = Vec::new();
        for tool in self.tools() {
            if [&tool.qualified, &tool.exposed].iter().any(is_missed) {
                missed.push(globset::escape(&tool.qualified[1]));
            }
        }
        missed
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
