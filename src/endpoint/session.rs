//! One client's requests in flight. Each runs as a task of its own, through the adapter of its era.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::batch::Batch;
use super::legacy::Legacy;
use super::peer::{Peer, Role};
use super::sink::Sink;
use super::{control, modern};
use crate::gateway::Slot;
use crate::mcp::{Json, Malformed, Message, Reply, Request, RpcError, protocol};

pub struct Session {
    pub peer: Arc<Peer>,
    pub legacy: Legacy,
    /// The requests in flight, by their ids.
    calls: Mutex<HashMap<Json, InFlight>>,
    call_ended: Notify,
}

struct InFlight {
    task: AbortHandle,
    /// A subscription never ends by itself, so nothing waits for it.
    is_endless: bool,
    _slot: Slot,
}

impl Session {
    /// Opens a session. `default_sink` takes the messages that belong to no request.
    pub fn open(peer: Arc<Peer>, default_sink: Arc<dyn Sink>) -> SessionGuard {
        let legacy = Legacy::new(peer.clone(), default_sink);
        SessionGuard(Arc::new(Self {
            peer,
            legacy,
            calls: Mutex::default(),
            call_ended: Notify::new(),
        }))
    }

    /// Takes one line from the client, which may be a batch. The answers go to `sink`, as does
    /// whatever a toolkit says meanwhile.
    pub fn accept_line(self: &Arc<Self>, line: &Bytes, nesting: usize, sink: &Arc<dyn Sink>) {
        match Message::split_batch(line, nesting) {
            Some(parts) => self.accept_batch(&parts, sink, |message| message),
            None => self.accept_parsed(line, Message::parse(line, nesting), sink),
        }
    }

    /// Takes the parts of a batch. `edit` is applied to each one that can be parsed.
    pub fn accept_batch(
        self: &Arc<Self>,
        parts: &[Bytes],
        sink: &Arc<dyn Sink>,
        edit: impl Fn(Message) -> Message,
    ) {
        let limits = self.peer.endpoint.gateway.options().limits;
        if parts.len() > limits.calls_in_flight {
            sink.send(Message::Response(Json::NULL, Err(too_many(limits.calls_in_flight))));
            return;
        }
        let batch: Arc<dyn Sink> = Arc::new(Batch::new(sink.clone()));
        for part in parts {
            self.accept_parsed(part, Message::parse(part, limits.nesting).map(&edit), &batch);
        }
    }

    /// Takes the message that was parsed from `bytes`. If it is malformed, the client is told so,
    /// and so is a toolkit that was waiting for it as an answer.
    pub fn accept_parsed(
        self: &Arc<Self>,
        bytes: &[u8],
        parsed: Result<Message, Malformed>,
        sink: &Arc<dyn Sink>,
    ) {
        match parsed {
            Ok(message) => self.accept(message, sink),
            Err(malformed) => {
                sink.send(malformed.refusal(bytes));
                if let Some(answer) = malformed.replacement(bytes) {
                    self.accept(answer, sink);
                }
            }
        }
    }

    pub fn accept(self: &Arc<Self>, message: Message, sink: &Arc<dyn Sink>) {
        match message {
            Message::Request(id, request) => self.begin(id, request, sink),
            Message::Response(id, reply) => self.legacy.answered(&id, reply),
            Message::Notification(notice) if notice.method == protocol::CANCELLED => {
                if let Some(id) = notice.params.get("requestId") {
                    self.cancel(id);
                }
            }
            Message::Notification(notice) => self.legacy.notified(&notice),
            Message::Batch(_) => {}
        }
    }

    fn begin(self: &Arc<Self>, id: Json, request: Request, sink: &Arc<dyn Sink>) {
        let most = self.peer.endpoint.gateway.options().limits.calls_in_flight;
        let mut calls = self.calls.lock();
        let admitted = if calls.contains_key(&id) {
            Err(RpcError::invalid_request("a request with this id is still in flight"))
        } else {
            self.peer.state.calls.try_take(most).ok_or_else(|| too_many(most))
        };
        let slot = match admitted {
            Ok(slot) => slot,
            Err(refusal) => {
                sink.send(Message::Response(id, Err(refusal)));
                return;
            }
        };
        let is_endless = request.method == protocol::LISTEN;
        // The future is boxed because it is large, and spawning moves it several times.
        let work = Box::pin(self.clone().work(id.clone(), request, sink.clone()));
        let task = tokio::spawn(work).abort_handle();
        calls.insert(id, InFlight { task, is_endless, _slot: slot });
    }

    /// Answers one request, and sends the answer unless the request has been cancelled.
    async fn work(self: Arc<Self>, id: Json, request: Request, sink: Arc<dyn Sink>) {
        let answering = AssertUnwindSafe(self.answer(&id, request, &sink));
        let reply = answering.catch_unwind().await.unwrap_or_else(|_| Err(panicked()));
        let is_wanted = self.calls.lock().remove(&id).is_some();
        if is_wanted {
            self.call_ended.notify_one();
            sink.send(Message::Response(id, reply));
        }
    }

    async fn answer(&self, id: &Json, request: Request, sink: &Arc<dyn Sink>) -> Reply {
        let Self { peer, legacy, .. } = self;
        if peer.role == Role::CommandLine && request.method.starts_with(control::PREFIX) {
            Box::pin(control::handler::answer(peer, legacy.caller(sink), request)).await
        } else if self.is_modern(&request) {
            Box::pin(modern::answer(peer, id, request, sink)).await
        } else {
            legacy.answer(request, sink).await
        }
    }

    /// A request that names no revision is in the era that its client has spoken so far.
    fn is_modern(&self, request: &Request) -> bool {
        let Self { peer, legacy, .. } = self;
        match request.params.meta(protocol::VERSION) {
            Some(version) => {
                !(legacy.is_open() && protocol::LEGACY.iter().any(|it| version.is(it)))
            }
            None if request.method == protocol::INITIALIZE => false,
            None if request.method == protocol::DISCOVER || peer.client().is_shared => true,
            None => peer.is_introduced() && !legacy.is_open(),
        }
    }

    fn cancel(&self, id: &Json) {
        let call = self.calls.lock().remove(id);
        if let Some(call) = call {
            call.task.abort();
        }
        self.call_ended.notify_one();
    }

    /// Says whether any request is in flight, other than a subscription.
    pub fn is_busy(&self) -> bool {
        self.calls.lock().values().any(|call| !call.is_endless)
    }

    /// Waits until the session is no longer busy.
    pub async fn drained(&self) {
        while self.is_busy() {
            self.call_ended.notified().await;
        }
    }
}

/// Owns a session. The tasks of its requests are the only others that hold it, so once dropping this
/// has cancelled them, the session goes with all that it owns.
pub struct SessionGuard(pub Arc<Session>);

impl Drop for SessionGuard {
    fn drop(&mut self) {
        let calls = std::mem::take(&mut *self.0.calls.lock());
        for call in calls.values() {
            call.task.abort();
        }
    }
}

/// The panic's own message has gone to stderr. It may quote anything, so the client does not get it.
fn panicked() -> RpcError {
    RpcError::internal(
        "kitbag failed on this request, which may have run; this is a bug, and the host's stderr \
         says where",
    )
}

fn too_many(most: usize) -> RpcError {
    RpcError::internal(format_args!(
        "{most} calls are in flight, the limit `kitbag.limits.callsInFlight`"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::sync::mpsc;

    use super::*;
    use crate::endpoint::Endpoint;
    use crate::harness::{Harnesses, Selection};
    use crate::mcp::caller::{Client, View};
    use crate::util::dirs::Dirs;

    /// It stands in for a bug: a request that sends it a notification panics.
    struct FaultySink(mpsc::UnboundedSender<Reply>);

    impl Sink for FaultySink {
        fn send(&self, message: Message) -> bool {
            let Message::Response(_, reply) = message else { panic!("a bug") };
            self.0.send(reply).is_ok()
        }

        fn is_congested(&self) -> bool {
            false
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_panics_gets_an_error_and_frees_its_id() {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("settings.json");
        std::fs::write(&config, "{}").unwrap();
        let dirs =
            Dirs { state: folder.path().into(), cache: folder.path().into(), ..Dirs::from_env() };
        let selection = Selection { config: Some(config), ..Selection::default() };
        let endpoint =
            Endpoint::new(Harnesses::locate(&selection, &dirs).unwrap(), dirs, None).await;
        let (sender, mut replies) = mpsc::unbounded_channel();
        let sink: Arc<dyn Sink> = Arc::new(FaultySink(sender));
        let state = endpoint.local_client(Client::local(View::default()));
        let peer = Peer::new(&endpoint, state, Role::Ordinary);
        let session = Session::open(peer, sink.clone());
        let mut ask = async |method: &str| {
            let meta = json!({
                protocol::VERSION: protocol::MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            let params = json!({"_meta": meta, "notifications": {"toolsListChanged": true}});
            let line = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            session.0.accept_line(&line.to_string().into(), usize::MAX, &sink);
            let reply = tokio::time::timeout(std::time::Duration::from_secs(60), replies.recv());
            reply.await.expect("an answer").unwrap()
        };

        assert!(ask(protocol::LISTEN).await.unwrap_err().message().contains("this is a bug"));
        assert!(ask("tools/list").await.unwrap().has("tools"));
    }
}
