//! Streamable HTTP at `/mcp`, for many clients of either era at once.

mod connections;
mod guard;
mod mirrored;
mod post;
mod sessions;
mod tap;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::transport::common::http_header::JSON_MIME_TYPE;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::Endpoint;
use crate::caller::{Client, View};
use crate::wire::{Json, Message, RpcError};
use connections::Connections;
use sessions::Sessions;

/// After it stops accepting, how long a connection that was just made has to send its request.
const LAME_DUCK: Duration = Duration::from_millis(500);

/// What every route shares.
pub struct Server {
    endpoint: Arc<Endpoint>,
    /// What a client sees unless its token has a profile.
    view: View,
    address: SocketAddr,
    sessions: Sessions,
    /// Modern clients have no identity but their token's, so all its holders count as one.
    crowds: Mutex<HashMap<String, Arc<Client>>>,
    unsent: tap::Unsent,
}

/// Serves until the endpoint is told to stop, and then until its calls are done or out of time.
pub async fn serve(
    endpoint: Arc<Endpoint>,
    listener: TcpListener,
    view: View,
) -> std::io::Result<()> {
    let (address, stop) = (listener.local_addr()?, endpoint.stop.clone());
    let (crowds, unsent) = Default::default();
    let server = Arc::new(Server {
        endpoint: endpoint.clone(),
        view,
        address,
        sessions: Sessions::new(),
        crowds,
        unsent,
    });
    let routes = Router::new()
        .route("/mcp", axum::routing::post(post::post).get(sessions::get).delete(sessions::delete))
        .layer(from_fn_with_state(server.clone(), guard::guard))
        .with_state(server.clone());

    let stopping = stop.clone();
    let serving = axum::serve(Connections::new(listener, stop.clone()), routes)
        .with_graceful_shutdown(async move {
            stopping.cancelled().await;
            sleep(LAME_DUCK).await;
        });
    let out_of_time = async {
        stop.cancelled().await;
        sleep(endpoint.gateway.board().options().http.drain_timeout).await;
    };
    tokio::select! {
        served = serving => served,
        () = out_of_time => Ok(()),
        never = server.sessions.sweep() => match never {},
    }
}

/// A request that is turned away with an HTTP status.
pub struct Refusal {
    status: StatusCode,
    message: Message,
}

impl Refusal {
    fn new(status: StatusCode, why: impl std::fmt::Display) -> Self {
        Self { status, message: Message::Response(Json::NULL, Err(RpcError::invalid_request(why))) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, [(CONTENT_TYPE, JSON_MIME_TYPE)], self.message.to_bytes()).into_response()
    }
}
