//! The exact packages of one toolkit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ecosystem {
    Npm,
    Python,
    /// The toolkit's own `source`, whose one package is its commit.
    Git,
}

/// What is locked for one toolkit. A folder can have packages of both ecosystems.
pub type Trees = BTreeMap<Ecosystem, Tree>;

/// Every package that an install needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Tree {
    /// What the toolkit asked for. Once it asks for anything else, the tree is stale.
    pub requested: Vec<String>,
    /// The versions of Python for which the tree was resolved.
    pub requires_python: Option<String>,
    /// The date as of which the tree was resolved, if that was needed because later releases of its
    /// dependencies fail at import.
    pub as_of: Option<String>,
    /// npm's entries by their path, or Python's hashes by their requirement.
    pub packages: BTreeMap<String, Value>,
}
