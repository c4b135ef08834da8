//! A bounded queue that a thread empties in batches. Adding an item never waits, and the thread is
//! woken once for each batch, not for each item.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::platform::signals;

/// While more than this many bytes are waiting, new items are refused.
const BACKLOG_BYTES: usize = 16 << 20;
/// Once this many items are waiting, the thread takes them without further delay.
const FULL_BATCH: usize = 1024;

/// The adding end of the queue. After it is dropped, the thread deals with what is left and ends.
pub struct BatchQueue<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    has_work: Condvar,
    has_finished: Condvar,
}

struct State<T> {
    items: Vec<T>,
    bytes: usize,
    /// The number of items that have ever been added.
    added: u64,
    /// The number of items that the thread has dealt with.
    finished: u64,
    /// Tells the thread to take the waiting items without its usual delay.
    is_urgent: bool,
    is_closed: bool,
}

impl<T: Send + 'static> BatchQueue<T> {
    /// Starts a thread that calls `consume` with each batch, `delay` after the batch's first item
    /// was added.
    pub fn start(name: &str, delay: Duration, consume: impl FnMut(&[T]) + Send + 'static) -> Self {
        let state = Mutex::new(State {
            items: Vec::new(),
            bytes: 0,
            added: 0,
            finished: 0,
            is_urgent: false,
            is_closed: false,
        });
        let shared =
            Arc::new(Shared { state, has_work: Condvar::new(), has_finished: Condvar::new() });
        let thread = std::thread::Builder::new().name(name.into());
        let for_thread = shared.clone();
        if let Err(error) = thread.spawn(move || for_thread.run(delay, consume)) {
            tracing::warn!("no {name} lines will be written: {error}");
        }
        Self(shared)
    }

    /// Adds an item that holds about `bytes` of memory. Returns false if the queue is full.
    pub fn push(&self, item: T, bytes: usize) -> bool {
        let mut state = self.0.state.lock();
        if state.bytes > BACKLOG_BYTES {
            return false;
        }
        state.items.push(item);
        state.bytes += bytes;
        state.added += 1;
        let waiting = state.items.len();
        state.is_urgent |= waiting == FULL_BATCH;
        drop(state);
        if waiting == 1 || waiting == FULL_BATCH {
            self.0.has_work.notify_one();
        }
        true
    }

    /// Blocks until the thread has dealt with every item added so far, or until `limit` has passed.
    pub fn flush(&self, limit: Duration) {
        let mut state = self.0.state.lock();
        let added = state.added;
        state.is_urgent = !state.items.is_empty();
        self.0.has_work.notify_one();
        self.0.has_finished.wait_while_for(&mut state, |it| it.finished < added, limit);
    }
}

impl<T> Shared<T> {
    fn run(&self, delay: Duration, mut consume: impl FnMut(&[T])) {
        signals::survive_file_size_limit();
        let mut batch = Vec::new();
        let mut state = self.state.lock();
        loop {
            self.has_work.wait_while(&mut state, |it| it.items.is_empty() && !it.is_closed);
            self.has_work.wait_while_for(&mut state, |it| !it.is_urgent && !it.is_closed, delay);
            if state.items.is_empty() {
                return;
            }
            std::mem::swap(&mut batch, &mut state.items);
            state.bytes = 0;
            state.is_urgent = false;
            let taken = state.added;
            drop(state);

            consume(&batch);
            batch.clear();
            batch.shrink_to(2 * FULL_BATCH);

            state = self.state.lock();
            state.finished = taken;
            self.has_finished.notify_all();
        }
    }
}

impl<T> Drop for BatchQueue<T> {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.has_work.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::sync_channel;

    use super::*;

    const LONG: Duration = Duration::from_secs(3600);

    #[test]
    fn a_stalled_thread_costs_the_newest_items_and_no_wait() {
        let (sender, batches) = sync_channel(0);
        let queue = BatchQueue::start("test", LONG, move |it| sender.send(it.to_vec()).unwrap());
        assert!(queue.push(1, BACKLOG_BYTES) && queue.push(2, 1));
        assert!(!queue.push(3, 1));
        queue.flush(Duration::from_millis(1));
        assert_eq!(batches.recv().unwrap(), [1, 2]);

        assert!(queue.push(4, 1));
        drop(queue);
        assert_eq!(batches.iter().collect::<Vec<_>>(), [[4]]);
    }
}
