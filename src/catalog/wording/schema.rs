//! A JSON Schema with its new structure, and only the wording of the accepted one.
//!
//! Text also stands in structure, as in the name of a property or a value of an `enum`. Such a text
//! is served if the accepted schema had it, or if it is a name rather than a sentence.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;

use crate::mcp::{Json, KeywordValue, Object};
use crate::util::text::is_name;

/// Deeper levels are left out, so that no schema can exhaust the stack.
const DEEPEST: usize = 64;
/// These keywords are served as they were accepted, whatever the new schema says.
const WORDING: [&str; 3] = ["title", "description", "examples"];

pub struct Reworded {
    pub schema: Json,
    /// This is false if a part of the structure had to be left out because it could be wording.
    pub is_whole: bool,
}

pub fn reword(new: &Json, accepted: Option<&Json>) -> Reworded {
    let mut rewording = Rewording { known_texts: HashSet::new(), is_whole: true };
    if let Some(accepted) = accepted {
        collect_texts(accepted, &mut rewording.known_texts, DEEPEST);
    }
    let schema = rewording.schema(new, accepted, DEEPEST);
    Reworded { schema, is_whole: rewording.is_whole }
}

/// The kinds of keyword that rewording treats differently.
enum Keyword {
    /// A schema, or a list of schemas that count by their positions.
    Schemas,
    /// A list of schemas in any order.
    Branches,
    /// An object that maps names to schemas, or to lists of names.
    Named,
    /// A list of names or values, of which any can be left out.
    Choices,
    Value,
    Reference,
    /// Any other keyword, which says nothing of which values are valid.
    Annotation,
}

impl Keyword {
    fn of(key: &str) -> Self {
        let Some(kind) = KeywordValue::of(key) else { return Self::Annotation };
        match kind {
            KeywordValue::Schema
            | KeywordValue::SchemaOrTuple
            | KeywordValue::Tuple
            | KeywordValue::ContentSchema => Self::Schemas,
            KeywordValue::Branches => Self::Branches,
            KeywordValue::SchemasByName
            | KeywordValue::SchemasOrNamesByName
            | KeywordValue::NamesByName => Self::Named,
            KeywordValue::Choices | KeywordValue::Names => Self::Choices,
            KeywordValue::Types
            | KeywordValue::Number
            | KeywordValue::PositiveNumber
            | KeywordValue::Count
            | KeywordValue::Flag
            | KeywordValue::Text
            | KeywordValue::Unchecked => Self::Value,
            KeywordValue::Reference => Self::Reference,
            KeywordValue::Prose | KeywordValue::Examples => Self::Annotation,
        }
    }
}

struct Rewording {
    /// Every string and key of the accepted schema.
    known_texts: HashSet<String>,
    is_whole: bool,
}

impl Rewording {
    /// Rewords one schema. `depth` says how many more levels may follow.
    fn schema(&mut self, new: &Json, accepted: Option<&Json>, depth: usize) -> Json {
        if Some(new) == accepted || *new == Json::TRUE || *new == Json::of(&false) {
            return new.clone();
        }
        let new = match new.object() {
            Some(object) if depth > 0 => object,
            _ => {
                self.is_whole = false;
                return Json::EMPTY;
            }
        };
        let accepted = accepted.and_then(Json::object).unwrap_or_default();
        let mut served = Object::default();
        for (key, value) in new.iter().filter(|(key, _)| !WORDING.contains(&key.as_str())) {
            let old = accepted.get(&key);
            let kept = match Keyword::of(&key) {
                _ if Some(value) == old => Some(value.clone()),
                Keyword::Annotation if key == "default" => plain_default(value, &new),
                Keyword::Annotation => None,
                keyword => {
                    let kept = self.structure(keyword, value, old, depth - 1);
                    self.is_whole &= kept.is_some();
                    kept
                }
            };
            if let Some(kept) = kept {
                served.push(&key, kept);
            }
        }
        for key in WORDING {
            if let Some(wording) = accepted.get(key) {
                served.set(key, wording.clone());
            }
        }
        served.into()
    }

    /// Rewords the value of one keyword, or returns `None` if the keyword has to be left out.
    fn structure(
        &mut self,
        keyword: Keyword,
        new: &Json,
        old: Option<&Json>,
        depth: usize,
    ) -> Option<Json> {
        let old_items = old.and_then(Json::items).unwrap_or_default();
        match keyword {
            Keyword::Schemas => {
                let Some(items) = new.items() else { return Some(self.schema(new, old, depth)) };
                let items = items.iter().enumerate();
                Some(Json::array(items.map(|(at, it)| self.schema(it, old_items.get(at), depth))))
            }
            Keyword::Branches => {
                let mut branches = Vec::new();
                for (position, branch) in new.items()?.iter().enumerate() {
                    let old = matching_branch(branch, position, &old_items);
                    branches.push(self.schema(branch, old, depth));
                }
                Some(Json::array(branches))
            }
            Keyword::Named => self.named(&new.object()?, old, depth),
            Keyword::Choices => self.choices(new),
            Keyword::Value => self.is_plain(new, depth).then(|| new.clone()),
            Keyword::Reference => {
                let reference = new.as_str()?;
                let is_plain =
                    |step: &str| self.allows(&percent_decode_str(step).decode_utf8_lossy());
                let is_allowed = self.allows(&reference) && reference.split('/').all(is_plain);
                is_allowed.then(|| new.clone())
            }
            Keyword::Annotation => None,
        }
    }

    fn named(&mut self, new: &Object, old: Option<&Json>, depth: usize) -> Option<Json> {
        let old = old.and_then(Json::object).unwrap_or_default();
        let mut served = Object::default();
        for (name, value) in new.iter() {
            if !self.allows(&name) {
                self.is_whole = false;
            } else if value.is_array() {
                served.push(&name, self.choices(value)?);
            } else {
                served.push(&name, self.schema(value, old.get(&name), depth));
            }
        }
        Some(served.into())
    }

    fn choices(&mut self, new: &Json) -> Option<Json> {
        let mut choices = new.items()?;
        let count = choices.len();
        choices.retain(|choice| self.is_plain(choice, DEEPEST));
        self.is_whole &= choices.len() == count;
        // An empty list would allow no value at all, so the keyword is left out instead.
        if count > 0 && choices.is_empty() {
            return None;
        }
        Some(Json::array(choices))
    }

    /// Says whether every text in `value` may be served.
    fn is_plain(&self, value: &Json, depth: usize) -> bool {
        let mut texts = HashSet::new();
        collect_texts(value, &mut texts, depth) && texts.iter().all(|text| self.allows(text))
    }

    fn allows(&self, text: &str) -> bool {
        is_name(text) || self.known_texts.contains(text)
    }
}

/// A call does not need a `default`, so a new one is served only if it holds no text of its own.
fn plain_default(default: &Json, schema: &Object) -> Option<Json> {
    let mut texts = HashSet::new();
    let has_no_text = collect_texts(default, &mut texts, DEEPEST) && texts.is_empty();
    let is_choice = default.as_str().is_some_and(|text| is_name(&text))
        && schema.items("enum").contains(default);
    (has_no_text || is_choice).then(|| default.clone())
}

/// Finds the accepted branch that stands for the same values as `branch`, so that no branch gets
/// another's description.
fn matching_branch<'a>(branch: &Json, position: usize, accepted: &'a [Json]) -> Option<&'a Json> {
    let identity = |it: &Json| ["type", "const", "$ref", "required"].map(|key| it.get(key));
    let wanted = identity(branch);
    // Only a limited number of branches is tried, since the work would otherwise grow with the
    // square of their number.
    let mut candidates = accepted.get(position).into_iter().chain(accepted.iter().take(DEEPEST));
    candidates.find(|candidate| identity(candidate) == wanted)
}

/// Adds the strings and keys in `value`. Returns false if it has more than `depth` levels.
fn collect_texts(value: &Json, texts: &mut HashSet<String>, depth: usize) -> bool {
    let mut inner = value.items().unwrap_or_default();
    for (key, member) in value.object().unwrap_or_default().iter() {
        texts.insert(key);
        inner.push(member.clone());
    }
    texts.extend(value.as_str().map(String::from));
    inner.iter().all(|it| depth > 0 && collect_texts(it, texts, depth - 1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_recursive_reference_is_structure_and_a_comment_is_not() {
        let new =
            json!({"$recursiveAnchor": true, "items": {"$recursiveRef": "#"}, "$comment": "x"});
        let reworded = reword(&new.into(), None);
        let expected = json!({"$recursiveAnchor": true, "items": {"$recursiveRef": "#"}});
        assert_eq!(reworded.schema, Json::from(expected));
        assert!(reworded.is_whole);
    }
}
