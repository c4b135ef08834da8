//! The streamable HTTP transport. Each message is a POST, which is answered by JSON or by an event
//! stream.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use rmcp::transport::common::http_header::{
    EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_MCP_METHOD, HEADER_MCP_NAME,
    HEADER_MCP_PROTOCOL_VERSION, HEADER_SESSION_ID,
};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::events::{EventStream, deliver_event, events, is_event_stream};
use super::remote::{HttpRequest, RemoteServer, read_body, read_json, status_failure};
use crate::Diagnostic;
use crate::mcp::headers::MirroredArgument;
use crate::mcp::listing::Listing;
use crate::mcp::{Message, Request, RpcError, headers, protocol};
use crate::upstream::quirks::session::{Rejection, SessionCheck, session_lost};
use crate::upstream::{Link, RequestFailure, Transport};
use crate::util::timeout::timeout;

/// The time allowed for what no caller needs, such as the end of a stream, and the default pause
/// before a stream is opened again.
const SHORT_WAIT: Duration = Duration::from_secs(1);
/// How long a start waits for the GET stream to open. It is short because some servers hold back a
/// stream's headers until its first event.
const GET_STREAM_WAIT: Duration = Duration::from_millis(250);
/// Bounds on a stream's `retry` field, where 0 would have kitbag reconnect in a busy loop.
const SHORTEST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub struct HttpTransport {
    server: RemoteServer,
    session: Mutex<Option<HeaderValue>>,
    session_check: SessionCheck,
    /// The revision that a legacy handshake settled on. A modern connection leaves it unset.
    revision: OnceLock<String>,
    /// For each tool, the arguments that its schema asks to have repeated in headers.
    mirrors: Mutex<HashMap<Box<str>, Vec<MirroredArgument>>>,
}

enum Error {
    /// The server turned the request away, perhaps because it has forgotten the session.
    Rejected(Rejection),
    Failed(RequestFailure),
}

impl From<RequestFailure> for Error {
    fn from(failure: RequestFailure) -> Self {
        Self::Failed(failure)
    }
}

impl Error {
    fn rejected(status: StatusCode, text: impl Into<String>, failure: RequestFailure) -> Self {
        Self::Rejected(Rejection { status, text: text.into(), failure })
    }

    /// Makes a rejection of a JSON-RPC error that has no id, and came with a status of success.
    fn without_id(error: RpcError) -> Self {
        Self::rejected(StatusCode::OK, error.to_string(), RequestFailure::Rpc(error))
    }

    fn into_failure(self) -> RequestFailure {
        let (Self::Rejected(Rejection { failure, .. }) | Self::Failed(failure)) = self;
        failure
    }
}

/// How far an event stream has been read, and when the server wants it reopened.
#[derive(Default)]
struct StreamPosition {
    last_id: Option<String>,
    retry: Option<Duration>,
}

impl HttpTransport {
    pub fn new(server: RemoteServer) -> Self {
        Self {
            server,
            session: Mutex::default(),
            session_check: SessionCheck::default(),
            revision: OnceLock::new(),
            mirrors: Mutex::default(),
        }
    }

    fn is_legacy(&self) -> bool {
        self.revision.get().is_some()
    }

    fn has_session(&self) -> bool {
        self.session.lock().is_some()
    }

    async fn post_request(
        &self,
        link: &Arc<Link>,
        message: &Message,
        id: Option<u64>,
        request: &Request,
    ) -> Result<(), Error> {
        let is_initialize = request.method == protocol::INITIALIZE;
        if is_initialize {
            // An earlier `initialize` that was refused may have left a session id behind.
            self.session.lock().take();
        }
        let post = || self.request(link, self.post(message));
        let response = match post().await {
            // A busy server may close a kept connection just as it is reused. Discovery and lists
            // change nothing, so they are safe to send again.
            Err(Error::Failed(RequestFailure::Lost(_)))
                if request.method == protocol::DISCOVER || request.method.ends_with("/list") =>
            {
                Box::pin(post()).await?
            }
            response => response?,
        };
        if is_initialize {
            *self.session.lock() = response.headers().get(HEADER_SESSION_ID).cloned();
        }
        let status = response.status();
        if is_event_stream(&response) {
            return self.follow(link, events(response, link.limits.message_bytes), id).await;
        }
        match read_json(response, link, id).await? {
            Some(error) => Err(Error::without_id(error)),
            // After a 202 the answer comes on the GET stream. With any other status, the body
            // should have held it.
            None if status == StatusCode::ACCEPTED => Ok(()),
            None => Err(status_failure(status, b"").into()),
        }
    }

    /// Reads a call's stream until its answer comes. A legacy stream that breaks is resumed if its
    /// events had ids.
    async fn follow(
        &self,
        link: &Arc<Link>,
        mut stream: EventStream,
        id: Option<u64>,
    ) -> Result<(), Error> {
        let mut position = StreamPosition::default();
        loop {
            let why = match position.read(&mut stream, link, id).await {
                Ok(()) => break,
                Err(Error::Failed(why)) if position.last_id.is_some() && self.is_legacy() => why,
                Err(error) => return Err(error),
            };
            sleep(position.delay()).await;
            stream = self.open_stream(link, &position).await.map_err(|_| why)?;
        }
        // Reading on to the end lets the connection be used again.
        tokio::spawn(timeout(SHORT_WAIT, stream.count()));
        Ok(())
    }

    async fn open_stream(
        &self,
        link: &Link,
        position: &StreamPosition,
    ) -> Result<EventStream, Error> {
        let mut headers = self.session_headers(EVENT_STREAM_MIME_TYPE);
        if let Some(id) = &position.last_id {
            insert(&mut headers, HEADER_LAST_EVENT_ID, id);
        }
        let response = self.request(link, self.server.bodiless(Method::GET, headers)).await?;
        if !is_event_stream(&response) {
            return Err(status_failure(response.status(), b"").into());
        }
        Ok(events(response, link.limits.message_bytes))
    }

    /// Sends a request, and turns any status other than success into an error.
    async fn request(&self, link: &Link, request: HttpRequest<'_>) -> Result<Response, Error> {
        let response = match self.server.send(link, request).await {
            Err(failure @ RequestFailure::LoginNeeded(_)) => {
                return Err(Error::rejected(StatusCode::UNAUTHORIZED, "", failure));
            }
            response => response?,
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = read_body(response, link.limits.message_bytes).await?;
        link.receive_error_body(&body);
        let parsed = Message::parse(&body, link.limits.nesting);
        let parsed = parsed.and_then(|message| link.masked(message, &body, None));
        let body = link.masked_text(&body);
        let failure = match parsed {
            Ok(Message::Response(id, Err(error))) if !id.is_null() || error.is_modern() => {
                RequestFailure::Rpc(error)
            }
            _ => status_failure(status, &body),
        };
        Err(Error::rejected(status, String::from_utf8_lossy(&body), failure))
    }

    fn post(&self, message: &Message) -> HttpRequest<'_> {
        let mut headers = self.session_headers("application/json, text/event-stream");
        if let Message::Request(_, request) | Message::Notification(request) = message {
            self.mirror(request, &mut headers);
        }
        if !self.is_legacy()
            && !matches!(message, Message::Request(_, it) if it.method == protocol::INITIALIZE)
        {
            insert(&mut headers, HEADER_MCP_PROTOCOL_VERSION, protocol::MODERN);
        }
        HttpRequest::post(&self.server.url, headers, message)
    }

    fn session_headers(&self, accept: &'static str) -> HeaderMap {
        let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(accept))]);
        if let Some(session) = self.session.lock().as_ref().and_then(|it| it.to_str().ok()) {
            insert(&mut headers, HEADER_SESSION_ID, session);
        }
        if let Some(revision) = self.revision.get() {
            insert(&mut headers, HEADER_MCP_PROTOCOL_VERSION, revision);
        }
        headers
    }

    /// Repeats a request's method, name and chosen arguments in headers, as the modern era demands.
    /// Legacy servers ignore these headers, but proxies in front of them can use them.
    fn mirror(&self, request: &Request, headers: &mut HeaderMap) {
        insert(headers, HEADER_MCP_METHOD, &request.method);
        let Some(name) = headers::name_of(request) else { return };
        insert(headers, HEADER_MCP_NAME, &headers::encode(&name));
        if request.method != protocol::CALL_TOOL {
            return;
        }
        for mirror in self.mirrors.lock().get(&*name).into_iter().flatten() {
            if let Some(value) = mirror.value(&request.params) {
                insert(headers, &mirror.header, &headers::encode(&value));
            }
        }
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn send(&self, link: &Arc<Link>, message: Message) -> Result<(), RequestFailure> {
        let Message::Request(id, request) = &message else {
            let response =
                self.request(link, self.post(&message)).await.map_err(Error::into_failure)?;
            let _ = timeout(SHORT_WAIT, read_body(response, link.limits.message_bytes)).await;
            return Ok(());
        };
        match self.post_request(link, &message, id.as_u64(), request).await {
            Err(Error::Rejected(rejection))
                if rejection.status == StatusCode::NOT_FOUND && self.has_session() =>
            {
                Err(session_lost(link, rejection.failure))
            }
            Err(Error::Rejected(rejection)) => {
                Err(self.session_check.judge(link, &request.method, rejection).await)
            }
            outcome => outcome.map_err(Error::into_failure),
        }
    }

    async fn close(&self, link: &Link) {
        let delete = async {
            let request = self.server.bodiless(Method::DELETE, self.session_headers("*/*"));
            self.server.send_with(link, &request, self.server.token().await?.as_deref()).await
        };
        if self.has_session() {
            let _ = timeout(SHORT_WAIT, delete).await;
        }
    }

    /// The wait is long, because nearly every legacy server refuses `server/discover` over HTTP at
    /// once. Silence there means that the server is busy.
    fn probe_timeout(&self) -> Duration {
        Duration::from_secs(20)
    }

    fn set_revision(&self, revision: &str) {
        self.revision.get_or_init(|| revision.to_owned());
    }

    /// Keeps the GET stream open, if the server offers one.
    async fn listen(self: Arc<Self>, link: &Arc<Link>) {
        let (opening, opened) = oneshot::channel::<()>();
        let mut opening = Some(opening);
        let reader = link.clone();
        link.spawn(async move {
            let mut position = StreamPosition::default();
            loop {
                let stream = self.open_stream(&reader, &position).await;
                let stream = match (stream, opening.take()) {
                    // A first GET may be refused because the server has no such route, but a later
                    // one may have lost its session.
                    (Err(Error::Rejected(rejection)), None)
                        if rejection.status != StatusCode::CONFLICT =>
                    {
                        Err(self.session_check.judge(&reader, "GET", rejection).await)
                    }
                    (stream, _) => stream.map_err(Error::into_failure),
                };
                match stream {
                    Ok(mut stream) => {
                        let _ = position.read(&mut stream, &reader, None).await;
                    }
                    Err(RequestFailure::Lost(_) | RequestFailure::Status(409 | 500.., _)) => {
                        sleep(5 * SHORT_WAIT).await
                    }
                    // The server may only have forgotten the last event id.
                    Err(_) if position.last_id.take().is_some() => {}
                    Err(_) => return,
                }
                sleep(position.delay()).await;
            }
        });
        let _ = timeout(GET_STREAM_WAIT, opened).await;
    }

    fn note_listing(&self, listing: &mut Listing) {
        if self.is_legacy() {
            return self.session_check.note_listing(listing);
        }
        let mut mirrors = HashMap::new();
        listing.tools.retain(|tool| match MirroredArgument::all_of(&tool.json) {
            Ok(found) => mirrors.insert(tool.key.clone(), found).is_none(),
            Err(fault) => {
                listing.warnings.push(format!("tool `{}` is left out: {fault}", tool.key));
                false
            }
        });
        *self.mirrors.lock() = mirrors;
    }

    fn cancels_by_closing_stream(&self) -> bool {
        !self.is_legacy()
    }

    /// A server can send requests only within a session, and sends none if it answered `initialize`
    /// with the modern revision.
    fn carries_server_requests(&self) -> bool {
        self.has_session() && self.revision.get().is_none_or(|it| it != protocol::MODERN)
    }
}

impl StreamPosition {
    fn delay(&self) -> Duration {
        self.retry.unwrap_or(SHORT_WAIT).clamp(SHORTEST_RETRY, LONGEST_RETRY)
    }

    /// Hands events to the link until the call `id` is answered. With no `id`, it reads until the
    /// stream ends.
    async fn read(
        &mut self,
        stream: &mut EventStream,
        link: &Arc<Link>,
        id: Option<u64>,
    ) -> Result<(), Error> {
        let mut is_first = self.last_id.is_none();
        while id.is_none_or(|id| link.is_pending(id)) {
            let ended = || Err(Diagnostic::new("its stream ended before its answer"));
            let mut event =
                stream.next().await.unwrap_or_else(ended).map_err(RequestFailure::Lost)?;
            self.last_id = event.id.take().or(self.last_id.take());
            self.retry = event.retry.map(Duration::from_millis).or(self.retry);
            let has_data = event.data.as_ref().is_some_and(|data| !data.is_empty());
            match (deliver_event(event, link, id).await, id) {
                (Some(error), _) if is_first => return Err(Error::without_id(error)),
                // Earlier events show that the server had taken the request, so this error is its
                // answer.
                (Some(error), Some(id)) => link.complete(id, Err(RequestFailure::Rpc(error))),
                _ => is_first &= !has_data,
            }
        }
        Ok(())
    }
}

fn insert(headers: &mut HeaderMap, name: &str, value: &str) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        headers.insert(name, value);
    }
}
