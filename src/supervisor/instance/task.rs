//! The task behind one instance, from its install to the exit of its last process. It does the
//! waiting, and reports each step to the toolkit's actor.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::InstanceUid;
use super::attempt::{Setback, StartBasis};
use crate::harness::Spec;
use crate::mcp::Era;
use crate::supervisor::context::SupervisorContext;
use crate::supervisor::failure::{FailureKind, ToolkitFailure};
use crate::supervisor::login;
use crate::supervisor::machine::{Event, InstanceId, InstanceKey};
use crate::supervisor::message::ActorMessage;
use crate::supervisor::owner::InstanceOwner;
use crate::supervisor::toolkit::Toolkit;
use crate::supervisor::user_processes::ProcessPermit;
use crate::util::blocking::unblock;

pub struct InstanceTask {
    pub context: Arc<SupervisorContext>,
    pub toolkit: Arc<Toolkit>,
    pub id: InstanceId,
    pub uid: InstanceUid,
    pub key: InstanceKey,
    pub owner: Option<Arc<InstanceOwner>>,
    pub known_era: Option<Era>,
    pub began: Instant,
    pub handle: TaskHandle,
    /// The instance's live processes.
    pub processes: TaskTracker,
}

/// The means by which the actor steers a task.
#[derive(Clone, Default)]
pub struct TaskHandle {
    /// This is notified once for each `Installed` event, when nothing that blocks the instance is
    /// alive any more.
    pub start: Arc<Notify>,
    pub kill: CancellationToken,
}

impl InstanceTask {
    pub async fn run(self, basis: StartBasis) {
        self.processes.close();
        tokio::select! {
            () = self.start_and_serve(basis) => {}
            never = self.report_owner_end() => match never {},
        }
        self.processes.wait().await;
        self.toolkit.report(Event::Exited(self.id));
    }

    async fn start_and_serve(&self, basis: StartBasis) {
        let _permit = match self.admit(basis.spec()) {
            Ok(permit) => permit,
            Err(failure) => return self.report_setback(failure.into()).await,
        };
        match self.handle.kill.run_until_cancelled(self.bring_up(basis)).await {
            Some(Ok((version, connected))) => self.serve(version, connected).await,
            Some(Err(setback)) => self.report_setback(setback).await,
            None => {}
        }
    }

    /// Counts an owner's process against its user's limit. Other instances need no permit.
    fn admit(&self, spec: &Spec) -> Result<Option<Arc<ProcessPermit>>, ToolkitFailure> {
        let (Some(owner), Some(_)) = (&self.owner, &spec.launch) else { return Ok(None) };
        let limit = self.context.directory.options().limits.user_processes;
        match self.context.user_processes.admit(owner, &self.toolkit, limit) {
            Ok(permit) => Ok(Some(permit)),
            Err(why) => {
                let why = why.within(format!("toolkit `{}` was not started", spec.name));
                Err(ToolkitFailure::new(FailureKind::Start, why))
            }
        }
    }

    async fn report_owner_end(&self) -> Infallible {
        if let Some(owner) = &self.owner {
            owner.ended.cancelled().await;
            self.toolkit.report(Event::OwnerLeft(self.id));
        }
        pending().await
    }

    async fn report_setback(&self, setback: Setback) {
        let (attempt, failure) = match setback {
            Setback::MayHeal(attempt, failure) => (attempt, Some(failure)),
            Setback::Outdated(attempt) => (attempt, None),
            Setback::Failed(failure) => {
                let dirs = self.context.dirs.clone();
                let spec = self.toolkit.spec();
                let login = unblock(move || login::last_written(&dirs, &*spec?)).await;
                return self.toolkit.report(Event::StartFailed { id: self.id, failure, login });
            }
        };
        // The next attempt may move the data, so no process of this one may be left.
        self.processes.wait().await;
        self.toolkit.send(ActorMessage::AnotherAttempt { id: self.id, attempt, failure });
    }

    /// Tells whether anyone gets this instance's lists. A second connection in the other era only
    /// serves calls.
    pub(super) fn provides_lists(&self) -> bool {
        !matches!(self.key, InstanceKey::Era(_))
    }
}
