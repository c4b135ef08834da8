//! A remote toolkit and its authorization server, on one loopback port. Both are strict: a code
//! or a refresh token works once, and only with its PKCE verifier, client and resource.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;
use url::Url;

use crate::support::{Value, json};

pub type Form = HashMap<String, String>;
type Shared = State<Arc<Mutex<Books>>>;

/// What a test may change, and what it can look up afterwards.
#[derive(Default)]
pub struct Books {
    /// The path of the issuer that the toolkit names.
    pub tenant: &'static str,
    /// Members laid over the issuer's metadata.
    pub metadata: Value,
    /// Parameters laid over the answer to the browser.
    pub answer: Vec<(&'static str, &'static str)>,
    pub withheld_scope: Option<&'static str>,
    pub token_endpoint_is_down: bool,
    /// The error for a refresh token that is not known, in place of `invalid_grant`.
    pub dead_token_error: Option<&'static str>,
    /// Answers an access token that is not known, in place of the 401.
    pub stale_token_answer: Option<fn() -> Response>,
    pub refresh_takes: Duration,
    pub refuses_resource_in_refresh: bool,
    /// Writes the body of the token endpoint's 200 in place of these tokens.
    pub token_body: Option<fn(Value) -> String>,
    /// Who logs in. The tool `read` names them.
    pub person: Option<&'static str>,
    /// The secret of each tenant's clients, by id.
    pub clients: HashMap<(String, String), Option<String>>,
    /// Each stands for the authorization request that it came from.
    pub access_tokens: HashMap<String, Form>,
    pub refresh_tokens: HashMap<String, Form>,
    pub authorizations: Vec<Form>,
    pub token_requests: Vec<Form>,
    pub registrations: usize,
    codes: HashMap<String, Form>,
    origin: String,
}

impl Books {
    pub fn refreshes(&self) -> usize {
        self.token_requests.iter().filter(|form| form["grant_type"] == "refresh_token").count()
    }

    pub fn last_scopes(&self) -> BTreeSet<&str> {
        self.authorizations.last().unwrap()["scope"].split(' ').collect()
    }
}

pub struct Mock {
    books: Arc<Mutex<Books>>,
    _stop: oneshot::Sender<()>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let books = Arc::new(Mutex::new(Books { origin, tenant: "first", ..Books::default() }));
        let routes = Router::new()
            .route("/mcp", post(toolkit))
            .route("/about-this-resource", get(resource_metadata))
            .route("/.well-known/oauth-authorization-server/{tenant}", get(issuer_metadata))
            .route("/{tenant}/register", post(register))
            .route("/{tenant}/authorize", get(authorize))
            .route("/{tenant}/token", post(token))
            .with_state(books.clone());
        let (_stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                tokio::spawn(axum::serve(listener, routes).into_future());
                _ = stopped.await;
            });
        });
        Self { books, _stop }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.books().origin)
    }
}

/// Lists `read` and `write`, each of which needs the scope of its name.
async fn toolkit(State(books): Shared, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    let books = books.lock().unwrap();
    let challenge = |status, details: &str| {
        let metadata = format!("{}/about-this-resource", books.origin);
        let text = format!("Bearer {details}, resource_metadata=\"{metadata}\"");
        (status, [(header::WWW_AUTHENTICATE, text)]).into_response()
    };
    let grant = credential(&headers, "Bearer ").and_then(|token| books.access_tokens.get(token));
    let Some(grant) = grant.filter(|grant| grant["tenant"] == books.tenant) else {
        if let (Some(answer), Some(_)) = (books.stale_token_answer, credential(&headers, "Bearer "))
        {
            return answer();
        }
        return challenge(StatusCode::UNAUTHORIZED, "scope=\"read\"");
    };
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let mut result = match (request["method"].as_str(), request["params"]["name"].as_str()) {
        (Some("server/discover"), _) => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
        }
        (Some("tools/list"), _) => json!({"tools": [tool("read"), tool("write")]}),
        (Some("tools/call"), Some(name)) => {
            if books.withheld_scope == Some(name) || !grant["scope"].split(' ').any(|s| s == name) {
                let details = format!("error=\"insufficient_scope\", scope=\"{name}\"");
                return challenge(StatusCode::FORBIDDEN, &details);
            }
            let text = grant.get("person").cloned().unwrap_or(format!("{name} done"));
            json!({"content": [{"type": "text", "text": text}]})
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    result["resultType"] = json!("complete");
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
}

/// The resource has no trailing slash, which a client that parses and prints it would add.
async fn resource_metadata(State(books): Shared) -> Json<Value> {
    let Books { origin, tenant, .. } = &*books.lock().unwrap();
    Json(json!({"resource": origin, "authorization_servers": [format!("{origin}/{tenant}")]}))
}

async fn issuer_metadata(State(books): Shared, Path(tenant): Path<String>) -> Json<Value> {
    let books = books.lock().unwrap();
    let issuer = format!("{}/{tenant}", books.origin);
    let mut metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "registration_endpoint": format!("{issuer}/register"),
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": true,
    });
    for (name, value) in books.metadata.as_object().into_iter().flatten() {
        metadata[name] = value.clone();
    }
    Json(metadata)
}

async fn register(
    State(books): Shared,
    Path(tenant): Path<String>,
    Json(mut client): Json<Value>,
) -> Json<Value> {
    let mut books = books.lock().unwrap();
    books.registrations += 1;
    let id = format!("client-{}", books.registrations);
    client["client_id"] = json!(id);
    client["client_secret"] = json!("registered-secret");
    books.clients.insert((tenant, id), Some("registered-secret".into()));
    Json(client)
}

async fn authorize(
    State(books): Shared,
    Path(tenant): Path<String>,
    Query(mut asked): Query<Form>,
) -> Redirect {
    let mut books = books.lock().unwrap();
    let code = format!("code-{}", books.authorizations.len());
    let issuer = format!("{}/{tenant}", books.origin);
    let mut answer =
        HashMap::from([("code", &*code), ("state", &asked["state"]), ("iss", &issuer)]);
    answer.extend(books.answer.iter().copied());
    answer.retain(|_, value| !value.is_empty());
    let back = Url::parse_with_params(&asked["redirect_uri"], answer).unwrap();
    asked.insert("tenant".into(), tenant);
    asked.extend(books.person.map(|person| ("person".into(), person.into())));
    books.authorizations.push(asked.clone());
    books.codes.insert(code, asked);
    Redirect::to(back.as_str())
}

async fn token(
    State(books): Shared,
    Path(tenant): Path<String>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let form: Form = url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    let delay = books.lock().unwrap().refresh_takes;
    let token_body = books.lock().unwrap().token_body;
    let response = match issue(&mut books.lock().unwrap(), tenant, &headers, form) {
        Ok(tokens) => match token_body {
            Some(write) => write(tokens).into_response(),
            None => Json(tokens).into_response(),
        },
        Err(error) => (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response(),
    };
    tokio::time::sleep(delay).await;
    response
}

fn issue(
    books: &mut Books,
    tenant: String,
    headers: &HeaderMap,
    form: Form,
) -> Result<Value, &'static str> {
    books.token_requests.push(form.clone());
    if books.token_endpoint_is_down {
        return Err("temporarily_unavailable");
    }
    let basic = credential(headers, "Basic ").map(|text| BASE64_STANDARD.decode(text).unwrap());
    let basic = basic.map(|bytes| String::from_utf8(bytes).unwrap());
    let (id, secret) = match basic.as_ref().and_then(|text| text.split_once(':')) {
        Some((id, secret)) => (id.to_owned(), Some(secret.to_owned())),
        None => (form["client_id"].clone(), None),
    };
    if books.clients.get(&(tenant, id.clone())) != Some(&secret) {
        return Err("invalid_client");
    }
    let is_refresh = form["grant_type"] == "refresh_token";
    let resource = (!is_refresh || !books.refuses_resource_in_refresh).then_some(&books.origin);
    if form.get("resource") != resource {
        return Err("invalid_target");
    }
    let grant = if is_refresh {
        books.refresh_tokens.remove(&form["refresh_token"])
    } else {
        let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
        books.codes.remove(&form["code"]).filter(|asked| asked["code_challenge"] == proof)
    };
    let unknown = books.dead_token_error.unwrap_or("invalid_grant");
    let grant = grant.filter(|grant| grant["client_id"] == id).ok_or(unknown)?;
    if grant["resource"] != books.origin {
        return Err("invalid_target");
    }
    let [access, refresh] =
        ["access", "refresh"].map(|kind| format!("{kind}-{}", books.token_requests.len()));
    books.access_tokens.insert(access.clone(), grant.clone());
    books.refresh_tokens.insert(refresh.clone(), grant);
    Ok(
        json!({"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": 3600}),
    )
}

fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix(scheme)
}
