//! An MCP server for the log, diff and blame of the git repository named on its command line.

mod repository;

use std::num::NonZeroU32;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServiceExt, schemars, tool, tool_router};
use serde::Deserialize;

use repository::Repository;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Log {
    /// The commit, branch or tag to start from; HEAD by default
    revision: Option<String>,
    /// Leave out this revision and all before it
    after: Option<String>,
    /// Only commits that changed this file or folder
    path: Option<String>,
    /// Only commits whose message holds this text
    search: Option<String>,
    /// The most commits; 20 by default
    limit: Option<u16>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    /// The older revision; HEAD by default
    from: Option<String>,
    /// The newer revision; the files as they are now by default
    to: Option<String>,
    /// Only this file or folder
    path: Option<String>,
    /// Count the changed lines of each file instead of showing them
    #[serde(default)]
    summary: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Blame {
    /// The file
    path: String,
    /// The revision to look at; the file as it is now by default
    revision: Option<String>,
    /// The first line; 1 by default
    start: Option<NonZeroU32>,
    /// The most lines; 200 by default
    lines: Option<NonZeroU32>,
}

struct Server(Repository);

#[tool_router(server_handler)]
impl Server {
    /// List the git repository's commits, newest first: hash, date, author and subject.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn log(&self, Parameters(log): Parameters<Log>) -> Result<String, String> {
        let mut git = self.0.command(&["log", "--no-show-signature", "--format=%h %as %an: %s"]);
        git.option(format!("--max-count={}", log.limit.unwrap_or(20)));
        if let Some(text) = log.search {
            git.option("--fixed-strings").option("--regexp-ignore-case");
            git.option(format!("--grep={text}"));
        }
        git.revision(log.revision.as_deref().unwrap_or("HEAD")).await?;
        if let Some(after) = log.after {
            git.option("--not").revision(&after).await?;
        }
        git.run(log.path.as_deref(), "no commits").await
    }

    /// Show what changed between two git revisions, or what is not yet committed.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn diff(&self, Parameters(diff): Parameters<Diff>) -> Result<String, String> {
        let mut git = self.0.command(&["diff", "--no-ext-diff", "--no-textconv", "--no-color"]);
        if diff.summary {
            git.option("--stat=200");
        }
        git.revision(diff.from.as_deref().unwrap_or("HEAD")).await?;
        if let Some(to) = diff.to {
            git.revision(&to).await?;
        }
        git.run(diff.path.as_deref(), "no changes").await
    }

    /// Show the git commit, author and date that last changed each line of a file.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn blame(&self, Parameters(blame): Parameters<Blame>) -> Result<String, String> {
        let mut git = self.0.command(&["blame", "--no-textconv", "--date=short"]);
        let start = blame.start.map_or(1, NonZeroU32::get);
        git.option(format!("-L{start},+{}", blame.lines.map_or(200, NonZeroU32::get)));
        if let Some(revision) = blame.revision {
            git.revision(&revision).await?;
        }
        git.run(Some(&blame.path), "no lines").await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args_os().nth(1).ok_or("usage: kitbag-git REPOSITORY")?;
    let server = Server(Repository::new(folder.into()));
    server.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
