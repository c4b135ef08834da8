//! Reads the body of a POST, within the limits of size and time.

use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use rmcp::transport::common::http_header::JSON_MIME_TYPE;

use super::error::HttpError;
use crate::mcp::Malformed;
use crate::util::large::{LARGE, aside, give_others_a_turn};

/// A request's body may take this long to arrive.
const UPLOAD: Duration = Duration::from_secs(120);

pub async fn read(
    headers: &HeaderMap,
    mut body: Incoming,
    limit: usize,
) -> Result<Bytes, HttpError> {
    check_content_type(headers)?;
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    // Most bodies have arrived whole with their headers, and then need no timer and no copy.
    let start = match body.frame().now_or_never().flatten() {
        Some(frame) => data_of(frame)?,
        None => Bytes::new(),
    };
    if body.is_end_stream() {
        return Ok(start);
    }
    let rest = Box::pin(tokio::time::timeout(UPLOAD, read_rest(start, body, limit)));
    rest.await.map_err(|_| {
        HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")
    })?
}

async fn read_rest(start: Bytes, mut body: Incoming, limit: usize) -> Result<Bytes, HttpError> {
    let mut size = start.len();
    let mut parts = vec![start];
    while size <= limit {
        let Some(frame) = body.frame().await else {
            return Ok(aside(size, move || parts.concat()).into());
        };
        let part = data_of(frame)?;
        size += part.len();
        parts.push(part);
        // A quick sender always has more ready, so other calls get a turn between its parts.
        if size >= LARGE {
            give_others_a_turn().await;
        }
    }
    Err(too_large(limit))
}

/// Returns a frame's bytes. A frame of trailers has none.
fn data_of(frame: hyper::Result<Frame<Bytes>>) -> Result<Bytes, HttpError> {
    let frame = frame.map_err(|_| HttpError::bad_request("the body was cut off or malformed"))?;
    Ok(frame.into_data().unwrap_or_default())
}

/// Accepts only JSON, since a web page can send other types to any origin without a CORS preflight.
fn check_content_type(headers: &HeaderMap) -> Result<(), HttpError> {
    let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    let start = content_type.get(..JSON_MIME_TYPE.len()).unwrap_or_default();
    if start.eq_ignore_ascii_case(JSON_MIME_TYPE.as_bytes()) {
        return Ok(());
    }
    Err(HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send `Content-Type: application/json`"))
}

fn too_large(limit: usize) -> HttpError {
    HttpError(StatusCode::PAYLOAD_TOO_LARGE, Malformed::TooLarge(limit).refusal(b""))
}
