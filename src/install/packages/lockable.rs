//! What npm's and Python's packages have in common: they resolve to a [`Tree`], and install from it.

use std::cmp::Ordering;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::Value;

use super::environment::PackageSet;
use crate::Diagnostic;
use crate::harness::{Ecosystem, Tree};
use crate::install::job::Job;
use crate::install::paths::cannot;
use crate::install::python::{OLDEST_UV, is_uv_too_old};
use crate::util::blocking::unblock;
use crate::util::files::digest;
use crate::util::temporary::TemporaryFolder;

/// The file that marks an install as made from a lock. Such an install says nothing of what an
/// unlocked toolkit ran.
pub const FROM_LOCK: &str = ".kitbag-locked";

/// The packages that a toolkit asks of one ecosystem. They are resolved and installed in the job's
/// `workdir`.
#[async_trait]
pub trait Lockable: Send + Sync {
    fn ecosystem(&self) -> Ecosystem;
    /// Returns the requirements, in words that are the same on every machine.
    fn requested(&self) -> Vec<String>;
    /// Returns the package that an `npx` or `uvx` entry runs, if it comes from an index.
    fn main_package(&self) -> Option<MainPackage>;
    /// Returns requests for [`Self::release`] whose dates tell when the toolkit was written.
    fn dated_requests(&self) -> Vec<String>;
    /// Returns the versions in the toolkit's present install, unless that was made from a lock.
    /// `environment` is the install in its store that it last ran from.
    async fn installed(&self, environment: Option<PathBuf>) -> Option<Tree>;
    /// Makes a folder to resolve in.
    async fn scratch<'a>(&self, job: &Job<'a>) -> Result<ScratchJob<'a>, Diagnostic> {
        ScratchJob::temporary(job)
    }
    /// Returns the newest version that fits `request`, and its date if the index gives one.
    async fn release(&self, job: &Job<'_>, request: &str) -> Result<Dated, Diagnostic>;
    async fn resolve(&self, job: &Job<'_>, rules: ResolveRules<'_>)
    -> Result<Resolved, Diagnostic>;
    /// Returns the waiting period in the installer's own settings, which counts if it is longer
    /// than kitbag's.
    fn users_minimum_age(&self, _job: &Job<'_>) -> Option<Duration> {
        None
    }
    /// Asks the index which releases of `tree` have been yanked, and returns each as
    /// `NAME==VERSION`. It is `None` where that cannot be told.
    async fn yanked(
        &self,
        _job: &Job<'_>,
        _tree: &Tree,
    ) -> Result<Option<Vec<String>>, Diagnostic> {
        Ok(None)
    }
    /// Installs exactly `tree`, or as much of a stale one as still fits.
    async fn install(&self, job: &Job<'_>, tree: &Tree) -> Result<(), Diagnostic>;
}

/// A version, and the date of its release if that is known.
pub type Dated = (String, Option<SystemTime>);

#[derive(Clone, Copy, Default)]
pub struct ResolveRules<'a> {
    /// Versions to keep wherever they fit.
    pub preferred: Option<&'a Tree>,
    /// The tree that runs now. Its releases are never too young, and keep their hashes.
    pub current: Option<&'a Tree>,
    /// The age that a release should have. A younger one is taken only if no older one fits.
    pub minimum_age: Option<Duration>,
    /// The date after which no release is taken at all.
    pub as_of: Option<SystemTime>,
    /// True if the index is to be asked even for what the installer has cached.
    pub refresh: bool,
    /// True if the tree is only installed here, and so need not hold on other systems and Pythons.
    pub is_for_this_machine: bool,
}

/// Returns the time after which a release is too young.
pub fn cutoff(minimum_age: Option<Duration>) -> Option<SystemTime> {
    let age = minimum_age.filter(|age| !age.is_zero())?;
    Some(SystemTime::now().checked_sub(age)?.max(SystemTime::UNIX_EPOCH))
}

pub struct Resolved {
    pub tree: Tree,
    /// The tree that would have been chosen with no minimum age, if one applied.
    pub newest: Option<Tree>,
    pub lacks_dates: bool,
}

/// The package of an `npx` or `uvx` entry.
pub struct MainPackage {
    pub name: String,
    /// The word in the entry's arguments that names the package.
    pub written: String,
    /// That word up to its version: the name, and any extras.
    pub head: String,
    /// The text between `head` and an exact version.
    pub separator: &'static str,
    pub pin: Option<String>,
}

/// One package from an index.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    /// Its key in the tree.
    pub key: &'a str,
    pub name: &'a str,
    pub version: &'a str,
}

impl Release<'_> {
    pub fn is(&self, other: &Release<'_>) -> bool {
        (self.name, self.version) == (other.name, other.version)
    }
}

/// Returns the packages of a tree that come from an index, and not from git, an address or a path.
pub fn releases(ecosystem: Ecosystem, tree: &Tree) -> Vec<Release<'_>> {
    fn release<'a>(ecosystem: Ecosystem, key: &'a str, entry: &'a Value) -> Option<Release<'a>> {
        let (name, version) = match ecosystem {
            Ecosystem::Python => key.split(' ').next()?.split_once("==")?,
            Ecosystem::Npm if entry["resolved"].is_null() => {
                let (_, folder) = key.rsplit_once("node_modules/")?;
                (entry["name"].as_str().unwrap_or(folder), entry["version"].as_str()?)
            }
            Ecosystem::Npm | Ecosystem::Git => return None,
        };
        Some(Release { key, name, version })
    }
    tree.packages.iter().filter_map(|(key, entry)| release(ecosystem, key, entry)).collect()
}

pub fn compare_versions(ecosystem: Ecosystem, version: &str, other: &str) -> Ordering {
    match ecosystem {
        Ecosystem::Npm => {
            semver::Version::parse(version).ok().cmp(&semver::Version::parse(other).ok())
        }
        Ecosystem::Python | Ecosystem::Git => {
            version.parse::<pep440_rs::Version>().ok().cmp(&other.parse().ok())
        }
    }
}

pub fn is_newer(ecosystem: Ecosystem, version: &str, other: &str) -> bool {
    compare_versions(ecosystem, version, other).is_gt()
}

/// A job with a `workdir` that is deleted afterwards. [`Self::remove`] does that off the serving
/// thread. If this is dropped instead, as when an install is cancelled, the folder is deleted in
/// place, because the process may be about to exit.
pub struct ScratchJob<'a> {
    pub job: Job<'a>,
    folder: ScratchFolder,
}

struct ScratchFolder {
    path: PathBuf,
    /// Whatever keeps other processes from sweeping the folder up while it is in use.
    _guard: Box<dyn Send + Sync>,
}

impl<'a> ScratchJob<'a> {
    pub fn new(job: &Job<'a>, path: PathBuf, guard: impl Send + Sync + 'static) -> Self {
        Self { job: job.working_in(&path), folder: ScratchFolder { path, _guard: Box::new(guard) } }
    }

    pub fn temporary(job: &Job<'a>) -> Result<Self, Diagnostic> {
        let folder = TemporaryFolder::new().map_err(cannot("write in", &std::env::temp_dir()))?;
        Ok(Self::new(job, folder.path().to_owned(), folder))
    }

    pub async fn remove(self) {
        let folder = self.folder;
        unblock(move || drop(folder)).await;
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Does what [`resolve`] does in a scratch folder of its own.
pub async fn resolve_in(
    scratch: ScratchJob<'_>,
    lockable: &dyn Lockable,
    rules: ResolveRules<'_>,
) -> Result<(Tree, Vec<String>), Diagnostic> {
    let resolved = resolve(lockable, &scratch.job, rules).await;
    scratch.remove().await;
    resolved
}

/// Resolves a tree, and returns it with the notes that the user should see.
pub async fn resolve(
    lockable: &dyn Lockable,
    job: &Job<'_>,
    rules: ResolveRules<'_>,
) -> Result<(Tree, Vec<String>), Diagnostic> {
    let ecosystem = lockable.ecosystem();
    let Resolved { mut tree, newest, lacks_dates } = lockable.resolve(job, rules).await?;
    tree.requested = lockable.requested();
    tree.as_of = rules.as_of.map(|time| humantime::format_rfc3339_seconds(time).to_string());
    if let Some(current) = rules.current {
        keep_hashes(ecosystem, current, &mut tree);
    }

    let chosen = releases(ecosystem, &tree);
    let is_passed_over = |release: &Release| {
        let mut namesakes = chosen.iter().filter(|it| it.name == release.name).peekable();
        namesakes.peek().is_some() && namesakes.all(|it| it.version != release.version)
    };
    let passed_over = newest.iter().flat_map(|it| releases(ecosystem, it)).filter(is_passed_over);
    let passed_over: Vec<_> = passed_over.map(|it| format!("{} {}", it.name, it.version)).collect();
    let mut notes = Vec::new();
    if !passed_over.is_empty() {
        let users_age = lockable.users_minimum_age(job);
        notes.push(too_young(&passed_over.join(", "), rules.minimum_age, users_age));
    }
    let lacks_hashes = chosen
        .iter()
        .map(|it| &tree.packages[it.key])
        .any(|entry| entry[hash_key(ecosystem)].is_null() && entry["inBundle"].is_null());
    let lacking = match (lacks_dates, lacks_hashes) {
        (true, true) => "no release dates or hashes, so neither age nor content is checked",
        (true, false) => "no release dates, so the age of releases is not checked",
        (false, true) => "no hashes, so the content of files is not checked",
        (false, false) => return Ok((tree, notes)),
    };
    notes.push(format!("the package index gives {lacking}"));
    Ok((tree, notes))
}

/// Says that `releases` were passed over, for kitbag's `age` or for that in the user's `.npmrc`.
pub fn too_young(releases: &str, age: Option<Duration>, users_age: Option<Duration>) -> String {
    let setting =
        if users_age > age { "npm's min-release-age" } else { "kitbag.minimumReleaseAge" };
    let age = humantime::format_duration(age.max(users_age).unwrap_or_default());
    // humantime writes `3days`, as a setting is spelt.
    let spaced = |part: &str| {
        let unit = part.trim_start_matches(|c: char| c.is_ascii_digit());
        format!("{} {unit}", &part[..part.len() - unit.len()])
    };
    let age = age.to_string().split(' ').map(spaced).collect::<Vec<_>>().join(" ");
    format!("passed over {releases}: younger than {age} ({setting})")
}

/// Gives each release that stays its old hashes, or resolving again would accept a swapped file.
/// New hashes are taken only beside all the old ones, as for wheels for a new Python.
fn keep_hashes(ecosystem: Ecosystem, old: &Tree, new: &mut Tree) {
    let key = hash_key(ecosystem);
    let known = releases(ecosystem, old);
    let old_hashes = |release: Release| {
        let hashes = &old.packages[known.iter().find(|it| it.is(&release))?.key][key];
        let now = new.packages[release.key][key].as_array();
        let is_extended = hashes
            .as_array()
            .zip(now)
            .is_some_and(|(before, now)| before.iter().all(|hash| now.contains(hash)));
        if hashes.is_null() || is_extended {
            return None;
        }
        Some((release.key.to_owned(), hashes.clone()))
    };
    let kept: Vec<_> = releases(ecosystem, new).into_iter().filter_map(old_hashes).collect();
    for (package, hashes) in kept {
        new.packages.entry(package).or_default()[key] = hashes;
    }
}

fn hash_key(ecosystem: Ecosystem) -> &'static str {
    match ecosystem {
        Ecosystem::Npm => "integrity",
        Ecosystem::Python => "hashes",
        Ecosystem::Git => "commit",
    }
}

pub fn wrong_hash(job: &Job<'_>, package: &str, failure: Diagnostic) -> Diagnostic {
    failure.within(format!("the file of {package} does not have the hash in kitbag.lock")).hint(format!(
        "if the lock was edited, restore it from git; otherwise the index now serves another file, \
         and only if you trust that, delete the tables of `{}` from kitbag.lock and run `kitbag lock`",
        job.spec.name
    ))
}

pub fn locked<'a>(lockable: &dyn Lockable, job: &Job<'a>) -> Option<&'a Tree> {
    job.launch.locked.get(&lockable.ecosystem())
}

/// Adds a locked tree to `fingerprint`. Without a tree it is unchanged, so that unlocked installs
/// stay valid.
pub fn fingerprint_with(fingerprint: String, tree: Option<&Tree>) -> String {
    match tree {
        Some(tree) => digest([fingerprint, tree.digest()]),
        None => fingerprint,
    }
}

/// Installs the locked tree, or else one with no young releases. Returns false, and installs
/// nothing, if there is no lock and no waiting period can be applied.
pub async fn install_tree(lockable: &dyn Lockable, job: &Job<'_>) -> Result<bool, Diagnostic> {
    let rules = ResolveRules { minimum_age: job.minimum_age, ..ResolveRules::default() };
    let (tree, notes) = match locked(lockable, job) {
        Some(tree) if tree.requested == lockable.requested() => (tree.clone(), Vec::new()),
        Some(stale) => {
            job.report_step("its lock is stale; keeping the versions that still fit");
            let rules = ResolveRules { preferred: Some(stale), current: Some(stale), ..rules };
            resolve(lockable, job, rules).await.unwrap_or_else(|_| (stale.clone(), Vec::new()))
        }
        None if cutoff(rules.minimum_age.max(lockable.users_minimum_age(job))).is_none() => {
            return Ok(false);
        }
        None if lockable.ecosystem() == Ecosystem::Python && job.find("uv").is_err() => {
            job.note("kitbag.minimumReleaseAge needs uv; pip takes the newest releases");
            return Ok(false);
        }
        None => {
            job.report_step("choosing versions");
            let installed = lockable.installed(job.replaces.clone()).await;
            let current = installed.as_ref();
            // The daily refresh, which has no host, must not go by cached answers.
            let refresh = job.replaces.is_some() && job.host.is_none();
            let rules = ResolveRules { current, refresh, is_for_this_machine: true, ..rules };
            // Only Python needs a scratch folder. A Node folder's job is in its copy already, where
            // its local dependencies are found.
            let is_python = lockable.ecosystem() == Ecosystem::Python;
            let resolved = if is_python {
                resolve_in(ScratchJob::temporary(job)?, lockable, rules).await
            } else {
                resolve(lockable, job, rules).await
            };
            match resolved {
                Err(_) if is_python && is_uv_too_old(job).await => {
                    job.note(&format!(
                        "kitbag.minimumReleaseAge needs uv {OLDEST_UV} or later; taking the newest releases"
                    ));
                    return Ok(false);
                }
                resolved => resolved?,
            }
        }
    };
    for note in &notes {
        job.note(note);
    }
    lockable.install(job, &tree).await.map(|()| true)
}

/// An environment's packages, which [`install_tree`] installs where a lock or a waiting period
/// applies.
pub struct Versioned {
    plain: Box<dyn PackageSet>,
    lockable: Option<Box<dyn Lockable>>,
    fingerprint: String,
    pub is_locked: bool,
}

impl Versioned {
    pub fn new(
        job: &Job<'_>,
        plain: Box<dyn PackageSet>,
        lockable: Option<impl Lockable + 'static>,
    ) -> Self {
        let tree = lockable.as_ref().and_then(|lockable| locked(lockable, job));
        let fingerprint = job.fingerprint(fingerprint_with(plain.fingerprint(), tree));
        let lockable = lockable.map(|it| Box::new(it) as Box<dyn Lockable>);
        Self { plain, lockable, fingerprint, is_locked: tree.is_some() }
    }
}

#[async_trait]
impl PackageSet for Versioned {
    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn is_intact(&self, root: &Path) -> bool {
        self.plain.is_intact(root)
    }

    async fn is_outdated(&self, job: &Job<'_>, root: &Path) -> bool {
        self.plain.is_outdated(job, root).await
    }

    async fn finish(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        self.plain.finish(job).await
    }

    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        if self.is_locked {
            fs::write(job.workdir.join(FROM_LOCK), "").map_err(cannot("write in", &job.workdir))?;
        }
        match &self.lockable {
            Some(lockable) if install_tree(&**lockable, job).await? => Ok(()),
            _ => self.plain.install_all(job).await,
        }
    }
}
