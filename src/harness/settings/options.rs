//! kitbag's own options: what stands under `kitbag` in the settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::harness::{Globs, SearchModel};

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub profiles: BTreeMap<String, Globs>,
    pub limits: Limits,
    pub http: Http,
    pub audit: Audit,
    /// Whether audit lines are kept in the state folder.
    pub history: bool,
    /// With none, search goes by words alone.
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
}

impl Default for Options {
    fn default() -> Self {
        Self {
            profiles: BTreeMap::new(),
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

/// Each is named in the settings, and in its refusal, by its name in camel case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub message_bytes: usize,
    pub nesting: usize,
    /// For each client.
    pub calls_in_flight: usize,
    pub sessions: usize,
    pub questions: usize,
    pub tasks: usize,
    pub tools_per_toolkit: usize,
    /// For each toolkit.
    pub notifications_per_second: u32,
    /// For each toolkit.
    pub log_lines_per_second: u32,
    /// The size at which a toolkit's log is rotated.
    pub log_bytes: u64,
    /// What may wait for a client or toolkit that is not reading.
    pub backlog_bytes: usize,
    pub kept_results: usize,
    pub kept_result_bytes: usize,
    pub kept_result_age: Duration,
    /// Without its waits for calls.
    pub script_time: Duration,
    pub script_bytes: usize,
    pub script_calls: usize,
}

impl Default for Limits {
    fn default() -> Self {
        const MIB: usize = 1 << 20;
        Self {
            message_bytes: 64 * MIB,
            nesting: 256,
            calls_in_flight: 1024,
            sessions: 10_000,
            questions: 10_000,
            tasks: 10_000,
            tools_per_toolkit: 10_000,
            notifications_per_second: 10_000,
            log_lines_per_second: 10_000,
            log_bytes: 2 * MIB as u64,
            backlog_bytes: 64 * MIB,
            kept_results: 100,
            kept_result_bytes: 128 * MIB,
            kept_result_age: Duration::from_secs(3600),
            script_time: Duration::from_secs(30),
            script_bytes: 128 * MIB,
            script_calls: 1000,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Http {
    /// Origins accepted besides the loopback ones.
    pub allowed_origins: Globs,
    /// Host names accepted besides the loopback ones.
    pub allowed_hosts: Globs,
    /// From `KITBAG_TOKEN`, `tokenFile` and `tokens`.
    pub tokens: Vec<Token>,
    /// From `KITBAG_SIGNING_KEY` or `signingKeyFile`. Replicas share it.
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
    /// Who holds it, for the audit line.
    pub name: String,
    pub value: String,
    pub profile: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audit {
    /// Where the lines go besides the history. Without it, an HTTP host's go to stderr.
    pub file: Option<PathBuf>,
    pub arguments: bool,
}
