//! `kitbag call`

use serde_json::Value;

use super::tools::types;
use super::{attend, content};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::host_access::access::HostAccess;
use crate::cli::inspecting::trace;
use crate::cli::terminal::input::RequestInput;
use crate::cli::terminal::output;
use crate::endpoint::control;
use crate::mcp::{Json, Object, Request};

const HINT: &str = "give one JSON object in single quotes, or pairs such as limit=3";

/// Call a tool, answer its questions, and print its result
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag call git__log limit=3\n  \
    kitbag call sql__query '{\"sql\": \"select 1\"}'\n  kitbag call sql__query - < arguments.json\n  \
    kitbag call sql__query --arg-file sql=report.sql")]
pub struct Call {
    /// The tool, as `kitbag tools` names it
    tool: String,
    /// One JSON object (`-` reads it from stdin), or KEY=VALUE pairs typed by the tool's schema
    arguments: Vec<String>,
    /// Take an argument's value from a file, or from stdin given `-`
    #[arg(long, value_name = "KEY=FILE")]
    arg_file: Vec<String>,
    /// Print the messages to and from its toolkit on stderr
    #[arg(long)]
    trace: bool,
}

#[derive(Default)]
struct Arguments {
    object: Object,
    /// The `KEY=VALUE` pairs, whose types the tool's schema has yet to decide.
    pairs: Vec<(String, String)>,
}

impl Call {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let arguments =
            self.arguments(RequestInput::new(context)?).map_err(CommandFailure::usage)?;
        // A built-in tool can reach every toolkit, so for one of those the whole host must suit
        // this command.
        let tool = Some(&*self.tool).filter(|tool| !tool.starts_with("kitbag__"));
        let access = HostAccess::open_for(context, tool).await?;
        let calling = self.call(&access, arguments, context.json);
        let outcome = if self.trace {
            trace::of_own_calls(&access, context.json, calling).await
        } else {
            calling.await
        };
        access.close().await;
        outcome
    }

    fn arguments(&self, mut input: RequestInput) -> Result<Arguments, Diagnostic> {
        let mut given = Arguments::default();
        match &self.arguments[..] {
            [dash] if dash == "-" => given.object = parse_object(&input.read(dash)?)?,
            [json] if json.trim_start().starts_with(['{', '[']) => {
                given.object = parse_object(json)?
            }
            pairs => {
                for pair in pairs {
                    let malformed =
                        || Diagnostic::new(format!("`{pair}` is not KEY=VALUE")).hint(HINT);
                    let (key, value) = pair.split_once('=').ok_or_else(malformed)?;
                    given.pairs.push((key.into(), value.into()));
                }
            }
        }
        for pair in &self.arg_file {
            let malformed = || Diagnostic::new(format!("`--arg-file {pair}` is not KEY=FILE"));
            let (key, file) = pair.split_once('=').ok_or_else(malformed)?;
            if given.object.has(key) || given.pairs.iter().any(|(other, _)| other == key) {
                return Err(Diagnostic::new(format!("the argument `{key}` is given twice")));
            }
            given.pairs.push((key.into(), input.read(file)?));
        }
        Ok(given)
    }

    async fn call(
        &self,
        access: &HostAccess,
        arguments: Arguments,
        as_json: bool,
    ) -> CommandResult {
        attend::introduce(access).await?;
        let named = Object::default().with("name", &*self.tool);
        let look_up = Request::new(control::TOOL, named.clone());
        let Arguments { object: mut arguments, pairs } = arguments;
        if !pairs.is_empty() {
            let tool = access.client.request(look_up.clone(), None);
            add_typed(&mut arguments, pairs, &access.showing_progress(tool).await?);
        }
        let params = attend::with_progress(named.with("arguments", arguments));
        let request = Request::new(control::CALL, params);
        let result = attend::request(access, &self.tool, request).await?;
        attend::warn_of_edits(access, Some(&self.tool)).await;
        let result = match result {
            Ok(result) => result,
            Err(why) => {
                let unreadable = access.overview().await?.errors;
                unreadable.iter().for_each(output::error);
                let is_unknown = access.client.request(look_up, None).await?.get("name").is_none();
                let is_usage = is_unknown || !unreadable.is_empty();
                return Err(if is_usage { CommandFailure::usage(why) } else { why.into() });
            }
        };
        if as_json {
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

fn parse_object(text: &str) -> Result<Object, Diagnostic> {
    let bad = |cause: String| {
        Diagnostic::new("the arguments are not a JSON object").cause(cause).hint(HINT)
    };
    let json: Json = serde_json::from_str(text).map_err(|error| bad(error.to_string()))?;
    json.object().ok_or_else(|| bad("they are JSON of another kind".into()))
}

/// Adds the pairs to the arguments. A value is a string if the schema allows one, and otherwise
/// JSON if it parses as such.
fn add_typed(arguments: &mut Object, pairs: Vec<(String, String)>, tool: &Object) {
    let schema: Value = tool.get("inputSchema").and_then(|it| it.decode().ok()).unwrap_or_default();
    for (key, value) in pairs {
        let takes_text = types(&schema["properties"][&key]).iter().any(|kind| kind == "string");
        let json = if takes_text { None } else { serde_json::from_str(&value).ok() };
        arguments.push(&key, json.unwrap_or_else(|| Json::from(&*value)));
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
