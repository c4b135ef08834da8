//! `kitbag setup`

use serde_json::json;

use super::ask_for_values::ValueQuestions;
use super::command_of;
use super::offer_clients::{ClientOffers, has_succeeded};
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::TargetHarness;
use crate::cli::inspecting::sync::sync;
use crate::cli::permissions::login::Login;
use crate::cli::permissions::trust::Trust;
use crate::cli::terminal::{output, prompt};
use crate::harness::{self, Urgency};
use crate::setup::{NeededValue, toolkits_of};
use crate::supervisor::{FailureKind, Report};

const HELP: &str = "\
The steps are trust, secrets, installs, logins and clients. Steps that are done are skipped, so \
you can run the command again after a pull.

Examples:
  kitbag setup
  kitbag setup --json          asks nothing, and lists what is missing";

/// Get a new machine or a fresh clone ready, asking for whatever is missing
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Setup {}

impl Setup {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        TargetHarness::open(context, false)?;
        // The steps are other commands, which print for a person. Under `--json`, stdout is for this
        // command's own result.
        let for_steps = CommandContext { json: false, ..context.clone() };
        let diverted = context.json.then(output::ResultsOnStderr::begin);
        let mut steps = Steps {
            context: &for_steps,
            may_ask: prompt::is_possible() && !context.json,
            questions: ValueQuestions::default(),
            offered_logins: Vec::new(),
        };
        let is_trusted = steps.trust().await?;
        let mut report = Report::default();
        let mut are_clients_well = true;
        if is_trusted {
            report = steps.start_toolkits().await?;
            let mut clients = ClientOffers::new(&for_steps, steps.may_ask)?;
            if clients.import().await? {
                report = steps.start_toolkits().await?;
            }
            are_clients_well = clients.connect().await?;
        }
        drop(diverted);

        let mut missing = NeededValue::all(&context.harnesses()?);
        missing.retain(NeededValue::is_missing);
        let is_ready =
            is_trusted && missing.is_empty() && report.failed.is_empty() && are_clients_well;
        print(context, is_trusted, &missing, &report);
        if is_ready && !context.json {
            output::line("kitbag is set up.");
        }
        Ok(if is_ready { Exit::Success } else { Exit::Failed })
    }
}

struct Steps<'a> {
    context: &'a CommandContext,
    may_ask: bool,
    questions: ValueQuestions,
    offered_logins: Vec<String>,
}

impl Steps<'_> {
    /// Asks for the trust that the project lacks, and says whether it has it now. A refusal ends the
    /// command.
    async fn trust(&self) -> Result<bool, CommandFailure> {
        let mut harnesses = self.context.harnesses()?;
        let Some(project) = harnesses.project().cloned() else { return Ok(true) };
        let may_run = harnesses.read().pending.changes.is_empty() && harnesses.is_trusted();
        // `--project` trusts for one run, but a client that starts kitbag needs the record.
        let is_recorded = harness::Trust::new(&self.context.dirs).covers(&project.base);
        let can_answer = self.may_ask || self.context.yes;
        if (may_run && is_recorded) || !can_answer || !project.root().is_dir() {
            return Ok(may_run);
        }
        command_of::<Trust>(&[])?.run(self.context).await?;
        Ok(true)
    }

    /// Asks for values, syncs and logs in, until nothing new comes up. A sync may fetch a toolkit
    /// whose `.env.example` names more values.
    async fn start_toolkits(&mut self) -> Result<Report, CommandFailure> {
        self.ask_for_values()?;
        loop {
            let model = self.context.harnesses()?.read().options.search_model.clone();
            let report = sync(self.context, None, model).await?;
            let has_new_values = self.ask_for_values()?;
            if !self.log_in(&report).await? && !has_new_values {
                output::outcomes(&report.lists(), &report, "There are no toolkits yet.");
                return Ok(report);
            }
        }
    }

    fn ask_for_values(&mut self) -> Result<bool, CommandFailure> {
        if self.may_ask { self.questions.ask(self.context) } else { Ok(false) }
    }

    /// Runs the logins that the sync has found wanting, and says whether any has succeeded.
    async fn log_in(&mut self, report: &Report) -> Result<bool, CommandFailure> {
        let mut has_logged_in = false;
        for name in lacking_logins(report) {
            if !self.may_ask || self.offered_logins.iter().any(|offered| offered == name) {
                continue;
            }
            self.offered_logins.push(name.into());
            if self.context.yes || prompt::confirm(&format!("Log in to `{name}` now?"), true) {
                let login: Login = command_of(&["--", name])?;
                has_logged_in |= has_succeeded(login.run(self.context).await);
            }
        }
        Ok(has_logged_in)
    }
}

fn lacking_logins(report: &Report) -> Vec<&str> {
    let needs_login =
        |name: &&str| report.causes.get(*name).is_some_and(|it| it.kind == FailureKind::Login);
    report.failed.iter().map(|failed| failed.name.as_str()).filter(needs_login).collect()
}

/// Prints what is left to do.
fn print(context: &CommandContext, is_trusted: bool, missing: &[NeededValue], report: &Report) {
    let mut described = Vec::new();
    let mut lacking_values = Vec::new();
    for value in missing {
        let NeededValue { name, description, .. } = value;
        let toolkits = toolkits_of(value.lacking(Urgency::Required));
        let more = description.as_ref().map(|text| format!("\n  {text}")).unwrap_or_default();
        output::error(&format!("{name} is missing, for {}{more}", toolkits.join(", ")));
        described.push(json!({"name": name, "toolkits": toolkits, "description": description}));
        lacking_values.extend(toolkits);
    }
    if !missing.is_empty() {
        output::note(
            "`kitbag secret set NAME` stores a value, and `kitbag setup` asks at a terminal.",
        );
    }
    for failed in report.failed.iter().filter(|it| !lacking_values.contains(&it.name.as_str())) {
        output::error(&failed.error);
    }
    if !is_trusted {
        output::error("this project, or a change to it, is not trusted; see `kitbag trust`");
    }
    if context.json {
        output::json(&json!({
            "missing": described, "trusted": is_trusted, "logins": lacking_logins(report),
            "failed": report.failed,
        }));
    }
}
