//! `kitbag status`

use super::access::{Access, exit_code, print_problems};
use super::context::{Context, Outcome};
use super::output::{self, BAD, BUSY, DIM, GOOD, PLAIN, WARY};
use super::search_model;
use crate::harness::Scope;
use crate::supervisor;
use crate::supervisor::State;

/// Show each toolkit's state, what its list costs an agent, and why any has failed
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag status\n  kitbag status --json --project ~/work/shop")]
pub struct Status;

impl Status {
    pub async fn run(self, context: &Context) -> Outcome {
        let access = Access::open(context).await?;
        access.settle().await;
        // So that the status can say what is missing. A host of an older version knows no model.
        let _ = search_model::progress(&access).await;
        let overview = access.overview().await?;
        if context.json {
            output::json(&overview);
        } else if overview.toolkits.is_empty() {
            output::note("No toolkits yet. Try `kitbag import`, `kitbag add` or `kitbag new`.");
        } else {
            let header = ["NAME", "HARNESS", "VERSION", "STATE", "TOOLS", "TOKENS", "PATH"];
            output::table(header, overview.toolkits.iter().map(row));
        }
        if context.json {
            overview.errors.iter().for_each(output::error);
        } else {
            print_problems(&overview);
        }
        access.close().await;
        Ok(exit_code(&overview))
    }
}

fn row(status: &supervisor::Status) -> [output::Cell; 7] {
    let colour = match status.state {
        State::Ready if status.error.is_none() => GOOD,
        State::Ready | State::Untrusted => WARY,
        State::Installing | State::Starting => BUSY,
        State::Failed => BAD,
        State::Idle => PLAIN,
        State::Disabled | State::Shadowed => DIM,
    };
    let tokens = match status.tokens {
        0 => "0".to_owned(),
        tokens @ ..1000 => format!("~{tokens}"),
        tokens => format!("~{:.1}k", tokens as f64 / 1000.0),
    };
    [
        (PLAIN, status.name.clone()),
        (PLAIN, if status.harness == Scope::Core { "core" } else { "project" }.into()),
        (PLAIN, status.version.clone()),
        (colour, status.state.to_string()),
        (PLAIN, status.tools.to_string()),
        (PLAIN, tokens),
        (DIM, shortened(&status.path)),
    ]
}

fn shortened(path: &str) -> String {
    let under = |base: Option<std::path::PathBuf>| {
        let base = base.filter(|base| base.parent().is_some())?;
        Some(std::path::Path::new(path).strip_prefix(base).ok()?.display().to_string())
    };
    let at_home = || under(std::env::home_dir()).map(|rest| format!("~/{rest}"));
    under(std::env::current_dir().ok()).or_else(at_home).unwrap_or_else(|| path.to_owned())
}
