//! A profile: the toolkits and tools that a client may use.

use super::globs::Globs;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub granted: Globs,
    /// The patterns that were written with a leading `!`, without it. They win over `granted`,
    /// wherever they stand in the list.
    pub left_out: Globs,
}

impl Profile {
    /// A pattern that begins with this leaves out what it matches.
    pub const NOT: char = '!';

    pub fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let mut granted = Vec::new();
        let mut left_out = Vec::new();
        for pattern in patterns {
            match pattern.strip_prefix(Self::NOT) {
                Some(rest) => left_out.push(rest.to_owned()),
                None => granted.push(pattern.clone()),
            }
        }
        Ok(Self { granted: Globs::new(granted)?, left_out: Globs::new(left_out)? })
    }
}
