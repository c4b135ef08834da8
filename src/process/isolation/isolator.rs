//! Keeps the isolation of one host's processes up to date as the protected files change.
//!
//! On Linux a rule is a mount on a file, and it is lost when an editor replaces that file. So the
//! isolator watches the files, and applies the rules again after each change. Calls to a toolkit
//! wait until that is done.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::Child;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::rules::Rules;
use super::survey::{Changes, InUse, SHARED_SETTINGS, Survey};
use super::{Own, Start, system};
use crate::harness::Location;
use crate::process::sandbox::Grant;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;

/// How long after a change the files are surveyed a second time. git writes its index after the
/// files of a checkout, so the first survey may be wrong about which are tracked.
const GIT_DELAY: Duration = Duration::from_secs(1);

pub struct Isolator {
    dirs: Dirs,
    /// This is created for the first isolated process, since most commands start none.
    watch: OnceLock<system::Watch>,
    /// True while `state` may lag behind changes that have already been taken from `watch`.
    is_behind: AtomicBool,
    state: Mutex<State>,
    /// The paths that the last survey found to hide. They have a lock of their own, so that
    /// explaining an error does not wait for a repair of the mounts.
    hidden_paths: Mutex<Arc<[String]>>,
    /// Tells [`follow`] that there were changes. It would miss those that a call has taken from
    /// `watch` first.
    changed: Arc<Notify>,
}

#[derive(Default)]
struct State {
    in_use: InUse,
    /// The last survey, or `None` once that is known to be out of date.
    survey: Option<Survey>,
    /// The changes that some process's isolation does not reflect yet.
    unhandled: Changes,
    /// The isolated processes.
    members: Vec<Weak<IsolatedProcess>>,
    /// The task that runs [`follow`]. It starts with the first process.
    follower: Option<AbortOnDropHandle<()>>,
}

struct IsolatedProcess {
    own: Arc<Own>,
    grants: Option<Vec<Grant>>,
    isolated: system::Isolated,
    /// Whether the files have changed since the process's rules were last applied.
    is_outdated: AtomicBool,
}

/// A process's isolation is kept up to date for as long as this is held.
pub struct Member(Arc<IsolatedProcess>);

impl Member {
    /// Waits until the process can no longer work in its isolation, and returns the cause.
    pub async fn broken(&self) -> &'static str {
        self.0.isolated.broken().await
    }
}

impl Isolator {
    pub fn new(dirs: &Dirs) -> Arc<Self> {
        Arc::new(Self {
            dirs: dirs.clone(),
            watch: OnceLock::new(),
            is_behind: AtomicBool::new(false),
            state: Mutex::default(),
            hidden_paths: Mutex::default(),
            changed: Arc::default(),
        })
    }

    /// Notes which harnesses and private files a new plan has, and applies that to the running
    /// processes. It blocks.
    pub fn follow_plan(&self, harnesses: Vec<Location>, private_files: Vec<PathBuf>) {
        let mut state = self.state.lock();
        let in_use = InUse { harnesses, private_files };
        if state.in_use != in_use {
            state.in_use = in_use;
            state.unhandled = Changes::Anything;
            state.survey = None;
            if !state.members.is_empty() {
                let _ = self.catch_up(&mut state, None);
            }
        }
    }

    pub(super) fn is_up_to_date(&self) -> bool {
        // The order of these tests matters. `catch_up` sets the flag before it takes the changes,
        // so one of the two always shows them.
        !self.watch.get().is_some_and(|watch| watch.has_changes()) && !self.is_behind.load(SeqCst)
    }

    /// Brings the processes up to date, and fails if a secret may be exposed to those of `own`.
    ///
    /// If only shared settings have been edited and none of them holds a secret, a failure to catch
    /// up stops no call. The guard protects those files meanwhile.
    pub(super) async fn catch_up_for(self: Arc<Self>, own: Arc<Own>) -> io::Result<()> {
        unblock(move || {
            let mut state = self.state.lock();
            let Err(error) = self.catch_up(&mut state, Some(&own)) else { return Ok(()) };
            let is_shared = |path: &String| SHARED_SETTINGS.iter().any(|name| path.ends_with(name));
            let hides_settings = self.names_in_errors().iter().any(is_shared);
            if state.unhandled == Changes::SharedSettings && !hides_settings {
                Ok(())
            } else {
                Err(error)
            }
        })
        .await
    }

    /// The paths that the last survey found to hide, as an error would name them.
    pub(super) fn names_in_errors(&self) -> Arc<[String]> {
        self.hidden_paths.lock().clone()
    }

    /// Spawns a process under the current rules. The lock is held until the process is a member, so
    /// no change of the files can miss it.
    pub(super) fn admit<T>(
        self: &Arc<Self>,
        own: &Arc<Own>,
        start: &Start,
        reports: &system::Reports,
        finish: impl FnOnce(tokio::process::Command) -> io::Result<(Child, T)>,
    ) -> io::Result<((Child, T), Member)> {
        let mut state = self.state.lock();
        self.catch_up(&mut state, Some(own))?;
        let grants = start.grants.map(<[Grant]>::to_vec);
        let rules = Rules::new(self.survey(&mut state)?, own, grants.as_deref());
        let (child, more, isolated) = system::spawn(start, &rules, reports, finish)?;

        let is_outdated = AtomicBool::new(false);
        let process = Arc::new(IsolatedProcess { own: own.clone(), grants, isolated, is_outdated });
        state.members.push(Arc::downgrade(&process));
        if state.follower.is_none() {
            let following =
                follow(Arc::downgrade(self), self.watch().events(), self.changed.clone());
            state.follower = Some(AbortOnDropHandle::new(tokio::spawn(following)));
        }
        Ok(((child, more), Member(process)))
    }

    /// Brings every process up to date. A failure to apply the rules is returned only if it
    /// concerns a process of `asker`, so that one toolkit's trouble does not fail the calls of
    /// another.
    fn catch_up(&self, state: &mut State, asker: Option<&Arc<Own>>) -> io::Result<()> {
        self.is_behind.store(true, SeqCst);
        if let Some(harness) = asker.and_then(|own| own.harness.as_ref())
            && !state.in_use.harnesses.contains(harness)
        {
            state.in_use.harnesses.push(harness.clone());
            state.survey = None;
        }
        let changes = self.watch().take_changes();
        state.unhandled = state.unhandled.max(changes);
        if changes != Changes::None {
            self.changed.notify_one();
            state.survey = None;
        }
        state.members.retain(|member| member.strong_count() > 0);
        let members: Vec<_> = state.members.iter().filter_map(Weak::upgrade).collect();
        if state.survey.is_none() {
            for member in &members {
                member.is_outdated.store(true, SeqCst);
            }
        }

        let survey = self.survey(state)?;
        let mut outcome = Ok(());
        let mut is_behind = false;
        for member in members.iter().filter(|member| member.is_outdated.load(SeqCst)) {
            let is_asker = asker.is_some_and(|own| Arc::ptr_eq(own, &member.own));
            // When the files cannot be watched, this runs before every call. Each call then repairs
            // only its own toolkit, to keep it quick.
            if self.watch().is_blind() && !is_asker {
                is_behind = true;
                continue;
            }
            let rules = Rules::new(survey, &member.own, member.grants.as_deref());
            match member.isolated.apply_again(&rules) {
                Ok(()) => member.is_outdated.store(false, SeqCst),
                Err(error) => {
                    is_behind = true;
                    if is_asker {
                        outcome = Err(error);
                    }
                }
            }
        }
        if !is_behind {
            state.unhandled = Changes::None;
        }
        self.is_behind.store(is_behind, SeqCst);
        outcome
    }

    fn survey<'a>(&self, state: &'a mut State) -> io::Result<&'a Survey> {
        let survey = match state.survey.take() {
            Some(survey) => survey,
            None => {
                let survey = Survey::take(&self.dirs, &state.in_use, &mut self.watch())?;
                *self.hidden_paths.lock() =
                    survey.hidden_paths().map(|path| path.display().to_string()).collect();
                survey
            }
        };
        Ok(state.survey.insert(survey))
    }

    /// Surveys the files again although none was seen to change, and catches up if the result
    /// differs. Returns whether every process is up to date.
    fn look_again(&self) -> bool {
        let mut state = self.state.lock();
        let new = Survey::take(&self.dirs, &state.in_use, &mut self.watch());
        if new.is_ok_and(|new| state.survey.as_ref() != Some(&new)) {
            state.survey = None;
            let _ = self.catch_up(&mut state, None);
        }
        state.members.iter().all(|member| member.strong_count() == 0)
            || !self.is_behind.load(SeqCst)
    }

    fn watch(&self) -> &system::Watch {
        self.watch.get_or_init(system::Watch::default)
    }
}

/// Catches up after each change. Without this, a new secret would stay visible to a process until
/// its next call.
async fn follow(isolator: Weak<Isolator>, mut events: system::Events, changed: Arc<Notify>) {
    let mut look_again_at = None;
    loop {
        let is_time = tokio::select! {
            () = events.next() => false,
            () = changed.notified() => {
                look_again_at = Some(Instant::now() + GIT_DELAY);
                continue;
            }
            () = sleep_until(look_again_at.unwrap_or_else(Instant::now)), if look_again_at.is_some() => true,
        };
        let Some(isolator) = isolator.upgrade() else { return };
        if is_time {
            let is_done = unblock(move || isolator.look_again()).await;
            look_again_at = if is_done { None } else { Some(Instant::now() + GIT_DELAY) };
        } else if !isolator.is_up_to_date() {
            let _ = unblock(move || isolator.catch_up(&mut isolator.state.lock(), None)).await;
        }
    }
}
