//! The refusal of a request: an HTTP status, with a JSON-RPC error as the body.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use rmcp::transport::common::http_header::JSON_MIME_TYPE;

use crate::mcp::{Json, Message, RpcError};

pub struct HttpError(pub StatusCode, pub Message);

impl HttpError {
    pub fn new(status: StatusCode, why: impl std::fmt::Display) -> Self {
        Self(status, Message::Response(Json::NULL, Err(RpcError::invalid_request(why))))
    }

    pub fn bad_request(why: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, [(CONTENT_TYPE, JSON_MIME_TYPE)], self.1.to_bytes()).into_response()
    }
}
