//! Comparing names that differ for kitbag, but that a toolkit may take for the same.

/// Reduces a name to what the most lenient servers compare. Go ignores case, some decoders ignore
/// `_` and `-`, and C stops at a NUL.
pub fn loosely(name: &str) -> String {
    let is_separator = |c: &char| c.is_whitespace() || matches!(c, '_' | '-');
    let letters = name.chars().take_while(|c| *c != '\0').filter(|c| !is_separator(c));
    letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}
