//! The mark on a value in a harness's `.env` that `add` or `import` was given for one toolkit.
//!
//! The mark is a comment, so that it goes wherever the value does, and a person can see it.

const START: &str = "# kitbag: ";
const MIDDLE: &str = " was given to ";

/// A mark which says that a toolkit gets this variable's stored value, even if the environment has
/// another.
#[derive(Clone, Debug, PartialEq)]
pub struct GivenValue {
    pub variable: String,
    pub toolkit: String,
}

impl GivenValue {
    pub fn parse(line: &str) -> Option<Self> {
        let (variable, toolkit) = line.trim().strip_prefix(START)?.split_once(MIDDLE)?;
        Some(Self { variable: variable.into(), toolkit: toolkit.into() })
    }

    pub fn line(&self) -> String {
        format!("{START}{}{MIDDLE}{}\n", self.variable, self.toolkit)
    }
}
