//! Brings an instance up: checks its trust, fetches its source and its secrets, installs it and
//! connects to it.

use std::sync::Arc;

use async_trait::async_trait;

use super::attempt::{Attempt, Setback, StartBasis};
use super::swapped_folder::folder_id;
use super::task::InstanceTask;
use crate::Diagnostic;
use crate::harness::{Spec, Verdict, check_start, source_digest};
use crate::install::{Healer, Hold, InstallHost, SourceFetcher};
use crate::platform::file_status::FileId;
use crate::process::Log;
use crate::supervisor::connect::{self, Connected, Connector};
use crate::supervisor::context::{PrimaryClient, SupervisorContext};
use crate::supervisor::failure::{FailureKind, ToolkitFailure};
use crate::supervisor::hung_start::HungStart;
use crate::supervisor::machine::{Event, InstanceKey};
use crate::supervisor::review;
use crate::supervisor::version::InstalledVersion;
use crate::util::blocking::unblock;

type Started = (Arc<InstalledVersion>, Connected);

impl InstanceTask {
    pub(super) async fn bring_up(&self, basis: StartBasis) -> Result<Started, Setback> {
        let _installing = match self.key {
            InstanceKey::Main => Some(self.toolkit.installing.lock().await),
            _ => None,
        };
        let is_first_attempt = !matches!(basis, StartBasis::Again(_));
        let attempt = match basis {
            StartBasis::Spec(spec) => self.first_attempt(spec).await?,
            StartBasis::Again(attempt) => attempt,
            StartBasis::Installed(version) => {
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
        // Clients wait only for a toolkit's first lists, so only a first start is recorded if it
        // hangs.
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

    async fn first_attempt(&self, mut spec: Arc<Spec>) -> Result<Box<Attempt>, ToolkitFailure> {
        self.check_trust(&spec).await?;
        if spec.is_unfetched() {
            spec = self.fetch_source(&spec).await?;
        }
        let folder = spec.folder.clone();
        let source =
            unblock(move || folder.as_deref().map(source_digest)).await.unwrap_or_default();
        self.toolkit.report(Event::SourceRead(self.id, source.clone()));
        Ok(Box::new(Attempt { spec, source, began: self.began, healer: None }))
    }

    /// Fetches the source of `unfetched`, and returns the spec that the plan has then. That plan
    /// also replaces the main instance, whose waiting calls and syncs go to its successor.
    async fn fetch_source(&self, unfetched: &Spec) -> Result<Arc<Spec>, ToolkitFailure> {
        let failure = |why| {
            let failure =
                ToolkitFailure::of(unfetched, "cannot be used", FailureKind::Permanent, why);
            ToolkitFailure { log_hint: None, ..failure }
        };
        self.install_began();
        SourceFetcher::fetch_for(unfetched, &self.context.dirs).await.map_err(failure)?;
        if self.toolkit.spec().is_some_and(|spec| spec.is_unfetched())
            && let Some(reload) = self.context.reload.get()
        {
            reload(unfetched.name.clone()).await;
        }
        let active = self.context.directory.plan();
        let entry = active.plan.entries.iter().find(|entry| entry.name == unfetched.name);
        match entry.map(|entry| &entry.verdict) {
            Some(Verdict::Run(spec)) if !spec.is_unfetched() => Ok(spec.clone()),
            Some(Verdict::Broken(why)) => Err(failure(why.clone())),
            _ => Err(failure(Diagnostic::new("its entry has changed while it was being fetched"))),
        }
    }

    /// Installs and starts the toolkit once. If it dies at an import, or is being healed already,
    /// this looks for earlier dependencies, and leaves it to the machine to try them.
    async fn make_attempt(&self, mut attempt: Box<Attempt>) -> Result<Started, Setback> {
        let failure = match self.install_and_connect(&attempt.spec, &mut attempt.source).await {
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
        source: &mut String,
    ) -> Result<Option<Started>, ToolkitFailure> {
        let SupervisorContext { dirs, directory, installer, .. } = &*self.context;
        let mut version = InstalledVersion {
            spec: spec.clone(),
            source: source.clone(),
            prepared: None,
            log: Log::new(dirs, spec, &directory.options().limits),
            found_era: None,
        };
        self.fetch_secrets(&version).await?;
        let mut holds = Vec::new();
        if version.spec.launch.is_some() {
            holds = version.install(installer, &directory.plan().plan, Some(self)).await?;
        }
        // A lock that the build has written is no edit, and so calls for no reload.
        if version.source != *source {
            source.clone_from(&version.source);
            self.toolkit.report(Event::SourceRead(self.id, source.clone()));
        }
        let connected = match self.connect(&version, &holds).await {
            Ok(connected) => connected,
            Err(failure) => {
                // Another host that undoes the move of the data waits for these holds to end.
                drop(holds);
                if let Some(prepared) = version.prepared {
                    prepared.abandon().await;
                }
                return Err(failure);
            }
        };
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

    /// Runs the commands for the toolkit's secrets. A second connection in the other era runs none,
    /// and uses the values that the main instance got.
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
        // Trust is checked again, since an install takes long enough for a `git pull` to come in
        // between.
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
}

async fn current_folder(spec: &Arc<Spec>) -> Option<FileId> {
    if spec.launch.is_none() || spec.folder.is_none() {
        return None;
    }
    let spec = spec.clone();
    unblock(move || folder_id(&spec)).await
}

#[async_trait]
impl InstallHost for InstanceTask {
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
