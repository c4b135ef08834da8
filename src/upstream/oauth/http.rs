//! Carries rmcp's OAuth requests, and decides where a server's metadata may send them.

use std::time::Duration;

use axum::http::{Request, Response};
use parking_lot::Mutex;
use reqwest::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use rmcp::transport::auth::{
    AuthError, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientError, OAuthHttpClientFuture,
    OAuthHttpRequest,
};
use url::{Position, Url};

use crate::upstream::quirks::oauth::{self as quirks, MultiTenantIssuer};
use crate::util::diagnostic::chain;
use crate::util::net::{self, is_loopback};
use crate::util::timeout::timeout;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY_BYTES: usize = 1 << 20;

pub struct OAuthHttp {
    toolkit: Url,
    /// Why the latest request failed. rmcp reports a token request that never arrived as "Request
    /// failed", and no more.
    last_failure: Mutex<Option<String>>,
    /// The error code of the latest token request, which rmcp gives only as part of a sentence.
    pub token_error: Mutex<Option<String>>,
    pub multi_tenant: Mutex<Option<MultiTenantIssuer>>,
}

impl OAuthHttp {
    pub fn new(toolkit: Url) -> Self {
        Self {
            toolkit,
            last_failure: Mutex::default(),
            token_error: Mutex::default(),
            multi_tenant: Mutex::default(),
        }
    }

    pub fn explain(&self, error: &AuthError) -> String {
        self.last_failure.lock().take().unwrap_or_else(|| chain(error))
    }

    /// Sends a request, and mends the answers of servers that stray from the RFCs.
    async fn send_with_allowances(
        &self,
        request: Request<Vec<u8>>,
    ) -> Result<Response<Vec<u8>>, OAuthHttpClientError> {
        let mut response = self.send(request.clone()).await?;
        let Some(grant_type) = quirks::grant_type(&request) else {
            if let Some(issuer) = MultiTenantIssuer::fill_in(request.uri().path(), &mut response) {
                *self.multi_tenant.lock() = Some(issuer);
            }
            return Ok(response);
        };
        let mut error = quirks::normalize_token_response(&mut response);
        if grant_type == "refresh_token" && error.as_deref() == Some("invalid_target") {
            response = self.send(quirks::without_resource(request)).await?;
            error = quirks::normalize_token_response(&mut response);
        }
        *self.token_error.lock() = error;
        Ok(response)
    }

    async fn send(
        &self,
        request: Request<Vec<u8>>,
    ) -> Result<Response<Vec<u8>>, OAuthHttpClientError> {
        let mut request = reqwest::Request::try_from(request)?;
        check_address(&self.toolkit, request.url())?;
        // A code or a refresh token is good once, and must not be lost on a connection gone stale.
        request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        let mut answer = net::load_client(net::OnRedirect::Follow).await?.execute(request).await?;

        let mut response = Response::new(Vec::new());
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        // Discovery asks the toolkit's own address, which may answer with a stream that never ends.
        let kind = answer.headers().get(CONTENT_TYPE);
        if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return Ok(response);
        }
        while let Some(chunk) = answer.chunk().await? {
            if response.body().len() + chunk.len() > MAX_BODY_BYTES {
                return Err("the answer is larger than 1 MiB".into());
            }
            response.body_mut().extend_from_slice(&chunk);
        }
        Ok(response)
    }
}

impl OAuthHttpClient for OAuthHttp {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let result = timeout(REQUEST_TIMEOUT, self.send_with_allowances(request.request)).await;
            let result = result.unwrap_or_else(|elapsed| Err(elapsed.into()));
            *self.last_failure.lock() = result.as_ref().err().map(|error| chain(error.as_ref()));
            result
        })
    }
}

/// Refuses an address that a server's metadata must not send kitbag or the browser to.
///
/// Plain HTTP is accepted only where the toolkit itself is reached that way. Insisting on TLS
/// elsewhere also keeps a public name that resolves to this machine from reaching its services.
pub fn check_address(toolkit: &Url, target: &Url) -> Result<(), String> {
    let near = toolkit.host() == target.host() || (is_loopback(toolkit) && is_loopback(target));
    let plain = toolkit.scheme() == "http" && target.scheme() == "http" && near;
    let shown = &target[..Position::AfterPath];
    if target.scheme() != "https" && !plain {
        Err(format!("{shown} is not an https address"))
    } else if !OAuthAddressPolicy::new(toolkit).allowing_private_addresses().allows_url(target) {
        Err(format!("{shown} is a local or reserved address, and the toolkit's is not"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_cannot_lead_off_tls_or_onto_this_machine() {
        for (toolkit, target, allowed) in [
            ("https://mcp.example/mcp", "https://id.example/token", true),
            ("https://mcp.example/mcp", "http://mcp.example/token", false),
            ("https://mcp.example/mcp", "https://127.0.0.1/token", false),
            ("https://mcp.example/mcp", "file:///tmp/page", false),
            ("http://localhost:1/mcp", "http://127.0.0.1:2/token", true),
            ("http://localhost:1/mcp", "http://id.example/token", false),
            ("http://intranet.example/mcp", "http://intranet.example:2/token", true),
            ("http://intranet.example/mcp", "http://localhost/token", false),
        ] {
            let verdict = check_address(&toolkit.parse().unwrap(), &target.parse().unwrap());
            assert_eq!(verdict.is_ok(), allowed, "{toolkit} to {target}: {verdict:?}");
        }
    }
}
