//! A link is one transport to a toolkit, together with the requests that are in flight on it. This
//! file has its state, and the ways in which it ends.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{RequestFailure, Tap};
use crate::Diagnostic;
use crate::harness::{Limits, Spec};
use crate::mcp::caller::{Caller, ClientId, PrincipalId};
use crate::mcp::listing::Listing;
use crate::mcp::{Json, Message, Notification, Object, Outbox, Refused};
use crate::util::secrets::Secrets;
use crate::util::timeout::timeout;

/// How long a message that needs no answer may take to be delivered.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// How many of the requests that ended with no answer are remembered.
const MOST_ABANDONED: usize = 1024;

/// How messages reach a toolkit. What comes back is handed to [`Link::receive`].
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends a message. If the response comes on a stream of its own, as on HTTP, this also reads
    /// that stream until the response has come.
    async fn send(&self, link: &Arc<Link>, message: Message) -> Result<(), RequestFailure>;

    /// Tells the toolkit that the link has ended.
    async fn close(&self, _link: &Link) {}

    /// Returns the queue of a transport that can send without waiting, as stdio can. A call then
    /// puts its request there directly, and needs no future for the sending.
    fn outbox(&self) -> Option<&Outbox> {
        None
    }

    /// How long `server/discover` may go unanswered before `initialize` is tried too.
    fn probe_timeout(&self) -> Duration {
        Duration::from_secs(2)
    }

    /// Takes note of the revision that `initialize` settled on.
    fn set_revision(&self, _revision: &str) {}

    /// Opens the stream on which a legacy toolkit sends messages outside any call. Only streamable
    /// HTTP has a separate stream for those.
    async fn listen(self: Arc<Self>, _link: &Arc<Link>) {}

    /// Takes note of lists that have just been read, and removes the tools that cannot be called
    /// over this transport.
    fn note_listing(&self, _listing: &mut Listing) {}

    /// Tells whether a request is cancelled by closing its stream, so that no notification is
    /// needed.
    fn cancels_by_closing_stream(&self) -> bool {
        false
    }

    /// Tells whether the toolkit can send requests of its own, such as `elicitation/create`.
    fn carries_server_requests(&self) -> bool {
        true
    }
}

/// Receives what a toolkit sends outside any call. No method may block.
pub trait LinkListener: Send + Sync {
    fn notify(&self, notice: Notification);
    /// Takes a line for the toolkit's log: output that is no message, or a message that no client
    /// is to get.
    fn log(&self, line: &[u8]);
    /// Takes a warning that the toolkit has run into a limit.
    fn warn(&self, warning: String);

    /// Returns the toolkit's secrets, or `None` if its settings let agents see its credentials.
    fn secrets_to_mask(&self) -> Option<&Secrets> {
        None
    }

    /// Returns the host's tap with the toolkit's spec, or `None` while nobody watches.
    fn watched_tap(&self) -> Option<(&Tap, &Arc<Spec>)> {
        None
    }
}

pub struct Link {
    pub(super) transport: Arc<dyn Transport>,
    pub(super) limits: Limits,
    pub(super) listener: Box<dyn LinkListener>,
    /// The host's stdio client, if the toolkit was started for it. It gets the messages that come
    /// while no call is in flight.
    pub(super) stdio_client: Option<Arc<Caller>>,
    pub(super) calls: Mutex<PendingCalls>,
    pub(super) server_requests: Mutex<ServerRequests>,
    pub(super) rate: Mutex<NotificationRate>,
    /// Wakes its waiters when a modern toolkit acknowledges a `subscriptions/listen`.
    pub(super) acknowledged: Notify,
    ended: CancellationToken,
}

/// The requests that kitbag has sent on a link. One lock guards them all, so that none can be
/// opened after the link has ended.
#[derive(Default)]
pub(super) struct PendingCalls {
    pub last_id: u64,
    pub open: HashMap<u64, PendingCall>,
    /// When the deadlines are next checked, and the task that does it.
    pub timer: Option<(Instant, AbortOnDropHandle<()>)>,
    /// Why the link has ended, or `None` while it takes requests.
    pub end_reason: Option<Diagnostic>,
    pub users: Users,
    /// The latest requests that ended with no answer. One that comes late has no wrong id.
    abandoned: VecDeque<u64>,
    /// When the toolkit last answered with a wrong id.
    pub last_wrong_id: Option<Instant>,
}

impl PendingCalls {
    /// Takes out a request that the toolkit has not answered.
    pub fn abandon(&mut self, id: u64) -> Option<PendingCall> {
        let call = self.open.remove(&id)?;
        if self.abandoned.len() == MOST_ABANDONED {
            self.abandoned.pop_front();
        }
        self.abandoned.push_back(id);
        Some(call)
    }

    /// Tells whether the toolkit may still answer with this id.
    pub fn expects(&self, id: u64) -> bool {
        // Ending a link forgets its open requests.
        let was_forgotten = self.end_reason.is_some() && id <= self.last_id;
        self.open.contains_key(&id) || self.abandoned.contains(&id) || was_forgotten
    }
}

/// The principals whose requests have been sent on one link. The toolkit may speak of any of those
/// requests at any later time, so a principal is never taken out again.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Users {
    #[default]
    Nobody,
    One(PrincipalId),
    Several,
}

impl Users {
    pub fn add(&mut self, caller: &Caller) {
        let only_this = Self::One(caller.client.principal.id);
        *self = if [Self::Nobody, only_this].contains(self) { only_this } else { Self::Several };
    }
}

/// One request to the toolkit that has not been answered yet.
pub(super) struct PendingCall {
    /// Where the outcome goes. It is `None` once the call has timed out.
    pub answer: Option<oneshot::Sender<Result<Object, RequestFailure>>>,
    /// Who made the request, or `None` if it is one of kitbag's own.
    pub caller: Option<Arc<Caller>>,
    /// The progress token that the caller chose. Two callers may choose the same, so the toolkit is
    /// given the call's id instead.
    pub progress_token: Option<Json>,
    /// How long the call may go without an answer or progress.
    pub time_limit: Duration,
    pub began: Instant,
    pub last_activity: Instant,
    /// How many of the toolkit's open questions may belong to this call.
    pub open_server_requests: usize,
    pub method: Cow<'static, str>,
}

/// Reads the id of one of kitbag's requests. Those are numbers, but some servers hand them back as
/// text.
pub(super) fn call_id(id: &Json) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

impl PendingCall {
    pub fn end(&mut self, outcome: Result<Object, RequestFailure>) {
        if let Some(answer) = self.answer.take() {
            let _ = answer.send(outcome);
        }
    }
}

/// The requests that a legacy toolkit has sent, such as `elicitation/create`.
#[derive(Default)]
pub(super) struct ServerRequests {
    pub open: HashMap<Json, OpenRequest>,
    /// The calls that were cancelled lately, each with its client and the time. The toolkit may not
    /// have noticed yet, so a new request could still come from one of them.
    pub cancelled_calls: VecDeque<(u64, ClientId, Instant)>,
}

/// A toolkit's request that a client has been asked to answer.
pub(super) struct OpenRequest {
    /// The ids of the calls that the request may belong to.
    pub calls: Vec<u64>,
    /// The task that waits for the client's answer. Dropping it withdraws the question.
    pub _task: AbortOnDropHandle<()>,
}

/// How many notifications the current second has brought.
#[derive(Default)]
pub(super) struct NotificationRate {
    pub since: Option<Instant>,
    pub count: u32,
}

impl Link {
    pub fn new(
        transport: Arc<dyn Transport>,
        limits: Limits,
        listener: Box<dyn LinkListener>,
        stdio_client: Option<Arc<Caller>>,
    ) -> Arc<Self> {
        let mut calls = PendingCalls::default();
        if let Some(client) = &stdio_client {
            calls.users.add(client);
        }
        Arc::new(Self {
            transport,
            limits,
            listener,
            stdio_client,
            calls: Mutex::new(calls),
            server_requests: Mutex::default(),
            rate: Mutex::default(),
            acknowledged: Notify::new(),
            ended: CancellationToken::new(),
        })
    }

    /// Makes the link refuse new requests. Those in flight may still be answered.
    pub fn retire(&self, why: Diagnostic) {
        self.calls.lock().end_reason.get_or_insert(why);
        self.ended.cancel();
    }

    /// Retires the link, and returns the failure for a request that is known not to have run.
    pub(super) fn not_sent(&self, why: Diagnostic) -> RequestFailure {
        self.retire(why.clone());
        RequestFailure::NotSent(why)
    }

    /// Makes the link refuse new requests, and fails those in flight.
    pub fn end(&self, why: &Diagnostic) {
        let open = {
            let mut calls = self.calls.lock();
            calls.end_reason = Some(why.clone());
            std::mem::take(&mut calls.open)
        };
        self.ended.cancel();
        *self.server_requests.lock() = ServerRequests::default();
        for mut call in open.into_values() {
            call.end(Err(RequestFailure::Lost(why.clone())));
        }
    }

    /// Ends the link from this side, and tells the toolkit so.
    pub async fn close(&self) {
        let why = self.calls.lock().end_reason.clone();
        self.end(&why.unwrap_or_else(|| Diagnostic::new("the connection was closed")));
        self.transport.close(self).await;
    }

    pub fn has_ended(&self) -> bool {
        self.calls.lock().end_reason.is_some()
    }

    pub async fn ended(&self) -> Diagnostic {
        self.ended.cancelled().await;
        self.calls
            .lock()
            .end_reason
            .clone()
            .unwrap_or_else(|| Diagnostic::new("the connection ended"))
    }

    /// Sends a message that needs no answer, without waiting for its delivery.
    pub(super) fn post(self: &Arc<Self>, message: Message) {
        if let Some(outbox) = self.transport.outbox() {
            self.tap_sent(&message);
            let _ = outbox.send(&message);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let link = self.clone();
            runtime.spawn(async move { link.deliver(message).await });
        }
    }

    pub(super) fn enqueue(&self, outbox: &Outbox, message: Message) -> Result<(), RequestFailure> {
        outbox.send(&message).map_err(|refused| {
            let why = Diagnostic::new(refused.to_string());
            match refused {
                Refused::Closed => self.not_sent(why),
                Refused::Backlog(_) => RequestFailure::Lost(why),
            }
        })
    }

    pub(super) async fn deliver(self: &Arc<Self>, message: Message) -> Result<(), RequestFailure> {
        self.tap_sent(&message);
        let sent = timeout(DELIVERY_TIMEOUT, self.transport.send(self, message));
        sent.await.unwrap_or(Err(RequestFailure::timed_out(DELIVERY_TIMEOUT)))
    }

    /// Runs `work` for as long as the link lasts.
    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(work));
    }

    /// Ends a request that has had no answer of its own, though one may still come.
    pub(super) fn give_up(&self, id: u64, outcome: Result<Object, RequestFailure>) {
        let call = self.calls.lock().abandon(id);
        if let Some(mut call) = call {
            call.end(outcome);
        }
    }

    /// Ends a request with the toolkit's answer.
    pub(super) fn complete(&self, id: u64, outcome: Result<Object, RequestFailure>) {
        let call = self.calls.lock().open.remove(&id);
        match call {
            Some(mut call) => call.end(outcome),
            None => self.server_requests.lock().cancelled_calls.retain(|(call, ..)| *call != id),
        }
    }

    pub(super) fn has_several_users(&self) -> bool {
        self.calls.lock().users == Users::Several
    }

    pub(super) fn is_pending(&self, id: u64) -> bool {
        self.calls.lock().open.contains_key(&id)
    }
}
