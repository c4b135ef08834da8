//! Moving the version that an entry names, however its command is written.

use std::path::PathBuf;

use serde_json::Value;

use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::{Location, SECTIONS, Spec};
use crate::install::Repin;
use crate::setup::edit::{self, SettingsEdit};

/// Gives the edits that move a toolkit's pin, each with its file. With `local`, the edit goes to
/// `settings.local.json` alone. Otherwise the shared pin moves, and so does any copy of it in that
/// file.
pub fn pin_edits(
    location: &Location,
    spec: &Spec,
    repin: &Repin,
    local: bool,
) -> Result<Vec<(PathBuf, SettingsEdit)>, Diagnostic> {
    let local_file = location.local_settings();
    let mut edits = Vec::new();
    let mut is_shared = false;
    let manifest = spec.folder.as_ref().map(|folder| folder.join(TOOLKIT_FILE));
    let mut local_section = SECTIONS[0];
    for file in local_file.iter().chain([&location.settings]).chain(&manifest) {
        let document = edit::read(file)?;
        let is_local = Some(file) == local_file.as_ref();
        let section =
            SECTIONS.into_iter().find(|section| document[section].get(&spec.name).is_some());
        if is_local && let Some(section) = section {
            local_section = section;
        }
        let entry = match section {
            _ if Some(file) == manifest.as_ref() => Vec::new(),
            Some(section) => vec![section, &spec.name],
            None => continue,
        };
        let moved = |key| Some((key, repinned(edit::at(&document, &entry)?.get(key)?, repin)?));
        let Some((key, value)) = ["command", "args"].into_iter().find_map(moved) else { continue };
        if local && let Some(local_file) = &local_file {
            return Ok(vec![(
                local_file.clone(),
                SettingsEdit::set(&[local_section, &spec.name, key], value),
            )]);
        }
        edits.push((file.clone(), SettingsEdit::set(&[&entry[..], &[key]].concat(), value)));
        is_shared |= !is_local;
    }
    if is_shared {
        return Ok(edits);
    }
    Err(Diagnostic::new(format!("its entry does not spell out `{}`", repin.from))
        .hint(format!("make it `{}` where it comes from, then run `kitbag lock`", repin.to)))
}

/// Moves the pin in the first word that has it. `value` is a list of words, or a command line in
/// one string.
fn repinned(value: &Value, repin: &Repin) -> Option<Value> {
    if let Some(line) = value.as_str() {
        let mut words: Vec<_> = line.split(' ').map(String::from).collect();
        let (index, new) = words.iter().enumerate().find_map(|(index, word)| {
            let bare = word.trim_matches(['"', '\'']);
            Some((index, word.replacen(bare, &repin.apply(bare)?, 1)))
        })?;
        words[index] = new;
        return Some(words.join(" ").into());
    }
    let mut words = value.as_array()?.clone();
    // After `cmd /c`, one item of the list may hold the whole line.
    let moved = |word: &Value| {
        repin.apply(word.as_str()?).map(Value::from).or_else(|| repinned(word, repin))
    };
    let (index, new) =
        words.iter().enumerate().find_map(|(index, word)| Some((index, moved(word)?)))?;
    words[index] = new;
    Some(words.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_package_s_own_word_changes() {
        let repin = Repin { from: "a==1".into(), to: "a==2".into() };
        for (written, moved) in [
            (json!(["--from=a==1", "a", "a==1"]), Some(json!(["--from=a==2", "a", "a==1"]))),
            (json!("uvx --with aa==1  'a==1' x"), Some(json!("uvx --with aa==1  'a==2' x"))),
            (json!(["/c", "uvx a==1"]), Some(json!(["/c", "uvx a==2"]))),
            (json!(["a==${VERSION}", "a==1.5"]), None),
        ] {
            assert_eq!(repinned(&written, &repin), moved);
        }
    }
}
