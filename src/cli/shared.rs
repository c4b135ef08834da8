//! `serve --shared`: finding the one host of a harness, or starting it without a race.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::context::Context;
use super::hosts::{self, RunningHost};
use super::stop;
use crate::Diagnostic;
use crate::endpoint::control::{Sharing, paths};
use crate::harness::{Harnesses, Selection};
use crate::mcp::{Json, Object};
use crate::util::files::{create_private_dir, digest};

const POLL: Duration = Duration::from_millis(5);
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn sharing(context: &Context, harnesses: &Harnesses) -> Sharing {
    // A host that was given a project by flag runs it, so it is not for a client that only found it.
    let key = digest([harnesses.identity(), harnesses.is_trusted().to_string()])[..12].to_owned();
    let built =
        context.program.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    Sharing { key, version: env!("CARGO_PKG_VERSION").into(), built }
}

pub async fn connect(
    context: &Context,
    ours: &Sharing,
    watch: bool,
) -> Result<UnixStream, Diagnostic> {
    let roots = Harnesses::locate(&context.selection, &context.dirs)?.roots();
    let launcher = Launcher { context, ours, roots, watch };
    let reaching = async { UnixStream::connect(launcher.find_or_start().await?.path).await };
    let reached = timeout(TIMEOUT, reaching).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    reached.map_err(|error| {
        let why = Diagnostic::new("the shared host could not be reached").cause(error);
        match launcher.log_paths().find(|log| log.exists()) {
            Some(log) => why.hint(format!("its log is {}", log.display())),
            None => why,
        }
    })
}

fn is_upgrade(ours: &Sharing, theirs: &Sharing) -> bool {
    let age = |sharing: &Sharing| (semver::Version::parse(&sharing.version).ok(), sharing.built);
    age(ours) > age(theirs)
}

struct Launcher<'a> {
    context: &'a Context,
    ours: &'a Sharing,
    roots: Vec<PathBuf>,
    watch: bool,
}

impl Launcher<'_> {
    /// A running host is used without the lock, which a suspended agent might hold.
    async fn find_or_start(&self) -> io::Result<RunningHost> {
        let folder = paths::usable_folders(&self.context.dirs).next();
        let folder = folder.ok_or_else(|| io::Error::other("no folder can hold its socket"))?;
        let lock = File::create(folder.join(format!("{}.lock", self.ours.key)))?;
        let is_outdated = |host: &RunningHost| {
            host.hello.shared.as_ref().is_some_and(|it| is_upgrade(self.ours, it))
        };
        loop {
            let may_start = !matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
            match self.find().await {
                Some(host) if !is_outdated(&host) => return Ok(host),
                _ if !may_start => sleep(POLL).await,
                Some(outdated) => {
                    let upgrade = Object::default().with("upgrade", Json::TRUE);
                    stop::stop(&outdated, upgrade).await.map_err(io::Error::other)?;
                    return self.start().await;
                }
                None => return self.start().await,
            }
        }
    }

    async fn find(&self) -> Option<RunningHost> {
        let is_ours = |host: &RunningHost| {
            host.hello.shared.as_ref().is_some_and(|it| it.key == self.ours.key)
        };
        hosts::find(&self.context.dirs, &self.roots).await.into_iter().find(is_ours)
    }

    async fn start(&self) -> io::Result<RunningHost> {
        let Selection { core, project, config } = &self.context.selection;
        let mut command = Command::new(&self.context.program);
        command.args(["serve", "--as-shared-host", &self.ours.key]);
        command.args(self.watch.then_some("--watch"));
        for (flag, path) in [("--core", core), ("--project", project), ("--config", config)] {
            if let Some(path) = path {
                command.arg(flag).arg(path);
            }
        }
        let log = self.log_paths().find_map(|path| {
            create_private_dir(path.parent()?).ok()?;
            File::options().write(true).create(true).truncate(true).mode(0o600).open(path).ok()
        });
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(log.map_or_else(Stdio::null, Stdio::from));
        // SAFETY: `setsid` is async-signal-safe, and nothing else runs between fork and exec.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        let mut child = command.spawn()?;
        loop {
            if let Some(host) = self.find().await {
                tokio::spawn(async move { child.wait().await });
                return Ok(host);
            }
            if let Some(status) = child.try_wait()? {
                return Err(io::Error::other(format!("it ended at once ({status})")));
            }
            sleep(POLL).await;
        }
    }

    /// The host's log is in the state folder, or beside its socket if that cannot be written.
    fn log_paths(&self) -> impl Iterator<Item = PathBuf> {
        let (dirs, name) = (&self.context.dirs, format!("{}.log", self.ours.key));
        let folders = [dirs.state.join("hosts")].into_iter();
        folders.chain(paths::usable_folders(dirs).cloned()).map(move |folder| folder.join(&name))
    }
}
