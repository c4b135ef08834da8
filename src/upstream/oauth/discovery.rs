//! Finds a toolkit's authorization server, and renews tokens there.

use std::sync::Arc;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, OAuthTokenResponse, StoredCredentials,
};
use serde_json::json;
use url::Url;

use super::http::OAuthHttp;
use super::store::{StoredLogin, Tokens, now};
use crate::Diagnostic;
use crate::harness::Remote;
use crate::upstream::quirks::oauth::needs_new_login;

pub struct AuthorizationServer {
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    /// Whether the server publishes metadata. If it does not, the endpoints are the defaults of
    /// revision 2025-03-26.
    pub published: bool,
    pub http: Arc<OAuthHttp>,
}

impl AuthorizationServer {
    pub async fn discover(toolkit: &Url, challenge: Option<&str>) -> Result<Self, Diagnostic> {
        let failed = |error: AuthError| {
            Diagnostic::new("could not find its authorization server").caused_by(&error)
        };
        let http = Arc::new(OAuthHttp::new(toolkit.clone()));
        let manager =
            AuthorizationManager::new_with_oauth_http_client(toolkit.clone(), http.clone());
        let mut manager = manager.await.map_err(failed)?;
        let found = manager.resolve_metadata_from_challenge(challenge).await.map_err(failed)?;
        manager.set_metadata(found.metadata.clone());
        let published = found.source.is_discovered();
        Ok(Self { manager, published, metadata: found.metadata, http })
    }

    /// Returns the name that tells this server from others. Like rmcp, it takes the token endpoint
    /// if the metadata names no issuer.
    pub fn issuer(&self) -> &str {
        self.metadata.issuer.as_deref().unwrap_or(&self.metadata.token_endpoint)
    }

    pub fn advertises(&self, feature: &str) -> bool {
        self.metadata.additional_fields.get(feature).is_some_and(|value| value == true)
    }
}

/// Exchanges the refresh token for new tokens. Returns `None` if only a new login will do, because
/// the refresh token is spent or the toolkit has moved to another issuer. Discovery is repeated
/// here, which is how such a move is noticed.
pub async fn refresh(
    remote: &Remote,
    login: &StoredLogin,
    tokens: &Tokens,
) -> Result<Option<Tokens>, Diagnostic> {
    let toolkit = resource_url(remote)?;
    let server = AuthorizationServer::discover(&toolkit, login.challenge.as_deref()).await?;
    if !server.published && server.issuer() != login.issuer {
        return Err(Diagnostic::new("it no longer says which authorization server it uses"));
    }
    let AuthorizationServer { mut manager, http, .. } = server;
    let held = serde_json::from_value(json!({
        "token_type": "bearer",
        "access_token": tokens.access,
        "refresh_token": tokens.refresh,
    }));
    let held = StoredCredentials::new(login.client_id.clone(), held.ok(), Vec::new(), None);
    // rmcp wants a redirect address, which a refresh does not send.
    let mut client = OAuthClientConfig::new(&login.client_id, "http://127.0.0.1/");
    client.client_secret = login.client_secret.clone().or(remote.oauth.client_secret.clone());
    let exchange = async {
        let store = InMemoryCredentialStore::new();
        store.save(held.with_issuer(Some(login.issuer.clone()))).await?;
        manager.set_credential_store(store);
        manager.configure_client(client)?;
        manager.refresh_token().await
    };
    match exchange.await {
        Ok(response) => tokens_from(&response).map(Some),
        Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
        Err(_) if http.token_error.lock().as_deref().is_some_and(needs_new_login) => Ok(None),
        Err(error) => Err(Diagnostic::new(http.explain(&error))),
    }
}

pub fn tokens_from(response: &OAuthTokenResponse) -> Result<Tokens, Diagnostic> {
    let fields = json!(response);
    let received_at = now();
    let text = |key: &str| fields[key].as_str().filter(|it| !it.is_empty()).map(String::from);
    // Some servers write 0 for a token that does not expire.
    let lifetime = fields["expires_in"].as_u64().filter(|&seconds| seconds > 0);
    Ok(Tokens {
        access: text("access_token").ok_or_else(|| Diagnostic::new("the new token is empty"))?,
        refresh: text("refresh_token"),
        received_at,
        expires_at: lifetime.map(|seconds| received_at.saturating_add(seconds)),
        after_rejection: false,
    })
}

pub fn resource_url(remote: &Remote) -> Result<Url, Diagnostic> {
    let mut address = Url::parse(&remote.url)
        .map_err(|error| Diagnostic::new("its `url` is not an address").caused_by(&error))?;
    address.set_fragment(None);
    Ok(address)
}
