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
    /// The calls that wait for it to be ready.
    pub waiters: Vec<WaiterId>,
    /// The failure that this instance is an attempt to heal.
    pub healing: Option<ToolkitFailure>,
}

pub(super) enum Phase<V> {
    /// `has_work` once an installer or a build runs.
    Installing {
        has_work: bool,
    },
    /// Installed, but an instance that it may not run beside is alive. That is killed at `kill_at`.
    AwaitingExit {
        kill_at: Option<Instant>,
        /// It takes over data that the others keep in their install, so they must be gone first.
        takes_over_data: bool,
    },
    /// Spawning, the handshake and the first lists.
    Starting,
    Ready {
        version: V,
        since: Instant,
    },
    /// Draining or killed. It stays until its last process has exited.
    Stopping,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StartPurpose {
    Serve,
    /// Only to read its lists; it stops again unless a call comes meanwhile.
    Refresh,
    /// Unasked, after a failure. The toolkit still shows as failed.
    Retry,
    /// The last good version, after an update failed for which it had been stopped.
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

    /// Whether this instance must be gone before `next` may start. Under `perClient`, `exclusive`
    /// holds for each client's instance.
    pub fn blocks(&self, next: &Self) -> bool {
        let is_alive = !matches!(self.phase, Phase::Installing { .. } | Phase::AwaitingExit { .. });
        let is_apart = self.key != next.key && self.policy.per_client && next.policy.per_client;
        let is_exclusive = self.policy.exclusive || next.policy.exclusive;
        let needs_data = matches!(next.phase, Phase::AwaitingExit { takes_over_data: true, .. });
        is_alive && (is_exclusive && !is_apart || needs_data)
    }
}
