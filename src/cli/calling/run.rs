//! `kitbag run`

use std::io::IsTerminal;

use super::arguments::ArgumentWords;
use super::attend;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::access::HostAccess;
use crate::cli::terminal::input::RequestInput;
use crate::cli::terminal::output;
use crate::endpoint::control;
use crate::engine;
use crate::mcp::{Json, Object, Request};

/// Run a script that chains tools, and print what it returns
#[derive(clap::Args)]
#[command(after_help = "A script is the body of an async JavaScript function. It has \
    `await call(NAME, ARGUMENTS)`, `await search(QUERY)`, `console.log`, \
    and its own arguments in `args`.\n\n\
    Examples:\n  kitbag run report.js days=7\n  echo 'return await call(\"git__log\", {limit: 3})' | kitbag run -")]
pub struct Run {
    /// The file that holds the script; `-` reads it from stdin
    file: String,
    #[command(flatten)]
    arguments: ArgumentWords,
}

impl Run {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        engine::check_support().map_err(CommandFailure::usage)?;
        let mut input = RequestInput::new(context)?;
        let args = self.arguments.read(&mut input).map_err(CommandFailure::usage)?.typed_by(None);
        let script = input.read(&self.file).map_err(CommandFailure::usage)?;
        let access = HostAccess::open(context).await?;
        let result = run_script(&access, &script, args).await;
        let unreadable = access.overview().await.unwrap_or_default().errors;
        access.close().await;

        let result = result?;
        let has_failed = result.is_true("isError");
        if context.json {
            output::json(&Json::from(&result));
        } else {
            let blocks = result.items("content");
            let mut texts =
                blocks.iter().filter_map(|it| Some(it.get("text")?.as_str()?.into_owned()));
            let first = texts.next().unwrap_or_default();
            for note in texts {
                output::note(&note);
            }
            if has_failed { output::error(&first) } else { output::verbatim(&first) }
        }
        if has_failed && !unreadable.is_empty() {
            unreadable.iter().for_each(output::error);
            return Ok(Exit::Usage);
        }
        Ok(if has_failed { Exit::Failed } else { Exit::Success })
    }
}

async fn run_script(access: &HostAccess, script: &str, args: Object) -> Result<Object, Diagnostic> {
    attend::introduce(access).await?;
    let job = Object::default().with("script", script).with("args", args);
    let mut params = Object::default().with("arguments", job);
    // A script reports each call that it makes, which is worth a redrawn line but not a line each.
    if std::io::stderr().is_terminal() {
        params = attend::with_progress(params);
    }
    let result = attend::request(access, "the script", Request::new(control::RUN, params)).await?;
    attend::warn_of_edits(access, None).await;
    result
}
