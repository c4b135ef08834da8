//! Tells when a protected file may have been created, replaced or changed.
//!
//! This uses inotify directly, where the rest of kitbag uses a library. Before a call goes to a
//! toolkit, it must be certain that no event is still on its way, and only reading the kernel's own
//! queue shows that.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::future::pending;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use nix::libc;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::harness::{Observer, may_hold_secrets};
use crate::process::isolation::survey::{Changes, SHARED_SETTINGS};
use crate::process::kernel::descriptors;

pub struct Watch {
    queue: Option<Inotify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What matters in each watched folder.
    folders: HashMap<WatchDescriptor, Wanted>,
    changes: Changes,
    /// True once the system has refused a watch. From then on, anything may have changed at any
    /// time.
    is_blind: bool,
}

#[derive(Default)]
struct Wanted {
    /// The names whose creation or replacement matters.
    names: HashSet<OsString>,
    /// The names for which a write in place matters too.
    contents: HashSet<OsString>,
    /// Whether any file matters whose name suggests that it holds secrets.
    secret_files: bool,
    everything: bool,
}

impl Default for Watch {
    fn default() -> Self {
        let queue = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok();
        let state = State { is_blind: queue.is_none(), ..State::default() };
        Self { queue, state: Mutex::new(state) }
    }
}

impl Watch {
    /// Whether there are changes to take. While nothing happens, this costs one system call.
    pub fn has_changes(&self) -> bool {
        let mut state = self.state.lock();
        self.read_queue(&mut state);
        state.changes != Changes::None || state.is_blind
    }

    /// Takes what has changed since this was last called.
    pub fn take_changes(&self) -> Changes {
        let mut state = self.state.lock();
        self.read_queue(&mut state);
        let changes = std::mem::take(&mut state.changes);
        if state.is_blind { Changes::Anything } else { changes }
    }

    pub fn is_blind(&self) -> bool {
        self.state.lock().is_blind
    }

    fn read_queue(&self, state: &mut State) {
        let Some(queue) = &self.queue else { return };
        // Every call comes here, and asking is quicker than a read that finds nothing.
        if descriptors::waiting_bytes(queue).is_ok_and(|waiting| waiting == 0) {
            return;
        }
        for event in std::iter::from_fn(|| queue.read_events().ok()).flatten() {
            let name = event.name.as_deref();
            if event.mask.contains(AddWatchFlags::IN_IGNORED) {
                state.folders.remove(&event.wd);
            }
            let change = match (state.folders.get(&event.wd), name) {
                (Some(wanted), Some(name)) if !wanted.includes(name, event.mask) => Changes::None,
                (Some(_), Some(name)) if SHARED_SETTINGS.iter().any(|it| name == *it) => {
                    Changes::SharedSettings
                }
                // Any other event may matter, including those that say that a folder has gone or
                // that the queue has overflowed.
                _ => Changes::Anything,
            };
            state.changes = state.changes.max(change);
        }
    }

    pub fn events(&self) -> Events {
        let register = |queue: &Inotify| {
            let queue = queue.as_fd().try_clone_to_owned().ok()?;
            // SAFETY: an `OwnedFd` is the same open descriptor until it is dropped.
            unsafe { AsyncFd::register_with_interest(queue, Interest::READABLE) }.ok()
        };
        Events(self.queue.as_ref().and_then(register))
    }

    /// Watches `folder`, and has `add` note what matters in it. Returns false if the folder is
    /// missing or cannot be read.
    fn want(&self, folder: &Path, more: AddWatchFlags, add: impl FnOnce(&mut Wanted)) -> bool {
        let Some(queue) = &self.queue else { return true };
        let appearing =
            AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_MOVE_SELF;
        // This flag, which nix does not name, adds to what is already watched in the folder.
        let adding = AddWatchFlags::from_bits_retain(libc::IN_MASK_ADD);
        let flags = appearing | more | adding | AddWatchFlags::IN_ONLYDIR;
        let mut state = self.state.lock();
        match queue.add_watch(folder, flags) {
            Ok(number) => add(state.folders.entry(number).or_default()),
            Err(Errno::ENOSPC | Errno::ENOMEM) => state.is_blind = true,
            Err(_) => return false,
        }
        true
    }
}

impl Observer for &Watch {
    fn path(&mut self, path: &Path) {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return };
        let exists = self.want(folder, AddWatchFlags::empty(), |wanted| {
            wanted.names.insert(name.into());
        });
        if !exists {
            // The folder does not exist yet, so its creation is what must be noticed.
            self.path(folder);
        }
    }

    fn content_of(&mut self, file: &Path) {
        let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else { return };
        self.want(folder, AddWatchFlags::IN_CLOSE_WRITE, |wanted| {
            wanted.contents.insert(name.into());
        });
    }

    fn files_in(&mut self, folder: &Path) {
        self.want(folder, AddWatchFlags::empty(), |wanted| wanted.secret_files = true);
    }

    fn everything_in(&mut self, folder: &Path) {
        self.want(folder, AddWatchFlags::empty(), |wanted| wanted.everything = true);
    }
}

impl Wanted {
    fn includes(&self, name: &OsStr, event: AddWatchFlags) -> bool {
        if self.contents.contains(name) {
            return true;
        }
        let is_secret_file = self.secret_files && may_hold_secrets(&name.to_string_lossy());
        let is_wanted = self.everything || self.names.contains(name) || is_secret_file;
        is_wanted && !event.contains(AddWatchFlags::IN_CLOSE_WRITE)
    }
}

pub struct Events(Option<AsyncFd<OwnedFd>>);

impl Events {
    /// Waits until the queue has gained an event.
    pub async fn next(&mut self) {
        let Some(queue) = &self.0 else { return pending().await };
        match queue.readable().await {
            Ok(mut readiness) => readiness.clear_ready(),
            Err(_) => pending().await,
        }
    }
}
