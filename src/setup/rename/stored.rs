//! Moving what kitbag has stored under a toolkit's name.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::names::NameChange;
use crate::Diagnostic;
use crate::harness::{GivenValue, Lockfile, toolkit_key};
use crate::setup::Editor;
use crate::setup::edit::Transaction;
use crate::util::dirs::Dirs;
use crate::util::files::children;
use crate::util::json::list;

/// Moves the toolkit's lines in `kitbag.lock`.
pub fn move_lock(
    dirs: &Dirs,
    editor: &Editor,
    change: &NameChange,
    transaction: &mut Transaction,
) -> Result<(), Diagnostic> {
    let path = Lockfile::path(&editor.location, dirs);
    let recorded = Lockfile::read(&path)?.toolkits;
    if !recorded.contains_key(&change.old) && !recorded.contains_key(&change.new) {
        return Ok(());
    }
    transaction.rewrite(&path, &|text| {
        let mut lock = Lockfile::parse(text, &path)?;
        lock.toolkits.remove(&change.new);
        if let Some(trees) = lock.toolkits.remove(&change.old) {
            lock.toolkits.insert(change.new.clone(), trees);
        }
        Ok(lock.to_text())
    })
}

/// Moves every file in the state and cache folders whose name begins with the toolkit's key: its
/// login, accepted definitions, rollback record, log and cached lists among them.
pub fn move_keyed_files(
    dirs: &Dirs,
    editor: &Editor,
    change: &NameChange,
    transaction: &mut Transaction,
) -> Result<(), Diagnostic> {
    let root = editor.location.root();
    let old_key = toolkit_key(&change.old, &root);
    let new_key = toolkit_key(&change.new, &root);
    let parents = [dirs.state.clone(), dirs.state.join("sources/v1"), dirs.cache.clone()];
    for folder in parents.iter().flat_map(|parent| children(parent)).collect::<Vec<_>>() {
        // A removed toolkit of the new name may have left its files, and this one must not act as
        // its account.
        for (file, _) in files_of(&folder, &new_key) {
            transaction.discard(&file)?;
        }
        for (file, ending) in files_of(&folder, &old_key) {
            transaction.move_to(&file, &folder.join(format!("{new_key}{ending}")))?;
        }
    }
    Ok(())
}

/// Gives the files whose names begin with `key`, each with the rest of its name. Folders are left
/// out, since what is installed in one may name its path.
fn files_of(folder: &Path, key: &str) -> Vec<(PathBuf, String)> {
    let with_ending = |file: PathBuf| {
        let ending = file.file_name()?.to_str()?.strip_prefix(key)?.to_owned();
        (!file.is_dir()).then_some((file, ending))
    };
    children(folder).filter_map(with_ending).collect()
}

/// Keeps the toolkit's own secrets its own. Their variables keep their names. This must follow the
/// renaming of the entry.
pub fn move_secrets(
    editor: &Editor,
    change: &NameChange,
    transaction: &mut Transaction,
) -> Result<(), Diagnostic> {
    if editor.location.folder.is_none() {
        return move_own_secret_files(editor, change, transaction);
    }
    let files = editor.secret_files(&change.old);
    files.forget_given_values(std::slice::from_ref(&change.new), transaction)?;
    if files.given_values().iter().all(|given| given.toolkit != change.old) {
        return Ok(());
    }
    let renamed = |line: &str| match GivenValue::parse(line) {
        Some(given) if given.toolkit == change.old => {
            GivenValue { toolkit: change.new.clone(), ..given }.line()
        }
        _ => line.to_owned(),
    };
    for file in files.both().into_iter().filter(|file| file.exists()) {
        transaction.rewrite(file, &|text| Ok(text.split_inclusive('\n').map(renamed).collect()))?;
    }
    Ok(())
}

/// Beside a lone settings file, each toolkit has files of secrets that are named after it.
fn move_own_secret_files(
    editor: &Editor,
    change: &NameChange,
    transaction: &mut Transaction,
) -> Result<(), Diagnostic> {
    let name_of = |file: &Path| Value::from(file.file_name().unwrap_or_default().to_string_lossy());
    let entries = editor.entries()?;
    let (own, others): (Vec<_>, Vec<_>) = entries.iter().partition(|(name, _)| *name == change.new);
    let files_in = |(_, entry): &&(String, Value)| list(entry["envFile"].clone());
    let mut named: Vec<_> = own.iter().flat_map(files_in).collect();
    let old_files = editor.secret_files(&change.old);
    let new_files = editor.secret_files(&change.new);
    let mut has_moved = false;
    for (old, new) in old_files.both().into_iter().zip(new_files.both()) {
        let is_shared = others.iter().flat_map(files_in).any(|file| file == name_of(old));
        let Some(item) = named.iter_mut().find(|item| **item == name_of(old)) else { continue };
        if old == new || is_shared || !old.exists() {
            continue;
        }
        transaction.ignore(new)?;
        transaction.move_to(old, new)?;
        *item = name_of(new);
        has_moved = true;
    }
    if has_moved {
        let edits = editor.entry_edits(vec![(&change.new, "envFile", named.into())])?;
        transaction.edit(&editor.location.settings, &edits)?;
    }
    Ok(())
}
