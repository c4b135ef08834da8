//! A process and its descendants, ended together.

use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp};
use tokio::process::Child;
use tokio::time::{sleep, timeout};

const AFTER_SIGTERM: Duration = Duration::from_secs(3);
const AFTER_SIGKILL: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

/// A process group's id. It is never 0, 1 or kitbag's own group,
/// for each of which a signal would reach other programs.
#[derive(Clone, Copy)]
pub struct ProcessGroup(Pid);

impl ProcessGroup {
    pub fn led_by(leader: &Child) -> Option<Self> {
        let id = Pid::from_raw(leader.id()?.try_into().ok()?);
        (id.as_raw() > 1 && id != getpgrp()).then_some(Self(id))
    }

    /// Sends SIGTERM, then SIGKILL, for as long as anything is left.
    pub async fn terminate(self, leader: &mut Child) {
        for (signal, grace) in [(Signal::SIGTERM, AFTER_SIGTERM), (Signal::SIGKILL, AFTER_SIGKILL)]
        {
            let _ = killpg(self.0, signal);
            if timeout(grace, self.until_gone(leader)).await.is_ok() {
                return;
            }
        }
    }

    async fn until_gone(self, leader: &mut Child) {
        let _ = leader.wait().await;
        while self.has_members() {
            sleep(POLL).await;
        }
    }

    fn has_members(self) -> bool {
        // As the first process of a container, kitbag inherits the orphans and must reap them.
        let members = Pid::from_raw(-self.0.as_raw());
        let reaped = |status| status != WaitStatus::StillAlive;
        while waitpid(members, Some(WaitPidFlag::WNOHANG)).is_ok_and(reaped) {}
        killpg(self.0, None).is_ok()
    }
}
