//! One toolkit's folder in the state folder, and the record of which of its installs is live.
//!
//! | in a store | is |
//! |---|---|
//! | `store.json` | the [`StoreRecord`] |
//! | `installs/` | the live install, and any other that is made ready or has yet to go |
//! | `home/` | a sandboxed server's home folder |
//! | `users/` | a locked file for each host whose processes run from an install |
//! | `waiting/` | the data, while the toolkit has no install |
//! | `outgoing/` | the old version's data, during a change of version |
//! | `before-update/` | the data as it was before the last update |
//! | `set-aside/TIME/` | files that had to make way, which kitbag never deletes by itself |

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::files::{read_record, rename};
use super::installs::Install;
use super::legacy::Legacy;
use super::parcel::{DataSource, Parcel};
use crate::install::data::inventory::{is_folder, walk};
use crate::install::paths::{children, file_name};
use crate::util::files::store;

const FILE: &str = "store.json";
const FORMAT: u32 = 1;

#[derive(Clone)]
pub struct Store {
    pub(in crate::install) folder: PathBuf,
    /// The keys that its toolkit has had under any name and in any place, with the latest last.
    pub keys: Vec<String>,
    /// What version 0.1.0 has kept for the toolkit, if that has not been taken over yet.
    pub(in crate::install) legacy: Option<Legacy>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoreRecord {
    version: u32,
    /// The name of the install that holds the data.
    pub live: Option<String>,
    /// A change of version that is under way. It has taken effect if its `to` is live.
    pub change: Option<Move>,
    /// The purpose that `update` or `rollback` has given to the next move to certain packages.
    pub request: Option<MoveRequest>,
    /// The label of the update whose earlier data is in `before-update/`.
    pub before_update: Option<String>,
    /// The reason why the last start ran the live install although another was called for.
    pub held_back: Option<HeldBack>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Move {
    /// The install that the data leaves. There is none if the old install has no data, or if the
    /// data is in `waiting/`.
    pub from: Option<String>,
    /// The install that gets the data. There is none if the data is to wait for a later install.
    pub to: Option<String>,
    pub purpose: Purpose,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct MoveRequest {
    /// The prefix of the installs that are meant.
    pub prefix: String,
    pub purpose: Purpose,
}

/// Why the data moves, which decides what becomes of the copy that it leaves behind.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    /// The old copy is deleted.
    #[default]
    Follow,
    /// The old copy is kept until the next update, under this label.
    Update(String),
    /// The copy from before the update becomes live, and the present one is set aside.
    Restore,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum HeldBack {
    /// Another host still runs the live install.
    InUse,
    /// The data could not be copied, for this reason.
    Failed(String),
}

impl Store {
    pub(in crate::install) fn installs(&self) -> PathBuf {
        self.folder.join("installs")
    }

    pub(in crate::install) fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    pub(super) fn waiting(&self) -> Parcel {
        Parcel { folder: self.folder.join("waiting") }
    }

    pub(super) fn outgoing(&self) -> Parcel {
        Parcel { folder: self.folder.join("outgoing") }
    }

    pub(super) fn before_update(&self) -> Parcel {
        Parcel { folder: self.folder.join("before-update") }
    }

    /// Returns the folder of all that has been set aside.
    pub(super) fn set_aside(&self) -> PathBuf {
        self.folder.join("set-aside")
    }

    pub fn last_set_aside(&self) -> Option<PathBuf> {
        children(&self.set_aside()).max()
    }

    /// Returns a new path in [`Self::set_aside`]. Such paths sort by time.
    pub(in crate::install) fn new_aside(&self) -> PathBuf {
        let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        self.set_aside().join(now.replace(':', "-"))
    }

    pub(super) fn record(&self) -> io::Result<StoreRecord> {
        if let Some(record) = read_record(&self.folder.join(FILE), FORMAT)? {
            return Ok(record);
        }
        // The record is written before any server runs. So if a server has written in an install,
        // the record has been lost, and that install is taken for the live one.
        let mut installs = Install::all_in(&self.installs()).into_iter();
        let live = installs.rfind(|install| !install.is_replaced() && !install.is_pristine());
        Ok(StoreRecord {
            live: live.map(|install| install.name().into()),
            ..StoreRecord::default()
        })
    }

    /// Writes the record. The caller must hold the store's lock.
    pub(super) fn save(&self, record: &StoreRecord) -> io::Result<()> {
        store(&self.folder.join(FILE), &StoreRecord { version: FORMAT, ..record.clone() })
    }

    pub(super) fn install(&self, name: &str) -> Install {
        Install { root: self.installs().join(file_name(Path::new(name))) }
    }

    pub(in crate::install) fn live(&self) -> io::Result<Option<Install>> {
        Ok(self.record()?.live.map(|name| self.install(&name)).filter(|it| it.root.exists()))
    }

    /// Tells whether `install` has the data, or is being given it.
    pub(in crate::install) fn is_live_or_next(&self, install: &Install) -> io::Result<bool> {
        let StoreRecord { live, change, .. } = self.record()?;
        let next = change.and_then(|change| change.to);
        Ok([live, next].iter().flatten().any(|name| name == install.name()))
    }

    /// Tells whether the store has neither a live install nor waiting data, so that what 0.1.0 has
    /// kept still counts.
    pub(super) fn is_new(&self) -> io::Result<bool> {
        Ok(self.record()?.live.is_none() && !self.waiting().files().exists())
    }

    /// Returns the install that the toolkit last ran from, or else the newest.
    pub(in crate::install) fn last_install(&self) -> Option<Install> {
        let live = self.live().ok().flatten();
        let legacy = || self.legacy.as_ref()?.installs().pop();
        live.or_else(legacy).or_else(|| Install::all_in(&self.installs()).pop())
    }

    /// Returns the place that now has the files which the server has written in its install.
    pub(super) fn source(&self) -> io::Result<DataSource> {
        self.live()?.map_or(Ok(self.waiting().source()), |live| DataSource::of(&live))
    }

    /// Does the same as [`Self::source`] for a trial of `install`. A trial reads the data of 0.1.0
    /// where it is, and does not take it over.
    pub(in crate::install) fn source_for_trial(&self, install: &Install) -> io::Result<DataSource> {
        match &self.legacy {
            Some(legacy) if self.is_new()? && legacy.is_of(install)? => {
                match legacy.installs().pop() {
                    Some(newest) => DataSource::of(&newest),
                    None => Ok(DataSource::of_folder(legacy.files())),
                }
            }
            _ => self.source(),
        }
    }

    /// Returns the files of the live copy of the data.
    pub fn data_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = files_under(&self.home())?;
        files.extend(files_under(&self.waiting().files())?);
        if let Some(live) = self.live()? {
            files.extend(live.changes()?.data(&live.root));
        } else if let Some(legacy) = &self.legacy
            && self.is_new()?
        {
            files.extend(legacy.data_files()?);
        }
        Ok(files)
    }

    pub fn has_data(&self) -> io::Result<bool> {
        Ok(!self.data_files()?.is_empty())
    }

    /// Returns the files of each copy of the data that is neither live nor on its way anywhere. A
    /// backup that is unpacked over the store leaves such a copy, since the older record in it does
    /// not name the place that has the newer data.
    pub(super) fn stranded_copies(&self) -> io::Result<Vec<Vec<PathBuf>>> {
        let record = self.record()?;
        let mut copies = Vec::new();
        if record.change.is_some() {
            return Ok(copies);
        }
        for install in Install::all_in(&self.installs()) {
            let is_live = record.live.as_deref() == Some(install.name());
            // An install that cannot be read is being deleted, which first sets its data aside.
            if !is_live
                && !install.is_replaced()
                && let Ok(changes) = install.changes()
            {
                copies.push(changes.data(&install.root));
            }
        }
        if self.live()?.is_some() {
            copies.push(files_under(&self.waiting().files())?);
        }
        copies.retain(|files| !files.is_empty());
        Ok(copies)
    }

    /// Sets aside the data in `waiting/` if an install has the live data. Only a restored backup
    /// leaves both, and a move would overwrite that folder. The caller must hold the store's lock.
    pub(super) fn set_aside_stranded_parcel(&self) -> io::Result<()> {
        if self.live()?.is_some() && self.waiting().files().exists() {
            rename(&self.waiting().folder, &self.new_aside())?;
        }
        Ok(())
    }

    /// Tells whether the store has a copy from before an update, a stranded copy, or files that
    /// were set aside.
    pub(in crate::install) fn has_kept_copies(&self) -> bool {
        let before = self.before_update();
        let kept = [before.files(), before.home(), self.set_aside()];
        kept.iter().any(|folder| files_under(folder).is_ok_and(|files| !files.is_empty()))
            || self.stranded_copies().is_ok_and(|copies| !copies.is_empty())
    }

    /// Returns the data of 0.1.0 that was not taken over, because it is another package's or was
    /// written later.
    pub(in crate::install) fn legacy_leftovers(&self) -> io::Result<Vec<PathBuf>> {
        match &self.legacy {
            Some(legacy) if !self.is_new()? => legacy.data_files(),
            _ => Ok(Vec::new()),
        }
    }

    /// Tells whether the store has the data from before the update with this label.
    pub fn can_restore(&self, label: &str) -> bool {
        self.before_update().folder.exists()
            && self.record().is_ok_and(|record| record.before_update.as_deref() == Some(label))
    }
}

fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let all = walk(folder, &|_| false)?.into_iter().map(|path| folder.join(path));
    Ok(all.filter(|path| !is_folder(path)).collect())
}
