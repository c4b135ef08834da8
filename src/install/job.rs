//! One toolkit's install: what every step needs, and the running of installers.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::data::{self, Holder, Neighbours, Owner, Store};
use super::grants::isolate;
use super::paths::{cannot, cannot_keep_data};
use super::sandbox::{InstallSandbox, Mirror};
use super::secrets::{fetch_secrets, with_secrets};
use super::{hints, programs};
use crate::Diagnostic;
use crate::harness::{Launch, Spec, has_placeholder};
use crate::platform::LockedFile;
use crate::platform::files::open_file_or_folder;
use crate::platform::path_syntax::canonical;
use crate::process::isolation::Isolator;
use crate::process::{Command, Exit, Log, Watchdog};
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::digest;

/// The longest that one installer or build may run.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(3600);

/// What an install needs of the host that is going to run the toolkit.
#[async_trait]
pub trait InstallHost: Sync {
    /// Tells the host that an installer or a build really runs.
    fn install_began(&self);
    /// Tells whether the toolkit's old process is answering calls.
    fn is_busy(&self) -> bool;
    /// Returns once the toolkit's old processes have finished their calls and ended. New calls wait
    /// from then on.
    async fn stop_old_processes(&self);
}

#[derive(Clone)]
pub(super) struct Job<'a> {
    pub dirs: &'a Arc<Dirs>,
    pub watchdog: &'a Watchdog,
    pub isolator: &'a Arc<Isolator>,
    /// The host that is going to run the toolkit. A trial has none, nor has a job that only resolves.
    pub host: Option<&'a dyn InstallHost>,
    pub owner: Owner,
    pub neighbours: Option<Neighbours>,
    /// The name by which the toolkit's store knows this host.
    pub holder: Holder,
    /// The age that a release must have, unless a lock names it.
    pub minimum_age: Option<Duration>,
    pub spec: &'a Spec,
    pub launch: &'a Launch,
    /// The digest of the source in the toolkit's folder.
    pub source: &'a str,
    pub log: Log,
    /// The server's environment. Its installers get that of `launch.installers`.
    pub env: BTreeMap<String, String>,
    pub sandbox: Option<Arc<InstallSandbox>>,
    /// The folders that confined installers may write in, besides their cache.
    pub writable: Vec<PathBuf>,
    /// The folder in which packages are resolved or installed. Only a job from [`Self::working_in`]
    /// has one.
    pub workdir: PathBuf,
    /// The environment whose place the one in `workdir` is going to take.
    pub replaces: Option<PathBuf>,
}

impl<'a> Job<'a> {
    /// Returns this job for the toolkit as it is in a copy of its folder.
    pub fn for_spec(&self, spec: &'a Spec) -> Self {
        Self { spec, launch: spec.launch.as_ref().unwrap_or(self.launch), ..self.clone() }
    }

    /// Returns the real path of the toolkit's folder. A script compares that with its own path to
    /// tell that it is the entry.
    pub fn folder(&self) -> Result<PathBuf, Diagnostic> {
        let folder = self.spec.folder.as_deref().unwrap_or(&self.launch.cwd);
        canonical(folder).map_err(cannot("open", folder))
    }

    pub fn home(&self) -> &Path {
        &self.dirs.home
    }

    /// Locks a folder, for which it may have to wait as long as another host's install takes.
    pub async fn lock(&self, folder: &Path) -> Result<LockedFile, Diagnostic> {
        let announce = || self.report_step("waiting for another kitbag to install it");
        match LockedFile::acquire_async(
            || open_file_or_folder(folder),
            2 * INSTALL_TIMEOUT,
            announce,
        )
        .await
        {
            Ok(lock) => Ok(lock),
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                Err(Diagnostic::new(format!("another kitbag keeps {} locked", folder.display())))
            }
            Err(error) => Err(cannot("open", folder)(error)),
        }
    }

    /// Finds or makes the store for the toolkit's installs and data.
    pub async fn claim_store(&self) -> Result<Store, Diagnostic> {
        let dirs = self.dirs.clone();
        let owner = self.owner.clone();
        let neighbours = self.neighbours.clone();
        let claimed = unblock(move || data::claim(&dirs, &owner, neighbours.as_ref())).await;
        claimed.map_err(cannot_keep_data(&self.dirs.state))
    }

    /// Returns the folder of the install that the toolkit last ran from.
    pub async fn last_install(&self) -> Option<PathBuf> {
        let dirs = self.dirs.clone();
        let owner = self.owner.clone();
        unblock(move || Some(data::find(&dirs, &owner, None).ok()?.last_install()?.root)).await
    }

    pub fn working_in(&self, folder: &Path) -> Self {
        Self { workdir: folder.into(), ..self.writing_in(folder) }
    }

    fn writing_in(&self, folder: &Path) -> Self {
        Self { writable: [&self.writable[..], &[folder.into()]].concat(), ..self.clone() }
    }

    /// Copies `folder` if installers are confined, and returns the copy with a job that may write
    /// there.
    pub async fn mirror(&self, folder: &Path) -> Result<(Option<Mirror>, Self), Diagnostic> {
        let Some(sandbox) = self.sandbox.clone() else { return Ok((None, self.clone())) };
        let original = folder.to_owned();
        let failure = cannot("make a copy of", folder);
        let mirror = unblock(move || Mirror::of(&original, &sandbox)).await.map_err(failure)?;
        let job = self.writing_in(&mirror.root);
        Ok((Some(mirror), job))
    }

    /// Changes `fingerprint` if installers are confined, so that a confined install and an
    /// unconfined one are never taken for each other.
    pub fn fingerprint(&self, fingerprint: String) -> String {
        if self.sandbox.is_some() { digest([&fingerprint, "confined"]) } else { fingerprint }
    }

    /// Returns a manifest or a lock as installers may see it, which is without logins if they are
    /// confined.
    pub fn hide(&self, text: String) -> String {
        match &self.sandbox {
            Some(sandbox) => sandbox.indexes().hide(&text),
            None => text,
        }
    }

    /// Does the same as [`Self::hide`] for the lines of a requirements file.
    pub fn hide_requirements(&self, text: String) -> String {
        match &self.sandbox {
            Some(sandbox) => sandbox.indexes().hide_sources(&text),
            None => text,
        }
    }

    /// Puts the addresses that [`Self::hide`] took out back into what an installer wrote.
    pub fn reveal(&self, text: String) -> String {
        match &self.sandbox {
            Some(sandbox) => sandbox.indexes().reveal(&text),
            None => text,
        }
    }

    pub fn find(&self, program: &str) -> Result<PathBuf, Diagnostic> {
        programs::find_program(program, self.env.get("PATH").map(String::as_str), self.home())
    }

    /// Logs a step that takes time, and tells the host that an install has begun.
    pub fn report_step(&self, phrase: &str) {
        self.note(phrase);
        if let Some(host) = self.host {
            host.install_began();
        }
    }

    pub fn note(&self, text: &str) {
        self.log.line(format!("kitbag: {text}").as_bytes());
    }

    /// Makes an installer's command. An installer calls compilers, git and its own runtime, so its
    /// `PATH` has all the usual places. It is killed if it is cancelled, since its folder is then
    /// deleted.
    pub fn command(&self, program: &Path, args: &[&str], cwd: &Path) -> Command {
        let mut env = self.launch.installers.env.clone();
        programs::make_reachable(&mut env, program, self.home());
        programs::append_to_path(&mut env, programs::usual_places(self.home()));
        env.insert("NO_COLOR".into(), "1".into());
        let args = args.iter().map(ToString::to_string).collect();
        let cwd = cwd.into();
        Command {
            program: program.into(),
            args,
            cwd,
            env,
            kill_on_drop: true,
            ..Command::default()
        }
    }

    /// Runs an installer, and leaves it to the caller to judge its exit status.
    pub async fn try_run(&self, command: &Command) -> Result<Exit, Diagnostic> {
        // The secrets may not have been fetched yet, since `lock` and `outdated` run installers for
        // a toolkit that they have not started.
        if command.args.iter().chain(command.env.values()).any(|text| has_placeholder(text)) {
            fetch_secrets(self.spec, None, self.home(), self.watchdog).await?;
        }
        let running = async {
            match &self.sandbox {
                Some(sandbox) => {
                    sandbox.run(command, &self.writable, self.watchdog, &self.log).await
                }
                None => {
                    let isolator = self.isolator;
                    let spec = self.spec;
                    let mut command = with_secrets(command, spec);
                    command.isolation = isolate::installer(isolator, spec, &self.writable).await;
                    isolate::run(&command, self.watchdog, &self.log).await
                }
            }
        };
        tokio::time::timeout(INSTALL_TIMEOUT, running).await.unwrap_or_else(|_| {
            let program = command.program.display();
            let limit = INSTALL_TIMEOUT.as_secs() / 60;
            Err(Diagnostic::new(format!("{program} did not finish within {limit} minutes")))
        })
    }

    pub async fn run(&self, label: &str, command: &Command) -> Result<(), Diagnostic> {
        self.succeeded(label, &self.try_run(command).await?)
    }

    /// Turns an installer's failure into an error with hints.
    pub fn succeeded(&self, label: &str, exit: &Exit) -> Result<(), Diagnostic> {
        if exit.status.success() {
            return Ok(());
        }
        let installers = &self.launch.installers;
        let mut withheld = installers.withheld.clone();
        if let Some(sandbox) = &self.sandbox {
            let own = self.launch.env.keys().filter(|name| !sandbox.passes_on(name));
            withheld.extend(own.cloned());
        }
        let failure = hints::failed_install(label, exit);
        match hints::withheld_variables(&withheld, exit) {
            Some(hint) => Err(failure.also_hint(&hint)),
            None => Err(failure),
        }
    }
}
