//! A legacy toolkit is initialized once, and keeps its log level and subscriptions for the session.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Dialect, RefusedSubscriptions};
use crate::mcp::caller::{Caller, Level, Logging};
use crate::mcp::capabilities::Capabilities;
use crate::mcp::{Era, Json, Message, Notification, Object, Request, protocol};
use crate::upstream::quirks::handshake::{can_go_on_after_initialized, other_revisions};
use crate::upstream::{ClientIdentity, Link, RequestFailure};

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct LegacyDialect {
    has_logging: bool,
    /// The log level that the toolkit has been asked for.
    level: parking_lot::Mutex<Option<Level>>,
    subscribed: tokio::sync::Mutex<BTreeSet<String>>,
}

impl LegacyDialect {
    /// Shakes hands with `initialize`, and returns the dialect together with the toolkit's result.
    pub async fn initialize(
        link: &Arc<Link>,
        identity: &ClientIdentity,
    ) -> Result<(Self, Object), RequestFailure> {
        let offer = async |revision: &'static str| {
            let params = Object::default()
                .with("protocolVersion", revision)
                .with("capabilities", identity.capabilities.clone())
                .with("clientInfo", identity.info.clone());
            let request = Request::new(protocol::INITIALIZE, params);
            let result = link.exchange(request, None, Duration::MAX).await?;
            link.transport.set_revision(&result.str("protocolVersion").unwrap_or(revision.into()));
            Ok(result)
        };
        let mut outcome = offer(identity.revision).await;
        let others = outcome.as_ref().err().map(|it| other_revisions(identity.revision, it));
        for revision in others.unwrap_or_default() {
            // If every revision is refused, the first refusal is the one that is reported.
            if let other @ (Ok(_) | Err(RequestFailure::LoginNeeded(_))) = offer(revision).await {
                outcome = other;
                break;
            }
        }
        let result = outcome?;
        let initialized = Message::Notification(Request::bare(protocol::INITIALIZED));
        if let Err(failure) = link.deliver(initialized).await
            && !can_go_on_after_initialized(&failure)
        {
            return Err(failure);
        }
        link.transport.clone().listen(link).await;
        let has_logging = Capabilities::in_result(&result).has("logging");
        Ok((Self { has_logging, ..Self::default() }, result))
    }

    /// Returns a request that lowers the toolkit's log level, if `caller` wants more than it sends.
    /// The toolkit is kept at the lowest level that anyone has asked for, and each caller's own
    /// level is applied to the messages that come back.
    fn set_level_request(&self, caller: &Caller) -> Option<Request> {
        let Logging::From(wanted) = caller.logging else { return None };
        let mut level = self.level.lock();
        if !self.has_logging || level.is_some_and(|level| level <= wanted) {
            return None;
        }
        *level = Some(wanted);
        Some(Request::new(protocol::SET_LEVEL, Object::default().with("level", Json::of(&wanted))))
    }
}

#[async_trait]
impl Dialect for LegacyDialect {
    fn era(&self) -> Era {
        Era::Legacy
    }

    fn for_caller(&self, request: &mut Request, caller: &Caller) -> Option<Request> {
        // A legacy toolkit has already got these answers, as responses to its own requests.
        request.params.remove("inputResponses");
        self.set_level_request(caller)
    }

    fn ping_method(&self) -> &'static str {
        protocol::PING
    }

    /// An empty cursor ends a legacy list. Only the modern era says that it stands for another
    /// page.
    fn is_cursor(&self, cursor: &Json) -> bool {
        !cursor.is_null() && !cursor.is("")
    }

    fn notify(&self, link: &Arc<Link>, notification: &Notification) {
        link.post(Message::Notification(notification.clone()));
    }

    async fn set_subscriptions(
        &self,
        link: &Arc<Link>,
        uris: BTreeSet<String>,
    ) -> RefusedSubscriptions {
        let send = |method, uri: &str| {
            let request = Request::new(method, Object::default().with("uri", uri));
            link.exchange(request, None, SUBSCRIBE_TIMEOUT)
        };
        let mut subscribed = self.subscribed.lock().await;
        for uri in &*subscribed - &uris {
            subscribed.remove(&uri);
            let _ = send(protocol::UNSUBSCRIBE, &uri).await;
        }
        let mut refused = RefusedSubscriptions::new();
        for uri in &uris - &*subscribed {
            match send(protocol::SUBSCRIBE, &uri).await {
                Ok(_) => {
                    subscribed.insert(uri);
                }
                Err(failure) => {
                    refused.insert(uri, failure);
                }
            }
        }
        refused
    }
}
