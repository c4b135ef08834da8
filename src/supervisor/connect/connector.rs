//! The steps of connecting that every transport shares.

use std::ops::Deref;
use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::process::Process;
use crate::Diagnostic;
use crate::harness::Program;
use crate::install::Hold;
use crate::mcp::listing::Listing;
use crate::mcp::{Era, Json};
use crate::platform::file_status::FileId;
use crate::platform::pipe;
use crate::process::{self, Command};
use crate::supervisor::context::{PrimaryClient, SupervisorContext};
use crate::supervisor::instance::InstanceUid;
use crate::supervisor::instance::listener::NotificationListener;
use crate::supervisor::instance::staleness::Staleness;
use crate::supervisor::machine::{InstanceKey, StartPolicy};
use crate::supervisor::toolkit::Toolkit;
use crate::supervisor::version::InstalledVersion;
use crate::upstream::{Connection, EraChoice, HandshakeFailure, Link, RequestFailure, Transport};
use crate::util::timeout::FOREVER;

pub struct Connector<'a> {
    pub context: &'a Arc<SupervisorContext>,
    pub toolkit: &'a Arc<Toolkit>,
    pub key: InstanceKey,
    pub instance: InstanceUid,
    /// The era that the toolkit was last found to speak.
    pub known_era: Option<Era>,
    pub version: &'a InstalledVersion,
    pub client: &'a PrimaryClient,
    /// The instance's live processes. There can be two for a moment, since a try in the second era
    /// spawns another.
    pub processes: &'a TaskTracker,
    /// These keep the toolkit's data in its install for as long as a process of it lives.
    pub holds: &'a [Arc<Hold>],
    /// When this start began, before any install or build.
    pub began: Instant,
}

/// A toolkit that has answered and listed.
pub struct Connected {
    pub connection: Connection,
    pub listing: Arc<Listing>,
    pub link: OpenLink,
    pub process: Option<Process>,
    /// The folder that its process was started in, if the toolkit has one.
    pub folder: Option<FileId>,
    pub staleness: Arc<Staleness>,
    /// The era that the toolkit speaks, if the other is known not to work.
    pub found_era: Option<Era>,
}

/// A link that is closed when dropped, so that a try can be given up at any point.
pub struct OpenLink {
    link: Arc<Link>,
    context: Arc<SupervisorContext>,
}

impl Connector<'_> {
    pub(super) async fn spawn(
        &self,
        mut command: Command,
    ) -> Result<(Process, pipe::Writer, pipe::Reader), RequestFailure> {
        if StartPolicy::of(&self.version.spec).exclusive {
            self.processes.wait().await;
        }
        for hold in self.holds {
            command.locks.push(hold.clone());
        }
        // Python holds back what is printed to a pipe, and any command may lead to Python. The
        // launcher of a Python folder sees to this itself.
        let program = self.version.spec.launch.as_ref().map(|launch| &launch.program);
        if matches!(program, Some(Program::Command(_))) {
            command.env.entry("PYTHONUNBUFFERED".into()).or_insert_with(|| "1".into());
        }
        let spawned = process::spawn(&command, &self.context.watchdog, &self.version.log);
        let (child, stdin, stdout) = spawned.map_err(RequestFailure::Lost)?;
        let alive = self.processes.token();
        let context = self.context.clone();
        Ok((Process { child, unused_stdin: None, alive, context }, stdin, stdout))
    }

    pub(super) fn link(&self, transport: Arc<dyn Transport>) -> (OpenLink, Arc<Staleness>) {
        let staleness = Arc::<Staleness>::default();
        let listener = Box::new(NotificationListener {
            context: self.context.clone(),
            toolkit: self.toolkit.clone(),
            spec: self.version.spec.clone(),
            key: self.key,
            instance: self.instance,
            log: self.version.log.clone(),
            staleness: staleness.clone(),
        });
        // Another client's instance has nothing to say to the stdio client.
        let stdio_client = match self.key {
            InstanceKey::Own(_) => None,
            InstanceKey::Main | InstanceKey::Era(_) => self.client.owner.clone(),
        };
        let limits = self.context.directory.options().limits;
        let link = Link::new(transport, limits, listener, stdio_client);
        (OpenLink { link, context: self.context.clone() }, staleness)
    }

    /// Shakes hands, renews the host's subscriptions, and reads the lists. The lists come last, so
    /// that no change is missed between reading them and subscribing.
    pub(super) async fn handshake(
        &self,
        link: OpenLink,
        staleness: Arc<Staleness>,
        choice: EraChoice,
    ) -> Result<Connected, HandshakeFailure> {
        let mut identity = self.client.identity.clone();
        if let Some(capabilities) = &self.version.spec.capabilities {
            identity.capabilities = Json::of(capabilities);
        }
        let connection = Connection::open(&link, choice, &identity).await?;
        let uris = self.toolkit.subscribed_uris(self.key);
        for (uri, failure) in connection.set_subscriptions(uris).await {
            let why = Diagnostic::from(failure);
            self.version.note(&format!("the subscription to {uri} could not be renewed: {why}"));
        }
        let listing = connection.list(FOREVER).await;
        let listing = Arc::new(
            listing.map_err(|failure| HandshakeFailure { era: connection.era(), failure })?,
        );
        Ok(Connected {
            connection,
            listing,
            link,
            process: None,
            folder: None,
            staleness,
            found_era: None,
        })
    }

    pub(super) fn timed_out(&self, stderr: &str) -> RequestFailure {
        let limit = humantime::format_duration(self.version.spec.lifecycle.start_timeout);
        let what = format!("timed out: it had not listed its tools after {limit}");
        RequestFailure::TimedOut(self.version.describe(what, stderr).hint(
            "check that it speaks MCP on the transport set for it (on stdio a message a line, with \
             no `Content-Length` frames), or raise its `startTimeout`",
        ))
    }
}

impl Deref for OpenLink {
    type Target = Arc<Link>;

    fn deref(&self) -> &Arc<Link> {
        &self.link
    }
}

impl Drop for OpenLink {
    fn drop(&mut self) {
        let link = self.link.clone();
        self.context.finish_later(async move { link.close().await });
    }
}
