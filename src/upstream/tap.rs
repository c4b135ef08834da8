//! Lets `kitbag trace` and `kitbag check` watch what passes on a host's links. A link only copies
//! each message into the watchers' queues, so no call waits for a watcher.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::harness::Spec;
use crate::mcp::Malformed;
use crate::mcp::caller::ClientId;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Sent,
    Received,
}

/// A way in which a line from a toolkit strays from the protocol.
#[derive(Clone, Debug, PartialEq)]
pub enum Stray {
    Unreadable(Malformed),
    /// A message stands behind other output on its line.
    TextBeforeMessage,
    /// An answer has no id, or one that no open request has.
    WrongId,
    /// An answer has its request's number as text.
    IdAsText,
    /// An error has no id, as when the toolkit could not read a request.
    ErrorWithoutId,
}

impl Stray {
    /// Describes the line in a few words, none of which are the toolkit's.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Unreadable(Malformed::TooLarge(_)) => "too large",
            Self::Unreadable(_) => "no message",
            Self::TextBeforeMessage => "text before a message",
            Self::WrongId => "wrong id",
            Self::IdAsText => "id as text",
            Self::ErrorWithoutId => "error with no id",
        }
    }
}

/// One message, or other line, that has passed on a link. Nothing in it is masked yet.
pub struct Passage {
    pub time: SystemTime,
    /// The spec of the version that runs, which has its name and its secrets.
    pub spec: Arc<Spec>,
    pub direction: Direction,
    pub bytes: Bytes,
    /// For an answer, the method of its request and the time since that was made.
    pub answers: Option<(Cow<'static, str>, Duration)>,
    /// The clients whose calls this may belong to.
    pub clients: Vec<ClientId>,
    pub stray: Option<Stray>,
}

/// The watchers of one host.
#[derive(Default)]
pub struct Tap {
    /// A link reads only this while nobody watches.
    is_watched: AtomicBool,
    watchers: Mutex<Vec<Weak<TapWatcher>>>,
}

/// One watcher's queue. The watch ends when this is dropped.
pub struct TapWatcher {
    wants: Box<dyn Fn(&Passage) -> bool + Send + Sync>,
    /// While this many bytes are queued, further passages are lost.
    capacity: usize,
    backlog: Mutex<Backlog>,
    changed: Notify,
}

/// What has passed since a watcher last looked.
#[derive(Default)]
pub struct Backlog {
    pub passages: VecDeque<Arc<Passage>>,
    /// How many passages came after these, and found no room.
    pub lost: u64,
    /// Whether these are the last.
    pub has_ended: bool,
    bytes: usize,
}

impl Tap {
    pub fn watch(
        &self,
        capacity: usize,
        wants: impl Fn(&Passage) -> bool + Send + Sync + 'static,
    ) -> Arc<TapWatcher> {
        let watcher = Arc::new(TapWatcher {
            wants: Box::new(wants),
            capacity,
            backlog: Mutex::default(),
            changed: Notify::new(),
        });
        let mut watchers = self.watchers.lock();
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(Arc::downgrade(&watcher));
        self.is_watched.store(true, Relaxed);
        watcher
    }

    pub fn is_watched(&self) -> bool {
        self.is_watched.load(Relaxed)
    }

    pub(super) fn pass(&self, passage: Passage) {
        let passage = Arc::new(passage);
        let mut watchers = self.watchers.lock();
        watchers.retain(|watcher| watcher.strong_count() > 0);
        for watcher in watchers.iter().filter_map(Weak::upgrade) {
            if (watcher.wants)(&passage) {
                watcher.push(passage.clone());
            }
        }
        self.is_watched.store(!watchers.is_empty(), Relaxed);
    }
}

impl TapWatcher {
    /// Waits until something has passed or the watch has ended, and takes what is queued.
    pub async fn next(&self) -> Backlog {
        loop {
            let backlog = self.take();
            if backlog.has_ended || !backlog.passages.is_empty() {
                return backlog;
            }
            self.changed.notified().await;
        }
    }

    pub fn take(&self) -> Backlog {
        let mut backlog = self.backlog.lock();
        let empty = Backlog { has_ended: backlog.has_ended, ..Backlog::default() };
        std::mem::replace(&mut *backlog, empty)
    }

    /// Ends the watch. What is queued can still be taken.
    pub fn end(&self) {
        self.backlog.lock().has_ended = true;
        self.changed.notify_one();
    }

    /// A passage's own size does not count, so one that is larger than the queue is still shown.
    fn push(&self, passage: Arc<Passage>) {
        let mut backlog = self.backlog.lock();
        if backlog.bytes >= self.capacity {
            backlog.lost += 1;
            return;
        }
        backlog.bytes += size_of::<Passage>() + passage.bytes.len();
        backlog.passages.push_back(passage);
        self.changed.notify_one();
    }
}
