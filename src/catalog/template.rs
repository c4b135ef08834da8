//! Telling whether a URI could have come from an RFC 6570 template.

/// Says whether the template's literal parts stand in the URI in order. An expression may match any
/// text, since this only picks a toolkit, which then judges the URI itself.
pub fn matches(template: &str, uri: &str) -> bool {
    let mut parts = template.split('{');
    let Some(mut rest) = uri.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let mut literals = parts.map(|part| part.split_once('}').map_or(part, |(_, literal)| literal));
    let Some(last) = literals.next_back() else { return rest.is_empty() };
    for literal in literals {
        match rest.split_once(literal) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

/// Returns the literal parts of a template. Two templates that have the same shape fit the same
/// URIs.
pub fn shape(template: &str) -> Vec<&str> {
    let parts = template.split('{').map(|part| part.split_once('}').map_or(part, |(_, rest)| rest));
    let mut literals: Vec<_> = parts.collect();
    // Two final expressions that touch, as in `{+path}{?rev}`, fit whatever one of them does.
    literals.dedup_by(|a, b| a.is_empty() && b.is_empty());
    literals
}

/// Returns the length of a template's literal parts. Where two templates match, the more specific
/// one is meant.
pub fn specificity(template: &str) -> usize {
    shape(template).iter().map(|literal| literal.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals_must_stand_in_order() {
        assert!(matches("db://{table}/rows/{id}", "db://users/rows/7"));
        assert!(matches("file:///{+path}{?rev}", "file:///a/b.txt?rev=2"));
        assert!(!matches("db://{table}/schema", "db://users/rows"));
        assert!(!matches("db://{table}", "git://users"));
        assert!(!matches("db://fixed", "db://fixed/more"));
    }
}
