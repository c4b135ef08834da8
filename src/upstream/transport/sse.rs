//! The transport of revision 2024-11-05. All the server's messages come on one event stream, and
//! each of kitbag's is a POST.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::StreamExt;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use rmcp::transport::common::http_header::EVENT_STREAM_MIME_TYPE;

use super::events::{deliver_event, events, is_event_stream};
use super::remote::{HttpRequest, RemoteServer, read_body, status_failure};
use crate::Diagnostic;
use crate::mcp::Message;
use crate::upstream::quirks::session::session_lost;
use crate::upstream::{Link, RequestFailure, Transport};

pub struct SseTransport {
    server: RemoteServer,
    /// The address that messages are posted to, which the stream's `endpoint` event names.
    endpoint: OnceLock<Url>,
    /// Whether `endpoint` has ever taken a message. If so, a 404 means a lost session and not a
    /// wrong address.
    has_worked: AtomicBool,
}

impl SseTransport {
    pub fn new(server: RemoteServer) -> Self {
        Self { server, endpoint: OnceLock::new(), has_worked: AtomicBool::new(false) }
    }

    /// Opens the event stream, and returns the endpoint that it names. The session lasts as long as
    /// this stream does.
    async fn open(&self, link: &Arc<Link>) -> Result<&Url, RequestFailure> {
        let server = &self.server;
        let limit = link.limits.message_bytes;
        let headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(EVENT_STREAM_MIME_TYPE))]);
        let response = server.send(link, server.bodiless(Method::GET, headers)).await?;
        if !response.status().is_success() || !is_event_stream(&response) {
            let status = response.status();
            let body = read_body(response, limit).await?;
            link.receive_error_body(&body);
            return Err(status_failure(status, &link.masked_text(&body)));
        }
        let base = response.url().clone();
        let mut events = events(response, limit);
        let ended = || Diagnostic::new("its event stream ended");
        let address = loop {
            let event = events
                .next()
                .await
                .unwrap_or_else(|| Err(ended()))
                .map_err(RequestFailure::Lost)?;
            if event.event.as_deref() == Some("endpoint") {
                break event.data.unwrap_or_default();
            }
        };
        // An endpoint on another origin is refused, since it would be sent this toolkit's headers.
        let endpoint = base.join(address.trim()).ok().filter(|url| url.origin() == base.origin());
        let foreign = || {
            let named = without_query(address.trim());
            Diagnostic::new(format!("its `endpoint` event names {named:.200}, which is on another origin"))
                .hint("if that origin is right, use it in the toolkit's `url`; else set the server's public address")
        };
        let endpoint = endpoint.ok_or_else(|| RequestFailure::Lost(foreign()))?;

        let link = link.clone();
        tokio::spawn(async move {
            let why = loop {
                let event = tokio::select! {
                    event = events.next() => event.unwrap_or_else(|| Err(ended())),
                    why = link.ended() => Err(why),
                };
                match event {
                    Ok(event) => {
                        deliver_event(event, &link, None).await;
                    }
                    Err(why) => break why,
                }
            };
            link.end(&why);
        });
        Ok(self.endpoint.get_or_init(|| endpoint))
    }
}

#[async_trait]
impl Transport for SseTransport {
    async fn send(&self, link: &Arc<Link>, message: Message) -> Result<(), RequestFailure> {
        let endpoint = match self.endpoint.get() {
            Some(endpoint) => endpoint,
            None => self.open(link).await?,
        };
        let request = HttpRequest::post(endpoint, HeaderMap::new(), &message);
        let response = self.server.send(link, request).await?;
        let status = response.status();
        let body = read_body(response, link.limits.message_bytes).await.unwrap_or_default();
        if status.is_success() {
            self.has_worked.store(true, Relaxed);
            return Ok(());
        }
        link.receive_error_body(&body);
        let failure = status_failure(status, &link.masked_text(&body));
        Err(match (status, self.has_worked.load(Relaxed)) {
            (StatusCode::NOT_FOUND, true) => session_lost(link, failure),
            (StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED, false) => {
                let named = without_query(endpoint.as_str());
                let why = Diagnostic::from(failure)
                    .within(format!("its `endpoint` event names {named}, which takes no messages"));
                let hint = "behind a proxy that adds a path, the server must be told of that path";
                RequestFailure::Lost(why.hint(hint))
            }
            _ => failure,
        })
    }
}

/// Shortens an endpoint's address for an error message, since its query holds the session's id.
fn without_query(address: &str) -> &str {
    address.split_once('?').map_or(address, |(start, _)| start)
}
