//! `kitbag call`

use super::arguments::{ArgumentWords, GivenArguments};
use super::{attend, content};
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::access::HostAccess;
use crate::cli::inspecting::trace;
use crate::cli::terminal::input::RequestInput;
use crate::cli::terminal::output;
use crate::endpoint::control;
use crate::mcp::{Json, Object, Request};

/// Call a tool, answer its questions, and print its result
#[derive(clap::Args)]
#[command(after_help = "\
In KEY=VALUE, the value is text if the tool's schema allows text. Otherwise it is read as JSON, \
if it is valid JSON.

Examples:
  kitbag call git__log limit=3
  kitbag call sql__query '{\"sql\": \"select 1\"}'
  kitbag call sql__query - < arguments.json
  kitbag call sql__query --arg-file sql=report.sql")]
pub struct Call {
    /// The tool, as `kitbag tools` names it
    tool: String,
    #[command(flatten)]
    arguments: ArgumentWords,
    /// Also print the messages to and from the toolkit, on stderr
    #[arg(long)]
    trace: bool,
}

impl Call {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let arguments =
            self.arguments.read(&mut RequestInput::new(context)?).map_err(CommandFailure::usage)?;
        // A built-in tool can reach every toolkit, so for one of those the whole host must suit
        // this command.
        let tool = Some(&*self.tool).filter(|tool| !tool.starts_with("kitbag__"));
        let access = HostAccess::open_for(context, tool).await?;
        let calling = self.call(&access, arguments, context);
        let outcome = if self.trace {
            trace::of_own_calls(&access, context.json, calling).await
        } else {
            calling.await
        };
        access.close().await;
        outcome
    }

    async fn call(
        &self,
        access: &HostAccess,
        arguments: GivenArguments,
        context: &CommandContext,
    ) -> CommandResult {
        attend::introduce(access).await?;
        let named = Object::default().with("name", &*self.tool);
        let look_up = Request::new(control::TOOL, named.clone());
        let mut tool = Object::default();
        if arguments.needs_schema() {
            tool = access.showing_progress(access.client.request(look_up.clone(), None)).await?;
        }
        let arguments = arguments.typed_by(tool.get("inputSchema"));
        let params = attend::with_progress(named.with("arguments", arguments));
        let request = Request::new(control::CALL, params);
        let result = attend::request(access, &self.tool, request).await?;
        attend::warn_of_edits(access, Some(&self.tool)).await;
        let result = match result {
            Ok(result) => result,
            Err(mut why) => {
                let unreadable = access.overview().await?.errors;
                unreadable.iter().for_each(output::error);
                let is_unknown = access.client.request(look_up, None).await?.get("name").is_none();
                if is_unknown
                    && let Ok(mut harnesses) = context.harnesses()
                    && let Some(hint) =
                        super::filtered::hint_for(&self.tool, &harnesses.read(), &context.dirs)
                {
                    why = why.also_hint(&hint);
                }
                let is_usage = is_unknown || !unreadable.is_empty();
                return Err(if is_usage { CommandFailure::usage(why) } else { why.into() });
            }
        };
        if context.json {
            output::json(&Json::from(&result));
        } else {
            print(&result);
        }
        content::check_finished(&self.tool, &result)?;
        if !result.is_true("isError") {
            return Ok(Exit::Success);
        }
        let unreadable = access.overview().await.unwrap_or_default().errors;
        unreadable.iter().for_each(output::error);
        Ok(if unreadable.is_empty() { Exit::Failed } else { Exit::Usage })
    }
}

fn print(result: &Object) {
    let blocks = result.items("content");
    for block in blocks.iter().filter_map(Json::object) {
        content::print_block(&block);
    }
    if blocks.is_empty()
        && let Some(structured) = result.get("structuredContent")
    {
        output::json(structured);
    }
}
