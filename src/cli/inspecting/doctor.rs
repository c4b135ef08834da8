//! `kitbag doctor`

use serde_json::json;

use crate::cli::context::{CommandContext, CommandResult, Exit};
use crate::cli::terminal::output::{self, BAD, BOLD, PLAIN, WARY};
use crate::setup::doctor::{self, Check, Finding, Severity};

/// Check runtimes, settings, trust, secrets, the sandbox and clients, and say what to mend
#[derive(clap::Args)]
#[command(after_help = "No toolkit is installed or started; `kitbag sync` does that.\n\n\
                        Example:\n  kitbag doctor")]
pub struct Doctor;

impl Doctor {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut harnesses = context.harnesses()?;
        let plan = harnesses.read();
        let checks = doctor::run_checks(&harnesses, &plan, &context.dirs).await;
        if context.json {
            output::json(&json!({"checks": checks}));
        } else {
            checks.iter().for_each(print);
        }
        let mut findings = checks.iter().flat_map(|check| &check.findings);
        Ok(if !plan.faults.is_empty() {
            Exit::Usage
        } else if findings.any(|finding| finding.level == Severity::Error) {
            Exit::Failed
        } else {
            Exit::Success
        })
    }
}

fn print(check: &Check) {
    output::styled(BOLD, check.name);
    for Finding { level, detail } in &check.findings {
        let (style, label) = match level {
            Severity::Ok => (PLAIN, "ok"),
            Severity::Warning => (WARY, "warning"),
            Severity::Error => (BAD, "error"),
        };
        let detail = detail.to_string().replace('\n', "\n         ");
        output::styled(style, &format!("  {label:<9}{detail}"));
    }
}
