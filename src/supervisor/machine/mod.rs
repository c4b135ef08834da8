//! A toolkit's life as a pure state machine: [`Machine::step`] takes an event and the time, and
//! returns the effects for the actor to perform. It does no I/O and reads no clock.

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
/// A subscribed instance that ends sooner is not started again unasked, which would be a busy loop.
const SHORTEST_RUN: Duration = Duration::from_secs(1);

pub struct Machine<V> {
    plan: PlanState,
    /// For each key, at most one that is coming up and one that is ready. They outlast `Removed`
    /// until they have exited, so that an exclusive toolkit that comes back waits for them.
    instances: Vec<InstanceState<V>>,
    /// The version that was ready when an update began, to go back to if that fails.
    fallback: Option<(V, StartPolicy)>,
    /// The syncs that wait for the main instance, each with what to say if it comes up.
    syncs: Vec<(WaiterId, SyncOutcome)>,
    last_id: InstanceId,
    effects: Vec<Effect<V>>,
}

/// What is known of a toolkit since it entered the plan. Nothing, once it has left.
#[derive(Default)]
struct PlanState {
    /// Of the last spec that could be read.
    policy: Option<StartPolicy>,
    /// Why the newest spec could not be read.
    unreadable: Option<ToolkitFailure>,
    failure: Option<ToolkitFailure>,
    /// Failures in a row.
    streak: u32,
    /// A digest of the source that was last tried, or that the cached lists came from.
    source: Option<String>,
    /// When the stored login was last written, as of the last failure.
    login: Option<SystemTime>,
    refresh_at: Option<Instant>,
    pacing: Pacing,
    was_tried: bool,
    /// Until a plan is applied, a toolkit starts only when it is used.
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
                // The old version cannot be started again, so it stays while an update is pending or failed.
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

    /// When [`Event::TimerFired`] is next due.
    pub fn timer(&self) -> Option<Instant> {
        let kills = self.instances.iter().filter_map(|instance| match instance.phase {
            Phase::AwaitingExit { kill_at, .. } => kill_at,
            _ => None,
        });
        kills.chain(self.next_start().map(|(at, _)| at)).min()
    }

    /// The state that `status` shows.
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

    /// Whether its last start or run failed, so that an edit is worth another try.
    pub fn has_failed(&self) -> bool {
        self.plan.failure.is_some()
    }

    /// The change that waits for `kitbag trust`. Meanwhile what runs goes on, and nothing starts.
    pub fn waiting(&self) -> Option<&Waiting> {
        self.plan.unreadable.as_ref()?.waiting.as_deref()
    }

    /// Whether a main instance is coming up, other than as an unasked retry.
    pub fn is_starting(&self) -> bool {
        self.coming_up(Main).is_some_and(|it| it.purpose != StartPurpose::Retry)
    }

    /// Whether a reload waits because the source changes whenever the toolkit starts.
    pub fn has_postponed_reload(&self) -> bool {
        self.plan.pacing.postponed.is_some()
    }

    pub fn is_coming_up(&self, id: InstanceId) -> bool {
        self.instances.iter().any(|it| it.id == id && it.is_coming_up())
    }

    /// The version to go back to if the update under way fails.
    pub fn fallback(&self) -> Option<&V> {
        self.fallback.as_ref().map(|(version, _)| version)
    }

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

    /// Gives no more calls to what lacks the new sandbox, whether or not its successor will start.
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

    /// Whether a toolkit whose spec is unchanged starts anew. `edit` is its source's new digest.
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

    /// The new instance takes over. Those that it replaces finish their calls and stop.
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
        // If the old version fails too, it is still the update that needs mending.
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

    /// Starts an installed instance, or else clears its way. The only place that emits `Start`.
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

    /// When the main instance will next be started unasked, and why.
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
