//! `kitbag approve`

use futures_util::future::join_all;
use serde_json::json;

use crate::Diagnostic;
use crate::audit::caller_label;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::hosts::{self, RunningHost};
use crate::cli::terminal::output::{self, BOLD, DIM};
use crate::endpoint::control::{SETTLE, WAITING, WaitingCalls};
use crate::gateway::WaitingCall;
use crate::mcp::{Object, Request};

/// List the calls that wait for approval, or approve or refuse one
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kitbag approve\n  kitbag approve 3f9c01ab\n  kitbag approve 3f9c01ab --deny"
)]
pub struct Approve {
    /// The id of the call to approve, as the list shows it [default: list the calls]
    id: Option<String>,
    /// Refuse the call instead
    #[arg(long, requires = "id")]
    deny: bool,
}

impl Approve {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let found = hosts::find_all(&context.dirs, &context.harnesses()?.roots()).await;
        let hosts = found.warn_of_incompatible();
        let waiting = waiting(&hosts).await;
        let Some(id) = &self.id else {
            if context.json {
                output::json(&WaitingCalls { waiting });
            } else {
                print(&waiting);
            }
            return Ok(Exit::Success);
        };
        let call = waiting.iter().find(|call| call.id == *id);
        let is_settled = settle(&hosts, id, !self.deny).await;
        let name = match call {
            Some(call) if is_settled => &call.name,
            _ => {
                let why = Diagnostic::new(format!("no call `{id}` is waiting"))
                    .cause("it may have been settled, cancelled or timed out")
                    .hint("`kitbag approve` lists those that are");
                return Err(CommandFailure::usage(why));
            }
        };
        let text = format!("{} {name}.", if self.deny { "Refused" } else { "Approved" });
        context.print(json!({"id": id, "name": name, "approved": !self.deny}), &text);
        Ok(Exit::Success)
    }
}

/// Lists the waiting calls of all hosts, oldest first. A host that has just ended has none.
async fn waiting(hosts: &[RunningHost]) -> Vec<WaitingCall> {
    let asked =
        hosts.iter().map(|host| host.client.ask::<WaitingCalls>(WAITING, Object::default()));
    let mut all: Vec<_> =
        join_all(asked).await.into_iter().flatten().flat_map(|it| it.waiting).collect();
    all.sort_by(|a, b| a.since.cmp(&b.since));
    all
}

/// Approves or refuses a call, and says whether any of the hosts had it.
async fn settle(hosts: &[RunningHost], id: &str, approve: bool) -> bool {
    let request = Request::new(SETTLE, Object::of(&json!({"id": id, "approve": approve})));
    let answers = join_all(hosts.iter().map(|it| it.client.request(request.clone(), None))).await;
    answers.iter().flatten().any(|answer| answer.is_true("settled"))
}

/// Prints the waiting calls. No argument is cut short, since a person approves what they see.
fn print(waiting: &[WaitingCall]) {
    for WaitingCall { id, name, arguments, principal, client, .. } in waiting {
        output::styled(BOLD, &format!("{id}  {}", name.escape_debug()));
        let caller = caller_label(principal, Some(client));
        output::styled(DIM, &format!("  from {}", caller.escape_debug()));
        for (key, value) in arguments.object().unwrap_or_default().iter() {
            output::line(&format!("  {}: {}", key.escape_debug(), value.text()));
        }
    }
    output::note(match waiting {
        [] => "No call is waiting.",
        _ => "Run `kitbag approve ID`, or refuse one with `kitbag approve ID --deny`.",
    });
}
