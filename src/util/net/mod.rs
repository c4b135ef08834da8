//! The HTTP clients behind remote toolkits, logins, the registry and the search model.

mod authorities;
mod proxies;

use std::env;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Certificate, Client, ClientBuilder, StatusCode};
use url::{Host, Url};

use super::blocking::unblock;
use crate::Diagnostic;
use crate::platform::System;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How long an idle connection is kept for reuse. Node and uvicorn close one after 5 s. A request
/// that is sent just as they do fails, and cannot be sent again, since it may have run.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
pub const MAX_REDIRECTS: usize = 10;

/// What a client does about 301 and 302, which turn a POST into a GET when they are followed.
#[derive(Clone, Copy, PartialEq)]
pub enum OnRedirect {
    /// The client follows them, as it does other redirects within one server.
    Follow,
    /// The client returns them to its caller, and follows the other redirects.
    Return,
    /// The client returns every redirect, of any status and to any server.
    Never,
}

static CLIENTS: [OnceLock<Result<Client, Diagnostic>>; 3] = [const { OnceLock::new() }; 3];

/// The shared client that follows redirects. It is built at first use, since loading the system's
/// certificates takes longer than all the rest of kitbag's start.
pub fn client() -> Result<Client, Diagnostic> {
    built(OnRedirect::Follow)
}

/// Returns a shared client, and builds it on another thread if need be, so that a host's calls do
/// not wait while the certificates are loaded.
pub async fn load_client(on_redirect: OnRedirect) -> Result<Client, Diagnostic> {
    match CLIENTS[on_redirect as usize].get() {
        Some(client) => client.clone(),
        None => unblock(move || built(on_redirect)).await,
    }
}

/// Builds a client that follows no redirect, and trusts `authorities` besides the system's. It
/// blocks.
pub fn relay_client(authorities: impl Iterator<Item = Certificate>) -> Result<Client, Diagnostic> {
    build(OnRedirect::Never, &Vec::from_iter(authorities))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

pub fn is_move(status: StatusCode) -> bool {
    matches!(status, StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND)
}

fn built(on_redirect: OnRedirect) -> Result<Client, Diagnostic> {
    CLIENTS[on_redirect as usize].get_or_init(|| build(on_redirect, &[])).clone()
}

fn build(on_redirect: OnRedirect, authorities: &[Certificate]) -> Result<Client, Diagnostic> {
    // This fails only if a program that embeds kitbag has already chosen a provider, which is then
    // used.
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is small to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let proxies = proxies::all()?;
    let of_variables = authorities::of_variables(System::CURRENT, |name| env::var_os(name));
    let builder = || {
        let builder = Client::builder()
            .user_agent(concat!("kitbag/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .redirect(Policy::custom(move |attempt| within_origin(attempt, on_redirect)))
            .tls_certs_merge(authorities.iter().chain(&of_variables).cloned())
            .no_proxy();
        proxies.iter().cloned().fold(builder, ClientBuilder::proxy)
    };
    // A system with no certificates at all can still reach plain HTTP.
    let client = builder().build().or_else(|_| builder().tls_certs_only([]).build());
    client.map_err(|error| Diagnostic::new("could not set up an HTTP client").caused_by(&error))
}

/// A toolkit's headers hold its secrets, and must not follow a redirect to another server.
fn within_origin(attempt: Attempt, on_redirect: OnRedirect) -> Action {
    let target = attempt.url().origin();
    if on_redirect == OnRedirect::Never {
        attempt.stop()
    } else if attempt.previous().len() > MAX_REDIRECTS {
        attempt.error(format!("more than {MAX_REDIRECTS} redirects"))
    } else if attempt.previous().iter().any(|earlier| earlier.origin() != target) {
        let target = target.ascii_serialization();
        attempt
            .error(format!("it leads to another server, {target}; use that address if it is right"))
    } else if on_redirect == OnRedirect::Return && is_move(attempt.status()) {
        attempt.stop()
    } else {
        attempt.follow()
    }
}
