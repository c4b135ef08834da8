mod properties;
mod transitions;

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::Diagnostic;

const DRAIN_LIMIT: Duration = Duration::from_secs(600);
const PLAIN: StartPolicy =
    StartPolicy { eager: false, exclusive: false, per_client: false, drain_limit: DRAIN_LIMIT };
const EXCLUSIVE: StartPolicy = StartPolicy { exclusive: true, ..PLAIN };

#[derive(Clone, Copy, Debug, PartialEq)]
struct Version {
    number: u32,
    policy: StartPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Installing,
    Installed,
    Spawned,
    Serving,
    Ending,
}

/// An instance, as its effects alone describe it.
#[derive(Clone, Copy, Debug)]
struct Process {
    key: InstanceKey,
    version: Version,
    stage: Stage,
    was_spawned: bool,
    was_killed: bool,
}

/// Stands in for the actor and the instances' tasks, and checks each effect as it is performed.
struct Model {
    machine: Machine<Version>,
    now: Instant,
    /// The version in the plan.
    wanted: Option<Version>,
    last_version: u32,
    keeps_data: bool,
    processes: BTreeMap<InstanceId, Process>,
    last_waiter: WaiterId,
    waiting: BTreeSet<WaiterId>,
    /// What each waiter was told: for a lease, its version or the failure's kind, and for a sync,
    /// its outcome.
    answers: BTreeMap<WaiterId, String>,
}

fn failure(kind: FailureKind) -> ToolkitFailure {
    ToolkitFailure::new(kind, Diagnostic::new("down"))
}

impl Model {
    fn new() -> Self {
        Self {
            machine: Machine::new(),
            now: Instant::now(),
            wanted: None,
            last_version: 0,
            keeps_data: false,
            processes: BTreeMap::new(),
            last_waiter: 0,
            waiting: BTreeSet::new(),
            answers: BTreeMap::new(),
        }
    }

    /// Returns a toolkit whose version 1 is ready.
    fn serving(policy: StartPolicy) -> Self {
        let mut model = Self::new();
        model.release(policy);
        model.come_up();
        model
    }

    fn step(&mut self, event: Event<Version>) {
        for effect in self.machine.step(event, self.now) {
            match effect {
                Effect::Install { id, key, version } => {
                    let version = version.or(self.wanted).expect("a version to install");
                    let process = Process {
                        key,
                        version,
                        stage: Stage::Installing,
                        was_spawned: false,
                        was_killed: false,
                    };
                    assert!(self.processes.insert(id, process).is_none());
                }
                Effect::InstallAgain { id, key, previous } => {
                    let previous = self.processes[&previous];
                    assert_eq!((previous.key, previous.stage), (key, Stage::Ending));
                    let process =
                        Process { stage: Stage::Installing, was_spawned: false, ..previous };
                    assert!(self.processes.insert(id, process).is_none());
                }
                Effect::Start(id) => {
                    self.assert_may_run(self.processes[&id]);
                    assert_eq!(self.set(id, Stage::Spawned), Stage::Installed);
                    self.processes.get_mut(&id).unwrap().was_spawned = true;
                }
                Effect::Drain(id) => assert_eq!(self.set(id, Stage::Ending), Stage::Serving),
                Effect::Kill(id) => {
                    if let Some(process) = self.processes.get_mut(&id) {
                        assert_ne!(process.stage, Stage::Serving, "killed without a drain");
                        process.stage = Stage::Ending;
                        process.was_killed = true;
                    }
                }
                Effect::AnswerLease(waiter, Ok(id)) => {
                    assert_eq!(self.processes[&id].stage, Stage::Serving);
                    self.answer(waiter, format!("v{}", self.processes[&id].version.number));
                }
                Effect::AnswerLease(waiter, Err(failure))
                | Effect::AnswerSync(waiter, SyncOutcome::Failed(failure)) => {
                    self.answer(waiter, format!("{:?}", failure.kind));
                }
                Effect::AnswerSync(waiter, outcome) => self.answer(waiter, format!("{outcome:?}")),
                Effect::Dismiss(waiter) => self.answer(waiter, "Dismissed".into()),
                Effect::LogFailure(_) => {}
            }
        }
    }

    fn assert_may_run(&self, new: Process) {
        for old in self.processes.values().filter(|old| old.was_spawned) {
            let policies = [old.version.policy, new.version.policy];
            let is_for_another_client =
                old.key != new.key && policies.iter().all(|it| it.per_client);
            let is_exclusive = policies.iter().any(|it| it.exclusive);
            assert!(!is_exclusive || is_for_another_client, "{new:?} runs beside {old:?}");
        }
    }

    fn answer(&mut self, waiter: WaiterId, answer: String) {
        assert!(self.waiting.remove(&waiter), "waiter {waiter} was answered twice");
        self.answers.insert(waiter, answer);
    }

    fn answer_of(&self, waiter: WaiterId) -> &str {
        self.answers.get(&waiter).map_or("waiting", String::as_str)
    }

    fn set(&mut self, id: InstanceId, stage: Stage) -> Stage {
        std::mem::replace(&mut self.processes.get_mut(&id).unwrap().stage, stage)
    }

    fn waiter(&mut self) -> WaiterId {
        self.last_waiter += 1;
        self.waiting.insert(self.last_waiter);
        self.last_waiter
    }

    fn newest(&self) -> InstanceId {
        *self.processes.keys().last().unwrap()
    }

    /// Returns the version of the main instance, if that is at one of the chosen stages.
    fn main(&self, is_at: impl Fn(Stage) -> bool) -> Option<u32> {
        let main = self.processes.values().find(|it| it.key == Main && is_at(it.stage))?;
        Some(main.version.number)
    }

    fn serves(&self) -> Option<u32> {
        self.main(|stage| stage == Stage::Serving)
    }

    /// Puts a new version in the plan, adding the toolkit if it is not there.
    fn release(&mut self, policy: StartPolicy) -> WaiterId {
        self.last_version += 1;
        let old = self.wanted.replace(Version { number: self.last_version, policy });
        if old.is_none() {
            self.step(Event::Added { policy: Ok(policy), cached: None });
        }
        self.apply(ReloadTrigger::FileEvent, |update| {
            update.spec_changed = old.is_some();
            update.has_lists = old.is_some();
        })
    }

    fn apply(&mut self, trigger: ReloadTrigger, change: impl FnOnce(&mut PlanUpdate)) -> WaiterId {
        let mut update = PlanUpdate {
            policy: Ok(self.wanted.unwrap().policy),
            trigger,
            spec_changed: false,
            too_loose: TooLoose::default(),
            folder_swap: None,
            has_lists: true,
            source: None,
            login: None,
        };
        change(&mut update);
        let sync = self.waiter();
        self.step(Event::PlanApplied(update, Some(sync)));
        sync
    }

    fn remove(&mut self) {
        self.wanted = None;
        self.step(Event::Removed);
    }

    fn call(&mut self, key: InstanceKey) -> WaiterId {
        let waiter = self.waiter();
        self.step(Event::LeaseRequested(key, waiter));
        waiter
    }

    fn finish_install(&mut self, id: InstanceId) {
        self.set(id, Stage::Installed);
        self.step(Event::SourceRead(id, "source".into()));
        self.step(Event::Installed { id, keeps_data: self.keeps_data });
    }

    fn succeed(&mut self, id: InstanceId, subscribed: Vec<InstanceKey>) {
        assert_eq!(self.set(id, Stage::Serving), Stage::Spawned);
        let version = self.processes[&id].version;
        self.step(Event::StartSucceeded { id, version, subscribed, has_stdio_client: true });
    }

    fn come_up(&mut self) {
        self.finish_install(self.newest());
        self.succeed(self.newest(), Vec::new());
    }

    fn fail(&mut self, id: InstanceId, kind: FailureKind) {
        self.set(id, Stage::Ending);
        self.step(Event::StartFailed { id, failure: failure(kind), login: None });
    }

    fn find_healing(&mut self, id: InstanceId, kind: FailureKind) {
        self.set(id, Stage::Ending);
        self.step(Event::HealingFound { id, failure: failure(kind) });
    }

    fn outdate(&mut self, id: InstanceId) {
        self.set(id, Stage::Ending);
        self.step(Event::StartOutdated(id));
    }

    fn crash(&mut self, id: InstanceId) {
        self.step(Event::Disconnected {
            id,
            failure: failure(FailureKind::Crash),
            is_subscribed: true,
        });
    }

    fn exit(&mut self, id: InstanceId) {
        assert_eq!(self.processes.remove(&id).unwrap().stage, Stage::Ending);
        self.step(Event::Exited(id));
    }

    /// Moves the clock on to the machine's timer, and says how far that was.
    fn fire_timer(&mut self) -> Option<Duration> {
        let wait = self.machine.timer()?.saturating_duration_since(self.now);
        self.now += wait;
        self.step(Event::TimerFired);
        Some(wait)
    }
}
