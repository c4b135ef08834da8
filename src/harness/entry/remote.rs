//! Reads the keys that say how to reach a toolkit by address.

use reqwest::header::{HeaderName, HeaderValue};
use url::Url;

use super::expander::Expander;
use super::fields::Fields;
use super::keys::TRANSPORTS;
use crate::Diagnostic;
use crate::harness::secrets::placeholder::has_placeholder;
use crate::harness::settings::json::{Node, Value};
use crate::harness::{OAuth, Remote, Spec};
use crate::util::net::is_loopback;

pub fn read(values: &mut Expander, fields: &Fields) -> Result<Option<Remote>, Diagnostic> {
    let url = values.read(fields.get("url"), address)?;
    if url.is_none() && fields.get("url").is_some() {
        // The entry is being read for the lock, and an unset variable has left its address blank.
        return Ok(None);
    }
    let transport =
        values.read(fields.get("transport"), |node| match (node.one_of(TRANSPORTS)?, &url) {
            (None, Some(_)) => Err(node
                .error("a toolkit on stdio has no `url`")
                .hint(format!("remove `url`, or `{}`", node.key))),
            (Some(_), None) => Err(node
                .error("this transport needs a `url`")
                .hint(r#"for a server that kitbag spawns, "url": "http://127.0.0.1:${PORT}/mcp""#)),
            (transport, _) => Ok(transport),
        })?;
    let Some(url) = url else { return Ok(None) };
    let headers = values.read(fields.get("headers"), headers)?.unwrap_or_default();
    let oauth = values.read(fields.get("oauth"), oauth)?.unwrap_or_default();

    values.sensitive.text(&url);
    for (name, value) in &headers {
        values.sensitive.named(name, value);
    }
    if let Some(secret) = &oauth.client_secret {
        values.sensitive.named("clientSecret", secret);
    }
    Ok(Some(Remote { url, headers, transport: transport.flatten(), oauth }))
}

pub fn address(node: &Node) -> Result<String, Diagnostic> {
    let text = node.text()?.trim().to_owned();
    let wrong = || node.expected("an http or https address", "\"https://example.com/mcp\"");
    match Url::parse(&text.replace(Spec::PORT, "1")) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(text),
        // The address is checked later, once a secret's command has printed the rest of it.
        Err(_) if has_placeholder(&text) => Ok(text),
        Ok(_) => Err(wrong()),
        Err(error) => Err(wrong().cause(error)),
    }
}

fn loopback_address(node: &Node) -> Result<String, Diagnostic> {
    let text = node.text()?.trim().to_owned();
    let is_usable = |url: Url| {
        is_loopback(&url)
            && url.scheme() == "http"
            && url.port() != Some(0)
            && url.fragment().is_none()
    };
    if Url::parse(&text).is_ok_and(is_usable) {
        return Ok(text);
    }
    Err(node.expected("an http address on this machine", "\"http://localhost:8976/callback\""))
}

fn headers(node: &Node) -> Result<Vec<(String, String)>, Diagnostic> {
    let example = r#"{"Authorization": "Bearer ${TOKEN}"}"#;
    let members = node.members().map_err(|_| node.expected("an object", example))?;
    let header = |member: &Node| {
        let value = member.text()?.trim().to_owned();
        if HeaderName::try_from(&member.key).is_err() || HeaderValue::try_from(&value).is_err() {
            return Err(member
                .error("this header cannot be sent")
                .hint("its name may hold no space or colon, and its value no line break"));
        }
        Ok((member.key.clone(), value))
    };
    members.iter().filter(|member| !member.is_null()).map(header).collect()
}

fn oauth(node: &Node) -> Result<OAuth, Diagnostic> {
    // Other hosts switch OAuth on with `true`. kitbag accepts and ignores that, since a server's
    // challenge is what starts OAuth here.
    if !matches!(node.value, Value::Flag(_)) {
        node.members()?;
    }
    let text = |key| node.get(key).map(Node::text).transpose();
    let scopes = node.get("scopes").map(Node::texts).transpose()?.unwrap_or_default();
    Ok(OAuth {
        client_id: text("clientId")?,
        client_secret: text("clientSecret")?,
        client_metadata_url: node.get("clientMetadataUrl").map(address).transpose()?,
        redirect_uri: node.get("redirectUri").map(loopback_address).transpose()?,
        scopes: scopes.iter().flat_map(|it| it.split_whitespace()).map(String::from).collect(),
    })
}
