//! What all the toolkits of one host share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::directory::ToolkitDirectory;
use super::user_processes::UserProcesses;
use crate::Diagnostic;
use crate::harness::Spec;
use crate::install::{Installer, fetch_secrets};
use crate::mcp::Era;
use crate::mcp::caller::{Caller, ClientId};
use crate::process::Watchdog;
use crate::upstream::{ClientIdentity, Tap};
use crate::util::dirs::Dirs;

/// How long toolkits wait for an expected client to say who it is.
const CLIENT_WAIT: Duration = Duration::from_secs(2);

pub struct SupervisorContext {
    pub dirs: Dirs,
    pub watchdog: Watchdog,
    pub installer: Installer,
    pub directory: ToolkitDirectory,
    pub user_processes: UserProcesses,
    pub tap: Tap,
    /// The primary client, or `None` while the host waits for its stdio client to say who it is.
    pub primary_client: watch::Sender<Option<Arc<PrimaryClient>>>,
    /// Whether this host stays and follows the files. One that a single command has started does
    /// not.
    pub is_serving: AtomicBool,
    /// The tasks that shutdown must wait for.
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
    /// A trial has none, since it follows no files.
    pub reload: OnceLock<Reload>,
}

/// A function that reads the plan again, and has the named toolkit replaced by what it says.
pub type Reload = Box<dyn Fn(String) -> BoxFuture<'static, ()> + Send + Sync>;

/// The client on whose behalf toolkits are started.
pub struct PrimaryClient {
    /// The era that is tried first. A toolkit that knows both then acts as it would if this client
    /// had started it directly.
    pub era: Era,
    pub identity: ClientIdentity,
    /// The host's stdio client, if it has one. Questions that belong to no call go there.
    pub owner: Option<Arc<Caller>>,
}

impl Default for PrimaryClient {
    fn default() -> Self {
        Self { era: Era::Modern, identity: ClientIdentity::default(), owner: None }
    }
}

impl SupervisorContext {
    pub fn new(dirs: Dirs) -> Self {
        let watchdog = Watchdog::new();
        Self {
            installer: Installer::new(&dirs, &watchdog),
            dirs,
            watchdog,
            directory: ToolkitDirectory::default(),
            user_processes: UserProcesses::default(),
            tap: Tap::default(),
            primary_client: watch::Sender::new(Some(Arc::default())),
            is_serving: AtomicBool::new(false),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            reload: OnceLock::new(),
        }
    }

    pub async fn await_primary_client(&self) -> Arc<PrimaryClient> {
        let mut client = self.primary_client.subscribe();
        let _ = tokio::time::timeout(CLIENT_WAIT, client.wait_for(Option::is_some)).await;
        self.primary_client()
    }

    pub fn primary_client(&self) -> Arc<PrimaryClient> {
        self.primary_client.borrow().clone().unwrap_or_default()
    }

    /// Returns the primary client's capabilities as JSON text. A toolkit may list other tools for
    /// other capabilities, so lists are cached and accepted under this text.
    pub fn capabilities(&self) -> String {
        self.primary_client().identity.capabilities.text().into()
    }

    /// Runs the commands for a toolkit's secrets. A command whose last run ended after `since` is
    /// not run again.
    pub async fn fetch_secrets(&self, spec: &Spec, since: Instant) -> Result<(), Diagnostic> {
        fetch_secrets(spec, Some(since), &self.dirs.home, &self.watchdog).await
    }

    pub fn stdio_client(&self) -> Option<ClientId> {
        Some(self.primary_client.borrow().as_ref()?.owner.as_ref()?.client.id)
    }

    pub fn is_serving(&self) -> bool {
        self.is_serving.load(Ordering::Relaxed)
    }

    /// Writes an error to stderr if this host stays. A single command prints its failures as its
    /// result instead.
    pub fn log_error(&self, why: &Diagnostic) {
        if self.is_serving() {
            tracing::error!("{why}");
        }
    }

    /// Runs clean-up in the background, and makes shutdown wait for it. It may be called from a
    /// `Drop`, where there may be no runtime left, and does nothing then.
    pub fn finish_later(&self, work: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tasks.spawn_on(work, &runtime);
        }
    }
}
