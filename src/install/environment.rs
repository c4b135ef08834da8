//! Installed packages in the cache: `environments/TOOLKIT/FINGERPRINT-RANDOM/`.
//!
//! One is made at its final path, because scripts in it name that path, and counts only once it
//! holds the marker. Whoever runs from it holds a shared lock on that marker. None is removed
//! before the user's data in it is in the [`DataStore`].

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use super::data::{DataStore, Findings};
use super::installer::Installer;
use super::inventory::Inventory;
use super::job::{Job, in_background};
use super::lock::Lock;
use super::paths::{cannot, children, file_name, modified};
use crate::Diagnostic;
use crate::harness::Options;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::{create_private_dir, digest, write_atomically};

const MARKER: &str = "kitbag-ready-v1";
/// Tells the last process that runs from an environment to remove it.
const REPLACED: &str = "kitbag-replaced";
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A toolkit that has not started for this long has probably been removed.
const ABANDONED: Duration = Duration::from_secs(60 * DAY.as_secs());

/// What goes into an environment, and how.
#[async_trait]
pub(super) trait PackageSet: Send + Sync {
    /// Differs whenever the result would.
    fn fingerprint(&self) -> String;
    /// False once something that it relies on, such as its interpreter, is gone.
    fn is_intact(&self, root: &Path) -> bool;
    /// Installs into the job's `workdir`.
    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic>;
}

pub(super) struct Environment {
    pub root: PathBuf,
    marker: File,
    has_data: AtomicBool,
    all: Environments,
}

/// All the environments of one toolkit.
#[derive(Clone)]
pub(super) struct Environments {
    folder: PathBuf,
    data: DataStore,
    dirs: Arc<Dirs>,
}

impl Environment {
    /// Finds or makes the environment, and gives it the toolkit's data.
    pub async fn obtain(job: &Job<'_>, packages: &dyn PackageSet) -> Result<Self, Diagnostic> {
        let all = Environments::of(job.dirs, &job.spec.key);
        let environment = match all.find(job, packages) {
            Some(ready) => ready,
            None => {
                create_private_dir(&all.folder).map_err(cannot("create", &all.folder))?;
                let _lock = Lock::wait(job, &all.folder).await?;
                match all.find(job, packages) {
                    Some(ready) => ready,
                    None => all.make(job, packages).await?,
                }
            }
        };
        if environment.receive_data(job).await?.damaged.contains(&environment.root) {
            job.note("some of its installed files are gone");
            let _lock = Lock::wait(job, &all.folder).await?;
            match all.make(job, packages).await {
                Ok(whole) => return whole.receive_data(job).await.map(|_| whole),
                Err(_) => job.note("could not install it again; trying it as it is"),
            }
        }
        Ok(environment)
    }

    async fn receive_data(&self, job: &Job<'_>) -> Result<Findings, Diagnostic> {
        let (all, failure) =
            (self.all.clone(), cannot("keep the server's data in", &self.all.data.folder));
        let found = match unblock(move || all.share_data()).await.map_err(failure) {
            // The only environment already has whatever its server wrote.
            Err(failure) if self.all.finished().len() == 1 => {
                job.note(&failure.to_string());
                Findings::default()
            }
            found => found?,
        };
        self.has_data.store(found.has_data, Relaxed);
        Ok(found)
    }

    /// For a package with no fixed version: once a day, installs it afresh for the next start.
    pub fn refresh_when_old(&self, job: &Job<'_>, packages: impl PackageSet + 'static) {
        let is_recent =
            |other: &PathBuf| same_packages(other, &self.root) && age(&other.join(MARKER)) < DAY;
        if self.all.finished().iter().any(is_recent) {
            return;
        }
        let minimum_age = job.minimum_age.or(Some(Options::USUAL_RELEASE_AGE));
        let installer = Installer::new(job.dirs, job.watchdog).with_minimum_age(minimum_age);
        let (spec, log) = (job.spec.clone(), job.log.clone());
        let (all, marker) = (self.all.clone(), self.root.join(MARKER));
        tokio::spawn(async move {
            let Ok(job) = installer.job(&spec).map(|job| Job { log, ..job }) else { return };
            let Ok(Some(_lock)) = Lock::now(&all.folder) else { return };
            if all.make(&job, &packages).await.is_err() {
                job.note("could not look for a newer version; keeping the installed one");
                let _ = touch(&marker);
            }
        });
    }

    /// Its server has started, so the other environments may go as soon as nothing runs from them.
    pub fn confirm(&self) {
        let (root, all) = (self.root.clone(), self.all.clone());
        in_background(move || {
            let _ = touch(&root);
            let is_refresh = |other: &Path| {
                same_packages(other, &root) && finished_at(other) > finished_at(&root)
            };
            for other in all.finished() {
                if other != root && !is_refresh(&other) {
                    let _ = File::create(other.join(REPLACED));
                    all.remove(&other);
                }
            }
            let _ = fs::remove_file(root.join(REPLACED));
            if let Ok(Some(_lock)) = Lock::now(&all.folder) {
                all.remove_unfinished();
            }
        });
    }

    /// It is not wanted after all, and goes once nothing runs from it.
    pub fn discard(&self) {
        let _ = File::create(self.root.join(REPLACED));
    }

    /// Stores what its server has written, and hands that to the toolkit's other environments.
    pub fn share_data(&self) {
        let failure = cannot("keep a server's data in", &self.all.data.folder);
        match self.all.share_data() {
            Ok(found) => self.has_data.store(found.has_data, Relaxed),
            Err(error) => tracing::warn!("{}", failure(error)),
        }
    }

    /// Whether its server had data here at the last start or exit.
    pub fn has_data(&self) -> bool {
        self.has_data.load(Relaxed)
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        let _ = self.marker.unlock();
        if self.root.join(REPLACED).exists() {
            let (root, all) = (self.root.clone(), self.all.clone());
            in_background(move || all.remove(&root));
        }
    }
}

impl Environments {
    pub fn of(dirs: &Arc<Dirs>, key: &str) -> Self {
        let folder = dirs.cache.join("environments").join(key);
        Self { folder, data: DataStore::of(dirs, key), dirs: dirs.clone() }
    }

    fn roots(&self) -> impl Iterator<Item = PathBuf> {
        children(&self.folder).filter(|it| it.is_dir())
    }

    /// The finished environments, oldest first. One with no marker may be in the making.
    fn finished(&self) -> Vec<PathBuf> {
        let mut roots: Vec<_> = self.roots().filter(|it| finished_at(it).is_some()).collect();
        roots.sort_by_cached_key(|root| finished_at(root));
        roots
    }

    /// Holds each one open meanwhile: a removal under way would look like deleted data.
    fn share_data(&self) -> io::Result<Findings> {
        let open: Vec<_> = self.finished().into_iter().flat_map(|root| self.open(root)).collect();
        self.data.synchronize(&open.iter().map(|it| it.root.clone()).collect::<Vec<_>>())
    }

    /// Opens the newest environment with these packages. A host that starts beside another takes
    /// that one's if the server keeps data there, since two installs would each write their own.
    fn find(&self, job: &Job<'_>, packages: &dyn PackageSet) -> Option<Environment> {
        let (mut roots, prefix) = (self.finished(), prefix(packages));
        roots.retain(|root| file_name(root).starts_with(&prefix) && packages.is_intact(root));
        let may_join = roots.len() > 1 && job.is_first;
        let shared = roots.iter().rfind(|root| may_join && is_in_use(root) && holds_data(root));
        self.open(shared.or(roots.last())?.clone()).ok()
    }

    fn open(&self, root: PathBuf) -> io::Result<Environment> {
        let marker = File::open(root.join(MARKER))?;
        if let Err(fs::TryLockError::WouldBlock) = marker.try_lock_shared() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // Another host may have removed it between the opening and the locking.
        fs::metadata(root.join(MARKER))?;
        Ok(Environment { root, marker, has_data: false.into(), all: self.clone() })
    }

    async fn make(
        &self,
        job: &Job<'_>,
        packages: &dyn PackageSet,
    ) -> Result<Environment, Diagnostic> {
        let root = tempfile::Builder::new().prefix(&prefix(packages)).tempdir_in(&self.folder);
        let root = root.map_err(cannot("write in", &self.folder))?.keep();
        File::create(unfinished_flag(&root)).map_err(cannot("write in", &self.folder))?;
        let filled = packages.install_all(&job.working_in(&root)).await;
        let all = self.clone();
        unblock(move || {
            let marked = filled.and_then(|()| {
                Inventory::record(&root)
                    .and_then(|()| write_atomically(&root.join(MARKER), b""))
                    .and_then(|()| fs::remove_file(unfinished_flag(&root)))
                    .and_then(|()| all.open(root.clone()))
                    .map_err(cannot("finish", &root))
            });
            all.remove_unfinished();
            all.remove_abandoned();
            marked
        })
        .await
    }

    /// Removes half-made environments. The caller holds the lock that making one takes.
    fn remove_unfinished(&self) {
        self.roots().filter(|it| finished_at(it).is_none()).for_each(|it| self.remove(&it));
    }

    /// Sweeps every other toolkit's environments.
    fn remove_abandoned(&self) {
        for folder in children(&self.folder.with_file_name("")) {
            if let Ok(Some(_lock)) = Lock::now(&folder) {
                let other = Self::of(&self.dirs, file_name(&folder));
                other.roots().filter(|it| age(it) > ABANDONED).for_each(|it| other.remove(&it));
            }
        }
    }

    /// Those that nothing runs from. Of a toolkit that `is_wanted`, only the replaced and the
    /// unfinished ones. It needs the lock on the folder.
    pub fn unneeded(&self, is_wanted: bool) -> Vec<PathBuf> {
        let is_over = |root: &Path| finished_at(root).is_none() || root.join(REPLACED).exists();
        self.roots().filter(|it| (!is_wanted || is_over(it)) && !is_in_use(it)).collect()
    }

    /// Removes an environment, unless it is in use or its data cannot be stored.
    pub fn remove(&self, root: &Path) {
        if unfinished_flag(root).exists() {
            let _ = fs::remove_dir_all(root).and_then(|()| fs::remove_file(unfinished_flag(root)));
            return;
        }
        let marker = File::open(root.join(MARKER)).ok();
        if marker.as_ref().is_some_and(|marker| marker.try_lock().is_err()) {
            return;
        }
        let may_have_served = marker.is_some() || Inventory::file(root).exists();
        if may_have_served && self.data.synchronize(&[root.to_owned()]).is_err() {
            return;
        }
        if marker.is_none() || fs::remove_file(root.join(MARKER)).is_ok() {
            // What an interrupted removal leaves must not pass for data that a server deleted.
            let _ = fs::remove_file(Inventory::file(root));
            let _ = fs::remove_dir_all(root);
        }
    }
}

/// The folder of a toolkit's newest environment.
pub(super) fn newest_root(dirs: &Dirs, key: &str) -> Option<PathBuf> {
    Environments::of(&Arc::new(dirs.clone()), key).finished().pop()
}

fn is_in_use(root: &Path) -> bool {
    matches!(Lock::now(&root.join(MARKER)), Ok(None))
}

fn holds_data(root: &Path) -> bool {
    Inventory::read(root).and_then(|it| it.changes(root)).is_ok_and(|it| !it.data.is_empty())
}

fn prefix(packages: &dyn PackageSet) -> String {
    format!("{}-", &digest([packages.fingerprint()])[..16])
}

fn same_packages(one: &Path, other: &Path) -> bool {
    file_name(one).split('-').next() == file_name(other).split('-').next()
}

/// Stands beside an environment while it is made. An install script could forge the marker in it.
fn unfinished_flag(root: &Path) -> PathBuf {
    root.with_extension("unfinished")
}

fn finished_at(root: &Path) -> Option<SystemTime> {
    modified(&root.join(MARKER)).filter(|_| !unfinished_flag(root).exists())
}

fn age(path: &Path) -> Duration {
    modified(path).and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::now())
}
