//! The task behind one instance, from its install to the exit of its last process. It does the
//! waiting, and reports each step to the toolkit's actor.

use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::staleness::Staleness;
use super::swapped_folder::folder_id;
use super::{Instance, InstanceUid, Ownership};
use crate::Diagnostic;
use crate::harness::{Spec, check_start, source_digest};
use crate::install::{Healer, Hold, Host};
use crate::mcp::Era;
use crate::mcp::listing::Listing;
use crate::platform::FileId;
use crate::process::Log;
use crate::supervisor::connect::{self, Connected, Connector};
use crate::supervisor::context::{PrimaryClient, SupervisorContext};
use crate::supervisor::failure::{FailureKind, ToolkitFailure};
use crate::supervisor::hung_start::HungStart;
use crate::supervisor::login;
use crate::supervisor::machine::{Event, InstanceId, InstanceKey};
use crate::supervisor::message::Message;
use crate::supervisor::owner::{LONGEST_ABSENCE, Owner};
use crate::supervisor::review;
use crate::supervisor::toolkit::Toolkit;
use crate::supervisor::user_processes::ProcessPermit;
use crate::supervisor::version::InstalledVersion;
use crate::upstream::Failure;
use crate::util::blocking::unblock;
use crate::util::latest::Latest;

/// The least time between two listings, however often a toolkit announces changes.
const RELIST_PAUSE: Duration = Duration::from_millis(50);
/// How often an idle instance that has to stay is looked at again.
const IDLE_RECHECK: Duration = Duration::from_secs(1);
/// How often an owner's instance looks whether its owner has been absent for too long.
const ABSENCE_RECHECK: Duration = Duration::from_secs(30);
/// How often an instance that runs an old version asks whether other hosts still need it to.
const HELD_BACK_RECHECK: Duration = Duration::from_millis(500);

pub struct InstanceTask {
    pub context: Arc<SupervisorContext>,
    pub toolkit: Arc<Toolkit>,
    pub id: InstanceId,
    pub uid: InstanceUid,
    pub key: InstanceKey,
    pub owner: Option<Arc<Owner>>,
    pub known_era: Option<Era>,
    pub began: Instant,
    pub handle: TaskHandle,
    /// The instance's live processes.
    pub processes: TaskTracker,
}

/// How the actor steers a task.
#[derive(Clone, Default)]
pub struct TaskHandle {
    /// Answers each `Installed`, once nothing that blocks the instance is alive.
    pub start: Arc<Notify>,
    pub kill: CancellationToken,
}

type Started = (Arc<InstalledVersion>, Connected);

pub enum Basis {
    Spec(Arc<Spec>),
    /// A version that is known to run.
    Installed(Arc<InstalledVersion>),
    /// The attempt that an earlier instance has left to this one.
    Again(Box<Attempt>),
}

impl Basis {
    pub fn spec(&self) -> &Arc<Spec> {
        match self {
            Self::Spec(spec) => spec,
            Self::Installed(version) => &version.spec,
            Self::Again(attempt) => &attempt.spec,
        }
    }

    /// When the start began. Its attempts share that time, so that no secret's command runs twice.
    pub fn began(&self) -> Instant {
        match self {
            Self::Again(attempt) => attempt.began,
            _ => Instant::now(),
        }
    }
}

/// What one attempt to install and start a spec hands on to the next.
pub struct Attempt {
    spec: Arc<Spec>,
    /// A digest of the toolkit's source, as it was before the first attempt.
    source: String,
    began: Instant,
    /// Knows which earlier dependencies are left to try, once healing has begun.
    healer: Option<Healer>,
}

/// Why an instance has not come up.
enum Setback {
    Failed(ToolkitFailure),
    /// It failed, and earlier dependencies have been recorded for another attempt.
    MayHeal(Box<Attempt>, ToolkitFailure),
    /// It started, but from files that went out of date meanwhile.
    Outdated(Box<Attempt>),
}

impl From<ToolkitFailure> for Setback {
    fn from(failure: ToolkitFailure) -> Self {
        Self::Failed(failure)
    }
}

impl InstanceTask {
    pub async fn run(self, basis: Basis) {
        self.processes.close();
        tokio::select! {
            () = self.start_and_serve(basis) => {}
            never = self.report_owner_end() => match never {},
        }
        self.processes.wait().await;
        self.toolkit.report(Event::Exited(self.id));
    }

    async fn start_and_serve(&self, basis: Basis) {
        let _permit = match self.admit(basis.spec()) {
            Ok(permit) => permit,
            Err(failure) => return self.report_setback(failure.into()).await,
        };
        match self.handle.kill.run_until_cancelled(self.bring_up(basis)).await {
            Some(Ok((version, connected))) => self.serve(version, connected).await,
            Some(Err(setback)) => self.report_setback(setback).await,
            None => {}
        }
    }

    /// Counts an owner's process against its user's limit. Other instances need no permit.
    fn admit(&self, spec: &Spec) -> Result<Option<Arc<ProcessPermit>>, ToolkitFailure> {
        let (Some(owner), Some(_)) = (&self.owner, &spec.launch) else { return Ok(None) };
        let limit = self.context.directory.options().limits.user_processes;
        match self.context.user_processes.admit(owner, &self.toolkit, limit) {
            Ok(permit) => Ok(Some(permit)),
            Err(why) => {
                let why = why.within(format!("toolkit `{}` was not started", spec.name));
                Err(ToolkitFailure::new(FailureKind::Start, why))
            }
        }
    }

    async fn report_owner_end(&self) -> Infallible {
        if let Some(owner) = &self.owner {
            owner.ended.cancelled().await;
            self.toolkit.report(Event::OwnerLeft(self.id));
        }
        pending().await
    }

    async fn report_setback(&self, setback: Setback) {
        let (attempt, failure) = match setback {
            Setback::MayHeal(attempt, failure) => (attempt, Some(failure)),
            Setback::Outdated(attempt) => (attempt, None),
            Setback::Failed(failure) => {
                let dirs = self.context.dirs.clone();
                let spec = self.toolkit.spec();
                let login = unblock(move || login::last_written(&dirs, &*spec?)).await;
                return self.toolkit.report(Event::StartFailed { id: self.id, failure, login });
            }
        };
        // The next attempt may move the data, so no process of this one may be left.
        self.processes.wait().await;
        self.toolkit.send(Message::AnotherAttempt { id: self.id, attempt, failure });
    }

    async fn bring_up(&self, basis: Basis) -> Result<Started, Setback> {
        let _installing = match self.key {
            InstanceKey::Main => Some(self.toolkit.installing.lock().await),
            _ => None,
        };
        let is_first_attempt = !matches!(basis, Basis::Again(_));
        let attempt = match basis {
            Basis::Spec(spec) => self.first_attempt(spec).await?,
            Basis::Again(attempt) => attempt,
            Basis::Installed(version) => {
                self.check_trust(&version.spec).await?;
                self.fetch_secrets(&version).await?;
                if let Some(holds) = version.hold_again(&self.context.installer).await? {
                    let connected = self.connect(&version, &holds).await?;
                    return Ok((version, connected));
                }
                // Another host has moved the data on, so this install no longer has it.
                self.first_attempt(version.spec.clone()).await?
            }
        };
        // Only a toolkit's first lists are waited for.
        if self.toolkit.source().is_some() {
            return self.make_attempt(attempt).await;
        }
        let hung_start = HungStart::of(&self.context.dirs, &attempt.spec, &attempt.source);
        if is_first_attempt {
            let last_start_hung = hung_start.is_recorded().await;
            self.toolkit.lists.lock().last_start_hung = last_start_hung;
            self.context.directory.notify();
        }
        hung_start.watch(self.make_attempt(attempt)).await
    }

    async fn first_attempt(&self, spec: Arc<Spec>) -> Result<Box<Attempt>, ToolkitFailure> {
        self.check_trust(&spec).await?;
        let folder = spec.folder.clone();
        let source =
            unblock(move || folder.as_deref().map(source_digest)).await.unwrap_or_default();
        self.toolkit.report(Event::SourceRead(self.id, source.clone()));
        Ok(Box::new(Attempt { spec, source, began: self.began, healer: None }))
    }

    /// Installs and starts the toolkit once. If it dies at an import, or is being healed already,
    /// this looks for earlier dependencies, and leaves it to the machine to try them.
    async fn make_attempt(&self, mut attempt: Box<Attempt>) -> Result<Started, Setback> {
        let failure = match self.install_and_connect(&attempt.spec, &attempt.source).await {
            Ok(Some(started)) => return Ok(started),
            Ok(None) => return Err(Setback::Outdated(attempt)),
            Err(failure) => failure,
        };
        if attempt.healer.is_none() && failure.kind == FailureKind::Start {
            let minimum_age = self.context.directory.options().minimum_release_age;
            let installer = self.context.installer.with_minimum_age(minimum_age);
            attempt.healer =
                Healer::unless_locked(&installer, &attempt.spec, &attempt.source, &failure.why);
        }
        if let Some(healer) = &mut attempt.healer
            && healer.record_next().await
        {
            return Err(Setback::MayHeal(attempt, failure));
        }
        Err(Setback::Failed(failure))
    }

    /// Returns `None` if the toolkit has started from files that went out of date meanwhile.
    async fn install_and_connect(
        &self,
        spec: &Arc<Spec>,
        source: &str,
    ) -> Result<Option<Started>, ToolkitFailure> {
        let SupervisorContext { dirs, directory, installer, .. } = &*self.context;
        let mut version = InstalledVersion {
            spec: spec.clone(),
            source: source.to_owned(),
            prepared: None,
            log: Log::new(dirs, spec, &directory.options().limits),
            found_era: None,
        };
        self.fetch_secrets(&version).await?;
        let mut holds = Vec::new();
        if version.spec.launch.is_some() {
            holds = version.install(installer, &directory.plan().plan, Some(self)).await?;
        }
        let connected = self.connect(&version, &holds).await?;
        let has_lost_folder =
            current_folder(spec).await.is_some_and(|now| Some(now) != connected.folder);
        if has_lost_folder || !version.confirm(dirs).await? {
            return Ok(None);
        }
        if let Some(prepared) = &version.prepared {
            self.context.finish_later(prepared.tidy());
        }
        version.found_era = connected.found_era;
        Ok(Some((Arc::new(version), connected)))
    }

    /// Refuses to run files that git has changed since the plan was read.
    async fn check_trust(&self, spec: &Arc<Spec>) -> Result<(), ToolkitFailure> {
        let spec = spec.clone();
        let dirs = self.context.dirs.clone();
        let checked = unblock(move || check_start(&spec, &dirs)).await;
        checked.map_err(|why| ToolkitFailure::untrusted(&self.toolkit.name, why))
    }

    /// A second connection in the other era goes by the main one's values.
    async fn fetch_secrets(&self, version: &InstalledVersion) -> Result<(), ToolkitFailure> {
        if let InstanceKey::Era(_) = self.key {
            return Ok(());
        }
        let fetched = self.context.fetch_secrets(&version.spec, self.began).await;
        fetched.map_err(|why| version.could_not_start(FailureKind::Secret, why))
    }

    /// Tells the actor that the instance is installed, and waits for its effect `Start`.
    async fn wait_for_start(&self, keeps_data: bool) -> Arc<PrimaryClient> {
        let client = self.context.await_primary_client().await;
        self.toolkit.report(Event::Installed { id: self.id, keeps_data });
        self.handle.start.notified().await;
        client
    }

    async fn connect(
        &self,
        version: &InstalledVersion,
        holds: &[Arc<Hold>],
    ) -> Result<Connected, ToolkitFailure> {
        let client = self.wait_for_start(false).await;
        // An install takes long enough for a pull to come in between.
        self.check_trust(&version.spec).await?;
        let connector = Connector {
            context: &self.context,
            toolkit: &self.toolkit,
            key: self.key,
            instance: self.uid,
            known_era: self.known_era,
            version,
            client: &client,
            processes: &self.processes,
            holds,
            began: self.began,
        };
        let folder = current_folder(&version.spec).await;
        let mut connected = Connected { folder, ..connect::connect(&connector).await? };
        if self.provides_lists() {
            connected.listing = review::mark_first(&connector, connected.listing).await;
        }
        Ok(connected)
    }

    /// Hands the instance to the actor, and looks after it until it ends.
    async fn serve(&self, version: Arc<InstalledVersion>, connected: Connected) {
        let Connected { connection, listing, link, process, folder, staleness, .. } = connected;
        if self.key == InstanceKey::Main {
            version.cache_lists(&self.context.dirs, &connection, listing.clone()).await;
        }
        let own = self.owner.clone().map(|owner| {
            let listing = Latest::new(Listing::clone(&listing));
            Ownership { owner, listing }
        });
        let instance = Instance::new(
            self.id,
            self.uid,
            self.key,
            own,
            version.clone(),
            folder,
            connection,
            staleness.clone(),
        );
        let (dropped, unresponsive) = (instance.dropped.clone(), instance.unresponsive.clone());
        let (instance, (handled, was_handled)) = (Arc::new(instance), oneshot::channel());
        let weak = Arc::downgrade(&instance);
        self.toolkit.send(Message::StartSucceeded(instance, listing.clone(), handled));
        let _ = was_handled.await;

        let ending = async {
            let Some(process) = &process else {
                // Calls to a remote server have streams of their own, which may yet finish.
                self.report_end(&version, link.ended().await);
                return pending().await;
            };
            process.ending(&link, |exit| version.describe(exit, &exit.stderr)).await
        };
        let why = tokio::select! {
            biased;
            () = self.context.stopping.cancelled() => Diagnostic::new("kitbag is shutting down"),
            why = ending => why,
            () = unresponsive.cancelled() => Diagnostic::new("it stopped answering"),
            () = dropped.cancelled() => Diagnostic::new("it was replaced"),
            () = self.handle.kill.cancelled() => Diagnostic::new("it was stopped for a reload"),
            never = self.keep_lists_current(&staleness, &listing) => match never {},
            never = self.report_idleness(&weak) => match never {},
            never = self.report_absence(&weak) => match never {},
            never = self.wait_for_other_hosts(&version) => match never {},
        };
        review::note_stop(&self.context, &version.spec, &self.processes);
        review::end_excuses(&self.context, &self.toolkit, self.id);
        self.report_end(&version, why.clone());
        link.end(&why);
    }

    /// Lists again whenever the toolkit says that something changed.
    async fn keep_lists_current(&self, staleness: &Staleness, first: &Listing) -> Infallible {
        let current = || self.toolkit.instance(self.key).filter(|it| it.id == self.id);
        loop {
            staleness.marked().await;
            if let Some(instance @ Instance { version, connection, .. }) =
                current().filter(|_| self.provides_lists()).as_deref()
            {
                let listed = async {
                    let listing = connection.list(version.spec.lifecycle.start_timeout).await?;
                    Ok::<_, Failure>(
                        review::mark_again(&self.context, &self.toolkit, instance, first, listing)
                            .await,
                    )
                };
                match listed.await {
                    Ok(listing) if current().is_some() => {
                        let directory = &self.context.directory;
                        let has_changed =
                            directory.replace_listing(&self.toolkit, self.key, listing.clone());
                        if has_changed && self.key == InstanceKey::Main {
                            version.cache_lists(&self.context.dirs, connection, listing).await;
                        }
                    }
                    Ok(_) => {}
                    Err(failure) => {
                        version.note(&format!(
                            "it could not list again: {}",
                            Diagnostic::from(failure)
                        ));
                    }
                }
            }
            staleness.clear();
            self.context.directory.notify();
            sleep(RELIST_PAUSE).await;
        }
    }

    async fn report_idleness(&self, instance: &Weak<Instance>) -> Infallible {
        while let Some(idle_at) = instance.upgrade().and_then(|it| it.idle_at()) {
            if idle_at > Instant::now() {
                sleep_until(idle_at).await;
                continue;
            }
            if !self.is_subscribed() {
                self.toolkit.report(Event::WentIdle(self.id));
            }
            sleep(IDLE_RECHECK).await;
        }
        pending().await
    }

    /// Gives up an instance whose owner may have left without a word, and has not used it for long.
    /// One with a subscription stays until the owner's session expires.
    async fn report_absence(&self, instance: &Weak<Instance>) -> Infallible {
        let Some(owner) = &self.owner else { return pending().await };
        loop {
            sleep(ABSENCE_RECHECK).await;
            let is_long_absent =
                owner.absent_since().is_some_and(|since| since.elapsed() >= LONGEST_ABSENCE);
            let is_unused = instance.upgrade().is_some_and(|instance| !instance.is_leased());
            if is_long_absent && is_unused && !self.is_subscribed() {
                self.toolkit.report(Event::OwnerLeft(self.id));
            }
        }
    }

    /// Has the toolkit restarted once the hosts for whose sake it runs an old version let it go.
    async fn wait_for_other_hosts(&self, version: &InstalledVersion) -> Infallible {
        let Some(prepared) = version.prepared.as_ref().filter(|it| it.is_held_back()) else {
            return pending().await;
        };
        loop {
            sleep(HELD_BACK_RECHECK).await;
            // A host that is not going to switch must not tell the others that it is.
            let is_serving = self.toolkit.instance(self.key).is_some_and(|it| it.id == self.id);
            if is_serving && !self.toolkit.has_failed() && prepared.may_move().await {
                self.toolkit.report(Event::NoLongerHeldBack(self.id));
            }
        }
    }

    fn report_end(&self, version: &InstalledVersion, why: Diagnostic) {
        let is_spawned = version.prepared.is_some();
        let kind = if is_spawned { FailureKind::Crash } else { FailureKind::Unreachable };
        let failure = ToolkitFailure::of(&version.spec, "ended", kind, why);
        let is_subscribed = self.is_subscribed();
        self.toolkit.report(Event::Disconnected { id: self.id, failure, is_subscribed });
    }

    fn is_subscribed(&self) -> bool {
        !self.toolkit.subscribed_uris(self.key).is_empty()
    }

    /// A second connection in the other era serves calls only.
    fn provides_lists(&self) -> bool {
        !matches!(self.key, InstanceKey::Era(_))
    }
}

async fn current_folder(spec: &Arc<Spec>) -> Option<FileId> {
    spec.launch.as_ref()?;
    let spec = spec.clone();
    unblock(move || folder_id(&spec)).await
}

#[async_trait]
impl Host for InstanceTask {
    fn install_began(&self) {
        self.toolkit.report(Event::InstallBegan(self.id));
    }

    fn is_busy(&self) -> bool {
        self.toolkit.snapshot.load().instances.iter().any(|it| it.is_leased())
    }

    async fn stop_old_processes(&self) {
        self.wait_for_start(true).await;
    }
}
