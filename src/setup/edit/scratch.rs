//! Temporary folders among the user's files, and sweeping up those that a killed command left.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::platform::owner::inherit_owner;
use crate::platform::{LockedFile, links, permissions};
use crate::util::files::{NameMark, children};

/// This file hides the folder from git, and is locked while the folder is in use.
const GITIGNORE: &str = ".gitignore";

/// A hidden folder that git and a running host pass over. Dropping it deletes it.
pub struct ScratchFolder {
    path: PathBuf,
    lock: Option<LockedFile>,
    is_kept: bool,
}

impl ScratchFolder {
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        // Another command's sweep may take the folder before it is locked.
        loop {
            let path = folder.join(NameMark::Edit.new_name()?);
            permissions::create_new_private_dir(&path)?;
            let file = match open_lock(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let lock = LockedFile::acquire_without_limit(file);
            if path.join(GITIGNORE).exists() {
                lock.file().write_all(b"*\n")?;
                inherit_owner(&path, folder)?;
                inherit_owner(&path.join(GITIGNORE), folder)?;
                return Ok(Self { path, lock: Some(lock), is_kept: false });
            }
        }
    }

    /// Takes over a scratch folder whose process has ended.
    pub(super) fn claim(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().filter(fs::Metadata::is_dir)?;
        let lock = LockedFile::if_unused(open_lock(path).ok()?)?;
        Some(Self { path: path.into(), lock: Some(lock), is_kept: false })
    }

    /// Deletes a scratch folder, unless its process still has it locked.
    pub(super) fn delete_if_abandoned(path: &Path) {
        if let Some(claimed) = Self::claim(path) {
            drop(claimed);
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leaves the folder in place when this is dropped.
    pub(super) fn keep(&mut self) {
        self.is_kept = true;
    }

    /// The `.gitignore` goes last, so that git sees nothing if this is cut short.
    fn delete(&mut self) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            match entry? {
                entry if entry.file_name() == GITIGNORE => {}
                entry if entry.file_type()?.is_dir() => fs::remove_dir_all(entry.path())?,
                entry => fs::remove_file(entry.path())?,
            }
        }
        fs::remove_file(self.path.join(GITIGNORE))?;
        // On some file systems of Windows, a deleted file stays in its folder until it is closed.
        self.lock = None;
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        if !self.is_kept
            && let Err(error) = self.delete()
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("{} cannot be deleted: {error}", self.path.display());
        }
    }
}

/// Deletes the files and folders in `folder` that kitbag has marked as its temporary ones, and that
/// no process is using.
pub(super) fn sweep(folder: &Path) {
    for path in children(folder).filter(|path| NameMark::Edit.is_on(path)) {
        let is_copy = path.symlink_metadata().is_ok_and(|it| it.is_file());
        if !is_copy {
            ScratchFolder::delete_if_abandoned(&path);
        } else if File::open(&path).ok().and_then(LockedFile::if_unused).is_some() {
            let _ = fs::remove_file(path);
        }
    }
}

fn open_lock(folder: &Path) -> io::Result<File> {
    links::no_follow_options().append(true).create(true).open(folder.join(GITIGNORE))
}
