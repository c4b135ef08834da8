//! The state of one instance of a toolkit.

use tokio::time::Instant;

use super::event::{InstanceId, InstanceKey, StartPolicy, WaiterId};
use crate::supervisor::failure::ToolkitFailure;

pub(super) struct InstanceState<V> {
    pub id: InstanceId,
    pub key: InstanceKey,
    pub policy: StartPolicy,
    pub purpose: StartPurpose,
    pub phase: Phase<V>,
    /// The calls that wait for this instance to be ready.
    pub waiters: Vec<WaiterId>,
    /// The failure that this instance is an attempt to heal.
    pub healing: Option<ToolkitFailure>,
}

pub(super) enum Phase<V> {
    /// The instance is being installed, or its install is being checked.
    Installing {
        /// Whether an installer or a build has had to run.
        has_work: bool,
    },
    /// The instance is installed, and starts as soon as no instance that it may not run beside is
    /// alive.
    AwaitingExit {
        /// When the blocking instances are killed if they have not finished their calls, or `None`
        /// once that has been done.
        kill_at: Option<Instant>,
        /// Whether it takes over data that the other instances keep in their install, so that they
        /// must all be gone first.
        takes_over_data: bool,
    },
    /// The instance is being spawned, shakes hands and gives its first lists.
    Starting,
    /// The instance takes calls.
    Ready { version: V, since: Instant },
    /// The instance is draining, or has been killed. It stays in this phase until its last process
    /// has exited.
    Stopping,
}

/// Why an instance was begun.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StartPurpose {
    /// The instance is to take calls.
    Serve,
    /// The instance is started only to read its lists. It stops again unless a call comes
    /// meanwhile.
    Refresh,
    /// The instance is an unasked try after a failure. The toolkit still shows as failed.
    Retry,
    /// The instance runs the last good version, which had been stopped for an update that then
    /// failed.
    Fallback,
}

impl<V> InstanceState<V> {
    pub fn is_coming_up(&self) -> bool {
        matches!(
            self.phase,
            Phase::Installing { .. } | Phase::AwaitingExit { .. } | Phase::Starting
        )
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.phase, Phase::Ready { .. })
    }

    /// Tells whether this instance must be gone before `next` may start. Under `perClient`,
    /// `exclusive` holds for each owner's instance apart, so those of different owners do not block
    /// each other.
    pub fn blocks(&self, next: &Self) -> bool {
        let is_alive = !matches!(self.phase, Phase::Installing { .. } | Phase::AwaitingExit { .. });
        let is_apart = self.key != next.key && self.policy.per_client && next.policy.per_client;
        let is_exclusive = self.policy.exclusive || next.policy.exclusive;
        let needs_data = matches!(next.phase, Phase::AwaitingExit { takes_over_data: true, .. });
        is_alive && (is_exclusive && !is_apart || needs_data)
    }
}
