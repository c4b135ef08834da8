//! Rewrites modern results in the legacy era's terms.

use std::sync::Arc;

use crate::endpoint::peer::Peer;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Object, Reply, Request, protocol};

pub async fn answer(peer: &Peer, request: Request, caller: &Arc<Caller>) -> Reply {
    let method = request.method.clone();
    let result = peer.endpoint.gateway.answer_asking(request, caller, &peer.state).await?;
    Ok(downgrade(&method, result))
}

/// Takes out what only the modern era has. A legacy toolkit's result is not touched.
fn downgrade(method: &str, mut result: Object) -> Object {
    if result.get("resultType").is_some_and(|kind| kind.is("complete")) {
        result.remove("resultType");
        result.edit_meta(|meta| meta.remove(protocol::SERVER_INFO));
        if protocol::is_cacheable(method) {
            result.remove("ttlMs");
            result.remove("cacheScope");
        }
        // Legacy clients take only an object here. Nothing is lost, since the text content says the
        // same.
        if result.get("structuredContent").is_some_and(|content| !content.is_object()) {
            result.remove("structuredContent");
        }
    }
    if method == protocol::LIST_TOOLS {
        result.set("tools", Json::array(result.items("tools").into_iter().map(with_object_output)));
    }
    result
}

/// Removes a tool's `outputSchema` unless it describes an object, as the legacy era requires.
fn with_object_output(tool: Json) -> Json {
    let is_object = |schema: &Json| schema.get("type").is_some_and(|kind| kind.is("object"));
    let mut members = tool.object().unwrap_or_default();
    if members.remove("outputSchema").is_none_or(|schema| is_object(&schema)) {
        tool
    } else {
        members.into()
    }
}
