//! What goes into a toolkit's state machine, and what comes out.

use std::time::{Duration, SystemTime};

use crate::harness::Spec;
use crate::mcp::Era;
use crate::mcp::caller::{Client, ClientId, PrincipalId};
use crate::supervisor::failure::ToolkitFailure;

pub type InstanceId = u64;
/// Stands for a call that waits for a lease, or a sync that waits for its outcome.
pub type WaiterId = u64;

/// Which of a toolkit's instances is meant. Most have only the main one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InstanceKey {
    Main,
    /// An instance of a `perClient` toolkit, which serves only its owner.
    Own(OwnerId),
    /// A second connection to a toolkit that speaks both eras, for what only this era can do.
    Era(Era),
}

impl InstanceKey {
    pub fn owner(self) -> Option<OwnerId> {
        match self {
            Self::Own(owner) => Some(owner),
            Self::Main | Self::Era(_) => None,
        }
    }
}

/// Whom an instance of a `perClient` toolkit serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerId {
    Client(ClientId),
    /// Modern HTTP clients have no session, so all those of one principal share an instance.
    Principal(PrincipalId),
}

impl OwnerId {
    pub fn of(client: &Client) -> Self {
        if client.is_shared {
            Self::Principal(client.principal.id)
        } else {
            Self::Client(client.id)
        }
    }
}

/// The parts of a spec that govern starting and stopping.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StartPolicy {
    pub eager: bool,
    pub exclusive: bool,
    pub per_client: bool,
    /// How long old instances may take to finish their calls while an exclusive one waits.
    pub drain_limit: Duration,
}

impl StartPolicy {
    pub fn of(spec: &Spec) -> Self {
        // A process that listens on a fixed port cannot run twice, whatever its entry says.
        let fixed_port = spec.launch.is_some()
            && spec.remote.as_ref().is_some_and(|remote| !remote.url.contains(Spec::PORT));
        Self {
            eager: spec.lifecycle.eager,
            exclusive: spec.lifecycle.exclusive || fixed_port,
            per_client: spec.lifecycle.per_client,
            drain_limit: spec.lifecycle.call_timeout,
        }
    }
}

/// What is reason enough to replace a toolkit, besides a change of its spec.
#[derive(Clone, Debug, PartialEq)]
pub enum ReloadTrigger {
    /// Not even that: only take note of the plan.
    Nothing,
    /// An edit to its source, if it has failed.
    FileEvent,
    /// An edit to its source, or lists that are out of date.
    Outdated,
    /// An edit to its source, or having failed.
    Sync,
    /// The same, for the toolkits of these names alone.
    SyncOnly(Vec<String>),
    /// Not running: start each, to see that it does.
    Check,
    /// Being the toolkit of this name.
    Force(String),
}

/// A toolkit's part of a plan that has just been read.
#[derive(Clone, Debug)]
pub struct PlanUpdate {
    pub policy: Result<StartPolicy, ToolkitFailure>,
    pub trigger: ReloadTrigger,
    pub spec_changed: bool,
    pub too_loose: TooLoose,
    pub folder_swap: Option<FolderSwap>,
    pub has_lists: bool,
    /// A digest of its source, where the trigger calls for one.
    pub source: Option<String>,
    /// When its stored login was last written.
    pub login: Option<SystemTime>,
}

/// The toolkit runs in a folder that another has taken the place of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FolderSwap {
    /// The new folder has the source that runs, so that version can be started there.
    SameSource,
    /// The new folder has other source, so the old processes are all that is left of their version.
    OtherSource,
}

/// What may do more than the sandbox of a changed spec allows, and so cannot stand in for it.
#[derive(Clone, Debug, Default)]
pub struct TooLoose {
    pub instances: Vec<InstanceId>,
    pub fallback: bool,
}

/// `V` is a handle on an installed version, which the machine only passes on.
#[derive(Clone, Debug)]
pub enum Event<V> {
    /// The toolkit has entered the plan. `cached` is its cached lists' source digest and age.
    Added {
        policy: Result<StartPolicy, ToolkitFailure>,
        cached: Option<(String, Duration)>,
    },
    PlanApplied(PlanUpdate, Option<WaiterId>),
    Removed,
    /// A call has found no connected instance under this key.
    LeaseRequested(InstanceKey, WaiterId),
    /// The primary client has said who it is.
    ClientIntroduced,
    /// The instance's owner has ended, or is absent and taken to have left.
    OwnerLeft(InstanceId),
    /// The instance goes by the source with this digest.
    SourceRead(InstanceId, String),
    /// An installer or a build really has to run.
    InstallBegan(InstanceId),
    /// The instance can be spawned, and has learnt who the primary client is. One that `keeps_data`
    /// sends this while it is still being prepared, to have the older processes stopped first.
    Installed {
        id: InstanceId,
        keeps_data: bool,
    },
    /// The instance runs an old version for other hosts' sake, and those no longer need it to.
    NoLongerHeldBack(InstanceId),
    StartSucceeded {
        id: InstanceId,
        version: V,
        /// The keys that have resource subscriptions.
        subscribed: Vec<InstanceKey>,
        /// Whether the host has a stdio client, whose own instance the main one is.
        has_stdio_client: bool,
    },
    StartFailed {
        id: InstanceId,
        failure: ToolkitFailure,
        login: Option<SystemTime>,
    },
    /// The instance died at an import, and earlier dependencies have been found that may heal it.
    /// A new instance tries those. If no attempt succeeds, the first `failure` is the one reported.
    HealingFound {
        id: InstanceId,
        failure: ToolkitFailure,
    },
    /// The instance has started, but from files that went out of date meanwhile: its predecessor has
    /// written its first data, or its folder has been swapped. A new instance takes its place.
    StartOutdated(InstanceId),
    /// The instance has had no call or subscription for its `idleTimeout`.
    WentIdle(InstanceId),
    /// The instance's process or connection has ended by itself.
    Disconnected {
        id: InstanceId,
        failure: ToolkitFailure,
        is_subscribed: bool,
    },
    /// Every process of the instance is gone. Each instance's last event.
    Exited(InstanceId),
    TimerFired,
}

#[derive(Debug)]
pub enum Effect<V> {
    /// Begins an instance, of the current spec or of a `version` that is known to run.
    Install {
        id: InstanceId,
        key: InstanceKey,
        version: Option<V>,
    },
    /// Begins an instance that goes on from the attempt of the `previous` one, which has given up.
    InstallAgain {
        id: InstanceId,
        key: InstanceKey,
        previous: InstanceId,
    },
    /// Lets an installed instance spawn and connect.
    Start(InstanceId),
    /// Gives an instance no more calls, so that it ends with its last lease.
    Drain(InstanceId),
    /// Ends an instance, whatever it is doing.
    Kill(InstanceId),
    AnswerLease(WaiterId, Result<InstanceId, ToolkitFailure>),
    AnswerSync(WaiterId, SyncOutcome),
    /// Tells a waiter that what it waits for was stopped.
    Dismiss(WaiterId),
    LogFailure(ToolkitFailure),
}

/// What a sync did to one toolkit.
#[derive(Clone, Debug)]
pub enum SyncOutcome {
    Added,
    Reloaded,
    Unchanged,
    Failed(ToolkitFailure),
}
