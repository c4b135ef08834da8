//! One client's requests in flight. Each runs in a task, through the adapter of its era.
//!
//! A task that has answered a request waits for the session's next one, since spawning a task for
//! each request adds about 4 µs to a call. The handle that aborts a task therefore passes from one
//! request to the next. That is safe because it is only ever filed under one request at a time, and
//! a task that has been aborted is never used again.

use std::collections::hash_map::Entry;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;

use super::batch::Batch;
use super::legacy::{InitializeParams, Legacy};
use super::peer::{Peer, Role};
use super::sink::Sink;
use super::{control, modern};
use crate::gateway::Slot;
use crate::mcp::{Json, Malformed, Message, Object, Reply, Request, RpcError, protocol};
use crate::util::large::poll_aside;

/// How many tasks may wait for another request.
const MOST_IDLE_TASKS: usize = 64;

pub struct Session {
    pub peer: Arc<Peer>,
    pub legacy: Legacy,
    calls: Mutex<Calls>,
    call_ended: Notify,
}

#[derive(Default)]
struct Calls {
    /// The requests in flight, by their ids.
    in_flight: HashMap<Json, InFlight>,
    idle_tasks: Vec<IdleTask>,
}

/// A request that has been admitted, on its way to the task that will answer it.
struct Admitted {
    id: Json,
    request: Request,
    sink: Arc<dyn Sink>,
}

/// A task that waits for a request. It ends if this is dropped.
struct IdleTask {
    task: AbortHandle,
    next_request: oneshot::Sender<Admitted>,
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
        let slot = if calls.in_flight.contains_key(&id) {
            Err(RpcError::invalid_request("a request with this id is still in flight"))
        } else {
            self.peer.state.calls.try_take(most).ok_or_else(|| too_many(most))
        };
        let slot = match slot {
            Ok(slot) => slot,
            Err(refusal) => {
                sink.send(Message::Response(id, Err(refusal)));
                return;
            }
        };
        let is_endless = request.method == protocol::LISTEN;
        let admitted = Admitted { id: id.clone(), request, sink: sink.clone() };
        let task = self.hand_to_task(admitted, calls.idle_tasks.pop());
        calls.in_flight.insert(id, InFlight { task, is_endless, _slot: slot });
    }

    /// Gives a request to the `idle` task if there is one, and otherwise to a new task.
    fn hand_to_task(
        self: &Arc<Self>,
        mut admitted: Admitted,
        idle: Option<IdleTask>,
    ) -> AbortHandle {
        if let Some(idle) = idle {
            match idle.next_request.send(admitted) {
                Ok(()) => return idle.task,
                Err(returned) => admitted = returned,
            }
        }
        // The future is boxed because it is large, and spawning moves it several times.
        tokio::spawn(Box::pin(self.clone().work(admitted))).abort_handle()
    }

    /// Answers one request after another, until one is cancelled or the task is no longer wanted.
    async fn work(self: Arc<Self>, mut admitted: Admitted) {
        loop {
            let Admitted { id, request, sink } = admitted;
            let size = request.params.size();
            let reply = {
                let answering = AssertUnwindSafe(self.answer(&id, request, &sink)).catch_unwind();
                poll_aside(size, pin!(answering)).await.unwrap_or_else(|_| Err(panicked()))
            };
            let Some(next_request) = self.finish(id, reply, sink) else { return };
            let Ok(next) = next_request.await else { return };
            admitted = next;
        }
    }

    /// Sends an answer, takes its request off the list, and marks its task as idle. Returns the
    /// channel on which that task gets its next request, or `None` if this one has been cancelled.
    fn finish(
        &self,
        id: Json,
        reply: Reply,
        sink: Arc<dyn Sink>,
    ) -> Option<oneshot::Receiver<Admitted>> {
        // A task with a large message runs beside the others. The lock is therefore held until the
        // answer is queued, so that the session cannot end in between. And the id may by now belong
        // to a new request, if this one was cancelled meanwhile.
        let mut calls = self.calls.lock();
        let (id, call) = match calls.in_flight.entry(id) {
            Entry::Occupied(entry) if entry.get().task.id() == tokio::task::id() => {
                entry.remove_entry()
            }
            _ => return None,
        };
        sink.send(Message::Response(id, reply));
        // A batch is sent, and a response's stream ends, when its sink is dropped.
        drop(sink);
        let (sender, receiver) = oneshot::channel();
        if calls.idle_tasks.len() < MOST_IDLE_TASKS {
            calls.idle_tasks.push(IdleTask { task: call.task, next_request: sender });
        }
        self.call_ended.notify_one();
        Some(receiver)
    }

    async fn answer(&self, id: &Json, request: Request, sink: &Arc<dyn Sink>) -> Reply {
        let Self { peer, legacy, .. } = self;
        if peer.role == Role::CommandLine && request.method == control::INTRODUCE {
            legacy.resume(InitializeParams::of(&request.params));
            Ok(Object::default())
        } else if peer.role == Role::CommandLine && request.method.starts_with(control::PREFIX) {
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
        let call = self.calls.lock().in_flight.remove(id);
        if let Some(call) = call {
            call.task.abort();
        }
        self.call_ended.notify_one();
    }

    /// Says whether any request is in flight, other than a subscription.
    pub fn is_busy(&self) -> bool {
        self.calls.lock().in_flight.values().any(|call| !call.is_endless)
    }

    /// Waits until the session is no longer busy.
    pub async fn drained(&self) {
        while self.is_busy() {
            self.call_ended.notified().await;
        }
    }
}

/// Owns a session. Its tasks are the only others that hold it, so once dropping this has ended them,
/// the session goes with all that it owns.
pub struct SessionGuard(pub Arc<Session>);

impl Drop for SessionGuard {
    fn drop(&mut self) {
        let calls = std::mem::take(&mut *self.0.calls.lock());
        for call in calls.in_flight.values() {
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
