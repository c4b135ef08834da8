//! Temporary folders and files that a later kitbag sweeps up if their process is killed.
//!
//! Each has the [`NameMark::Disposable`] in its name. Each is also locked for as long as its process uses
//! it, and the system drops that lock however the process ends.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::files::{NameMark, children};
use crate::platform::files::open_file_or_folder;
use crate::platform::permissions::{self, Visibility};
use crate::platform::{LockedFile, links, mark_in_use, owner};

/// A folder that only its owner can use, by default in `$TMPDIR`. Dropping this deletes the folder
/// and all that it holds.
pub struct TemporaryFolder {
    path: PathBuf,
    _lock: LockedFile,
}

impl TemporaryFolder {
    pub fn new() -> io::Result<Self> {
        Self::make_in(&std::path::absolute(std::env::temp_dir())?)
    }

    /// Makes a temporary folder in `parent`, after deleting any that killed processes have left
    /// there.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        sweep(parent);
        Self::make_in(parent)
    }

    fn make_in(parent: &Path) -> io::Result<Self> {
        // Another process's sweep may delete the folder before it is locked, and then a new one is
        // made.
        loop {
            let path = parent.join(NameMark::Disposable.new_name()?);
            permissions::create_new_private_dir(&path)?;
            let folder = match open_file_or_folder(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let lock = LockedFile::acquire_without_limit(folder);
            if path.exists() {
                return Ok(Self { path, _lock: lock });
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        remove_folder(&self.path);
    }
}

/// Makes a file in `folder` that is to be renamed once it is complete. Any drafts that killed
/// processes have left there are deleted first.
pub fn draft_in(folder: &Path, visibility: Visibility) -> io::Result<NamedTempFile> {
    sweep(folder);
    // Another process's sweep may delete the file before it is locked, and then a new one is made.
    loop {
        let draft = permissions::create_temporary_file(
            folder,
            &NameMark::Disposable.new_name()?,
            visibility,
        )?;
        mark_in_use(draft.as_file());
        if draft.path().exists() {
            return Ok(draft);
        }
    }
}

/// Deletes the folders that this user's killed processes have left in `$TMPDIR`.
pub fn sweep_temporary_folders() {
    sweep(&std::env::temp_dir());
}

/// Deletes each entry of `folder` that is marked as disposable, belongs to this user, and is locked
/// by no process.
pub fn sweep(folder: &Path) {
    for path in children(folder).filter(|path| NameMark::Disposable.is_on(path)) {
        let opened = links::no_follow_options().read(true).open(&path);
        let Ok(file) = opened else { continue };
        let Ok(metadata) = file.metadata() else { continue };
        if !owner::is_owned_by_this_user(&file) {
            continue;
        }
        let Some(_lock) = LockedFile::if_unused(file) else { continue };
        if metadata.is_dir() {
            remove_folder(&path);
        } else {
            let _ = fs::remove_file(&path);
        }
    }
}

/// Deletes as much of a folder as it can. If part of a temporary folder remains, it keeps its mark,
/// and the next sweep tries again.
pub fn remove_folder(path: &Path) {
    if fs::remove_dir_all(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
        make_folders_writable(path);
        let _ = fs::remove_dir_all(path);
    }
}

/// Some builds leave read-only folders, out of which nothing can be deleted.
fn make_folders_writable(path: &Path) {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        let _ = permissions::make_folder_private(path);
        for child in children(path) {
            make_folders_writable(&child);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_draft_sweeps_abandoned_ones_but_not_one_in_use_or_a_look_alike() {
        let folder = tempfile::tempdir().unwrap();
        let new_draft = || draft_in(folder.path(), Visibility::Private).unwrap();
        let in_use = new_draft();
        let abandoned = folder.path().join(NameMark::Disposable.new_name().unwrap());
        permissions::open_private(&abandoned, permissions::Writing::New).unwrap();
        let look_alike = folder.path().join(".kitbag-0123456789ab0123456789ab");
        fs::write(&look_alike, "").unwrap();

        new_draft();
        assert!(!abandoned.exists());
        assert!(in_use.path().exists());
        assert!(look_alike.exists());
    }
}
