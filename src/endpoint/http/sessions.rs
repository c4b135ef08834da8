//! One principal's legacy sessions. A session's id is a signed token of its `initialize`, so any host
//! with the key can resume it, and what is kept here is only a cache.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use foldhash::HashMap;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::error::HttpError;
use super::mcp_headers::McpHeaders;
use super::response::ResponseSink;
use crate::endpoint::Endpoint;
use crate::endpoint::legacy::InitializeParams;
use crate::endpoint::peer::{Peer, Role};
use crate::endpoint::session::{Session, SessionGuard};
use crate::endpoint::sink::Sink;
use crate::gateway::{ClientState, PrincipalState};
use crate::mcp::caller::{Client, Presence, View};
use crate::mcp::{Message, Object};
use crate::util::files::digest;
use crate::util::signer::random_key;
use crate::util::ttl_map::TtlMap;

const ID_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Proxies and clients refuse a header that is longer than this.
const LONGEST_ID: usize = 4000;
/// An unused session is forgotten after this long, until its id is shown again.
pub const IDLE: Duration = Duration::from_secs(30 * 60);
/// This many notifications are kept for a client that has no stream open.
const WAITING: usize = 16;

pub struct Sessions {
    endpoint: Arc<Endpoint>,
    principal: Arc<PrincipalState>,
    view: View,
    /// The open sessions by their ids. Removing one from here ends it.
    open: Mutex<HashMap<String, Arc<HttpSession>>>,
    /// Digests of the ids that were deleted, whose signatures are still good.
    ended: TtlMap<()>,
}

/// What a session's id holds under its signature.
#[derive(Serialize, Deserialize)]
struct SessionId {
    nonce: String,
    #[serde(rename = "terms")]
    params: InitializeParams,
}

impl Sessions {
    pub fn new(endpoint: Arc<Endpoint>, principal: Arc<PrincipalState>, view: View) -> Self {
        Self { endpoint, principal, view, open: Mutex::default(), ended: TtlMap::default() }
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    /// Opens a session for an `initialize` with these `params`, and returns it with its id.
    pub fn begin(&self, params: &Object) -> Result<(Arc<HttpSession>, String), HttpError> {
        let token = SessionId { nonce: random_key(), params: InitializeParams::of(params).brief() };
        let id = self.endpoint.gateway.signer.sign(&token, &self.signing_context(), ID_LIFE);
        if id.len() > LONGEST_ID {
            let why = "the client's capabilities are too large for a session id";
            return Err(HttpError::bad_request(why));
        }
        Ok((self.insert(&id)?, id))
    }

    /// Finds the session that `headers` name, and resumes it from its id if it is not open here.
    pub fn find(&self, headers: &McpHeaders) -> Result<Arc<HttpSession>, HttpError> {
        let missing = "`Mcp-Session-Id` is missing; begin with `initialize`";
        let id = headers.session_id.ok_or_else(|| HttpError::bad_request(missing))?;
        let id = str::from_utf8(id.as_bytes()).unwrap_or_default();
        if headers.names_other_revision {
            let why = "`MCP-Protocol-Version` names no revision that has sessions";
            return Err(HttpError::bad_request(why));
        }
        if let Some(open) = self.open.lock().get(id) {
            open.presence().note_request();
            return Ok(open.clone());
        }
        let token = self.endpoint.gateway.signer.verify::<SessionId>(id, &self.signing_context());
        let was_deleted = self.ended.with(&digest([id]), |()| ()).is_some();
        let (Some(SessionId { params, .. }), false) = (token, was_deleted) else {
            let why = "the session is unknown or has ended";
            return Err(HttpError::new(StatusCode::NOT_FOUND, why));
        };
        let open = self.insert(id)?;
        open.session().legacy.resume(params);
        Ok(open)
    }

    pub fn delete(&self, session: &HttpSession) {
        let _removed = self.open.lock().remove(&session.id);
        let limit = self.endpoint.gateway.options().limits.sessions;
        self.ended.shrink_to(limit.saturating_sub(1), |()| true);
        self.ended.insert(digest([&session.id]), (), ID_LIFE);
    }

    /// Fails every open question, for a host that accepts no more connections and so no answers.
    pub fn fail_questions(&self) {
        for open in self.open.lock().values() {
            open.session().legacy.fail_questions();
        }
    }

    /// Ends the sessions that have had no stream open and no request for [`IDLE`].
    pub fn end_idle(&self) {
        let is_idle = |open: &HttpSession| {
            let absent_since = open.presence().absent_since();
            absent_since.is_some_and(|since| since.elapsed() > IDLE) && !open.session().is_busy()
        };
        let _idle: Vec<_> = self.open.lock().extract_if(|_, open| is_idle(open)).collect();
    }

    fn signing_context(&self) -> [&str; 2] {
        ["session", &self.principal.principal.signing_context]
    }

    fn insert(&self, id: &str) -> Result<Arc<HttpSession>, HttpError> {
        let limit = self.endpoint.gateway.options().limits.sessions;
        let mut all = self.open.lock();
        if all.len() >= limit {
            let why = format_args!("{limit} sessions are open, the limit `kitbag.limits.sessions`");
            return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, why));
        }
        let client = Client::new(self.principal.principal.clone(), self.view.clone());
        client.presence.note_request();
        let state = ClientState::new(&self.principal, client);
        let get_stream = Arc::<GetStream>::default();
        let guard =
            Session::open(Peer::new(&self.endpoint, state, Role::Ordinary), get_stream.clone());
        let open = Arc::new(HttpSession { id: id.to_owned(), guard, get_stream });
        all.insert(id.to_owned(), open.clone());
        Ok(open)
    }
}

/// No request holds one of these across a wait, so it ends as soon as [`Sessions`] lets go of it.
pub struct HttpSession {
    id: String,
    guard: SessionGuard,
    pub get_stream: Arc<GetStream>,
}

impl HttpSession {
    pub fn session(&self) -> &Arc<Session> {
        &self.guard.0
    }

    pub fn presence(&self) -> &Arc<Presence> {
        &self.session().peer.client().presence
    }
}

impl Drop for HttpSession {
    fn drop(&mut self) {
        self.get_stream.close();
    }
}

/// The stream that a client opens with GET, for messages that belong to no request.
#[derive(Default)]
pub struct GetStream {
    sink: Mutex<Option<ResponseSink>>,
    waiting: Mutex<IndexMap<String, Message>>,
}

impl GetStream {
    /// Opens the stream in place of any older one, which may be dead without anyone knowing yet.
    pub fn open(&self, sink: ResponseSink) {
        sink.send_comment();
        for (_, message) in std::mem::take(&mut *self.waiting.lock()) {
            sink.send(message);
        }
        *self.sink.lock() = Some(sink);
    }

    pub fn close(&self) {
        self.sink.lock().take();
    }
}

impl Sink for GetStream {
    fn send(&self, message: Message) -> bool {
        let mut sink = self.sink.lock();
        let sent = sink.as_ref().is_some_and(|sink| sink.send(message.clone()));
        if let (false, Message::Notification(notice)) = (sent, &message) {
            let key = format!("{} {:?}", notice.method, notice.params.get("uri"));
            let mut waiting = self.waiting.lock();
            if waiting.len() < WAITING {
                waiting.insert(key, message);
            }
            *sink = None;
        }
        sent
    }

    fn is_congested(&self) -> bool {
        self.sink.lock().as_ref().is_none_or(ResponseSink::is_congested)
    }
}
