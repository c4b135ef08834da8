//! What a toolkit's actor is sent: the machine's events, with the values and the reply channels
//! that the machine does not hold.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::oneshot;

use super::failure::ToolkitFailure;
use super::instance::Instance;
use super::instance::attempt::Attempt;
use super::instance::lease::Lease;
use super::machine::{Event, FolderSwap, InstanceId, InstanceKey, ReloadTrigger, SyncOutcome};
use super::version::InstalledVersion;
use crate::Diagnostic;
use crate::catalog::cache::Cached;
use crate::harness::Spec;
use crate::mcp::listing::Listing;

pub type ToolkitEvent = Event<Arc<InstalledVersion>>;
pub type SpecOrFailure = Result<Arc<Spec>, ToolkitFailure>;

pub enum ActorMessage {
    Event(ToolkitEvent),
    Added(SpecOrFailure, Cached),
    PlanApplied {
        spec: SpecOrFailure,
        trigger: ReloadTrigger,
        source: Option<String>,
        folder_swap: Option<FolderSwap>,
        login: Option<SystemTime>,
        reply: oneshot::Sender<SyncOutcome>,
    },
    LeaseRequested(InstanceKey, oneshot::Sender<Result<Lease, Diagnostic>>),
    /// The instance has given up, and leaves this attempt to the one that takes its place.
    AnotherAttempt {
        id: InstanceId,
        attempt: Box<Attempt>,
        /// The failure that the attempt is to heal, or `None` if the start was only out of date.
        failure: Option<ToolkitFailure>,
    },
    /// The instance has come up with these lists. The sender is dropped once the instance has taken
    /// over or has been turned down, which tells its task to go on.
    StartSucceeded(Arc<Instance>, Arc<Listing>, oneshot::Sender<()>),
}
