//! Logs a person in to a remote toolkit: from the server's challenge, through the browser, to a
//! stored token.

use std::collections::BTreeSet;
use std::sync::Arc;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use rmcp::transport::auth::{AuthorizationManager, AuthorizationRequest, AuthorizationSession};
use url::Url;

use super::callback::{AuthorizationResponse, Callback};
use super::credentials::{has_own_authorization, www_authenticate};
use super::discovery::{AuthorizationServer, resource_url, tokens_from};
use super::http::{OAuthHttp, REQUEST_TIMEOUT, check_address};
use super::store::{Challenge, LOCK_WAIT, LoginStore, StoredLogin};
use crate::Diagnostic;
use crate::harness::{OAuth, Remote, Spec};
use crate::mcp::{Message, Request, protocol};
use crate::upstream::dialect::modern;
use crate::util::dirs::Dirs;
use crate::util::net;

/// A login that waits for the person to visit [`Self::address`].
pub struct PendingLogin {
    pub address: Url,
    callback: Callback,
    pub warning: Option<String>,
    exchange: CodeExchange,
}

/// Exchanges the code that the browser brings for tokens, and stores the login.
struct CodeExchange {
    manager: AuthorizationManager,
    http: Arc<OAuthHttp>,
    iss_is_required: bool,
    account: Account,
    login: StoredLogin,
}

/// A remote toolkit to log in to or out of.
pub struct Account {
    remote: Remote,
    store: LoginStore,
}

impl Account {
    /// `remote` is that of `spec`, with its secrets filled in.
    pub fn new(dirs: &Dirs, spec: &Spec, remote: Remote) -> Self {
        Self { store: LoginStore::new(dirs, spec, &remote), remote }
    }

    /// Forgets the login, and tells whether there was one.
    pub async fn log_out(&self) -> Result<bool, Diagnostic> {
        let _lock = self.store.lock(LOCK_WAIT).await?;
        self.store.clear_challenge().await?;
        self.store.clear_login().await
    }
}

impl PendingLogin {
    /// Prepares a login, up to the address for the browser. The browser will come back to `port` on
    /// loopback, or else to any free port.
    pub async fn begin(account: Account, port: Option<u16>) -> Result<Self, Diagnostic> {
        let Account { remote, store } = &account;
        if has_own_authorization(remote) {
            return Err(Diagnostic::new("its `headers` already hold an Authorization")
                .hint("remove that header to use a login instead"));
        }
        let toolkit = resource_url(remote)?;
        let noted = store.challenge().await;
        let challenged = probe(&toolkit, remote).await?.or(noted.clone());
        let challenge = challenged.as_ref().and_then(|it| it.header.clone());
        let mut server = AuthorizationServer::discover(&toolkit, challenge.as_deref()).await?;
        if challenged.is_none() && !server.published {
            return Err(Diagnostic::new("the server does not ask for a login"));
        }

        let previous = same_issuer(store.login().await?, &server, &remote.oauth)?;
        let missing = noted.unwrap_or_default().missing_scopes;
        let scopes = choose_scopes(&server, &remote.oauth, previous.as_ref(), &missing).await;
        // Logins that ask again for scopes that were asked for before are counted, so that they
        // end.
        let repeated =
            previous.filter(|login| !missing.is_empty() && missing.is_subset(&login.scopes));

        let callback = Callback::bind(remote.oauth.redirect_uri.as_deref(), port).await?;
        let request =
            identify_client(&mut server, &remote.oauth, &callback.redirect_uri, &scopes).await?;
        let client_id = request.client_id.clone().or(request.client_metadata_url.clone());
        let is_registered_now = remote.oauth.client_id.is_none();
        let client_secret = if is_registered_now { request.client_secret.clone() } else { None };
        let login = StoredLogin {
            issuer: server.issuer().to_owned(),
            client_id: client_id.unwrap_or_default(),
            client_secret,
            challenge,
            scopes,
            attempts: repeated.map_or(1, |login| login.attempts.saturating_add(1)),
            tokens: None,
        };
        let iss_is_required = server.advertises("authorization_response_iss_parameter_supported");
        // The specification says to refuse such a server, but common ones omit the field and work.
        let may_lack_pkce =
            server.published && server.metadata.code_challenge_methods_supported.is_none();
        let mut warning = None;
        if may_lack_pkce {
            warning = Some(format!(
                "{} does not say that it supports PKCE (`code_challenge_methods_supported`). \
                 kitbag sends S256 all the same; if that is ignored, a stolen code could be redeemed",
                server.issuer()
            ));
        }
        let unusable = || Diagnostic::new("its authorization server cannot be used");
        let session = AuthorizationSession::new(server.manager, request).await;
        let session = session.map_err(|(_, error)| unusable().caused_by(&error))?;
        let address = Url::parse(&session.auth_url).map_err(|error| unusable().cause(error))?;
        check_address(&toolkit, &address).map_err(|reason| unusable().cause(reason))?;

        let exchange = CodeExchange {
            manager: session.auth_manager,
            http: server.http,
            iss_is_required,
            account,
            login,
        };
        Ok(Self { address, callback, warning, exchange })
    }

    /// Waits for the browser, stores the login, and returns the scopes that were asked for. An
    /// earlier login stays as it is unless this succeeds.
    pub async fn finish(self) -> Result<BTreeSet<String>, Diagnostic> {
        let state = self.address.query_pairs().filter(|(name, _)| name == "state").last();
        let state = state.map(|(_, value)| value).unwrap_or_default();
        self.callback.receive(&state, async |answer| self.exchange.complete(answer).await).await
    }
}

impl CodeExchange {
    async fn complete(
        mut self,
        mut answer: AuthorizationResponse,
    ) -> Result<BTreeSet<String>, Diagnostic> {
        if let (Some(iss), Some(multi_tenant)) = (&answer.iss, &*self.http.multi_tenant.lock()) {
            answer.iss = multi_tenant.issuer_for(iss).or(answer.iss.clone());
        }
        let Some(code) = &answer.code else { return Err(self.refusal(answer)) };
        let issuer = answer.iss.as_deref();
        let response =
            self.manager.exchange_code_for_token_with_issuer(code, &answer.state, issuer);
        let response =
            response.await.map_err(|error| Diagnostic::new(self.http.explain(&error)))?;
        self.login.tokens = Some(tokens_from(&response)?);

        let scopes = self.login.scopes.clone();
        let store = self.account.store;
        let _lock = store.lock(LOCK_WAIT).await?;
        store.clear_challenge().await?;
        store.replace_login(self.login).await?;
        Ok(scopes)
    }

    /// Explains an answer that has no code. As RFC 9207 demands, its words are not shown if it may
    /// have come from another server.
    fn refusal(&self, answer: AuthorizationResponse) -> Diagnostic {
        if !answer.iss.map_or(!self.iss_is_required, |issuer| issuer == self.login.issuer) {
            return Diagnostic::new(format!("the answer did not come from {}", self.login.issuer));
        }
        let words: Vec<_> = answer.error.into_iter().chain(answer.error_description).collect();
        Diagnostic::new("the authorization server gave no access").cause(words.join(": "))
    }
}

/// Asks for the tools with no token, and returns the server's challenge if it refuses. rmcp would
/// try only a GET, which many servers do not guard.
async fn probe(toolkit: &Url, remote: &Remote) -> Result<Option<Challenge>, Diagnostic> {
    let list = modern::with_identity(Request::bare(protocol::LIST_TOOLS), &Default::default());
    let mut request = net::client()?
        .post(toolkit.clone())
        .timeout(REQUEST_TIMEOUT)
        .header(ACCEPT, "application/json, text/event-stream")
        .header(CONTENT_TYPE, "application/json")
        .header("MCP-Protocol-Version", protocol::MODERN)
        .header("Mcp-Method", protocol::LIST_TOOLS)
        .body(Message::Request(0.into(), list).to_bytes());
    for (name, value) in &remote.headers {
        request = request.header(name, value);
    }
    let response = request.send().await;
    let response =
        response.map_err(|error| Diagnostic::new("could not reach it").caused_by(&error))?;
    let challenge = Challenge { header: www_authenticate(&response), ..Challenge::default() };
    Ok((response.status() == StatusCode::UNAUTHORIZED).then_some(challenge))
}

/// Returns the earlier login, unless the server has moved to another issuer since. Such a move is
/// an error if the settings name a client, which belongs to the old issuer.
fn same_issuer(
    previous: Option<StoredLogin>,
    server: &AuthorizationServer,
    settings: &OAuth,
) -> Result<Option<StoredLogin>, Diagnostic> {
    match previous {
        Some(login) if login.issuer == server.issuer() => Ok(Some(login)),
        Some(login) if settings.client_id.is_some() => {
            Err(Diagnostic::new("the server has moved to another authorization server")
                .cause(format!("`oauth.clientId` belongs to {}, not to {}", login.issuer, server.issuer()))
                .hint("register a client with the new one and set its id; if this id is good there too, log out first"))
        }
        _ => Ok(None),
    }
}

/// Chooses the scopes to ask for. A login for more scopes keeps those that were asked for before,
/// or else two tools would take each other's scopes away.
async fn choose_scopes(
    server: &AuthorizationServer,
    settings: &OAuth,
    previous: Option<&StoredLogin>,
    missing: &BTreeSet<String>,
) -> BTreeSet<String> {
    let mut scopes: BTreeSet<_> = settings.scopes.iter().cloned().collect();
    if settings.scopes.is_empty() {
        scopes.extend(server.manager.select_initial_scopes(&[]).await);
    }
    if settings.scopes.is_empty() || !missing.is_empty() {
        scopes.extend(previous.iter().flat_map(|login| &login.scopes).chain(missing).cloned());
    }
    scopes
}

/// Settles which OAuth client kitbag is to this server: the one in the settings, a metadata
/// document, or one that is registered now. A registration is never used for a second login, since
/// a server that has forgotten it says so only in the browser.
async fn identify_client(
    server: &mut AuthorizationServer,
    settings: &OAuth,
    redirect: &str,
    scopes: &BTreeSet<String>,
) -> Result<AuthorizationRequest, Diagnostic> {
    let mut request =
        AuthorizationRequest::new(redirect).with_scopes(scopes).with_initial_scope_selection();
    if settings.client_id.is_some() || settings.client_secret.is_some() {
        request.client_id = settings.client_id.clone();
        request.client_secret = settings.client_secret.clone();
    } else if settings.client_metadata_url.is_some()
        && server.advertises("client_id_metadata_document_supported")
    {
        request.client_metadata_url = settings.client_metadata_url.clone();
    } else {
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let registered = server.manager.register_client("kitbag", redirect, &scopes).await;
        let client = registered.map_err(|error| {
            Diagnostic::new(format!("could not register with {}", server.issuer()))
                .cause(server.http.explain(&error))
                .hint("register a client there yourself and set `oauth.clientId`, or send a token in `headers`")
        })?;
        request.client_id = Some(client.client_id);
        request.client_secret = client.client_secret;
    }
    Ok(request)
}
