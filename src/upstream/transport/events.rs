//! Reads a response as server-sent events, and holds each event to the size limit of a message.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use rmcp::transport::common::http_header::EVENT_STREAM_MIME_TYPE;
use sse_stream::{Sse, SseByteStream};

use crate::Diagnostic;
use crate::mcp::{Malformed, RpcError};
use crate::upstream::Link;

pub type EventStream = BoxStream<'static, Result<Sse, Diagnostic>>;

pub fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE))
}

pub fn events(response: Response, limit: usize) -> EventStream {
    // This counts the bytes since the last whole event, which the parser would buffer without
    // limit.
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counter = unfinished.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        if counter.fetch_add(chunk.len(), Relaxed) > limit {
            return Err(io::Error::other(Malformed::TooLarge(limit)));
        }
        // Keep-alive comments make no event, so without this they would add up to the limit.
        if chunk.starts_with(b":") && (chunk.ends_with(b"\n\n") || chunk.ends_with(b"\n\r\n")) {
            counter.store(0, Relaxed);
        }
        Ok(chunk)
    });
    let events = SseByteStream::new(chunks).map(move |event| {
        unfinished.store(0, Relaxed);
        event.map_err(|error| Diagnostic::new("its event stream broke").caused_by(&error))
    });
    events.boxed()
}

/// Hands the link the message that an event carries, if it has one. Like [`Link::receive`], this
/// returns an error that has no id.
pub async fn deliver_event(event: Sse, link: &Arc<Link>, origin: Option<u64>) -> Option<RpcError> {
    tokio::task::coop::consume_budget().await;
    let is_message = event.event.as_deref().is_none_or(|kind| matches!(kind, "" | "message"));
    if !is_message {
        return None;
    }
    let data = event.data.filter(|data| !data.trim().is_empty())?;
    if data.len() > link.limits.message_bytes {
        link.receive_oversized(data.as_bytes(), origin);
        return None;
    }
    link.receive(&data.into(), origin)
}
