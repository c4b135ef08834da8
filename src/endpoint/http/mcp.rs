//! The route `/mcp`. A legacy POST goes to its session, and a modern one gets a session of its own
//! that lasts for that request.

use std::sync::Arc;

use axum::http::header::ALLOW;
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::body::Incoming;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use tokio_util::task::AbortOnDropHandle;

use super::error::HttpError;
use super::mcp_headers::McpHeaders;
use super::principals::HttpPrincipal;
use super::server::Server;
use super::sessions::HttpSession;
use super::{body, response};
use crate::endpoint::session::{Session, SessionGuard};
use crate::endpoint::sink::Sink;
use crate::harness::Limits;
use crate::mcp::{Message, RpcError, protocol};
use crate::util::large::aside;

/// What the body of a POST has turned out to be, now that its messages are under way.
enum Posted {
    /// It holds only notifications and responses.
    WantsNoAnswer,
    /// It holds legacy requests. An `initialize` has made a session with this id.
    Legacy { new_session_id: Option<String> },
    /// It is a modern request, which lasts as long as this session of its own.
    Modern { session: SessionGuard, status_of: fn(&RpcError) -> StatusCode },
}

pub async fn answer(
    server: &Server,
    principal: Arc<HttpPrincipal>,
    request: Request<Incoming>,
) -> Result<Response, HttpError> {
    let (head, body) = request.into_parts();
    let headers = McpHeaders::of(&head.headers);
    let session = || named_session(&principal, &headers);
    match head.method {
        Method::POST => post(server, &principal, &headers, body).await,
        Method::GET | Method::HEAD => Ok(get(server, &principal, &*session()?)),
        Method::DELETE => {
            principal.sessions.delete(&*session()?);
            Ok(StatusCode::OK.into_response())
        }
        _ => {
            Ok((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST,GET,HEAD,DELETE")]).into_response())
        }
    }
}

async fn post(
    server: &Server,
    principal: &HttpPrincipal,
    headers: &McpHeaders<'_>,
    body: Incoming,
) -> Result<Response, HttpError> {
    let limits = server.endpoint.gateway.options().limits;
    let body = body::read(headers.all, body, limits.message_bytes).await?;
    let (sink, response) = response::open(&server.unsent, limits.backlog_bytes);
    let posted = aside(body.len(), || accept(principal, headers, body, Arc::new(sink), &limits))?;
    let shut_out = &principal.shut_out;
    Ok(match posted {
        Posted::WantsNoAnswer => StatusCode::ACCEPTED.into_response(),
        // The response does not own the session, since a legacy client does not cancel by hanging
        // up.
        Posted::Legacy { new_session_id } => {
            let response = response.respond(|_| StatusCode::OK, None, shut_out).await;
            match new_session_id {
                Some(id) => ([(HEADER_SESSION_ID, id)], response).into_response(),
                None => response,
            }
        }
        // The response owns the session, so hanging up cancels the request.
        Posted::Modern { session, status_of } => {
            response.respond(status_of, Some(session), shut_out).await
        }
    })
}

/// Parses `body`, and gives its messages to their session.
fn accept(
    principal: &HttpPrincipal,
    headers: &McpHeaders<'_>,
    body: Bytes,
    sink: Arc<dyn Sink>,
    limits: &Limits,
) -> Result<Posted, HttpError> {
    let sessions = &principal.sessions;
    let parse = |bytes: &Bytes| Message::parse(bytes, limits.nesting);
    let wants_no_answer =
        |message: &Message| matches!(message, Message::Notification(_) | Message::Response(..));

    let trace_context = headers.trace_context();
    let add_trace_context = |mut message| {
        if let Message::Request(_, request) = &mut message {
            trace_context.add_to(&mut request.params);
        }
        message
    };

    let mut new_session_id = None;
    let is_done = if let Some(parts) = Message::split_batch(&body, limits.nesting) {
        let open = sessions.find(headers)?;
        open.session().accept_batch(&parts, &sink, add_trace_context);
        parts.iter().all(|part| parse(part).is_ok_and(|it| wants_no_answer(&it)))
    } else {
        let message = parse(&body)
            .map_err(|malformed| HttpError(StatusCode::BAD_REQUEST, malformed.refusal(&body)))?;
        let message = add_trace_context(message);
        let open = match &message {
            _ if is_modern(headers, &message) => {
                return accept_modern(principal, headers.all, message, &sink);
            }
            Message::Request(_, request) if request.method == protocol::INITIALIZE => {
                let (open, id) = sessions.begin(&request.params)?;
                new_session_id = Some(id);
                open
            }
            _ => sessions.find(headers)?,
        };
        let is_done = wants_no_answer(&message);
        open.session().accept(message, &sink);
        is_done
    };
    Ok(if is_done { Posted::WantsNoAnswer } else { Posted::Legacy { new_session_id } })
}

fn accept_modern(
    principal: &HttpPrincipal,
    headers: &HeaderMap,
    message: Message,
    sink: &Arc<dyn Sink>,
) -> Result<Posted, HttpError> {
    let Message::Request(id, request) = &message else { return Ok(Posted::WantsNoAnswer) };
    let peer = &principal.modern;
    super::headers::check(&peer.endpoint.gateway, peer.client(), headers, request).map_err(
        |error| HttpError(StatusCode::BAD_REQUEST, Message::Response(id.clone(), Err(error))),
    )?;
    let required = [protocol::VERSION, protocol::CLIENT_CAPABILITIES];
    let is_complete = required.iter().all(|key| request.params.meta(key).is_some());
    let status_of = if is_complete { modern_status } else { |_: &_| StatusCode::BAD_REQUEST };
    let session = Session::open(peer.clone(), sink.clone());
    session.0.accept(message, sink);
    Ok(Posted::Modern { session, status_of })
}

/// Opens a legacy session's stream for the messages that belong to no request.
fn get(server: &Server, principal: &HttpPrincipal, open: &HttpSession) -> Response {
    let limit = server.endpoint.gateway.options().limits.backlog_bytes;
    let (sink, response) = response::open(&server.unsent, limit);
    open.get_stream.open(sink);
    open.session().legacy.subscriptions();
    let stopped = server.endpoint.stop.clone().cancelled_owned();
    let get_stream = open.get_stream.clone();
    let close_at_stop = tokio::spawn(async move {
        stopped.await;
        get_stream.close();
    });
    let held = (AbortOnDropHandle::new(close_at_stop), open.presence().open_stream());
    response.stream(held, &principal.shut_out)
}

fn named_session(
    principal: &HttpPrincipal,
    headers: &McpHeaders,
) -> Result<Arc<HttpSession>, HttpError> {
    if headers.session_id.is_none() {
        let why = "without a session there is only POST";
        return Err(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, why));
    }
    principal.sessions.find(headers)
}

/// Tells a message's era by its own `_meta` if that names a revision, and otherwise by its headers.
fn is_modern(headers: &McpHeaders, message: &Message) -> bool {
    let is_legacy = |version: &str| protocol::LEGACY.contains(&version);
    let by_header = headers.names_other_revision;
    let has_session = headers.session_id.is_some();
    let Message::Request(_, request) = message else { return by_header && !has_session };
    match request.params.meta(protocol::VERSION) {
        Some(version) => !(has_session && version.as_str().is_some_and(|it| is_legacy(&it))),
        None if request.method == protocol::INITIALIZE => false,
        None => !has_session && (by_header || request.method == protocol::DISCOVER),
    }
}

/// Returns the HTTP status that the modern era prescribes for an error.
fn modern_status(error: &RpcError) -> StatusCode {
    match error.code() {
        RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
        _ if error.is_modern() => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
