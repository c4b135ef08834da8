//! Settings in JSON or TOML, behind one interface.

use std::path::Path;

use serde_json::Value;

use super::file::text_of;
use super::fold::{fold, unfold};
use super::json::JsonDocument;
use super::toml::TomlDocument;
use crate::Diagnostic;

/// A parsed file. Its methods name a value by the keys that lead to it from the top of the file.
pub(super) enum Document<'a> {
    /// The syntax tree, and the parts of a large file that were folded away from it.
    Json(JsonDocument, Vec<&'a str>),
    Toml(TomlDocument),
}

impl<'a> Document<'a> {
    /// In a large file, only the values under the `wanted` keys are sure to be parsed. With none
    /// wanted, the whole file is.
    pub fn parse(path: &Path, text: &'a str, wanted: &[&[String]]) -> Result<Self, Diagnostic> {
        if path.extension().is_some_and(|extension| extension == "toml") {
            return TomlDocument::parse(path, text).map(Self::Toml);
        }
        Ok(match fold(text, wanted) {
            Some((folded, parts)) => Self::Json(JsonDocument::parse(path, &folded)?, parts),
            None => Self::Json(JsonDocument::parse(path, text)?, Vec::new()),
        })
    }

    pub fn value(&self) -> Value {
        match self {
            Self::Json(json, _) => json.value(),
            Self::Toml(toml) => toml.value(),
        }
    }

    /// Sets a member, and makes any missing objects on the way to it. A `value` of `None` removes
    /// the member, and keeps the comments of other lines.
    pub fn set(&mut self, keys: &[String], value: Option<&Value>) -> Result<(), Diagnostic> {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        match (self, value) {
            (Self::Json(json, _), Some(value)) => json.set(&keys, value),
            (Self::Toml(toml), Some(value)) => toml.set(&keys, value),
            (Self::Json(json, _), None) => json.remove(&keys),
            (Self::Toml(toml), None) => toml.remove(&keys),
        }
        .ok_or_else(|| {
            let parent = keys[..keys.len().saturating_sub(1)].join(".");
            Diagnostic::new(format!("`{parent}` is not an object")).hint("correct or remove it")
        })
    }

    /// Writes a member as `original` has it, with its comments. Its value must be the same in both.
    pub fn restore_spelling(&mut self, keys: &[String], original: &Document) {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        match (self, original) {
            (Self::Json(json, _), Document::Json(original, _)) => {
                json.restore_spelling(&keys, original);
            }
            (Self::Toml(toml), Document::Toml(original)) => {
                toml.restore_spelling(&keys, original);
            }
            _ => {}
        }
    }

    /// Makes the next [`Self::set`] of this member put it first in its object. This has no effect
    /// in TOML.
    pub fn reserve_first(&mut self, keys: &[String]) {
        if let Self::Json(json, _) = self {
            json.reserve_first(&keys.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }

    /// Gives the edited text, or fails if that could not be read back.
    pub fn into_text(self, path: &Path) -> Result<String, Diagnostic> {
        let (text, parts) = match self {
            Self::Json(json, parts) => (json.to_string(), parts),
            Self::Toml(toml) => (toml.to_string(), Vec::new()),
        };
        parse(path, &text)?;
        Ok(unfold(&text, &parts))
    }
}

pub fn at<'a>(value: &'a Value, keys: &[impl AsRef<str>]) -> Option<&'a Value> {
    keys.iter().try_fold(value, |value, key| value.get(key.as_ref()))
}

/// Parses `text`, which is that of the file at `path`. The path's extension gives the format.
pub fn parse(path: &Path, text: &str) -> Result<Value, Diagnostic> {
    Ok(Document::parse(path, text, &[])?.value())
}

/// Reads a file. A missing one gives an empty object.
pub fn read(path: &Path) -> Result<Value, Diagnostic> {
    parse(path, &text_of(path)?)
}

/// Reads a file that may be large. Only the values under the `wanted` keys are sure to be there.
pub fn read_parts(path: &Path, wanted: &[Vec<String>]) -> Result<Value, Diagnostic> {
    let wanted: Vec<_> = wanted.iter().map(Vec::as_slice).collect();
    Ok(Document::parse(path, &text_of(path)?, &wanted)?.value())
}

/// Gives the text of a JSON file with another key for the member that `keys` lead to, if it has
/// that member. The member keeps its place and its comments.
pub fn rename_member(
    path: &Path,
    text: &str,
    keys: &[&str],
    new: &str,
) -> Result<String, Diagnostic> {
    let mut json = JsonDocument::parse(path, text)?;
    match json.rename(keys, new) {
        Some(()) => Document::Json(json, Vec::new()).into_text(path),
        None => Ok(text.into()),
    }
}
