//! Sends HTTP requests to a remote toolkit, with its headers, its cookies and its login.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode, Url};
use tokio::time::Instant;
use tokio_util::io::StreamReader;

use crate::Diagnostic;
use crate::harness::{Remote, Spec};
use crate::mcp::{Line, LineReader, Malformed, Message, RpcError, trace};
use crate::upstream::oauth::{AuthRemedy, Credentials, resource_url};
use crate::upstream::quirks::http::Cookies;
use crate::upstream::{Link, RequestFailure, quirks};
use crate::util::diagnostic::chain;
use crate::util::dirs::Dirs;
use crate::util::latest::Latest;
use crate::util::net;

/// How much of an error page is worth quoting.
const QUOTED_BYTES: usize = 300;

/// Runs the commands for a toolkit's secrets, unless they have run since the given time, and
/// returns its address and headers with the new values.
pub type SecretRenewal =
    Box<dyn Fn(Instant) -> BoxFuture<'static, Result<Remote, Diagnostic>> + Send + Sync>;

pub struct RemoteServer {
    /// The address as it was at first. A request for this address goes to the one in `destination`,
    /// which differs once a secret in it has been renewed.
    pub(super) url: Url,
    toolkit: String,
    destination: Latest<Destination>,
    renewal: Option<SecretRenewal>,
    cookies: Cookies,
    /// The OAuth login, or `None` if the settings give an `Authorization` header.
    credentials: Option<Arc<Credentials>>,
}

/// The address and the headers, which are replaced when a secret in them is renewed.
#[derive(PartialEq)]
struct Destination {
    url: Url,
    headers: HeaderMap,
}

pub struct HttpRequest<'a> {
    method: Method,
    url: &'a Url,
    headers: HeaderMap,
    body: Bytes,
}

impl<'a> HttpRequest<'a> {
    pub fn post(url: &'a Url, mut headers: HeaderMap, message: &Message) -> Self {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // A server's HTTP layer looks for the trace context in the headers.
        if let Message::Request(_, request) = message {
            for (name, value) in trace::TraceContext::in_meta(&request.params).parts() {
                if let Ok(value) = value.parse() {
                    headers.append(HeaderName::from_static(name), value);
                }
            }
        }
        Self { method: Method::POST, url, headers, body: message.to_bytes() }
    }
}

impl Destination {
    fn of(remote: &Remote) -> Result<Self, Diagnostic> {
        let header = |(name, value): &(String, String)| {
            let header = HeaderName::try_from(name).ok().zip(value.try_into().ok());
            header.ok_or_else(|| {
                Diagnostic::new(format!("its header `{name}` cannot be sent"))
                    .hint("a secret in it must be one line")
            })
        };
        let headers = remote.headers.iter().map(header).collect::<Result<_, _>>()?;
        Ok(Self { url: resource_url(remote)?, headers })
    }
}

impl RemoteServer {
    pub fn new(
        spec: &Spec,
        remote: &Remote,
        renewal: Option<SecretRenewal>,
        dirs: &Dirs,
    ) -> Result<Self, Diagnostic> {
        let destination = Destination::of(remote)?;
        learn_basic_login(spec, &destination.url);
        Ok(Self {
            url: destination.url.clone(),
            toolkit: spec.name.clone(),
            destination: Latest::new(destination),
            renewal,
            cookies: Cookies::default(),
            credentials: Credentials::new(dirs, spec, remote),
        })
    }

    pub fn bodiless(&self, method: Method, headers: HeaderMap) -> HttpRequest<'_> {
        HttpRequest { method, url: &self.url, headers, body: Bytes::new() }
    }

    /// Sends a request, and sends it again if it is refused and a fresher token turns up. If the
    /// server cannot be reached, `link` is retired.
    pub async fn send(
        &self,
        link: &Link,
        request: HttpRequest<'_>,
    ) -> Result<Response, RequestFailure> {
        // A token may be renewed twice: once by another host, and once by this one.
        for _ in 0..3 {
            let token = self.token().await?;
            let response = self.send_with(link, &request, token.as_deref()).await?;
            let status = response.status();
            let denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
            if !denied {
                return Ok(response);
            }
            let Some(credentials) = &self.credentials else { return Ok(response) };
            let (response, body) = with_json_body(response, link.limits.message_bytes).await?;
            match credentials.rejected(token.as_deref(), &response, &body).await {
                AuthRemedy::Retry => {}
                AuthRemedy::GiveUp => return Ok(response),
                AuthRemedy::LoginNeeded => break,
            }
        }
        Err(RequestFailure::LoginNeeded(self.toolkit.clone()))
    }

    pub(super) async fn token(&self) -> Result<Option<String>, RequestFailure> {
        let Some(credentials) = &self.credentials else { return Ok(None) };
        credentials.bearer().await.map_err(|why| {
            let name = shell_words::quote(&self.toolkit);
            let hint = format!("if this lasts, run `kitbag login {name}`");
            RequestFailure::Status(401, why.also_hint(&hint))
        })
    }

    /// Sends a request with this token. After a 401, the commands for the toolkit's secrets are run
    /// again, and if they print other values, the request is repeated with those.
    pub(super) async fn send_with(
        &self,
        link: &Link,
        request: &HttpRequest<'_>,
        token: Option<&str>,
    ) -> Result<Response, RequestFailure> {
        let first = self.destination.load();
        let sent_at = Instant::now();
        let response = self.send_to(&first, link, request, token).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let Some(renew) = &self.renewal else { return Ok(response) };
        let renewed = renew(sent_at).await.and_then(|remote| Destination::of(&remote));
        let renewed = Arc::new(renewed.map_err(|why| RequestFailure::Status(401, why))?);
        if renewed == first {
            return Ok(response);
        }
        self.destination.store(renewed.clone());
        Box::pin(self.send_to(&renewed, link, request, token)).await
    }

    /// Sends a request to `destination`, and follows redirects within its origin.
    async fn send_to(
        &self,
        destination: &Destination,
        link: &Link,
        request: &HttpRequest<'_>,
        token: Option<&str>,
    ) -> Result<Response, RequestFailure> {
        let client =
            net::load_client(net::OnRedirect::Return).await.map_err(RequestFailure::Lost)?;
        let HttpRequest { method, url, headers, body } = request;
        let mut url = Url::clone(if **url == self.url { &destination.url } else { url });
        for _ in 0..net::MAX_REDIRECTS {
            let mut all = destination.headers.clone();
            all.extend(headers.clone());
            quirks::http::ask_for_no_compression(&mut all);
            self.cookies.add_to(&mut all, &url);
            let mut request = client.request(method.clone(), url).headers(all).body(body.clone());
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            let response = request.send().await.map_err(|error| self.unreachable(link, error))?;
            self.cookies.store_from(&response);
            match (quirks::http::moved_to(&response), quirks::http::undecoded(&response)) {
                (Some(target), _) => url = target,
                (None, Some(why)) if response.status().is_success() => {
                    return Err(RequestFailure::Lost(why));
                }
                (None, _) => return Ok(response),
            }
        }
        Err(RequestFailure::Lost(Diagnostic::new("its redirects go round in a circle")))
    }

    fn unreachable(&self, link: &Link, error: reqwest::Error) -> RequestFailure {
        let origin = self.url.origin().ascii_serialization();
        let never_sent = error.is_connect();
        let cause = chain(&error.without_url());
        if !never_sent {
            return RequestFailure::Lost(
                Diagnostic::new(format!("{origin} did not answer")).cause(cause),
            );
        }
        let why = Diagnostic::new(format!("{origin} could not be reached")).cause(cause);
        link.not_sent(why.hint("check its `url`, and that the server is running"))
    }
}

/// Makes the `Basic` form of a password in the address a secret to be masked. The password is sent
/// in that form, and a server may repeat it.
fn learn_basic_login(spec: &Spec, url: &Url) {
    if let Some(password) = url.password() {
        let login: Vec<_> = percent_decode_str(&format!("{}:{password}", url.username())).collect();
        spec.secrets.learn("Authorization", &BASE64_STANDARD.encode(login));
    }
}

/// Reads the body of a 403 if it is JSON, and returns it beside a response that still has it.
async fn with_json_body(
    response: Response,
    limit: usize,
) -> Result<(Response, Bytes), RequestFailure> {
    let kind = response.headers().get(reqwest::header::CONTENT_TYPE);
    let is_json = kind.and_then(|kind| kind.to_str().ok()).is_some_and(|it| it.contains("json"));
    if response.status() != StatusCode::FORBIDDEN || !is_json {
        return Ok((response, Bytes::new()));
    }
    let headers = response.headers().clone();
    let body = read_body(response, limit).await?;
    let mut copy = axum::http::Response::new(body.clone());
    *copy.status_mut() = StatusCode::FORBIDDEN;
    *copy.headers_mut() = headers;
    Ok((copy.into(), body))
}

pub(super) async fn read_body(response: Response, limit: usize) -> Result<Bytes, RequestFailure> {
    let body = Limited::new(reqwest::Body::from(response), limit).collect().await;
    body.map(|body| body.to_bytes()).map_err(|error| {
        let why = Diagnostic::new("its answer could not be read");
        RequestFailure::Lost(match error.downcast::<reqwest::Error>() {
            Ok(error) => why.caused_by(&error.without_url()),
            Err(_) => why.cause(Malformed::TooLarge(limit)),
        })
    })
}

/// Hands the link the messages in a JSON body. Some servers stream several in one body, one on each
/// line. Like [`Link::receive`], this returns an error that has no id.
pub(super) async fn read_json(
    response: Response,
    link: &Arc<Link>,
    origin: Option<u64>,
) -> Result<Option<RpcError>, RequestFailure> {
    let limit = link.limits.message_bytes;
    let unread = |cause: String| {
        RequestFailure::Lost(Diagnostic::new("its answer could not be read").cause(cause))
    };
    let chunks = response.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
    let mut lines = LineReader::new(StreamReader::new(chunks), limit);
    // This collects a message that is pretty-printed over several lines.
    let mut pretty = Vec::new();
    while let Some(line) = lines.next().await.map_err(|error| unread(chain(&error)))? {
        match line {
            Line::Whole(line)
                if pretty.is_empty() && line.starts_with(b"{") && line.ends_with(b"}") =>
            {
                if let Some(error) = link.receive(&line, origin) {
                    return Ok(Some(error));
                }
            }
            Line::Whole(line) if pretty.len() + line.len() <= limit => {
                pretty.extend([&line[..], b"\n"].concat())
            }
            _ => return Err(unread(Malformed::TooLarge(limit).to_string())),
        }
    }
    Ok(if pretty.is_empty() { None } else { link.receive(&pretty.into(), origin) })
}

/// Returns the failure for an HTTP status that came with no MCP message.
pub(super) fn status_failure(status: StatusCode, body: &[u8]) -> RequestFailure {
    let mut why = Diagnostic::new(format!("it answered HTTP {status}"));
    let text = String::from_utf8_lossy(&body[..body.len().min(QUOTED_BYTES)]);
    if !text.trim().is_empty() {
        why = why.cause(text.trim());
    }
    let why = match status.as_u16() {
        401 | 403 => why.hint("check what its login, or the token in its `headers`, may do"),
        404 | 405 => why.hint("check its `url`; most servers end it in /mcp or /sse"),
        _ => why,
    };
    RequestFailure::Status(status.as_u16(), why)
}
