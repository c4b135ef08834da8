//! Moves a finished install into a toolkit's folder, and out again if it does not start.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::server_files::{self, Aside};
use super::stage::Stage;
use super::stamp::Stamp;
use super::trade::{FileInUse, repoint_links, trade};
use crate::harness::source_digest;
use crate::install::copy::MODULES;
use crate::install::data::inventory::{self, is_code, is_folder};
use crate::install::data::trial::Built;
use crate::platform::LockedFile;
use crate::platform::files_in_use::is_locked;
use crate::platform::links::FOLDER_LINKS_ARE_ABSOLUTE;
use crate::util::blocking::unblock;

/// A finished install in its stage, which has not moved in yet.
pub(in crate::install) struct Rebuilt {
    pub(super) stage: Stage,
    pub(super) folder: PathBuf,
    /// The digest of the source that it was built from.
    pub(super) source: String,
    pub(super) aside: Aside,
    pub(super) lock: LockedFile,
}

/// The previous install, which waits in the stage. It goes back if this is dropped unconfirmed.
pub(in crate::install) struct Swap {
    stage: Stage,
    folder: PathBuf,
    aside: Aside,
    confirmed: bool,
    /// The folder's lock, which keeps other hosts from starting on an install that may yet be taken
    /// out.
    _lock: LockedFile,
}

impl Rebuilt {
    /// Tells whether a server keeps data in the `node_modules` that this is to replace.
    pub(super) fn replaces_data(&self) -> bool {
        server_files::has_data(&self.folder.join(MODULES))
    }

    /// Trades the folder's outputs for the stage's. Returns `None` for a first install, which has
    /// nothing to go back to.
    pub(super) fn move_in(self) -> io::Result<Option<Swap>> {
        self.try_move_in().map_err(|(_, error)| error)
    }

    /// Does the same as [`Self::move_in`], but comes back with the error. It can be tried again if
    /// that is a [`FileInUse`].
    pub(super) fn try_move_in(self) -> Result<Option<Swap>, (Box<Self>, io::Error)> {
        let is_update = Stamp::read(&self.folder).is_some();
        if let Err(error) = self.trade_outputs() {
            return Err((Box::new(self), error));
        }
        if !is_update {
            return Ok(None);
        }
        let Self { stage, folder, aside, lock, .. } = self;
        Ok(Some(Swap { stage, folder, aside, confirmed: false, _lock: lock }))
    }

    fn trade_outputs(&self) -> io::Result<()> {
        let Self { stage, folder, source, aside, .. } = self;
        let unedited = source_digest(folder) == *source;
        set_aside_data(&stage.path, folder, aside)?;
        exchange(&stage.path, folder, aside)?;
        // A build may generate source, which must not look like an edit at the next start.
        if unedited
            && let Some(mut stamp) = Stamp::read(folder)
            && !stamp.sources.is_empty()
        {
            stamp.sources = vec![source.clone(), source_digest(folder)];
            stamp.write(folder)?;
        }
        Ok(())
    }

    /// Returns the built files that a trial's copy of the folder gets in place of the folder's own.
    pub async fn outputs(&self) -> Built {
        let root = self.stage.path.clone();
        let folder = self.folder.clone();
        unblock(move || Built { outputs: traded(&root, &folder).into_iter().collect(), root }).await
    }

    /// Moves in a build that a trial has proved. A build that the trial has not started is left to
    /// the next start, which can go back if it fails. So is one with data to move, since that start
    /// first stops the server.
    pub fn keep(mut self, has_started: bool) {
        if !has_started || self.replaces_data() {
            self.stage.keep();
        } else if let Ok(Some(swap)) = self.move_in() {
            swap.confirm();
        }
    }

    pub fn discard(mut self) {
        self.stage.keep();
        Stage::sweep(&self.folder, |_| false);
    }
}

impl Swap {
    pub fn confirm(mut self) {
        self.confirmed = true;
    }
}

impl Drop for Swap {
    fn drop(&mut self) {
        if !self.confirmed
            && self.folder.is_dir()
            && exchange(&self.stage.path, &self.folder, &self.aside).is_ok()
        {
            self.stage.keep();
        }
    }
}

/// Returns the outputs to trade. A data file that both builds made alike is not traded, and so
/// stays as the server has left it.
fn traded(stage: &Path, folder: &Path) -> BTreeSet<PathBuf> {
    let stamps: Vec<_> = [stage, folder].into_iter().filter_map(Stamp::read).collect();
    let all: BTreeSet<_> = stamps.iter().flat_map(|stamp| stamp.outputs.clone()).collect();
    let stays = |path: &Path| {
        let is_alike = matches!(&*stamps, [new, old] if new.agrees_with(old, path));
        is_alike && !is_code(&folder.join(path))
    };
    // What is a folder in one build and a file or link in the other is traded whole.
    let is_covered = |path: &Path| path.ancestors().skip(1).any(|above| all.contains(above));
    let wanted = |path: &&PathBuf| !(is_covered(path) || stays(path) && exists(&folder.join(path)));
    all.iter().filter(wanted).cloned().collect()
}

/// Sets aside the files that a server or the user has written where the new build's outputs go.
fn set_aside_data(stage: &Path, folder: &Path, aside: &Aside) -> io::Result<()> {
    let old = Stamp::read(folder);
    for output in traded(stage, folder).iter().filter(|path| !path.ends_with(MODULES)) {
        let live = folder.join(output);
        let mut files = vec![output.clone()];
        if is_folder(&live) {
            files = inventory::entries(&live)?.iter().map(|file| output.join(file)).collect();
        }
        for file in files {
            let is_data = match old.as_ref().filter(|old| old.outputs.contains(&file)) {
                Some(old) => old.is_changed(folder, &file),
                None => is_folder(&live),
            };
            let path = folder.join(&file);
            if is_data && exists(&path) && !is_folder(&path) {
                match aside.keep(folder, &file) {
                    Err(error) if is_locked(&error) => {
                        return Err(io::Error::other(FileInUse(path)));
                    }
                    kept => kept?,
                }
            }
        }
    }
    Ok(())
}

/// Trades the outputs of two folders, so a second call undoes the first. After a [`FileInUse`],
/// both folders are as they were.
fn exchange(stage: &Path, folder: &Path, aside: &Aside) -> io::Result<()> {
    let paths = Vec::from_iter(traded(stage, folder));
    let incoming = Stamp::read(stage);
    let outgoing = Stamp::read(folder);
    for (own, other, place) in [(&outgoing, &incoming, folder), (&incoming, &outgoing, stage)] {
        if let Some(stamp) = own {
            stamp.mixed_with(other.as_ref()).write(place)?;
        }
    }
    for (index, path) in paths.iter().enumerate() {
        match exchange_one(stage, folder, path, aside) {
            Err(error) if FileInUse::is_cause_of(&error) => {
                for path in paths[..index].iter().rev() {
                    let undone = exchange_one(stage, folder, path, aside);
                    undone.map_err(|error| io::Error::other(error.to_string()))?;
                }
                write_stamps([(outgoing, folder), (incoming, stage)])?;
                return Err(error);
            }
            exchanged => exchanged?,
        }
    }
    if FOLDER_LINKS_ARE_ABSOLUTE {
        for modules in paths.iter().filter(|path| path.ends_with(MODULES)) {
            repoint_links(&folder.join(modules), stage, folder)?;
        }
    }
    write_stamps([(incoming, folder), (outgoing, stage)])
}

fn exchange_one(stage: &Path, folder: &Path, path: &Path, aside: &Aside) -> io::Result<()> {
    let staged = stage.join(path);
    let live = folder.join(path);
    if path.ends_with(MODULES) {
        server_files::carry(&live, &staged, aside)?;
    }
    trade(&staged, &live, &stage.join(".kitbag-aside"))?;
    if path.ends_with(MODULES) {
        server_files::drop_copies(&staged, &live)?;
    }
    Ok(())
}

fn write_stamps(stamps: [(Option<Stamp>, &Path); 2]) -> io::Result<()> {
    for (stamp, place) in stamps {
        stamp.map_or(Ok(()), |stamp| stamp.write(place))?;
    }
    Ok(())
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
