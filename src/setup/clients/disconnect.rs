//! Taking kitbag out of a client again, from a record of what `connect` changed.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::config::ClientConfig;
use super::section::Section;
use super::translate::kitbag_command;
use crate::Diagnostic;
use crate::setup::edit::{self, Change, Edit, Transaction};
use crate::util::dirs::Dirs;
use crate::util::files::digest;

const FORMAT: u32 = 1;

/// Every change that `connect` has made for one registration, oldest first. It holds the removed
/// entries with their secrets, so it is in the state folder.
#[derive(Serialize, Deserialize)]
pub struct ConnectRecord {
    version: u32,
    files: Vec<ChangedFile>,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct ChangedFile {
    path: PathBuf,
    /// `None` for a file that `connect` made.
    backup: Option<PathBuf>,
    changes: Vec<Change>,
}

/// What `disconnect` has done.
#[derive(Default)]
pub struct Disconnection {
    pub files: Vec<PathBuf>,
    /// The servers that are back in the client.
    pub restored: Vec<String>,
    pub warnings: Vec<String>,
}

impl ConnectRecord {
    /// An empty record if there is none.
    pub fn read(dirs: &Dirs, section: &Section) -> Result<Self, Diagnostic> {
        let place = [section.file.to_string_lossy().into_owned(), section.keys.join("\0")];
        let name = format!("{}-{:.16}.json", section.client.id(), digest(place));
        let path = dirs.state.join("connections").join(name);
        let text = edit::text_of(&path)?;
        if text.is_empty() {
            return Ok(Self { version: FORMAT, files: Vec::new(), path });
        }
        match serde_json::from_str::<Self>(&text) {
            Ok(record) if record.version == FORMAT => Ok(Self { path, ..record }),
            _ => {
                Err(Diagnostic::new(format!("{} is damaged, or of a later kitbag", path.display()))
                    .hint("delete it to go on; the client's earlier files are among the backups"))
            }
        }
    }

    pub fn push(&mut self, path: &Path, backup: Option<PathBuf>, changes: Vec<Change>) {
        self.files.push(ChangedFile { path: path.into(), backup, changes });
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        let text = serde_json::to_string(self).map_err(|error| {
            Diagnostic::new("the changes cannot be recorded for `disconnect`").cause(error)
        })?;
        transaction.rewrite(&self.path, &|_| Ok(text.clone()))
    }
}

/// The first section that has kitbag, or has had it, with kitbag's entries there.
pub fn find_registration(
    config: &ClientConfig,
    dirs: &Dirs,
) -> Result<Option<(Section, Vec<String>, ConnectRecord)>, Diagnostic> {
    for section in &config.sections {
        let entries = config.entries(section)?.into_iter();
        let names: Vec<_> = entries
            .filter(|(name, it)| kitbag_command(name, it).is_some())
            .map(|it| it.0)
            .collect();
        let record = ConnectRecord::read(dirs, section)?;
        if !names.is_empty() || !record.files.is_empty() {
            return Ok(Some((section.clone(), names, record)));
        }
    }
    Ok(None)
}

/// Undoes the record, and removes what is left of kitbag's entries. With no transaction, only
/// finds out what that would do.
pub fn disconnect(
    config: &ClientConfig,
    (section, names, record): &(Section, Vec<String>, ConnectRecord),
    mut transaction: Option<&mut Transaction>,
) -> Result<Disconnection, Diagnostic> {
    let entries: Vec<_> = names.iter().map(|name| section.keys_to(&[name])).collect();
    let mut done = Disconnection::default();
    let paths = record.files.iter().rev().map(|file| &file.path);
    for path in paths.chain([&section.file]) {
        if done.files.contains(path) || !path.exists() {
            continue;
        }
        let own = if *path == section.file { &entries[..] } else { &[] };
        let undo = |text: &str| undone(record, path, text, own);
        let (text, kept) = undo(&edit::text_of(path)?)?;
        let changes = record.files.iter().filter(|it| it.path == *path).flat_map(|it| &it.changes);
        for Change { keys, after, .. } in changes {
            let is_server = config.sections.iter().any(|it| it.keys == keys[..keys.len() - 1]);
            if kept.contains(keys) {
                let (keys, path) = (keys.join("."), path.display());
                done.warnings.push(format!("`{keys}` in {path} has been edited since, and stays"));
            } else if is_server && after.is_none() {
                done.restored.extend(keys.last().cloned());
            }
        }
        match transaction.as_deref_mut() {
            // Only a file that `connect` made is empty again.
            Some(transaction)
                if text.is_empty()
                    && !path.is_symlink()
                    && record.files.iter().any(|it| it.path == *path && it.backup.is_none()) =>
            {
                transaction.discard(path)?
            }
            Some(transaction) => transaction.rewrite(path, &|text| Ok(undo(text)?.0))?,
            None => {}
        }
        done.files.push(path.clone());
    }
    match transaction {
        _ if record.files.is_empty() => done.warnings.push(
            "`connect` left no record, so any server that it replaced is only in the backups"
                .into(),
        ),
        Some(transaction) => transaction.discard(&record.path)?,
        None => {}
    }
    Ok(done)
}

/// One file's text without the record's changes and `entries`, and the keys of what had to stay.
fn undone(
    record: &ConnectRecord,
    path: &Path,
    text: &str,
    entries: &[Vec<String>],
) -> Result<(String, Vec<Vec<String>>), Diagnostic> {
    let (mut text, mut kept) = (text.to_owned(), Vec::new());
    for ChangedFile { backup, changes, .. } in
        record.files.iter().rev().filter(|it| it.path == path)
    {
        // If nothing else has changed, the backup gives back every comment and the order too.
        let original = backup.as_deref().map(edit::text_of).transpose()?.unwrap_or_default();
        let edits: Vec<_> = changes.iter().map(Change::edit).collect();
        if edit::apply(path, &original, &edits).is_ok_and(|(redone, _)| redone == text) {
            text = original;
            continue;
        }
        let (changed, conflicts) = edit::undo(path, &text, changes)?;
        kept.extend(conflicts.into_iter().map(|change| change.keys.clone()));
        text = changed;
    }
    kept.retain(|keys| !entries.iter().any(|entry| keys.starts_with(entry)));
    let removals: Vec<_> = entries.iter().map(|keys| Edit::remove(keys)).collect();
    Ok((edit::apply(path, &text, &removals)?.0, kept))
}
