//! Checks that a modern request's headers say what its body says, since proxies act on them.

use axum::http::HeaderMap;
use rmcp::transport::common::http_header::{
    HEADER_MCP_METHOD, HEADER_MCP_NAME, HEADER_MCP_PROTOCOL_VERSION,
};

use crate::catalog::VisibleCatalog;
use crate::gateway::Gateway;
use crate::mcp::caller::Client;
use crate::mcp::headers::MirroredArgument;
use crate::mcp::listing::Kind;
use crate::mcp::{Decimal, Json, Request, RpcError, headers, protocol};

pub fn check(
    gateway: &Gateway,
    client: &Client,
    sent: &HeaderMap,
    request: &Request,
) -> Result<(), RpcError> {
    let expect = |name: &str, body: Option<&str>| {
        let mut values =
            sent.get_all(name).iter().map(|value| headers::decode(value.to_str().ok()?));
        let same_number = |a: &str, b: &str| {
            name.starts_with("Mcp-Param")
                && Decimal::parse(a).is_some_and(|a| Decimal::parse(b) == Some(a))
        };
        match (values.next(), values.next(), body) {
            (None, _, None) => Ok(()),
            (Some(Some(header)), None, Some(body))
                if header == body || same_number(&header, body) =>
            {
                Ok(())
            }
            _ => Err(RpcError::new(
                RpcError::HEADER_MISMATCH,
                format_args!("Header mismatch: {name} is missing or differs from the body"),
            )),
        }
    };
    // A request that lacks its version, or has an unknown one, gets the error that says so.
    let version = request.params.meta(protocol::VERSION);
    let Some(version) = version.as_ref().and_then(Json::as_str) else { return Ok(()) };
    expect(HEADER_MCP_PROTOCOL_VERSION, Some(&version))?;
    if version != protocol::MODERN {
        return Ok(());
    }
    expect(HEADER_MCP_METHOD, Some(&request.method))?;
    let Some(name) = headers::name_of(request) else { return Ok(()) };
    expect(HEADER_MCP_NAME, Some(&name))?;
    if request.method != protocol::CALL_TOOL {
        return Ok(());
    }
    let catalog = gateway.toolkits.lists(client).catalog_for(Kind::Tool, &name);
    let options = gateway.options();
    let visible = VisibleCatalog::new(&catalog, &options, &client.view);
    let by_own_name = || visible.page_tools().find(|tool| *tool.item.key == *name);
    let tool = visible.find(Kind::Tool, &name).or_else(by_own_name);
    let mirrors = tool.and_then(|tool| MirroredArgument::all_of(&tool.item.json).ok());
    for mirror in mirrors.into_iter().flatten() {
        expect(&mirror.header, mirror.value(&request.params).as_deref())?;
    }
    Ok(())
}
