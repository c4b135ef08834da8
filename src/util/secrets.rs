//! Hiding a toolkit's secrets in whatever kitbag prints or logs.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use super::credential::{self, Credential};
use super::latest::Latest;

const MASK: &str = "***";
/// How many learned credentials are kept. A login's token is renewed again and again, and each one
/// that is kept costs a search of every message.
const MOST_LEARNED: usize = 32;

/// The values that must not be shown.
#[derive(Clone, Default)]
pub struct Secrets {
    /// The secrets, longest first, so that one which contains another is hidden whole.
    values: Vec<String>,
    later: Vec<Arc<LaterSecrets>>,
    /// The secrets that are also masked in a toolkit's own messages, so that agents do not get
    /// them.
    credentials: Vec<Arc<Credential>>,
    /// Further credentials that the toolkit has been sent, oldest first. Clones share them.
    learned: Arc<Latest<Vec<Arc<Credential>>>>,
}

/// Values that become known only as a host runs, and are hidden from then on.
#[derive(Default)]
pub struct LaterSecrets(Latest<Secrets>);

impl LaterSecrets {
    /// Adds secrets. The earlier ones stay, since a running process may still have one of them.
    pub fn add(&self, more: &Secrets) {
        self.0.update(|known| Secrets::union([known, more]));
    }
}

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut values: Vec<_> = values.into_iter().filter(|value| !value.is_empty()).collect();
        values.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        values.dedup();
        Self { values, ..Self::default() }
    }

    pub fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let all: Vec<_> = all.into_iter().collect();
        Self::new(all.iter().flat_map(|it| it.values.clone()))
            .and_later(all.iter().flat_map(|it| it.later.clone()))
            .and_credentials(all.iter().flat_map(|it| it.credentials()))
    }

    /// Adds credentials. A value that is known under two names keeps the first.
    pub fn and_credentials(mut self, more: impl IntoIterator<Item = Arc<Credential>>) -> Self {
        self.credentials.extend(more);
        self.credentials.sort_by(|a, b| a.value().cmp(b.value()));
        self.credentials.dedup_by(|a, b| a.value() == b.value());
        self
    }

    /// Notes a credential that the toolkit is about to be sent, such as a login's token.
    pub fn learn(&self, name: &str, value: &str) {
        if value.len() >= credential::SHORTEST && !self.has_credential(value) {
            self.remember(Credential::new(name, value));
        }
    }

    /// Notes the credentials of newer settings, whose rules a running toolkit already follows.
    pub fn learn_from(&self, newer: &Self) {
        for credential in newer.credentials() {
            if !self.has_credential(credential.value()) {
                self.remember(credential);
            }
        }
    }

    /// The credentials that a quick test cannot rule out for `text`. The longest is first, so that
    /// one which contains another is masked whole.
    pub fn credentials_that_may_be_in(&self, text: &[u8]) -> Vec<Arc<Credential>> {
        let mut credentials = self.credentials();
        credential::keep_possible(&mut credentials, text);
        credentials.sort_by_key(|credential| Reverse(credential.value().len()));
        credentials
    }

    pub fn has_credential_in(&self, text: &[u8]) -> bool {
        credential::replace(text, &self.credentials_that_may_be_in(text), |_| MASK).is_some()
    }

    fn credentials(&self) -> Vec<Arc<Credential>> {
        let mut all = self.credentials.clone();
        for later in &self.later {
            all.extend_from_slice(&later.0.load().credentials);
        }
        all.extend_from_slice(&self.learned.load());
        all
    }

    fn has_credential(&self, value: &str) -> bool {
        self.credentials().iter().any(|known| known.value() == value)
    }

    fn remember(&self, credential: Arc<Credential>) {
        self.learned.update(|known| {
            let newest = &known[known.len().saturating_sub(MOST_LEARNED - 1)..];
            [newest, &[credential]].concat()
        });
    }

    pub fn and_later(mut self, later: impl IntoIterator<Item = Arc<LaterSecrets>>) -> Self {
        self.later.extend(later);
        self
    }

    /// The secrets that were known from the start.
    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// The secrets that have become known while the host runs. No file may hold these.
    pub fn later(&self) -> Self {
        Self::new(self.later.iter().flat_map(|later| later.0.load().values.clone()))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let later: Vec<_> = self.later.iter().map(|later| later.0.load()).collect();
        let all = self.values.iter().chain(later.iter().flat_map(|later| &later.values));
        let mut found: Vec<_> = all.filter(|secret| text.contains(*secret)).collect();
        found.sort_by_key(|secret| (Reverse(secret.len()), *secret));
        let mut text = Cow::Borrowed(text);
        for secret in found {
            text = text.replace(secret, MASK).into();
        }
        // Credentials are searched for once more, since they must also be hidden where they are
        // escaped.
        let credentials = self.credentials_that_may_be_in(text.as_bytes());
        match credential::replace(text.as_bytes(), &credentials, |_| MASK) {
            Some(masked) => String::from_utf8_lossy(&masked).into_owned().into(),
            None => text,
        }
    }
}

impl PartialEq for Secrets {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({})", self.values.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_holds_another_is_hidden_whole_whenever_each_became_known() {
        let later = Arc::new(LaterSecrets::default());
        let secrets = Secrets::new(["one".into(), "a-two-b".into()]).and_later([later.clone()]);
        assert_eq!(secrets.mask("a-one-b two"), "a-***-b two");
        later.add(&Secrets::new(["two".into(), "a-one-b".into()]));
        assert_eq!(secrets.mask("a-one-b a-two-b one two"), "*** *** *** ***");
        assert!(matches!(secrets.mask("nothing"), Cow::Borrowed(_)));
    }
}
