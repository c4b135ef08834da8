//! `kitbag check`

use serde_json::json;

use crate::check::{CheckFinding, CheckReport, check_toolkit};
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::hosts;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output::{self, BAD, BOLD, GOOD, WARY};
use crate::harness::{Entry, Harnesses, Plan, Scope, Verdict, remember};
use crate::install::SourceFetcher;
use crate::setup::doctor::Severity;
use crate::supervisor::no_such_toolkit;

/// Start a toolkit, judge it as strict clients would, and run its examples
#[derive(clap::Args)]
#[command(after_help = "\
    The check runs beside any host, on copies of the toolkit's folder and data.\n\n\
    Examples:\n  kitbag check\n  kitbag check jira --json")]
pub struct Check {
    /// Check only this toolkit [default: all that are enabled]
    name: Option<String>,
}

impl Check {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut harnesses = context.harnesses()?;
        let mut interrupts = Interrupts::all()?;
        let plan = interrupts.unless(self.fetched_plan(context, &mut harnesses)).await?;
        plan.faults.iter().for_each(output::error);
        // Isolation hides the secrets of the harnesses that are known.
        for location in harnesses.locations() {
            remember(location, &context.dirs);
        }
        let mut reports = Vec::new();
        for entry in self.entries(&plan)? {
            if !context.json {
                output::styled(BOLD, &entry.name);
            }
            let has_host = has_host(context, &harnesses, entry).await;
            let checking = check_toolkit(&context.dirs, &plan, entry, has_host);
            let report = interrupts.unless(Box::pin(checking)).await?;
            if !context.json {
                print(&report);
            }
            reports.push(report);
        }
        if context.json {
            output::json(&json!({"toolkits": reports}));
        } else if reports.is_empty() {
            output::note("No toolkits to check.");
        }
        Ok(if !plan.faults.is_empty() {
            Exit::Usage
        } else if reports.iter().any(CheckReport::has_error) {
            Exit::Failed
        } else {
            Exit::Success
        })
    }

    /// Reads the plan, with the git sources of the toolkits to check fetched. A toolkit whose source
    /// cannot be fetched is broken in it.
    async fn fetched_plan(&self, context: &CommandContext, harnesses: &mut Harnesses) -> Plan {
        let plan = harnesses.read();
        let mut fetches = Vec::new();
        for entry in self.entries(&plan).unwrap_or_default() {
            if let Verdict::Run(spec) = &entry.verdict
                && spec.is_unfetched()
            {
                fetches.push((spec, SourceFetcher::fetch_for(spec, &context.dirs).await));
            }
        }
        if fetches.is_empty() {
            return plan;
        }
        let mut fetched = harnesses.read();
        for (spec, outcome) in fetches {
            if let Err(why) = outcome
                && let Some(entry) = fetched.entries.iter_mut().find(|it| it.name == spec.name)
            {
                entry.verdict = Verdict::Broken(why);
            }
        }
        fetched
    }

    fn entries<'a>(&self, plan: &'a Plan) -> Result<Vec<&'a Entry>, CommandFailure> {
        let mut entries = plan.entries.iter().filter(|entry| entry.verdict != Verdict::Shadowed);
        let Some(name) = &self.name else {
            return Ok(entries.filter(|entry| entry.verdict != Verdict::Disabled).collect());
        };
        match entries.find(|entry| entry.name == *name) {
            Some(entry) => Ok(vec![entry]),
            None => Err(CommandFailure::usage(no_such_toolkit(name))),
        }
    }
}

/// Tells whether any host has the entry's harness. Every project's hosts run the core toolkits.
async fn has_host(context: &CommandContext, harnesses: &Harnesses, entry: &Entry) -> bool {
    let mut roots = harnesses.roots();
    if entry.scope == Scope::Core {
        roots.truncate(1);
    }
    !hosts::find_all(&context.dirs, &roots).await.is_empty()
}

fn print(report: &CheckReport) {
    for CheckFinding { level, summary, hint } in &report.findings {
        let (style, label) =
            if *level == Severity::Error { (BAD, "error") } else { (WARY, "warning") };
        let hint = hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        let text = format!("{summary}{hint}").replace('\n', "\n           ");
        output::styled(style, &format!("  {label:<9}{text}"));
    }
    if !report.has_error() {
        let tools = counted(report.tools, "tool");
        let examples = counted(report.passed_examples, "example");
        output::styled(GOOD, &format!("  {:<9}{tools} listed, {examples} passed", "ok"));
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
