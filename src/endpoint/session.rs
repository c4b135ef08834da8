//! One client: its requests in flight, each a task, and the adapter that each goes through.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::batch::Batch;
use super::legacy::Legacy;
use super::peer::{Peer, Role};
use super::sink::Sink;
use super::{control, modern};
use crate::mcp::caller::Client;
use crate::mcp::{Json, Malformed, Message, Reply, Request, RpcError, protocol};

pub struct Session {
    pub peer: Arc<Peer>,
    pub legacy: Legacy,
    calls: Mutex<HashMap<Json, InFlight>>,
    call_ended: Notify,
}

struct InFlight {
    task: AbortHandle,
    /// A subscription never ends by itself, so nothing waits for it.
    is_endless: bool,
    client: Arc<Client>,
}

impl Session {
    /// `default_sink` takes the messages that belong to no request.
    pub fn open(peer: Arc<Peer>, default_sink: Arc<dyn Sink>) -> SessionGuard {
        let legacy = Legacy::new(peer.clone(), default_sink);
        let (calls, call_ended) = Default::default();
        SessionGuard(Arc::new(Self { peer, legacy, calls, call_ended }))
    }

    /// Takes one line. Whatever it leads to goes to `sink`.
    pub fn accept_line(self: &Arc<Self>, line: &Bytes, nesting: usize, sink: &Arc<dyn Sink>) {
        match Message::split_batch(line, nesting) {
            Some(parts) => self.accept_batch(&parts, sink, |message| message),
            None => self.accept_parsed(line, Message::parse(line, nesting), sink),
        }
    }

    /// `edit` is applied to each message of the batch that can be read.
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

    /// If `bytes` is malformed, tells the client so, and the toolkit too if it waits for them.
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
                malformed
                    .replacement(bytes)
                    .into_iter()
                    .for_each(|answer| self.accept(answer, sink));
            }
        }
    }

    pub fn accept(self: &Arc<Self>, message: Message, sink: &Arc<dyn Sink>) {
        match message {
            Message::Request(id, request) => self.begin(id, request, sink),
            Message::Response(id, reply) => self.legacy.answered(&id, reply),
            Message::Notification(notice) if notice.method == protocol::CANCELLED => {
                if let Some(call) = notice.params.get("requestId").and_then(|id| self.finish(id)) {
                    call.task.abort();
                }
            }
            Message::Notification(notice) => self.legacy.notified(&notice),
            Message::Batch(_) => {}
        }
    }

    fn begin(self: &Arc<Self>, id: Json, request: Request, sink: &Arc<dyn Sink>) {
        let most = self.peer.endpoint.gateway.options().limits.calls_in_flight;
        let mut calls = self.calls.lock();
        let refusal = if calls.contains_key(&id) {
            Some(RpcError::invalid_request("a request with this id is still in flight"))
        } else {
            (self.peer.client.in_flight.load(Relaxed) >= most).then(|| too_many(most))
        };
        if let Some(refusal) = refusal {
            sink.send(Message::Response(id, Err(refusal)));
            return;
        }
        let is_endless = request.method == protocol::LISTEN;
        let (session, sink, key) = (self.clone(), sink.clone(), id.clone());
        let task = tokio::spawn(async move {
            let reply = session.answer(&id, request, &sink).await;
            if session.finish(&id).is_some() {
                sink.send(Message::Response(id, reply));
            }
        });
        self.peer.client.in_flight.fetch_add(1, Relaxed);
        calls.insert(
            key,
            InFlight { task: task.abort_handle(), is_endless, client: self.peer.client.clone() },
        );
    }

    async fn answer(&self, id: &Json, request: Request, sink: &Arc<dyn Sink>) -> Reply {
        let Self { peer, legacy, .. } = self;
        if peer.role == Role::CommandLine && request.method.starts_with(control::PREFIX) {
            Box::pin(control::handler::answer(&peer.endpoint, legacy.caller(sink), request)).await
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
            None if request.method == protocol::DISCOVER || peer.client.is_shared => true,
            None => peer.is_introduced() && !legacy.is_open(),
        }
    }

    fn finish(&self, id: &Json) -> Option<InFlight> {
        let call = self.calls.lock().remove(id);
        self.call_ended.notify_one();
        call
    }

    pub fn is_busy(&self) -> bool {
        self.calls.lock().values().any(|call| !call.is_endless)
    }

    pub async fn drained(&self) {
        while self.is_busy() {
            self.call_ended.notified().await;
        }
    }

    /// Cancels the client's requests, and drops its subscriptions, questions and tasks.
    pub fn close(&self) {
        let calls = std::mem::take(&mut *self.calls.lock());
        calls.values().for_each(|call| call.task.abort());
        self.legacy.close();
        let Peer { endpoint, client, .. } = &*self.peer;
        if !client.is_shared {
            endpoint.parked.forget(client.id);
            endpoint.gateway.forget(client.id);
        }
    }
}

/// Closes a session when it is dropped.
pub struct SessionGuard(pub Arc<Session>);

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.client.in_flight.fetch_sub(1, Relaxed);
    }
}

fn too_many(most: usize) -> RpcError {
    RpcError::internal(format_args!(
        "{most} calls are in flight, the limit `kitbag.limits.callsInFlight`"
    ))
}
