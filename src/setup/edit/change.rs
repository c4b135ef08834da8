//! Edits to a settings file as data, so that they can be recorded and undone later.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::document::{Document, at};
use crate::Diagnostic;

/// Sets or removes the member that `keys` lead to.
#[derive(Clone)]
pub struct SettingsEdit {
    keys: Vec<String>,
    value: Option<Value>,
    goes_first: bool,
}

/// What an [`SettingsEdit`] did.
#[derive(Clone, Serialize, Deserialize)]
pub struct SettingsChange {
    pub keys: Vec<String>,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// The number of the keys that led to a value before the edit. The edit made the objects after
    /// those.
    existing: usize,
}

impl SettingsEdit {
    pub fn set(keys: &[impl AsRef<str>], value: impl Into<Value>) -> Self {
        Self { value: Some(value.into()), ..Self::remove(keys) }
    }

    pub fn remove(keys: &[impl AsRef<str>]) -> Self {
        let keys = keys.iter().map(|key| key.as_ref().into()).collect();
        Self { keys, value: None, goes_first: false }
    }

    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// Makes the edit also put the member first in its JSON object.
    pub fn first(self) -> Self {
        Self { goes_first: true, ..self }
    }
}

/// Applies `edits` to `text`, which is that of the file at `path`, and gives the new text and what
/// changed. No edit may lie within another. A value that is there already keeps its spelling.
pub fn apply(
    path: &Path,
    text: &str,
    edits: &[SettingsEdit],
) -> Result<(String, Vec<SettingsChange>), Diagnostic> {
    let wanted: Vec<_> = edits.iter().map(|edit| &edit.keys[..]).collect();
    let mut document = Document::parse(path, text, &wanted)?;
    let old = document.value();
    let mut changes = Vec::new();
    let is_needed =
        |edit: &&SettingsEdit| edit.goes_first || at(&old, &edit.keys) != edit.value.as_ref();
    for SettingsEdit { keys, value, goes_first } in edits.iter().filter(is_needed) {
        if *goes_first {
            document.reserve_first(keys);
        }
        document.set(keys, value.as_ref()).map_err(|why| unchanged(path, why))?;
        let existing = (1..=keys.len()).take_while(|&n| at(&old, &keys[..n]).is_some()).count();
        let before = at(&old, keys).cloned();
        changes.push(SettingsChange { keys: keys.clone(), before, after: value.clone(), existing });
    }
    if changes.is_empty() {
        return Ok((text.into(), changes));
    }
    Ok((document.into_text(path).map_err(|why| unchanged(path, why))?, changes))
}

/// Gives `text` without `changes`, and the changes that stay because their value has been edited
/// since. `original` is the file's text before the changes, or is empty if that is not known. A
/// removed member gets its comments back from there, since a [`SettingsChange`] holds only its value.
pub fn undo<'a>(
    path: &Path,
    text: &str,
    original: &str,
    changes: &'a [SettingsChange],
) -> Result<(String, Vec<&'a SettingsChange>), Diagnostic> {
    let wanted: Vec<_> = changes.iter().map(|change| &change.keys[..]).collect();
    let mut document = Document::parse(path, text, &wanted)?;
    let original = Document::parse(path, original, &wanted).ok();
    let current = document.value();
    let mut kept = Vec::new();
    let mut made = BTreeSet::new();
    for change in changes {
        let keys = &change.keys;
        let value = at(&current, keys);
        match change.undone(value) {
            Some(old) if old.as_ref() == value => {}
            Some(old) => {
                document.set(keys, old.as_ref()).map_err(|why| unchanged(path, why))?;
                if change.after.is_none()
                    && let Some(original) = &original
                    && at(&original.value(), keys) == old.as_ref()
                {
                    document.restore_spelling(keys, original);
                }
            }
            None => kept.push(change),
        }
        made.extend((change.existing + 1..keys.len()).map(|depth| &keys[..depth]));
    }
    for keys in made.into_iter().rev() {
        if at(&document.value(), keys) == Some(&json!({})) {
            document.set(keys, None)?;
        }
    }
    let is_same = document.value() == current;
    Ok((if is_same { text.into() } else { document.into_text(path)? }, kept))
}

impl SettingsChange {
    pub fn edit(&self) -> SettingsEdit {
        SettingsEdit { keys: self.keys.clone(), value: self.after.clone(), goes_first: false }
    }

    /// Gives what the value `current` would be without this change, where an inner `None` means
    /// absent. Gives `None` if a later edit makes that impossible to tell.
    fn undone(&self, current: Option<&Value>) -> Option<Option<Value>> {
        if current == self.after.as_ref() || current == self.before.as_ref() {
            return Some(self.before.clone());
        }
        // A list is undone item by item.
        let items = |list: Option<&Value>| list.map_or(Some(vec![]), |it| it.as_array().cloned());
        let before = items(self.before.as_ref())?;
        let after = items(self.after.as_ref())?;
        let mut list = items(current)?;
        list.retain(|item| before.contains(item) || !after.contains(item));
        for (index, item) in before.into_iter().enumerate() {
            if !after.contains(&item) && !list.contains(&item) {
                list.insert(index.min(list.len()), item);
            }
        }
        // A list that the change made is removed once it is empty.
        if list.is_empty() && self.before.is_none() {
            return Some(None);
        }
        Some(Some(list.into()))
    }
}

fn unchanged(path: &Path, why: Diagnostic) -> Diagnostic {
    why.within(format!("{} was not changed", path.display()))
}

#[cfg(test)]
mod tests {
    use super::super::document::parse;
    use super::*;

    #[test]
    fn undoing_keeps_later_edits() {
        let file = Path::new("a.json");
        let edits = [
            SettingsEdit::set(&["new", "deep", "a"], 1),
            SettingsEdit::set(&["list"], json!(["kept", "added"])),
            SettingsEdit::set(&["edited"], 2),
            SettingsEdit::remove(&["gone"]),
        ];
        let text = r#"{"list": ["removed", "kept"], "edited": 1, "gone": {"x": 1}}"#;
        let (text, changes) = apply(file, text, &edits).unwrap();
        let later = [
            SettingsEdit::set(&["list"], json!(["kept", "added", "mine"])),
            SettingsEdit::set(&["edited"], 3),
        ];
        let (text, _) = apply(file, &text, &later).unwrap();
        let (text, kept) = undo(file, &text, "", &changes).unwrap();
        let expected = json!({"list": ["removed", "kept", "mine"], "edited": 3, "gone": {"x": 1}});
        assert_eq!(parse(file, &text).unwrap(), expected);
        assert_eq!(kept.iter().map(|it| &it.keys[0]).collect::<Vec<_>>(), ["edited"]);
    }

    /// Removes the members `a` and `c` of `s`, changes `n`, and then undoes the removals.
    fn removed_and_restored(file: &str, original: &str) -> String {
        let file = Path::new(file);
        let removals = [SettingsEdit::remove(&["s", "a"]), SettingsEdit::remove(&["s", "c"])];
        let (text, changes) = apply(file, original, &removals).unwrap();
        let (text, _) = apply(file, &text, &[SettingsEdit::set(&["n"], 2)]).unwrap();
        undo(file, &text, original, &changes).unwrap().0
    }

    #[test]
    fn a_restored_json_member_gets_its_comments_and_its_place_back() {
        let original = r#"{
  "n": 1,
  "s": { // the list
    // above a
    "a": {
      "x": 1.10 // within a
    }, // after a
    // above b
    "b": {}, // after b
    /* above c */
    /* before c */ "c": [1 /* within c */] // after c
  }
}
"#;
        let expected = original.replace(r#""n": 1"#, r#""n": 2"#);
        assert_eq!(removed_and_restored("a.json", original), expected);
    }

    #[test]
    fn a_comment_does_not_swallow_what_follows_a_restored_member() {
        let original = "{\"n\": 1, \"s\": {\"a\": 1, // after a\n\"b\": 2, \"c\": 3 /* c */}}";
        let text = removed_and_restored("a.json", original);
        let expected = json!({"n": 2, "s": {"a": 1, "b": 2, "c": 3}});
        assert_eq!(parse(Path::new("a.json"), &text).unwrap(), expected);
        assert!(text.contains("// after a") && text.contains("/* c */"), "{text}");
    }

    #[test]
    fn a_restored_toml_member_gets_its_comments_back() {
        let [a, b, c] = [
            "\n# above a\n[s.a] # after a\nx = 1 # within a\n\n# above env\n[s.a.env]\n",
            "\n## above a\n[s.b]\n",
            "\n# above c\n[s.c]\n# within c\nx = 1\n",
        ];
        let text = removed_and_restored("a.toml", &format!("n = 1\n{a}{b}{c}"));
        assert_eq!(text, format!("n = 2\n{b}{a}{c}"));

        let inline = "[s]\n# above a\na = { x = 1 } # after a\n# above c\nc.x = 1 # after c\n";
        let text = removed_and_restored("a.toml", &format!("n = 1\n{inline}"));
        assert_eq!(text, format!("n = 2\n{inline}"));
    }
}
