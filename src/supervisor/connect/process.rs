//! A toolkit's process, counted while it lives and stopped when it is dropped.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Diagnostic;
use crate::process::{Child, Exit};
use crate::supervisor::context::SupervisorContext;
use crate::upstream::Link;
use crate::util::fd::FdWriter;
use crate::util::timeout::timeout;

/// How long the end of a process and the end of its output may lie apart.
const LAG: Duration = Duration::from_millis(500);

pub struct Process {
    pub(super) child: Child,
    /// Keeps its input open until it is stopped: some servers exit when that ends.
    pub(super) unused_stdin: Option<FdWriter>,
    pub(super) alive: TaskTrackerToken,
    pub(super) context: Arc<SupervisorContext>,
}

impl Process {
    /// Runs a task on its pipes until shortly after it exits. A descendant that has left its
    /// process group may keep them open for ever.
    pub fn spawn_io(&self, task: impl Future<Output = ()> + Send + 'static) {
        let exited = self.child.exited();
        // Spawned apart, so that a message does not also poll for the exit.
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

    /// Waits for the process or its link to end, and gives the more telling of the two.
    pub async fn ending(&self, link: &Link, explain: impl Fn(&Exit) -> Diagnostic) -> Diagnostic {
        tokio::select! {
            exit = self.child.exited() => {
                // Its last answers may still be in the pipe.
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
