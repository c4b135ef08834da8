//! One toolkit, validated and with every `${…}` expanded. Two equal specs run the same way.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::network::Network;
use super::environment::installers::InstallerVariables;
use super::git_source::GitSource;
use super::location::real_path;
use super::lock::tree::Trees;
use super::secrets::commands::SecretCommand;
use super::{ClientPermissions, Globs, Location, Rules};
use crate::Diagnostic;
use crate::mcp::{Era, Json};
use crate::platform::paths::PROCESS_FOLDER;
use crate::util::secrets::Secrets;

/// At least one of `launch` and `remote` is set.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: String,
    /// A file name that is stable for this toolkit, and tells it from toolkits of the same name in
    /// other harnesses.
    pub key: String,
    /// The harness that declares the toolkit.
    pub harness: Location,
    /// A semantic version is normalised, so that equal versions are equal text.
    pub version: String,
    /// For a git source, this is in its checkout.
    pub folder: Option<PathBuf>,
    pub source: Option<GitSource>,
    /// The file in which hints tell the user to set a variable that the toolkit lacks.
    pub env_home: PathBuf,
    /// A digest of what the toolkit's entry says to run or reach, with no variable expanded.
    pub written_launch: String,
    pub launch: Option<Launch>,
    pub remote: Option<Remote>,
    pub secrets: Secrets,
    /// The commands whose placeholders stand in this spec.
    pub secret_commands: Vec<SecretCommand>,
    pub exposure: Exposure,
    pub lifecycle: Lifecycle,
    pub protocol: Option<Era>,
    pub capabilities: Option<serde_json::Map<String, serde_json::Value>>,
    pub sandbox: Option<Sandbox>,
    /// Examples that cannot be read fail only `kitbag check`.
    pub examples: Result<Examples, Diagnostic>,
}

impl Spec {
    /// A toolkit that is both spawned and reached by address keeps this text in its arguments,
    /// variables, address and headers. Each start replaces it with a free port.
    pub const PORT: &str = "${PORT}";

    /// Tells whether the spec has a git source that is yet to be fetched. Such a spec has only what
    /// the entry says, and is never run.
    pub fn is_unfetched(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.checkout.is_none())
    }

    /// Replaces the placeholders in `text` with what the toolkit's secret commands have printed.
    pub fn fill(&self, text: &str) -> String {
        self.secret_commands.iter().fold(text.to_owned(), |text, command| command.fill(text))
    }

    pub fn fill_remote(&self, remote: &Remote) -> Remote {
        let mut remote = remote.clone();
        let Remote { url, headers, oauth, .. } = &mut remote;
        let headers = headers.iter_mut().map(|(_, value)| value);
        let client = oauth.client_id.iter_mut().chain(&mut oauth.client_secret);
        for text in headers.chain([url]).chain(client) {
            *text = self.fill(text);
        }
        remote
    }

    /// Tells whether the two specs differ at most in their rules and examples, so that no restart
    /// is needed.
    pub fn runs_like(&self, other: &Self) -> bool {
        let mut other = other.clone();
        other.exposure.rules.clone_from(&self.exposure.rules);
        other.exposure.project_limits.clone_from(&self.exposure.project_limits);
        other.examples.clone_from(&self.examples);
        *self == other
    }

    /// Gives this spec with its tools also held to the limits of `other`, a version that may not
    /// run yet.
    pub fn restricted_by(&self, other: &Self) -> Self {
        let mut spec = self.clone();
        let wanted = &other.exposure;
        spec.exposure.project_limits = vec![ProjectLimits {
            path: other.harness.settings.clone(),
            has_own_server: false,
            include: wanted.include.clone(),
            exclude: wanted.exclude.clone(),
            rules: wanted.rules.clone(),
        }];
        spec.exposure.on_change = spec.exposure.on_change.max(wanted.on_change);
        spec.exposure.shows_credentials &= wanted.shows_credentials;
        spec
    }

    /// Tells whether a process of this spec may do something that the sandbox or the isolation of
    /// `wanted` refuses.
    pub fn is_looser_than(&self, wanted: &Self) -> bool {
        let is_isolated = |spec: &Self| spec.launch.as_ref().map(|launch| launch.isolate);
        if is_isolated(self) == Some(false) && is_isolated(wanted) == Some(true) {
            return true;
        }
        match (&self.sandbox, &wanted.sandbox) {
            (_, None) => false,
            (None, Some(_)) => true,
            (Some(own), Some(wanted)) => !own.is_within(wanted),
        }
    }
}

/// The calls that `kitbag check` makes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Examples {
    pub list: Vec<Example>,
    /// The secrets that variables have put into them.
    pub secrets: Secrets,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    pub tool: String,
    pub arguments: Json,
    pub contains: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub program: Program,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The variables that are passed on from kitbag's own environment.
    pub inherited: BTreeMap<String, String>,
    /// The toolkit's own variables, which win over inherited ones.
    pub env: BTreeMap<String, String>,
    /// The variables that installers and builds get in place of `inherited` and `env`.
    pub installers: InstallerVariables,
    /// A command to run in the folder, after any install, whenever the source has changed.
    pub build: Option<Vec<String>>,
    /// The toolkit's packages in `kitbag.lock`. This is empty if the lock has none for it.
    pub locked: Arc<Trees>,
    /// An isolated server and its installers are kept from what belongs to kitbag and to other
    /// toolkits.
    pub isolate: bool,
    /// The files under `envFile`.
    pub env_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Program {
    /// A bare name to look up, or an absolute path.
    Command(String),
    Python(PythonEntry),
    /// A Node package, whose entry point is known only after the build.
    Node,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PythonEntry {
    /// A file, relative to the folder.
    File(PathBuf),
    /// A name under `[project.scripts]`, or among the `console_scripts` of `setup.py`.
    Script(String),
    /// A file, and the server or factory in it, as `fastmcp.json` names them. The name may be
    /// empty.
    Object(PathBuf, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    /// An `http` or `https` address, once [`Spec::PORT`] is filled in.
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub transport: Option<Transport>,
    pub oauth: OAuth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Sse,
    Http,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    /// An `http` address on loopback, exactly as it was written.
    pub redirect_uri: Option<String>,
    pub scopes: Vec<String>,
}

/// How a toolkit's tools are shown to clients.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exposure {
    pub prefix: Prefix,
    pub include: Option<Globs>,
    pub exclude: Globs,
    pub pin: Globs,
    pub rules: Rules,
    pub max_result_bytes: Option<NonZeroUsize>,
    /// Agents get the toolkit's credentials as it sends them, because the entry says
    /// `"maskResults": false`.
    pub shows_credentials: bool,
    pub on_change: OnChange,
    /// Limits that hold beside the toolkit's own. A core toolkit has those of each entry with its
    /// name in the project. A toolkit that goes on running while a change waits for trust has those
    /// of the changed version.
    pub project_limits: Vec<ProjectLimits>,
    /// The names that the user's clients depend on, which are therefore not shortened.
    pub client_permissions: ClientPermissions,
}

impl Exposure {
    pub fn has_rules(&self) -> bool {
        !self.rules.list.is_empty()
            || self.project_limits.iter().any(|it| !it.rules.list.is_empty())
    }
}

/// The rules and filters of a project's entry. They hold beside those of the core toolkit that has
/// its name, so they can only restrict that toolkit.
#[derive(Clone, Debug, PartialEq)]
pub struct ProjectLimits {
    /// The entry's folder, or the settings file that holds it.
    pub path: PathBuf,
    /// This is true if the entry also has a server, which the core toolkit shadows.
    pub has_own_server: bool,
    pub include: Option<Globs>,
    pub exclude: Globs,
    pub rules: Rules,
}

impl ProjectLimits {
    pub fn is_empty(&self) -> bool {
        self.include.is_none() && self.exclude.patterns().is_empty() && self.rules.list.is_empty()
    }
}

/// What follows when a definition changes or appears, from the least strict to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnChange {
    Allow,
    Warn,
    #[default]
    Keep,
    Hold,
}

impl OnChange {
    /// The values of `onChange` as the settings spell them.
    pub(super) const CHOICES: [(&str, Self); 4] =
        [("keep", Self::Keep), ("warn", Self::Warn), ("hold", Self::Hold), ("allow", Self::Allow)];
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Prefix {
    #[default]
    Name,
    Custom(String),
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lifecycle {
    pub eager: bool,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub exclusive: bool,
    pub concurrency: Option<NonZeroUsize>,
    pub per_client: bool,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self {
            eager: false,
            start_timeout: Duration::from_secs(120),
            call_timeout: Duration::from_secs(600),
            idle_timeout: None,
            exclusive: false,
            concurrency: None,
            per_client: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: Network,
    /// Installers and builds are confined too.
    pub install: bool,
    pub optional: bool,
    /// The harnesses. Granting a folder that holds one of them does not grant the harness.
    pub harnesses: Vec<PathBuf>,
    /// The toolkit's `envFile` and `valuesFile`, which confined installers do not get to see.
    pub env_files: Vec<PathBuf>,
}

impl Sandbox {
    /// Tells whether `other` allows all that this sandbox does. In doubt, the answer is no.
    fn is_within(&self, other: &Self) -> bool {
        let is_writable = |path: &PathBuf| other.grants(&other.write, path);
        let is_readable = |path: &PathBuf| other.grants(&other.read, path) || is_writable(path);
        self.read.iter().all(is_readable)
            && self.write.iter().all(is_writable)
            && self.network.is_within(&other.network)
            && (self.install || !other.install)
            && (other.optional || !self.optional)
    }

    /// Tells whether one of the `listed` paths is `path`, or a folder that is sure to include it.
    fn grants(&self, listed: &[PathBuf], path: &PathBuf) -> bool {
        if listed.contains(path) {
            return true;
        }
        let path = real_path(path);
        listed.iter().any(|folder| self.includes(&real_path(folder), &path))
    }

    /// A granted folder leaves out harnesses, `/proc` and some hidden folders, such as `~/.ssh`.
    fn includes(&self, folder: &Path, path: &Path) -> bool {
        let Ok(rest) = path.strip_prefix(folder) else { return false };
        let is_hidden = rest.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        let mut left_out =
            self.harnesses.iter().map(PathBuf::as_path).chain([Path::new(PROCESS_FOLDER)]);
        !is_hidden && !left_out.any(|place| place.starts_with(folder) && path.starts_with(place))
    }
}
