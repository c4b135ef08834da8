//! Who may use the endpoint: `Host` and `Origin` against the settings, then the bearer token.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::error::HttpError;
use crate::endpoint::Endpoint;
use crate::harness::Http;
use crate::mcp::caller::{Client, View};

pub struct Guard {
    pub endpoint: Arc<Endpoint>,
    /// What a client sees unless its token has a profile.
    pub view: View,
    /// Whether the endpoint listens on a loopback address.
    pub is_loopback: bool,
}

/// Who an authenticated request comes from, and what it may see.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub principal: String,
    pub view: View,
}

/// The guard as a layer, which leaves the [`Identity`] among the request's extensions.
pub async fn layer(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let answer = |identity, mut request: Request| {
        request.extensions_mut().insert(identity);
        next.run(request)
    };
    guard.admit(request, answer).await
}

fn preflight(asked: &HeaderMap) -> Response {
    let headers = asked
        .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
        .cloned()
        .unwrap_or(HeaderValue::from_static(""));
    let methods = HeaderValue::from_static("GET, POST, DELETE");
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_HEADERS, headers),
        (header::ACCESS_CONTROL_ALLOW_METHODS, methods),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

impl Guard {
    /// Has `answer` answer the request, unless it is refused or a CORS preflight.
    pub async fn admit<Answer: Future<Output: IntoResponse>>(
        &self,
        request: Request,
        answer: impl FnOnce(Identity, Request) -> Answer,
    ) -> Response {
        let options = self.endpoint.gateway.options();
        let (http, headers) = (&options.http, request.headers());
        if let Err(refusal) = self.check_addressing(http, headers) {
            return refusal.into_response();
        }
        // Only an origin that the user has listed may read answers from a page.
        let listed = |origin: &&HeaderValue| {
            origin.to_str().is_ok_and(|it| http.allowed_origins.matches(it))
        };
        let cors_origin = headers.get(header::ORIGIN).filter(listed).cloned();
        let mut response = match self.identify(http, headers) {
            _ if cors_origin.is_some() && request.method() == Method::OPTIONS => preflight(headers),
            Some(identity) => answer(identity, request).await.into_response(),
            None => {
                let refusal = HttpError::new(
                    StatusCode::UNAUTHORIZED,
                    "send this host's token as `Authorization: Bearer TOKEN`",
                );
                ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
            }
        };
        let headers = response.headers_mut();
        if self.endpoint.stop.is_cancelled() {
            // A kept connection could be sent its next request just as the host closes it.
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        if let Some(origin) = cors_origin {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(
                header::ACCESS_CONTROL_EXPOSE_HEADERS,
                HeaderValue::from_static("Mcp-Session-Id"),
            );
            headers.append(header::VARY, HeaderValue::from_static("Origin"));
        }
        response
    }

    /// Stops DNS rebinding: a page that points its own name at this machine still sends that name.
    pub fn check_addressing(&self, http: &Http, headers: &HeaderMap) -> Result<(), HttpError> {
        let text = |name| {
            headers
                .get(name)
                .map(|value: &HeaderValue| value.to_str().unwrap_or("?").to_ascii_lowercase())
        };
        let forbidden = |what: &str, value: &str, setting: &str| {
            HttpError::new(
                StatusCode::FORBIDDEN,
                format_args!("{what} {value:?} is not in `kitbag.http.{setting}`"),
            )
        };
        let host = text(header::HOST).unwrap_or_default();
        let name = host_name(&host).unwrap_or_default();
        let by_address = !self.is_loopback && name.parse::<IpAddr>().is_ok();
        if !(is_loopback(&name)
            || by_address
            || http.allowed_hosts.matches(&name)
            || http.allowed_hosts.matches(&host))
        {
            return Err(forbidden("Host", &host, "allowedHosts"));
        }
        let Some(origin) = text(header::ORIGIN) else { return Ok(()) };
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        let is_local = |authority: &str| {
            authority == host || host_name(authority).is_some_and(|it| is_loopback(&it))
        };
        if !(authority.is_some_and(is_local) || http.allowed_origins.matches(&origin)) {
            return Err(forbidden("Origin", &origin, "allowedOrigins"));
        }
        Ok(())
    }

    pub fn identify(&self, http: &Http, headers: &HeaderMap) -> Option<Identity> {
        if http.tokens.is_empty() {
            let identity = Identity { principal: Client::LOCAL.into(), view: self.view.clone() };
            return self.is_loopback.then_some(identity);
        }
        // Digests have one length, so not even a token's length can be timed.
        let presented = Sha256::digest(bearer_token(headers)?);
        let matching = http
            .tokens
            .iter()
            .filter(|token| Sha256::digest(&token.value)[..].ct_eq(&presented[..]).into());
        let token = *matching.collect::<Vec<_>>().first()?;
        let profile = token.profile.clone().or_else(|| self.view.profile.clone());
        Some(Identity {
            principal: token.name.clone(),
            view: View { profile, ..self.view.clone() },
        })
    }
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn host_name(authority: &str) -> Option<String> {
    let parsed: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    Some(parsed.host().trim_matches(['[', ']']).to_owned())
}

fn is_loopback(name: &str) -> bool {
    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
