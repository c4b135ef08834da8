//! `kitbag rename`

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::json;
use tokio::time::timeout;

use super::target::{TargetHarness, path_text};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::hosts::{self, RunningHost};
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::endpoint::control::UNTIL_STOPPED;
use crate::harness::{RenameRecord, check_name};
use crate::mcp::{Object, Request};
use crate::setup::clients::RenameReport;
use crate::setup::edit::Transaction;
use crate::setup::rename::ToolkitRename;

/// A running call gets this long to finish.
const STOP_WAIT: Duration = Duration::from_secs(30);

/// Give a toolkit another name, with its lock, data, login and rules
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kitbag rename server-memory notes\n  kitbag rename github work --global"
)]
pub struct Rename {
    /// The toolkit's present name
    #[arg(value_name = "OLD")]
    name: String,
    /// The new name, which also becomes the prefix of its tools unless its entry sets `prefix`
    new: String,
    /// Rename a toolkit of the core harness, even in a project
    #[arg(long)]
    global: bool,
}

impl Rename {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let Self { name, new, .. } = &self;
        check_name(new).map_err(CommandFailure::usage)?;
        let mut target = TargetHarness::open(context, self.global)?;
        target.require_trust()?;
        let transaction = target.begin(&format!("rename {name} {new}"))?;
        let mut report = RenameReport::default();
        if !transaction.was_done_already() || target.toolkit(name).is_ok() {
            let outcome = self.rename(&target, transaction).await;
            // The hosts have stopped the toolkit, and start it again under whichever name it has.
            hosts::reread(&context.dirs, &target.harnesses).await;
            report = outcome?;
        }

        let files: Vec<_> = report.client_files.iter().map(|file| path_text(file)).collect();
        if context.json {
            output::json(&json!({
                "name": new, "from": name, "harness": target.editor.location.scope,
                "clientFiles": files, "warnings": report.warnings,
            }));
        } else {
            output::line(&format!("Renamed `{name}` to `{new}`."));
            for file in &files {
                output::line(&format!("Updated the rules for its tools in {file}."));
            }
        }
        report.warnings.iter().for_each(output::warning);
        Ok(Exit::Success)
    }

    async fn rename(
        &self,
        target: &TargetHarness<'_>,
        mut transaction: Transaction,
    ) -> Result<RenameReport, CommandFailure> {
        let TargetHarness { context, harnesses, plan, editor } = target;
        let name = &self.name;
        let not_renamed = |why: Diagnostic| why.within(format!("`{name}` was not renamed"));
        let refused = |why| CommandFailure::usage(not_renamed(why));
        RenameRecord::read(&context.dirs, &editor.location).check_idle().map_err(refused)?;
        let [entry] = target.toolkit(name)?[..] else {
            let why = Diagnostic::new("two toolkits of this harness have that name");
            return Err(refused(why.hint("rename the entry in the settings by hand")));
        };
        target.check_free(&self.new)?;
        let rename = ToolkitRename::new(&context.dirs, (harnesses, plan), editor, entry, &self.new);
        let rename = rename.map_err(refused)?;

        let mut interrupts = Interrupts::all()?;
        rename.announce(&mut transaction).map_err(refused)?;
        interrupts.unless(until_stopped(target, name)).await?.map_err(not_renamed)?;
        let report = rename.apply(&mut transaction).map_err(refused)?;
        transaction.commit()?;
        Ok(report)
    }
}

/// Waits until no host has a process of the toolkit. One that went on could write to the old
/// folder, or beside its successor.
pub(super) async fn until_stopped(
    target: &TargetHarness<'_>,
    name: &str,
) -> Result<(), Diagnostic> {
    let found = hosts::find_all(&target.context.dirs, &target.harnesses.roots()[..1]).await;
    let root = target.editor.location.root();
    if let Some(host) = found.incompatible.iter().find(|it| it.identity.roots.contains(&root)) {
        return Err(host.mismatch());
    }
    let wait = async |host: &RunningHost| {
        let request = Request::new(UNTIL_STOPPED, Object::default().with("name", name));
        // The request fails only if the host has ended, and its toolkits with it.
        let stopped = timeout(STOP_WAIT, host.client.request(request, None)).await;
        stopped.map(drop).map_err(|_| {
            let pid = host.hello.pid;
            Diagnostic::new(format!("the host with process id {pid} is still using it"))
                .hint("try again once its calls and tasks have ended")
        })
    };
    let serving = found.compatible.iter().filter(|host| host.hello.roots.contains(&root));
    try_join_all(serving.map(wait)).await.map(drop)
}
