//! The dashboard of an HTTP host, which shows that host to the holders of its MCP tokens.

use std::sync::Arc;

use async_trait::async_trait;
use axum::extract::{self, ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{map_request_with_state, map_response};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};

use super::calls::Calls;
use super::hosts::{Control, Hosts, ShownHost, Synced, Viewer};
use super::{api, files};
use crate::Diagnostic;
use crate::endpoint::control::handler;
use crate::endpoint::http::error::HttpError;
use crate::endpoint::http::owner::Ends;
use crate::endpoint::http::principals::HttpPrincipal;
use crate::endpoint::http::server::Server;
use crate::endpoint::peer::Peer;
use crate::mcp::caller::{Caller, NullChannel};
use crate::mcp::{Era, Object, Request};
use crate::supervisor::Report;

/// Returns the routes that serve data, which must go behind the guard. None of them approves a call
/// or accepts a change.
pub fn data(server: &Arc<Server>) -> Router<Arc<Server>> {
    let routes = api::routes().layer(map_request_with_state(server.clone(), add_viewer));
    routes.layer(map_response(files::harden))
}

/// Returns the routes of the page itself, which a browser fetches before it has the token.
pub fn page() -> Router<Arc<Server>> {
    files::routes(get(index))
}

/// Serves the page. Without a token, it is sent as the body of a 401, which a browser shows all the
/// same.
async fn index(
    State(server): State<Arc<Server>>,
    ConnectInfo(ends): ConnectInfo<Ends>,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let options = server.endpoint.gateway.options();
    let page = Html(files::INDEX);
    server.guard.check_addressing(&options.http, &headers)?;
    Ok(match server.guard.identify(&options.http, &headers, Some(&ends)).await {
        Ok(_) => page.into_response(),
        Err(refusal) if refusal.0 == StatusCode::FORBIDDEN => return Err(refusal),
        Err(_) => {
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], page).into_response()
        }
    })
}

async fn add_viewer(
    State(server): State<Arc<Server>>,
    Extension(principal): Extension<Arc<HttpPrincipal>>,
    mut request: extract::Request,
) -> extract::Request {
    let peer = principal.modern.clone();
    let client = peer.client().clone();
    let name = client.principal.name.clone();
    let profile = client.view.profile.clone();
    let caller = Arc::new(Caller::plain(client, Era::Modern, Arc::new(NullChannel)));
    let hosts = Arc::new(OwnHost { server, peer, caller });
    request.extensions_mut().insert(Viewer { principal: Some(name), profile, hosts });
    request
}

#[derive(Clone)]
struct OwnHost {
    server: Arc<Server>,
    peer: Arc<Peer>,
    caller: Arc<Caller>,
}

#[async_trait]
impl Control for OwnHost {
    async fn answer(&self, request: Request) -> Result<Object, Diagnostic> {
        let reply = handler::answer(&self.peer, self.caller.clone(), request).await;
        reply.map_err(|error| Diagnostic::new(error.message()))
    }
}

#[async_trait]
impl Hosts for OwnHost {
    async fn running(&self) -> Vec<ShownHost> {
        vec![ShownHost { project: None, control: Box::new(self.clone()) }]
    }

    /// Only an admin sees others' calls, which may be of tools outside a token's profile.
    async fn calls(&self, _: Option<String>) -> Calls {
        let principal = &self.caller.client.principal;
        let only_of = if principal.is_admin { None } else { Some(principal.id) };
        let mut calls = Calls::default();
        calls.add(None, &self.server.recent.lock(), only_of);
        calls
    }

    async fn sync(&self) -> Result<Synced, Diagnostic> {
        let client = &self.caller.client;
        let toolkits = &self.server.endpoint.gateway.toolkits;
        // A sync has no audit line, so this log line is the only record of who asked for it.
        tracing::info!("`{}` syncs from the dashboard", client.principal.name);
        let mut report = toolkits.sync(None, client).await;
        // The errors themselves are not shown, since they may name toolkits outside the profile.
        if client.view.profile.is_some() && !toolkits.overview(client).errors.is_empty() {
            let why = "the host's settings cannot be read; `kitbag status` there says why";
            report.fail(Report::SETTINGS, why);
        }
        let warnings = toolkits.untrusted_notice().into_iter().map(String::from).collect();
        Ok(Synced { report, warnings })
    }
}
