//! Makes what runs match the plan.
//!
//! Each toolkit has a pure state machine (`machine`), and an actor around it (`actor`). Each of its
//! instances has a task that does the waiting (`instance`). A call takes a lease on an instance,
//! through [`Supervisor::lease`].

mod actor;
mod binding;
mod client_lists;
mod connect;
mod context;
mod directory;
mod edited;
mod failure;
mod hung_start;
mod instance;
mod login;
mod machine;
mod merger;
mod message;
mod other_era;
mod owner;
mod reconcile;
mod report;
mod review;
mod status;
mod subscription;
#[cfg(test)]
mod tests;
mod toolkit;
mod trial;
mod trial_run;
mod user_processes;
mod version;
mod watch;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use client_lists::ClientLists;
pub use context::PrimaryClient;
pub use directory::{Notice, ToolkitDirectory, no_such_toolkit};
pub use edited::EditedToolkit;
pub use failure::FailureKind;
pub use instance::InstanceUid;
pub use instance::lease::{CallError, Lease, WeakLease};
pub use machine::{InstanceKey, ReloadTrigger};
pub use report::{Overview, Report, State, Status};
pub use subscription::Subscription;
pub use toolkit::Toolkit;
pub use trial::{Trial, is_exclusive};
pub use trial_run::TrialRun;

use crate::Diagnostic;
use crate::catalog::changes::ToolkitChanges;
use crate::harness::{Harnesses, Spec};
use crate::mcp::Notification;
use crate::mcp::caller::{Caller, Client, ClientId};
use crate::upstream::Tap;
use crate::util::dirs::Dirs;
use context::SupervisorContext;
use instance::granted_files;
use machine::Event;
use reconcile::Reconciler;

#[derive(Clone)]
pub struct Supervisor(Reconciler);

impl Supervisor {
    /// Reads the plan and the cached lists. Nothing runs until it is used or reconciled.
    pub async fn new(harnesses: Harnesses, dirs: Dirs) -> Self {
        let supervisor = Self(Reconciler::new(harnesses, dirs));
        supervisor.reconcile(ReloadTrigger::Nothing).await;
        supervisor
    }

    /// Reads the plan again, and returns when every toolkit that it touched is up or has failed.
    pub async fn reconcile(&self, trigger: ReloadTrigger) -> Report {
        self.0.reconcile(trigger).await
    }

    /// Reads the plan again. If that lacks the toolkit, this returns once its processes have ended.
    pub async fn until_stopped(&self, name: &str) {
        self.0.until_stopped(name).await;
    }

    /// Starts what should run, and from then on applies the plan whenever its files change. With
    /// `sources`, an edit to a toolkit's source reloads it too.
    pub fn follow(&self, sources: bool) {
        let context = self.context();
        context.is_serving.store(true, Relaxed);
        for fault in &self.directory().plan().plan.faults {
            context.log_error(fault);
        }
        let following = watch::follow(self.0.clone(), sources);
        context.tasks.spawn(context.stopping.clone().run_until_cancelled_owned(following));
    }

    /// Tells whether this host follows the files. A single command's own host does not.
    pub fn is_serving(&self) -> bool {
        self.context().is_serving()
    }

    /// Runs the commands for the secrets of `spec`, or shares a run that is under way.
    pub async fn fetch_secrets(&self, spec: &Spec) -> Result<(), Diagnostic> {
        self.context().fetch_secrets(spec, tokio::time::Instant::now()).await
    }

    pub fn directory(&self) -> &ToolkitDirectory {
        &self.context().directory
    }

    pub fn dirs(&self) -> &Dirs {
        &self.context().dirs
    }

    pub fn tap(&self) -> &Tap {
        &self.context().tap
    }

    pub fn overview(&self) -> Overview {
        status::overview(self.context())
    }

    /// Returns the toolkits whose source is newer than what runs: those that could have the tool or
    /// prompt `exposed`, or else any.
    pub async fn edited(&self, exposed: Option<&str>) -> Vec<EditedToolkit> {
        edited::find(self.directory(), exposed).await
    }

    /// Returns the toolkits whose tools have changed or appeared since they were accepted.
    pub async fn changes(&self) -> Vec<ToolkitChanges> {
        review::changes(self.context()).await
    }

    /// Accepts the changes that were shown with `digest`. It fails if there are others by now.
    pub async fn accept(&self, name: &str, digest: &str) -> Result<(), Diagnostic> {
        review::accept(self.context(), name, digest).await
    }

    pub async fn harnesses(&self) -> tokio::sync::MutexGuard<'_, Harnesses> {
        self.0.harnesses.lock().await
    }

    /// Leases the instance of `toolkit` that is to serve `caller`'s request about `subject`, which
    /// is a name or a URI. The instance is started if need be.
    pub async fn lease(
        &self,
        toolkit: &Toolkit,
        subject: &str,
        caller: &Caller,
    ) -> Result<Lease, Diagnostic> {
        let mut lease = self.start_for(toolkit, &caller.client).await?;
        if lease.spec().sandbox.is_some() {
            lease = Box::pin(granted_files::renew_if_replaced(&self.0, toolkit, lease)).await?;
        }
        if other_era::suits_call(toolkit, &lease, subject, caller) {
            return Box::pin(other_era::lease(toolkit, lease, subject)).await;
        }
        Ok(lease)
    }

    /// Leases the instance of `toolkit` whose lists `client` gets, which is started if need be. Under
    /// `perClient` that is the client's own, but for the stdio client, which has the main one.
    pub async fn start_for(&self, toolkit: &Toolkit, client: &Client) -> Result<Lease, Diagnostic> {
        let per_client = toolkit.spec().is_some_and(|spec| spec.lifecycle.per_client);
        if !per_client || self.context().stdio_client() == Some(client.id) {
            return toolkit.lease(InstanceKey::Main).await;
        }
        // This reference keeps the owner known until its instance holds one.
        let owner = self.directory().owners.get_or_add(client);
        toolkit.lease(InstanceKey::Own(owner.id)).await
    }

    /// Subscribes `caller` to a resource. `uri` is the resource's address as its toolkit knows it.
    pub async fn subscribe(
        &self,
        toolkit: Arc<Toolkit>,
        uri: &str,
        caller: &Caller,
    ) -> Result<Subscription, CallError> {
        let mut lease = self.lease(&toolkit, uri, caller).await.map_err(CallError::Failed)?;
        if other_era::suits_subscription(&lease, caller) {
            lease = other_era::lease(&toolkit, lease, uri).await.map_err(CallError::Failed)?;
        }
        lease.instance.connection.note_user(caller);
        Subscription::open(toolkit, &lease, uri).await
    }

    /// Makes toolkits wait briefly with their start, until [`introduce`](Self::introduce) says whom
    /// they serve.
    pub fn expect_primary_client(&self) {
        self.context().primary_client.send_replace(None);
    }

    pub fn introduce(&self, client: PrimaryClient) {
        let capabilities = client.identity.capabilities.clone();
        self.context().primary_client.send_replace(Some(Arc::new(client)));
        for toolkit in self.directory().plan().toolkits.values() {
            if toolkit.use_cached_lists(capabilities.text()) {
                self.directory().invalidate_catalog();
            }
            toolkit.report(Event::ClientIntroduced);
        }
    }

    /// Passes a notification from the stdio client on to the toolkits. Those of other clients are
    /// dropped, since no toolkit was started on their behalf.
    pub fn tell(&self, client: ClientId, notice: &Notification) {
        if self.context().stdio_client() == Some(client) {
            for toolkit in self.directory().plan().toolkits.values() {
                for instance in &toolkit.snapshot.load().instances {
                    instance.connection.tell(notice);
                }
            }
        }
    }

    /// Begins to end every toolkit, without waiting.
    pub fn stop(&self) {
        self.context().stopping.cancel();
        self.context().tasks.close();
    }

    /// Ends every toolkit and installer, and waits until they are gone.
    pub async fn shut_down(&self) {
        self.stop();
        self.context().tasks.wait().await;
    }

    fn context(&self) -> &SupervisorContext {
        &self.0.context
    }
}
