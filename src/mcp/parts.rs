//! The parts of a listing that carry a toolkit's own words, and a map that is keyed by them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A section of a listing. The serialized names appear in stored files and in `review --json`, so
/// they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    #[serde(rename = "tools")]
    Tool,
    #[serde(rename = "prompts")]
    Prompt,
    #[serde(rename = "resources")]
    Resource,
    #[serde(rename = "resourceTemplates")]
    Template,
    #[serde(rename = "skills")]
    Skill,
    /// A toolkit has at most one text of instructions, whose key is empty.
    #[serde(rename = "instructions")]
    Instructions,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
            Self::Template => "resource template",
            Self::Skill => "skill",
            Self::Instructions => "instructions",
        })
    }
}

/// A map from items of a listing to values. An item is identified by its part and its name or URI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ByPart<T>(BTreeMap<Part, BTreeMap<String, T>>);

impl<T> Default for ByPart<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> ByPart<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, part: Part, key: &str) -> Option<&T> {
        self.0.get(&part)?.get(key)
    }

    pub fn has(&self, part: Part, key: &str) -> bool {
        self.get(part, key).is_some()
    }

    pub fn insert(&mut self, part: Part, key: &str, value: T) {
        self.0.entry(part).or_default().insert(key.to_owned(), value);
    }

    pub fn remove(&mut self, part: Part, key: &str) {
        if let Some(items) = self.0.get_mut(&part) {
            items.remove(key);
        }
        self.0.retain(|_, items| !items.is_empty());
    }

    pub fn iter(&self) -> impl Iterator<Item = (Part, &str, &T)> {
        self.0.iter().flat_map(|(part, items)| {
            items.iter().map(move |(key, value)| (*part, key.as_str(), value))
        })
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Part, &str, &mut T)> {
        self.0.iter_mut().flat_map(|(part, items)| {
            items.iter_mut().map(move |(key, value)| (*part, key.as_str(), value))
        })
    }

    pub fn retain(&mut self, keeps: impl Fn(Part, &str) -> bool) {
        for (part, items) in &mut self.0 {
            items.retain(|key, _| keeps(*part, key));
        }
        self.0.retain(|_, items| !items.is_empty());
    }
}

impl<'a, T> FromIterator<(Part, &'a str, T)> for ByPart<T> {
    fn from_iter<I: IntoIterator<Item = (Part, &'a str, T)>>(items: I) -> Self {
        let mut all = Self::default();
        for (part, key, value) in items {
            all.insert(part, key, value);
        }
        all
    }
}
