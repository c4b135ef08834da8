//! Takes over the data that version 0.1.0 has kept, which it filed under the toolkit's key.
//!
//! That version ran servers from `environments/KEY/` in the cache. Its later builds also kept a
//! copy of each data file in `data/KEY/v1/` in the state folder. Each install then had a ledger,
//! which describes the copies as they were when the install was last in step with them. The install
//! is ahead of the copies if its host was killed. A sandboxed server's home folder was
//! `scratch/KEY/` in the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Deserialize;

use super::files::{copy_entry, relative_within, rename, sync};
use super::installs::{Install, MARKER};
use super::owner::PackageIdentity;
use super::parcel::{DataTarget, Parcel, copy_home, portable};
use crate::install::data::inventory::{Inventory, is_folder, walk};
use crate::install::lock::try_lock;
use crate::install::paths::{children, file_name, is_inside, text};
use crate::platform::LockedFile;
use crate::platform::file_status::FileStatus;
use crate::platform::links::symlink;
use crate::util::dirs::Dirs;
use crate::util::files::{load, remove_if_there};
use crate::util::temporary::remove_folder;

const LEDGER: &str = "kitbag-data-v1.json";

#[derive(Clone)]
pub(in crate::install) struct Legacy {
    pub key: String,
    environments: PathBuf,
    data: PathBuf,
    scratch: PathBuf,
    /// A path that every install of the toolkit's present package has, if one is known. It tells
    /// those installs from another package's under the same key.
    landmark: Option<String>,
}

/// A file, as a ledger describes it.
#[derive(Clone, Copy, PartialEq, Deserialize)]
struct LedgerEntry {
    /// The inode and the time of creation. Writing through a hard link changes neither.
    identity: (u64, Option<SystemTime>),
    size: u64,
    modified: SystemTime,
}

impl Legacy {
    /// Returns what 0.1.0 has kept under the first of these keys that has anything.
    pub fn find(dirs: &Dirs, keys: &[String], package: &PackageIdentity) -> Option<Self> {
        let all = keys.iter().map(|key| Self::of(dirs, key));
        let mut all = all.map(|it| Self { landmark: package.landmark(), ..it });
        all.find(|it| it.environments.exists() || it.data.exists() || is_folder(&it.scratch))
    }

    /// Returns what 0.1.0 has kept under each key that still has a folder of installs.
    pub fn all(dirs: &Dirs) -> Vec<Self> {
        let folders = children(&dirs.cache.join("environments"));
        folders.map(|folder| Self::of(dirs, file_name(&folder))).collect()
    }

    fn of(dirs: &Dirs, key: &str) -> Self {
        Self {
            key: key.into(),
            environments: dirs.cache.join("environments").join(key),
            data: dirs.state.join("data").join(key),
            scratch: dirs.cache.join("scratch").join(key),
            landmark: None,
        }
    }

    /// Returns the installs of the toolkit's present package, oldest first.
    pub fn installs(&self) -> Vec<Install> {
        let mut all = Install::all_in(&self.environments);
        all.retain(|it| self.landmark.iter().all(|folder| it.root.join(folder).exists()));
        all
    }

    /// Returns the newest install that a host of 0.1.0 runs from.
    pub fn install_in_use(&self) -> Option<Install> {
        self.installs().into_iter().rfind(|it| matches!(lock(it), Ok(None)))
    }

    /// Returns the newest install that lacks none of the data, and so can be run as it is. The
    /// copies are first brought up to date with every install.
    pub fn install_with_all_data(&self) -> io::Result<Option<Install>> {
        for install in self.installs() {
            self.store_changes_of(&install)?;
        }
        let stored = walk(&self.files(), &|_| false)?;
        for install in self.installs().into_iter().rev() {
            let target = DataTarget::new(&install, None)?;
            let has = |name: &PathBuf| {
                let copy = self.files().join(name);
                let place = target.place_for(&copy, name);
                place.is_none_or(|own| is_folder(&own) || is_same(version(&own), version(&copy)))
            };
            if stored.iter().all(has) {
                return Ok(Some(install));
            }
        }
        Ok(None)
    }

    /// Returns the data files of the newest install that has any, or else the copies and the files
    /// in the home folder.
    pub fn data_files(&self) -> io::Result<Vec<PathBuf>> {
        for install in self.installs().iter().rev() {
            let data = install.changes()?.data(&install.root);
            if !data.is_empty() {
                return Ok(data);
            }
        }
        let mut files = Vec::new();
        for folder in [self.files(), self.scratch.clone()].iter().filter(|it| is_folder(it)) {
            files.extend(walk(folder, &|_| false)?.iter().map(|path| folder.join(path)));
        }
        Ok(files)
    }

    /// Returns the folder of the copies in the state folder.
    pub fn files(&self) -> PathBuf {
        self.data.join("v1")
    }

    /// Moves the data to `waiting`, and deletes the installs. `new` is the toolkit's new install.
    /// Data that another package has left under the toolkit's name stays where it is.
    pub(super) fn hand_over(
        &self,
        waiting: &Parcel,
        aside: &Path,
        new: &Install,
    ) -> io::Result<()> {
        if !self.is_of(new)? {
            return Ok(());
        }
        if let Some(newest) = self.installs().pop() {
            waiting.set_releases(newest.releases()?)?;
        }
        self.delete_installs()?;
        let conflicts = self.data.join("conflicts");
        for conflict in children(&conflicts) {
            rename(&conflict, &aside.join(file_name(&conflict)))?;
        }
        if self.files().exists() {
            self.make_links_relative()?;
            rename(&self.files(), &waiting.files())?;
        }
        let _ = fs::remove_dir(conflicts);
        let _ = fs::remove_dir(&self.data);
        Ok(())
    }

    /// Mends the links among the copies that name one of the installs, since those are gone now.
    fn make_links_relative(&self) -> io::Result<()> {
        for path in walk(&self.files(), &|_| false)? {
            let file = self.files().join(&path);
            let Ok(link) = fs::read_link(&file) else { continue };
            let Ok(in_environments) = link.strip_prefix(&self.environments) else { continue };
            let in_install: PathBuf = in_environments.iter().skip(1).collect();
            let link = self.files().join(portable(&in_install));
            if let Some(relative) = relative_within(&self.files(), &path, &link) {
                remove_if_there(&file)?;
                symlink(relative, file)?;
            }
        }
        Ok(())
    }

    /// Tells whether the data belongs to the package that `new` is an install of.
    pub(super) fn is_of(&self, new: &Install) -> io::Result<bool> {
        let Some(landmark) = &self.landmark else { return Ok(true) };
        if self.files().join(landmark).exists() || !self.installs().is_empty() {
            return Ok(true);
        }
        // Data outside the package's own folder is recognised by the folders that it lies in.
        let target = DataTarget::new(new, None)?;
        let has_its_folder = |name: &PathBuf| {
            let place = target.place_for(&self.files().join(name), name);
            place.is_some_and(|place| place.with_file_name("").exists())
        };
        let names = walk(&self.files(), &|_| false)?;
        Ok(Install::all_in(&self.environments).is_empty()
            && (names.is_empty() || names.iter().any(has_its_folder)))
    }

    /// Returns the folders of the installs, finished or not.
    pub fn folders(&self) -> Vec<PathBuf> {
        children(&self.environments).filter(|it| it.is_dir()).collect()
    }

    /// Deletes the installs, each once what its server has written is in the state folder.
    pub fn delete_installs(&self) -> io::Result<()> {
        if !self.environments.exists() {
            return Ok(());
        }
        let busy = || io::Error::other("a host of kitbag 0.1.0 is using it");
        let _no_new_install = try_lock(&self.environments)?.ok_or_else(busy)?;
        let finished = Install::all_in(&self.environments);
        let locks: Option<Vec<_>> = finished.iter().map(lock).collect::<io::Result<_>>()?;
        let _no_new_process = locks.ok_or_else(busy)?;
        for install in &finished {
            self.store_changes_of(install)?;
            install.discard()?;
        }
        for root in self.folders() {
            let install = Install { root };
            let was_discarded = Install::rubbish_in(&self.environments).contains(&install);
            // An install that has only lost its marker may have served.
            if !was_discarded && Inventory::file(&install.root).exists() {
                self.store_changes_of(&install)?;
            }
            install.discard()?;
            install.delete();
        }
        let _ = fs::remove_dir(&self.environments);
        Ok(())
    }

    /// Brings the copies up to date with one install. If a file has been changed both there and in
    /// its copy, the newer change counts, and the older one goes to `conflicts/`.
    fn store_changes_of(&self, install: &Install) -> io::Result<()> {
        let changes = install.changes()?;
        // A ledger is ignored if the copies are gone, or it would say that the install has nothing
        // new.
        let mut ledger: BTreeMap<String, LedgerEntry> =
            load(&install.root.join(LEDGER)).unwrap_or_default();
        if !self.files().exists() {
            ledger.clear();
        }
        let own_paths: BTreeMap<_, _> =
            changes.written.iter().map(|it| (portable(it), it)).collect();
        let mut names: BTreeSet<_> = own_paths.keys().cloned().collect();
        names.extend(ledger.keys().map(PathBuf::from).filter(|name| is_inside(name)));

        for name in names {
            let path = own_paths.get(&name);
            let stored = self.files().join(&name);
            let own = path.and_then(|path| version(&install.root.join(path)));
            let kept = version(&stored);
            let base = ledger.get(&text(&name)).copied();
            let is_copy_as_it_was = kept.map(|it| it.identity) == base.map(|it| it.identity);
            let Some(path) = path else {
                // The server has deleted this file, so its copy goes too. But a file that went
                // missing together with the installer's was not deleted on purpose.
                if is_copy_as_it_was && changes.is_complete {
                    remove_if_there(&stored)?;
                }
                continue;
            };
            if own.is_some() && (is_same(own, kept) || is_same(own, base)) {
                continue;
            }
            let is_newer = own.map(|it| it.modified) > kept.map(|it| it.modified);
            match (own, kept) {
                (Some(own), Some(_)) if !is_copy_as_it_was && !is_newer => {
                    self.copy(&install.root, path, &self.conflict(own, &name))?;
                    continue;
                }
                (Some(_), Some(kept)) if !is_copy_as_it_was => {
                    self.copy(&self.files(), &name, &self.conflict(kept, &name))?;
                }
                _ => {}
            }
            self.copy(&install.root, path, &stored)?;
        }
        Ok(())
    }

    fn conflict(&self, version: LedgerEntry, name: &Path) -> PathBuf {
        let time = humantime::format_rfc3339_nanos(version.modified.max(SystemTime::UNIX_EPOCH));
        self.data.join("conflicts").join(time.to_string()).join(name)
    }

    /// Replaces `target` in one step, and leaves nothing behind if the disk is full.
    fn copy(&self, root: &Path, path: &Path, target: &Path) -> io::Result<()> {
        if is_folder(&root.join(path)) {
            return if target.exists() { Ok(()) } else { copy_entry(root, path, target) };
        }
        let draft = self.data.join(".kitbag-copy");
        let copied = copy_entry(root, path, &draft).and_then(|()| sync(&draft));
        let placed = copied.and_then(|()| rename(&draft, target));
        if placed.is_err() {
            let _ = remove_if_there(&draft);
        }
        placed
    }

    /// Returns a sandboxed server's home folder, if it has not been moved yet.
    pub fn home(&self) -> Option<&Path> {
        Some(&*self.scratch).filter(|scratch| is_folder(scratch))
    }

    /// Moves a sandboxed server's home folder to `home`, unless a host of 0.1.0 may be using it.
    /// Returns the folder that has the files now.
    pub fn hand_over_home(&self, home: &Path) -> io::Result<PathBuf> {
        if !is_folder(&self.scratch) || home.exists() {
            return Ok(home.into());
        }
        if self.install_in_use().is_some() {
            return Ok(self.scratch.clone());
        }
        match fs::rename(&self.scratch, home) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let draft = home.with_extension("draft");
                remove_folder(&draft);
                let is_whole = copy_home(&self.scratch, &draft);
                if !matches!(is_whole, Ok(true)) {
                    remove_folder(&draft);
                    return Ok(self.scratch.clone());
                }
                fs::rename(draft, home)?;
                remove_folder(&self.scratch);
            }
            moved => moved?,
        }
        // A link is left behind, since the server's files may name the old path.
        let _ = symlink(home, &self.scratch);
        Ok(home.into())
    }

    /// Deletes the installs, the copies and the home folder, for `remove --data`.
    pub(super) fn delete(&self) -> io::Result<()> {
        self.delete_installs()?;
        remove_folder(&self.data);
        remove_folder(&self.scratch);
        Ok(())
    }
}

/// Locks an install, or returns `None` if it is in use. A host of 0.1.0 holds a shared lock on the
/// marker of the install that it runs from.
fn lock(install: &Install) -> io::Result<Option<LockedFile>> {
    try_lock(&install.root.join(MARKER))
}

fn version(file: &Path) -> Option<LedgerEntry> {
    let status = FileStatus::of_entry(file).ok().filter(|it| it.is_file() || it.is_symlink())?;
    let identity = (status.number(), status.created().ok());
    Some(LedgerEntry { identity, size: status.len(), modified: status.modified().ok()? })
}

fn is_same(one: Option<LedgerEntry>, other: Option<LedgerEntry>) -> bool {
    one.map(|it| (it.size, it.modified)) == other.map(|it| (it.size, it.modified))
}
