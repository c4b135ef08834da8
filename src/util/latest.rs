//! A value that is replaced whole, so that a reader keeps the version that it took.

use std::sync::Arc;

use parking_lot::Mutex;

/// A shared value that can be replaced. A reader holds the lock only to copy a pointer.
#[derive(Debug, Default)]
pub struct Latest<T>(Mutex<Arc<T>>);

impl<T> Latest<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(Arc::new(value)))
    }

    #[inline]
    pub fn load(&self) -> Arc<T> {
        self.0.lock().clone()
    }

    /// Replaces the value with one that is made from it. Readers wait for `change`.
    pub fn update(&self, change: impl FnOnce(&T) -> T) {
        let mut value = self.0.lock();
        *value = Arc::new(change(&value));
    }

    /// Replaces the value, and returns the old one.
    pub fn store(&self, value: Arc<T>) -> Arc<T> {
        std::mem::replace(&mut self.0.lock(), value)
    }
}
