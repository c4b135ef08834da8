//! The loopback address to which the browser comes back.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

use crate::Diagnostic;
use crate::util::timeout::timeout;

const BROWSER_TIMEOUT: Duration = Duration::from_secs(600);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The authorization server's answer, as the browser brings it.
#[derive(Deserialize)]
pub struct AuthorizationResponse {
    pub state: String,
    pub code: Option<String>,
    pub iss: Option<String>,
    pub error: Option<String>,
    pub error_description: Option<String>,
}

/// What the browser is shown. It is plain text, so that nothing that a server wrote can become
/// markup.
type Page = (StatusCode, &'static str);
/// A request from the browser, and the way to answer it.
type Visit = (AuthorizationResponse, oneshot::Sender<Page>);

const DONE: Page = (StatusCode::OK, "You are logged in to kitbag. This page can be closed.\n");
const FAILED: Page = (StatusCode::BAD_REQUEST, "The login failed. The terminal says why.\n");
const UNEXPECTED: Page =
    (StatusCode::BAD_REQUEST, "This is not the login that kitbag is waiting for.\n");

pub struct Callback {
    listeners: Vec<TcpListener>,
    path: String,
    pub redirect_uri: String,
}

impl Callback {
    /// Listens at `redirect_uri`, which the settings have checked to be on loopback. Without one it
    /// listens on `port`, or else on any free port.
    pub async fn bind(redirect_uri: Option<&str>, port: Option<u16>) -> Result<Self, Diagnostic> {
        let default = format!("http://127.0.0.1:{}/callback", port.unwrap_or(0));
        let mut url = Url::parse(redirect_uri.unwrap_or(&default)).map_err(|error| {
            Diagnostic::new("its `oauth.redirectUri` is no address").cause(error)
        })?;
        let wanted = url.port_or_known_default().unwrap_or_default();
        if port.is_some_and(|port| port != wanted) {
            return Err(Diagnostic::new(format!("its `oauth.redirectUri` names port {wanted}"))
                .hint("leave out --port"));
        }
        let addresses: Vec<IpAddr> = match url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            // A browser may resolve `localhost` to either address.
            _ => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        };
        let mut listeners = Vec::new();
        for address in addresses.into_iter().map(|address| SocketAddr::new(address, wanted)) {
            match TcpListener::bind(address).await {
                Ok(listener) => listeners.push(listener),
                // This machine has no IPv6.
                Err(error) if !listeners.is_empty() && error.kind() != ErrorKind::AddrInUse => {}
                Err(error) => {
                    let remedy = if redirect_uri.is_some() {
                        "free that port, or change `oauth.redirectUri`"
                    } else {
                        "name a free port with --port"
                    };
                    let summary = format!("could not listen on {address} for the browser");
                    return Err(Diagnostic::new(summary).caused_by(&error).hint(remedy));
                }
            }
        }
        let _ = url.set_port(listeners[0].local_addr().ok().map(|bound| bound.port()));
        let redirect_uri = redirect_uri.unwrap_or(url.as_str()).to_owned();
        Ok(Self { listeners, path: url.path().to_owned(), redirect_uri })
    }

    /// Waits for the answer that carries `state`, runs `finish` on it, and shows the browser
    /// whether that succeeded.
    pub async fn receive<T>(
        self,
        state: &str,
        finish: impl AsyncFnOnce(AuthorizationResponse) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let (visitors, mut visits) = mpsc::channel::<Visit>(8);
        let routes = Router::new().fallback(get(visit)).with_state((self.path, visitors));
        let stop = CancellationToken::new();
        let mut servers = JoinSet::new();
        for listener in self.listeners {
            let server = axum::serve(listener, routes.clone());
            servers
                .spawn(server.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        }
        drop(routes);

        let awaited = async {
            loop {
                let (answer, page) = visits.recv().await?;
                if answer.state.as_bytes().ct_eq(state.as_bytes()).into() {
                    return Some((answer, page));
                }
            }
        };
        let Ok(Some((answer, page))) = timeout(BROWSER_TIMEOUT, awaited).await else {
            return Err(Diagnostic::new("the browser did not come back within 10 minutes"));
        };
        drop(visits);
        let outcome = finish(answer).await;
        let _ = page.send(if outcome.is_ok() { DONE } else { FAILED });
        stop.cancel();
        let _ = timeout(SHUTDOWN_TIMEOUT, servers.join_all()).await;
        outcome
    }
}

async fn visit(
    State((path, visitors)): State<(String, mpsc::Sender<Visit>)>,
    uri: Uri,
    Query(answer): Query<AuthorizationResponse>,
) -> Page {
    if uri.path() != path {
        return UNEXPECTED;
    }
    let (page, shown) = oneshot::channel();
    let _ = visitors.send((answer, page)).await;
    shown.await.unwrap_or(UNEXPECTED)
}
