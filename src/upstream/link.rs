//! The requests in flight on one transport, and the end of that transport.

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

use super::Failure;
use crate::Diagnostic;
use crate::harness::Limits;
use crate::mcp::caller::{Caller, ClientId, PrincipalId};
use crate::mcp::listing::Listing;
use crate::mcp::{Json, Message, Notification, Object, Outbox, Refused};
use crate::util::secrets::Secrets;
use crate::util::timeout::timeout;

/// How long a message that needs no answer may take to be delivered.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

/// How messages reach a toolkit. What comes back is handed to [`Link::receive`].
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends a message. Where its response has a stream of its own, reads that to the response.
    async fn send(&self, link: &Arc<Link>, message: Message) -> Result<(), Failure>;

    /// Tells the toolkit that the link has ended.
    async fn close(&self, _link: &Link) {}

    /// The queue of a transport that can send without waiting.
    fn outbox(&self) -> Option<&Outbox> {
        None
    }

    /// How long `server/discover` may go unanswered before `initialize` is tried too.
    fn probe_timeout(&self) -> Duration {
        Duration::from_secs(2)
    }

    /// Takes note of the revision that `initialize` settled on.
    fn set_revision(&self, _revision: &str) {}

    /// Opens the way for what a legacy toolkit sends outside any call, if it needs opening.
    async fn listen(self: Arc<Self>, _link: &Arc<Link>) {}

    /// Takes note of lists that have just been read, and drops the tools that it cannot call.
    fn note_listing(&self, _listing: &mut Listing) {}

    fn cancels_by_closing_stream(&self) -> bool {
        false
    }

    fn carries_server_requests(&self) -> bool {
        true
    }
}

/// Receives what a toolkit sends outside any call. No method may block.
pub trait Listener: Send + Sync {
    fn notify(&self, notice: Notification);
    /// Takes output that is no message, or that no client is to get.
    fn log(&self, line: &[u8]);
    /// The toolkit has run into a limit.
    fn warn(&self, warning: String);

    /// The toolkit's secrets, while agents are not to get its credentials.
    fn secrets_to_mask(&self) -> Option<&Secrets> {
        None
    }
}

pub struct Link {
    pub(super) transport: Arc<dyn Transport>,
    pub(super) limits: Limits,
    pub(super) listener: Box<dyn Listener>,
    /// The one client that this toolkit was started for, if there is such.
    pub(super) owner: Option<Arc<Caller>>,
    pub(super) calls: Mutex<Calls>,
    pub(super) server_requests: Mutex<ServerRequests>,
    pub(super) rate: Mutex<NotificationRate>,
    /// Fires when the toolkit acknowledges a subscription.
    pub(super) acknowledged: Notify,
    ended: CancellationToken,
}

#[derive(Default)]
pub(super) struct Calls {
    pub last_id: u64,
    pub open: HashMap<u64, Call>,
    /// When the deadlines are next checked, and the task that does it.
    pub timer: Option<(Instant, AbortOnDropHandle<()>)>,
    pub end_reason: Option<Diagnostic>,
    pub users: Users,
}

/// Whose requests a toolkit has been sent on one link. It may speak of any of them at any later time.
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

pub(super) struct Call {
    /// `None` once it has timed out.
    pub answer: Option<oneshot::Sender<Result<Object, Failure>>>,
    /// `None` for kitbag's own requests.
    pub caller: Option<Arc<Caller>>,
    /// The caller's own token. The toolkit is given the call's id instead, which is unique.
    pub progress_token: Option<Json>,
    pub time_limit: Duration,
    pub began: Instant,
    pub last_activity: Instant,
    pub open_server_requests: usize,
    /// Whether it is a `subscriptions/listen`, the one request that a server may cancel.
    pub is_listen: bool,
}

/// One of kitbag's ids, which some servers hand back as text.
pub(super) fn number(id: &Json) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

impl Call {
    pub fn end(&mut self, outcome: Result<Object, Failure>) {
        if let Some(answer) = self.answer.take() {
            let _ = answer.send(outcome);
        }
    }
}

/// The requests that a legacy toolkit has sent, such as `elicitation/create`.
#[derive(Default)]
pub(super) struct ServerRequests {
    pub open: HashMap<Json, OpenRequest>,
    /// Calls that were cancelled lately, and that a new request could still come from.
    pub cancelled_calls: VecDeque<(u64, ClientId, Instant)>,
}

pub(super) struct OpenRequest {
    /// The calls that it may belong to.
    pub calls: Vec<u64>,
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
        listener: Box<dyn Listener>,
        owner: Option<Arc<Caller>>,
    ) -> Arc<Self> {
        let mut calls = Calls::default();
        if let Some(owner) = &owner {
            calls.users.add(owner);
        }
        Arc::new(Self {
            transport,
            limits,
            listener,
            owner,
            calls: Mutex::new(calls),
            server_requests: Mutex::default(),
            rate: Mutex::default(),
            acknowledged: Notify::new(),
            ended: CancellationToken::new(),
        })
    }

    /// Takes no more requests. Those in flight may still be answered.
    pub fn retire(&self, why: Diagnostic) {
        self.calls.lock().end_reason.get_or_insert(why);
        self.ended.cancel();
    }

    /// Retires the link over a request that is known not to have run.
    pub(super) fn not_sent(&self, why: Diagnostic) -> Failure {
        self.retire(why.clone());
        Failure::NotSent(why)
    }

    /// Takes no more requests, and fails those in flight.
    pub fn end(&self, why: &Diagnostic) {
        let open = {
            let mut calls = self.calls.lock();
            calls.end_reason = Some(why.clone());
            std::mem::take(&mut calls.open)
        };
        self.ended.cancel();
        *self.server_requests.lock() = ServerRequests::default();
        open.into_values().for_each(|mut call| call.end(Err(Failure::Lost(why.clone()))));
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
            let _ = outbox.send(&message);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let link = self.clone();
            runtime.spawn(async move { link.deliver(message).await });
        }
    }

    pub(super) fn enqueue(&self, outbox: &Outbox, message: Message) -> Result<(), Failure> {
        outbox.send(&message).map_err(|refused| {
            let why = Diagnostic::new(refused.to_string());
            match refused {
                Refused::Closed => self.not_sent(why),
                Refused::Backlog(_) => Failure::Lost(why),
            }
        })
    }

    pub(super) async fn deliver(self: &Arc<Self>, message: Message) -> Result<(), Failure> {
        let sent = timeout(DELIVERY_TIMEOUT, self.transport.send(self, message));
        sent.await.unwrap_or(Err(Failure::timed_out(DELIVERY_TIMEOUT)))
    }

    /// Runs `work` for as long as the link lasts.
    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(work));
    }

    pub(super) fn complete(&self, id: u64, outcome: Result<Object, Failure>) {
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
