//! A toolkit's process. It is counted among its instance's processes while it lives, and is stopped
//! when it is dropped.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Diagnostic;
use crate::platform::pipe;
use crate::process::{Child, Exit};
use crate::supervisor::context::SupervisorContext;
use crate::upstream::Link;
use crate::util::timeout::timeout;

/// How long the end of a process and the end of its output may lie apart.
const LAG: Duration = Duration::from_millis(500);

pub struct Process {
    pub(super) child: Child,
    /// The input of a process that is reached by address. It is kept open, because some servers
    /// exit when their input ends.
    pub(super) unused_stdin: Option<pipe::Writer>,
    pub(super) alive: TaskTrackerToken,
    pub(super) context: Arc<SupervisorContext>,
}

impl Process {
    /// Runs a task that reads or writes the process's pipes, and ends it shortly after the process
    /// exits. The pipes may never close by themselves, since a descendant that has left the process
    /// group can keep them open.
    pub fn spawn_io(&self, task: impl Future<Output = ()> + Send + 'static) {
        let exited = self.child.exited();
        // The work is a task of its own, so that each message does not also poll for the exit.
        let mut task = AbortOnDropHandle::new(tokio::spawn(task));
        tokio::spawn(async move {
            tokio::select! {
                _ = &mut task => {}
                _ = exited => {
                    let _ = timeout(2 * LAG, task).await;
                }
            }
        });
    }

    pub async fn exited(&self) -> Exit {
        self.child.exited().await
    }

    /// Waits for the process or its link to end, and says why. If both end, the exit is reported,
    /// since it says more.
    pub async fn ending(&self, link: &Link, explain: impl Fn(&Exit) -> Diagnostic) -> Diagnostic {
        tokio::select! {
            exit = self.child.exited() => {
                // The process's last answers may still be in the pipe.
                let _ = timeout(LAG, link.ended()).await;
                explain(&exit)
            }
            why = link.ended() => {
                timeout(LAG, self.child.exited()).await.map_or(why, |exit| explain(&exit))
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let stopped = self.child.stop();
        let alive = self.alive.clone();
        self.context.finish_later(async move {
            stopped.await;
            drop(alive);
        });
    }
}
