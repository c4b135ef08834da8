//! `kitbag prompts`

use super::{attend, content};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::access::{HostAccess, exit_code, print_problems};
use crate::cli::terminal::output::{self, DIM, PLAIN};
use crate::endpoint::control;
use crate::mcp::{Json, Object, Request, protocol};

/// List the prompts, or get one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag prompts\n  kitbag prompts notes__review topic=pricing")]
pub struct Prompts {
    /// The prompt to get, as the list names it [default: list the prompts]
    name: Option<String>,
    /// The prompt's arguments
    #[arg(value_name = "KEY=VALUE")]
    arguments: Vec<String>,
}

impl Prompts {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let arguments = self.arguments().map_err(CommandFailure::usage)?;
        let access = HostAccess::open(context).await?;
        let outcome = match &self.name {
            Some(name) => get(&access, name, arguments, context.json).await,
            None => list(&access, context.json).await,
        };
        access.close().await;
        outcome
    }

    fn arguments(&self) -> Result<Object, Diagnostic> {
        let mut arguments = Object::default();
        for pair in &self.arguments {
            let Some((key, value)) = pair.split_once('=') else {
                return Err(Diagnostic::new(format!("`{pair}` is not KEY=VALUE"))
                    .hint("put a value of several words in quotes, as in topic='next year'"));
            };
            if arguments.has(key) {
                return Err(Diagnostic::new(format!("the argument `{key}` is given twice")));
            }
            arguments.push(key, value.into());
        }
        Ok(arguments)
    }
}

async fn list(access: &HostAccess, as_json: bool) -> CommandResult {
    access.settle().await;
    let prompts = listed(access).await?;
    if as_json {
        let prompts = Json::array(prompts.iter().map(Json::from));
        output::json(&Json::from(Object::default().with("prompts", prompts)));
    } else {
        output::table(["PROMPT", "ARGUMENTS", "DESCRIPTION"], prompts.iter().map(row));
    }
    attend::warn_of_edits(access, None).await;
    let overview = access.overview().await?;
    print_problems(&overview);
    Ok(exit_code(&overview))
}

async fn listed(access: &HostAccess) -> Result<Vec<Object>, Diagnostic> {
    let result = access.client.request(Request::bare(protocol::LIST_PROMPTS), None).await?;
    Ok(result.items("prompts").iter().filter_map(Json::object).collect())
}

fn row(prompt: &Object) -> [output::Cell; 3] {
    let written = |(name, is_required)| if is_required { name } else { format!("[{name}]") };
    let arguments: Vec<_> = arguments_of(prompt).into_iter().map(written).collect();
    let name = prompt.str("name").unwrap_or_default().into_owned();
    [(PLAIN, name), (PLAIN, arguments.join(" ")), (DIM, content::summary(prompt))]
}

/// Gives the name of each argument, and whether it is required.
fn arguments_of(prompt: &Object) -> Vec<(String, bool)> {
    let arguments = prompt.items("arguments").into_iter().filter_map(|it| it.object());
    arguments
        .map(|it| (it.str("name").unwrap_or_default().into(), it.is_true("required")))
        .collect()
}

async fn get(access: &HostAccess, name: &str, arguments: Object, as_json: bool) -> CommandResult {
    attend::introduce(access).await?;
    let params = Object::default().with("name", name).with("arguments", &arguments);
    let request = Request::new(control::GET_PROMPT, attend::with_progress(params));
    let reply = attend::request(access, name, request).await?;
    attend::warn_of_edits(access, Some(name)).await;
    let result = match reply {
        Ok(result) => result,
        Err(why) => return Err(explain(access, name, &arguments, why).await?),
    };
    let messages = result.items("messages");
    if as_json {
        output::json(&Json::from(&result));
    } else {
        for message in messages.iter().filter_map(Json::object) {
            let role = message.str("role").unwrap_or_default();
            // The usual prompt is one message of the user's, which can then be piped as it is.
            if messages.len() > 1 || role != "user" {
                output::styled(DIM, &format!("{role}:"));
            }
            content::print_block(&message.object("content").unwrap_or_default());
        }
    }
    content::check_finished(name, &result)?;
    Ok(Exit::Success)
}

/// Tells a wrong name, or a missing argument, from a failure of the toolkit.
async fn explain(
    access: &HostAccess,
    name: &str,
    given: &Object,
    why: Diagnostic,
) -> Result<CommandFailure, Diagnostic> {
    access.settle().await;
    let overview = access.overview().await?;
    overview.errors.iter().for_each(output::error);
    let prompts = listed(access).await?;
    let Some(prompt) = prompts.iter().find(|it| it.str("name").as_deref() == Some(name)) else {
        // A toolkit that has failed has no list, and so may have the prompt all the same.
        let has_failed = exit_code(&overview) == Exit::Failed;
        return Ok(if has_failed { why.into() } else { CommandFailure::usage(why) });
    };
    let mut arguments = arguments_of(prompt).into_iter();
    match arguments.find(|(name, is_required)| *is_required && !given.has(name)) {
        Some((missing, _)) => Ok(CommandFailure::usage(why.hint(format!("give {missing}=VALUE")))),
        None => Ok(why.into()),
    }
}
