//! Expands `${NAME}`, `${env:NAME}` and `${NAME:-default}` in the strings of the settings.

use std::path::Path;

use crate::Diagnostic;
use crate::harness::environment::editor_variables::{
    editor_value, is_editor_variable, needs_an_editor,
};
use crate::harness::settings::json::{Node, Value};

const MAX_NESTING: usize = 16;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unexpandable {
    #[error("`{0}` is not set")]
    Unset(String),
    #[error("`${{input:…}}` asks a question that only VS Code can put")]
    Input,
    #[error("`${{{0}}}` stands for something that only the editor knows")]
    OfTheEditor(String),
    #[error("a `${{` is not followed by a variable's name and `}}`")]
    Malformed,
}

pub type Lookup<'a> = dyn FnMut(&str) -> Option<String> + 'a;

/// Values that are looked up are inserted as they are, and not expanded again.
pub fn expand(text: &str, lookup: &mut Lookup) -> Result<String, Unexpandable> {
    expand_within(text, lookup, MAX_NESTING)
}

/// Expands the editors' variables in `text`, and leaves any other reference in place.
pub fn expand_editor_variables(text: &str, workspace: &Path, home: &Path) -> String {
    let mut lookup = |name: &str| {
        Some(editor_value(name, workspace, home).unwrap_or_else(|| format!("${{{name}}}")))
    };
    expand(text, &mut lookup).unwrap_or_else(|_| text.into())
}

fn expand_within(text: &str, lookup: &mut Lookup, depth: usize) -> Result<String, Unexpandable> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        if depth == 0 {
            return Err(Unexpandable::Malformed);
        }
        let end = closing_brace(after).ok_or(Unexpandable::Malformed)?;
        expanded.extend([before, &value_of(&after[..end], lookup, depth)?]);
        rest = &after[end + 1..];
    }
    Ok(expanded + rest)
}

fn value_of(reference: &str, lookup: &mut Lookup, depth: usize) -> Result<String, Unexpandable> {
    let (name, default) = variable_of(reference);
    if name.starts_with("input:") {
        return Err(Unexpandable::Input);
    }
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
    if !is_plain && !is_editor_variable(name) && !needs_an_editor(name) {
        return Err(Unexpandable::Malformed);
    }
    match (lookup(name), default) {
        (Some(value), None) => Ok(value),
        (Some(value), Some(_)) if !value.is_empty() => Ok(value),
        (_, Some(default)) => expand_within(default, lookup, depth - 1),
        (None, None) if needs_an_editor(name) => Err(Unexpandable::OfTheEditor(name.into())),
        (None, None) => Err(Unexpandable::Unset(name.into())),
    }
}

/// Splits what stands between `${` and `}` into the variable's name and its default.
pub fn variable_of(inside: &str) -> (&str, Option<&str>) {
    let (name, default) = match inside.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (inside, None),
    };
    (name.strip_prefix("env:").unwrap_or(name), default)
}

/// Finds the `}` that closes a `${` just before `text`.
pub fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1_usize;
    for (position, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => open += 1,
            b'}' if open == 1 => return Some(position),
            b'}' => open -= 1,
            _ => {}
        }
    }
    None
}

impl Node {
    /// Gives this value with every string in it expanded, and without its notes. Hints name
    /// `env_home` as the place in which to set a missing variable.
    pub fn expanded(
        &self,
        lookup: &mut Lookup,
        env_home: &dyn std::fmt::Display,
    ) -> Result<Self, Diagnostic> {
        let mut each = |nodes: &[Node]| -> Result<Vec<Node>, Diagnostic> {
            let meant = nodes.iter().filter(|node| !node.is_note());
            meant.map(|node| node.expanded(lookup, env_home)).collect()
        };
        let value = match &self.value {
            Value::List(items) => Value::List(each(items)?),
            Value::Object(members) => Value::Object(each(members)?),
            Value::Text(text) => Value::Text(expand(text, lookup).map_err(|why| {
                self.error(&why).hint(match &why {
                    Unexpandable::Unset(name) => {
                        format!(
                            "set it in {env_home} or with `kitbag secret set {name}`, or give it a \
                             default: ${{{name}:-value}}"
                        )
                    }
                    Unexpandable::Input | Unexpandable::OfTheEditor(_) => {
                        format!("write ${{NAME}}, and set NAME in {env_home}")
                    }
                    Unexpandable::Malformed => {
                        "write ${NAME} or ${NAME:-default}; $${ is a literal ${".into()
                    }
                })
            })?),
            other => other.clone(),
        };
        Ok(self.with(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, Unexpandable> {
        let known = [("A", "a"), ("EMPTY", ""), ("TRICKY", "${A}")];
        expand(text, &mut |name| known.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn every_form_expands() {
        for (text, meant) in [
            ("<${A}|${env:A}|${EMPTY}>", "<a|a|>"),
            ("${B:-b} ${EMPTY:-e} ${A:-${UNSET}} ${B:-}", "b e a "),
            ("${B:-${C:-${A}}}", "a"),
            (r#"${B:-{"x": 1}}"#, r#"{"x": 1}"#),
            ("$${A} $A a$ $$ }", "${A} $A a$ $$ }"),
            ("${TRICKY}", "${A}"),
        ] {
            assert_eq!(expanded(text).as_deref(), Ok(meant));
        }
    }

    #[test]
    fn what_cannot_expand_says_why() {
        assert_eq!(expanded("${B}"), Err(Unexpandable::Unset("B".into())));
        assert_eq!(expanded("${input:key}"), Err(Unexpandable::Input));
        let deep = "${B:-".repeat(100) + &"}".repeat(100);
        for text in ["${A", "${}", "${a b}", &deep] {
            assert_eq!(expanded(text), Err(Unexpandable::Malformed), "{text}");
        }
    }
}
