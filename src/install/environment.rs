//! Installed packages in the cache: `environments/TOOLKIT/FINGERPRINT-RANDOM/`.
//!
//! One is made at its final path, because scripts in it name that path, and counts only once it
//! holds the marker. Whoever runs from it holds a shared lock on that marker.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::job::{Job, blocking, cannot, in_background};
use super::lock::Lock;
use crate::Diagnostic;
use crate::files::{create_private_dir, digest, write_atomically};

const MARKER: &str = "kitbag-ready-v1";
/// Tells the last process that runs from an environment to remove it.
const REPLACED: &str = "kitbag-replaced";
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A toolkit that has not started for this long has probably been removed.
const ABANDONED: Duration = Duration::from_secs(60 * DAY.as_secs());

/// What goes into an environment, and how.
pub(super) trait Recipe: Send + Sync {
    /// Differs whenever the result would.
    fn fingerprint(&self) -> String;
    /// False once something that it relies on, such as its interpreter, is gone.
    fn is_intact(&self, root: &Path) -> bool;
    fn fill(
        &self,
        job: &Job<'_>,
        root: &Path,
    ) -> impl Future<Output = Result<(), Diagnostic>> + Send;
}

pub(super) struct Environment {
    pub root: PathBuf,
    marker: File,
}

impl Environment {
    pub async fn obtain(job: &Job<'_>, recipe: &impl Recipe) -> Result<Self, Diagnostic> {
        let shelf = shelf(job);
        if let Some(ready) = Self::newest(&shelf, recipe) {
            return Ok(ready);
        }
        create_private_dir(&shelf).map_err(cannot("create", &shelf))?;
        let _lock = Lock::wait(job, &shelf).await?;
        match Self::newest(&shelf, recipe) {
            Some(ready) => Ok(ready),
            None => Self::make(job, &shelf, recipe).await,
        }
    }

    /// For a package with no fixed version: once a day, installs it afresh for the next start.
    pub fn refresh_when_old(&self, job: &Job<'_>, recipe: impl Recipe + 'static) {
        if age(&self.root.join(MARKER)) < DAY {
            return;
        }
        let (installer, spec, launch) =
            (job.installer.clone(), job.spec.clone(), job.launch.clone());
        let (log, env, marker) = (job.log.clone(), job.env.clone(), self.root.join(MARKER));
        tokio::spawn(async move {
            let (installer, spec, launch, log) = (&installer, &spec, &launch, &log);
            let job = Job { installer, spec, launch, source: "", log, on_install: &|_| (), env };
            let shelf = shelf(&job);
            let Ok(Some(_lock)) = Lock::now(&shelf) else { return };
            if Self::make(&job, &shelf, &recipe).await.is_err() {
                job.note("could not look for a newer version; keeping the installed one");
                let _ = touch(&marker);
            }
        });
    }

    /// It has served, so the others may go as soon as nothing runs from them.
    pub fn confirm(&self) {
        let root = self.root.clone();
        in_background(move || {
            let _ = touch(&root);
            let is_refresh = |other: &Path| same_recipe(other, &root) && made(other) > made(&root);
            // One with no marker may be in the making.
            for other in children(&root.with_file_name("")) {
                if other != root && made(&other).is_some() && !is_refresh(&other) {
                    let _ = File::create(other.join(REPLACED));
                    remove(&other);
                }
            }
            let _ = fs::remove_file(root.join(REPLACED));
        });
    }

    fn newest(shelf: &Path, recipe: &impl Recipe) -> Option<Self> {
        let prefix = prefix(recipe);
        let fits = |root: &PathBuf| name(root).starts_with(&prefix) && recipe.is_intact(root);
        Self::open(children(shelf).filter(fits).max_by_key(|root| made(root))?).ok()
    }

    fn open(root: PathBuf) -> io::Result<Self> {
        let marker = File::open(root.join(MARKER))?;
        if let Err(fs::TryLockError::WouldBlock) = marker.try_lock_shared() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        // A collector may have taken it between the opening and the locking.
        fs::metadata(root.join(MARKER))?;
        Ok(Self { root, marker })
    }

    async fn make(job: &Job<'_>, shelf: &Path, recipe: &impl Recipe) -> Result<Self, Diagnostic> {
        let root = tempfile::Builder::new().prefix(&prefix(recipe)).tempdir_in(shelf);
        let root = root.map_err(cannot("write in", shelf))?.keep();
        let filled = recipe.fill(job, &root).await;
        let shelf = shelf.to_owned();
        blocking(move || {
            let marked = filled.and_then(|()| {
                write_atomically(&root.join(MARKER), b"")
                    .and_then(|()| Self::open(root.clone()))
                    .map_err(cannot("finish", &root))
            });
            children(&shelf).filter(|root| made(root).is_none()).for_each(|root| remove(&root));
            collect_abandoned(&shelf);
            marked
        })
        .await
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        let _ = self.marker.unlock();
        if self.root.join(REPLACED).exists() {
            let root = self.root.clone();
            in_background(move || remove(&root));
        }
    }
}

fn shelf(job: &Job<'_>) -> PathBuf {
    job.installer.places.cache.join("environments").join(&job.spec.key)
}

fn prefix(recipe: &impl Recipe) -> String {
    format!("{}-", &digest([recipe.fingerprint()])[..16])
}

fn same_recipe(one: &Path, other: &Path) -> bool {
    name(one).split('-').next() == name(other).split('-').next()
}

fn collect_abandoned(own_shelf: &Path) {
    for shelf in children(&own_shelf.with_file_name("")) {
        if let Ok(Some(_lock)) = Lock::now(&shelf) {
            children(&shelf).filter(|root| age(root) > ABANDONED).for_each(|root| remove(&root));
        }
    }
}

/// Does nothing to one that is in use.
fn remove(root: &Path) {
    if let Ok(marker) = File::open(root.join(MARKER))
        && (marker.try_lock().is_err() || fs::remove_file(root.join(MARKER)).is_err())
    {
        return;
    }
    let _ = fs::remove_dir_all(root);
}

pub(super) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name(root: &Path) -> &str {
    super::programs::file_name(root)
}

fn made(root: &Path) -> Option<SystemTime> {
    modified(&root.join(MARKER))
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

fn age(path: &Path) -> Duration {
    modified(path).and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::now())
}
