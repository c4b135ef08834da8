//! Decides which install a host starts a toolkit from: the one that it wants, or the live one.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::change::{PendingMove, recover};
use super::cleanup::tidy;
use super::holds::{Hold, Holder, Usage};
use super::installs::Install;
use super::legacy::Legacy;
use super::store::{HeldBack, Purpose, Store};
use super::store_lock::StoreLock;
use crate::util::blocking::in_background;

/// How long a host goes on serving while it waits for the others to notice a change of version.
const NOTICE_WAIT: Duration = Duration::from_secs(3);
/// How long calls may wait for other hosts' processes to end.
const EXIT_WAIT: Duration = Duration::from_secs(12);

/// One host's attempt to start a toolkit from the install that it wants.
#[derive(Clone)]
pub(in crate::install) struct StartAttempt {
    pub holder: Holder,
    pub wanted: Install,
    /// True if the server's own code is in the install, so that its first data may come at any
    /// time.
    pub holds_server: bool,
    /// True if the host's old process is answering calls.
    pub is_busy: bool,
    /// True once the host has stopped its old processes.
    pub has_stopped: bool,
    /// The time at which the attempt began, or at which the host stopped its old processes.
    pub since: Instant,
}

/// What the host is to do next.
pub(in crate::install) enum StartStep {
    /// Stop its own old processes, and ask again.
    StopOwn,
    /// Ask again in a moment, since other hosts are about to stop theirs.
    Wait,
    /// Install again, since another host has used up the wanted install.
    Reinstall,
    /// Start from the wanted install, and then commit any change.
    Run(Arc<Hold>, Option<Box<PendingMove>>),
    /// Start from this install instead, which has the data and which others are running.
    Join {
        install: Install,
        hold: Arc<Hold>,
        /// True if the host is to switch to the wanted install as soon as the others let it.
        is_held_back: bool,
    },
    /// Start from this install instead, since its data cannot be copied.
    Stay(Install, Arc<Hold>, io::Error),
}

/// The install that has the data, and who runs from it.
struct Current {
    install: Install,
    /// True if this host runs from the install.
    is_own: bool,
    others: Vec<Usage>,
    /// True if a host of version 0.1.0 runs from the install. It will not leave for this host's
    /// sake.
    has_older_host: bool,
}

impl StartAttempt {
    /// Decides what the host does next. It takes any hold, and begins any move, under the `lock`.
    pub fn step(&self, mut lock: StoreLock) -> io::Result<StartStep> {
        recover(&mut lock)?;
        let store = lock.store.clone();
        let current = Current::of(&store, &self.holder)?;
        if let Some(current) = current.as_ref().filter(|it| it.install == self.wanted) {
            // The old process must end first, since a server that keeps data may lock it, or hold
            // it in memory until it ends.
            if self.must_stop(current) && keeps_data_in(&current.install)? {
                return Ok(StartStep::StopOwn);
            }
            lock.edit(|record| record.held_back = None)?;
            return Ok(StartStep::Run(self.holder.hold_live(&lock, &self.wanted)?, None));
        }
        let Some(current) = current.filter(Current::is_in_use) else {
            return self.change(lock, None);
        };

        let request = lock.record.request.as_ref();
        let is_restore = request.is_some_and(|request| request.purpose == Purpose::Restore);
        let has_data = is_restore || store.is_new()? || store.has_data()?;
        let has_others = current.has_older_host || !current.others.is_empty();
        if has_others && (has_data || self.holds_server) {
            return self.wait_or_join(lock, current, has_data);
        }
        // With no data at stake, new calls need not wait for the old process to finish a long one.
        let may_overlap = !has_data && (!self.holds_server || self.is_busy && !self.has_stopped);
        if may_overlap {
            self.change(lock, Some(current.install))
        } else if self.has_stopped {
            // Processes are left although the host has stopped what it can. So this start is that
            // of one client's own process, which cannot stop the host's others.
            self.join(lock, current.install)
        } else {
            Ok(StartStep::StopOwn)
        }
    }

    fn must_stop(&self, current: &Current) -> bool {
        current.is_own && !self.has_stopped
    }

    /// Decides the step while other hosts run the current install. This host waits for a while if
    /// they are leaving too, and otherwise joins them.
    fn wait_or_join(
        &self,
        lock: StoreLock,
        current: Current,
        has_data: bool,
    ) -> io::Result<StartStep> {
        let must_stop = self.must_stop(&current);
        if !is_refresh(&lock.store, &current.install, &self.wanted) && !current.has_older_host {
            self.holder.give_notice(&lock.store, &current.install);
            let all_leave =
                current.others.iter().all(|it| it.is_leaving || it.holder.is_orphaned());
            let waited = self.since.elapsed();
            match (all_leave, must_stop) {
                (true, true) => return Ok(StartStep::StopOwn),
                (true, false) if waited < EXIT_WAIT => return Ok(StartStep::Wait),
                (false, true) if waited < NOTICE_WAIT => return Ok(StartStep::Wait),
                _ => {}
            }
        }
        if must_stop && has_data {
            Ok(StartStep::StopOwn)
        } else {
            self.join(lock, current.install)
        }
    }

    fn join(&self, mut lock: StoreLock, install: Install) -> io::Result<StartStep> {
        let hold = self.holder.hold_live(&lock, &install)?;
        let is_held_back = !is_refresh(&lock.store, &install, &self.wanted);
        if is_held_back {
            lock.edit(|record| record.held_back = Some(HeldBack::InUse))?;
            self.holder.give_notice(&lock.store, &install);
        }
        Ok(StartStep::Join { install, hold, is_held_back })
    }

    /// Begins to move the data to the wanted install. If the copy fails, the host stays on the live
    /// one.
    fn change(&self, lock: StoreLock, overlaps: Option<Install>) -> io::Result<StartStep> {
        let store = lock.store.clone();
        if !store.is_spare(&self.wanted) {
            return Ok(StartStep::Reinstall);
        }
        store.set_aside_stranded_parcel()?;
        if let Some(legacy) = &store.legacy
            && store.is_new()?
        {
            legacy.hand_over(&store.waiting(), &store.set_aside(), &self.wanted)?;
            // The home folder is taken over now too, so that the move keeps a copy of it to go back
            // to.
            legacy.hand_over_home(&store.home())?;
        }
        let has_nothing_to_lose = store.is_new()? && !store.has_data()?;
        match PendingMove::begin(lock, &self.wanted, overlaps) {
            Ok(change) => {
                let hold = self.holder.hold_live(change.lock(), &self.wanted)?;
                // With no data to lose, the move is committed at once, so that other hosts need not
                // wait for a first start.
                if has_nothing_to_lose {
                    return change.commit().map(|_| StartStep::Run(hold, None));
                }
                Ok(StartStep::Run(hold, Some(Box::new(change))))
            }
            Err((mut lock, error)) => {
                let Some(live) = store.live()? else { return Err(error) };
                let why = HeldBack::Failed(error.to_string());
                let _ = lock.edit(|record| record.held_back = Some(why));
                let hold = self.holder.hold_live(&lock, &live)?;
                Ok(StartStep::Stay(live, hold, error))
            }
        }
    }
}

impl Current {
    fn of(store: &Store, holder: &Holder) -> io::Result<Option<Self>> {
        let mut usages = Usage::all(store);
        let legacy = if store.is_new()? { store.legacy.as_ref() } else { None };
        let of_older_host = legacy.and_then(Legacy::install_in_use);
        let is_used = |install: &Install| usages.iter().any(|it| it.install == install.name());
        let joined = || legacy?.installs().into_iter().rfind(is_used);
        let has_older_host = of_older_host.is_some();
        let Some(install) = store.live()?.or(of_older_host).or_else(joined) else {
            return Ok(None);
        };
        usages.retain(|usage| usage.install == install.name());
        let (own, others): (Vec<_>, _) = usages.into_iter().partition(|it| it.holder == *holder);
        Ok(Some(Self { install, is_own: !own.is_empty(), others, has_older_host }))
    }

    fn is_in_use(&self) -> bool {
        self.is_own || self.has_older_host || !self.others.is_empty()
    }
}

impl Holder {
    fn hold_live(&self, lock: &StoreLock, install: &Install) -> io::Result<Arc<Hold>> {
        install.note_start();
        let store = lock.store.clone();
        let tidy_up = move || in_background(move || tidy(&store));
        self.hold(&lock.store, install, tidy_up).map(Arc::new)
    }

    /// Takes a hold for one more process from `install`. Returns `None` if the data is no longer
    /// there.
    pub fn hold_again(
        &self,
        mut lock: StoreLock,
        install: &Install,
    ) -> io::Result<Option<Arc<Hold>>> {
        recover(&mut lock)?;
        let is_current = Current::of(&lock.store, self)?.is_some_and(|it| it.install == *install);
        if is_current { self.hold_live(&lock, install).map(Some) } else { Ok(None) }
    }

    /// Takes a hold on an install of version 0.1.0 with this prefix, for when no new one can be
    /// made. Returns `None` if no such install has all the data.
    pub fn hold_legacy(
        &self,
        lock: StoreLock,
        prefix: &str,
    ) -> io::Result<Option<(Install, Arc<Hold>)>> {
        let store = &lock.store;
        let install = match (Current::of(store, self)?, &store.legacy) {
            _ if !store.is_new()? => None,
            (Some(current), _) => Some(current.install),
            (None, Some(legacy)) => legacy.install_with_all_data()?,
            (None, None) => None,
        };
        let Some(install) = install.filter(|it| it.prefix() == prefix) else { return Ok(None) };
        self.hold_live(&lock, &install).map(|hold| Some((install, hold)))
    }
}

/// Tells the other hosts that this one runs `install` but wants another version, and returns
/// whether all of them would now let the data move.
pub(in crate::install) fn may_move(store: &Store, holder: &Holder, install: &Install) -> bool {
    holder.give_notice(store, install);
    match Current::of(store, holder) {
        Ok(Some(current)) if current.install == *install => {
            !current.has_older_host && current.others.iter().all(|usage| usage.is_leaving)
        }
        Ok(_) => true,
        Err(_) => false,
    }
}

/// Tells whether `wanted` is only a later install of the same request, for which no host is
/// restarted.
fn is_refresh(store: &Store, current: &Install, wanted: &Install) -> bool {
    current.prefix() == wanted.prefix() && current.root.starts_with(&store.folder)
}

fn keeps_data_in(install: &Install) -> io::Result<bool> {
    Ok(!install.changes()?.data(&install.root).is_empty())
}
