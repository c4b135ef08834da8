//! Moves a git source: the revision in its entry, and the commit that is recorded for it on this
//! machine, which counts where no lock names one.

use std::path::PathBuf;

use crate::Diagnostic;
use crate::harness::{Checkouts, GitAddress, GitSource, Location, SECTIONS};
use crate::setup::edit::{self, SettingsEdit, Transaction};
use crate::util::dirs::Dirs;

/// Records the commit of `source` for the toolkit that has this key.
pub fn choose_commit(
    dirs: &Dirs,
    key: &str,
    source: &GitSource,
    transaction: &mut Transaction,
) -> Result<(), Diagnostic> {
    let Some(commit) = &source.commit else { return Ok(()) };
    let file = Checkouts::new(dirs).choice_file(key, source);
    transaction.rewrite(&file, &|_| Ok(Checkouts::choice_text(commit)))
}

/// Gives the edits that move the toolkit `name` from its `current` source to `revision`, each with
/// its file. With `local`, the edit goes to `settings.local.json` alone. Otherwise the shared source
/// moves, and so does any copy of it in that file.
pub fn revision_edits(
    location: &Location,
    name: &str,
    current: &GitSource,
    revision: &str,
    local: bool,
) -> Result<Vec<(PathBuf, SettingsEdit)>, Diagnostic> {
    let local_file = location.local_settings();
    let mut local_section = SECTIONS[0];
    let mut edits = Vec::new();
    for file in local_file.iter().chain([&location.settings]) {
        let document = edit::read(file)?;
        let section = SECTIONS.into_iter().find(|section| document[section].get(name).is_some());
        let Some(section) = section else { continue };
        if Some(file) == local_file.as_ref() {
            local_section = section;
        }
        let written = document[section][name]["source"].as_str().map(GitAddress::parse);
        let Some(Ok(address)) = written else { continue };
        if GitSource::new(&address).written != current.written {
            continue;
        }
        // The address is the written one, so any login in it stays.
        let moved = GitAddress { revision: revision.into(), ..address }.to_string();
        if local && let Some(local_file) = &local_file {
            let edit = SettingsEdit::set(&[local_section, name, "source"], moved);
            return Ok(vec![(local_file.clone(), edit)]);
        }
        edits.push((file.clone(), SettingsEdit::set(&[section, name, "source"], moved)));
    }
    if edits.is_empty() {
        let why = Diagnostic::new("its `source` was changed meanwhile");
        return Err(why.hint("run the command again"));
    }
    Ok(edits)
}
