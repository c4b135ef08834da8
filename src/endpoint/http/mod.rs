//! Streamable HTTP at `/mcp`, for many clients of either era at once, and the routes beside it.

mod admission;
mod connections;
pub mod dashboard;
mod error;
mod guard;
mod headers;
mod mcp;
mod mcp_headers;
mod metrics;
mod owner;
mod principals;
mod response;
mod server;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::time::sleep;
use tower_service::Service;

use super::Endpoint;
use crate::mcp::caller::View;
use connections::{ConnectionTracker, Connections};
use dashboard::own_host;
use guard::Guard;
use owner::Ends;
use server::Server;

/// Once the listener has closed, a connection that was just made has this long to send its request.
const REQUEST_GRACE: Duration = Duration::from_secs(1);
/// Once the time to drain is up, the errors of the remaining calls have this long to be sent.
const ERROR_GRACE: Duration = Duration::from_secs(2);

/// Serves until the endpoint is told to stop, and then until its calls are done or out of time.
pub async fn serve(
    endpoint: Arc<Endpoint>,
    listener: TcpListener,
    view: View,
) -> std::io::Result<()> {
    let is_loopback = listener.local_addr()?.ip().is_loopback();
    let stop = endpoint.stop.clone();
    let server = Arc::new(Server {
        endpoint: endpoint.clone(),
        guard: Arc::new(Guard::new(&endpoint, view, is_loopback).await),
        unsent: Default::default(),
        recent: endpoint.gateway.recorder.serve_http(),
        has_listed: false.into(),
    });
    let routes = Router::new()
        .route("/metrics", get(metrics::get))
        .merge(own_host::data(&server))
        .layer(from_fn_with_state(server.guard.clone(), guard::layer))
        // The routes below need no token, so the probes answer with a status and nothing else.
        .merge(own_host::page())
        .route("/healthz", get(StatusCode::OK))
        .route("/readyz", get(readiness))
        .with_state(server.clone());

    let tracker = ConnectionTracker::default();
    let closing = {
        let tracker = tracker.clone();
        let server = server.clone();
        async move {
            tracker.closed(REQUEST_GRACE).await;
            for principal in server.guard.principals.all() {
                principal.sessions.fail_questions();
            }
        }
    };
    let connections = Connections::new(listener, stop.clone(), tracker);
    let service = route.with_state((server.clone(), routes));
    let service = service.into_make_service_with_connect_info::<Ends>();
    let serving = axum::serve(connections, service).with_graceful_shutdown(closing);
    let supervisor = &endpoint.gateway.supervisor;
    let out_of_time = async {
        stop.cancelled().await;
        sleep(supervisor.directory().options().http.drain_timeout).await;
        // Stopping the toolkits makes the remaining calls fail with a cause, whereas an exit would
        // only cut them off.
        supervisor.stop();
        sleep(ERROR_GRACE).await;
    };
    let background = async {
        let revoking = server.guard.principals.follow_settings();
        tokio::join!(revoking, server.become_ready(), server.end_idle_sessions()).0
    };
    tokio::select! {
        served = serving => served,
        () = out_of_time => Ok(()),
        never = background => match never {},
    }
}

/// Answers `/mcp` without going through the router, whose layers cost more than a whole call.
async fn route(
    State((server, mut others)): State<(Arc<Server>, Router)>,
    request: Request,
) -> Response {
    if request.uri().path() != "/mcp" {
        return others.call(request).await.into_response();
    }
    server.guard.admit(request, |principal, request| mcp::answer(&server, principal, request)).await
}

async fn readiness(State(server): State<Arc<Server>>) -> StatusCode {
    if server.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
