//! The route `/mcp`. A legacy POST goes to its session, and a modern one gets a session of its own
//! that lasts for that request.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use rmcp::transport::common::http_header::{HEADER_SESSION_ID, JSON_MIME_TYPE};
use tokio_util::task::AbortOnDropHandle;

use super::error::HttpError;
use super::mcp_headers::McpHeaders;
use super::principals::HttpPrincipal;
use super::response;
use super::server::Server;
use super::sessions::HttpSession;
use crate::endpoint::session::Session;
use crate::endpoint::sink::Sink;
use crate::mcp::{Malformed, Message, RpcError, protocol};

/// A request's body may take this long to arrive.
const UPLOAD: Duration = Duration::from_secs(120);

pub async fn answer(
    server: &Server,
    principal: Arc<HttpPrincipal>,
    request: Request,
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
    body: Body,
) -> Result<Response, HttpError> {
    let sessions = &principal.sessions;
    let limits = server.endpoint.gateway.options().limits;
    let body = read_body(headers.all, body, limits.message_bytes).await?;
    let (sink, response) = response::open(&server.unsent, limits.backlog_bytes);
    let sink: Arc<dyn Sink> = Arc::new(sink);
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

    let mut new_id = None;
    let is_accepted = if let Some(parts) = Message::split_batch(&body, limits.nesting) {
        let open = sessions.find(headers)?;
        open.session().accept_batch(&parts, &sink, add_trace_context);
        parts.iter().all(|part| parse(part).is_ok_and(|it| wants_no_answer(&it)))
    } else {
        let message = parse(&body)
            .map_err(|malformed| HttpError(StatusCode::BAD_REQUEST, malformed.refusal(&body)))?;
        let message = add_trace_context(message);
        let open = match &message {
            _ if is_modern(headers, &message) => {
                return post_modern(principal, headers.all, message, sink, response).await;
            }
            Message::Request(_, request) if request.method == protocol::INITIALIZE => {
                let (open, id) = sessions.begin(&request.params)?;
                new_id = Some([(HEADER_SESSION_ID, id)]);
                open
            }
            _ => sessions.find(headers)?,
        };
        let is_accepted = wants_no_answer(&message);
        open.session().accept(message, &sink);
        is_accepted
    };
    drop(sink);
    if is_accepted {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    // The response does not own the session, since a legacy client does not cancel by hanging up.
    Ok((new_id, response.respond(|_| StatusCode::OK, (), &principal.shut_out).await)
        .into_response())
}

/// Answers a modern request. The response owns the request's session, so hanging up cancels the
/// request.
async fn post_modern(
    principal: &HttpPrincipal,
    headers: &HeaderMap,
    message: Message,
    sink: Arc<dyn Sink>,
    response: response::ResponseBody,
) -> Result<Response, HttpError> {
    let Message::Request(id, request) = &message else {
        return Ok(StatusCode::ACCEPTED.into_response());
    };
    let peer = &principal.modern;
    super::headers::check(&peer.endpoint.gateway, peer.client(), headers, request).map_err(
        |error| HttpError(StatusCode::BAD_REQUEST, Message::Response(id.clone(), Err(error))),
    )?;
    let required = [protocol::VERSION, protocol::CLIENT_CAPABILITIES];
    let is_complete = required.iter().all(|key| request.params.meta(key).is_some());
    let status_of = if is_complete { modern_status } else { |_: &_| StatusCode::BAD_REQUEST };
    let session = Session::open(peer.clone(), sink.clone());
    session.0.accept(message, &sink);
    Ok(response.respond(status_of, session, &principal.shut_out).await)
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

async fn read_body(headers: &HeaderMap, body: Body, limit: usize) -> Result<Bytes, HttpError> {
    let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    let start = content_type.get(..JSON_MIME_TYPE.len()).unwrap_or_default();
    // A web page can send other content types to any origin without a CORS preflight.
    if !start.eq_ignore_ascii_case(JSON_MIME_TYPE.as_bytes()) {
        return Err(HttpError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send `Content-Type: application/json`",
        ));
    }
    let too_large =
        || HttpError(StatusCode::PAYLOAD_TOO_LARGE, Malformed::TooLarge(limit).refusal(b""));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let body = tokio::time::timeout(UPLOAD, axum::body::to_bytes(body, limit)).await;
    body.map_err(|_| {
        HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")
    })?
    .map_err(|_| too_large())
}
