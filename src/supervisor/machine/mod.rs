//! A toolkit's life as a pure state machine.
//!
//! [`Machine::step`] takes an event and the time, and returns the effects for the actor to carry
//! out. The machine does no I/O and reads no clock, so tests can put it through any sequence of
//! events. It says when it next needs the time with [`Machine::timer`].

mod event;
mod instance;
mod pacing;
#[cfg(test)]
mod tests;

use std::mem::take;
use std::time::{Duration, SystemTime};

pub use event::{
    Effect, Event, FolderSwap, InstanceId, InstanceKey, OwnerId, PlanUpdate, ReloadTrigger,
    StartPolicy, SyncOutcome, TooLoose, WaiterId,
};
use indexmap::IndexSet;
use instance::{InstanceState, Phase, StartPurpose};
use pacing::Pacing;
use tokio::time::Instant;

use super::failure::{FailureKind, Retry, ToolkitFailure};
use super::report::State;
use crate::harness::Waiting;
use InstanceKey::Main;

/// Cached lists of this age are refreshed in the background.
const LIST_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// An instance that ran this long before it crashed starts a new streak of failures.
const STABLE_RUN: Duration = Duration::from_secs(10);
/// If a subscribed instance ends sooner than this after its start, it is not started again unasked,
/// since that would be a busy loop.
const SHORTEST_RUN: Duration = Duration::from_secs(1);

/// The state of one toolkit. `V` is a handle on an installed version, which the machine only passes
/// on.
pub struct Machine<V> {
    plan: PlanState,
    /// Every instance that has not exited. For each key, at most one is coming up and at most one
    /// is ready. They are kept even after `Removed`, so that an exclusive toolkit that comes back
    /// waits for its old processes.
    instances: Vec<InstanceState<V>>,
    /// The version that was ready when an update began. If the update fails and that version has
    /// been stopped meanwhile, it is started again.
    fallback: Option<(V, StartPolicy)>,
    /// The syncs that wait for the main instance, each with the outcome to report if it comes up.
    syncs: Vec<(WaiterId, SyncOutcome)>,
    /// The id of the newest instance.
    last_id: InstanceId,
    /// The effects of the step that is under way. This is empty between steps.
    effects: Vec<Effect<V>>,
}

/// What is known of a toolkit since it entered the plan. All of it is forgotten when it leaves.
#[derive(Default)]
struct PlanState {
    /// The policy of the last spec that could be read, or `None` if there has been none.
    policy: Option<StartPolicy>,
    /// Why the newest spec cannot be used: it could not be read, or it waits for trust.
    unreadable: Option<ToolkitFailure>,
    /// Why the main instance's last start or run failed, and when it is tried again. A start that
    /// succeeds clears it, unless that is of the fallback.
    failure: Option<ToolkitFailure>,
    /// How many times in a row the main instance has failed. The pause before a retry grows with
    /// it.
    streak: u32,
    /// A digest of the source that was last tried, or that the cached lists came from. Another
    /// digest in a plan means that the source has been edited.
    source: Option<String>,
    /// When the stored login had last been written at the last failure. Another time in a plan
    /// means that someone has logged in since.
    login: Option<SystemTime>,
    /// When the lists will be a day old. A toolkit that is not running then is started to refresh
    /// them.
    refresh_at: Option<Instant>,
    /// Puts off the reloads of a toolkit that changes its own source.
    pacing: Pacing,
    /// Whether any instance has been begun. An eager toolkit, or one with no lists, is started by a
    /// plan only the first time.
    was_tried: bool,
    /// Whether a plan has been applied. Until then no timer starts the toolkit, and only a call
    /// does.
    is_applied: bool,
}

impl<V: Clone> Machine<V> {
    pub fn new() -> Self {
        Self {
            plan: PlanState::default(),
            instances: Vec::new(),
            fallback: None,
            syncs: Vec::new(),
            last_id: 0,
            effects: Vec::new(),
        }
    }

    pub fn step(&mut self, event: Event<V>, now: Instant) -> Vec<Effect<V>> {
        match event {
            Event::Added { policy, cached } => {
                let (source, age) = cached.unzip();
                self.plan = PlanState {
                    policy: policy.as_ref().ok().copied(),
                    unreadable: policy.err(),
                    source,
                    refresh_at: age.map(|age| now + LIST_LIFE.saturating_sub(age)),
                    ..PlanState::default()
                };
            }
            Event::PlanApplied(update, sync) => self.apply(update, sync, now),
            Event::Removed => {
                self.plan = PlanState::default();
                self.fallback = None;
                self.stop_all(|_| true);
                self.effects.extend(self.syncs.drain(..).map(|(sync, _)| Effect::Dismiss(sync)));
            }
            Event::LeaseRequested(key, waiter) => self.request_lease(key, waiter),
            Event::ClientIntroduced => {
                let has_old_identity = |instance: &InstanceState<V>| {
                    instance.key == Main
                        && !matches!(instance.phase, Phase::Installing { .. } | Phase::Stopping)
                };
                if self.instances.iter().any(has_old_identity) {
                    self.replace_main(StartPurpose::Serve);
                }
            }
            Event::CacheOutdated => self.plan.refresh_at = Some(now),
            Event::OwnerLeft(id) => self.stop_all(|it| it.id == id),
            Event::SourceRead(id, source) => {
                if self.coming_up(Main).is_some_and(|instance| instance.id == id) {
                    self.plan.source = Some(source);
                }
            }
            Event::InstallBegan(id) => {
                if let Some(instance) = self.find(id, InstanceState::is_coming_up) {
                    instance.phase = Phase::Installing { has_work: true };
                }
            }
            Event::Installed { id, keeps_data } => {
                if let Some(instance) = self.find(id, InstanceState::is_coming_up) {
                    let kill_at = now.checked_add(instance.policy.drain_limit);
                    let takes_over_data = keeps_data && instance.key == Main;
                    instance.phase = Phase::AwaitingExit { kill_at, takes_over_data };
                }
            }
            Event::NoLongerHeldBack(id) => {
                let is_serving = self.find(id, InstanceState::is_ready).is_some();
                if is_serving && !self.has_failed() && self.coming_up(Main).is_none() {
                    self.replace_main(StartPurpose::Serve);
                }
            }
            Event::StartSucceeded { id, version, subscribed, has_stdio_client } => {
                self.start_succeeded(id, version, subscribed, has_stdio_client, now);
            }
            Event::StartFailed { id, failure, login } => self.start_failed(id, failure, login, now),
            Event::HealingFound { id, failure } => self.install_again(id, Some(failure)),
            Event::StartOutdated(id) => self.install_again(id, None),
            Event::WentIdle(id) => {
                // A new start would be of the new version, so the old one stays while an update is
                // pending or has failed.
                if self.error().is_none() && self.coming_up(Main).is_none() {
                    self.stop_all(|it| it.id == id);
                }
            }
            Event::Disconnected { id, failure, is_subscribed } => {
                self.disconnected(id, failure, is_subscribed, now);
            }
            Event::Exited(id) => {
                self.stop_all(|it| it.id == id);
                self.instances.retain(|it| it.id != id);
            }
            Event::TimerFired => {
                if let Some((_, purpose)) = self.next_start().filter(|(at, _)| *at <= now) {
                    self.replace_main(purpose);
                }
            }
        }
        for index in 0..self.instances.len() {
            self.start_when_unblocked(index, now);
        }
        take(&mut self.effects)
    }

    /// Returns when the actor must next send [`Event::TimerFired`].
    pub fn timer(&self) -> Option<Instant> {
        let kills = self.instances.iter().filter_map(|instance| match instance.phase {
            Phase::AwaitingExit { kill_at, .. } => kill_at,
            _ => None,
        });
        kills.chain(self.next_start().map(|(at, _)| at)).min()
    }

    /// Returns the state that `status` shows.
    pub fn state(&self) -> State {
        if self.instances.iter().any(InstanceState::is_ready) {
            return State::Ready;
        }
        if self.is_starting() {
            return match self.coming_up(Main).map(|main| &main.phase) {
                Some(Phase::Installing { has_work: true }) => State::Installing,
                _ => State::Starting,
            };
        }
        match self.error().map(|failure| failure.kind) {
            Some(FailureKind::Untrusted) => State::Untrusted,
            Some(_) => State::Failed,
            None => State::Idle,
        }
    }

    pub fn error(&self) -> Option<&ToolkitFailure> {
        self.plan.unreadable.as_ref().or(self.plan.failure.as_ref())
    }

    /// Tells whether the last start or run of the main instance failed, so that an edit is worth
    /// another try.
    pub fn has_failed(&self) -> bool {
        self.plan.failure.is_some()
    }

    /// Returns the change that waits for `kitbag trust`, if there is one. Meanwhile what runs goes
    /// on, and nothing starts.
    pub fn waiting(&self) -> Option<&Waiting> {
        self.plan.unreadable.as_ref()?.waiting.as_deref()
    }

    /// Tells whether a main instance is coming up. An unasked retry does not count, so that a
    /// failing toolkit is shown as failed between its tries and during them.
    pub fn is_starting(&self) -> bool {
        self.coming_up(Main).is_some_and(|it| it.purpose != StartPurpose::Retry)
    }

    /// Tells whether a reload has been put off, because the source changes whenever the toolkit
    /// starts.
    pub fn has_postponed_reload(&self) -> bool {
        self.plan.pacing.postponed.is_some()
    }

    pub fn is_coming_up(&self, id: InstanceId) -> bool {
        self.instances.iter().any(|it| it.id == id && it.is_coming_up())
    }

    /// Returns the version to go back to if the update under way fails.
    pub fn fallback(&self) -> Option<&V> {
        self.fallback.as_ref().map(|(version, _)| version)
    }

    /// Decides whether a new plan restarts the toolkit, and answers `sync` at once if it does not.
    fn apply(&mut self, update: PlanUpdate, sync: Option<WaiterId>, now: Instant) {
        let PlanUpdate {
            policy,
            trigger,
            spec_changed,
            too_loose,
            folder_swap,
            has_lists,
            source,
            login,
        } = update;
        let was_waiting = self.waiting().is_some();
        let has_new_script = self.waiting().is_some_and(|waiting| waiting.has_changed_script);
        self.plan.is_applied = true;
        self.plan.unreadable = policy.as_ref().err().cloned();
        let policy = match policy {
            Ok(policy) => *self.plan.policy.insert(policy),
            Err(failure) => {
                // A tighter sandbox holds even while the rest of a change waits.
                self.stop_all(|it| too_loose.instances.contains(&it.id));
                if too_loose.fallback {
                    self.fallback = None;
                }
                return self.answer_sync(sync, SyncOutcome::Failed(failure));
            }
        };
        self.withdraw(&too_loose);

        let edit = source.filter(|new| self.plan.source.as_ref().is_some_and(|old| old != new));
        let is_newly_trusted =
            was_waiting && (edit.is_some() || has_new_script || self.has_failed());
        let needs_new_folder = match folder_swap {
            Some(FolderSwap::SameSource) => true,
            // Source that has failed is tried again after an edit, and not with every plan.
            Some(FolderSwap::OtherSource) => !self.has_failed() && !self.is_starting(),
            None => false,
        };
        let is_called_for = spec_changed
            || needs_new_folder
            || is_newly_trusted
            || self.calls_for_start(&trigger, edit.as_deref(), login, now);
        let was_tried = self.plan.was_tried;
        let failure = self.plan.failure.clone();
        let success = match trigger {
            _ if !has_lists && failure.is_none() => SyncOutcome::Added,
            ReloadTrigger::Check if !spec_changed && edit.is_none() => SyncOutcome::Unchanged,
            _ => SyncOutcome::Reloaded,
        };

        // A new spec starts at once. So does an untried toolkit that is eager or has no lists.
        let must_run = spec_changed || !was_tried && (!has_lists || policy.eager);
        if must_run || is_called_for {
            let only_to_list = trigger == ReloadTrigger::Outdated && !was_tried && !must_run;
            self.plan.streak = 0;
            self.plan.failure = None;
            self.replace_main(if only_to_list {
                StartPurpose::Refresh
            } else {
                StartPurpose::Serve
            });
            if folder_swap == Some(FolderSwap::SameSource) {
                // Whatever these would write is lost, so calls wait for the new process.
                self.stop_all(InstanceState::is_ready);
            }
        } else if !self.is_starting() {
            return self
                .answer_sync(sync, failure.map_or(SyncOutcome::Unchanged, SyncOutcome::Failed));
        }
        self.syncs.extend(sync.map(|sync| (sync, success)));
    }

    /// Takes the instances that lack the new sandbox out of service, whether or not their successor
    /// will start. An owner's instance that is still coming up is begun again with the new spec.
    fn withdraw(&mut self, too_loose: &TooLoose) {
        if too_loose.fallback {
            self.fallback = None;
        }
        let is_too_loose = |instance: &InstanceState<V>| too_loose.instances.contains(&instance.id);
        self.stop_all(|it| it.is_ready() && is_too_loose(it));
        // A main instance that is coming up is superseded in any case, since the spec has changed.
        let starting = self
            .instances
            .iter()
            .filter(|instance| instance.is_coming_up() && is_too_loose(instance));
        let keys: Vec<_> =
            starting.map(|instance| instance.key).filter(|key| *key != Main).collect();
        for key in keys {
            self.install(key, StartPurpose::Serve, None, Vec::new());
        }
    }

    /// Tells whether a toolkit whose spec is unchanged has to start anew. `edit` is its source's
    /// new digest, if that has changed.
    fn calls_for_start(
        &mut self,
        trigger: &ReloadTrigger,
        edit: Option<&str>,
        login: Option<SystemTime>,
        now: Instant,
    ) -> bool {
        let has_failed = self.has_failed();
        let underway = self.is_starting();
        let at_rest = !underway && self.main_version().is_none();
        let is_stale = at_rest && self.plan.refresh_at.is_some_and(|at| at <= now);
        let logged_in =
            self.plan.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Login)
                && login != self.plan.login;
        let is_coming_up = self.coming_up(Main).is_some();
        let mut edit_is_due =
            || edit.is_some_and(|source| self.plan.pacing.allows(source, is_coming_up, now));
        match trigger {
            ReloadTrigger::Nothing | ReloadTrigger::FileEvent => {
                logged_in || has_failed && edit_is_due()
            }
            ReloadTrigger::Outdated => logged_in || is_stale || edit_is_due(),
            ReloadTrigger::Sync | ReloadTrigger::SyncOnly(_) => {
                edit.is_some() || has_failed && !underway
            }
            ReloadTrigger::Check => edit.is_some() || at_rest,
            ReloadTrigger::Force(_) => true,
        }
    }

    /// Lets a call wait for the instance under `key`, which is begun if need be. The call is
    /// refused at once if a start is known to be of no use. Any other instance runs the main one's
    /// version, if that is ready.
    fn request_lease(&mut self, key: InstanceKey, waiter: WaiterId) {
        let main = if key == Main { None } else { self.main_version() };
        let purpose = self.coming_up(key).map(|it| it.purpose);
        let refuses = self.plan.policy.is_none()
            || self.plan.failure.as_ref().is_some_and(ToolkitFailure::refuses_calls);
        let must_wait = self.waiting().is_some() && purpose.is_none();
        if must_wait || (refuses && main.is_none() && purpose != Some(StartPurpose::Fallback)) {
            let answer = match self.error() {
                Some(failure) => Effect::AnswerLease(waiter, Err(failure.clone())),
                None => Effect::Dismiss(waiter),
            };
            return self.effects.push(answer);
        }
        match self
            .instances
            .iter_mut()
            .find(|instance| instance.key == key && instance.is_coming_up())
        {
            Some(instance) => instance.waiters.push(waiter),
            None => self.install(key, StartPurpose::Serve, main, vec![waiter]),
        }
    }

    /// Lets a new instance take over. The instances that it replaces finish their calls and stop. A
    /// new main instance replaces all the others, since they run the old version.
    fn start_succeeded(
        &mut self,
        id: InstanceId,
        version: V,
        subscribed: Vec<InstanceKey>,
        has_stdio_client: bool,
        now: Instant,
    ) {
        let Some(instance) = self.find(id, InstanceState::is_coming_up) else { return };
        instance.phase = Phase::Ready { version: version.clone(), since: now };
        let key = instance.key;
        let policy = instance.policy;
        let purpose = instance.purpose;
        let waiters = take(&mut instance.waiters);
        let serves_nobody = purpose == StartPurpose::Refresh
            || key == Main && policy.per_client && !has_stdio_client;
        let is_kept = !waiters.is_empty() || !serves_nobody;
        self.answer_leases(waiters, Ok(id));
        self.stop_all(|instance| {
            instance.is_ready()
                && (key == Main || instance.key == key)
                && !(instance.id == id && is_kept)
        });
        if key != Main {
            return;
        }

        self.plan.pacing.start_ended = Some(now);
        if purpose != StartPurpose::Fallback {
            self.plan.failure = None;
        }
        self.plan.refresh_at = Some(now + LIST_LIFE);
        self.fallback = None;
        let starting = self
            .instances
            .iter()
            .filter(|instance| instance.is_coming_up())
            .map(|instance| instance.key);
        let others: IndexSet<_> = starting.chain(subscribed).filter(|key| *key != Main).collect();
        for other in others {
            self.install(other, StartPurpose::Serve, Some((version.clone(), policy)), Vec::new());
        }
        self.answer_syncs();
    }

    /// Answers the waiters with the failure. For the main instance it also schedules a retry, or
    /// starts the fallback, whose instance then takes over the waiters.
    fn start_failed(
        &mut self,
        id: InstanceId,
        failure: ToolkitFailure,
        login: Option<SystemTime>,
        now: Instant,
    ) {
        let Some(instance) = self.find(id, InstanceState::is_coming_up) else { return };
        instance.phase = Phase::Stopping;
        // The user knows nothing of the dependencies that healing tried, so their errors would mislead.
        let mut failure = instance.healing.take().unwrap_or(failure);
        let key = instance.key;
        let purpose = instance.purpose;
        let waiters = take(&mut instance.waiters);
        if key != Main {
            return self.answer_leases(waiters, Err(failure));
        }

        self.plan.pacing.start_ended = Some(now);
        let has_stand_in = self.main_version().is_some();
        if has_stand_in || purpose == StartPurpose::Fallback {
            self.fallback = None;
        }
        if (has_stand_in || self.fallback.is_some())
            && ![FailureKind::Login, FailureKind::Untrusted].contains(&failure.kind)
        {
            failure.kind = FailureKind::Permanent;
        }
        self.plan.streak += 1;
        self.plan.login = login;
        // If the old version fails too, the update's failure is kept, since that is what needs
        // mending.
        if purpose != StartPurpose::Fallback {
            self.plan.failure = None;
        }
        let failure = failure.with_retry(self.plan.streak, now);
        let failure = self.plan.failure.get_or_insert(failure).clone();
        if purpose != StartPurpose::Retry {
            self.effects.push(Effect::LogFailure(failure.clone()));
        }
        if self.fallback.is_some() {
            return self.install(Main, StartPurpose::Fallback, self.fallback.clone(), waiters);
        }
        self.answer_leases(waiters, Err(failure));
        self.answer_syncs();
    }

    /// Handles the end of a ready instance. The main one counts as failed, and is retried. Any
    /// other is started again at once only if it has subscribers.
    fn disconnected(
        &mut self,
        id: InstanceId,
        failure: ToolkitFailure,
        is_subscribed: bool,
        now: Instant,
    ) {
        let Some(&mut InstanceState { key, policy, phase: Phase::Ready { since, .. }, .. }) =
            self.find(id, InstanceState::is_ready)
        else {
            return;
        };
        self.stop_all(|it| it.id == id);
        if key == Main && !policy.exclusive {
            self.fallback = None;
        }
        if self.coming_up(key).is_some() {
            return;
        }
        if key == Main {
            self.plan.streak = if now - since > STABLE_RUN { 1 } else { self.plan.streak + 1 };
            self.plan.failure = Some(failure.with_retry(self.plan.streak, now));
        } else if is_subscribed && now - since > SHORTEST_RUN {
            self.install(key, StartPurpose::Serve, None, Vec::new());
        }
    }

    /// Starts the instance at `index` if it is installed and nothing blocks it. Otherwise this
    /// drains the instances that block it, and kills them once they are overdue. No other place
    /// emits `Start`.
    fn start_when_unblocked(&mut self, index: usize, now: Instant) {
        let next = &self.instances[index];
        let Phase::AwaitingExit { kill_at, takes_over_data } = next.phase else { return };
        let id = next.id;
        let is_overdue = kill_at.is_some_and(|at| at <= now);
        let blockers: Vec<_> =
            self.instances.iter().filter(|it| it.blocks(next)).map(|it| it.id).collect();
        let is_serving_main = |instance: &InstanceState<V>| {
            instance.key == Main
                && blockers.contains(&instance.id)
                && !matches!(instance.phase, Phase::Stopping)
        };

        if blockers.is_empty() {
            self.instances[index].phase = Phase::Starting;
            self.effects.push(Effect::Start(id));
        } else if next.key != Main
            && let Some(main) = self.instances.iter().position(is_serving_main)
        {
            // The main instance cannot have another beside it, so it takes these calls itself.
            let waiters = take(&mut self.instances[index].waiters);
            self.stop_all(|it| it.id == id);
            match &mut self.instances[main] {
                main if main.is_coming_up() => main.waiters.extend(waiters),
                &mut InstanceState { id, .. } => self.answer_leases(waiters, Ok(id)),
            }
        } else if is_overdue {
            self.instances[index].phase = Phase::AwaitingExit { kill_at: None, takes_over_data };
            self.stop_all(|it| blockers.contains(&it.id));
            self.effects.extend(blockers.into_iter().map(Effect::Kill));
        } else {
            self.stop_all(|it| it.is_ready() && blockers.contains(&it.id));
        }
    }

    /// Returns when the main instance will next be started unasked, and why.
    fn next_start(&self) -> Option<(Instant, StartPurpose)> {
        if self.waiting().is_some() {
            return None;
        }
        let scheduled = match self.plan.failure.as_ref().map(|failure| failure.retry) {
            _ if !self.plan.is_applied || self.coming_up(Main).is_some() => None,
            Some(Retry::At(at)) => Some((at, StartPurpose::Retry)),
            None if self.state() != State::Ready => {
                self.plan.refresh_at.map(|at| (at, StartPurpose::Refresh))
            }
            _ => None,
        };
        let purpose = if self.has_failed() { StartPurpose::Retry } else { StartPurpose::Serve };
        let postponed = self.plan.pacing.postponed.as_ref().map(|(at, _)| (*at, purpose));
        scheduled.into_iter().chain(postponed).min_by_key(|(at, _)| *at)
    }

    /// Begins a new main instance, and remembers the ready one as the version to go back to.
    fn replace_main(&mut self, purpose: StartPurpose) {
        self.fallback = self.main_version().or(self.fallback.take());
        self.plan.pacing.postponed = None;
        self.install(Main, purpose, None, Vec::new());
    }

    /// Begins an instance, of the current spec unless a `known` version is given. It takes the
    /// place, and the waiters, of any that is coming up under its key.
    fn install(
        &mut self,
        key: InstanceKey,
        purpose: StartPurpose,
        known: Option<(V, StartPolicy)>,
        mut waiters: Vec<WaiterId>,
    ) {
        let (version, policy) = known.unzip();
        let Some(policy) = policy.or(self.plan.policy) else { return };
        let is_superseded =
            |instance: &InstanceState<V>| instance.key == key && instance.is_coming_up();
        for superseded in self.instances.iter_mut().filter(|instance| is_superseded(instance)) {
            waiters.append(&mut superseded.waiters);
        }
        self.stop_all(is_superseded);
        if key == Main && version.is_none() {
            self.plan.source = None;
        }
        self.plan.was_tried = true;
        self.last_id += 1;
        let id = self.last_id;
        let phase = Phase::Installing { has_work: false };
        self.instances.push(InstanceState {
            id,
            key,
            policy,
            purpose,
            phase,
            waiters,
            healing: None,
        });
        self.effects.push(Effect::Install { id, key, version });
    }

    /// Puts a new instance in the place of one whose attempt has ended. The toolkit has not failed
    /// yet, so calls and syncs go on waiting, and no retry is counted.
    fn install_again(&mut self, previous: InstanceId, failure: Option<ToolkitFailure>) {
        let id = self.last_id + 1;
        let Some(old) = self.find(previous, InstanceState::is_coming_up) else { return };
        old.phase = Phase::Stopping;
        let new = InstanceState {
            id,
            key: old.key,
            policy: old.policy,
            purpose: old.purpose,
            phase: Phase::Installing { has_work: false },
            waiters: take(&mut old.waiters),
            healing: old.healing.take().or(failure),
        };
        self.last_id = id;
        self.effects.push(Effect::InstallAgain { id, key: new.key, previous });
        self.instances.push(new);
    }

    /// Drains the chosen instances that are ready, and kills those that are coming up.
    fn stop_all(&mut self, is_chosen: impl Fn(&InstanceState<V>) -> bool) {
        for instance in self.instances.iter_mut().filter(|instance| is_chosen(instance)) {
            match std::mem::replace(&mut instance.phase, Phase::Stopping) {
                Phase::Stopping => {}
                Phase::Ready { .. } => self.effects.push(Effect::Drain(instance.id)),
                _ => self.effects.push(Effect::Kill(instance.id)),
            }
            self.effects.extend(instance.waiters.drain(..).map(Effect::Dismiss));
        }
    }

    fn answer_leases(
        &mut self,
        waiters: Vec<WaiterId>,
        answer: Result<InstanceId, ToolkitFailure>,
    ) {
        for waiter in waiters {
            self.effects.push(Effect::AnswerLease(waiter, answer.clone()));
        }
    }

    fn answer_sync(&mut self, sync: Option<WaiterId>, outcome: SyncOutcome) {
        if let Some(sync) = sync {
            self.effects.push(Effect::AnswerSync(sync, outcome));
        }
    }

    fn answer_syncs(&mut self) {
        for (sync, success) in take(&mut self.syncs) {
            let outcome = self.plan.failure.clone().map_or(success, SyncOutcome::Failed);
            self.effects.push(Effect::AnswerSync(sync, outcome));
        }
    }

    fn find(
        &mut self,
        id: InstanceId,
        is_in_phase: fn(&InstanceState<V>) -> bool,
    ) -> Option<&mut InstanceState<V>> {
        self.instances.iter_mut().find(|it| it.id == id && is_in_phase(it))
    }

    fn coming_up(&self, key: InstanceKey) -> Option<&InstanceState<V>> {
        self.instances.iter().find(|it| it.key == key && it.is_coming_up())
    }

    fn main_version(&self) -> Option<(V, StartPolicy)> {
        self.instances.iter().find_map(|instance| match &instance.phase {
            Phase::Ready { version, .. } if instance.key == Main => {
                Some((version.clone(), instance.policy))
            }
            _ => None,
        })
    }
}
