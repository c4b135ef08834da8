//! The versions in a lock file. They are preferences: a stale lock must not stop an install.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::requirements::normalized_name;
use super::toml_file::read_toml;
use crate::Diagnostic;

const LOCKS: [&str; 3] = ["uv.lock", "poetry.lock", "pdm.lock"];

/// Each package's locked versions, lowest first. A lock holds several when they differ by platform.
#[derive(Clone, Debug, Default)]
pub(super) struct Pins(BTreeMap<String, Vec<String>>);

impl Pins {
    /// Reads the folder's own lock. Only packages from an index count, so a bump of the project's
    /// own version changes nothing.
    pub fn locked(folder: &Path) -> Result<Self, Diagnostic> {
        let lock = LOCKS.iter().find_map(|name| read_toml(&folder.join(name)).transpose());
        let lock =
            lock.transpose().map_err(|error| error.hint("make the lock again, or delete it"))?;
        let lock = lock.unwrap_or_default();
        let from_an_index = |package: &&Value| {
            let source = &package["source"];
            source.is_null() || !source["registry"].is_null() || source["type"] == "legacy"
        };
        let packages = lock["package"].as_array().into_iter().flatten().filter(from_an_index);
        Ok(packages
            .filter_map(|it| Some((it["name"].as_str()?, it["version"].as_str()?)))
            .collect())
    }

    /// Collects the `name==version` lines among requirements.
    pub fn among<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        let pin = |line: &'a str| {
            let (name, version) = line.split(';').next()?.split_once("==")?;
            let version = version.split_whitespace().next()?;
            let is_exact = name.starts_with(char::is_alphanumeric) && !version.contains(['*', ',']);
            is_exact.then_some((name, version))
        };
        lines.into_iter().filter_map(pin).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps the pins of the `wanted` packages, and returns whether any other was dropped.
    pub fn keep(&mut self, wanted: impl Fn(&str) -> bool) -> bool {
        let before = self.0.len();
        self.0.retain(|name, _| wanted(name));
        self.0.len() < before
    }

    pub fn as_preferences(&self) -> Vec<String> {
        let lines = self.0.iter().flat_map(|(name, versions)| {
            versions.iter().rev().map(move |version| format!("{name}=={version}"))
        });
        lines.collect()
    }

    pub fn as_constraints(&self) -> Vec<String> {
        let lines = self.0.iter().filter_map(|(name, versions)| {
            let relation = if versions.len() == 1 { "==" } else { "<=" };
            Some(format!("{name}{relation}{}", versions.last()?))
        });
        lines.collect()
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Pins {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pins: I) -> Self {
        let mut all = Self::default();
        for (name, version) in pins {
            let versions = all.0.entry(normalized_name(name)).or_default();
            if !versions.iter().any(|known| known == version) {
                versions.push(version.into());
            }
        }
        all
    }
}
