//! Hiding a toolkit's secrets in whatever kitbag prints or logs.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use super::latest::Latest;

const MASK: &str = "***";

/// The values that must not be shown.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that a secret holding another is hidden whole.
    values: Vec<String>,
    later: Vec<Arc<LaterSecrets>>,
}

/// Values that become known only as a host runs, and are hidden from then on.
#[derive(Default)]
pub struct LaterSecrets(Latest<Secrets>);

impl LaterSecrets {
    /// Those before stay, since a process may still have one.
    pub fn add(&self, more: &Secrets) {
        self.0.update(|known| Secrets::union([known, more]));
    }
}

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut values: Vec<_> = values.into_iter().filter(|value| !value.is_empty()).collect();
        values.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        values.dedup();
        Self { values, later: Vec::new() }
    }

    pub fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let (values, later): (Vec<_>, Vec<_>) =
            all.into_iter().map(|it| (it.values.clone(), it.later.clone())).unzip();
        Self::new(values.concat()).and_later(later.concat())
    }

    pub fn and_later(mut self, later: impl IntoIterator<Item = Arc<LaterSecrets>>) -> Self {
        self.later.extend(later);
        self
    }

    /// Those that were known from the start.
    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// Only the values that have become known later, which no file may hold.
    pub fn later(&self) -> Self {
        Self::new(self.later.iter().flat_map(|later| later.0.load().values.clone()))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let later: Vec<_> = self.later.iter().map(|later| later.0.load()).collect();
        let all = self.values.iter().chain(later.iter().flat_map(|later| &later.values));
        let mut found: Vec<_> = all.filter(|secret| text.contains(*secret)).collect();
        found.sort_by_key(|secret| (Reverse(secret.len()), *secret));
        found.iter().fold(Cow::Borrowed(text), |text, secret| text.replace(*secret, MASK).into())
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
