//! Allowances for what stands between kitbag and a remote server: load balancers, proxies and
//! routers.

use reqwest::cookie::{CookieStore, Jar};
use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, COOKIE, HeaderMap, HeaderValue, LOCATION, SET_COOKIE,
};
use reqwest::{Response, Url};

use crate::Diagnostic;
use crate::util::net;

/// The cookies of one connection. A load balancer sets a cookie to keep a session on one replica.
/// Each connection has a jar of its own, so that two accounts at one address stay apart.
#[derive(Default)]
pub struct Cookies(Jar);

impl Cookies {
    /// Adds the stored cookies to `headers`, after those of any `Cookie` header from the settings.
    pub fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let Some(stored) = self.0.cookies(url) else { return };
        let all = headers.get_all(COOKIE).iter().chain([&stored]).map(HeaderValue::as_bytes);
        if let Ok(joined) = HeaderValue::from_bytes(&all.collect::<Vec<_>>().join(&b"; "[..])) {
            headers.insert(COOKIE, joined);
        }
    }

    pub fn store_from(&self, response: &Response) {
        self.0.set_cookies(&mut response.headers().get_all(SET_COOKIE).iter(), response.url());
    }
}

/// Compression holds back the events of a stream, so it is never asked for. The HTTP client still
/// decodes gzip and deflate where they come unasked.
pub fn ask_for_no_compression(headers: &mut HeaderMap) {
    headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
}

/// Returns an error if the response is compressed in a way that the HTTP client cannot decode. The
/// client removes `Content-Encoding` from a response that it has decoded.
pub fn undecoded(response: &Response) -> Option<Diagnostic> {
    let encoding = response.headers().get(CONTENT_ENCODING)?.to_str().ok()?;
    if !matches!(encoding, "br" | "zstd" | "compress") {
        return None;
    }
    let why = format!("its answer is compressed with `{encoding}`, which was not asked for");
    Some(
        Diagnostic::new(why)
            .hint("have the server, or the proxy before it, send gzip or no compression"),
    )
}

/// Returns the address that a redirect names, if it is on the same origin.
///
/// Routers answer `/mcp` with a 301 to `/mcp/`. An HTTP client would follow that with a GET and
/// lose the message, so kitbag repeats the request as it was. That is safe, because the first
/// address did not run it.
pub fn moved_to(response: &Response) -> Option<Url> {
    if !net::is_move(response.status()) {
        return None;
    }
    let location = response.headers().get(LOCATION)?;
    let target = response.url().join(location.to_str().ok()?).ok()?;
    (target.origin() == response.url().origin()).then_some(target)
}
