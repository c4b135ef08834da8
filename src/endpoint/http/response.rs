//! The response to one HTTP request. It is plain JSON if the answer is the first message, and
//! otherwise an event stream.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use parking_lot::Mutex;
use rmcp::transport::common::http_header::{EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::session::SessionGuard;
use crate::endpoint::sink::{Sink, too_slow};
use crate::mcp::{Framing, Message, Outbox, Refused, RpcError};
use crate::util::large::aside;

/// A silent stream gets a comment this often, since proxies and clients give up on a silent
/// connection. A response also waits this long for its first message before it becomes a stream.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const EVENT: Framing = Framing { before: b"event: message\ndata: ", after: b"\n\n" };
const COMMENT: &[u8] = b":\n\n";
/// Answers up to this size go out however much else is unsent: the socket takes them at once.
const SMALL: usize = 16 << 10;
/// Past the limit, one answer may take this fraction of what is left of the reserve.
const SHARES: usize = 16;

/// Counts the bytes of large answers that clients have not taken yet, over all connections.
#[derive(Clone, Default)]
pub struct UnsentBytes(Arc<AtomicUsize>);

/// The writing end of one response. Dropping it ends the response's event stream.
pub struct ResponseSink {
    /// Carries the answer if no other message precedes it, so that it can be sent as plain JSON.
    json_answer: Mutex<Option<oneshot::Sender<Message>>>,
    events: Arc<Outbox>,
    unsent: UnsentBytes,
    limit: usize,
}

/// The reading end of a [`ResponseSink`].
pub struct ResponseBody {
    json_answer: oneshot::Receiver<Message>,
    events: Events,
}

struct Events {
    outbox: Arc<Outbox>,
    unsent: UnsentBytes,
}

pub fn open(unsent: &UnsentBytes, limit: usize) -> (ResponseSink, ResponseBody) {
    let (sender, json_answer) = oneshot::channel();
    let outbox = Arc::new(Outbox::new(limit));
    let sink = ResponseSink {
        json_answer: Mutex::new(Some(sender)),
        events: outbox.clone(),
        unsent: unsent.clone(),
        limit,
    };
    (sink, ResponseBody { json_answer, events: Events { outbox, unsent: unsent.clone() } })
}

impl ResponseSink {
    /// Sends a comment, since some clients and proxies show no headers until a byte follows.
    pub fn send_comment(&self) {
        let _ = self.events.send_with(|out| out.extend_from_slice(COMMENT));
    }
}

impl Sink for ResponseSink {
    fn send(&self, message: Message) -> bool {
        let is_over_limit = !self.unsent.admits(message.size(), self.limit);
        let message = match message {
            Message::Response(id, _) if is_over_limit => {
                Message::Response(id, Err(too_slow(Refused::Backlog(self.limit))))
            }
            _ if is_over_limit => return false,
            message => message,
        };
        let is_answer = matches!(message, Message::Response(..) | Message::Batch(_));
        let message = match self.json_answer.lock().take() {
            Some(json_answer) if is_answer => match json_answer.send(message) {
                Ok(()) => return true,
                Err(message) => message,
            },
            _ => message,
        };
        let sent = self.events.send_framed(&message, &EVENT);
        if sent.is_err() {
            self.events.abandon();
        } else if is_answer {
            self.events.close();
        }
        sent.is_ok()
    }

    fn is_congested(&self) -> bool {
        self.events.is_congested()
    }
}

impl Drop for ResponseSink {
    fn drop(&mut self) {
        self.events.close();
    }
}

impl ResponseBody {
    /// Waits for the first message before it makes the response, since some errors must show in the
    /// status. `session` is dropped when the response has been sent or the client has gone.
    pub async fn respond(
        mut self,
        status_of: fn(&RpcError) -> StatusCode,
        session: Option<SessionGuard>,
        shut_out: &CancellationToken,
    ) -> Response {
        let answer = timeout(KEEP_ALIVE, &mut self.json_answer).await.ok().and_then(Result::ok);
        self.json_answer.close();
        let Some(answer) = answer.or_else(|| self.json_answer.try_recv().ok()) else {
            return self.stream(session, shut_out);
        };
        let status = if let Message::Response(_, Err(error)) = &answer {
            status_of(error)
        } else {
            StatusCode::OK
        };
        let size = answer.size();
        let body = aside(size, move || {
            let mut body = Vec::with_capacity(size);
            answer.write(&mut body);
            body
        });
        let mut response = Response::new(self.events.unsent.count(body).into());
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, const { HeaderValue::from_static(JSON_MIME_TYPE) });
        response
    }

    /// Answers with an event stream. `held` is dropped when the stream ends, when the client has
    /// gone, or when `shut_out` is cancelled, which also discards whatever is still unsent.
    pub fn stream(self, held: impl Send + 'static, shut_out: &CancellationToken) -> Response {
        // A task watches the token, since a stream is not polled while its client reads nothing.
        let shut_out = shut_out.clone();
        let outbox = self.events.outbox.clone();
        let held = AbortOnDropHandle::new(tokio::spawn(async move {
            let _held = held;
            shut_out.cancelled().await;
            outbox.abandon();
        }));
        let chunks = futures_util::stream::unfold((self.events, held), |(events, held)| async {
            let chunk = match timeout(KEEP_ALIVE, events.outbox.next()).await {
                Ok(chunk) => events.unsent.count(chunk?),
                Err(_) => Bytes::from_static(COMMENT),
            };
            Some((Ok::<_, Infallible>(chunk), (events, held)))
        });
        let headers = [(CONTENT_TYPE, EVENT_STREAM_MIME_TYPE), (CACHE_CONTROL, "no-cache")];
        (headers, [("x-accel-buffering", "no")], Body::from_stream(chunks)).into_response()
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.outbox.abandon();
    }
}

impl UnsentBytes {
    /// Says whether a message of `size` bytes may be sent. Past the limit there is a reserve of
    /// twice as much, which is handed out in small shares only. Huge answers that nobody reads are
    /// then refused, while other clients' ordinary ones still go out.
    fn admits(&self, size: usize, limit: usize) -> bool {
        let unsent = self.0.load(Relaxed);
        let share = limit.saturating_mul(3).saturating_sub(unsent) / SHARES;
        unsent <= limit || size <= SMALL.max(share)
    }

    fn count(&self, bytes: Vec<u8>) -> Bytes {
        if bytes.len() <= SMALL {
            return bytes.into();
        }
        self.0.fetch_add(bytes.len(), Relaxed);
        Bytes::from_owner(CountedBytes { bytes, unsent: self.clone() })
    }
}

/// Bytes that count as unsent until the HTTP server has written and dropped them.
struct CountedBytes {
    bytes: Vec<u8>,
    unsent: UnsentBytes,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for CountedBytes {
    fn drop(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        self.unsent.0.fetch_sub(bytes.len(), Relaxed);
        aside(bytes.len(), || drop(bytes));
    }
}
