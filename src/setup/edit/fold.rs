//! Folding away the parts of a large JSON file that an edit does not touch.
//!
//! Claude Code keeps megabytes of its own state beside its servers, and a syntax tree of all that
//! would take seconds and hundreds of megabytes.

use std::fmt;
use std::ops::Range;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Smaller files are parsed whole.
const MIN_BYTES: usize = 64 << 10;
/// This text stands for a folded part. Unicode reserves its character for a program's own use.
const PLACEHOLDER: &str = "\"\u{fdd1}\"";

/// Replaces each run of members that `wanted` does not lead to or into with one placeholder. Gives
/// the folded text and the parts that were taken out, or `None` for text that is small or is not
/// strict JSON.
pub fn fold<'a>(text: &'a str, wanted: &[&[String]]) -> Option<(String, Vec<&'a str>)> {
    if text.len() < MIN_BYTES || wanted.is_empty() || text.contains('\u{fdd1}') {
        return None;
    }
    let mut runs = Vec::new();
    let mut parser = serde_json::Deserializer::from_str(text);
    Scan { text, wanted: wanted.into(), runs: &mut runs }.deserialize(&mut parser).ok()?;
    parser.end().ok()?;
    let mut folded = String::new();
    let mut parts = Vec::new();
    let mut copied = 0;
    for run in runs {
        folded.extend([&text[copied..run.start], PLACEHOLDER]);
        copied = run.end;
        parts.push(&text[run]);
    }
    Some((folded + &text[copied..], parts))
}

/// Puts back the parts that [`fold`] took out.
pub fn unfold(folded: &str, parts: &[&str]) -> String {
    let pieces = folded.splitn(parts.len() + 1, PLACEHOLDER).zip(parts.iter().chain([&""]));
    pieces.flat_map(|(kept, part)| [kept, part]).collect::<Vec<_>>().concat()
}

/// Reads one object, and notes where the values of its unwanted members are.
struct Scan<'a> {
    text: &'a str,
    wanted: Vec<&'a [String]>,
    runs: &'a mut Vec<Range<usize>>,
}

impl<'de> DeserializeSeed<'de> for Scan<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Scan<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut run: Option<Range<usize>> = None;
        while let Some(key) = members.next_key::<String>()? {
            let below = self.wanted.iter().filter(|keys| keys.first() == Some(&key));
            let wanted: Vec<_> = below.map(|keys| &keys[1..]).collect();
            if wanted.is_empty() {
                let value = members.next_value::<&RawValue>()?.get();
                let start = value.as_ptr().addr() - self.text.as_ptr().addr();
                run = Some(run.map_or(start, |run| run.start)..start + value.len());
                continue;
            }
            self.runs.extend(run.take());
            if wanted.iter().any(|keys| keys.is_empty()) {
                members.next_value::<IgnoredAny>()?;
            } else {
                members.next_value_seed(Scan { text: self.text, wanted, runs: self.runs })?;
            }
        }
        self.runs.extend(run);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_wanted_stays_unfolded() {
        let large = "x".repeat(MIN_BYTES);
        let text = format!(
            r#"{{"a": "{large}", "b": ["\ud83d"], "p": {{"q": 1, "r": {{"s": [2]}}}}, "z": 3}}"#
        );
        let keys = ["p", "r"].map(String::from);
        let (folded, parts) = fold(&text, &[&keys]).unwrap();
        let expected = r#"{"a": _, "p": {"q": _, "r": {"s": [2]}}, "z": _}"#;
        assert_eq!(folded, expected.replace('_', PLACEHOLDER));
        assert_eq!(unfold(&folded, &parts), text);
    }
}
