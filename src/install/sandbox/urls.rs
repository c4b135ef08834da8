//! Finds web addresses in text of any format.

use std::ops::Range;

use url::Url;

/// An `http` or `https` address in a text.
pub(super) struct FoundUrl<'a> {
    pub url: Url,
    /// The part of the text that has the address's scheme, login, host and port.
    pub origin: Range<usize>,
    /// All the text before the address.
    pub before: &'a str,
}

pub(super) fn urls(text: &str) -> impl Iterator<Item = FoundUrl<'_>> {
    text.match_indices("://").filter_map(|(at, _)| {
        let head = &text[..at];
        let before = head.strip_suffix("https").or(head.strip_suffix("http"))?;
        let is_end = |c: char| c.is_whitespace() || "\"'`<>\\".contains(c);
        let rest = text[at + "://".len()..].split(is_end).next()?;
        let login = rest.split('/').next()?.rfind('@').map_or(0, |at| at + 1);
        let is_host = |c: char| c.is_alphanumeric() || ".-_:[]".contains(c);
        let host = rest[login..].split(|c| !is_host(c)).next()?;
        let (origin, path) = rest.split_at(login + host.len());
        let origin = before.len()..at + "://".len() + origin.len();
        let path = path.split(',').next().filter(|path| path.starts_with('/')).unwrap_or_default();
        let url = Url::parse(&format!("{}{path}", &text[origin.clone()])).ok()?;
        Some(FoundUrl { url, origin, before })
    })
}

/// Replaces each address up to its path, if `other` gives a replacement for its origin.
pub(super) fn replace_origins(text: &str, other: impl Fn(&str) -> Option<String>) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for FoundUrl { url, origin, .. } in urls(text) {
        if let Some((between, other)) =
            text.get(copied..origin.start).zip(other(&url.origin().ascii_serialization()))
        {
            replaced.extend([between, &other]);
            copied = origin.end;
        }
    }
    replaced + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_replaced_with_its_login_however_it_is_spelt() {
        let other = |origin: &str| (origin == "https://a.example").then(|| "X".to_owned());
        for (text, expected) in [
            (r#"{"url":"https://a.example/p"}"#, r#"{"url":"X/p"}"#),
            ("git+https://me:p@ss,1@A.example:443/r@v1", "git+X/r@v1"),
            ("n=https://a.example,https://a.example/@s/p é", "n=X,X/@s/p é"),
            ("https://a.example.net/ http://a.example/ https://a.example:8/", ""),
            ("https:// ://a.example https://@", ""),
        ] {
            let expected = if expected.is_empty() { text } else { expected };
            assert_eq!(replace_origins(text, other), expected);
        }
    }
}
