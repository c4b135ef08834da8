//! What kitbag tells a toolkit about its client.

use crate::mcp::{Json, protocol};

/// The client that is named in the handshake, and in requests that kitbag makes for itself.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientIdentity {
    pub capabilities: Json,
    pub info: Json,
    /// The revision to offer in `initialize`.
    pub revision: &'static str,
}

impl Default for ClientIdentity {
    /// The identity of a host that has many clients, or none. It offers no roots, since one
    /// client's roots would govern the others' calls. It does declare MCP Apps, since a server
    /// may otherwise list its app for nobody, and an app's tools also answer in text.
    fn default() -> Self {
        Self {
            capabilities: Json::literal(concat!(
                r#"{"elicitation":{},"sampling":{},"extensions":"#,
                r#"{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}"#
            )),
            info: protocol::KITBAG,
            revision: protocol::LEGACY[0],
        }
    }
}
