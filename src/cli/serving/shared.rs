//! `serve --shared`: finding the host that runs what this agent would, or starting it without a race.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::relay::Reached;
use super::stop;
use crate::Diagnostic;
use crate::cli::context::CommandContext;
use crate::cli::host_access::control_client::ControlClient;
use crate::cli::host_access::hosts::{self, FoundHosts, RunningHost};
use crate::cli::terminal::output;
use crate::endpoint::control::compare::CompareRequest;
use crate::endpoint::control::{Sharing, paths};
use crate::harness::{Harnesses, Selection};
use crate::mcp::{Json, Object};
use crate::platform::local_socket::LocalStream;
use crate::platform::permissions::{Writing, open_private};
use crate::platform::{LockedFile, files, process};
use crate::util::files::{create_private_dir, digest};

const POLL: Duration = Duration::from_millis(5);
const TIMEOUT: Duration = Duration::from_secs(30);

/// Says which shared hosts this process may use, and how new its program is.
pub fn sharing(context: &CommandContext, harnesses: &Harnesses) -> Sharing {
    // Trust is part of the key. A host that was given a project by flag runs its toolkits, and must
    // not serve an agent that has only found the project and does not trust it.
    let key = digest([harnesses.identity(), harnesses.is_trusted().to_string()])[..12].to_owned();
    let built =
        context.program.metadata().and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    Sharing { key, version: env!("CARGO_PKG_VERSION").into(), built }
}

pub async fn connect(
    context: &CommandContext,
    ours: &Sharing,
    watch: bool,
) -> Result<Reached, Diagnostic> {
    let harnesses = Harnesses::locate(&context.selection, &context.dirs)?;
    let request = || CompareRequest { surroundings: harnesses.surroundings(), tool: None };
    let launcher = Launcher { context, ours, roots: harnesses.roots(), request: request(), watch };
    let reaching = async {
        let host = launcher.find_or_start().await?;
        let socket = LocalStream::connect(&host.path).await?;
        let request = request();
        let unsuited = Box::pin(async move { host.until_different(&request).await });
        io::Result::Ok(Reached { socket, unsuited })
    };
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

/// Stops an older shared host in such a way that its agents look for its successor at once.
async fn stop_for_upgrade(host: &ControlClient, pid: u32) -> io::Result<()> {
    output::note(&format!("Replacing the shared host (process {pid}), which is an older kitbag."));
    let params = Object::default().with("upgrade", Json::TRUE);
    stop::stop(host, pid, params).await.map_err(io::Error::other)
}

struct Launcher<'a> {
    context: &'a CommandContext,
    ours: &'a Sharing,
    roots: Vec<PathBuf>,
    request: CompareRequest,
    watch: bool,
}

impl Launcher<'_> {
    /// Only the holder of the lock starts or replaces a host. A running host is used without the
    /// lock, which a suspended agent might hold.
    async fn find_or_start(&self) -> io::Result<RunningHost> {
        let folder = paths::usable_folders(&self.context.dirs).next();
        let folder = folder.ok_or_else(|| io::Error::other("no folder can hold its socket"))?;
        let lock_file = File::create(folder.join(format!("{}.lock", self.ours.key)))?;
        loop {
            let lock = LockedFile::try_acquire(lock_file.try_clone()?);
            let FoundHosts { compatible, incompatible } = self.shared_hosts().await;
            match self.first_suitable(compatible).await {
                Some(host) if !self.is_outdated(&host) => return Ok(host),
                _ if lock.is_none() => sleep(POLL).await,
                outdated => {
                    // A second host beside a newer one would run every toolkit twice.
                    if let Some(newer) = incompatible.iter().find(|host| !host.is_older()) {
                        return Err(io::Error::other(newer.mismatch()));
                    }
                    if let Some(host) = outdated {
                        stop_for_upgrade(&host.client, host.hello.pid).await?;
                    }
                    for host in incompatible {
                        stop_for_upgrade(&host.client, host.identity.pid).await?;
                    }
                    return self.start().await;
                }
            }
        }
    }

    /// Returns the first of `hosts` that runs what this agent would.
    async fn first_suitable(&self, hosts: Vec<RunningHost>) -> Option<RunningHost> {
        for host in hosts {
            if host.differing(&self.request).await.is_ok_and(|names| names.is_empty()) {
                return Some(host);
            }
        }
        None
    }

    async fn shared_hosts(&self) -> FoundHosts {
        let has_our_key =
            |shared: &Option<Sharing>| shared.as_ref().is_some_and(|it| it.key == self.ours.key);
        let mut found = hosts::find_serving(&self.context.dirs, &self.roots).await;
        found.compatible.retain(|host| has_our_key(&host.hello.shared));
        found.incompatible.retain(|host| has_our_key(&host.identity.shared));
        found
    }

    fn is_outdated(&self, host: &RunningHost) -> bool {
        host.hello.shared.as_ref().is_some_and(|theirs| is_upgrade(self.ours, theirs))
    }

    async fn start(&self) -> io::Result<RunningHost> {
        let Selection { core, project, config } = &self.context.selection;
        let mut command = Command::new(&self.context.program);
        command.args(["serve", "--as-shared-host", &self.ours.key]);
        if self.watch {
            command.arg("--watch");
        }
        for (flag, path) in [("--core", core), ("--project", project), ("--config", config)] {
            if let Some(path) = path {
                command.arg(flag).arg(path);
            }
        }
        let log = self.log_paths().find_map(|path| {
            create_private_dir(path.parent()?).ok()?;
            open_private(&path, Writing::Append).ok()
        });
        // The hosts of one harness share a log, so it is emptied only when none of them is running.
        if let Some(log) = &log
            && self.shared_hosts().await.is_empty()
        {
            files::truncate(log, 0)?;
        }
        command.stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(log.map_or_else(Stdio::null, Stdio::from));
        process::start_detached(command.as_std_mut());
        let mut child = command.spawn()?;
        loop {
            let mut hosts = self.shared_hosts().await.compatible.into_iter();
            if let Some(host) = hosts.find(|host| Some(host.hello.pid) == child.id()) {
                tokio::spawn(async move { child.wait().await });
                return Ok(host);
            }
            if let Some(status) = child.try_wait()? {
                return Err(io::Error::other(format!("it ended at once ({status})")));
            }
            sleep(POLL).await;
        }
    }

    /// Returns where the host's log may be: in the state folder, or beside its socket if that
    /// folder cannot be written.
    fn log_paths(&self) -> impl Iterator<Item = PathBuf> {
        let dirs = &self.context.dirs;
        let name = format!("{}.log", self.ours.key);
        let folders = [dirs.state.join("hosts")].into_iter();
        folders.chain(paths::usable_folders(dirs).cloned()).map(move |folder| folder.join(&name))
    }
}
