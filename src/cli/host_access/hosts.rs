//! Finding the running hosts behind the control sockets.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use futures_util::future::join_all;
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

use super::control_client::ControlClient;
use crate::Diagnostic;
use crate::cli::terminal::output;
use crate::endpoint::control::compare::{Comparison, Question};
use crate::endpoint::control::{COMPARE, HELLO, Hello, REREAD, UNTIL_DIFFERENT, paths};
use crate::harness::Harnesses;
use crate::mcp::{Object, Request};
use crate::util::dirs::Dirs;

/// How long a busy host may take to say who it is.
const HELLO_WAIT: Duration = Duration::from_secs(5);
/// A host answers only once its toolkits have restarted, but the new settings hold long before.
const REREAD_WAIT: Duration = Duration::from_secs(2);
/// How often a silent host is checked for having been suspended.
const SUSPENSION_CHECK: Duration = Duration::from_millis(10);

pub struct RunningHost {
    pub path: PathBuf,
    pub hello: Hello,
    pub client: ControlClient,
}

impl RunningHost {
    /// The toolkits that this process would run differently than the host does.
    pub async fn differing(&self, question: &Question) -> Result<Vec<String>, Diagnostic> {
        if self.has_surroundings_of(question) {
            return Ok(Vec::new());
        }
        let Comparison { differing } = self.client.ask(COMPARE, Object::of(question)).await?;
        Ok(differing)
    }

    /// Returns if a change of the settings makes the host run what this process would not.
    pub async fn until_different(&self, question: &Question) {
        let asking = self.client.ask::<Comparison>(UNTIL_DIFFERENT, Object::of(question));
        // The question fails only if the host has gone, which its other connections notice too.
        if self.has_surroundings_of(question) || asking.await.is_err() {
            std::future::pending().await
        }
    }

    fn has_surroundings_of(&self, question: &Question) -> bool {
        self.hello.surroundings == Some(question.surroundings.digest())
    }
}

/// Has the hosts read the settings now. They would by themselves, but perhaps after the next call.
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

/// The hosts that run `roots`, alone or with a further harness, lowest process id first.
/// A suspended host is left out; it catches up with the files when it resumes.
pub async fn find(dirs: &Dirs, roots: &[PathBuf]) -> Vec<RunningHost> {
    let mut found = find_all(dirs, roots).await;
    found.retain(|host| !host.hello.is_transient);
    found
}

/// As [`find`], with the hosts of single commands and programs in which calls wait for approval.
pub async fn find_all(dirs: &Dirs, roots: &[PathBuf]) -> Vec<RunningHost> {
    let sockets = paths::candidates(dirs, roots).into_iter();
    let answered = join_all(sockets.map(|path| timeout(HELLO_WAIT, say_hello(path)))).await;
    let mut found: Vec<_> = answered.into_iter().flatten().flatten().collect();
    found.retain(|host| host.hello.roots.starts_with(roots));
    // A shared host listens under one name in two folders.
    found.sort_by_key(|host| (host.hello.pid, host.path.file_name().map(ToOwned::to_owned)));
    found.dedup_by(|a, b| a.path.file_name() == b.path.file_name());
    found
}

async fn say_hello(path: PathBuf) -> Option<RunningHost> {
    let socket = UnixStream::connect(&path).await.inspect_err(|error| {
        // A host that was killed left it behind.
        if error.kind() == io::ErrorKind::ConnectionRefused {
            let _ = fs::remove_file(&path);
        }
    });
    let socket = socket.ok()?;
    let pid = socket.peer_cred().ok().and_then(|peer| peer.pid());
    let (input, output) = socket.into_split();
    let client = ControlClient::over(input, output);
    let hello = tokio::select! {
        hello = client.ask(HELLO, Object::default()) => hello.ok()?,
        () = until_suspended(pid.unwrap_or_default()), if pid.is_some() => return None,
    };
    Some(RunningHost { path, hello, client })
}

/// Returns once the process is found stopped, as by Ctrl-Z or a debugger.
async fn until_suspended(pid: i32) {
    loop {
        sleep(SUSPENSION_CHECK).await;
        if process_state(pid).await.is_some_and(|state| state.trim().starts_with(['T', 't'])) {
            return;
        }
    }
}

/// Text that begins with the letter that `ps` shows as the process's state.
async fn process_state(pid: i32) -> Option<String> {
    if cfg!(target_os = "linux") {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        return Some(stat.rsplit_once(')')?.1.to_owned());
    }
    let mut ps = tokio::process::Command::new("/bin/ps");
    let listing = ps.args(["-o", "stat=", "-p", &pid.to_string()]).output().await.ok()?;
    String::from_utf8(listing.stdout).ok()
}
