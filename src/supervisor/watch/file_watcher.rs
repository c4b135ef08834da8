//! Tells when any of a set of files may have changed: by the system's events, or else by polling.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::event::ModifyKind;
use notify::{ErrorKind, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::platform::file_status::FileStatus;
use crate::platform::files_in_use::PINS_FOLDERS;

/// How long files must go unchanged before they are read, so that a save or a checkout is read once
/// and whole.
pub const QUIET: Duration = Duration::from_millis(200);
/// The longest wait for that quiet, so that files which never stop changing are read all the same.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(400);

/// The state that the watcher's thread shares with the task that follows the files.
#[derive(Default)]
struct Shared {
    inputs: Mutex<BTreeSet<PathBuf>>,
    /// The paths that have been removed or moved. A watch stays with the old folder, so those on
    /// such paths have to be made again.
    displaced: Mutex<HashSet<PathBuf>>,
    /// A hash of the inputs' sizes and times at the last look, by which polling notices a change.
    stamp: Mutex<u64>,
    event: Notify,
}

impl Shared {
    fn on_event(&self, event: notify::Result<Event>) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            return self.event.notify_one();
        };
        if event.kind.is_access() {
            return;
        }
        let displaces =
            matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)));
        let changes_folder = displaces || event.kind.is_create();
        let inputs = self.inputs.lock();
        for path in &event.paths {
            let leads_to_input =
                inputs.range(path.clone()..).next().is_some_and(|it| it.starts_with(path));
            if displaces && leads_to_input {
                self.displaced.lock().insert(path.clone());
            }
            let is_in_input = path.parent().is_some_and(|parent| inputs.contains(parent));
            if inputs.contains(path) || changes_folder && (leads_to_input || is_in_input) {
                self.event.notify_one();
            }
        }
    }

    /// Looks at the inputs again, and tells whether any has changed since the last look.
    fn restamp(&self) -> bool {
        let mut hasher = DefaultHasher::new();
        for path in self.inputs.lock().clone() {
            FileStatus::of(&path).ok().map(|status| status.change_stamp()).hash(&mut hasher);
        }
        std::mem::replace(&mut *self.stamp.lock(), hasher.finish()) != hasher.finish()
    }
}

/// Watches the folders that hold a plan's inputs. It watches single folders and never trees, so
/// that `node_modules` costs nothing.
pub struct FileWatcher {
    shared: Arc<Shared>,
    /// The system's watcher, or `None` if files are polled instead.
    watcher: Option<RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
}

impl FileWatcher {
    pub fn new() -> Self {
        let shared = Arc::<Shared>::default();
        // On such a system, a watch on a folder keeps every folder above it from being moved.
        if PINS_FOLDERS {
            return Self { shared, watcher: None, watched: BTreeSet::new() };
        }
        let notified = shared.clone();
        let config = notify::Config::default().with_event_kinds(notify::EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(move |event| notified.on_event(event), config);
        Self {
            shared,
            watcher: watcher.inspect_err(warn_of_polling).ok(),
            watched: BTreeSet::new(),
        }
    }

    pub async fn changed(&self) {
        if self.watcher.is_some() {
            return self.shared.event.notified().await;
        }
        loop {
            sleep(POLL).await;
            let shared = self.shared.clone();
            if spawn_blocking(move || shared.restamp()).await.unwrap_or(false) {
                return;
            }
        }
    }

    pub async fn settled(&self) {
        let quiet = async { while timeout(QUIET, self.shared.event.notified()).await.is_ok() {} };
        let _ = timeout(LONGEST_WAIT, quiet).await;
    }

    /// Makes `inputs` the files that are watched, and tells whether anything is watched now that
    /// was not before.
    pub fn watch(&mut self, inputs: BTreeSet<PathBuf>) -> bool {
        let nearest =
            |path: &Path| path.ancestors().find(|folder| folder.is_dir()).map(Path::to_owned);
        let wanted: BTreeSet<_> = inputs
            .iter()
            .flat_map(|path| [nearest(path), path.parent().and_then(nearest)])
            .flatten()
            .collect();
        let has_new_inputs = !inputs.is_subset(&self.shared.inputs.lock());
        *self.shared.inputs.lock() = inputs;
        let Some(watcher) = &mut self.watcher else { return self.shared.restamp() };

        let displaced = std::mem::take(&mut *self.shared.displaced.lock());
        let stale = |path: &PathBuf| {
            !wanted.contains(path) || path.ancestors().any(|it| displaced.contains(it))
        };
        for path in self.watched.extract_if(.., stale) {
            let _ = watcher.unwatch(&path);
        }
        let before = self.watched.len();
        for path in &wanted - &self.watched {
            match watcher.watch(&path, RecursiveMode::NonRecursive) {
                Ok(()) => {
                    self.watched.insert(path);
                }
                Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => {
                    warn_of_polling(&error);
                    self.watcher = None;
                    return true;
                }
                // The folder is unreadable, or it has just gone, which the watch on its parent will
                // report.
                Err(_) => {}
            }
        }
        has_new_inputs || self.watched.len() > before
    }
}

fn warn_of_polling(error: &notify::Error) {
    tracing::warn!("files cannot be watched ({error}), so kitbag is polling them instead");
}
