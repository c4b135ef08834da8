//! Runs git so that what a caller writes is never read as an option: a revision is first turned
//! into a hash, and a path comes after `--`.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 100_000;

pub struct Repository {
    folder: PathBuf,
}

pub struct Git<'a> {
    repository: &'a Repository,
    command: Command,
}

impl Repository {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn command(&self, words: &[&'static str]) -> Git<'_> {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.folder).args(["--literal-pathspecs", "--no-optional-locks"]);
        for setting in ["fsmonitor=false", "quotePath=false", "attributesFile=/dev/null"] {
            command.arg("-c").arg(format!("core.{setting}"));
        }
        // The user's own settings lie outside the sandbox, and would change what git prints.
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command.args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.kill_on_drop(true);
        Git { repository: self, command }
    }
}

impl Git<'_> {
    pub fn option(&mut self, option: impl AsRef<str>) -> &mut Self {
        self.command.arg(option.as_ref());
        self
    }

    pub async fn revision(&mut self, name: &str) -> Result<(), String> {
        let mut lookup = self.repository.command(&["rev-parse", "--verify", "--end-of-options"]);
        lookup.command.arg(format!("{name}^{{commit}}"));
        let hash = lookup.output().await;
        let hash = hash.map_err(|cause| format!("`{name}` does not name one commit ({cause})"))?;
        self.command.arg(hash.trim());
        Ok(())
    }

    pub async fn run(mut self, path: Option<&str>, if_empty: &str) -> Result<String, String> {
        self.command.arg("--").args(path.filter(|path| !path.is_empty()));
        let text = self.output().await?;
        Ok(if text.is_empty() { if_empty.to_owned() } else { text })
    }

    async fn output(mut self) -> Result<String, String> {
        let mut child = self.command.spawn().map_err(|error| format!("cannot run git: {error}"))?;
        let (stdout, stderr) = (head(child.stdout.take()), head(child.stderr.take()));
        let finished = async { tokio::join!(stdout, stderr, child.wait()) };
        let Ok((stdout, stderr, status)) = tokio::time::timeout(TIMEOUT, finished).await else {
            return Err(format!("git was stopped after {} s", TIMEOUT.as_secs()));
        };
        let text = String::from_utf8_lossy(&stdout);
        if stdout.len() == MAX_BYTES {
            Ok(format!("{text}\n[cut at {MAX_BYTES} bytes; ask for one path, or for less]"))
        } else if status.is_ok_and(|status| status.success()) {
            Ok(text.into_owned())
        } else {
            Err(String::from_utf8_lossy(&stderr).trim().to_owned())
        }
    }
}

/// Closes the pipe at the limit, which ends git.
async fn head(pipe: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // A read that fails closes the pipe too, and git's exit status then reports it.
        let _ = pipe.take(MAX_BYTES as u64).read_to_end(&mut bytes).await;
    }
    bytes
}
