//! The page's files, which hold no data, and the headers that confine it.

use axum::Router;
use axum::http::header::{self, HeaderValue};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{MethodRouter, get};

pub const INDEX: &str = include_str!("page/index.html");
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 19] = [
    ("/dashboard/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/dashboard/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/dashboard/api.js", SCRIPT, include_str!("page/api.js")),
    ("/dashboard/arguments.js", SCRIPT, include_str!("page/arguments.js")),
    ("/dashboard/calls.js", SCRIPT, include_str!("page/calls.js")),
    ("/dashboard/decisions.js", SCRIPT, include_str!("page/decisions.js")),
    ("/dashboard/difference.js", SCRIPT, include_str!("page/difference.js")),
    ("/dashboard/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/dashboard/json.js", SCRIPT, include_str!("page/json.js")),
    ("/dashboard/log.js", SCRIPT, include_str!("page/log.js")),
    ("/dashboard/main.js", SCRIPT, include_str!("page/main.js")),
    ("/dashboard/plot.js", SCRIPT, include_str!("page/plot.js")),
    ("/dashboard/projects.js", SCRIPT, include_str!("page/projects.js")),
    ("/dashboard/schema.js", SCRIPT, include_str!("page/schema.js")),
    ("/dashboard/steady.js", SCRIPT, include_str!("page/steady.js")),
    ("/dashboard/sync.js", SCRIPT, include_str!("page/sync.js")),
    ("/dashboard/toolkits.js", SCRIPT, include_str!("page/toolkits.js")),
    ("/dashboard/tools.js", SCRIPT, include_str!("page/tools.js")),
    ("/dashboard/views.js", SCRIPT, include_str!("page/views.js")),
];

/// The page's Content Security Policy. Trusted Types make the browser itself refuse to turn a
/// string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Returns the routes of the page's files, with `index` as the handler for `/`.
pub fn routes<S: Clone + Send + Sync + 'static>(index: MethodRouter<S>) -> Router<S> {
    let mut routes = Router::new().route("/", index);
    for (path, content_type, text) in FILES {
        routes = routes.route(path, get(([(header::CONTENT_TYPE, content_type)], text)));
    }
    routes.layer(map_response(harden))
}

/// Adds the headers that confine the page and keep responses out of caches.
pub async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
