//! What a running host does with a login: send its token, renew it, and note the server's challenges.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Response;
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::discovery::{refresh, resource_url};
use super::store::{LOCK_WAIT, LoginStore, StoredLogin, Tokens};
use crate::Diagnostic;
use crate::harness::{Remote, Spec};
use crate::upstream::quirks::oauth::is_stale_token;
use crate::util::dirs::Dirs;
use crate::util::secrets::Secrets;

/// How often a person is asked to grant the same scopes before the refusal is taken as final.
const MAX_ATTEMPTS: u32 = 2;
/// How long kitbag waits before another renewal, after one that failed or did not help.
const RENEWAL_PAUSE: Duration = Duration::from_secs(5);
/// How long a renewal waits for the login's lock while the old token still works.
const SHORT_LOCK_WAIT: Duration = Duration::from_millis(200);

/// One remote toolkit's stored login.
pub struct Credentials {
    store: LoginStore,
    remote: Remote,
    /// The toolkit's secrets, which learn of each token before it is sent.
    secrets: Secrets,
    /// The last renewal's failure, and its time. This is locked during a renewal, so that the calls
    /// that wait for it share its outcome.
    last_failure: Mutex<Option<(Instant, Diagnostic)>>,
}

/// What to do about a 401 or a 403.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthRemedy {
    /// There is a newer token, so the request is sent once more.
    Retry,
    /// The user has to log in. What the server asked for has been recorded for `kitbag login`.
    LoginNeeded,
    /// No login would help.
    GiveUp,
}

#[derive(Clone, Copy, PartialEq)]
enum RenewalReason {
    Expiring,
    Rejected,
}

impl Credentials {
    /// Returns `None` if the settings give an `Authorization` header, which takes the place of
    /// OAuth.
    pub fn new(dirs: &Dirs, spec: &Spec, remote: &Remote) -> Option<Arc<Self>> {
        if has_own_authorization(remote) {
            return None;
        }
        Some(Arc::new(Self {
            store: LoginStore::new(dirs, spec, remote),
            remote: remote.clone(),
            secrets: spec.secrets.clone(),
            last_failure: Mutex::default(),
        }))
    }

    /// Returns the file that a login to this toolkit writes, or none if it has no address.
    pub fn files(dirs: &Dirs, spec: &Spec) -> impl Iterator<Item = PathBuf> {
        let remote = spec.remote.iter().map(|remote| spec.fill_remote(remote));
        remote.map(|remote| LoginStore::new(dirs, spec, &remote).into_file())
    }

    /// Returns the token to send, if someone has logged in, and renews it first if it is about to
    /// expire. The file is read each time, so that another process's login, logout or renewal
    /// counts at once.
    pub async fn bearer(self: &Arc<Self>) -> Result<Option<String>, Diagnostic> {
        let Some(tokens) = self.store.login().await?.and_then(|login| login.tokens) else {
            return Ok(None);
        };
        self.mask(&tokens);
        if !tokens.is_due() {
            return Ok(Some(tokens.access));
        }
        match self.renew(&tokens, RenewalReason::Expiring).await {
            Err(_) if !tokens.is_expired() => Ok(Some(tokens.access)),
            renewed => renewed,
        }
    }

    /// Judges a 401 or 403 that answered a request with the token `sent`. `body` is the answer's, if
    /// it was read.
    pub async fn rejected(
        self: &Arc<Self>,
        sent: Option<&str>,
        response: &Response,
        body: &[u8],
    ) -> AuthRemedy {
        let challenge = www_authenticate(response);
        let is_stale = is_stale_token(challenge.as_deref(), body);
        let status = if is_stale { 401 } else { response.status().as_u16() };
        let Some(missing_scopes) = self.missing_scopes(status, challenge.as_deref()) else {
            return AuthRemedy::GiveUp;
        };
        let login = self.store.login().await.ok().flatten();
        let tokens = login.as_ref().and_then(|login| login.tokens.as_ref());
        if tokens.is_some_and(|tokens| Some(tokens.access.as_str()) != sent) {
            return AuthRemedy::Retry;
        }
        if status == 403 {
            let asked_enough = |login: &StoredLogin| {
                login.attempts >= MAX_ATTEMPTS && missing_scopes.is_subset(&login.scopes)
            };
            if login.as_ref().is_some_and(asked_enough) {
                return AuthRemedy::GiveUp;
            }
        } else if let Some(tokens) = tokens.filter(|tokens| worth_renewing(tokens)) {
            // A renewal that has failed leads to a retry too, whose call of `bearer` then reports
            // the cause.
            if !matches!(self.renew(tokens, RenewalReason::Rejected).await, Ok(None)) {
                return AuthRemedy::Retry;
            }
        }
        self.record_challenge(challenge, missing_scopes).await;
        AuthRemedy::LoginNeeded
    }

    fn mask(&self, tokens: &Tokens) {
        self.secrets.learn("access_token", &tokens.access);
        if let Some(refresh) = &tokens.refresh {
            self.secrets.learn("refresh_token", refresh);
        }
    }

    /// Returns the scopes that the token lacks, or `None` if the refusal is not about OAuth.
    fn missing_scopes(&self, status: u16, challenge: Option<&str>) -> Option<BTreeSet<String>> {
        if challenge.is_some_and(|text| !text.to_lowercase().contains("bearer")) {
            return None;
        }
        if status == 401 {
            return Some(BTreeSet::new());
        }
        let asked = WWWAuthenticateParams::parse(challenge?, &resource_url(&self.remote).ok()?);
        if !asked.is_insufficient_scope() {
            return None;
        }
        let scopes = asked.scope.iter().flat_map(|scopes| scopes.split_whitespace());
        Some(scopes.map(str::to_owned).collect())
    }

    async fn record_challenge(&self, challenge: Option<String>, missing_scopes: BTreeSet<String>) {
        let before = self.store.challenge().await;
        let mut recorded = before.clone().unwrap_or_default();
        recorded.header = challenge;
        recorded.missing_scopes.extend(missing_scopes);
        if before.as_ref() != Some(&recorded)
            && let Err(error) = self.store.save_challenge(recorded).await
        {
            tracing::warn!("{error}");
        }
    }

    /// Renews the tokens, and returns the new access token, or `None` if a new login is needed. The
    /// work is a task of its own, because a rotated refresh token would be lost if it were
    /// cancelled halfway.
    async fn renew(
        self: &Arc<Self>,
        stale: &Tokens,
        reason: RenewalReason,
    ) -> Result<Option<String>, Diagnostic> {
        let credentials = self.clone();
        let stale = stale.clone();
        let task = tokio::spawn(async move {
            let mut last_failure = credentials.last_failure.lock().await;
            if let Some((at, failure)) = &*last_failure
                && at.elapsed() < RENEWAL_PAUSE
            {
                return Err(failure.clone());
            }
            let renewed = credentials.renew_under_lock(&stale, reason).await;
            *last_failure = renewed.as_ref().err().map(|failure| (Instant::now(), failure.clone()));
            renewed
        });
        let renewed = task.await.unwrap_or_else(|error| Err(Diagnostic::new(error.to_string())));
        renewed.map_err(|failure| failure.within("could not renew the login"))
    }

    async fn renew_under_lock(
        &self,
        stale: &Tokens,
        reason: RenewalReason,
    ) -> Result<Option<String>, Diagnostic> {
        // The process that holds the lock may be suspended, so there is only a short wait while the
        // old token still works.
        let still_works = reason == RenewalReason::Expiring && !stale.is_expired();
        let _lock = self.store.lock(if still_works { SHORT_LOCK_WAIT } else { LOCK_WAIT }).await?;
        let Some(mut login) = self.store.login().await? else { return Ok(None) };
        let Some(tokens) = login.tokens.take() else { return Ok(None) };
        self.mask(&tokens);
        // Another process may have renewed the tokens while this one waited for the lock.
        if (&tokens.access, tokens.received_at) != (&stale.access, stale.received_at) {
            return Ok(Some(tokens.access));
        }
        let after_rejection = reason == RenewalReason::Rejected;
        match refresh(&self.remote, &login, &tokens).await {
            Ok(renewed) => {
                if let Some(renewed) = &renewed {
                    self.mask(renewed);
                }
                login.tokens = renewed.map(|renewed| Tokens { after_rejection, ..renewed });
                let access = login.tokens.as_ref().map(|tokens| tokens.access.clone());
                self.store.save_login(login).await?;
                Ok(access)
            }
            Err(failure) => {
                // The server has refused this token, so it is stored as expired and not sent again.
                if after_rejection {
                    login.tokens = Some(Tokens { expires_at: Some(0), ..tokens });
                    self.store.save_login(login).await?;
                }
                Err(failure)
            }
        }
    }
}

fn worth_renewing(tokens: &Tokens) -> bool {
    tokens.refresh.is_some() && !(tokens.after_rejection && tokens.age() < RENEWAL_PAUSE)
}

pub fn has_own_authorization(remote: &Remote) -> bool {
    remote.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
}

/// Joins all the `WWW-Authenticate` headers of a response into one.
pub fn www_authenticate(response: &Response) -> Option<String> {
    let all = response.headers().get_all(reqwest::header::WWW_AUTHENTICATE);
    let all: Vec<_> = all.iter().filter_map(|value| value.to_str().ok()).collect();
    Some(all.join(", ")).filter(|joined| !joined.is_empty())
}
