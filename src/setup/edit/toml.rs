//! TOML, edited in place.

use std::fmt;
use std::path::Path;

use serde_json::Value;
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{Decor, DocumentMut, InlineTable, Item, RawString, Table, TableLike};

use crate::Diagnostic;
use crate::util::diagnostic::line_of;

pub struct TomlDocument(DocumentMut);

impl TomlDocument {
    pub fn parse(path: &Path, text: &str) -> Result<Self, Diagnostic> {
        // The error's own display quotes the line, which may hold a secret.
        text.parse().map(Self).map_err(|error: toml_edit::TomlError| {
            let line = line_of(text, error.span());
            Diagnostic::new(format!("{}:{line}: this is not valid TOML", path.display()))
                .cause(error.message())
                .hint("look for a missing quotation mark or bracket, or a repeated key")
        })
    }

    /// Moves the comments from above the removed table at `position` to the next table, or to the
    /// end of the file. The parser counts them as part of a table, but their writer often does not.
    fn keep_comments(&mut self, comments: String, position: isize) {
        let mut positions = Vec::new();
        each_table(self.0.as_table_mut(), |table| {
            positions.extend(table.position().filter(|at| *at > position))
        });
        let Some(next) = positions.into_iter().min() else {
            let trailing = self.0.trailing().as_str().unwrap_or_default();
            return self.0.set_trailing(comments + trailing);
        };
        each_table(self.0.as_table_mut(), |table| {
            if table.position() == Some(next) {
                let prefix = format!("{comments}{}", above(table.decor()));
                table.decor_mut().set_prefix(prefix);
            }
        });
    }

    /// Takes out the comments that [`Self::keep_comments`] kept, if they are still there.
    fn remove_kept_comments(&mut self, comments: &str) {
        // Only whole lines match, or the rest of a longer comment could swallow the next line.
        let without = |text: &str| {
            let start = format!("\n{text}").find(&format!("\n{comments}"))?;
            Some([&text[..start], &text[start + comments.len()..]].concat())
        };
        let mut is_found = false;
        each_table(self.0.as_table_mut(), |table| {
            if !is_found && let Some(rest) = without(above(table.decor())) {
                table.decor_mut().set_prefix(rest);
                is_found = true;
            }
        });
        if !is_found && let Some(rest) = self.0.trailing().as_str().and_then(without) {
            self.0.set_trailing(rest);
        }
    }

    pub fn value(&self) -> Value {
        toml::from_str(&self.0.to_string()).unwrap_or_default()
    }

    /// Returns `None` if something other than a table stands on the way to the member.
    pub fn set(&mut self, keys: &[&str], value: &Value) -> Option<()> {
        let (last, parents) = keys.split_last()?;
        let mut item = self.0.as_item_mut();
        for key in parents {
            let mut table = Table::new();
            table.set_implicit(true);
            let empty = if item.is_table() { table.into() } else { InlineTable::new().into() };
            item = item.as_table_like_mut()?.entry(key).or_insert(empty);
        }
        let has_header = item.as_table().is_some_and(|table| !table.is_dotted());
        let table = item.as_table_like_mut()?;
        let mut new = inline(value)?;
        match table.get_mut(last).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => {
                let item = match new {
                    toml_edit::Value::InlineTable(new) if has_header => new.into_table().into(),
                    new => new.into(),
                };
                table.insert(last, item);
            }
        }
        Some(())
    }

    /// Writes a member as `original` has it, with its comments. Returns `None`, and changes nothing,
    /// if the member had a header and its parent has become an inline table since.
    pub fn restore_spelling(&mut self, keys: &[&str], original: &Self) -> Option<()> {
        let (last, parents) = keys.split_last()?;
        let old_parent =
            parents.iter().try_fold(original.0.as_item(), |item, key| item.get(key))?;
        let (key, item) = old_parent.as_table_like()?.get_key_value(last)?;
        let mut item = item.clone();
        if let Item::Table(table) = &mut item {
            self.item_at(parents)?.as_table()?;
            // Positions count the tables of the original. With none, a table follows its siblings.
            each_table(table, |table| table.set_position(None));
            if above(table.decor()).contains('#') {
                self.remove_kept_comments(above(table.decor()));
            }
        }
        let parent = self.item_at(parents)?.as_table_like_mut()?;
        parent.remove(last);
        parent.entry_format(key).or_insert(item);
        Some(())
    }

    fn item_at(&mut self, keys: &[&str]) -> Option<&mut Item> {
        keys.iter()
            .try_fold(self.0.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key))
    }

    pub fn remove(&mut self, keys: &[&str]) -> Option<()> {
        let (last, parents) = keys.split_last()?;
        let top: &mut dyn TableLike = self.0.as_table_mut();
        let parent = parents.iter().try_fold(top, |at, key| at.get_mut(key)?.as_table_like_mut());
        if let Some(Item::Table(table)) = parent.and_then(|parent| parent.remove(last))
            && above(table.decor()).contains('#')
        {
            self.keep_comments(above(table.decor()).into(), table.position().unwrap_or_default());
        }
        Some(())
    }
}

impl fmt::Display for TomlDocument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Visits `top` and the tables within it, as far as they have a header of their own.
fn each_table(top: &mut Table, visit: impl FnMut(&mut Table)) {
    struct Tables<F>(F);
    impl<F: FnMut(&mut Table)> VisitMut for Tables<F> {
        fn visit_table_mut(&mut self, table: &mut Table) {
            if !table.is_implicit() && !table.is_dotted() {
                self.0(table);
            }
            visit_table_mut(self, table);
        }
    }
    Tables(visit).visit_table_mut(top);
}

fn above(decor: &Decor) -> &str {
    decor.prefix().and_then(RawString::as_str).unwrap_or_default()
}

fn inline(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some((*flag).into()),
        Value::Number(number) => number.to_string().parse().ok(),
        Value::String(text) => Some(text.into()),
        Value::Array(items) => items.iter().map(inline).collect(),
        Value::Object(members) => members.iter().map(|(k, v)| Some((k, inline(v)?))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> TomlDocument {
        TomlDocument::parse(Path::new("a.toml"), text).unwrap()
    }

    #[test]
    fn a_table_is_added_however_its_siblings_are_written() {
        for text in ["", "[s.a]\nx = 1 # one\n\n[z]\n", "s.a.x = 1\n", "s = { a = { x = 1 } }\n"] {
            let mut document = parse(text);
            document.set(&["s", "b", "args"], &json!(["\"é\\"])).unwrap();
            let mut document = parse(&document.to_string());
            assert_eq!(document.value()["s"]["b"], json!({"args": ["\"é\\"]}), "{text}");
            document.remove(&["s", "b"]);
            assert_eq!(document.to_string().replace(' ', ""), text.replace(' ', ""));
        }
    }

    #[test]
    fn comments_above_a_removed_table_stay() {
        let mut document = parse("a = 1\n# b = 2\n[s.a]\n[s.a.env]\nX = 1\n\n# two\n[s.b]\n");
        document.remove(&["s", "a"]);
        assert_eq!(document.to_string(), "a = 1\n# b = 2\n\n# two\n[s.b]\n");
        document.remove(&["s", "b"]);
        assert_eq!(document.to_string(), "a = 1\n# b = 2\n\n# two\n");
    }
}
