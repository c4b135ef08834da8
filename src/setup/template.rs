//! The strings of an entry as they are written, with `${…}` still in them.

use serde_json::Value;

pub use crate::harness::variable_of;
use crate::harness::{closing_brace, is_editor_variable};
use crate::util::json::each_string;

pub enum TemplateSegment<'a> {
    /// Literal text, with `$${` read as `${`.
    Text(&'a str),
    /// What stands between `${` and `}`.
    Reference(&'a str),
}

impl TemplateSegment<'_> {
    pub fn written(&self) -> String {
        match self {
            Self::Text(text) => literal(text),
            Self::Reference(inside) => reference(inside),
        }
    }
}

/// Escapes `text`, so that it expands to exactly itself.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

pub fn reference(name: &str) -> String {
    format!("${{{name}}}")
}

/// Splits `text` into literal text and references, and joins what `change` makes of each piece.
pub fn rewrite(mut text: &str, mut change: impl FnMut(TemplateSegment) -> String) -> String {
    let mut done = String::new();
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once("${") {
        match (before.strip_suffix('$'), closing_brace(after).map(|end| &after[..end])) {
            (None, Some(inside)) => {
                done += &change(TemplateSegment::Text(&(std::mem::take(&mut plain) + before)));
                done += &change(TemplateSegment::Reference(inside));
                text = &after[inside.len() + 1..];
            }
            (unescaped, _) => {
                plain.extend([unescaped.unwrap_or(before), "${"]);
                text = after;
            }
        }
    }
    done + &change(TemplateSegment::Text(&(plain + text)))
}

/// Gives each variable that the strings of `value` refer to, once. Its flag is true if some
/// reference to it has no default.
pub fn variables(value: &Value) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    each_string(&mut value.clone(), &mut |text| {
        rewrite(text, |segment| {
            if let TemplateSegment::Reference(inside) = segment {
                let (name, default) = variable_of(inside);
                found.push((name.to_owned(), default.is_none()));
            }
            String::new()
        });
    });
    found.retain(|(name, _)| !is_editor_variable(name));
    found.sort_by(|a, b| (&a.0, b.1).cmp(&(&b.0, a.1)));
    found.dedup_by(|a, b| a.0 == b.0);
    found
}

/// Gives the variables that `value` refers to with no default, and that are not set according to
/// `is_set`.
pub fn unset(value: &Value, is_set: impl Fn(&str) -> bool) -> Vec<String> {
    let lacking = variables(value).into_iter().filter(|(name, needed)| *needed && !is_set(name));
    lacking.map(|(name, _)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_written_as_they_were_read() {
        for text in ["", "a${B}c", "$${A} $$${B}", "${A:-${B}}${C}", "é${env:É}$"] {
            assert_eq!(rewrite(text, |segment| segment.written()), text);
        }
        assert_eq!(rewrite("a${b", |segment| segment.written()), "a$${b");
        let value = serde_json::json!(["${A:-a} ${B:-} $${C}", {"x": "${env:A}${userHome}"}]);
        assert_eq!(variables(&value), [("A".into(), true), ("B".into(), false)]);
    }
}
