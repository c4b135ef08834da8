//! The server behind `kitbag dashboard`. Its token is made for this run and known to no agent, so
//! it alone may approve calls and accept changes. No toolkit of any host is admitted, even with
//! the token.

use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::middleware::{map_request_with_state, map_response};
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::hosts::{Hosts, ToolkitId, Viewer, ask_all};
use super::{api, files};
use crate::endpoint::control;
use crate::endpoint::http::error::HttpError;
use crate::endpoint::http::guard::{bearer_token, is_same};
use crate::endpoint::http::owner::{Ends, Owner};
use crate::mcp::Object;
use crate::util::signer::random_key;

pub struct Standalone {
    token: String,
    /// A secret that can be exchanged for the token once. A browser is started with this in place
    /// of the token, since other users can read its command line.
    ticket: Mutex<Option<String>>,
    hosts: Arc<dyn Hosts>,
}

#[derive(Deserialize)]
struct Ticket {
    ticket: String,
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    id: String,
    approve: bool,
}

#[derive(Deserialize)]
struct Acceptance {
    #[serde(flatten)]
    toolkit: ToolkitId,
    digest: String,
}

impl Standalone {
    pub fn new(hosts: Arc<dyn Hosts>) -> Arc<Self> {
        Arc::new(Self { token: random_key(), ticket: Mutex::default(), hosts })
    }

    /// Returns the URL fragment that gives a person the token. A browser never sends a fragment to
    /// any server.
    pub fn token_fragment(&self) -> String {
        format!("#token={}", self.token)
    }

    /// Returns a URL fragment with a new ticket, which works once.
    pub fn ticket_fragment(&self) -> String {
        format!("#ticket={}", self.ticket.lock().insert(random_key()))
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> std::io::Result<()> {
        let routes: Router = api::routes()
            .route("/dashboard/api/settle", post(settle))
            .route("/dashboard/api/accept", post(accept))
            .route_layer(map_request_with_state(self.clone(), check_token))
            .route("/dashboard/api/ticket", post(redeem))
            .layer(map_response(files::harden))
            .merge(files::routes(get(Html(files::INDEX))))
            .with_state(self);
        axum::serve(listener, routes.into_make_service_with_connect_info::<Ends>()).await
    }
}

async fn check_token(
    State(server): State<Arc<Standalone>>,
    ConnectInfo(ends): ConnectInfo<Ends>,
    mut request: Request,
) -> Result<Request, HttpError> {
    if !bearer_token(request.headers()).is_some_and(|given| is_same(given, &server.token)) {
        return Err(unauthorized());
    }
    // Other users, such as the one that a tunnel runs as, are admitted. They can have the token
    // only if this user has given it away.
    if matches!(
        ends.owner().await,
        Owner::OwnToolkit | Owner::OtherToolkit | Owner::Hidden { may_be_toolkit: true }
    ) {
        let why = "this connection may be a toolkit's, and no toolkit may use the dashboard; \
                   open it in a browser that you have started yourself, or use `kitbag approve`";
        return Err(HttpError::new(StatusCode::FORBIDDEN, why));
    }
    let viewer = Viewer { principal: None, profile: None, hosts: server.hosts.clone() };
    request.extensions_mut().insert(viewer);
    Ok(request)
}

async fn redeem(
    State(server): State<Arc<Standalone>>,
    ConnectInfo(ends): ConnectInfo<Ends>,
    Json(Ticket { ticket }): Json<Ticket>,
) -> Result<Json<String>, HttpError> {
    // Anyone can read the ticket in the browser's command line, so other users may not redeem it.
    // Root may, since it relays the browser's connections under WSL.
    if !matches!(ends.owner().await, Owner::User | Owner::OtherUser(0) | Owner::Unknown) {
        return Err(unauthorized());
    }
    server.ticket.lock().take_if(|own| is_same(&ticket, own)).ok_or_else(unauthorized)?;
    Ok(Json(server.token.clone()))
}

fn unauthorized() -> HttpError {
    HttpError::new(StatusCode::UNAUTHORIZED, "open the address that `kitbag dashboard` printed")
}

async fn settle(Extension(viewer): Extension<Viewer>, Json(verdict): Json<Verdict>) -> Json<Value> {
    let hosts = viewer.hosts.running().await;
    let answers = ask_all::<Value>(&hosts, control::SETTLE, Object::of(&verdict)).await;
    let is_settled = answers.iter().flatten().any(|answer| answer["settled"] == true);
    let gone = "That call no longer waits: it was settled elsewhere, cancelled or timed out.";
    Json(json!({"refusal": (!is_settled).then_some(gone)}))
}

/// Accepts a toolkit's changes. Its hosts share what has been accepted, so it is enough if one of
/// them succeeds.
async fn accept(
    Extension(viewer): Extension<Viewer>,
    Json(shown): Json<Acceptance>,
) -> Json<Value> {
    let hosts = viewer.hosts_of(&shown.toolkit).await;
    let params = Object::of(&json!({"name": shown.toolkit.name, "digest": shown.digest}));
    let answers = ask_all::<Value>(&hosts, control::ACCEPT, params).await;
    let refusal = match answers.iter().find(|answer| answer.is_ok()).or(answers.first()) {
        Some(answer) => answer.as_ref().err().map(ToString::to_string),
        None => Some("No host runs it. `kitbag review --accept` works without one.".into()),
    };
    Json(json!({"refusal": refusal}))
}
