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

/// The id of a process group. It is never 0, 1 or kitbag's own group, since a signal to any of
/// those would reach other programs.
#[derive(Clone, Copy)]
pub struct ProcessGroup(Pid);

impl ProcessGroup {
    /// The group of a child that [`super::watchdog::Watchdog::spawn`] has started, and that has not
    /// been waited for.
    pub fn led_by(leader: &Child) -> Option<Self> {
        let id = Pid::from_raw(leader.id()?.try_into().ok()?);
        if id.as_raw() > 1 && id != getpgrp() { Some(Self(id)) } else { None }
    }

    /// Asks every process in the group to end, and kills those that have not after a grace period.
    /// It returns once the group is empty, or a moment after the kill.
    pub async fn terminate(self, leader: &mut Child) {
        for (signal, grace) in [(Signal::SIGTERM, AFTER_SIGTERM), (Signal::SIGKILL, AFTER_SIGKILL)]
        {
            let _ = killpg(self.0, signal);
            if timeout(grace, self.until_gone(leader)).await.is_ok() {
                return;
            }
        }
    }

    /// Kills every process in the group. None of them runs any more of its code once this returns.
    pub fn kill(self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }

    async fn until_gone(self, leader: &mut Child) {
        let _ = leader.wait().await;
        while self.has_members() {
            sleep(POLL).await;
        }
    }

    fn has_members(self) -> bool {
        // When kitbag is the first process of a container, it inherits the orphans. They count as
        // members until it has reaped them.
        let members = Pid::from_raw(-self.0.as_raw());
        let reaped = |status| status != WaitStatus::StillAlive;
        while waitpid(members, Some(WaitPidFlag::WNOHANG)).is_ok_and(reaped) {}
        killpg(self.0, None).is_ok()
    }
}
