//! The error object of a JSON-RPC response.

use std::fmt;

use serde_json::json;

use super::{Json, Object, protocol};

/// A JSON-RPC error object, with every member that its sender wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct RpcError(pub(super) Object);

impl RpcError {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    /// Only the legacy era has this code. The modern era uses [`Self::INVALID_PARAMS`].
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// Only the legacy era has this code. The modern era asks with `input_required`.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;

    pub fn new(code: i64, message: impl fmt::Display) -> Self {
        Self(Object::default().with("code", Json::of(&code)).with("message", &*message.to_string()))
    }

    pub fn invalid_request(message: impl fmt::Display) -> Self {
        Self::new(Self::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl fmt::Display) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(Self::INTERNAL, message)
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format_args!("Method not found: {method}"))
    }

    pub fn unsupported_version(requested: &str) -> Self {
        Self::new(Self::UNSUPPORTED_VERSION, "Unsupported protocol version")
            .with_data(json!({"supported": [protocol::MODERN], "requested": requested}))
    }

    pub fn with_data(self, data: impl Into<Json>) -> Self {
        Self(self.0.with("data", data))
    }

    pub fn with_message(self, message: &str) -> Self {
        Self(self.0.with("message", message))
    }

    pub fn with_code(self, code: i64) -> Self {
        Self(self.0.with("code", Json::of(&code)))
    }

    pub fn code(&self) -> i64 {
        self.0.get("code").and_then(|code| code.decode().ok()).unwrap_or(Self::INTERNAL)
    }

    pub fn message(&self) -> String {
        self.0.str("message").unwrap_or_default().into_owned()
    }

    pub fn data(&self) -> Option<&Json> {
        self.0.get("data")
    }

    /// Tells whether a server that refused a handshake with this error supports `revision`. Returns
    /// `None` if the error does not list the supported revisions.
    pub fn supports(&self, revision: &str) -> Option<bool> {
        Some(self.data()?.get("supported")?.items()?.iter().any(|it| it.is(revision)))
    }

    /// Tells whether the code is one that only a server of the modern era sends.
    pub fn is_modern(&self) -> bool {
        (Self::UNSUPPORTED_VERSION..=Self::HEADER_MISMATCH).contains(&self.code())
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (error {})", self.message(), self.code())
    }
}
