//! Finds a credential in text, in whatever way JSON or a URL has escaped it.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;

/// A value with fewer bytes than this is not treated as a credential, since it could occur in a
/// result by chance.
pub const SHORTEST: usize = 16;
const MARKER_START: &str = "[masked by kitbag:";
/// How many of a value's runs of letters and digits must occur in a text before that text is
/// searched for the whole value.
const ANCHORS: usize = 3;
/// JSON within JSON doubles the backslashes at each level, so this allows for six levels.
const MOST_BACKSLASHES: usize = 64;

/// A value that agents must not get, with the name under which the user knows it.
pub struct Credential {
    /// The text that replaces the value. It needs no escaping in JSON.
    marker: String,
    value: String,
    /// The value's longest runs of letters and digits, which encoders ordinarily leave as they are.
    anchors: Vec<Finder<'static>>,
}

impl Credential {
    pub fn new(name: &str, value: &str) -> Arc<Self> {
        let is_plain = |c: &char| c.is_alphanumeric() || "_-.".contains(*c);
        let name: String = name.trim_start_matches('-').chars().filter(is_plain).collect();
        let mut runs: Vec<_> = value.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        runs.sort_by_key(|run| Reverse(run.len()));
        let anchors = runs.iter().take(ANCHORS).map(|run| Finder::new(run).into_owned()).collect();
        Arc::new(Self { marker: format!("{MARKER_START} {name}]"), value: value.into(), anchors })
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    pub fn marker(&self) -> &str {
        &self.marker
    }

    /// Where the value ends, if `text` has it at `start`.
    fn end_of_match(&self, text: &[u8], start: usize) -> Option<usize> {
        let first = text[start];
        if first != b'\\' && first != b'%' && Some(first) != self.value.bytes().next() {
            return None;
        }
        let as_written = self.end_of_spelling(text, start, false);
        as_written.or_else(|| self.end_of_spelling(text, start, true)).filter(|end| *end > start)
    }

    /// Matches the value at `start`, where JSON may have escaped any of its characters. With
    /// `is_in_address`, they may be percent-encoded too.
    fn end_of_spelling(&self, text: &[u8], start: usize, is_in_address: bool) -> Option<usize> {
        let mut at = start;
        let mut follows_backslash = false;
        for wanted in self.value.chars() {
            if is_in_address && let Some(length) = percent_escape(&text[at..], wanted) {
                at += length;
            } else if wanted != '\\' {
                at += json_spelling(&text[at..], wanted, follows_backslash)?;
            }
            // A backslash in the value is not matched by itself. It is skipped together with those
            // that escape the next character.
            follows_backslash = wanted == '\\';
        }
        Some(at)
    }
}

/// Drops the credentials that are certainly not in `text`. For most messages none are left, so this
/// quick test is all that masking costs.
pub fn keep_possible(credentials: &mut Vec<Arc<Credential>>, text: &[u8]) {
    if !credentials.is_empty() && !has_escaped_letter(text) {
        credentials.retain(|credential| has_anchors(credential, text));
    }
}

/// Returns `text` with each credential replaced by what `mask` gives for it, or `None` if it holds
/// none. Where two begin at one place, the one that is earlier in `credentials` counts.
pub fn replace(
    text: &[u8],
    credentials: &[Arc<Credential>],
    mask: impl Fn(&Credential) -> &str,
) -> Option<Vec<u8>> {
    let mut masked = Vec::new();
    let mut copied = 0;
    let mut at = 0;
    while at < text.len() && !credentials.is_empty() {
        match credentials.iter().find_map(|it| Some((it, it.end_of_match(text, at)?))) {
            Some((credential, end)) => {
                masked.extend_from_slice(&text[copied..at]);
                masked.extend_from_slice(mask(credential).as_bytes());
                copied = end;
                at = end;
            }
            // A match must not begin inside an escape, or half of the escape would be left.
            None if text[at..].starts_with(br"\u") => at += 6,
            None if text[at] == b'\\' => at += 2,
            None => at += 1,
        }
    }
    if copied == 0 {
        return None;
    }
    masked.extend_from_slice(&text[copied..]);
    Some(masked)
}

/// Whether `text` holds the marker of any credential.
pub fn has_marker(text: &[u8]) -> bool {
    static MARKER: LazyLock<Arc<Credential>> = LazyLock::new(|| Credential::new("", MARKER_START));
    if text.len() < MARKER_START.len() {
        return false;
    }
    let is_possible = has_anchors(&MARKER, text) || has_escaped_letter(text);
    is_possible && replace(text, std::slice::from_ref(&MARKER), |_| "").is_some()
}

fn has_anchors(credential: &Credential, text: &[u8]) -> bool {
    credential.anchors.iter().all(|anchor| anchor.find(text).is_some())
}

/// Whether a letter or digit is written like `\u0041`, which would hide an anchor.
fn has_escaped_letter(text: &[u8]) -> bool {
    static ESCAPE: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new("u00"));
    ESCAPE.find_iter(text).any(|at| {
        let code = text.get(at + 3..at + 5).and_then(hexadecimal);
        code.is_some_and(|code| (code as u8).is_ascii_alphanumeric())
    })
}

/// If `text` starts with `wanted`, escaped for JSON any number of times, returns the length of that
/// spelling.
fn json_spelling(text: &[u8], wanted: char, follows_backslash: bool) -> Option<usize> {
    let backslashes = leading_backslashes(text);
    let rest = &text[backslashes..];
    if backslashes > 0 {
        if let Some(length) = unicode_escape(text, wanted) {
            return Some(length);
        }
        if escape_letter(wanted).is_some_and(|letter| rest.first() == Some(&letter)) {
            return Some(backslashes + 1);
        }
        // A backslash before a letter or digit makes it another character. Before punctuation, such
        // as `/`, it changes nothing.
        if wanted.is_ascii_alphanumeric() && !follows_backslash {
            return None;
        }
    }
    let is_there = rest.starts_with(wanted.encode_utf8(&mut [0; 4]).as_bytes());
    if is_there { Some(backslashes + wanted.len_utf8()) } else { None }
}

/// The length of the backslashes that `text` starts with, of which any may be written `\u005c`.
fn leading_backslashes(text: &[u8]) -> usize {
    let mut length = 0;
    for _ in 0..MOST_BACKSLASHES {
        match &text[length..] {
            [b'\\', b'u', b'0', b'0', b'5', b'c' | b'C', ..] => length += 6,
            [b'\\', ..] => length += 1,
            _ => break,
        }
    }
    length
}

/// If `text` starts with `wanted` as a `\u` escape, returns its length. A character beyond the
/// first 65,536 takes two escapes.
fn unicode_escape(text: &[u8], wanted: char) -> Option<usize> {
    let mut length = 0;
    for unit in wanted.encode_utf16(&mut [0; 2]) {
        length += leading_backslashes(&text[length..]);
        let digits = text[length..].strip_prefix(b"u")?.get(..4)?;
        if hexadecimal(digits)? != u32::from(*unit) {
            return None;
        }
        length += 5;
    }
    Some(length)
}

/// If `text` starts with `wanted` as a URL encodes it, returns the length of that.
fn percent_escape(text: &[u8], wanted: char) -> Option<usize> {
    // A form writes a space as a plus sign.
    if wanted == ' ' && text.starts_with(b"+") {
        return Some(1);
    }
    let mut length = 0;
    for byte in wanted.encode_utf8(&mut [0; 4]).bytes() {
        let digits = text[length..].strip_prefix(b"%")?.get(..2)?;
        if hexadecimal(digits)? != u32::from(byte) {
            return None;
        }
        length += 3;
    }
    Some(length)
}

fn escape_letter(control: char) -> Option<u8> {
    match control {
        '\n' => Some(b'n'),
        '\r' => Some(b'r'),
        '\t' => Some(b't'),
        '\u{8}' => Some(b'b'),
        '\u{c}' => Some(b'f'),
        _ => None,
    }
}

fn hexadecimal(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn masked(text: &str, value: &str) -> String {
        let mut credentials = vec![Credential::new("KEY", value)];
        keep_possible(&mut credentials, text.as_bytes());
        let masked = replace(text.as_bytes(), &credentials, |_| "*");
        masked.map_or(text.into(), |bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_value_is_found_in_each_spelling() {
        for spelling in [
            r#"Ab/c\"d\\né😀"#,
            r#"\u0041b\/c\u0022d\u005Cn\u00E9\ud83d\ude00"#,
            r#"\\u0041b\\\/c\\\"d\\\\n\\u00e9\\ud83d\\ude00"#,
            "Ab%2Fc%22d%5cn%C3%A9%F0%9F%98%80",
        ] {
            assert_eq!(masked(&format!(r"x\n{spelling}\t"), "Ab/c\"d\\né😀"), r"x\n*\t");
        }
        assert_eq!(masked("a%25b", "a%25b"), "*");
        assert_eq!(masked("pass=a+b%2Bc", "a b+c"), "pass=*");
    }

    #[test]
    fn part_of_an_escape_is_no_start_of_a_value() {
        assert_eq!(masked(r"\token \u1234abc", "token"), r"\token \u1234abc");
        assert_eq!(masked(r"\u1234abc", "34abc"), r"\u1234abc");
        assert_eq!(masked(r"C:\\token", "token"), r"C:\\*");
    }

    proptest! {
        #[test]
        fn json_within_json_stays_whole_around_the_mask(
            value in "S[a-z/\"\\\\\n%é😀]{15,20}E",
            around in "[nu0/\"\\\\\né]{0,6}",
            levels in 1..4,
        ) {
            let quoted = |text: String| {
                (0..levels).fold(text, |text, _| serde_json::to_string(&text).unwrap())
            };
            let sent = quoted(format!("{around}{value}{around}"));
            prop_assert_eq!(masked(&sent, &value), quoted(format!("{around}*{around}")));
        }
    }
}
