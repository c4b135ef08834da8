//! `kitbag sync`

use crate::cli::calling::search_model;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::detect;
use crate::cli::editing::target::TargetHarness;
use crate::cli::host_access::access::HostAccess;
use crate::cli::host_access::hosts;
use crate::cli::terminal::output;
use crate::harness::{SearchModel, Verdict};
use crate::setup::versions::HarnessLock;
use crate::supervisor::{Report, no_such_toolkit};

/// The name under which a report holds a failure of the search model.
const SEARCH_MODEL: &str = "kitbag.search.model";
pub const UNTRUSTED: &str =
    "this project is untrusted, so none of its toolkits runs here; see `kitbag trust`";

/// Reload the running hosts or, if none runs, install and check every toolkit
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag sync\n  kitbag sync slack\n  kitbag sync --detect")]
pub struct Sync {
    /// Restart this toolkit, whether or not it has changed
    name: Option<String>,
    /// First find out which services the project uses, and propose toolkits for them
    #[arg(long, conflicts_with = "name")]
    detect: bool,
    /// Fail, and start nothing, unless kitbag.lock covers every toolkit
    #[arg(long, conflicts_with = "detect")]
    locked: bool,
}

impl Sync {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if let Some(name) = &self.name {
            require_toolkit(context, name)?;
        }
        let detected = if self.detect { Some(detect::propose(context).await?) } else { None };
        let mut report = if self.locked { check_lock(context)? } else { Report::default() };
        report.retain(|name| {
            self.name.as_ref().is_none_or(|only| only == name) || name == Report::SETTINGS
        });
        if report.failed.is_empty() {
            let model = context.harnesses()?.read().options.search_model.clone();
            report = sync(context, self.name.as_deref(), model).await?;
        }
        if context.json {
            let mut result = serde_json::json!(report);
            if let Some(detected) = detected {
                result["detected"] = detected.into();
            }
            output::json(&result);
        } else {
            output::outcomes(&report.lists(), &report, "No toolkits to sync.");
        }
        output::failures(&report);
        Ok(match &report.failed[..] {
            [] => Exit::Success,
            failed if failed.iter().any(|it| it.name == Report::SETTINGS) => Exit::Usage,
            _ => Exit::Failed,
        })
    }
}

/// Returns a report that fails each toolkit which the lock does not cover. The lock is the
/// project's, or core's outside a project.
fn check_lock(context: &CommandContext) -> Result<Report, CommandFailure> {
    let target = TargetHarness::open(context, false)?;
    target.require_trust()?;
    let TargetHarness { harnesses, plan, editor, .. } = &target;
    let mut report = Report::default();
    match HarnessLock::open(harnesses, plan, &editor.location, &context.dirs) {
        Ok(lock) => {
            for (name, why) in &lock.problems(plan) {
                report.fail(name, why);
            }
        }
        Err(fault) => {
            for entry in &plan.entries {
                if let Verdict::Broken(why) = &entry.verdict {
                    let summary = format!("toolkit `{}` cannot be used", entry.name);
                    report.fail(&entry.name, why.clone().within(summary));
                }
            }
            if report.failed.is_empty() {
                report.fail(Report::SETTINGS, fault);
            }
        }
    }
    Ok(report)
}

/// Refuses a name that no toolkit has. Unreadable settings may be why the name is missing, so then
/// the sync goes on, and its report names them.
fn require_toolkit(context: &CommandContext, name: &str) -> Result<(), CommandFailure> {
    let plan = context.harnesses()?.read();
    if !plan.faults.is_empty() || plan.entries.iter().any(|entry| entry.name == name) {
        return Ok(());
    }
    Err(CommandFailure::usage(no_such_toolkit(name)))
}

/// Syncs every host on this harness, or checks the toolkits if no host runs. If a `model` is given,
/// it is fetched first, and the sync ends only when every tool has its vector.
pub async fn sync(
    context: &CommandContext,
    name: Option<&str>,
    model: Option<SearchModel>,
) -> Result<Report, CommandFailure> {
    let mut readied = match &model {
        Some(model) => search_model::fetch(model, &context.dirs).await,
        None => Ok(()),
    };
    let harnesses = context.harnesses()?;
    if !harnesses.is_trusted() {
        output::warning(UNTRUSTED);
    }
    // Outside a project, this finds every host that runs this core, whichever project it has.
    let found = hosts::find_serving(&context.dirs, &harnesses.roots()).await;
    let mut hosts: Vec<_> = found.compatible.into_iter().map(HostAccess::live).collect();
    if hosts.is_empty() && found.incompatible.is_empty() {
        hosts.push(HostAccess::own(context, harnesses).await);
    }
    let reports = futures_util::future::join_all(hosts.iter().map(|host| host.sync(name))).await;
    for host in hosts {
        if model.is_some() && readied.is_ok() {
            readied = search_model::await_vectors(&host).await;
        }
        host.close().await;
    }
    let mut merged = Report::default();
    for report in reports {
        merged.merge(report?);
    }
    for host in found.incompatible {
        merged.fail(&format!("host {}", host.identity.pid), host.mismatch());
    }
    if let Err(why) = readied {
        merged.fail(SEARCH_MODEL, why);
    }
    Ok(merged)
}
