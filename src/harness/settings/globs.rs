//! A list of name patterns, validated once.

use globset::{GlobBuilder, GlobSet};

use crate::platform::path_syntax;

#[derive(Clone, Debug, Default)]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    pub fn new(patterns: Vec<String>) -> Result<Self, globset::Error> {
        let glob = |pattern: &String| {
            GlobBuilder::new(&path_syntax::glob_for_matcher(pattern)).backslash_escape(true).build()
        };
        let globs: Result<Vec<_>, _> = patterns.iter().map(glob).collect();
        Ok(Self { set: GlobSet::new(globs?)?, patterns })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.set.is_match(name)
    }

    /// Tells whether a pattern matches another spelling of `path`, on a system that has several.
    pub fn matches_respelled(&self, path: &str) -> bool {
        let matches = |pattern: &String| {
            let glob =
                GlobBuilder::new(pattern).backslash_escape(false).case_insensitive(true).build();
            glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
        };
        path_syntax::HAS_SEVERAL_SPELLINGS
            && self
                .patterns
                .iter()
                .any(|it| matches(it) || matches(&path_syntax::glob_for_matcher(it)))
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
