//! A link to a toolkit that has completed its handshake. Its methods are the same in both eras.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::dialect::{Dialect, RefusedSubscriptions};
use super::link::Users;
use super::{ClientIdentity, Link, RequestFailure};
use crate::mcp::caller::Caller;
use crate::mcp::capabilities::Capabilities;
use crate::mcp::{Era, Notification, Object, Request};

pub struct Connection {
    pub(super) link: Arc<Link>,
    pub(super) dialect: Box<dyn Dialect>,
    /// The client that the toolkit was told of in the handshake.
    pub identity: ClientIdentity,
    pub capabilities: Capabilities,
    pub(super) instructions: Option<String>,
    /// When the first list expires by its `ttlMs`. Only lists whose changes the toolkit does not
    /// announce count.
    pub(super) lists_expire: Mutex<Option<Instant>>,
}

impl Connection {
    pub fn era(&self) -> Era {
        self.dialect.era()
    }

    pub fn has_ended(&self) -> bool {
        self.link.has_ended()
    }

    /// Tells whether the toolkit can send requests of its own on this connection, such as
    /// `elicitation/create`.
    pub fn carries_server_requests(&self) -> bool {
        self.link.transport.carries_server_requests()
    }

    pub async fn call(
        &self,
        mut request: Request,
        caller: &Arc<Caller>,
        time_limit: Duration,
    ) -> Result<Object, RequestFailure> {
        if let Some(first) = self.dialect.for_caller(&mut request, caller) {
            // This request sets the log level. A toolkit that refuses it can still take the call.
            let _ = Box::pin(self.link.exchange(first, None, time_limit)).await;
        }
        self.link.exchange(request, Some(caller), time_limit).await
    }

    /// Sends a caller's own `subscriptions/listen`, which stays open until the future is dropped.
    pub fn listen(
        &self,
        mut request: Request,
        caller: &Caller,
    ) -> impl Future<Output = ()> + use<> {
        self.dialect.for_caller(&mut request, caller);
        let link = self.link.clone();
        async move {
            let _ = link.exchange(request, None, Duration::MAX).await;
        }
    }

    /// Notes that the toolkit is sent something of `caller`'s outside a call, such as a subscription.
    pub fn note_user(&self, caller: &Caller) {
        self.link.calls.lock().users.add(caller);
    }

    /// Tells whether the toolkit has been sent the requests of more than one principal.
    pub fn has_several_users(&self) -> bool {
        self.link.calls.lock().users == Users::Several
    }

    /// Sends a request of kitbag's own.
    pub async fn request(
        &self,
        mut request: Request,
        limit: Duration,
    ) -> Result<Object, RequestFailure> {
        self.dialect.for_host(&mut request);
        self.link.exchange(request, None, limit).await
    }

    /// Pings the toolkit, and tells whether it answers. An error counts as an answer.
    pub async fn is_alive(&self, time_limit: Duration) -> bool {
        match self.request(Request::bare(self.dialect.ping_method()), time_limit).await {
            // New calls go to a new connection, but those in flight still get their own answers.
            Err(failure @ RequestFailure::LoginNeeded(_)) => {
                self.link.retire(failure.into());
                true
            }
            outcome => matches!(outcome, Ok(_) | Err(RequestFailure::Rpc(_))),
        }
    }

    /// Subscribes to exactly the resources in `uris`, besides the changes of the toolkit's lists.
    /// Returns the URIs that the toolkit refused.
    pub async fn set_subscriptions(&self, uris: BTreeSet<String>) -> RefusedSubscriptions {
        self.dialect.set_subscriptions(&self.link, uris).await
    }

    /// Passes on a client's notification.
    pub fn tell(&self, notification: &Notification) {
        self.dialect.notify(&self.link, notification);
    }
}
