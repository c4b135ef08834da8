//! The agent's end of `serve --shared`: a pipe to the shared host that outlives that host.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Diagnostic;
use crate::endpoint::control::{ATTACH, STOPPED_BY_USER};
use crate::endpoint::stream::GRACE;
use crate::harness::Limits;
use crate::mcp::caller::View;
use crate::mcp::{
    Json, Line, LineReader, Malformed, Message, Notification, Object, Outbox, Refused, Request,
    RpcError, protocol,
};
use crate::platform::local_socket::LocalStream;
use crate::platform::pipe;

/// Replayed requests get ids that begin with this. Their answers are dropped, since the client has
/// had them already.
const REPLAYED: &str = "kitbag/replayed";
/// Attaching is tried this often, since a host can be exiting just as it is found.
const TRIES: usize = 3;

pub struct Relay<F> {
    /// Finds the shared host, or starts it.
    connect: F,
    view: View,
    limits: Limits,
    client: Arc<Outbox>,
    host: Option<HostConnection>,
    in_flight: HashSet<Json>,
    /// The messages that restore the client's session on a new host. Each is keyed by the state
    /// that it sets, so that a later message replaces an earlier one.
    replay: IndexMap<String, Message>,
    /// The subscriptions that were replayed to a new host. The client must not see them
    /// acknowledged a second time.
    reopened: HashSet<Json>,
    stopped_by_user: bool,
}

/// A connection to a shared host.
pub struct Reached {
    pub socket: LocalStream,
    /// This future ends if the host comes to run what this agent would not, so that the agent needs
    /// another host.
    pub unsuited: BoxFuture<'static, ()>,
}

struct HostConnection {
    unsuited: BoxFuture<'static, ()>,
    lines: LineReader<pipe::Reader>,
    outbox: Arc<Outbox>,
    _writing: AbortOnDropHandle<std::io::Result<()>>,
}

impl HostConnection {
    /// Returns the host's next line, or `None` once the host has gone or no longer suits this
    /// agent.
    async fn next_line(&mut self) -> Option<Line> {
        tokio::select! {
            line = self.lines.next() => line.ok().flatten(),
            () = &mut self.unsuited => None,
        }
    }
}

impl<F: AsyncFnMut() -> Result<Reached, Diagnostic>> Relay<F> {
    pub fn new(connect: F, view: View, limits: Limits) -> Self {
        let client = Arc::new(Outbox::new(limits.backlog_bytes));
        Self {
            connect,
            view,
            limits,
            client,
            host: None,
            in_flight: HashSet::new(),
            replay: IndexMap::new(),
            reopened: HashSet::new(),
            stopped_by_user: false,
        }
    }

    pub async fn run(
        mut self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Result<(), Diagnostic> {
        let client = self.client.clone();
        let mut writing = tokio::spawn(async move { client.write_to(output).await });
        self.attach().await?;
        let mut input = LineReader::new(input, self.limits.message_bytes);
        let mut closing: Option<Instant> = None;
        while closing.is_none() || !self.in_flight.is_empty() {
            let has_host = self.host.is_some();
            let from_host = async { self.host.as_mut()?.next_line().await };

            tokio::select! {
                line = input.next(), if closing.is_none() => match line {
                    Ok(Some(line)) => self.on_client_line(line).await,
                    _ => closing = Some(Instant::now() + GRACE),
                },
                line = from_host, if has_host => match line {
                    Some(Line::Whole(line)) => self.on_host_line(&line),
                    _ => self.on_host_closed(closing.is_none()).await,
                },
                () = sleep_until(closing.unwrap_or_else(Instant::now)), if closing.is_some() => break,
                _ = &mut writing => return Ok(()),
            }
            if !self.client.has_room().await {
                return Err(Diagnostic::new("the client was cut off")
                    .cause(Refused::Backlog(self.limits.backlog_bytes)));
            }
        }
        self.client.close();
        let _ = timeout(GRACE, writing).await;
        Ok(())
    }

    async fn on_client_line(&mut self, line: Line) {
        let too_large = Malformed::TooLarge(self.limits.message_bytes);
        let line = match line {
            Line::Whole(line) => line,
            Line::Oversized(ends) => {
                self.client.force_send(&too_large.refusal(&ends));
                let Some(answer) = too_large.replacement(&ends) else { return };
                answer.to_bytes()
            }
        };
        let messages = messages(&line);
        let wants_answer = messages.iter().any(|message| matches!(message, Message::Request(..)));
        let attached =
            if self.host.is_none() && wants_answer { self.attach().await } else { Ok(()) };
        for message in messages {
            self.track_client(message);
        }
        match (&self.host, attached) {
            (Some(host), _) => {
                host.outbox.has_room().await;
                host.outbox.force_send_line(&line);
            }
            (None, Err(why)) => self.fail_in_flight(&why.to_string()),
            (None, Ok(())) => {}
        }
    }

    /// Notes which of the client's requests are in flight, and what a new host would have to be
    /// told again.
    fn track_client(&mut self, message: Message) {
        match message {
            Message::Request(id, request) if request.method == protocol::LISTEN => {
                self.replay.insert(listen_key(&id), Message::Request(id, request));
            }
            Message::Request(id, request) => {
                let subscription =
                    || format!("{} {:?}", protocol::SUBSCRIBE, request.params.get("uri"));
                let key = match &*request.method {
                    protocol::INITIALIZE | protocol::SET_LEVEL => Some(request.method.to_string()),
                    protocol::SUBSCRIBE => Some(subscription()),
                    protocol::UNSUBSCRIBE => {
                        self.replay.shift_remove(&subscription());
                        None
                    }
                    _ => None,
                };
                if let Some(key) = key {
                    self.replay.insert(key, Message::Request(REPLAYED.into(), request));
                }
                self.in_flight.insert(id);
            }
            Message::Notification(notice) if notice.method == protocol::INITIALIZED => {
                self.replay.insert(notice.method.to_string(), Message::Notification(notice));
            }
            Message::Notification(notice) if notice.method == protocol::CANCELLED => {
                if let Some(id) = notice.params.get("requestId") {
                    self.in_flight.remove(id);
                    self.replay.shift_remove(&listen_key(id));
                }
            }
            _ => {}
        }
    }

    fn on_host_line(&mut self, line: &Bytes) {
        if messages(line).into_iter().all(|message| self.track_host(message)) {
            self.client.force_send_line(line);
        }
    }

    /// Notes a message from the host, and says whether the client is to get it.
    fn track_host(&mut self, message: Message) -> bool {
        let subscription = |object: &Object| object.meta(protocol::SUBSCRIPTION_ID);
        let is_replayed = |id: &Json| id.as_str().is_some_and(|id| id.starts_with(REPLAYED));
        match message {
            Message::Response(id, _) if is_replayed(&id) => false,
            // A host that stops ends its subscriptions. The client is not told, since they are
            // replayed to the next host.
            Message::Response(_, Ok(result)) if subscription(&result).is_some() => false,
            // An answer to no request in flight is the refusal of a `subscriptions/listen`.
            Message::Response(id, _) if !self.in_flight.remove(&id) => {
                self.replay.shift_remove(&listen_key(&id));
                true
            }
            Message::Notification(notice) if notice.method == STOPPED_BY_USER => {
                self.stopped_by_user = true;
                false
            }
            Message::Notification(notice) if notice.method == protocol::ACKNOWLEDGED => {
                !subscription(&notice.params).is_some_and(|id| self.reopened.remove(&id))
            }
            _ => true,
        }
    }

    async fn on_host_closed(&mut self, replace: bool) {
        self.host = None;
        self.fail_in_flight("the shared kitbag host stopped during this call, or was left for another. The call may have run; the next call reconnects");
        if replace
            && !std::mem::take(&mut self.stopped_by_user)
            && let Err(why) = self.attach().await
        {
            tracing::warn!("{why}");
        }
    }

    fn fail_in_flight(&mut self, why: &str) {
        for id in self.in_flight.drain() {
            self.client.force_send(&Message::Response(id, Err(RpcError::internal(why))));
        }
    }

    async fn attach(&mut self) -> Result<(), Diagnostic> {
        for _ in 0..TRIES {
            let Reached { socket, unsuited } = (self.connect)().await?;
            let Ok((input, output)) = socket.into_pipes() else { continue };
            let outbox = Arc::new(Outbox::new(self.limits.backlog_bytes));
            let params = Object::default().with("view", Json::of(&self.view));
            outbox.force_send(&Message::Request(REPLAYED.into(), Request::new(ATTACH, params)));
            let queue = outbox.clone();
            let writing =
                AbortOnDropHandle::new(tokio::spawn(async move { queue.write_to(output).await }));
            let mut lines = LineReader::new(input, usize::MAX);
            if let Ok(Ok(Some(_))) = timeout(GRACE, lines.next()).await {
                self.replay_to(&outbox);
                self.host = Some(HostConnection { unsuited, lines, outbox, _writing: writing });
                return Ok(());
            }
        }
        Err(Diagnostic::new("the shared host does not answer")
            .hint("run `kitbag stop`, and try again"))
    }

    fn replay_to(&mut self, host: &Outbox) {
        for (index, message) in self.replay.values().enumerate() {
            match message {
                Message::Request(id, request) if id.is(REPLAYED) => {
                    let id = Json::from(&*format!("{REPLAYED}/{index}"));
                    host.force_send(&Message::Request(id, request.clone()));
                }
                Message::Request(id, _) => {
                    self.reopened.insert(id.clone());
                    host.force_send(message);
                }
                _ => host.force_send(message),
            }
        }
        // The lists may have changed while there was no host, so the client is told to fetch them
        // again.
        if self.replay.contains_key(protocol::INITIALIZED) {
            for (_, method) in protocol::LIST_NOTICES {
                self.client.force_send(&Message::Notification(Notification::bare(method)));
            }
        }
    }
}

/// Parses the messages of a line. One that cannot be parsed is skipped here, and left to the host
/// to refuse.
fn messages(line: &Bytes) -> Vec<Message> {
    let parts = Message::split_batch(line, usize::MAX).unwrap_or_else(|| vec![line.clone()]);
    parts.iter().filter_map(|part| Message::parse(part, usize::MAX).ok()).collect()
}

fn listen_key(id: &Json) -> String {
    format!("{} {}", protocol::LISTEN, id.text())
}
