//! Counts what a principal holds of one kind, so that each of its limits can be enforced.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Counts the [`Slot`]s that are in use. A clone shares the count.
#[derive(Clone, Default)]
pub struct Quota(Arc<AtomicUsize>);

/// One unit of a [`Quota`], which is given back when this is dropped.
pub struct Slot(Quota);

impl Quota {
    pub fn used(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Takes a slot, unless `limit` of them are in use.
    pub fn try_take(&self, limit: usize) -> Option<Slot> {
        if self.used() >= limit {
            return None;
        }
        Some(self.take())
    }

    /// Takes a slot however many are in use.
    pub fn take(&self) -> Slot {
        self.0.fetch_add(1, Relaxed);
        Slot(self.clone())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}
