//! `kitbag logs`

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::access::HostAccess;
use crate::cli::terminal::output;
use crate::platform::file_status::FileStatus;
use crate::process::Log;
use crate::supervisor::no_such_toolkit;

const POLL: Duration = Duration::from_millis(100);

/// Print what a toolkit and its installer have written to stderr
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag logs slack\n  kitbag logs slack -n 20 -f")]
pub struct Logs {
    /// The toolkit's name
    name: String,
    /// Go on printing as the toolkit writes
    #[arg(short, long)]
    follow: bool,
    /// Print only the last COUNT lines; with --follow, begin with those
    #[arg(short = 'n', long, value_name = "COUNT")]
    lines: Option<usize>,
}

impl Logs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let access = HostAccess::open_any(context).await?;
        let overview = access.overview().await?;
        access.close().await;
        let Some(status) = overview.toolkits.into_iter().find(|status| status.name == self.name)
        else {
            overview.errors.iter().for_each(output::error);
            return Err(CommandFailure::usage(no_such_toolkit(&self.name)));
        };
        let Some(path) = status.log else {
            let why = Diagnostic::new(format!(
                "toolkit `{}` has no log: it is {}",
                self.name, status.state
            ));
            return Err(status.error.map_or(why.clone(), |error| why.cause(error)).into());
        };
        let path = Path::new(&path);
        let count = self.lines.unwrap_or(usize::MAX);
        if self.follow {
            let mut follower = Follower::default();
            let mut lines = follower.new_lines(path);
            lines.drain(..lines.len().saturating_sub(count));
            loop {
                for line in lines {
                    let line = if context.json { json!({"line": line}).to_string() } else { line };
                    output::line(&line);
                }
                tokio::time::sleep(POLL).await;
                lines = follower.new_lines(path);
            }
        }
        let lines = Log::tail(path, count);
        if context.json {
            output::json(&json!({"name": self.name, "path": path, "lines": lines}));
        } else {
            lines.iter().for_each(output::line);
        }
        Ok(Exit::Success)
    }
}

/// Reads a log as it grows, and across its rotations.
#[derive(Default)]
struct Follower {
    file: Option<File>,
    unfinished: Vec<u8>,
}

impl Follower {
    /// Returns the whole lines that were written since the last call. After a rotation, the old
    /// file is read to its end first.
    fn new_lines(&mut self, path: &Path) -> Vec<String> {
        let inode = |file: &File| FileStatus::of_open(file).ok().map(|status| status.number());
        let newest = File::open(path)
            .ok()
            .filter(|newest| self.file.as_ref().and_then(inode) != inode(newest));
        self.read();
        if newest.is_some() {
            self.file = newest;
            self.read();
        }
        let whole = self.unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let bytes: Vec<_> = self.unfinished.drain(..whole).collect();
        String::from_utf8_lossy(&bytes).lines().map(String::from).collect()
    }

    fn read(&mut self) {
        let Some(file) = &mut self.file else { return };
        let was_truncated = file.stream_position().ok() > file.metadata().ok().map(|it| it.len());
        if was_truncated {
            let _ = file.seek(SeekFrom::Start(0));
        }
        let _ = file.read_to_end(&mut self.unfinished);
    }
}
