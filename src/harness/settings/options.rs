//! kitbag's own options: what stands under `kitbag` in the settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::Diagnostic;
use crate::harness::{Globs, Limits, Profile, SearchModel};

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub profiles: BTreeMap<String, Profile>,
    /// The names that toolkits had before `kitbag rename`, and that no other has taken. A client
    /// that was started with `--hide` for one of them still does not get the toolkit.
    pub former_names: BTreeMap<String, Vec<String>>,
    pub limits: Limits,
    pub http: Http,
    pub audit: Audit,
    /// This is true if audit lines are kept in the state folder.
    pub history: bool,
    /// Without a model, search goes by words alone.
    pub search_model: Option<SearchModel>,
    /// How long a shared host outlives its last client.
    pub linger: Duration,
    /// How long a call waits for `kitbag approve`.
    pub approval_timeout: Duration,
    /// The address of the MCP Registry.
    pub registry: String,
    /// How old a release must be for kitbag to choose it, if that is set.
    pub minimum_release_age: Option<Duration>,
}

impl Options {
    /// How old a release must be unless `minimumReleaseAge` is set.
    pub const USUAL_RELEASE_AGE: Duration = Duration::from_secs(3 * 24 * 3600);

    /// Fails unless there is a profile of this name.
    pub fn check_profile(&self, name: &str) -> Result<(), Diagnostic> {
        if self.profiles.contains_key(name) {
            return Ok(());
        }
        let known: Vec<_> = self.profiles.keys().map(String::as_str).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Err(Diagnostic::new(format!("there is no profile `{name}`"))
            .hint(format!("add it under `kitbag.profiles`, which has {known}")))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            profiles: BTreeMap::new(),
            former_names: BTreeMap::new(),
            limits: Limits::default(),
            http: Http::default(),
            audit: Audit::default(),
            history: true,
            search_model: None,
            linger: Duration::from_secs(300),
            approval_timeout: Duration::from_secs(300),
            minimum_release_age: Some(Self::USUAL_RELEASE_AGE),
            registry: "https://registry.modelcontextprotocol.io".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Http {
    /// Origins accepted besides the loopback ones.
    pub allowed_origins: Globs,
    /// Host names accepted besides the loopback ones.
    pub allowed_hosts: Globs,
    /// The tokens from `KITBAG_TOKEN`, `tokenFile` and `tokens`.
    pub tokens: Vec<Token>,
    /// The key from `KITBAG_SIGNING_KEY` or `signingKeyFile`, which replicas share.
    pub signing_key: Option<String>,
    /// How long calls in flight may take to finish after SIGTERM.
    pub drain_timeout: Duration,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            allowed_origins: Globs::default(),
            allowed_hosts: Globs::default(),
            tokens: Vec::new(),
            signing_key: None,
            drain_timeout: Duration::from_secs(25),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// The name of the token's holder, for audit lines.
    pub name: String,
    pub value: String,
    pub profile: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audit {
    /// The file that audit lines go to, besides the history. Without one, an HTTP host writes them
    /// to stderr.
    pub file: Option<PathBuf>,
    pub arguments: bool,
}
