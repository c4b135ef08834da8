//! A hold on a running instance, and the calls made under it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::hints::with_hint;
use super::{Instance, InstanceUid};
use crate::Diagnostic;
use crate::harness::Spec;
use crate::mcp::caller::Caller;
use crate::mcp::{Object, Request, RpcError};
use crate::process::Command;
use crate::process::sandbox::describe_refusals;
use crate::supervisor::failure::{FailureKind, ToolkitFailure};
use crate::upstream::RequestFailure;
use crate::util::timeout::timeout;

/// How long a toolkit has to show that it is alive after a call has timed out.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// Keeps an instance running, even once it has been replaced.
pub struct Lease {
    pub instance: Arc<Instance>,
}

/// The right to send one call now, among those that `concurrency` lets an instance have at once.
pub struct CallTurn<'a> {
    pub lease: &'a Lease,
    _permit: Option<SemaphorePermit<'a>>,
}

/// A reference to an instance that does not keep it running.
#[derive(Clone)]
pub struct WeakLease(Weak<Instance>);

/// Why a call has no result, in words for its client.
pub enum CallError {
    /// The toolkit answered with this error.
    Rpc(RpcError),
    /// The call is known not to have run, so it may be sent again under a new lease.
    NotSent(Diagnostic),
    /// The call has no answer, and must not be sent again.
    Failed(Diagnostic),
}

impl Lease {
    pub fn new(instance: Arc<Instance>) -> Self {
        instance.leases.fetch_add(1, Relaxed);
        Self { instance }
    }

    /// Returns the spec of the version that runs, which may be older than its toolkit's.
    pub fn spec(&self) -> &Spec {
        &self.instance.version.spec
    }

    /// Sends a `subscriptions/listen`. Its future holds no lease, so it does not keep the instance
    /// running.
    pub fn listen(
        &self,
        request: Request,
        caller: Arc<Caller>,
    ) -> impl Future<Output = ()> + use<> {
        self.instance.connection.listen(request, &caller)
    }

    pub fn has_ended(&self) -> bool {
        self.instance.connection.has_ended()
    }

    pub fn downgrade(&self) -> WeakLease {
        WeakLease(Arc::downgrade(&self.instance))
    }

    /// Identifies the instance, for comparing with the sender of a
    /// [`Notice`](crate::supervisor::Notice).
    pub fn instance_uid(&self) -> InstanceUid {
        self.instance.uid
    }

    /// Waits for a turn and sends a request, in one step. This is for requests that no rule has to
    /// judge again after the wait.
    pub async fn call(&self, request: Request, caller: &Arc<Caller>) -> Result<Object, CallError> {
        self.turn().await?.call(request, caller).await
    }

    /// Waits, for at most `callTimeout`, until `concurrency` lets the instance take another call. Then it
    /// waits for the instance's isolation to cover any file that has just been saved.
    pub async fn turn(&self) -> Result<CallTurn<'_>, CallError> {
        let mut permit = None;
        if let Some(permits) = &self.instance.permits {
            let limit = self.spec().lifecycle.call_timeout;
            match Box::pin(timeout(limit, permits.acquire())).await {
                Ok(acquired) => permit = acquired.ok(),
                Err(_) => return Err(self.error(RequestFailure::timed_out(limit))),
            }
        }
        let prepared = self.instance.version.prepared.as_ref();
        if let Some(isolation) = prepared.and_then(|it| it.command.isolation.as_ref())
            && let Err(why) = isolation.catch_up().await
        {
            return Err(CallError::Failed(self.explain("was not called", why)));
        }
        Ok(CallTurn { lease: self, _permit: permit })
    }

    pub fn error(&self, failure: RequestFailure) -> CallError {
        let explain = |why| self.explain("did not answer", why);
        match failure {
            RequestFailure::Rpc(error) => CallError::Rpc(error),
            RequestFailure::NotSent(why) => CallError::NotSent(explain(why)),
            RequestFailure::Lost(why) => {
                let mut why = why.also_hint("the call may have run, so it was not sent again");
                if self.has_ended() {
                    why = why.also_hint("the toolkit is restarted for the next call");
                }
                CallError::Failed(explain(why))
            }
            failure => CallError::Failed(explain(failure.into())),
        }
    }

    pub fn explain(&self, what: &str, why: Diagnostic) -> Diagnostic {
        ToolkitFailure::of(self.spec(), what, FailureKind::Crash, why).explain()
    }

    /// Describes the hosts that the sandbox has refused since a call `began`. A process that serves
    /// several principals may have sought them for another's call, so those are left to `status`.
    fn refused_hosts(&self, command: &Command, began: std::time::Instant) -> Option<String> {
        let hosts = command.confinement.as_ref()?.refused.since(began);
        if hosts.is_empty() || self.instance.connection.has_several_users() {
            return None;
        }
        describe_refusals(&self.spec().name, &hosts)
    }

    /// Checks in the background whether the toolkit still answers, and has it ended if it does not.
    /// Only one probe runs at a time.
    fn probe(&self) {
        if !self.instance.is_probing.swap(true, Relaxed) {
            let lease = self.clone();
            tokio::spawn(async move {
                if !lease.instance.connection.is_alive(PROBE_TIMEOUT).await {
                    lease.instance.unresponsive.cancel();
                }
                lease.instance.is_probing.store(false, Relaxed);
            });
        }
    }
}

impl CallTurn<'_> {
    pub async fn call(self, request: Request, caller: &Arc<Caller>) -> Result<Object, CallError> {
        let lease = self.lease;
        let limit = lease.spec().lifecycle.call_timeout;
        let began = std::time::Instant::now();
        let outcome = lease.instance.connection.call(request, caller, limit).await;
        if let Err(RequestFailure::TimedOut(_) | RequestFailure::LoginNeeded(_)) = outcome {
            lease.probe();
        }
        let outcome = match &lease.instance.version.prepared {
            Some(prepared) => {
                let refused = lease.refused_hosts(&prepared.command, began);
                with_hint(outcome, &prepared.command, refused.as_deref())
            }
            None => outcome,
        };
        outcome.map_err(|failure| lease.error(failure))
    }
}

impl WeakLease {
    pub fn upgrade(&self) -> Option<Lease> {
        self.0.upgrade().map(Lease::new)
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        Self::new(self.instance.clone())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.spec().lifecycle.idle_timeout.is_some() {
            *self.instance.last_used.lock() = Instant::now();
        }
        self.instance.leases.fetch_sub(1, Relaxed);
    }
}
