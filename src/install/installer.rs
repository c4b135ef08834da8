//! What all the installs of one host, or of one command, share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::data::Holder;
use super::data::owner_from_spec::owner_of;
use super::job::Job;
use super::paths::cannot;
use super::sandbox::InstallSandbox;
use super::secrets::fetch_secrets;
use crate::Diagnostic;
use crate::harness::{Limits, Options, Spec};
use crate::platform::programs::runtimes::DEFAULT_VARIABLES;
use crate::process::isolation::Isolator;
use crate::process::{Command, Exit, Log, Watchdog};
use crate::util::dirs::Dirs;
use crate::util::secrets::Secrets;
use crate::util::temporary::TemporaryFolder;

#[derive(Clone)]
pub struct Installer {
    pub(super) dirs: Arc<Dirs>,
    watchdog: Watchdog,
    pub isolator: Arc<Isolator>,
    minimum_age: Option<Duration>,
    /// A number that tells apart the hosts of a program that embeds several.
    number: u64,
    pub(super) memory: Arc<Mutex<Memory>>,
}

/// What this process knows of each toolkit, by its key.
#[derive(Default)]
pub(super) struct Memory {
    /// The warnings that `status` gives about the toolkit's versions.
    pub warnings: HashMap<String, Vec<String>>,
    /// The toolkit's source and arguments when healing was last tried, and the time of that try.
    pub healed: HashMap<String, (String, Instant)>,
}

impl Installer {
    pub fn new(dirs: &Dirs, watchdog: &Watchdog) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            dirs: Arc::new(dirs.clone()),
            watchdog: watchdog.clone(),
            isolator: Isolator::new(dirs),
            minimum_age: Some(Options::USUAL_RELEASE_AGE),
            number: COUNT.fetch_add(1, Ordering::Relaxed),
            memory: Arc::default(),
        }
    }

    /// Returns this installer with the value that `kitbag.minimumReleaseAge` is set to.
    pub fn with_minimum_age(&self, minimum_age: Option<Duration>) -> Self {
        Self { minimum_age, ..self.clone() }
    }

    /// Makes a job for a toolkit that may not have started, and fetches its secrets if its
    /// installers are confined. A private index's login is read before any confined installer runs,
    /// and may come from a command.
    pub(super) async fn resolving_job<'a>(&'a self, spec: &'a Spec) -> Result<Job<'a>, Diagnostic> {
        let job = self.job(spec)?;
        if job.sandbox.is_some() {
            fetch_secrets(spec, None, job.home(), &self.watchdog).await?;
        }
        Ok(job)
    }

    /// Makes a job with no host and no source digest, so its steps are reported only to the log.
    pub(super) fn job<'a>(&'a self, spec: &'a Spec) -> Result<Job<'a>, Diagnostic> {
        let launch = spec.launch.as_ref().ok_or_else(|| Diagnostic::new("it has no command"))?;
        let defaults = DEFAULT_VARIABLES.iter().map(|&(name, value)| (name.into(), value.into()));
        let env = defaults.chain(launch.inherited.clone()).chain(launch.env.clone()).collect();
        Ok(Job {
            dirs: &self.dirs,
            watchdog: &self.watchdog,
            isolator: &self.isolator,
            host: None,
            owner: owner_of(spec),
            neighbours: None,
            holder: Holder {
                pid: std::process::id(),
                token: format!("{}-{}", self.number, spec.key),
            },
            minimum_age: self.minimum_age,
            spec,
            launch,
            source: "",
            log: Log::new(&self.dirs, spec, &Limits::default()),
            sandbox: InstallSandbox::of(&self.dirs, spec).map(Arc::new),
            writable: Vec::new(),
            workdir: PathBuf::new(),
            replaces: None,
            env,
        })
    }
}

/// Runs an installer confined to `folder`, for a package that is not a toolkit yet.
pub async fn run_confined(
    dirs: &Dirs,
    command: &Command,
    folder: &Path,
) -> Result<Exit, Diagnostic> {
    let scratch = TemporaryFolder::new().map_err(cannot("write in", &std::env::temp_dir()))?;
    let sandbox = Arc::new(InstallSandbox::new(dirs, scratch.path().join("cache"), &command.env));
    let log = Log::at(scratch.path().join("log"), Secrets::default(), &Limits::default());
    let command = Command { kill_on_drop: true, ..command.clone() };
    sandbox.run(&command, &[folder.into()], &Watchdog::new(), &log).await
}

/// Masks the toolkit's secrets in a failure, which may quote an installer's output.
pub(super) fn masked(spec: &Spec, why: Diagnostic) -> Diagnostic {
    why.map_text(|text| spec.secrets.mask(text).into())
}
