//! Deletes installs, each only once nothing runs from it and its server's files are out of it.

use std::io;

use super::change::recover;
use super::holds::Usage;
use super::installs::Install;
use super::parcel::Parcel;
use super::store::{Move, Purpose, Store};
use super::store_lock::StoreLock;
use crate::install::data::inventory::is_folder;

/// Finishes or undoes any interrupted move, and deletes the installs that have been replaced.
pub(in crate::install) fn tidy(store: &Store) {
    let under_lock = || {
        let mut lock = StoreLock::wait_briefly(store)?;
        recover(&mut lock)?;
        Usage::sweep(store);
        let replaced = Install::all_in(&store.installs()).into_iter().filter(Install::is_replaced);
        for install in replaced {
            if !store.is_live_or_next(&install)? && is_unused(store, &install) {
                retire(&lock, &install)?;
            }
        }
        io::Result::Ok(())
    };
    // The next start recovers too, and reports any failure.
    let _ = under_lock();
    for rubbish in Install::rubbish_in(&store.installs()) {
        rubbish.delete();
    }
}

/// Returns the installs that nothing runs from, including unfinished and discarded ones.
pub(in crate::install) fn unused_installs(store: &Store) -> Vec<Install> {
    let mut unused = Install::all_in(&store.installs());
    unused.retain(|install| is_unused(store, install));
    unused.extend(Install::rubbish_in(&store.installs()).into_iter().filter(|it| it.root.exists()));
    unused
}

/// Deletes an install, unless a host has begun to use it or has the store locked. If it is the live
/// install, its data waits in the store for the toolkit's next install.
pub(in crate::install) fn remove_install(store: &Store, install: &Install) -> io::Result<()> {
    let Some(mut lock) = StoreLock::now(store)? else { return Ok(()) };
    recover(&mut lock)?;
    if !is_unused(store, install) {
        return Ok(());
    }
    if store.live()?.as_ref() == Some(install) {
        store.set_aside_stranded_parcel()?;
        lock.edit(|record| {
            let from = record.live.take();
            record.change = Some(Move { from, to: None, purpose: Purpose::Follow });
        })?;
        recover(&mut lock)?;
    } else if install.is_finished() {
        retire(&lock, install)?;
    }
    if Install::rubbish_in(&store.installs()).contains(install) {
        install.delete();
    }
    Ok(())
}

fn is_unused(store: &Store, install: &Install) -> bool {
    Usage::of_install(store, install).is_empty()
}

/// Discards an install that is not live. Such an install has data only if its server had none when
/// its successor started, and wrote some during its last calls. That data is set aside, and is also
/// given to the live install if that has none of its own yet.
fn retire(lock: &StoreLock, install: &Install) -> io::Result<()> {
    let store = &lock.store;
    if install.changes()?.written.iter().any(|path| !is_folder(&install.root.join(path))) {
        let aside = Parcel { folder: store.new_aside() };
        aside.take_from(install)?;
        match store.live()? {
            Some(live) if live.changes()?.data(&live.root).is_empty() => {
                aside.source().copy_into(&live)?;
            }
            _ => tracing::warn!(
                "what a server's old version wrote as it ended is kept in {}",
                aside.folder.display()
            ),
        }
    }
    install.discard()
}
