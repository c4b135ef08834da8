//! What goes into a toolkit's state machine, and what comes out.

use std::time::{Duration, SystemTime};

use crate::harness::Spec;
use crate::mcp::Era;
use crate::mcp::caller::{Client, ClientId, PrincipalId};
use crate::supervisor::failure::ToolkitFailure;

/// Numbers the instances of one toolkit. The machine gives them out, and never uses one again.
pub type InstanceId = u64;
/// Stands for a call that waits for a lease, or a sync that waits for its outcome.
pub type WaiterId = u64;

/// Says which of a toolkit's instances is meant. An instance and its replacement have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InstanceKey {
    /// The instance that serves all clients, and gives the shared lists. Most toolkits have no
    /// other.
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
    /// A client on a socket, or a legacy HTTP session.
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
    /// Whether the toolkit starts with its host, and not at its first call.
    pub eager: bool,
    /// Whether the toolkit cannot run twice, because it holds a port or a lock.
    pub exclusive: bool,
    /// Whether each client gets an instance of its own.
    pub per_client: bool,
    /// How long old instances may take to finish their calls while a new one waits for them to
    /// exit.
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

/// Says why a plan was read, and so what restarts a toolkit whose spec has not changed. A toolkit
/// whose spec has changed restarts after every trigger but `Nothing`.
#[derive(Clone, Debug, PartialEq)]
pub enum ReloadTrigger {
    /// Record the plan, and start or restart nothing.
    Nothing,
    /// A file has changed. Restart a toolkit that has failed, if its source has been edited since.
    FileEvent,
    /// Restart a toolkit whose source has been edited, and refresh lists that are a day old. A host
    /// uses this as it starts, and for every change under `--watch`.
    Outdated,
    /// Restart a toolkit whose source has been edited, or that has failed.
    Sync,
    /// Do as `Sync` does, but only for the toolkits of these names.
    SyncOnly(Vec<String>),
    /// Start each toolkit that is not running, to see that it can, and restart any whose source has
    /// been edited.
    Check,
    /// Restart the named toolkit, whatever has changed.
    Force(String),
}

/// A toolkit's part of a plan that has just been read.
#[derive(Clone, Debug)]
pub struct PlanUpdate {
    /// The policy of the toolkit's new spec, or why that spec cannot be used.
    pub policy: Result<StartPolicy, ToolkitFailure>,
    pub trigger: ReloadTrigger,
    /// Whether the new spec differs from the last in more than its rules, which need no restart.
    pub spec_changed: bool,
    pub too_loose: TooLoose,
    pub folder_swap: Option<FolderSwap>,
    /// Whether the toolkit has lists, from the cache or from an instance.
    pub has_lists: bool,
    /// A digest of the toolkit's source. It is read only if the trigger makes an edit matter.
    pub source: Option<String>,
    /// When the toolkit's stored login was last written, if it has one.
    pub login: Option<SystemTime>,
}

/// Says that the folder which a toolkit's process runs in has been swapped for another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FolderSwap {
    /// The new folder has the source that runs, so that version can be started there.
    SameSource,
    /// The new folder has other source, so the old processes are all that is left of their version.
    OtherSource,
}

/// The instances that may do more than the sandbox of a new spec allows. They cannot stand in for
/// it, even if it fails to start.
#[derive(Clone, Debug, Default)]
pub struct TooLoose {
    pub instances: Vec<InstanceId>,
    /// Whether the version to go back to is too loose as well.
    pub fallback: bool,
}

/// Something that has happened to a toolkit. An event about an instance that has left the phase
/// which it speaks of is ignored, so a task may report late. `V` is a handle on an installed
/// version, which the machine only passes on.
#[derive(Clone, Debug)]
pub enum Event<V> {
    /// The toolkit has entered the plan. This starts nothing.
    Added {
        policy: Result<StartPolicy, ToolkitFailure>,
        /// The source digest that its cached lists came from, and their age, if it has any.
        cached: Option<(String, Duration)>,
    },
    /// A plan has been read. If a sync waits for the outcome, it is answered once the toolkit is up
    /// or has failed.
    PlanApplied(PlanUpdate, Option<WaiterId>),
    /// The toolkit has left the plan, or the host is stopping. Every instance is stopped.
    Removed,
    /// A call has found no connected instance under this key.
    LeaseRequested(InstanceKey, WaiterId),
    /// The primary client has said who it is. A main instance that was told of another client is
    /// replaced.
    ClientIntroduced,
    /// The cached lists may lack what this host's clients would be listed, so they are due for a
    /// refresh.
    CacheOutdated,
    /// The instance's owner has ended, or is absent and taken to have left.
    OwnerLeft(InstanceId),
    /// The instance is being installed from the source with this digest.
    SourceRead(InstanceId, String),
    /// An installer or a build has to run for the instance, so `status` shows `installing`.
    InstallBegan(InstanceId),
    /// The instance can be spawned, and has learnt who the primary client is. It waits for
    /// [`Effect::Start`].
    Installed {
        id: InstanceId,
        /// Whether the instance is still being prepared, and needs the older processes stopped
        /// before it takes over their data. It sends `Installed` again once it has that data.
        keeps_data: bool,
    },
    /// The instance runs an old version because other hosts used its data, and they have now let it
    /// go.
    NoLongerHeldBack(InstanceId),
    /// The instance has shaken hands and listed, and can take calls.
    StartSucceeded {
        id: InstanceId,
        version: V,
        /// The keys that have resource subscriptions. A new main instance has those started again.
        subscribed: Vec<InstanceKey>,
        /// Whether the host has a stdio client. Under `perClient` the main instance is that
        /// client's own; with no such client, it only gives the shared lists and stops.
        has_stdio_client: bool,
    },
    /// The instance could not be installed or started, and nothing is left to try.
    StartFailed {
        id: InstanceId,
        failure: ToolkitFailure,
        /// When the toolkit's stored login was last written, so that a later login is noticed.
        login: Option<SystemTime>,
    },
    /// The instance died at an import, and earlier dependencies have been found that may heal it.
    /// A new instance tries those. If no attempt succeeds, the first `failure` is the one reported.
    HealingFound { id: InstanceId, failure: ToolkitFailure },
    /// The instance has started, but from files that went out of date meanwhile: its predecessor has
    /// written its first data, or its folder has been swapped. A new instance takes its place.
    StartOutdated(InstanceId),
    /// The instance has had no call or subscription for its `idleTimeout`.
    WentIdle(InstanceId),
    /// The instance's process or connection has ended by itself.
    Disconnected {
        id: InstanceId,
        failure: ToolkitFailure,
        /// Whether anyone has subscribed to a resource under the instance's key, and so needs a
        /// successor.
        is_subscribed: bool,
    },
    /// Every process of the instance is gone. This is each instance's last event.
    Exited(InstanceId),
    /// The time that [`Machine::timer`](super::Machine::timer) named has come.
    TimerFired,
}

/// Something that the machine asks the actor to do.
#[derive(Debug)]
pub enum Effect<V> {
    /// Begin a new instance. It runs `version`, which is known to work, or else the current spec.
    Install { id: InstanceId, key: InstanceKey, version: Option<V> },
    /// Begin a new instance that goes on from the attempt of the `previous` one, which has given
    /// up.
    InstallAgain { id: InstanceId, key: InstanceKey, previous: InstanceId },
    /// Let an installed instance spawn its process and connect.
    Start(InstanceId),
    /// Give an instance no more calls, so that it ends with its last lease.
    Drain(InstanceId),
    /// End an instance, whatever it is doing.
    Kill(InstanceId),
    /// Give a waiting call a lease on this instance, or tell it why there is none.
    AnswerLease(WaiterId, Result<InstanceId, ToolkitFailure>),
    /// Tell a waiting sync what became of the toolkit.
    AnswerSync(WaiterId, SyncOutcome),
    /// Tell a waiting call or sync that what it waits for has been stopped.
    Dismiss(WaiterId),
    /// Write a failure to the host's stderr. Unasked retries are left out, so that they do not
    /// flood it.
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
