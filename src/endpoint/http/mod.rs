//! Streamable HTTP at `/mcp`, for many clients of either era at once, and the routes beside it.

mod admission;
mod body;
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

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::{Request, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::get;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::Endpoint;
use crate::mcp::caller::View;
use connections::{Connection, ConnectionTracker, Connections};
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
    let others = Router::new()
        .route("/metrics", get(metrics::get))
        .merge(own_host::data(&server))
        .layer(from_fn_with_state(server.guard.clone(), guard::layer))
        // The routes below need no token, so the probes answer with a status and nothing else.
        .merge(own_host::page())
        .route("/healthz", get(StatusCode::OK))
        .route("/readyz", get(readiness))
        .with_state(server.clone());

    let tracker = ConnectionTracker::default();
    let mut connections = Connections::new(listener, stop.clone(), tracker.clone());
    let routes = Routes { server: server.clone(), others, closing: CancellationToken::new() };
    let accepting = async {
        loop {
            let (connection, ends) = connections.accept().await;
            tokio::spawn(routes.clone().serve_connection(connection, ends));
        }
    };
    let draining = async {
        tracker.closed(REQUEST_GRACE).await;
        for principal in server.guard.principals.all() {
            principal.sessions.fail_questions();
        }
        routes.closing.cancel();
        tracker.all_ended().await;
    };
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
        tokio::join!(revoking, accepting, server.become_ready(), server.end_idle_sessions()).0
    };
    tokio::select! {
        () = draining => Ok(()),
        () = out_of_time => Ok(()),
        never = background => match never {},
    }
}

/// What a connection needs to answer its requests.
#[derive(Clone)]
struct Routes {
    server: Arc<Server>,
    /// Every route but `/mcp`, which goes round the router since its layers cost more than a call.
    others: Router,
    /// Once this is cancelled, each connection closes as soon as it has no request.
    closing: CancellationToken,
}

impl Routes {
    /// Serves a connection until it ends. An error is the client's, and hyper has answered it.
    async fn serve_connection(self, connection: Connection, ends: Ends) {
        let service = service_fn(|request| self.answer(request, &ends));
        let mut serving =
            pin!(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
        tokio::select! {
            biased;
            _ = serving.as_mut() => return,
            () = self.closing.cancelled() => serving.as_mut().graceful_shutdown(),
        }
        let _ = serving.await;
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        ends: &Ends,
    ) -> Result<Response, Infallible> {
        if request.uri().path() != "/mcp" {
            request.extensions_mut().insert(ConnectInfo(ends.clone()));
            return Box::pin(self.others.clone().call(request)).await;
        }
        let server = &*self.server;
        let answer = |principal, request| mcp::answer(server, principal, request);
        Ok(server.guard.admit(request, Some(ends), answer).await)
    }
}

async fn readiness(State(server): State<Arc<Server>>) -> StatusCode {
    if server.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
