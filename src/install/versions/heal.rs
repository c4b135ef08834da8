//! Heals dependency rot. A toolkit that dies at import, because its dependencies have moved on, is
//! tried with the dependencies of its own time.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::lock_state::{LockState, lock_state, lockables};
use crate::Diagnostic;
use crate::harness::{GitSource, Spec, Trees};
use crate::install::hints::contains_any;
use crate::install::installer::Installer;
use crate::install::job::Job;
use crate::install::packages::lockable::{self, ResolveRules, ScratchJob, cutoff, releases};
use crate::platform::path_syntax::canonical;
use crate::util::dirs::Dirs;
use crate::util::files::{load, store};

const FORMAT: u32 = 1;
/// The times after a release at which its dependencies are tried. The first brings in their next
/// fixes. If the break came as soon as that, the second has them as they were at the release.
const MARGINS: [Duration; 2] = [Duration::from_secs(7 * 24 * 3600), Duration::from_secs(3600)];
/// The least time between two tries at healing, since the quick retries of a failed start would all
/// find the same.
const PAUSE: Duration = Duration::from_secs(60);
/// The most requirements whose dates are looked up, since each costs a request to the index.
const MOST_DATED: usize = 20;

/// What Python and Node say when a module, or a name in one, is not what its importer expects.
const IMPORT_ERRORS: &[&str] = &[
    "ImportError",
    "ModuleNotFoundError",
    "AttributeError",
    "TypeError",
    "PydanticUserError",
    "MODULE_NOT_FOUND",
    "ERR_PACKAGE_PATH_NOT_EXPORTED",
    "ERR_REQUIRE_ESM",
    "ERR_UNSUPPORTED_DIR_IMPORT",
    "ERR_UNKNOWN_BUILTIN_MODULE",
    "does not provide an export",
    "Named export",
];

/// The trees with which an unlocked toolkit was healed. They are kept in the cache, since healing
/// again would find the same.
#[derive(Serialize, Deserialize)]
struct HealedTrees {
    version: u32,
    trees: Trees,
}

/// A search for the earlier trees that are worth a try, best first.
pub struct Healer {
    installer: Installer,
    spec: Arc<Spec>,
    /// The dates that are still to be tried, with the best last. They are found at the first use.
    dates: Option<Vec<SystemTime>>,
    tried: Vec<Trees>,
}

impl Healer {
    /// Returns `None` unless `failure` is that of an import.
    pub fn new(installer: &Installer, spec: &Arc<Spec>, failure: &Diagnostic) -> Option<Self> {
        if !died_importing(&failure.to_string()) {
            return None;
        }
        let locked = Trees::clone(&spec.trees());
        let tried = if locked.is_empty() { Vec::new() } else { vec![locked] };
        Some(Self { installer: installer.clone(), spec: spec.clone(), dates: None, tried })
    }

    /// Does the same as [`Self::new`] for a host, which heals only a toolkit with no lock, and not
    /// at each retry. `source` is the digest of the toolkit's folder.
    pub fn unless_locked(
        installer: &Installer,
        spec: &Arc<Spec>,
        source: &str,
        failure: &Diagnostic,
    ) -> Option<Self> {
        if !spec.trees().is_empty() {
            return None;
        }
        let healer = Self::new(installer, spec, failure)?;
        let state = format!("{source} {:?}", spec.launch.as_ref()?.args);
        let healed = &mut installer.memory.lock().healed;
        let last_try = healed.get(&spec.key).filter(|(before, _)| *before == state);
        if last_try.is_some_and(|(_, time)| time.elapsed() < PAUSE) {
            return None;
        }
        healed.insert(spec.key.clone(), (state, Instant::now()));
        Some(healer)
    }

    pub async fn next(&mut self) -> Option<Trees> {
        let job = self.installer.job(&self.spec).ok()?;
        let dates = match &mut self.dates {
            Some(dates) => dates,
            unknown => unknown.insert(dates_of(&job).await.unwrap_or_default()),
        };
        while let Some(date) = dates.pop() {
            if self.tried.is_empty() {
                self.tried.extend(trees_as_of(&job, None).await);
            }
            let Some(trees) = trees_as_of(&job, Some(date)).await else { continue };
            if self.tried.iter().all(|tried| versions(tried) != versions(&trees)) {
                let date = humantime::format_rfc3339_seconds(date);
                job.note(&format!("it failed at an import; trying its dependencies as of {date}"));
                self.tried.push(trees.clone());
                return Some(trees);
            }
        }
        None
    }

    /// Records the next trees for the toolkit's installs. If none are left, it deletes the record
    /// and returns false.
    pub async fn record_next(&mut self) -> bool {
        let file = record_file(&self.installer.dirs, &self.spec.key);
        let record = self.next().await.map(|trees| HealedTrees { version: FORMAT, trees });
        let is_recorded = record.is_some_and(|record| store(&file, &record).is_ok());
        if !is_recorded {
            let _ = fs::remove_file(file);
        }
        self.installer.review(&self.spec);
        is_recorded
    }
}

/// Returns the trees that healed a toolkit, for as long as it has no lock and asks for the same
/// packages.
pub(in crate::install) fn healed_trees(dirs: &Dirs, spec: &Spec) -> Option<Trees> {
    if !spec.trees().is_empty() {
        return None;
    }
    let HealedTrees { version, trees } = load(&record_file(dirs, &spec.key))?;
    let fits = lock_state(&spec.with_trees(trees.clone())) == LockState::Current;
    (version == FORMAT && fits).then_some(trees)
}

fn record_file(dirs: &Dirs, key: &str) -> PathBuf {
    dirs.cache.join("healed").join(format!("{key}.json"))
}

fn died_importing(message: &str) -> bool {
    let lines = || message.lines().map(str::trim);
    // Any other error counts if it was raised at the top level of an installed module.
    let python = lines().rfind(|line| line.starts_with("File \""));
    let node = lines().find(|line| line.starts_with("at "));
    let is_top_level = |frame: &str| contains_any(frame, &["at Object.<anonymous>", "at file://"]);
    contains_any(message, IMPORT_ERRORS)
        || python
            .is_some_and(|frame| frame.contains("site-packages") && frame.ends_with("<module>"))
        || node.is_some_and(|frame| frame.contains("node_modules") && is_top_level(frame))
        || message.contains("SyntaxError")
            && contains_any(message, &["site-packages", "node_modules"])
}

/// Guesses when the toolkit was written, with the best guess last. A folder's file times say
/// nothing after a clone, but its last commit does, and so does the newest release that it names.
async fn dates_of(job: &Job<'_>) -> Option<Vec<SystemTime>> {
    let lockables = lockables(job.spec).ok().filter(|all| !all.is_empty())?;
    let mut released = None;
    for lockable in lockables.iter().filter(|it| !it.dated_requests().is_empty()) {
        let scratch = lockable.scratch(job).await.ok()?;
        for request in lockable.dated_requests().iter().take(MOST_DATED) {
            let release = lockable.release(&scratch.job, request).await;
            released = released.max(release.ok().and_then(|(_, date)| date));
        }
        scratch.remove().await;
    }
    let committed = match &job.spec.folder {
        Some(folder) => last_commit(job, folder).await,
        None => None,
    };
    let after_release = MARGINS.iter().rev().filter_map(|margin| Some(released? + *margin));
    // A later date would let in the releases that the waiting period keeps out.
    let latest = cutoff(job.minimum_age).unwrap_or_else(SystemTime::now);
    Some(after_release.chain(committed).filter(|date| *date < latest).collect())
}

async fn last_commit(job: &Job<'_>, folder: &Path) -> Option<SystemTime> {
    canonical(folder).ok()?.ancestors().find(|above| above.join(".git").exists())?;
    let scratch = ScratchJob::temporary(job).ok()?;
    let file = scratch.job.workdir.join("time");
    let output = format!("--output={}", file.display());
    let args = ["log", "-1", "--no-show-signature", "--format=%ct", &output, "--", "."];
    // git runs unconfined, since it must read the user's repository, and runs nothing of the
    // toolkit's.
    let job = Job { sandbox: None, ..job.clone() };
    job.try_run(&job.command(&job.find("git").ok()?, &args, folder)).await.ok()?;
    let seconds = fs::read_to_string(file).ok()?.trim().parse().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

async fn trees_as_of(job: &Job<'_>, as_of: Option<SystemTime>) -> Option<Trees> {
    let mut trees = Trees::from_iter(job.spec.source.as_ref().and_then(GitSource::tree));
    for lockable in lockables(job.spec).ok()? {
        let scratch = lockable.scratch(job).await.ok()?;
        let minimum_age = if as_of.is_some() { None } else { job.minimum_age };
        let rules = ResolveRules { as_of, minimum_age, ..ResolveRules::default() };
        let (tree, _) = lockable::resolve_in(scratch, &*lockable, rules).await.ok()?;
        trees.insert(lockable.ecosystem(), tree);
    }
    Some(trees)
}

fn versions(trees: &Trees) -> Vec<(&str, &str)> {
    let all = trees.iter().flat_map(|(ecosystem, tree)| releases(*ecosystem, tree));
    all.map(|release| (release.name, release.version)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failed_import_is_taken_for_rot() {
        for (stderr, is_rot) in [
            ("ImportError: cannot import name 'A' from 'b'", true),
            ("  File \"/e/site-packages/b.py\", line 1, in <module>\nRuntimeError: no", true),
            ("Error: no\n    at Object.<anonymous> (/e/node_modules/b/index.js:1:7)", true),
            ("  File \"/e/site-packages/b.py\", line 9, in connect\nOSError: refused", false),
            ("  File \"/kit/server.py\", line 2, in <module>\nKeyError: 'TOKEN'", false),
            ("Error: refused\n    at connect (/e/node_modules/b/index.js:1:7)", false),
        ] {
            assert_eq!(died_importing(stderr), is_rot, "{stderr}");
        }
    }
}
