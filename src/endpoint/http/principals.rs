//! The users of an HTTP host. Each has one object that owns all that the host keeps for it, and a
//! token is revoked by dropping that object.

use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::sessions::Sessions;
use crate::endpoint::Endpoint;
use crate::endpoint::peer::{Peer, Role};
use crate::gateway::{ClientState, PrincipalState};
use crate::harness::{Options, Token};
use crate::mcp::caller::{Client, Principal, View};

/// One user as the HTTP endpoint serves it. A request is given this object and no other user's.
pub struct HttpPrincipal {
    /// Its legacy clients.
    pub sessions: Sessions,
    /// Modern clients have no identity but their token's, so all of them count as this one client.
    /// The dashboard and `/metrics` use it too.
    pub modern: Arc<Peer>,
    /// This is cancelled when the settings no longer admit the user. Every request and stream ends
    /// on it, and so lets go of this object.
    pub shut_out: CancellationToken,
}

impl HttpPrincipal {
    pub fn state(&self) -> &PrincipalState {
        &self.modern.state.principal
    }
}

/// The principals that the settings admit.
pub struct Principals {
    endpoint: Arc<Endpoint>,
    /// What a client sees unless its token has a profile.
    view: View,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// The options that the entries were last brought in line with.
    options: Option<Arc<Options>>,
    /// In the order of the settings.
    tokens: Vec<TokenEntry>,
    /// The user who runs the host, who is admitted only while there is no token.
    owner: Option<Admitted>,
}

struct TokenEntry {
    token: Token,
    digest: [u8; 32],
    admitted: Admitted,
}

/// The table's hold on a principal. Dropping it ends that principal's requests and streams.
struct Admitted {
    /// This is dropped first, so that what the principal owns can tell why it is being dropped.
    _shut_out: DropGuard,
    principal: Arc<HttpPrincipal>,
}

impl Principals {
    pub fn new(endpoint: Arc<Endpoint>, view: View) -> Self {
        Self { endpoint, view, table: Mutex::default() }
    }

    /// Finds the holder of the token `value`. The first of two tokens with one value counts.
    pub fn by_token(&self, value: &str) -> Option<Arc<HttpPrincipal>> {
        // Digests have one length, and every one is compared, so the time taken tells nothing.
        let presented = Sha256::digest(value);
        let table = self.current();
        let mut found = None;
        for entry in table.tokens.iter().rev() {
            if entry.digest.ct_eq(&presented[..]).into() {
                found = Some(&entry.admitted.principal);
            }
        }
        found.cloned()
    }

    /// Returns the user who runs the host, unless the settings have a token.
    pub fn owner(&self) -> Option<Arc<HttpPrincipal>> {
        self.current().owner.as_ref().map(|owner| owner.principal.clone())
    }

    pub fn all(&self) -> Vec<Arc<HttpPrincipal>> {
        let table = self.current();
        let admitted = table.tokens.iter().map(|entry| &entry.admitted).chain(&table.owner);
        admitted.map(|admitted| admitted.principal.clone()).collect()
    }

    /// Revokes a token as soon as the settings lose it, even if no request comes to notice that.
    pub async fn follow_settings(&self) -> Infallible {
        let mut changes = self.endpoint.gateway.toolkits.directory().changes();
        loop {
            self.refresh(&mut self.table.lock());
            if changes.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    fn current(&self) -> MutexGuard<'_, Table> {
        let mut table = self.table.lock();
        self.refresh(&mut table);
        table
    }

    /// A token whose name, value or profile has changed is a new principal, and inherits nothing.
    fn refresh(&self, table: &mut Table) {
        let options = self.endpoint.gateway.options();
        if table.options.as_ref().is_some_and(|known| Arc::ptr_eq(known, &options)) {
            return;
        }
        // Those that are still in this list at the end are dropped, and so revoked.
        let mut earlier = std::mem::take(&mut table.tokens);
        for token in &options.http.tokens {
            let entry = match earlier.iter().position(|entry| entry.token == *token) {
                Some(index) => earlier.remove(index),
                None => self.admit_token(token),
            };
            table.tokens.push(entry);
        }
        if !table.tokens.is_empty() {
            table.owner = None;
        } else if table.owner.is_none() {
            // The owner has other clients than these, so it is shut out of HTTP but never revoked.
            let shut_out = CancellationToken::new();
            table.owner =
                Some(self.admit(self.endpoint.local.clone(), self.view.clone(), shut_out));
        }
        table.options = Some(options);
    }

    fn admit_token(&self, token: &Token) -> TokenEntry {
        let profile = token.profile.clone().or_else(|| self.view.profile.clone());
        let principal = Principal::of_token(&token.name, &token.value, profile.is_none());
        let revoked = principal.revoked.clone();
        let state = self.endpoint.gateway.new_principal(principal);
        TokenEntry {
            token: token.clone(),
            digest: Sha256::digest(&token.value).into(),
            admitted: self.admit(state, View { profile, ..self.view.clone() }, revoked),
        }
    }

    fn admit(
        &self,
        state: Arc<PrincipalState>,
        view: View,
        shut_out: CancellationToken,
    ) -> Admitted {
        let client =
            Client { is_shared: true, ..Client::new(state.principal.clone(), view.clone()) };
        let principal = HttpPrincipal {
            modern: Peer::new(&self.endpoint, ClientState::new(&state, client), Role::Ordinary),
            sessions: Sessions::new(self.endpoint.clone(), state, view),
            shut_out: shut_out.clone(),
        };
        Admitted { _shut_out: shut_out.drop_guard(), principal: Arc::new(principal) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::endpoint::sink::Sink;
    use crate::harness::{Harnesses, Selection};
    use crate::mcp::{Message, Object, Outbox, Request, protocol};
    use crate::supervisor::ReloadTrigger;
    use crate::util::dirs::Dirs;

    #[tokio::test]
    async fn a_revoked_principal_is_freed_with_its_sessions_and_their_requests() {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("settings.json");
        let write_tokens = |tokens: &[&str]| {
            let tokens: Vec<_> = tokens.iter().map(|it| json!({"name": it, "token": it})).collect();
            let settings = json!({"kitbag": {"http": {"tokens": tokens}}});
            std::fs::write(&config, settings.to_string()).unwrap();
        };
        write_tokens(&["goes", "stays"]);
        let dirs =
            Dirs { state: folder.path().into(), cache: folder.path().into(), ..Dirs::from_env() };
        let selection = Selection { config: Some(config.clone()), ..Selection::default() };
        let endpoint =
            Endpoint::new(Harnesses::locate(&selection, &dirs).unwrap(), dirs, None).await;
        let principals = Principals::new(endpoint.clone(), View::default());

        // Each gets a session that has subscribed in the legacy way, and listens in the modern one.
        let [goes, stays] = ["goes", "stays"].map(|token| {
            let principal = principals.by_token(token).unwrap();
            let Ok((open, _)) = principal.sessions.begin(&Object::default()) else { panic!() };
            open.session().legacy.subscriptions();
            let meta =
                json!({protocol::VERSION: protocol::MODERN, protocol::CLIENT_CAPABILITIES: {}});
            let params = Object::of(&json!({"_meta": meta, "notifications": {}}));
            let sink: Arc<dyn Sink> = Arc::new(Outbox::new(usize::MAX));
            let listen = Request::new(protocol::LISTEN, params);
            open.session().accept(Message::Request("1".into(), listen), &sink);
            let state = &open.session().peer.state;
            (
                Arc::downgrade(state),
                Arc::downgrade(&state.principal.principal),
                Arc::downgrade(&sink),
            )
        });
        tokio::task::yield_now().await;
        assert!(goes.2.strong_count() > 0, "the request is in flight");

        write_tokens(&["stays"]);
        endpoint.gateway.supervisor.reconcile(ReloadTrigger::FileEvent).await;
        assert!(principals.by_token("goes").is_none());
        let freed = async {
            while goes.0.strong_count() + goes.1.strong_count() + goes.2.strong_count() > 0 {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), freed).await.expect("nothing holds it");
        assert!(stays.0.strong_count() > 0 && stays.2.strong_count() > 0);
        assert_eq!(endpoint.gateway.principals_in_memory(), 2);
    }
}
