//! A toolkit that `sync --detect` proposes.

use std::path::Path;

use serde_json::{Value, json};

use crate::setup::{Draft, template};

#[derive(Default)]
pub struct Proposal {
    pub draft: Draft,
    /// A phrase that says what was found, and where.
    pub reason: String,
    /// A phrase that says what the toolkit would run.
    pub runs: &'static str,
    /// The variables that the toolkit lacks. If there are any, the toolkit is added disabled.
    pub needs: Vec<String>,
    /// The name to use if the usual one is taken. A proposal that has no other name is then
    /// dropped.
    pub(super) other_name: Option<String>,
    /// Text that any existing entry for the same server would contain.
    pub identifier: String,
}

impl Proposal {
    pub(super) fn new(draft: Draft, runs: &'static str, reason: String, identifier: &str) -> Self {
        Self { draft, reason, runs, identifier: identifier.into(), ..Self::default() }
    }

    /// Adds a fallback name, with `label` to tell this toolkit from others of its kind.
    pub(super) fn with_label(mut self, label: &str) -> Self {
        let label = label.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        self.other_name = Some(format!("{}-{}", self.draft.name, label.trim_matches('-')));
        self
    }

    /// Lets the entry's `${NAME}` take values from a project file that the toolkit never sees.
    pub(super) fn with_values_from(mut self, file: Option<&str>) -> Self {
        if let Some(file) = file {
            self.draft.entry.insert("valuesFile".into(), json!(template::literal(file)));
        }
        self
    }

    /// Notes the variables that the toolkit lacks, and disables it if there are any.
    pub(super) fn note_needs(&mut self, root: &Path, is_set: impl Fn(&str) -> bool) {
        let mut entry = self.draft.entry.clone();
        // A sandbox's `database` may refer to a variable that the entry's own `env` sets.
        entry.shift_remove("sandbox");
        let entry = Value::from(entry);
        let file = entry["valuesFile"].as_str().map(|file| root.join(file));
        let values =
            file.and_then(|file| crate::harness::Dotenv::read(&file).ok()).unwrap_or_default();
        self.needs =
            template::unset(&entry, |name| values.variables.contains_key(name) || is_set(name));
        if !self.needs.is_empty() {
            self.draft.entry.insert("enabled".into(), json!(false));
        }
    }
}
