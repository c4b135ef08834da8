//! Decides who may use the endpoint. `Host` and `Origin` are checked against the settings, and then
//! the bearer token. If no token is configured, only the user who runs the host is admitted, and
//! none of the host's toolkits.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::error::HttpError;
use super::owner::{self, Ends, Owner, OwnerToken};
use super::principals::{HttpPrincipal, Principals};
use crate::endpoint::Endpoint;
use crate::harness::Http;
use crate::mcp::caller::View;

const ADMIT_OTHERS: &str =
    "to admit it, give the host a token with KITBAG_TOKEN or `kitbag.http.tokenFile`";
const SHUT_OUT: &str =
    "the host's tokens changed during this request, which was cancelled and may have run";

pub struct Guard {
    pub endpoint: Arc<Endpoint>,
    pub principals: Principals,
    /// This is true if the endpoint listens on a loopback address.
    pub is_loopback: bool,
    owner_token: OwnerToken,
}

/// Runs the guard as a layer of the router, and leaves the [`HttpPrincipal`] among the request's
/// extensions.
pub async fn layer(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let ends = request.extensions().get::<ConnectInfo<Ends>>().map(|info| info.0.clone());
    let answer = |principal, mut request: Request| {
        request.extensions_mut().insert(principal);
        next.run(request)
    };
    guard.admit(request, ends.as_ref(), answer).await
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
    /// On a system where every client will need the owner's token, that token is made now, and the
    /// log names its file.
    pub async fn new(endpoint: &Arc<Endpoint>, view: View, is_loopback: bool) -> Self {
        let owner_token = OwnerToken::new(endpoint.gateway.supervisor.dirs());
        if endpoint.gateway.options().http.tokens.is_empty() && !owner::can_be_told() {
            let file = owner_token.file.display();
            match owner_token.value().await {
                Ok(_) => tracing::info!("clients must send the bearer token in {file}"),
                Err(error) => tracing::warn!("no client can connect without {file}: {error}"),
            }
        }
        let principals = Principals::new(endpoint.clone(), view);
        Self { endpoint: endpoint.clone(), principals, is_loopback, owner_token }
    }

    /// Passes the request to `answer`, unless it is refused or is a CORS preflight. If its
    /// principal is shut out meanwhile, the answer is dropped and the client gets a 401.
    pub async fn admit<Body, Answer: Future<Output: IntoResponse>>(
        &self,
        request: Request<Body>,
        ends: Option<&Ends>,
        answer: impl FnOnce(Arc<HttpPrincipal>, Request<Body>) -> Answer,
    ) -> Response {
        let options = self.endpoint.gateway.options();
        let http = &options.http;
        let headers = request.headers();
        if let Err(refusal) = self.check_addressing(http, headers) {
            return refusal.into_response();
        }
        // Only an origin that the user has listed may read answers from a page.
        let listed = |origin: &&HeaderValue| {
            origin.to_str().is_ok_and(|it| http.allowed_origins.matches(it))
        };
        let cors_origin = headers.get(header::ORIGIN).filter(listed).cloned();
        let mut response = match self.identify(http, headers, ends).await {
            _ if cors_origin.is_some() && request.method() == Method::OPTIONS => preflight(headers),
            Ok(principal) => tokio::select! {
                biased;
                () = principal.shut_out.cancelled() => {
                    refuse(HttpError::new(StatusCode::UNAUTHORIZED, SHUT_OUT))
                }
                response = answer(principal.clone(), request) => response.into_response(),
            },
            Err(refusal) => refuse(refusal),
        };
        let headers = response.headers_mut();
        if self.endpoint.stop.is_cancelled() {
            // A client that kept this connection could send its next request just as the host
            // closes it.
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
        if headers.get(header::HOST).is_some_and(is_usual_loopback)
            && !headers.contains_key(header::ORIGIN)
        {
            return Ok(());
        }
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

    /// Finds the request's principal by its token or, on a loopback endpoint with no token, by who
    /// owns the connection.
    pub async fn identify(
        &self,
        http: &Http,
        headers: &HeaderMap,
        ends: Option<&Ends>,
    ) -> Result<Arc<HttpPrincipal>, HttpError> {
        let ends = match ends {
            Some(ends) if http.tokens.is_empty() && self.is_loopback => ends,
            _ => {
                let holder = bearer_token(headers).and_then(|it| self.principals.by_token(it));
                return holder.ok_or_else(unauthorized);
            }
        };
        let forbidden = |why: &str| {
            HttpError::new(StatusCode::FORBIDDEN, format_args!("{why}; {ADMIT_OTHERS}"))
        };
        match ends.owner().await {
            Owner::User | Owner::OtherToolkit => {}
            Owner::OtherUser(_) => {
                return Err(forbidden("this connection is not from the user who runs the host"));
            }
            Owner::OwnToolkit => {
                return Err(forbidden("this connection is from one of the host's own toolkits"));
            }
            Owner::Hidden { .. } | Owner::Unknown => {
                Box::pin(self.check_owner_token(headers)).await?
            }
        }
        self.principals.owner().ok_or_else(unauthorized)
    }

    async fn check_owner_token(&self, headers: &HeaderMap) -> Result<(), HttpError> {
        let file = self.owner_token.file.display();
        let remedy = match self.owner_token.value().await {
            Ok(token) if bearer_token(headers).is_some_and(|given| is_same(given, token)) => {
                return Ok(());
            }
            Ok(_) => format!("send the token in {file} as `Authorization: Bearer TOKEN`"),
            Err(error) => format!("the token in {file} cannot be used: {error}"),
        };
        let why = format!("kitbag cannot tell who has connected; {remedy}");
        Err(HttpError::new(StatusCode::UNAUTHORIZED, why))
    }
}

fn unauthorized() -> HttpError {
    let why = "send this host's token as `Authorization: Bearer TOKEN`";
    HttpError::new(StatusCode::UNAUTHORIZED, why)
}

/// Makes the response to a refused request. A 401 must say which kind of credential is wanted.
fn refuse(refusal: HttpError) -> Response {
    if refusal.0 == StatusCode::UNAUTHORIZED {
        return ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
    }
    refusal.into_response()
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

/// Compares two tokens in constant time.
pub fn is_same(given: &str, own: &str) -> bool {
    given.as_bytes().ct_eq(own.as_bytes()).into()
}

/// Recognises the `Host` that nearly every local client sends, which then need not be parsed.
fn is_usual_loopback(host: &HeaderValue) -> bool {
    let host = host.as_bytes();
    let port = host.strip_prefix(b"127.0.0.1:").or_else(|| host.strip_prefix(b"localhost:"));
    port.is_some_and(|port| port.iter().all(u8::is_ascii_digit))
}

fn host_name(authority: &str) -> Option<String> {
    // `Authority` would accept a user name before the host, which no honest client sends here.
    if authority.contains('@') {
        return None;
    }
    let parsed: Authority = authority.parse().ok()?;
    Some(parsed.host().trim_matches(['[', ']']).to_owned())
}

fn is_loopback(name: &str) -> bool {
    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
