//! Who a request comes from, and the way back to them while it runs.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use futures_util::future::BoxFuture;
use globset::{Glob, GlobSet};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::mcp::{Era, Json, Notification, Reply, Request, RpcError, apps, protocol};
use crate::util::files::digest;

/// The client behind one request, with the capabilities and the way back that hold for that
/// request. Every request carries its caller, whichever era it arrived in.
#[derive(Clone)]
pub struct Caller {
    pub client: Arc<Client>,
    pub era: Era,
    pub capabilities: Json,
    pub info: Option<Json>,
    pub logging: Logging,
    pub channel: Arc<dyn Channel>,
}

/// One user of the host: the holder of a token, or the user who runs the host. A principal may have
/// many clients, and nothing that it leaves on the host is shown to another principal.
#[derive(Debug)]
pub struct Principal {
    pub id: PrincipalId,
    /// The name that the audit line shows. A later token may have the same name, so state is never
    /// kept by it.
    pub name: String,
    /// An admin may read the logs of shared toolkits, restart them, and see others' calls.
    pub is_admin: bool,
    /// Signed handles are tied to this text. Unlike `id`, it is the same on every replica and after
    /// a restart, and unlike `name`, it differs for a token with another value.
    pub signing_context: String,
    /// This is cancelled when the principal is revoked.
    pub revoked: CancellationToken,
}

impl Principal {
    /// The user who runs the host, whose clients show no token.
    pub fn local() -> Arc<Self> {
        static LOCAL: LazyLock<Arc<Principal>> = LazyLock::new(|| {
            Arc::new(Principal {
                id: PrincipalId::LOCAL,
                name: "local".into(),
                is_admin: true,
                signing_context: "local".into(),
                revoked: CancellationToken::new(),
            })
        });
        LOCAL.clone()
    }

    /// A new principal, for whoever holds the token with this name and value.
    pub fn of_token(name: &str, value: &str, is_admin: bool) -> Arc<Self> {
        Arc::new(Self {
            id: PrincipalId::next(),
            name: name.into(),
            is_admin,
            signing_context: digest([name, value]),
            revoked: CancellationToken::new(),
        })
    }

    /// Says whether this principal was made for a token with this name and value.
    pub fn holds(&self, name: &str, value: &str) -> bool {
        self.signing_context == digest([name, value])
    }

    pub fn is_local(&self) -> bool {
        self.id == PrincipalId::LOCAL
    }
}

/// Tells principals apart within one process. An id is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PrincipalId(u64);

impl PrincipalId {
    pub const LOCAL: Self = Self(0);

    pub fn to_bytes(self) -> [u8; 8] {
        self.0.to_ne_bytes()
    }

    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// One connection or session of a principal: what stays the same from one request to the next.
#[derive(Debug)]
pub struct Client {
    pub id: ClientId,
    pub principal: Arc<Principal>,
    pub view: View,
    /// Several programs may stand behind this client, as all the modern HTTP clients of a token do.
    pub is_shared: bool,
    /// The command line and scripts get results unpaged, since `maxResultBytes` is there to spare a
    /// model's context.
    pub takes_whole_results: bool,
    /// The command line gets results unmasked, since `maskResults` is meant for agents.
    pub sees_credentials: bool,
    /// This is true of the copy of a client that a script calls with.
    pub is_script: bool,
    /// This is cancelled when the client's session ends, or its principal is revoked.
    pub ended: CancellationToken,
    pub presence: Arc<Presence>,
}

impl Client {
    pub fn new(principal: Arc<Principal>, view: View) -> Self {
        Self {
            id: ClientId::next(),
            ended: principal.revoked.child_token(),
            presence: Arc::default(),
            principal,
            view,
            is_shared: false,
            takes_whole_results: false,
            sees_credentials: false,
            is_script: false,
        }
    }

    /// A client of the user who runs the host.
    pub fn local(view: View) -> Self {
        Self::new(Principal::local(), view)
    }

    /// Copies the client for starting a script, or for calling from within one. The copy takes
    /// whole results, and may start scripts only if `scripts` is true.
    pub fn with_scripts(&self, scripts: bool) -> Self {
        Self {
            id: self.id,
            principal: self.principal.clone(),
            view: View { scripts, ..self.view.clone() },
            is_shared: self.is_shared,
            takes_whole_results: true,
            sees_credentials: self.sees_credentials,
            is_script: true,
            ended: self.ended.clone(),
            presence: self.presence.clone(),
        }
    }
}

/// Tells whether a client is known to be still there. Only a legacy HTTP client can leave without a
/// word, so every other client counts as present until it ends.
#[derive(Debug, Default)]
pub struct Presence(Mutex<PresenceState>);

#[derive(Debug, Default)]
struct PresenceState {
    last_seen: Option<Instant>,
    open_streams: usize,
}

impl Presence {
    /// Returns when the client was last heard from, or `None` while it is connected.
    pub fn absent_since(&self) -> Option<Instant> {
        let state = self.0.lock();
        if state.open_streams > 0 { None } else { state.last_seen }
    }

    /// Notes a request from a client that keeps no connection open between its requests.
    pub fn note_request(&self) {
        self.0.lock().last_seen = Some(Instant::now());
    }

    /// Counts the client as connected until the guard is dropped.
    pub fn open_stream(self: &Arc<Self>) -> PresenceGuard {
        self.0.lock().open_streams += 1;
        PresenceGuard(self.clone())
    }
}

pub struct PresenceGuard(Arc<Presence>);

impl Drop for PresenceGuard {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.open_streams -= 1;
        state.last_seen = Some(Instant::now());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(u64);

impl ClientId {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// What a client chose to be shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct View {
    pub profile: Option<String>,
    pub mode: Mode,
    pub builder: bool,
    pub scripts: bool,
    /// An agent that was started before an upgrade attaches to the new host without this.
    #[serde(default)]
    pub hidden: Hidden,
    /// Where an agent works that shares a host, which may have been started elsewhere.
    #[serde(default)]
    pub working_dir: Option<PathBuf>,
}

/// The toolkits and tools that `serve --hide` keeps from a client. Each is a glob of `TOOLKIT`, or
/// of `TOOLKIT__TOOL` with the tool's own name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Hidden {
    patterns: Vec<String>,
    set: Option<Arc<GlobSet>>,
}

impl Hidden {
    pub fn covers_toolkit(&self, toolkit: &str) -> bool {
        self.set.as_ref().is_some_and(|set| set.is_match(toolkit))
    }

    /// Tells whether a pattern matches one of the names that a tool can be served under.
    pub fn covers_names(&self, names: impl FnOnce() -> Vec<String>) -> bool {
        self.set.as_ref().is_some_and(|set| names().iter().any(|name| set.is_match(name)))
    }

    pub fn covers_tool(&self, toolkit: &str, tool: &str) -> bool {
        self.set.as_ref().is_some_and(|set| set.is_match(format!("{toolkit}__{tool}")))
    }
}

impl TryFrom<Vec<String>> for Hidden {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        if patterns.is_empty() {
            return Ok(Self::default());
        }
        let globs: Result<Vec<_>, _> = patterns.iter().map(|it| Glob::new(it)).collect();
        Ok(Self { set: Some(Arc::new(GlobSet::new(globs?)?)), patterns })
    }
}

impl From<Hidden> for Vec<String> {
    fn from(hidden: Hidden) -> Self {
        hidden.patterns
    }
}

impl PartialEq for Hidden {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl Eq for Hidden {}

impl Hash for Hidden {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.patterns.hash(state);
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// List every tool
    #[default]
    Direct,
    /// List only the built-in and pinned tools; the agent searches for the rest
    Search,
    /// Use search if there are more than 100 tools, and direct otherwise
    Auto,
}

/// Carries a toolkit's notifications and questions to a client while its request runs. Neither
/// method blocks.
pub trait Channel: Send + Sync {
    fn notify(&self, notification: Notification);

    /// Puts a question to the client. Dropping the future withdraws it.
    fn ask(&self, question: Request) -> BoxFuture<'static, Reply>;
}

/// The channel of a caller that takes nothing but its answer.
pub struct NullChannel;

impl Channel for NullChannel {
    fn notify(&self, _: Notification) {}

    fn ask(&self, question: Request) -> BoxFuture<'static, Reply> {
        Box::pin(std::future::ready(Err(cannot_answer(&question))))
    }
}

impl Caller {
    /// Makes a caller that can answer no questions, and wants no log messages.
    pub fn plain(client: Arc<Client>, era: Era, channel: Arc<dyn Channel>) -> Self {
        Self { client, era, capabilities: Json::EMPTY, info: None, logging: Logging::Off, channel }
    }

    /// Makes the caller for a program on this machine that calls tools itself. Notifications during
    /// its calls go to `channel`.
    pub fn local(channel: Arc<dyn Channel>) -> Arc<Self> {
        Arc::new(Self::plain(Arc::new(Client::local(View::default())), Era::Modern, channel))
    }

    /// Says whether the client has declared the extension for MCP Apps.
    pub fn shows_apps(&self) -> bool {
        apps::is_declared_in(&self.capabilities)
    }

    pub fn takes_questions(&self) -> bool {
        ["elicitation", "sampling", "roots"]
            .iter()
            .any(|kind| self.capabilities.get(kind).is_some())
    }

    /// Puts a toolkit's question to the client, or fails if the client has not declared that it can
    /// answer that kind.
    pub fn ask(&self, question: Request) -> BoxFuture<'static, Reply> {
        match capability_for(&question) {
            Some(needed) if self.capabilities.get(needed).is_none() => NullChannel.ask(question),
            _ => match self.check_mode(&question) {
                Ok(()) => self.channel.ask(question),
                Err(refusal) => Box::pin(std::future::ready(Err(refusal))),
            },
        }
    }

    /// Refuses an elicitation in a mode, or sampling with tools, that the client has not declared.
    pub fn check_mode(&self, question: &Request) -> Result<(), RpcError> {
        let Some(capability) = capability_for(question) else { return Ok(()) };
        let mode = match &*question.method {
            protocol::ELICIT => question.params.str("mode").unwrap_or("form".into()),
            protocol::SAMPLE if !question.params.items("tools").is_empty() => "tools".into(),
            _ => return Ok(()),
        };
        if self.capabilities.get(capability).is_none() || self.declares(capability, &mode) {
            return Ok(());
        }
        Err(RpcError::invalid_params(format_args!(
            "the client has not declared `{capability}.{mode}`; call from a client that supports it"
        )))
    }

    /// Tells whether the client has declared a mode of a capability. An `elicitation` that names no
    /// mode stands for forms alone.
    pub fn declares(&self, capability: &str, mode: &str) -> bool {
        let Some(modes) = self.capabilities.get(capability) else { return false };
        modes.get(mode).is_some() || mode == "form" && modes.get("url").is_none()
    }
}

fn capability_for(question: &Request) -> Option<&'static str> {
    match &*question.method {
        protocol::ELICIT => Some("elicitation"),
        protocol::SAMPLE => Some("sampling"),
        protocol::LIST_ROOTS => Some("roots"),
        _ => None,
    }
}

fn cannot_answer(question: &Request) -> RpcError {
    let needed = capability_for(question).unwrap_or("it");
    let message = format!(
        "the client cannot answer `{}` here; call from a client that supports {needed}, \
         and set \"concurrency\": 1 on this toolkit if several clients share it",
        question.method
    );
    RpcError::new(RpcError::METHOD_NOT_FOUND, message)
}

/// Which of a toolkit's log messages a caller wants.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Logging {
    Off,
    /// The caller gets whatever the toolkit sends. This holds for a legacy client until it sets a
    /// level.
    #[default]
    Unset,
    From(Level),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

impl Logging {
    pub fn from_level(level: Option<&Json>) -> Result<Self, RpcError> {
        let level = level.unwrap_or(&Json::NULL).decode();
        level
            .map(Self::From)
            .map_err(|error| RpcError::invalid_params(format!("log level: {error}")))
    }

    pub fn wants(self, message: &Notification) -> bool {
        let level = || message.params.get("level")?.decode::<Level>().ok();
        match self {
            Self::Off => false,
            Self::Unset => true,
            Self::From(floor) => level().is_none_or(|level| level >= floor),
        }
    }
}
