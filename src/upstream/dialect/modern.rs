//! A modern toolkit is told its caller in every request, and reports changes on one long request.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Dialect, RefusedSubscriptions};
use crate::Diagnostic;
use crate::mcp::caller::{Caller, Level, Logging};
use crate::mcp::capabilities::Capabilities;
use crate::mcp::{Era, Json, Object, Request, RpcError, protocol};
use crate::upstream::{ClientIdentity, Link, RequestFailure};
use crate::util::timeout::timeout;

/// How long kitbag waits for a subscription to be acknowledged, before it goes on regardless.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(1);
/// The bounds of the pause before a `subscriptions/listen` that has ended is sent again.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct ModernDialect {
    identity: ClientIdentity,
    /// The part of a `subscriptions/listen` filter that asks for list changes.
    list_filter: Object,
    /// The open `subscriptions/listen` request, with its filter.
    listening: Mutex<Option<(Object, AbortOnDropHandle<()>)>>,
}

impl ModernDialect {
    /// Shakes hands with `server/discover`, and returns the dialect together with the toolkit's
    /// result.
    pub async fn discover(
        link: &Arc<Link>,
        identity: &ClientIdentity,
    ) -> Result<(Self, Object), RequestFailure> {
        let request = with_identity(Request::bare(protocol::DISCOVER), identity);
        let send = || link.exchange(request.clone(), None, Duration::MAX);
        let result = match send().await {
            // The toolkit refused, yet names this very revision as supported, so a second try may
            // work.
            Err(RequestFailure::Rpc(error)) if error.supports(protocol::MODERN) == Some(true) => {
                send().await?
            }
            outcome => outcome?,
        };
        if !result.items("supportedVersions").iter().any(|version| version.is(protocol::MODERN)) {
            let why = format!("it does not offer revision {}", protocol::MODERN);
            return Err(RequestFailure::Lost(Diagnostic::new(why)));
        }
        let capabilities = Capabilities::in_result(&result);
        let mut list_filter = Object::default();
        for (group, (key, _)) in
            ["tools", "prompts", "resources"].iter().zip(protocol::LIST_NOTICES)
        {
            if capabilities.declares(group, "listChanged") {
                list_filter.set(key, Json::TRUE);
            }
        }
        Ok((Self { identity: identity.clone(), list_filter, listening: Mutex::default() }, result))
    }
}

#[async_trait]
impl Dialect for ModernDialect {
    fn era(&self) -> Era {
        Era::Modern
    }

    fn for_caller(&self, request: &mut Request, caller: &Caller) -> Option<Request> {
        if caller.era == Era::Legacy {
            // The two eras' tasks are not compatible, so a legacy client's call runs as a plain
            // one.
            request.params.remove("task");
        }
        let level = match caller.logging {
            Logging::Off => None,
            Logging::Unset => Some(Level::Debug),
            Logging::From(level) => Some(level),
        };
        set_client(&mut request.params, &caller.capabilities, caller.info.as_ref(), level);
        None
    }

    fn for_host(&self, request: &mut Request) {
        let ClientIdentity { capabilities, info, .. } = &self.identity;
        set_client(&mut request.params, capabilities, Some(info), None);
    }

    fn ping_method(&self) -> &'static str {
        protocol::DISCOVER
    }

    async fn set_subscriptions(
        &self,
        link: &Arc<Link>,
        uris: BTreeSet<String>,
    ) -> RefusedSubscriptions {
        let mut filter = self.list_filter.clone();
        if !uris.is_empty() {
            filter.set("resourceSubscriptions", Json::of(&uris));
        }
        let mut listening = self.listening.lock().await;
        if filter.is_empty() {
            *listening = None;
        } else if listening.as_ref().is_none_or(|(current, _)| *current != filter) {
            let params = Object::default().with("notifications", &filter);
            let request = with_identity(Request::new(protocol::LISTEN, params), &self.identity);
            let acknowledged = link.acknowledged.notified();
            let task = AbortOnDropHandle::new(tokio::spawn(listen(link.clone(), request)));
            // The old stream stays open until the new one has been acknowledged, so that no
            // notification is lost between them.
            let _ = timeout(ACKNOWLEDGEMENT_TIMEOUT, acknowledged).await;
            *listening = Some((filter, task));
        }
        RefusedSubscriptions::new()
    }
}

/// Keeps a `subscriptions/listen` open, by sending it again whenever it ends. It gives up if the
/// toolkit refuses it.
async fn listen(link: Arc<Link>, request: Request) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let opened = Instant::now();
        let outcome = link.exchange(request.clone(), None, Duration::MAX).await;
        link.acknowledged.notify_waiters();
        match outcome {
            Err(RequestFailure::Rpc(error)) if error.code() != RpcError::INTERNAL => return,
            Err(RequestFailure::NotSent(_) | RequestFailure::Status(400..429, _)) => return,
            _ => {}
        }
        pause =
            if opened.elapsed() > pause { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        tokio::time::sleep(pause).await;
        // Any list may have changed while no stream was open.
        link.listener.notify(Request::bare(protocol::TOOLS_CHANGED));
    }
}

pub fn with_identity(mut request: Request, identity: &ClientIdentity) -> Request {
    set_client(&mut request.params, &identity.capabilities, Some(&identity.info), None);
    request
}

fn set_client(params: &mut Object, capabilities: &Json, info: Option<&Json>, level: Option<Level>) {
    params.edit_meta(|meta| {
        meta.set(protocol::VERSION, protocol::MODERN);
        meta.set(protocol::CLIENT_INFO, info.cloned().unwrap_or(protocol::KITBAG));
        meta.set(protocol::CLIENT_CAPABILITIES, capabilities.clone());
        if let Some(level) = level {
            meta.set(protocol::LOG_LEVEL, Json::of(&level));
        }
    });
}
