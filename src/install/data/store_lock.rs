//! The lock under which a store's record changes, and processes take their holds.

use std::io;

use super::store::{Store, StoreRecord};
use crate::install::lock::{lock_soon, try_lock};
use crate::platform::LockedFile;

/// A locked store, with its record. A host keeps it from the moment at which it copies the data to
/// a new install until that version has started or failed.
pub(in crate::install) struct StoreLock {
    pub(super) store: Store,
    pub(super) record: StoreRecord,
    _lock: LockedFile,
}

impl StoreLock {
    /// Reads the record of a store whose folder has been locked with `lock`.
    pub fn new(store: &Store, lock: LockedFile) -> io::Result<Self> {
        Ok(Self { store: store.clone(), record: store.record()?, _lock: lock })
    }

    /// Locks the store, for which it blocks its thread for some seconds at most.
    pub fn wait_briefly(store: &Store) -> io::Result<Self> {
        Self::new(store, lock_soon(&store.folder)?)
    }

    /// Returns `None` if another process has the store locked.
    pub fn now(store: &Store) -> io::Result<Option<Self>> {
        try_lock(&store.folder)?.map(|lock| Self::new(store, lock)).transpose()
    }

    /// Changes the record, and writes it if that makes a difference.
    pub(super) fn edit(&mut self, change: impl FnOnce(&mut StoreRecord)) -> io::Result<()> {
        let mut record = self.record.clone();
        change(&mut record);
        if record != self.record {
            self.store.save(&record)?;
            self.record = record;
        }
        Ok(())
    }
}
