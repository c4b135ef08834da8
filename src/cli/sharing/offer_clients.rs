//! The steps of `setup` that offer to import from the clients on this machine, and to connect them.

use super::command_of;
use crate::cli::clients::connect::Connect;
use crate::cli::clients::import::Import;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::terminal::{output, prompt};
use crate::setup::PresentClient;
use crate::setup::clients::{ClientApp, ImportOutcome, ImportPlan};

pub struct ClientOffers<'a> {
    context: &'a CommandContext,
    /// This is false if nobody is there to answer. Only `--yes` then accepts an offer.
    may_ask: bool,
    present: Vec<PresentClient>,
    is_project: bool,
    imported: Vec<&'static ClientApp>,
}

impl<'a> ClientOffers<'a> {
    pub fn new(context: &'a CommandContext, may_ask: bool) -> Result<Self, CommandFailure> {
        let target = TargetHarness::open(context, false)?;
        let project = target.harnesses.project().map(|project| &*project.base);
        let present = PresentClient::all(&context.dirs, project, &target.programs());
        Ok(Self { context, may_ask, present, is_project: target.is_project(), imported: vec![] })
    }

    /// Offers to import the servers that kitbag lacks, and says whether any were imported.
    pub async fn import(&mut self) -> Result<bool, CommandFailure> {
        for PresentClient { client, .. } in &self.present {
            let names = self.servers_to_import(client)?;
            if names.is_empty() {
                continue;
            }
            // A person's own servers are seldom meant for one project, so there the default is no.
            let whom = if self.is_project { " for you in this project" } else { "" };
            let question = format!("Import {} from {}{whom}?", names.join(", "), client.title);
            if !self.agrees(&question, !self.is_project) {
                continue;
            }
            // The team's files stay as they were cloned.
            let flags: &[&str] = if self.is_project { &["--local"] } else { &[] };
            let import: Import = command_of(&[&[client.id], flags].concat())?;
            if has_succeeded(import.run(self.context).await) {
                self.imported.push(client);
            }
        }
        Ok(!self.imported.is_empty())
    }

    /// Offers to connect each client that does not start kitbag yet, or starts it past the user's
    /// own rules. Says whether all that were accepted have been connected, and all rules hold.
    pub async fn connect(&self) -> Result<bool, CommandFailure> {
        if self.present.is_empty() {
            output::note("Found no agent or editor here. `kitbag connect CLIENT` connects one.");
        }
        let mut is_all_well = true;
        for PresentClient { client, entry } in &self.present {
            let ClientApp { id, title, .. } = **client;
            if let Some(entry) = entry {
                output::note(&format!(
                    "{title} starts kitbag already, by {}.",
                    path_text(&entry.file)
                ));
                entry.obstacle.iter().for_each(output::warning);
                if entry.may_be_a_teammate_s {
                    is_all_well &= self.carry_rules(client).await?;
                }
                continue;
            }
            if !self.agrees(&format!("Connect {title}?"), true) {
                output::note(&format!("`kitbag connect {id}` connects {title}."));
                continue;
            }
            // In a project, the client needs its own servers for its other projects.
            let mut words = vec![id];
            let question =
                format!("Take the imported servers out of {title}, which would have them twice?");
            if !self.is_project && self.imported.contains(client) && self.agrees(&question, true) {
                words.push("--replace");
            }
            let connect: Connect = command_of(&words)?;
            is_all_well &= has_succeeded(connect.run(self.context).await);
        }
        Ok(is_all_well)
    }

    /// Offers to make the user's own rules hold under the team's entry, and says whether they do.
    async fn carry_rules(&self, client: &'static ClientApp) -> Result<bool, CommandFailure> {
        if !Connect::is_needed_for_rules(client, &TargetHarness::open(self.context, false)?) {
            return Ok(true);
        }
        let ClientApp { id, title, .. } = *client;
        if !self.agrees(&format!("Make your own rules in {title} hold for kitbag's tools?"), true) {
            output::error(&format!(
                "your own rules in {title} do not hold for kitbag's tools; run `kitbag connect {id}`"
            ));
            return Ok(false);
        }
        let connect: Connect = command_of(&[id])?;
        Ok(has_succeeded(connect.run(self.context).await))
    }

    fn agrees(&self, question: &str, default: bool) -> bool {
        self.context.yes || (self.may_ask && prompt::confirm(question, default))
    }

    fn servers_to_import(&self, client: &'static ClientApp) -> Result<Vec<String>, CommandFailure> {
        let target = TargetHarness::open_at(self.context, false, self.is_project)?;
        let TargetHarness { editor, harnesses, plan, .. } = &target;
        let places = (&self.context.dirs, &*target.here());
        let import = ImportPlan::new(&[client], editor, harnesses, plan, places);
        let rows = import.map_err(CommandFailure::usage)?.rows.into_iter();
        Ok(rows.filter(|row| row.outcome == ImportOutcome::Imported).map(|row| row.name).collect())
    }
}

/// Prints the failure of one step, if it has failed, so that the setup can go on with the next.
pub fn has_succeeded(step: CommandResult) -> bool {
    match step {
        Ok(exit) => exit == Exit::Success,
        Err(CommandFailure(_, why)) => {
            output::error(&why);
            false
        }
    }
}
