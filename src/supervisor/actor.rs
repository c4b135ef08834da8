//! The task that owns a toolkit's state machine. It turns messages into events, carries out the
//! effects that the machine returns, and publishes a snapshot. It leaves every decision to the
//! machine, and never waits for anything but its next message.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::TaskTracker;

use super::context::SupervisorContext;
use super::failure::{Retry, ToolkitFailure};
use super::instance::Instance;
use super::instance::InstanceUid;
use super::instance::attempt::{Attempt, StartBasis};
use super::instance::lease::Lease;
use super::instance::task::{InstanceTask, TaskHandle};
use super::machine::{
    Effect, Event, InstanceId, InstanceKey, Machine, PlanUpdate, StartPolicy, SyncOutcome,
    TooLoose, WaiterId,
};
use super::message::{ActorMessage, SpecOrFailure, ToolkitEvent};
use super::owner::InstanceOwner;
use super::toolkit::{SharedLists, Snapshot, Toolkit};
use super::version::InstalledVersion;
use crate::Diagnostic;
use crate::catalog::ListedToolkit;
use crate::catalog::cache::Cached;
use crate::harness::Spec;
use crate::mcp::Era;
use crate::mcp::apps;

pub struct ToolkitActor {
    context: Arc<SupervisorContext>,
    /// The reference is weak, so that the actor ends once the toolkit has left the plan and its
    /// instances are gone.
    toolkit: Weak<Toolkit>,
    machine: Machine<Arc<InstalledVersion>>,
    /// The last spec that could be read.
    spec: Option<Arc<Spec>>,
    /// The era that the toolkit was last found to speak.
    known_era: Option<Era>,
    /// How many main instances have come up.
    starts: u64,
    tasks: HashMap<InstanceId, RunningTask>,
    /// The instances that take calls. This is the actor's hold on them, and dropping it drains
    /// them.
    ready: Vec<Arc<Instance>>,
    /// The owners who have gained or lost a ready instance since the last snapshot.
    changed_owners: Vec<Arc<InstanceOwner>>,
    waiters: HashMap<WaiterId, Waiter>,
    last_waiter: WaiterId,
}

/// What the actor keeps of an instance's task until the instance has exited.
struct RunningTask {
    handle: TaskHandle,
    /// The spec that the instance runs, which may be older than the toolkit's.
    spec: Arc<Spec>,
    /// The attempt that the task has left to its successor, if it has given up.
    next_attempt: Option<Box<Attempt>>,
    /// Keeps the owner known for an instance that takes this one's place.
    _owner: Option<Arc<InstanceOwner>>,
}

enum Waiter {
    Lease(oneshot::Sender<Result<Lease, Diagnostic>>),
    Sync(oneshot::Sender<SyncOutcome>),
}

impl ToolkitActor {
    /// Starts the actor of a new toolkit. The toolkit has its spec and its cached lists as soon as
    /// this returns.
    pub fn spawn(
        context: &Arc<SupervisorContext>,
        name: &str,
        spec: SpecOrFailure,
        cached: Cached,
    ) -> Arc<Toolkit> {
        let (sender, messages) = mpsc::unbounded_channel();
        let toolkit = Arc::new(Toolkit::new(name, sender));
        let mut actor = Self {
            context: context.clone(),
            toolkit: Arc::downgrade(&toolkit),
            machine: Machine::new(),
            spec: None,
            known_era: None,
            starts: 0,
            tasks: HashMap::new(),
            ready: Vec::new(),
            changed_owners: Vec::new(),
            waiters: HashMap::new(),
            last_waiter: 0,
        };
        actor.handle(ActorMessage::Added(spec, cached));
        context.tasks.spawn(actor.run(messages));
        toolkit
    }

    async fn run(mut self, mut messages: mpsc::UnboundedReceiver<ActorMessage>) {
        let stopping = self.context.stopping.clone();
        loop {
            let timer = self.machine.timer();
            let message = tokio::select! {
                biased;
                () = stopping.cancelled() => None,
                message = messages.recv() => message,
                () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {
                    Some(ActorMessage::Event(Event::TimerFired))
                }
            };
            let Some(message) = message else { break };
            self.handle(message);
        }
        self.handle(ActorMessage::Event(Event::Removed));
    }

    fn handle(&mut self, message: ActorMessage) {
        let Some(toolkit) = self.toolkit.upgrade() else { return };
        let old = toolkit.source();
        let Some(event) = self.event_for(message, &toolkit) else { return };
        for effect in self.machine.step(event, Instant::now()) {
            self.perform(effect, &toolkit);
        }
        toolkit.snapshot.store(Arc::new(Snapshot {
            spec: self.spec.clone(),
            state: self.machine.state(),
            error: self.machine.error().map(|failure| self.as_shown(failure.clone())),
            // A toolkit that waits for trust counts as failed here, so that its source is watched
            // too.
            has_failed: self.machine.has_failed() || self.machine.waiting().is_some(),
            is_starting: self.machine.is_starting(),
            has_postponed_reload: self.machine.has_postponed_reload(),
            has_processes: !self.tasks.is_empty(),
            instances: self.ready.clone(),
            starts: self.starts,
        }));
        for owner in self.changed_owners.drain(..) {
            owner.invalidate_catalog();
        }
        let identity = |it: &ListedToolkit| (Arc::as_ptr(&it.spec), Arc::as_ptr(&it.listing));
        if old.as_ref().map(identity) == toolkit.source().as_ref().map(identity) {
            self.context.directory.notify();
        } else {
            self.context.directory.invalidate_catalog();
        }
    }

    /// Says whether the toolkit may list an MCP App for this host's clients that its cache lacks. No
    /// call would start a toolkit for a tool that is not listed.
    fn may_have_uncached_app(&self, toolkit: &Toolkit) -> bool {
        let primary = self.context.primary_client.borrow().clone();
        self.context.is_serving()
            && primary.is_some_and(|client| apps::is_declared_in(&client.identity.capabilities))
            && self.spec.as_ref().is_some_and(|spec| spec.capabilities.is_none())
            && toolkit.lists.lock().cached.may_lack_apps()
    }

    /// Keeps what the machine does not hold of a message, such as its reply channel, and returns
    /// the event for the rest. Returns `None` if the machine need not know.
    fn event_for(&mut self, message: ActorMessage, toolkit: &Toolkit) -> Option<ToolkitEvent> {
        let policy = |spec: &SpecOrFailure| spec.clone().map(|spec| StartPolicy::of(&spec));
        if let ActorMessage::Event(Event::ClientIntroduced) | ActorMessage::PlanApplied { .. } =
            message
            && self.may_have_uncached_app(toolkit)
        {
            toolkit.report(Event::CacheOutdated);
        }
        Some(match message {
            ActorMessage::Event(event) => {
                if let Event::Exited(id) = &event {
                    self.tasks.remove(id);
                }
                event
            }
            ActorMessage::Added(spec, cached) => {
                let record = cached.best(&self.context.capabilities());
                let current = record.map(|record| record.listing.clone());
                let origin = record.map(|record| {
                    (record.source.clone(), record.made.elapsed().unwrap_or_default())
                });
                self.spec = spec.clone().ok();
                self.known_era = cached.era;
                *toolkit.lists.lock() = SharedLists { current, cached, ..SharedLists::default() };
                toolkit.warnings.lock().clear();
                Event::Added { policy: policy(&spec), cached: origin }
            }
            ActorMessage::PlanApplied { spec, trigger, source, folder_swap, login, reply } => {
                let new = spec.clone().ok().filter(|new| self.spec.as_ref() != Some(new));
                // Rules are applied outside the process, so new ones restart nothing.
                let runs_alike =
                    |new: &Spec| self.spec.as_ref().is_some_and(|it| it.runs_like(new));
                let spec_changed = new.as_ref().is_some_and(|new| !runs_alike(new));
                let wanted = spec.as_ref().err().and_then(|it| it.waiting.as_ref()?.wanted.clone());
                let too_loose = match (&new, &wanted) {
                    (Some(new), _) if spec_changed => self.looser_than(new),
                    (_, Some(wanted)) => self.restrict_to(wanted),
                    _ => TooLoose::default(),
                };
                let mut lists = toolkit.lists.lock();
                self.spec = new.or(self.spec.take());
                if spec_changed {
                    lists.cached = Cached::default();
                }
                let policy = policy(&spec);
                let has_lists = lists.current.is_some();
                let update = PlanUpdate {
                    policy,
                    trigger,
                    spec_changed,
                    too_loose,
                    folder_swap,
                    has_lists,
                    source,
                    login,
                };
                let mut sync = None;
                if !reply.is_closed() {
                    sync = Some(self.add_waiter(Waiter::Sync(reply)));
                }
                Event::PlanApplied(update, sync)
            }
            ActorMessage::LeaseRequested(key, reply) => match toolkit.instance(key) {
                Some(instance) => {
                    let _ = reply.send(Ok(Lease::new(instance)));
                    return None;
                }
                None => Event::LeaseRequested(key, self.add_waiter(Waiter::Lease(reply))),
            },
            ActorMessage::AnotherAttempt { id, attempt, failure } => {
                self.tasks.get_mut(&id)?.next_attempt = Some(attempt);
                match failure {
                    Some(failure) => Event::HealingFound { id, failure },
                    None => Event::StartOutdated(id),
                }
            }
            ActorMessage::StartSucceeded(instance, listing, _handled) => {
                let id = instance.id;
                let version = instance.version.clone();
                if !self.machine.is_coming_up(id) {
                    return None;
                }
                if instance.key == InstanceKey::Main {
                    self.starts += 1;
                    self.known_era = version.found_era;
                    toolkit.warnings.lock().clear();
                    toolkit.lists.lock().cached = Cached::default();
                    toolkit.set_listing(listing);
                }
                if let Some(own) = &instance.own {
                    self.changed_owners.push(own.owner.clone());
                }
                self.ready.push(instance);
                let subscribed = toolkit.subscribers.lock().keys().map(|(key, _)| *key).collect();
                let has_stdio_client = self.context.stdio_client().is_some();
                Event::StartSucceeded { id, version, subscribed, has_stdio_client }
            }
        })
    }

    /// Applies the limits of `wanted`, a spec that waits for trust, to the version that runs, on
    /// top of its own. Returns the instances that its sandbox rules out.
    fn restrict_to(&mut self, wanted: &Spec) -> TooLoose {
        if let Some(spec) = &mut self.spec {
            let restricted = spec.restricted_by(wanted);
            if restricted != **spec {
                *spec = Arc::new(restricted);
            }
        }
        self.looser_than(wanted)
    }

    fn looser_than(&self, wanted: &Spec) -> TooLoose {
        let looser = self.tasks.iter().filter(|(_, task)| task.spec.is_looser_than(wanted));
        TooLoose {
            instances: looser.map(|(id, _)| *id).collect(),
            fallback: self.machine.fallback().is_some_and(|it| it.spec.is_looser_than(wanted)),
        }
    }

    fn perform(&mut self, effect: Effect<Arc<InstalledVersion>>, toolkit: &Arc<Toolkit>) {
        match effect {
            Effect::Install { id, key, version } => {
                let basis =
                    version.map(StartBasis::Installed).or(self.spec.clone().map(StartBasis::Spec));
                if let Some(basis) = basis {
                    self.spawn_task(id, key, basis, toolkit);
                }
            }
            Effect::InstallAgain { id, key, previous } => {
                let previous = self.tasks.get_mut(&previous);
                if let Some(attempt) = previous.and_then(|task| task.next_attempt.take()) {
                    self.spawn_task(id, key, StartBasis::Again(attempt), toolkit);
                }
            }
            Effect::Start(id) => {
                if let Some(task) = self.tasks.get(&id) {
                    task.handle.start.notify_one();
                }
            }
            Effect::Kill(id) => {
                if let Some(task) = self.tasks.get(&id) {
                    task.handle.kill.cancel();
                }
            }
            Effect::Drain(id) => {
                for drained in self.ready.extract_if(.., |instance| instance.id == id) {
                    if let Some(own) = &drained.own {
                        self.changed_owners.push(own.owner.clone());
                    }
                }
            }
            Effect::AnswerLease(waiter, answer) => {
                let Some(Waiter::Lease(reply)) = self.waiters.remove(&waiter) else { return };
                let lease = match answer {
                    Ok(id) => {
                        let Some(instance) = self.ready.iter().find(|it| it.id == id) else {
                            return;
                        };
                        Ok(Lease::new(instance.clone()))
                    }
                    Err(failure) => Err(self.as_shown(failure).explain()),
                };
                let _ = reply.send(lease);
            }
            Effect::AnswerSync(waiter, outcome) => {
                if let Some(Waiter::Sync(reply)) = self.waiters.remove(&waiter) {
                    let _ = reply.send(match outcome {
                        SyncOutcome::Failed(failure) => SyncOutcome::Failed(self.as_shown(failure)),
                        outcome => outcome,
                    });
                }
            }
            Effect::Dismiss(waiter) => {
                self.waiters.remove(&waiter);
            }
            Effect::LogFailure(failure) => self.context.log_error(&failure.explain()),
        }
    }

    fn spawn_task(
        &mut self,
        id: InstanceId,
        key: InstanceKey,
        basis: StartBasis,
        toolkit: &Arc<Toolkit>,
    ) {
        let owner = key.owner().and_then(|owner| self.context.directory.owners.get(owner));
        if key.owner().is_some() && owner.is_none() {
            // Whoever wanted the instance has gone meanwhile.
            return toolkit.report(Event::Exited(id));
        }
        let task = InstanceTask {
            context: self.context.clone(),
            toolkit: toolkit.clone(),
            id,
            uid: InstanceUid::next(),
            key,
            owner: owner.clone(),
            known_era: self.known_era,
            began: basis.began(),
            handle: TaskHandle::default(),
            processes: TaskTracker::new(),
        };
        let running = RunningTask {
            handle: task.handle.clone(),
            spec: basis.spec().clone(),
            next_attempt: None,
            _owner: owner,
        };
        self.tasks.insert(id, running);
        self.context.tasks.spawn(task.run(basis));
    }

    fn add_waiter(&mut self, waiter: Waiter) -> WaiterId {
        self.last_waiter += 1;
        self.waiters.insert(self.last_waiter, waiter);
        self.last_waiter
    }

    /// Returns the failure as users are shown it. A single command's host is gone before a retry is
    /// due, so it promises none.
    fn as_shown(&self, failure: ToolkitFailure) -> ToolkitFailure {
        match failure.retry {
            Retry::At(_) if !self.context.is_serving() => {
                ToolkitFailure { retry: Retry::Unscheduled, ..failure }
            }
            _ => failure,
        }
    }
}
