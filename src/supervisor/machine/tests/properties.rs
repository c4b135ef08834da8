//! Any sequence of events keeps the machine's four promises. [`Model`] checks two as it goes: an
//! exclusive toolkit never runs twice, and no waiter is answered twice.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::mcp::Era;
use crate::mcp::caller::{ClientId, PrincipalId};

static OWNERS: LazyLock<[OwnerId; 2]> =
    LazyLock::new(|| [OwnerId::Client(ClientId::next()), OwnerId::Principal(PrincipalId::next())]);

#[derive(Clone, Debug)]
enum Action {
    Release(StartPolicy),
    Apply(ReloadTrigger, Option<&'static str>),
    SwapFolder(FolderSwap),
    BreakSpec,
    Remove,
    Call(InstanceKey),
    IntroduceClient,
    OwnerLeaves(OwnerId),
    /// An instance takes its next step. If that is to come up, the key has a subscription.
    Advance(Index, InstanceKey),
    Fail(Index, FailureKind),
    FindHealing(Index),
    Outdate(Index),
    GoIdle(Index),
    LetGo(Index),
    FireTimer,
}

fn action() -> impl Strategy<Value = Action> {
    use FailureKind::*;
    use ReloadTrigger::*;
    let [first, second] = OWNERS.map(InstanceKey::Own);
    let key = || select(vec![Main, Main, first, second, InstanceKey::Era(Era::Legacy)]);
    let policy = any::<(bool, bool, bool)>().prop_map(|(eager, exclusive, per_client)| {
        StartPolicy { eager, exclusive, per_client, ..PLAIN }
    });
    let trigger = select(vec![FileEvent, Outdated, Sync, Check, Force("a".into())]);
    let source = select(vec![None, Some("source"), Some("edited")]);
    let kind = select(vec![Permanent, Start, Unreachable, Login]);
    prop_oneof![
        4 => policy.prop_map(Action::Release),
        2 => (trigger, source).prop_map(|(trigger, source)| Action::Apply(trigger, source)),
        1 => select(vec![Action::BreakSpec, Action::Remove, Action::IntroduceClient]),
        1 => select(vec![FolderSwap::SameSource, FolderSwap::OtherSource]).prop_map(Action::SwapFolder),
        4 => key().prop_map(Action::Call),
        1 => select(OWNERS.to_vec()).prop_map(Action::OwnerLeaves),
        24 => (any::<Index>(), key()).prop_map(|(which, key)| Action::Advance(which, key)),
        4 => (any::<Index>(), kind).prop_map(|(which, kind)| Action::Fail(which, kind)),
        3 => any::<Index>().prop_map(Action::FindHealing),
        1 => any::<Index>().prop_map(Action::Outdate),
        1 => any::<Index>().prop_map(Action::GoIdle),
        1 => any::<Index>().prop_map(Action::LetGo),
        2 => Just(Action::FireTimer),
    ]
}

impl Model {
    fn pick(&self, which: Index) -> Option<(InstanceId, Process)> {
        let all: Vec<_> = self.processes.clone().into_iter().collect();
        if all.is_empty() { None } else { Some(*which.get(&all)) }
    }

    fn advance(&mut self, id: InstanceId, subscribed: Vec<InstanceKey>) {
        match self.processes[&id].stage {
            Stage::Installing => self.finish_install(id),
            Stage::Spawned => self.succeed(id, subscribed),
            Stage::Ending => self.exit(id),
            Stage::Installed | Stage::Serving => {}
        }
    }

    /// Carries out `action`, and returns whether it is one that may leave the toolkit without its
    /// last good version.
    fn act(&mut self, action: Action, last_good: Option<u32>) -> bool {
        match action {
            Action::Release(policy) => _ = self.release(policy),
            Action::Apply(..) | Action::SwapFolder(_) | Action::BreakSpec
                if self.wanted.is_none() => {}
            Action::Apply(trigger, source) => {
                self.apply(trigger, |update| update.source = source.map(String::from));
            }
            Action::SwapFolder(swap) => {
                self.apply(ReloadTrigger::FileEvent, |update| update.folder_swap = Some(swap));
            }
            Action::BreakSpec => {
                self.apply(ReloadTrigger::Sync, |it| {
                    it.policy = Err(failure(FailureKind::Settings))
                });
            }
            Action::Remove => {
                self.remove();
                return true;
            }
            Action::Call(key) => {
                if !self.processes.values().any(|it| it.key == key && it.stage == Stage::Serving) {
                    self.call(key);
                }
            }
            Action::IntroduceClient => self.step(Event::ClientIntroduced),
            Action::OwnerLeaves(owner) => {
                for (id, process) in self.processes.clone() {
                    if process.key == InstanceKey::Own(owner) {
                        self.step(Event::OwnerLeft(id));
                    }
                }
            }
            Action::Advance(which, key) => {
                if let Some((id, _)) = self.pick(which) {
                    self.advance(id, vec![key]);
                }
            }
            Action::Fail(which, kind) => {
                let Some((id, process)) = self.pick(which) else { return false };
                match process.stage {
                    Stage::Installing | Stage::Spawned => self.fail(id, kind),
                    Stage::Serving | Stage::Ending => self.crash(id),
                    Stage::Installed => {}
                }
                return process.key == Main && Some(process.version.number) == last_good;
            }
            Action::FindHealing(which) => {
                if let Some((id, process)) = self.pick(which)
                    && matches!(process.stage, Stage::Installing | Stage::Spawned | Stage::Ending)
                {
                    self.find_healing(id, FailureKind::Start);
                }
            }
            Action::Outdate(which) => {
                if let Some((id, process)) = self.pick(which)
                    && matches!(process.stage, Stage::Spawned | Stage::Ending)
                {
                    self.outdate(id);
                }
            }
            Action::LetGo(which) => {
                if let Some((id, _)) = self.pick(which) {
                    self.step(Event::NoLongerHeldBack(id));
                }
            }
            Action::GoIdle(which) => {
                if let Some((id, _)) = self.pick(which) {
                    self.step(Event::WentIdle(id));
                }
                return self.machine.error().is_none() && !self.machine.is_starting();
            }
            Action::FireTimer => _ = self.fire_timer(),
        }
        false
    }

    /// Lets every install and start succeed, and every ending instance exit.
    fn settle(&mut self) {
        let can_advance = |it: &Process| !matches!(it.stage, Stage::Installed | Stage::Serving);
        for _ in 0..1000 {
            let Some((&id, _)) = self.processes.iter().find(|(_, it)| can_advance(it)) else {
                return;
            };
            self.advance(id, Vec::new());
        }
        panic!("it never comes to rest: {:?}", self.processes);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_good_version_waiter_or_process_is_lost(
        actions in prop::collection::vec(action(), 0..120),
        keeps_data in prop::bool::weighted(0.2),
    ) {
        let mut model = Model { keeps_data, ..Model::new() };
        let mut last_good = None;
        for action in actions {
            let may_lose_it = model.act(action, last_good);
            if may_lose_it {
                last_good = None;
            }
            last_good = model.serves().or(last_good);
            // A good version is stopped only for another that is on its way, which may be itself.
            let has_main = model.main(|stage| stage != Stage::Ending).is_some();
            prop_assert!(last_good.is_none() || has_main, "{last_good:?} was dropped");
        }

        model.settle();
        prop_assert!(model.waiting.is_empty(), "never answered: {:?}", model.waiting);
        prop_assert!(model.processes.values().all(|it| it.stage == Stage::Serving));

        model.remove();
        model.settle();
        prop_assert!(model.processes.is_empty(), "never ended: {:?}", model.processes);
        prop_assert!(model.machine.instances.is_empty() && model.machine.timer().is_none());
    }
}
