//! What kitbag's commands ask of a store: to keep or restore a copy of the data at the next move,
//! to take in imported files, and to be deleted.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::change::recover;
use super::files::{copy_entry, sync};
use super::holds::Usage;
use super::legacy::Legacy;
use super::parcel::{DataTarget, portable};
use super::store::{HeldBack, MoveRequest, Purpose, Store};
use super::store_lock::StoreLock;
use crate::install::data::inventory::is_folder;
use crate::util::files::remove_if_there;
use crate::util::temporary::remove_folder;

/// How long hosts may take to notice a change of the settings, and to end a toolkit's processes.
const HOSTS_WAIT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(50);

/// Why a toolkit's data has not moved to the version that its settings ask for.
pub enum Obstacle {
    /// The hosts with these process ids run the old version.
    Hosts(Vec<u32>),
    /// A host of version 0.1.0 runs the old install.
    OlderKitbag,
    CopyFailed(String),
}

impl Store {
    /// Records the purpose of the next move to an install with this prefix, in place of any earlier
    /// request.
    pub(in crate::install) fn request(&self, prefix: &str, purpose: Purpose) -> io::Result<()> {
        StoreLock::wait_briefly(self)?.edit(|record| {
            record.request = Some(MoveRequest { prefix: prefix.into(), purpose });
            record.held_back = None;
        })
    }

    pub fn withdraw_request(&self) -> io::Result<()> {
        StoreLock::wait_briefly(self)?.edit(|record| {
            record.request = None;
            record.held_back = None;
        })
    }

    /// Returns the purpose of a request whose move has not been made yet.
    pub fn open_request(&self) -> io::Result<Option<Purpose>> {
        Ok(self.record()?.request.map(|request| request.purpose))
    }

    /// Blocks while the hosts are agreeing on the requested move or are making it, for at most
    /// [`HOSTS_WAIT`].
    pub fn wait_for_move(&self) -> io::Result<()> {
        let began = Instant::now();
        while began.elapsed() < HOSTS_WAIT {
            let record = self.record()?;
            let usages = Usage::all(self);
            let all_leave = !usages.is_empty() && usages.iter().all(|usage| usage.is_leaving);
            let is_agreeing = record.held_back == Some(HeldBack::InUse) && all_leave;
            let is_moving = StoreLock::now(self)?.is_none();
            if record.request.is_none() || !(is_agreeing || is_moving) {
                break;
            }
            sleep(POLL);
        }
        Ok(())
    }

    /// Returns what kept the last start from running the version that it was meant to run.
    pub fn obstacle(&self) -> io::Result<Option<Obstacle>> {
        let has_older_host =
            || self.legacy.as_ref().is_some_and(|it| it.install_in_use().is_some());
        Ok(match self.record()?.held_back {
            Some(HeldBack::Failed(why)) => Some(Obstacle::CopyFailed(why)),
            Some(HeldBack::InUse) if self.is_new()? && has_older_host() => {
                Some(Obstacle::OlderKitbag)
            }
            Some(HeldBack::InUse) => self.hosts(|usage| !usage.is_leaving),
            None => None,
        })
    }

    /// Names the hosts that run the toolkit and whose usage `counts`, if there are any.
    fn hosts(&self, counts: impl Fn(&Usage) -> bool) -> Option<Obstacle> {
        let usages = Usage::all(self).into_iter().filter(counts);
        let mut pids: Vec<_> = usages.map(|usage| usage.holder.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        (!pids.is_empty()).then_some(Obstacle::Hosts(pids))
    }

    /// Copies the entries `paths` under `root` into the store. In one of kitbag's installs they
    /// belong under `inside`. If the toolkit has data already, this copies nothing and returns
    /// false.
    pub(in crate::install) fn import(
        &self,
        root: &Path,
        paths: &[PathBuf],
        inside: &Path,
    ) -> io::Result<bool> {
        let mut lock = StoreLock::wait_briefly(self)?;
        recover(&mut lock)?;
        if self.has_data()? {
            return Ok(false);
        }
        let live = self.live()?;
        let target = live.as_ref().map(|live| DataTarget::new(live, None)).transpose()?;
        let place_for = |path: &PathBuf| match &target {
            Some(target) => target.place_for(&root.join(path), &inside.join(path)),
            None => Some(self.waiting().files().join(portable(&inside.join(path)))),
        };
        let places: Vec<_> = paths.iter().filter_map(|it| Some((it, place_for(it)?))).collect();
        for (path, place) in &places {
            if let Err(error) = copy_entry(root, path, place).and_then(|()| sync(place)) {
                // The copies are deleted again, since half of a server's files would pass for its
                // data.
                for (_, place) in places.iter().filter(|(_, place)| !is_folder(place)) {
                    let _ = remove_if_there(place);
                }
                return Err(error);
            }
        }
        Ok(true)
    }

    /// Deletes the store with every copy in it, once its toolkit's processes have ended.
    pub fn delete(&self) -> io::Result<()> {
        // Once a store has had an install, whatever version 0.1.0 still has under its key belongs
        // to another package, and must stay.
        let legacy = if self.is_new()? { self.legacy.as_ref() } else { None };
        let began = Instant::now();
        while self.folder.exists() {
            let lock = StoreLock::wait_briefly(self)?;
            match self.hosts(|_| true) {
                None => {
                    remove_folder(&self.folder);
                    break;
                }
                Some(hosts) if began.elapsed() > HOSTS_WAIT => {
                    return Err(io::Error::other(hosts.to_string()));
                }
                Some(_) => drop(lock),
            }
            sleep(POLL);
        }
        if self.folder.exists() {
            return Err(io::Error::other("some of its files cannot be deleted"));
        }
        legacy.map_or(Ok(()), Legacy::delete)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hosts(pids) => {
                let list = pids.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
                match pids.len() {
                    1 => write!(f, "the host with process id {list} still runs its old version"),
                    _ => write!(f, "the hosts with process ids {list} still run its old version"),
                }
            }
            Self::OlderKitbag => f.write_str("a host of kitbag 0.1.0 still runs its old install"),
            Self::CopyFailed(why) => write!(f, "its data could not be copied: {why}"),
        }
    }
}
