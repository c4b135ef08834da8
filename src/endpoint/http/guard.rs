//! Who may use the endpoint: `Host` and `Origin` against the settings, then the bearer token.
//! With no token configured, it is the user who runs the host, and none of the host's toolkits.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::error::HttpError;
use super::owner::{self, Ends, Owner, OwnerToken};
use crate::endpoint::Endpoint;
use crate::harness::{Http, Token};
use crate::mcp::caller::{Principal, View};

const ADMIT_OTHERS: &str =
    "to admit it, give the host a token with KITBAG_TOKEN or `kitbag.http.tokenFile`";

pub struct Guard {
    pub endpoint: Arc<Endpoint>,
    /// What a client sees unless its token has a profile.
    pub view: View,
    /// Whether the endpoint listens on a loopback address.
    pub is_loopback: bool,
    owner_token: OwnerToken,
    /// The principal of each token that has been shown.
    principals: Mutex<Vec<(Token, Arc<Principal>)>>,
}

/// Who an authenticated request comes from, and what it may see.
#[derive(Clone)]
pub struct Identity {
    pub principal: Arc<Principal>,
    pub view: View,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.principal.id == other.principal.id
    }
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
    /// Where every client will need the owner's token, it is made now, and the log says where.
    pub async fn new(endpoint: &Arc<Endpoint>, view: View, is_loopback: bool) -> Self {
        let owner_token = OwnerToken::new(endpoint.gateway.supervisor.dirs());
        if endpoint.gateway.options().http.tokens.is_empty() && !owner::can_be_told() {
            let file = owner_token.file.display();
            match owner_token.value().await {
                Ok(_) => tracing::info!("clients must send the bearer token in {file}"),
                Err(error) => tracing::warn!("no client can connect without {file}: {error}"),
            }
        }
        Self {
            endpoint: endpoint.clone(),
            view,
            is_loopback,
            owner_token,
            principals: Mutex::default(),
        }
    }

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
        let ends = request.extensions().get::<ConnectInfo<Ends>>().map(|info| &info.0);
        let mut response = match self.identify(http, headers, ends).await {
            _ if cors_origin.is_some() && request.method() == Method::OPTIONS => preflight(headers),
            Ok(identity) => answer(identity, request).await.into_response(),
            Err(refusal) if refusal.0 == StatusCode::UNAUTHORIZED => {
                ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
            }
            Err(refusal) => refusal.into_response(),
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

    pub async fn identify(
        &self,
        http: &Http,
        headers: &HeaderMap,
        ends: Option<&Ends>,
    ) -> Result<Identity, HttpError> {
        let Some(ends) = ends.filter(|_| http.tokens.is_empty() && self.is_loopback) else {
            return self.identify_by_token(http, headers).ok_or_else(|| {
                let why = "send this host's token as `Authorization: Bearer TOKEN`";
                HttpError::new(StatusCode::UNAUTHORIZED, why)
            });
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
        Ok(Identity { principal: Principal::local(), view: self.view.clone() })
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

    fn identify_by_token(&self, http: &Http, headers: &HeaderMap) -> Option<Identity> {
        // Digests have one length, so not even a token's length can be timed.
        let presented = Sha256::digest(bearer_token(headers)?);
        let matching = http
            .tokens
            .iter()
            .filter(|token| Sha256::digest(&token.value)[..].ct_eq(&presented[..]).into());
        let token = *matching.collect::<Vec<_>>().first()?;
        let profile = token.profile.clone().or_else(|| self.view.profile.clone());
        let mut principals = self.principals.lock();
        let principal = match principals.iter().find(|(known, _)| known == token) {
            Some((_, principal)) => principal.clone(),
            None => {
                let principal = Principal::of_token(&token.name, &token.value, profile.is_none());
                principals.push((token.clone(), principal.clone()));
                principal
            }
        };
        Some(Identity { principal, view: View { profile, ..self.view.clone() } })
    }
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Compares two tokens in constant time.
pub fn is_same(given: &str, own: &str) -> bool {
    given.as_bytes().ct_eq(own.as_bytes()).into()
}

fn host_name(authority: &str) -> Option<String> {
    let parsed: Authority = authority.parse().ok().filter(|_| !authority.contains('@'))?;
    Some(parsed.host().trim_matches(['[', ']']).to_owned())
}

fn is_loopback(name: &str) -> bool {
    name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
