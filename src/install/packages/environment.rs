//! Finds or makes the install of a set of packages that a toolkit's process runs from, and gives it
//! the toolkit's data.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::time::sleep;

use crate::Diagnostic;
use crate::install::data::inventory::Inventory;
use crate::install::data::{
    DraftInstall, Hold, Holder, Install, PendingMove, StartAttempt, StartStep, Store, StoreLock,
    may_move,
};
use crate::install::job::{InstallHost, Job};
use crate::install::paths::{cannot, cannot_keep_data};
use crate::util::blocking::unblock;
use crate::util::temporary::TemporaryFolder;

/// The most times that a start installs anew because other hosts have used up its install
/// meanwhile.
const TRIES: usize = 4;
/// How often a host that waits for other hosts looks again.
const POLL: Duration = Duration::from_millis(100);

/// The packages that go into an environment, and the way to install them.
#[async_trait]
pub trait PackageSet: Send + Sync {
    /// Returns text that differs whenever the installed result would.
    fn fingerprint(&self) -> String;
    /// Tells whether the install at `root` still has what it relies on, such as its interpreter.
    fn is_intact(&self, root: &Path) -> bool;
    /// Tells whether the install at `root` should be made again, although it may still run.
    async fn is_outdated(&self, _job: &Job<'_>, _root: &Path) -> bool {
        false
    }
    /// Installs into the job's `workdir`.
    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic>;
    /// Completes the install in the job's `workdir`, whether or not it was made from a tree.
    async fn finish(&self, _job: &Job<'_>) -> Result<(), Diagnostic> {
        Ok(())
    }
}

/// An install in a toolkit's store, as one version of the toolkit uses it.
pub struct Environment {
    pub root: PathBuf,
    pub store: Store,
    holder: Holder,
    /// The hold for the first process, until that process takes it.
    pub hold: Option<Arc<Hold>>,
    /// The move of the data to this install, until its server has started.
    change: Option<Box<PendingMove>>,
    /// True if this install is run only because other hosts still run it.
    pub is_held_back: bool,
    /// The unpublished install of a trial, which no host can see.
    pub draft: Option<DraftInstall>,
}

impl Environment {
    /// Finds or makes an install of `packages`, and agrees with the other hosts on which install to
    /// run. `holds_server` says whether the server itself is among the packages.
    pub async fn obtain(
        job: &Job<'_>,
        packages: &dyn PackageSet,
        holds_server: bool,
    ) -> Result<Self, Diagnostic> {
        let store = job.claim_store().await?;
        let Some(host) = job.host else { return Self::for_trial(job, store, packages).await };
        for _ in 0..TRIES {
            let wanted = match find_or_make(job, &store, packages).await {
                Ok(wanted) => wanted,
                Err(why) => return Self::in_old_install(job, store, packages).await.ok_or(why),
            };
            let attempt = StartAttempt {
                holder: job.holder.clone(),
                wanted,
                holds_server,
                is_busy: false,
                has_stopped: false,
                since: Instant::now(),
            };
            if let Some(environment) = Self::run_attempt(job, host, &store, attempt).await? {
                return Ok(environment);
            }
        }
        Err(Diagnostic::new("other hosts keep changing its install")
            .hint("run `kitbag sync` once they have settled"))
    }

    fn at(job: &Job<'_>, store: &Store, install: Install, hold: Option<Arc<Hold>>) -> Self {
        Self {
            root: install.root,
            store: store.clone(),
            holder: job.holder.clone(),
            hold,
            change: None,
            is_held_back: false,
            draft: None,
        }
    }

    /// Carries out the attempt's steps until there is an install to run from. Returns `None` if the
    /// wanted install has to be made again.
    async fn run_attempt(
        job: &Job<'_>,
        host: &dyn InstallHost,
        store: &Store,
        mut attempt: StartAttempt,
    ) -> Result<Option<Self>, Diagnostic> {
        loop {
            let lock = job.lock(&store.folder).await?;
            attempt.is_busy = host.is_busy();
            let asking = attempt.clone();
            let locked = store.clone();
            let step = unblock(move || asking.step(StoreLock::new(&locked, lock)?)).await;
            let at = |install, hold| Self::at(job, store, install, Some(hold));
            match step.map_err(cannot_keep_data(&store.folder))? {
                StartStep::StopOwn => {
                    host.stop_old_processes().await;
                    attempt.has_stopped = true;
                    attempt.since = Instant::now();
                }
                StartStep::Wait => sleep(POLL).await,
                StartStep::Reinstall => return Ok(None),
                StartStep::Run(hold, change) => {
                    return Ok(Some(Self { change, ..at(attempt.wanted, hold) }));
                }
                StartStep::Join { install, hold, is_held_back } => {
                    if is_held_back {
                        job.note("another host runs its old version, so this one does too for now");
                    }
                    return Ok(Some(Self { is_held_back, ..at(install, hold) }));
                }
                StartStep::Stay(install, hold, error) => {
                    let why = format!("its data could not be copied to the new version: {error}");
                    job.note(&format!("{why}; running the old one"));
                    tracing::warn!("`{}` runs its old version, since {why}", job.spec.name);
                    return Ok(Some(at(install, hold)));
                }
            }
        }
    }

    /// Falls back on an install that version 0.1.0 has made, while no new one can be made, as when
    /// the machine is offline.
    async fn in_old_install(
        job: &Job<'_>,
        store: Store,
        packages: &dyn PackageSet,
    ) -> Option<Self> {
        store.legacy.as_ref()?;
        let lock = job.lock(&store.folder).await.ok()?;
        let prefix = Install::prefix_for(&packages.fingerprint());
        let holder = job.holder.clone();
        let locked = store.clone();
        let held =
            unblock(move || holder.hold_legacy(StoreLock::new(&locked, lock)?, &prefix)).await;
        let (install, hold) =
            held.ok()?.filter(|(install, _)| packages.is_intact(&install.root))?;
        job.note("could not install it in the state folder; running it from the cache for now");
        Some(Self::at(job, &store, install, Some(hold)))
    }

    /// Makes an install that no host can see, and gives it a copy of the data.
    async fn for_trial(
        job: &Job<'_>,
        store: Store,
        packages: &dyn PackageSet,
    ) -> Result<Self, Diagnostic> {
        let draft = make(job, &store, packages).await?;
        let install = draft.install.clone();
        let source = store.clone();
        let copy = move || {
            let scratch = TemporaryFolder::new_in(&source.folder)?;
            let copied = source
                .source_for_trial(&install)
                .and_then(|data| data.copy_for_trial(&install, scratch.path()));
            if copied.is_err() {
                install.delete();
            }
            copied
        };
        unblock(copy).await.map_err(cannot("copy the server's data in", &store.folder))?;
        let environment = Self::at(job, &store, draft.install.clone(), None);
        Ok(Self { draft: Some(draft), ..environment })
    }

    /// Makes this the live install, once its server has started. Returns false if the start has to
    /// be made again, since the old version has written its first data meanwhile.
    pub async fn confirm(&mut self) -> Result<bool, Diagnostic> {
        let change = self.change.take();
        let committed = unblock(move || change.map_or(Ok(true), |change| change.commit())).await;
        committed.map_err(cannot_keep_data(&self.store.folder))
    }

    /// Takes a hold for a further process. Returns `None` if the data has moved to another install
    /// since.
    pub async fn hold_again(&self, job: &Job<'_>) -> Result<Option<Arc<Hold>>, Diagnostic> {
        if !self.store.folder.exists() {
            return Ok(None);
        }
        let lock = job.lock(&self.store.folder).await?;
        let holder = self.holder.clone();
        let store = self.store.clone();
        let install = self.install();
        let held =
            unblock(move || holder.hold_again(StoreLock::new(&store, lock)?, &install)).await;
        held.map_err(cannot_keep_data(&self.store.folder))
    }

    /// Tells the other hosts that this install is held back, and returns whether they would now let
    /// the data move.
    pub async fn may_move(&self) -> bool {
        let holder = self.holder.clone();
        let store = self.store.clone();
        let install = self.install();
        unblock(move || may_move(&store, &holder, &install)).await
    }

    pub fn install(&self) -> Install {
        Install { root: self.root.clone() }
    }
}

/// Returns the newest install of these packages that can be started from, and makes one if there is
/// none.
async fn find_or_make(
    job: &Job<'_>,
    store: &Store,
    packages: &dyn PackageSet,
) -> Result<Install, Diagnostic> {
    if let Some(Found::Whole(install)) = find(job, store, packages).await? {
        return Ok(install);
    }
    // Another host may be making the same install, so the search is repeated under the lock.
    let _lock = job.lock(&store.installs()).await?;
    match find(job, store, packages).await? {
        Some(Found::Whole(install)) => Ok(install),
        Some(Found::Damaged { install: live, is_whole }) => {
            if !is_whole {
                job.note("some of its installed files are gone");
            }
            make_and_publish(job, store, packages).await.or_else(|_| {
                job.note("could not install it again; trying it as it is");
                Ok(live)
            })
        }
        None => make_and_publish(job, store, packages).await,
    }
}

enum Found {
    Whole(Install),
    /// The live install, which is outdated or has lost some of the installer's files.
    Damaged {
        install: Install,
        is_whole: bool,
    },
}

async fn find(
    job: &Job<'_>,
    store: &Store,
    packages: &dyn PackageSet,
) -> Result<Option<Found>, Diagnostic> {
    let prefix = Install::prefix_for(&packages.fingerprint());
    let folder = store.installs();
    let mut installs = unblock(move || {
        let mut installs = Install::all_in(&folder);
        installs.retain(|install| install.prefix() == prefix && install.is_in_place());
        installs
    })
    .await;
    installs.retain(|install| packages.is_intact(&install.root));
    let mut damaged = None;
    for install in installs.into_iter().rev() {
        let own_store = store.clone();
        let own_install = install.clone();
        let look = move || {
            let is_live = own_store.is_live_or_next(&own_install)?;
            let is_whole = if is_live {
                own_install.changes()?.is_complete
            } else {
                own_store.is_spare(&own_install)
            };
            io::Result::Ok((is_live, is_whole))
        };
        let (is_live, is_whole) = unblock(look).await.map_err(cannot_keep_data(&store.folder))?;
        if is_whole && !packages.is_outdated(job, &install.root).await {
            return Ok(Some(Found::Whole(install)));
        }
        if is_live {
            damaged = Some(Found::Damaged { install, is_whole });
        }
    }
    Ok(damaged)
}

pub async fn make_and_publish(
    job: &Job<'_>,
    store: &Store,
    packages: &dyn PackageSet,
) -> Result<Install, Diagnostic> {
    let draft = make(job, store, packages).await?;
    let failure = cannot("finish", &draft.install.root);
    unblock(move || draft.publish()).await.map_err(failure)
}

async fn make(
    job: &Job<'_>,
    store: &Store,
    packages: &dyn PackageSet,
) -> Result<DraftInstall, Diagnostic> {
    let prefix = Install::prefix_for(&packages.fingerprint());
    let own_store = store.clone();
    let begin = move || {
        let folder = own_store.installs();
        for rubbish in Install::rubbish_in(&folder) {
            rubbish.delete();
        }
        let draft = DraftInstall::new(&folder, &prefix)?;
        Ok((draft, own_store.last_install().map(|install| install.root)))
    };
    let (draft, replaces) = unblock(begin).await.map_err(cannot("write in", &store.installs()))?;
    let installing = Job { replaces, ..job.working_in(&draft.install.root) };
    let mut filled = packages.install_all(&installing).await;
    if filled.is_ok() {
        filled = packages.finish(&installing).await;
    }
    let dirs = job.dirs.clone();
    unblock(move || {
        let root = &draft.install.root;
        let recorded =
            filled.and_then(|()| Inventory::record(root).map_err(cannot("finish", root)));
        if recorded.is_err() {
            draft.install.delete();
        }
        crate::install::prune::remove_abandoned(&dirs, &draft.install);
        recorded.map(|()| draft)
    })
    .await
}
