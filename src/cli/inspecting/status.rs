//! `kitbag status`

use serde_json::json;

use crate::cli::calling::{attend, search_model};
use crate::cli::context::{CommandContext, CommandFailure, CommandResult};
use crate::cli::editing::target::path_text;
use crate::cli::host_access::access::{HostAccess, exit_code, print_problems};
use crate::cli::host_access::hosts;
use crate::cli::terminal::output::{self, BAD, BUSY, DIM, GOOD, PLAIN, WARY};
use crate::harness::Scope;
use crate::install::{DataStatus, ToolkitData};
use crate::process::isolation::InForce;
use crate::supervisor;
use crate::supervisor::{Overview, State, no_such_toolkit};

/// Show each toolkit's state, what its tools cost in tokens, and why any has failed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kitbag status\n  kitbag status slack\n  kitbag status --json --project ~/work/shop"
)]
pub struct Status {
    /// Show only this toolkit, with the places of its log and its data
    name: Option<String>,
}

impl Status {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let access = HostAccess::open(context).await?;
        access.settle().await;
        // The host reads its search model on this request, so that the status can say what is missing.
        search_model::progress(&access).await?;
        let mut overview = access.overview().await?;
        for edited in attend::edited_toolkits(&access, None).await {
            edited.add_warning_to(&mut overview);
        }
        if let Some(name) = &self.name {
            overview.toolkits.retain(|status| status.name == *name);
            if overview.toolkits.is_empty() {
                overview.errors.iter().for_each(output::error);
                access.close().await;
                return Err(CommandFailure::usage(no_such_toolkit(name)));
            }
        }
        let data = add_data(context, &mut overview)?;
        overview.warnings.extend(hosts_that_trust(context).await?);
        if context.json {
            let mut json = json!(overview);
            let rows = json["toolkits"].as_array_mut().into_iter().flatten();
            for (row, data) in rows.zip(&data) {
                row["data"] = data.folder.as_deref().map(path_text).into();
            }
            output::json(&json);
        } else if overview.toolkits.is_empty() {
            output::note("No toolkits yet. Try `kitbag import`, `kitbag add` or `kitbag new`.");
        } else {
            let header =
                ["NAME", "HARNESS", "VERSION", "STATE", "TOOLS", "TOKENS", "ISOLATION", "PATH"];
            output::table(header, overview.toolkits.iter().map(row));
            if self.name.is_some() {
                print_places(&overview, &data);
            }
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

/// Returns a warning for each host that runs the toolkits of a project which is untrusted for this
/// command.
async fn hosts_that_trust(context: &CommandContext) -> Result<Vec<String>, CommandFailure> {
    let harnesses = context.harnesses()?;
    let mut warnings = Vec::new();
    if harnesses.is_trusted() {
        return Ok(warnings);
    }
    let is_run = |status: &supervisor::Status| {
        status.harness == Scope::Project
            && !matches!(status.state, State::Untrusted | State::Shadowed | State::Disabled)
    };
    for host in hosts::find(&context.dirs, &harnesses.roots()).await {
        let pid = host.hello.pid;
        if HostAccess::live(host).overview().await.is_ok_and(|it| it.toolkits.iter().any(is_run)) {
            warnings.push(format!(
                "The host with process id {pid} does run this project's toolkits, since it was \
                 started with --project. `kitbag trust --revoke` stops that."
            ));
        }
    }
    Ok(warnings)
}

/// Adds the warnings about each toolkit's data, and returns where each one's data is. The command
/// does this itself, since it reads whole installs, which would stall a host's one thread.
fn add_data(
    context: &CommandContext,
    overview: &mut Overview,
) -> Result<Vec<DataStatus>, CommandFailure> {
    let mut harnesses = context.harnesses()?;
    let plan = harnesses.read();
    let dirs = &context.dirs;
    let mut all = Vec::new();
    for status in &mut overview.toolkits {
        let harness = harnesses.locations().find(|location| location.scope == status.harness);
        let look =
            |harness| ToolkitData::find(dirs, &plan, harness, &status.name)?.status(dirs, &plan);
        let mut data = harness.map_or(Ok(DataStatus::default()), look).unwrap_or_else(|why| {
            DataStatus { warnings: vec![why.to_string()], ..DataStatus::default() }
        });
        status.warnings.append(&mut data.warnings);
        all.push(data);
    }
    Ok(all)
}

fn print_places(overview: &Overview, data: &[DataStatus]) {
    for log in overview.toolkits.iter().filter_map(|status| status.log.as_ref()) {
        output::line(&format!("Its log is {log}"));
    }
    for folder in data.iter().filter_map(|it| it.folder.as_deref()) {
        output::line(&format!("Its data is in {}", path_text(folder)));
    }
    for folder in data.iter().filter_map(|it| it.set_aside.as_deref()) {
        output::line(&format!("Data that it no longer uses is kept in {}", path_text(folder)));
    }
}

fn row(status: &supervisor::Status) -> [output::Cell; 8] {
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
    let version = match status.version.as_str() {
        "" => (DIM, "-".to_owned()),
        known => (PLAIN, known.to_owned()),
    };
    let isolation = match status.isolation {
        Some(in_force @ (InForce::Partial | InForce::Unenforced | InForce::Off)) => {
            (WARY, in_force.to_string())
        }
        Some(in_force) => (PLAIN, in_force.to_string()),
        None => (DIM, "-".into()),
    };
    [
        (PLAIN, status.name.clone()),
        (PLAIN, if status.harness == Scope::Core { "core" } else { "project" }.into()),
        version,
        (colour, status.state.to_string()),
        (PLAIN, status.tools.to_string()),
        (PLAIN, tokens),
        isolation,
        (DIM, shortened(&status.path)),
    ]
}

/// Writes a path relative to the working directory, or else to `~`, if it lies below either.
fn shortened(path: &str) -> String {
    let under = |base: Option<std::path::PathBuf>| {
        let base = base.filter(|base| base.parent().is_some())?;
        Some(std::path::Path::new(path).strip_prefix(base).ok()?.display().to_string())
    };
    let at_home =
        || under(std::env::home_dir()).map(|rest| format!("~{}{rest}", std::path::MAIN_SEPARATOR));
    under(std::env::current_dir().ok()).or_else(at_home).unwrap_or_else(|| path.to_owned())
}
