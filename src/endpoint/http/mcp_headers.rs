//! The headers of a request to `/mcp`. Those that every request is routed by are found in one pass.

use axum::http::{HeaderMap, HeaderValue};

use crate::mcp::{protocol, trace};

pub struct McpHeaders<'a> {
    pub all: &'a HeaderMap,
    pub session_id: Option<&'a HeaderValue>,
    /// This is true if `MCP-Protocol-Version` is present and names no legacy revision.
    pub names_other_revision: bool,
    has_trace_context: bool,
}

impl<'a> McpHeaders<'a> {
    pub fn of(all: &'a HeaderMap) -> Self {
        let mut session_id = None;
        let mut version = None;
        let mut has_trace_context = false;
        for (name, value) in all {
            match name.as_str() {
                "mcp-session-id" => session_id = session_id.or(Some(value)),
                "mcp-protocol-version" => version = version.or(Some(value)),
                trace::PARENT | trace::BAGGAGE => has_trace_context = true,
                _ => {}
            }
        }
        let is_legacy = |version: &HeaderValue| protocol::LEGACY.iter().any(|it| version == it);
        let names_other_revision = version.is_some_and(|version| !is_legacy(version));
        Self { all, session_id, names_other_revision, has_trace_context }
    }

    /// Reads the trace context. A header that is sent twice is joined into one list, so a repeated
    /// `traceparent` is invalid, as its standard demands.
    pub fn trace_context(&self) -> trace::TraceContext {
        if !self.has_trace_context {
            return trace::TraceContext::default();
        }
        trace::TraceContext::read(|name| {
            let values = self.all.get_all(name).iter().map(|value| value.to_str().ok());
            Some(values.collect::<Option<Vec<_>>>()?.join(",")).filter(|text| !text.is_empty())
        })
    }
}
