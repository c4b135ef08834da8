//! A list of name patterns, validated once.

use globset::{Glob, GlobSet};

#[derive(Clone, Debug, Default)]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(patterns: Vec<String>) -> Result<Self, globset::Error> {
        let globs: Result<Vec<_>, _> = patterns.iter().map(|it| Glob::new(it)).collect();
        Ok(Self { set: GlobSet::new(globs?)?, patterns })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.set.is_match(name)
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Gives the positions of the patterns that match `name`, in order.
    pub fn positions(&self, name: &str) -> Vec<usize> {
        self.set.matches(name)
    }

    /// Lists the patterns that match `name`.
    pub fn matching(&self, name: &str) -> Vec<&str> {
        self.positions(name).into_iter().map(|index| &*self.patterns[index]).collect()
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}
