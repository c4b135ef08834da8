//! JSON with comments, edited in place.

use std::fmt;
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{
    CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode, ObjectPropName,
};
use serde_json::{Value, json};

use super::json_spelling::with_original_spelling;
use crate::Diagnostic;
use crate::harness::parse_json;

/// This character stands for a backslash during an edit. Unicode reserves it for a program's own
/// use.
const ESCAPE_MARK: &str = "\u{fdd0}";

pub struct JsonDocument(CstRootNode);

impl JsonDocument {
    pub fn parse(path: &Path, text: &str) -> Result<Self, Diagnostic> {
        let text = &hide_lone_surrogates(text);
        // The parser of kitbag's settings is stricter than the one that edits, and has better
        // errors.
        parse_json(text, path, path)?;
        CstRootNode::parse(text, &ParseOptions::default()).map(Self).map_err(|error| {
            Diagnostic::new(format!("{} is not valid JSON", path.display())).cause(error.kind())
        })
    }

    pub fn value(&self) -> Value {
        self.0.to_serde_value().unwrap_or(json!({}))
    }

    /// Returns `None` if something other than an object stands on the way to the member.
    pub fn set(&mut self, keys: &[&str], value: &Value) -> Option<()> {
        let (last, parents) = keys.split_last()?;
        let mut object = self.0.object_value_or_create()?;
        for key in parents {
            let property = named(&object, key).pop();
            let property = property.unwrap_or_else(|| object.append(key, CstInputValue::Null));
            object = match property.value()?.as_null_keyword() {
                Some(_) => property.object_value_or_set(),
                None => property.object_value()?,
            };
        }
        match named(&object, last).pop() {
            Some(property) => match (property.array_value(), value) {
                (Some(list), Value::Array(items)) => update_list(&list, items),
                _ => property.set_value(input(value)),
            },
            None => {
                object.append(last, input(value));
            }
        }
        Some(())
    }

    /// Replaces the member with a `null` at the start of its object, if that object exists.
    pub fn reserve_first(&mut self, keys: &[&str]) -> Option<()> {
        let (last, parents) = keys.split_last()?;
        let object = self.object_at(parents)?;
        for property in named(&object, last) {
            property.remove();
        }
        object.insert(0, last, CstInputValue::Null);
        Some(())
    }

    /// Writes a member as `original` has it, with its comments and in its place among the others.
    /// Returns `None`, and changes nothing, if that cannot be done without changing any value.
    pub fn restore_spelling(&mut self, keys: &[&str], original: &Self) -> Option<()> {
        let (last, parents) = keys.split_last()?;
        let member = named(&original.object_at(parents)?, last).pop()?;
        let parse = |text: &str| CstRootNode::parse(text, &ParseOptions::default()).ok().map(Self);
        let draft = parse(&self.0.to_string())?;
        let restored = parse(&with_original_spelling(&draft.object_at(parents)?, &member)?)?;
        if restored.value() != self.value() {
            return None;
        }
        *self = restored;
        Some(())
    }

    /// Gives a member another key where it stands. Returns `None` if there is no such member.
    pub fn rename(&mut self, keys: &[&str], new: &str) -> Option<()> {
        let (last, parents) = keys.split_last()?;
        let quoted = json!(new).to_string();
        let properties = named(&self.object_at(parents)?, last);
        for property in &properties {
            match property.name()? {
                ObjectPropName::String(name) => name.set_raw_value(quoted.clone()),
                ObjectPropName::Word(name) => name.set_raw_value(quoted.clone()),
            }
        }
        properties.first().map(drop)
    }

    fn object_at(&self, keys: &[&str]) -> Option<CstObject> {
        let child = |object: CstObject, key: &&str| named(&object, key).pop()?.object_value();
        keys.iter().try_fold(self.0.object_value()?, child)
    }

    pub fn remove(&mut self, keys: &[&str]) -> Option<()> {
        let mut objects = Vec::from_iter(self.0.object_value());
        let (last, parents) = keys.split_last()?;
        for key in parents {
            let properties = objects.iter().flat_map(|object| named(object, key));
            objects = properties.filter_map(|property| property.object_value()).collect();
        }
        for property in objects.iter().flat_map(|object| named(object, last)) {
            property.remove();
        }
        Some(())
    }
}

impl fmt::Display for JsonDocument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_string().replace(&format!("{ESCAPE_MARK}u"), "\\u"))
    }
}

/// JavaScript writes half of a surrogate pair as `\ud83d`, which the parser refuses. So the
/// backslash of such an escape is replaced with [`ESCAPE_MARK`] until the text is written again.
fn hide_lone_surrogates(text: &str) -> String {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut hidden = String::new();
    let mut copied = 0;
    let mut next = 0;
    for (at, _) in text.match_indices('\\') {
        match (unit(at), unit(at + 6)) {
            _ if at < next => {}
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => next = at + 12,
            (Some(0xd800..0xe000), _) => {
                hidden.extend([&text[copied..at], ESCAPE_MARK]);
                copied = at + 1;
            }
            _ => next = at + 2,
        }
    }
    hidden + &text[copied..]
}

/// Changes only the items that differ, so that the others keep their lines and comments.
fn update_list(list: &CstArray, items: &[Value]) {
    let is_wanted = |old: &CstNode| old.to_serde_value().is_some_and(|it| items.contains(&it));
    // In a list on one line, removing the first item would leave the space before the second
    // behind. So a string that only changes is replaced where it stands.
    let elements = list.elements();
    if elements.len() == items.len() && !list.to_string().contains('\n') {
        let is_new =
            |item: &Value| elements.iter().all(|it| it.to_serde_value().as_ref() != Some(item));
        for (old, item) in elements.iter().zip(items) {
            if let Some(text) = old.as_string_lit()
                && item.is_string()
                && is_new(item)
                && !is_wanted(old)
            {
                text.set_raw_value(item.to_string());
            }
        }
    }
    let mut old = list.elements().into_iter().peekable();
    let mut removed = Vec::new();
    for (index, item) in items.iter().enumerate() {
        removed.extend(std::iter::from_fn(|| old.next_if(|it| !is_wanted(it))));
        if old.next_if(|it| it.to_serde_value().as_ref() == Some(item)).is_none() {
            list.insert(index + removed.len(), input(item));
        }
    }
    for element in removed.into_iter().chain(old) {
        element.remove();
    }
}

/// Gives the members that have this key. A key may repeat, and then the last one counts.
fn named(object: &CstObject, key: &str) -> Vec<CstObjectProp> {
    let mut properties = object.properties();
    properties.retain(|property| property.decoded_name().as_deref() == Some(key));
    properties
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(k, v)| (k.clone(), input(v))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> JsonDocument {
        JsonDocument::parse(Path::new("a.json"), text).unwrap()
    }

    #[test]
    fn adding_and_removing_leaves_the_text_as_it_was() {
        let value = json!({"args": ["a\"\\\n\u{1}", "é"]});
        for text in [
            "// top\n{\n\t\"n\": 1.10, // why\n\t\"s\": {\n\t\t\"a\": {} // mine\n\t\t// last\n\t}\n}",
            "{\n    \"s\": {\n        \"a\": 123456789012345678901234567890,\n    },\n}\n",
        ] {
            let mut document = parse(text);
            document.set(&["s", "b"], &value).unwrap();
            let mut document = parse(&document.to_string());
            assert_eq!(document.value()["s"]["b"], value);
            document.remove(&["s", "b"]);
            assert_eq!(document.to_string(), text);
        }
    }

    #[test]
    fn half_a_character_is_no_obstacle() {
        let text = r#"{"half": "\ude00\ud83d", "whole": "\ud83d\ude00", "none": "\\ud83d"}"#;
        let document = parse(text);
        let value = document.value();
        assert_eq!(document.to_string(), text);
        assert_eq!([&value["whole"], &value["none"]], ["😀", r"\ud83d"]);
    }

    #[test]
    fn only_nothing_gives_way_to_an_object() {
        for text in ["", "// note", r#"{"s": null}"#, r#"{"s": 1, "s": {}}"#] {
            let mut document = parse(text);
            document.set(&["s", "b"], &json!(1)).unwrap();
            assert_eq!(parse(&document.to_string()).value(), json!({"s": {"b": 1}}), "{text}");
        }
        assert!(parse(r#"{"s": [1]}"#).set(&["s", "b"], &json!(1)).is_none());
    }
}
