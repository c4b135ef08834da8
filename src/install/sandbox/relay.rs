//! Stands in for one private index on loopback, and adds the login that installers are not given.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, LOCATION, WWW_AUTHENTICATE,
};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::{Certificate, Client};
use subtle::ConstantTimeEq;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use super::urls::replace_origins;
use crate::Diagnostic;
use crate::util::blocking::unblock;
use crate::util::net;

/// The user name that goes with [`Relays::pass`].
pub(super) const USER: &str = "kitbag";
/// The headers that are passed on to the index.
const SENT: &[&str] = &[
    "accept",
    "range",
    "if-none-match",
    "if-modified-since",
    "user-agent",
    "content-type",
    "content-encoding",
    "git-protocol",
];
/// The headers that are passed back to the installer.
const RETURNED: &[&str] = &[
    "content-type",
    "content-length",
    "content-range",
    "accept-ranges",
    "etag",
    "last-modified",
    "cache-control",
    "retry-after",
];
/// The largest request, which is git's list of the commits that it wants.
const MOST_BYTES: usize = 16 << 20;

/// What the relays of one install have in common.
#[derive(Default)]
pub(super) struct Relays {
    /// The password that keeps other programs on this machine out. It is worth nothing once the
    /// install is over.
    pub pass: String,
    pub routes: Mutex<Vec<IndexRoute>>,
    /// Files of certificate authorities that the installers were told to trust.
    pub authorities: Mutex<Vec<PathBuf>>,
    pub client: OnceCell<Client>,
}

#[derive(Clone, Default)]
pub(super) struct IndexRoute {
    /// The index's origin, such as `https://index.example`.
    pub origin: String,
    pub port: u16,
    /// Values of `Authorization`, each with the start of the paths that it is for.
    pub logins: Vec<(String, String)>,
    /// Tokens that are part of the index's path, each with the word that stands for it.
    pub tokens: Vec<(String, String)>,
}

impl IndexRoute {
    pub fn local(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn with_tokens(&self, text: &str) -> String {
        self.tokens.iter().fold(text.into(), |text, (token, word)| text.replace(word, token))
    }

    /// Returns the login for a path, or else the first one. An index's files are often outside its
    /// own path, and installers send its login there too.
    fn login(&self, path: &str) -> Option<&str> {
        let fitting = self.logins.iter().filter(|(start, _)| path.starts_with(start));
        let best = fitting.max_by_key(|(start, _)| start.len()).or(self.logins.first());
        best.map(|(_, login)| login.as_str())
    }
}

impl Relays {
    /// Returns `text` with the relays in place of their indexes.
    pub fn redirect(&self, text: &str) -> String {
        let routes = self.routes.lock().clone();
        let local =
            |origin: &str| routes.iter().find(|it| it.origin == origin).map(IndexRoute::local);
        let tokens = routes.iter().flat_map(|route| &route.tokens);
        tokens.fold(replace_origins(text, local), |text, (token, word)| text.replace(token, word))
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        let accepted = [format!("Bearer {}", self.pass), basic(USER, &self.pass)];
        accepted.iter().any(|it| it.as_bytes().ct_eq(given).into())
    }

    async fn client(&self) -> Result<&Client, Diagnostic> {
        let files = self.authorities.lock().clone();
        let read = |file| Certificate::from_pem_bundle(&fs::read(file).ok()?).ok();
        let build = move || net::relay_client(files.into_iter().filter_map(read).flatten());
        self.client.get_or_try_init(|| unblock(build)).await
    }
}

pub(super) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Serves the route that has the returned port, until the handle is dropped.
pub(super) fn listen(shared: &Arc<Relays>) -> io::Result<(u16, AbortOnDropHandle<()>)> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let router = Router::new().fallback(answer).with_state((shared.clone(), port));
    let task = tokio::spawn(async {
        let _ = axum::serve(listener, router).await;
    });
    Ok((port, AbortOnDropHandle::new(task)))
}

async fn answer(State((shared, port)): State<(Arc<Relays>, u16)>, request: Request) -> Response {
    let route = shared.routes.lock().iter().find(|route| route.port == port).cloned();
    let route = match route {
        Some(route) if shared.admits(request.headers()) => route,
        _ => {
            let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"kitbag\"")];
            return (StatusCode::UNAUTHORIZED, challenge).into_response();
        }
    };
    let only_reads = match *request.method() {
        Method::GET | Method::HEAD => true,
        Method::POST => request.uri().path().ends_with("/git-upload-pack"),
        _ => false,
    };
    if !only_reads {
        return (StatusCode::FORBIDDEN, "a confined install may only download").into_response();
    }
    forward(shared, &route, request).await.unwrap_or_else(|error| {
        let why = format!("{} cannot be reached: {error}", route.origin);
        tracing::warn!("{why}");
        (StatusCode::BAD_GATEWAY, why).into_response()
    })
}

async fn forward(
    shared: Arc<Relays>,
    route: &IndexRoute,
    request: Request,
) -> Result<Response, Diagnostic> {
    // The address is left out of an error, since it may hold a token.
    let failed =
        |error: reqwest::Error| Diagnostic::new("no answer").caused_by(&error.without_url());
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query().map(|it| it.as_str()).filter(|it| it.starts_with('/'));
    let path = route.with_tokens(path.unwrap_or("/"));
    let body = to_bytes(body, MOST_BYTES).await.map_err(|it| Diagnostic::new(it.to_string()))?;
    let url = format!("{}{path}", route.origin);
    let mut request = shared.client().await?.request(head.method.clone(), url);
    request = request.headers(only(SENT, &head.headers)).body(body);
    if let Some(login) = route.login(&path) {
        request = request.header(AUTHORIZATION, login);
    }
    let response = request.send().await.map_err(failed)?;

    let status = response.status();
    let mut headers = only(RETURNED, response.headers());
    let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
    if let Some(location) = location.and_then(|it| shared.redirect(it).parse().ok()) {
        headers.insert(LOCATION, location);
    }
    let kind = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let is_page = kind.contains("json") || kind.contains("html") || !status.is_success();
    if !is_page || head.method == Method::HEAD {
        return Ok((status, headers, Body::from_stream(response.bytes_stream())).into_response());
    }
    // A page is rewritten, since it links to its files by their whole address. What is not UTF-8
    // passes unchanged, since an archive may be mislabelled as a page.
    let page = response.bytes().await.map_err(failed)?;
    let rewrite = move || match str::from_utf8(&page) {
        Ok(text) => Body::from(shared.redirect(text)),
        Err(_) => Body::from(page),
    };
    headers.remove(CONTENT_LENGTH);
    Ok((status, headers, unblock(rewrite).await).into_response())
}

fn only(names: &[&str], headers: &HeaderMap) -> HeaderMap {
    let wanted = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    wanted.map(|(name, value)| (name.clone(), value.clone())).collect()
}
