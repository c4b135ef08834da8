//! Moves a toolkit's data to another install, so that a kill or a failure at any point loses none.
//!
//! The store's record first names the move. The data is then copied, and the new version is started
//! on the copy. One write of the record makes the new install live. Whoever locks the store next
//! finds any move that was interrupted, and undoes or finishes it according to which install is
//! live.

use std::fs;
use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::files::rename;
use super::holds::Usage;
use super::installs::Install;
use super::parcel::{DataTarget, Parcel, copy_home};
use super::store::{Move, Purpose, Store};
use super::store_lock::StoreLock;
use crate::install::data::inventory::{is_folder, walk};
use crate::util::files::create_private_dir;
use crate::util::temporary::remove_folder;

/// How long a version that has failed to start may take to end.
const EXIT_WAIT: Duration = Duration::from_secs(8);

/// A new version that has a copy of the data, and has yet to start. It keeps the store locked. If
/// this is dropped, the old install stays live with its data untouched.
pub(in crate::install) struct PendingMove {
    lock: StoreLock,
    to: Install,
    /// The old install, if it has no data and so may go on running beside the new one for a while.
    overlaps: Option<Install>,
}

impl PendingMove {
    /// Copies the data into the pristine install `to`. On failure the copies are gone again, and
    /// the lock comes back with the error.
    pub(super) fn begin(
        mut lock: StoreLock,
        to: &Install,
        overlaps: Option<Install>,
    ) -> Result<Self, (Box<StoreLock>, io::Error)> {
        let request = lock.record.request.clone().filter(|it| it.prefix == to.prefix());
        let change = Move {
            from: if overlaps.is_some() { None } else { lock.record.live.clone() },
            to: Some(to.name().into()),
            purpose: request.map(|it| it.purpose).unwrap_or_default(),
        };
        let is_restore = change.purpose == Purpose::Restore;
        let mut record_and_copy = || {
            // An `outgoing/` that an earlier move could not delete must not pass for this one's.
            remove_folder(&lock.store.outgoing().folder);
            fs::create_dir(lock.store.outgoing().folder)?;
            lock.edit(|record| record.change = Some(change.clone()))?;
            match overlaps {
                Some(_) => {}
                None if is_restore => return copy_from_before_update(&lock.store, to),
                None => copy_live_data(&lock.store, to)?,
            }
            copy_code_from_before_update(&lock.store, to)
        };
        match record_and_copy() {
            Ok(()) => Ok(Self { lock, to: to.clone(), overlaps }),
            Err(error) => {
                // The disk may be full, so the new install is deleted too, to make room.
                if to.discard().is_ok() {
                    to.delete();
                }
                let _ = recover(&mut lock);
                Err((Box::new(lock), error))
            }
        }
    }

    /// Makes the new install the live one. If the old version has written its first data while the
    /// new one was starting, this changes nothing and returns false.
    pub fn commit(mut self) -> io::Result<bool> {
        if let Some(old) = &self.overlaps
            && !old.changes()?.data(&old.root).is_empty()
        {
            return Ok(false);
        }
        let to = &self.to;
        let store = self.lock.store.clone();
        to.set_replaced(false)?;
        self.lock.edit(|record| {
            record.live = Some(to.name().into());
            record.held_back = None;
            if record.request.as_ref().is_some_and(|request| request.prefix == to.prefix()) {
                record.request = None;
            }
        })?;
        // The new version has the data now. If anything fails from here on, the next holder of the
        // store's lock finishes it.
        let is_next_refresh =
            |it: &Install| it.prefix() == to.prefix() && it.finished_at() > to.finished_at();
        for other in Install::all_in(&store.installs()) {
            if other != *to && !is_next_refresh(&other) {
                let _ = other.set_replaced(true);
            }
        }
        let _ = recover(&mut self.lock);
        Ok(true)
    }

    pub(super) fn lock(&self) -> &StoreLock {
        &self.lock
    }
}

/// Copies the live data into `to`. The new version uses the home folder where it is, so a copy of
/// that folder goes to `outgoing/`, from where a failed start restores it.
fn copy_live_data(store: &Store, to: &Install) -> io::Result<()> {
    let mut is_whole = store.source()?.copy_into(to)?;
    if store.home().exists() {
        let draft = store.outgoing().folder.join("draft");
        is_whole &= copy_home(&store.home(), &draft)?;
        rename(&draft, &store.outgoing().home())?;
    }
    if is_whole { Ok(()) } else { Err(io::Error::other("some process is still writing to it")) }
}

/// Gives a version that comes back the code that it wrote before the last update. The live data
/// lacks that code, since the later version could not take it.
fn copy_code_from_before_update(store: &Store, to: &Install) -> io::Result<()> {
    let Some(live) = store.live()? else { return Ok(()) };
    if live.releases()? == to.releases()? {
        return Ok(());
    }
    store.before_update().copy_code_into(to)
}

/// Gives `to` the data from before the last update. The present home folder moves to `outgoing/`.
fn copy_from_before_update(store: &Store, to: &Install) -> io::Result<()> {
    store.before_update().source().copy_into(to)?;
    if store.home().exists() {
        rename(&store.home(), &store.outgoing().home())?;
        copy_home(&store.before_update().home(), &store.home())?;
    }
    Ok(())
}

/// Undoes or finishes the move that the record names, if it names one.
pub(super) fn recover(lock: &mut StoreLock) -> io::Result<()> {
    let Some(change) = lock.record.change.clone() else { return Ok(()) };
    let has_taken_effect = lock.record.live == change.to;
    if has_taken_effect {
        finish(&lock.store, &change)?;
    } else {
        undo(&lock.store, &change)?;
    }
    lock.edit(|record| {
        record.change = None;
        match change.purpose {
            Purpose::Update(label) if has_taken_effect => record.before_update = Some(label),
            Purpose::Restore if has_taken_effect => record.before_update = None,
            _ => {}
        }
    })
}

/// Takes the copied data out of the install that did not become live, and puts the home folder
/// back. An install that cannot be made pristine again is discarded.
fn undo(store: &Store, change: &Move) -> io::Result<()> {
    if let Some(to) = change.to.as_ref().map(|name| store.install(name)) {
        let began = Instant::now();
        let is_running = || !Usage::of_install(store, &to).is_empty();
        while is_running() && began.elapsed() < EXIT_WAIT {
            sleep(Duration::from_millis(20));
        }
        if to.is_finished() && (is_running() || !to.reset().unwrap_or(false)) {
            to.discard()?;
        }
    }
    let outgoing = store.outgoing();
    if outgoing.home().exists() {
        remove_folder(&store.home());
        rename(&outgoing.home(), &store.home())?;
    }
    remove_folder(&outgoing.folder);
    Ok(())
}

/// Gathers the old copy of the data in `outgoing/`, and then keeps or deletes that folder in one
/// step, as the purpose of the move demands.
fn finish(store: &Store, change: &Move) -> io::Result<()> {
    let outgoing = store.outgoing();
    let waiting = store.waiting();
    if let Some(from) = change.from.as_ref().map(|name| store.install(name))
        && from.is_finished()
    {
        outgoing.take_from(&from)?;
        from.discard()?;
    }
    if !outgoing.folder.exists() {
        return Ok(());
    }
    let Some(to) = &change.to else { return replace(&waiting, &outgoing) };
    if waiting.files().exists() {
        if let Some(releases) = waiting.releases() {
            outgoing.set_releases(releases)?;
        }
        rename(&waiting.files(), &outgoing.files())?;
    }
    remove_folder(&waiting.folder);

    if change.purpose == Purpose::Restore {
        remove_folder(&store.before_update().folder);
        return rename(&outgoing.folder, &store.new_aside());
    }
    set_aside_what_had_no_place(store, &outgoing, &store.install(to))?;
    if let Purpose::Update(_) = change.purpose {
        return replace(&store.before_update(), &outgoing);
    }
    remove_folder(&outgoing.folder);
    Ok(())
}

fn replace(old: &Parcel, new: &Parcel) -> io::Result<()> {
    remove_folder(&old.folder);
    rename(&new.folder, &old.folder)
}

/// Sets aside the files of the `old` version that could not be copied into `install`. They stay in
/// the parcel too where hard links allow it, since that may yet be restored for the version that
/// wrote them.
fn set_aside_what_had_no_place(store: &Store, old: &Parcel, install: &Install) -> io::Result<()> {
    let target = DataTarget::new(install, old.releases().as_deref())?;
    let mut left = walk(&old.files(), &|_| false)?;
    left.retain(|path| {
        let file = old.files().join(path);
        !is_folder(&file) && target.place_for(&file, path).is_none()
    });
    let aside = store.new_aside();
    for path in &left {
        let kept = aside.join(path);
        create_private_dir(&kept.with_file_name(""))?;
        let file = old.files().join(path);
        fs::hard_link(&file, &kept).or_else(|_| rename(&file, &kept))?;
    }
    if !left.is_empty() {
        let aside = aside.display();
        tracing::warn!("files that only a server's old version can use are kept in {aside}");
    }
    Ok(())
}
