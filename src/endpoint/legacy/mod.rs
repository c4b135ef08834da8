//! The adapter for legacy clients: the handshake, and the state that their era keeps per session.

mod channel;
mod translate;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::peer::Peer;
use super::sink::Sink;
use crate::gateway::ClientSubscriptions;
use crate::mcp::caller::{Caller, Logging};
use crate::mcp::listing::Kind;
use crate::mcp::{Era, Json, Notification, Object, Reply, Request, RpcError, protocol};
use channel::ClientChannel;

/// What a client said in `initialize`.
#[derive(Clone, Serialize, Deserialize)]
pub struct InitializeParams {
    revision: String,
    capabilities: Json,
    info: Option<Json>,
}

impl InitializeParams {
    pub fn of(params: &Object) -> Self {
        let object = |key| params.get(key).filter(|it| it.is_object()).map(Json::detached);
        Self {
            revision: negotiate(&params.str("protocolVersion").unwrap_or_default()).to_owned(),
            capabilities: object("capabilities").unwrap_or(Json::EMPTY),
            info: object("clientInfo"),
        }
    }

    /// Drops all of `clientInfo` but its name and version, so that a session id fits in a header.
    pub fn brief(mut self) -> Self {
        let mut kept = Object::default();
        for key in ["name", "version"] {
            if let Some(value) = self.info.as_ref().and_then(|info| info.get(key)) {
                kept.set(key, value);
            }
        }
        self.info = if kept.is_empty() { None } else { Some(kept.into()) };
        self
    }
}

/// Returns the revision that the client has offered if kitbag knows it, and otherwise the newest
/// legacy one.
fn negotiate(offered: &str) -> &'static str {
    protocol::LEGACY.into_iter().find(|known| *known == offered).unwrap_or(protocol::LEGACY[0])
}

/// What a legacy session remembers between its requests.
pub struct Legacy {
    peer: Arc<Peer>,
    /// The channel for the messages that belong to no request.
    channel: ClientChannel,
    /// The caller whose messages go to that channel.
    caller: Mutex<Arc<Caller>>,
    is_open: AtomicBool,
    /// The client's subscriptions with the task that sends their notifications, once they have been
    /// started.
    subscriptions: Mutex<Option<(Arc<ClientSubscriptions>, AbortOnDropHandle<()>)>>,
}

impl Legacy {
    pub fn new(peer: Arc<Peer>, default_sink: Arc<dyn Sink>) -> Self {
        let channel = ClientChannel { sink: default_sink, state: Arc::default() };
        let caller = Caller::plain(peer.client().clone(), Era::Legacy, Arc::new(channel.clone()));
        let caller = Mutex::new(Arc::new(Caller { logging: Logging::Unset, ..caller }));
        Self { peer, channel, caller, is_open: false.into(), subscriptions: Mutex::default() }
    }

    /// Says whether the client has sent `initialize`, here or to an earlier host.
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Returns the caller for a request whose messages go to `sink`.
    pub fn caller(&self, sink: &Arc<dyn Sink>) -> Arc<Caller> {
        let caller = self.caller.lock().clone();
        if Arc::ptr_eq(sink, &self.channel.sink) {
            return caller;
        }
        let channel = ClientChannel { sink: sink.clone(), state: self.channel.state.clone() };
        Arc::new(Caller { channel: Arc::new(channel), ..Caller::clone(&caller) })
    }

    pub async fn answer(&self, request: Request, sink: &Arc<dyn Sink>) -> Reply {
        let params = &request.params;
        let caller = self.caller(sink);
        let uri = || params.str("uri").ok_or_else(|| RpcError::invalid_params("`uri` is required"));
        match &*request.method {
            protocol::INITIALIZE => return Ok(Box::pin(self.initialize(params)).await),
            protocol::PING => {}
            protocol::SET_LEVEL => {
                let logging = Logging::from_level(params.get("level"))?;
                *self.channel.state.logging.lock() = logging;
                Arc::make_mut(&mut self.caller.lock()).logging = logging;
            }
            protocol::SUBSCRIBE => {
                Box::pin(self.subscriptions().subscribe(&uri()?, &caller)).await?
            }
            protocol::UNSUBSCRIBE => Box::pin(self.subscriptions().unsubscribe(&uri()?)).await,
            protocol::LISTEN => return Err(RpcError::method_not_found(protocol::LISTEN)),
            method => {
                let listed = Kind::listed_by(method);
                let reply = translate::answer(&self.peer, request, &caller).await;
                if let Some(kind) = listed
                    && let Some((subscriptions, _)) = &*self.subscriptions.lock()
                {
                    subscriptions.mark_seen(kind);
                }
                return reply;
            }
        }
        Ok(Object::default())
    }

    async fn initialize(&self, params: &Object) -> Object {
        let params = InitializeParams::of(params);
        let revision = negotiate(&params.revision);
        let was_open = self.is_open();
        self.open(params);
        let caller = self.caller.lock().clone();
        // A client that probed in the modern era, and settled on this one, is introduced again.
        if !was_open {
            self.peer.introduce(caller.clone(), revision);
        }
        let lists = &self.peer.endpoint.gateway.lists;
        let description = lists.describe_server(&caller, revision == protocol::LEGACY[0]).await;
        self.subscriptions();
        description.with("protocolVersion", revision).with("serverInfo", protocol::KITBAG)
    }

    fn open(&self, params: InitializeParams) {
        self.is_open.store(true, Relaxed);
        let mut caller = self.caller.lock();
        let caller = Arc::make_mut(&mut caller);
        caller.capabilities = params.capabilities;
        caller.info = params.info;
    }

    /// Opens a session whose handshake took place earlier, perhaps with another process.
    pub fn resume(&self, params: InitializeParams) {
        self.open(params);
        self.channel.state.ready.cancel();
    }

    pub fn notified(&self, notification: &Notification) {
        let supervisor = &self.peer.endpoint.gateway.supervisor;
        match &*notification.method {
            protocol::INITIALIZED => self.channel.state.ready.cancel(),
            protocol::ROOTS_CHANGED => supervisor.tell(self.peer.client().id, notification),
            _ => {}
        }
    }

    /// Passes the client's response on to whoever asked the question with this id.
    pub fn answered(&self, id: &Json, reply: Reply) {
        if let Some(asker) = self.channel.state.open_questions.lock().remove(id) {
            let _ = asker.send(reply);
        }
    }

    /// Returns the client's subscriptions. The first call starts sending their notifications.
    pub fn subscriptions(&self) -> Arc<ClientSubscriptions> {
        let start = || {
            let caller = self.caller.lock().clone();
            let new =
                ClientSubscriptions::new(&self.peer.endpoint.gateway, &self.peer.state, &caller);
            let ClientChannel { sink, state } = self.channel.clone();
            let notifying = new.clone().notify(move |notification| sink.notify(notification));
            let task = tokio::spawn(async move {
                state.until_ready().await;
                notifying.await;
            });
            (new, AbortOnDropHandle::new(task))
        };
        self.subscriptions.lock().get_or_insert_with(start).0.clone()
    }

    /// Fails the client's questions, open and future, and lets its calls go on.
    pub fn fail_questions(&self) {
        self.channel.state.unreachable.cancel();
    }
}

impl Drop for Legacy {
    /// A toolkit holds the questions that it has asked, and would otherwise wait for ever.
    fn drop(&mut self) {
        self.channel.state.open_questions.lock().clear();
    }
}
