//! Who the clients on HTTP are. A legacy session's id is a signed token of its `initialize`, so any
//! host with the key can resume it, and what is kept here is only a cache.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use foldhash::HashMap;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::error::HttpError;
use super::guard::Identity;
use super::mcp_headers::McpHeaders;
use super::response::ResponseSink;
use crate::endpoint::Endpoint;
use crate::endpoint::legacy::InitializeParams;
use crate::endpoint::peer::{Peer, Role};
use crate::endpoint::session::{Session, SessionGuard};
use crate::endpoint::sink::Sink;
use crate::mcp::caller::{Client, PrincipalId};
use crate::mcp::{Message, Object};
use crate::util::files::digest;
use crate::util::signer::random_key;
use crate::util::ttl_map::TtlMap;

const TOKEN_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Past this, proxies and clients refuse a header.
const LONGEST_TOKEN: usize = 4000;
/// An unused session is forgotten after this long, until its id is shown again.
const IDLE: Duration = Duration::from_secs(30 * 60);
/// How many notifications wait for a client that has no stream open.
const WAITING: usize = 16;

pub struct Sessions {
    endpoint: Arc<Endpoint>,
    open: Mutex<HashMap<String, Arc<HttpSession>>>,
    /// Digests of the ids that were deleted, whose signatures are still good.
    ended: TtlMap<()>,
    /// Modern clients have no identity but their token's, so all its holders count as one.
    modern_clients: Mutex<HashMap<PrincipalId, Arc<Client>>>,
}

#[derive(Serialize, Deserialize)]
struct Token {
    nonce: String,
    #[serde(rename = "terms")]
    params: InitializeParams,
}

impl Sessions {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        let (open, ended, modern_clients) = Default::default();
        Self { endpoint, open, ended, modern_clients }
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub fn modern_client(&self, Identity { principal, view }: &Identity) -> Arc<Client> {
        let mut clients = self.modern_clients.lock();
        if let Some(client) = clients.get(&principal.id).filter(|client| client.view == *view) {
            return client.clone();
        }
        let client =
            Arc::new(Client { is_shared: true, ..Client::new(principal.clone(), view.clone()) });
        clients.insert(principal.id, client.clone());
        client
    }

    /// A new session for an `initialize` with these `params`, and its id.
    pub fn begin(
        &self,
        params: &Object,
        identity: &Identity,
    ) -> Result<(Arc<HttpSession>, String), HttpError> {
        let token = Token { nonce: random_key(), params: InitializeParams::of(params).brief() };
        let context = ["session", &identity.principal.signing_context];
        let id = self.endpoint.gateway.signer.sign(&token, &context, TOKEN_LIFE);
        if id.len() > LONGEST_TOKEN {
            let why = "the client's capabilities are too large for a session id";
            return Err(HttpError::bad_request(why));
        }
        Ok((self.insert(&id, identity)?, id))
    }

    /// The session that `headers` name, resumed from its id if this host does not hold it.
    pub fn find(
        &self,
        headers: &McpHeaders,
        identity: &Identity,
    ) -> Result<Arc<HttpSession>, HttpError> {
        let missing = "`Mcp-Session-Id` is missing; begin with `initialize`";
        let id = headers.session_id.ok_or_else(|| HttpError::bad_request(missing))?;
        let id = str::from_utf8(id.as_bytes()).unwrap_or_default();
        if headers.names_other_revision {
            let why = "`MCP-Protocol-Version` names no revision that has sessions";
            return Err(HttpError::bad_request(why));
        }
        if let Some(open) = self.open.lock().get(id).filter(|open| open.identity == *identity) {
            *open.last_used.lock() = Instant::now();
            return Ok(open.clone());
        }
        let token = self
            .endpoint
            .gateway
            .signer
            .verify::<Token>(id, &["session", &identity.principal.signing_context]);
        let token = token.filter(|_| self.ended.with(&digest([id]), |()| ()).is_none());
        let unknown =
            || HttpError::new(StatusCode::NOT_FOUND, "the session is unknown or has ended");
        let Token { params, .. } = token.ok_or_else(unknown)?;
        let open = self.insert(id, identity)?;
        open.session().legacy.resume(params);
        Ok(open)
    }

    pub fn delete(&self, session: &HttpSession) {
        session.close();
        let _removed = self.open.lock().remove(&session.id);
        let limit = self.endpoint.gateway.options().limits.sessions;
        self.ended.shrink_to(limit.saturating_sub(1), |()| true);
        self.ended.insert(digest([&session.id]), (), TOKEN_LIFE);
    }

    /// For a host that accepts no more connections, so that no answer can reach it.
    pub fn fail_questions(&self) {
        self.open.lock().values().for_each(|open| open.session().legacy.fail_questions());
    }

    pub async fn sweep(&self) -> Infallible {
        loop {
            sleep(IDLE / 10).await;
            // An open stream holds its session.
            let is_idle = |open: &Arc<HttpSession>| {
                Arc::strong_count(open) == 1
                    && open.last_used.lock().elapsed() > IDLE
                    && !open.session().is_busy()
            };
            let _idle: Vec<_> = self.open.lock().extract_if(|_, open| is_idle(open)).collect();
        }
    }

    fn insert(&self, id: &str, identity: &Identity) -> Result<Arc<HttpSession>, HttpError> {
        let limit = self.endpoint.gateway.options().limits.sessions;
        let mut all = self.open.lock();
        if all.len() >= limit && !all.contains_key(id) {
            let why = format_args!("{limit} sessions are open, the limit `kitbag.limits.sessions`");
            return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, why));
        }
        let get_stream = Arc::<GetStream>::default();
        let client = Arc::new(Client::new(identity.principal.clone(), identity.view.clone()));
        let open = Arc::new(HttpSession {
            id: id.to_owned(),
            identity: identity.clone(),
            guard: Session::open(
                Peer::new(&self.endpoint, client, Role::Ordinary),
                get_stream.clone(),
            ),
            get_stream,
            last_used: Mutex::new(Instant::now()),
        });
        if let Some(replaced) = all.insert(id.to_owned(), open.clone()) {
            replaced.close();
        }
        Ok(open)
    }
}

pub struct HttpSession {
    id: String,
    identity: Identity,
    guard: SessionGuard,
    pub get_stream: Arc<GetStream>,
    last_used: Mutex<Instant>,
}

impl HttpSession {
    pub fn session(&self) -> &Arc<Session> {
        &self.guard.0
    }

    fn close(&self) {
        self.session().close();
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
    /// Replaces any older stream, which may be dead without anyone knowing yet.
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
