//! Finding the running hosts behind the control sockets.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::control_client::ControlClient;
use crate::Diagnostic;
use crate::cli::terminal::output;
use crate::endpoint::control::compare::{CompareRequest, Comparison};
use crate::endpoint::control::{
    COMPARE, HELLO, Hello, HostIdentity, PROTOCOL, REREAD, UNTIL_DIFFERENT, paths,
};
use crate::harness::Harnesses;
use crate::mcp::{Json, Object, Request};
use crate::platform::local_socket::LocalStream;
use crate::platform::process::is_suspended;
use crate::util::dirs::Dirs;

/// A busy host may take this long to say who it is.
const HELLO_WAIT: Duration = Duration::from_secs(5);
/// A host answers `REREAD` only once its toolkits have restarted. The new settings apply long
/// before that, so a command waits only this long.
const REREAD_WAIT: Duration = Duration::from_secs(2);
/// How often a silent host is checked for having been suspended.
const SUSPENSION_CHECK: Duration = Duration::from_millis(10);

pub struct RunningHost {
    pub path: PathBuf,
    pub hello: Hello,
    pub client: ControlClient,
}

impl RunningHost {
    /// Returns the toolkits that this process would run differently from the host.
    pub async fn differing(&self, request: &CompareRequest) -> Result<Vec<String>, Diagnostic> {
        if self.has_surroundings_of(request) {
            return Ok(Vec::new());
        }
        let Comparison { differing } = self.client.ask(COMPARE, Object::of(request)).await?;
        Ok(differing)
    }

    /// Returns only once a change of the settings makes the host run what this process would not.
    pub async fn until_different(&self, request: &CompareRequest) {
        let asking = self.client.ask::<Comparison>(UNTIL_DIFFERENT, Object::of(request));
        // A host in the same surroundings can never differ. The request fails only if the host has
        // gone, which its other connections notice too.
        if self.has_surroundings_of(request) || asking.await.is_err() {
            std::future::pending().await
        }
    }

    fn has_surroundings_of(&self, request: &CompareRequest) -> bool {
        self.hello.surroundings == request.surroundings.digest()
    }
}

/// A host that speaks another control protocol. A command can ask nothing of it but to stop.
pub struct IncompatibleHost {
    pub identity: HostIdentity,
    pub client: ControlClient,
}

impl IncompatibleHost {
    pub fn is_older(&self) -> bool {
        self.identity.protocol < Some(PROTOCOL)
    }

    /// Says that the host is out of reach, and what the user can do about that.
    pub fn mismatch(&self) -> Diagnostic {
        let age = if self.is_older() { "an older" } else { "a newer" };
        let fix = if !self.is_older() {
            "upgrade this kitbag, and run `kitbag connect` again if an agent starts it"
        } else if self.identity.shared.is_some() {
            "run `kitbag stop` in its project, and restart the agents that use it"
        } else {
            "restart the agent or the service that started it"
        };
        Diagnostic::new(format!(
            "the host with process id {} is {age} kitbag, which this one can neither ask nor reload",
            self.identity.pid
        ))
        .hint(fix)
    }
}

/// The hosts that have answered on their sockets, each kind with the lowest process id first.
#[derive(Default)]
pub struct FoundHosts {
    pub compatible: Vec<RunningHost>,
    pub incompatible: Vec<IncompatibleHost>,
}

impl FoundHosts {
    pub fn is_empty(&self) -> bool {
        self.compatible.is_empty() && self.incompatible.is_empty()
    }

    /// Returns the compatible hosts, and warns of each of the others. One command may look for hosts
    /// several times, so a host gets its warning only once.
    pub fn warn_of_incompatible(self) -> Vec<RunningHost> {
        static WARNED_OF: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
        for host in &self.incompatible {
            if WARNED_OF.lock().insert(host.identity.pid) {
                output::warning(&host.mismatch());
            }
        }
        self.compatible
    }
}

/// Has the hosts read the settings now. They would notice the change by themselves, but perhaps
/// only after the next call.
pub async fn reread(dirs: &Dirs, harnesses: &Harnesses) {
    let hosts = find(dirs, &harnesses.roots()[..1]).await;
    let tell = async |host: &RunningHost| {
        let reread = host.client.request(Request::bare(REREAD), None);
        if let Ok(Err(why)) = timeout(REREAD_WAIT, reread).await {
            output::warning(&format!(
                "the host with process id {} may not apply this until it is restarted: {why}",
                host.hello.pid
            ));
        }
    };
    join_all(hosts.iter().map(tell)).await;
}

/// Finds the hosts that a command can use, as [`find_serving`] does, and warns of the others.
pub async fn find(dirs: &Dirs, roots: &[PathBuf]) -> Vec<RunningHost> {
    find_serving(dirs, roots).await.warn_of_incompatible()
}

/// Finds the same hosts as [`find_all`], but for the transient ones, which serve no other command.
pub async fn find_serving(dirs: &Dirs, roots: &[PathBuf]) -> FoundHosts {
    let mut found = find_all(dirs, roots).await;
    found.compatible.retain(|host| !host.hello.is_transient);
    found
}

/// Finds the hosts that run `roots`, alone or with a further harness. A suspended host is left out;
/// it catches up with the files when it resumes.
pub async fn find_all(dirs: &Dirs, roots: &[PathBuf]) -> FoundHosts {
    let sockets = paths::candidates(dirs, roots).into_iter();
    let answers = join_all(sockets.map(|path| timeout(HELLO_WAIT, say_hello(path)))).await;
    let mut greetings: Vec<_> = answers.into_iter().flatten().flatten().collect();
    greetings.retain(|greeting| greeting.identity.roots.starts_with(roots));
    // A shared host listens under one name in two folders, and must be counted once.
    greetings.sort_by_key(|it| (it.identity.pid, it.path.file_name().map(ToOwned::to_owned)));
    greetings.dedup_by(|a, b| a.path.file_name() == b.path.file_name());

    let mut found = FoundHosts::default();
    for Greeting { path, client, identity, answer } in greetings {
        match answer.decode() {
            Ok(hello) if identity.protocol == Some(PROTOCOL) => {
                found.compatible.push(RunningHost { path, hello, client });
            }
            _ => found.incompatible.push(IncompatibleHost { identity, client }),
        }
    }
    found
}

/// A host's answer to [`HELLO`], of which only the part that every protocol shares has been read.
struct Greeting {
    path: PathBuf,
    client: ControlClient,
    identity: HostIdentity,
    answer: Json,
}

async fn say_hello(path: PathBuf) -> Option<Greeting> {
    let socket = match LocalStream::connect(&path).await {
        Ok(socket) => socket,
        Err(error) => {
            // Nobody listens, so a host that was killed has left this socket behind.
            if error.kind() == io::ErrorKind::ConnectionRefused {
                let _ = fs::remove_file(&path);
            }
            return None;
        }
    };
    let pid = socket.peer_process();
    let (input, output) = socket.into_halves();
    let client = ControlClient::over(input, output);
    let answer = tokio::select! {
        answer = client.request(Request::bare(HELLO), None) => Json::from(answer.ok()?),
        () = until_suspended(pid.unwrap_or_default()), if pid.is_some() => return None,
    };
    let identity = answer.decode().ok()?;
    Some(Greeting { path, client, identity, answer })
}

/// Returns once the process is found stopped, as by Ctrl-Z or a debugger.
async fn until_suspended(pid: u32) {
    loop {
        sleep(SUSPENSION_CHECK).await;
        if is_suspended(pid).await {
            return;
        }
    }
}
