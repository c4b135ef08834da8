//! `kitbag tools`

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::cli::context::{CommandContext, CommandFailure, CommandResult};
use crate::cli::host_access::access::{HostAccess, exit_code, print_problems};
use crate::cli::terminal::output::{self, BOLD, DIM, PLAIN};
use crate::endpoint::control;
use crate::mcp::{Json, Object, Request};

/// A search prints at most this many matches, unless `--json` is given.
const SHOWN: usize = 15;

/// List the tools, search them, or show one tool's arguments
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kitbag tools\n  kitbag tools who changed this line\n  kitbag tools git__blame"
)]
pub struct Tools {
    /// Words that describe a tool, or a tool's exact name to see its arguments [default: list all
    /// tools]
    query: Vec<String>,
    /// Show only the tools that this profile grants
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

impl Tools {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let query = Some(self.query.join(" ")).filter(|query| !query.trim().is_empty());
        if let Some(name) = &self.profile {
            let plan = context.harnesses()?.read();
            // A fault of the settings may be the reason that the profile is missing.
            let explain = |why| CommandFailure::usage(plan.faults.first().cloned().unwrap_or(why));
            plan.options.check_profile(name).map_err(explain)?;
        }
        let access = HostAccess::open(context).await?;
        access.settle().await;
        let params = Object::of(&json!({"query": query, "profile": self.profile}));
        let request = Request::new(control::TOOLS, params);
        let result = access.client.request(request, None).await?;
        let tools: Vec<_> = result.items("tools").iter().filter_map(Json::object).collect();
        match tools.first() {
            _ if context.json => output::json(&Json::from(result)),
            Some(best) if best.str("name").as_deref() == query.as_deref() => describe(best),
            Some(_) => {
                let shown = tools.iter().take(if query.is_some() { SHOWN } else { usize::MAX });
                output::table(["TOOL", "DESCRIPTION"], shown.map(row));
            }
            None if query.is_some() => output::note("No tool matches."),
            None => output::note("No tools."),
        }
        let overview = access.overview().await?;
        print_problems(&overview);
        access.close().await;
        Ok(exit_code(&overview))
    }
}

fn text(tool: &Object, member: &str) -> String {
    tool.str(member).unwrap_or_default().trim().to_owned()
}

fn row(tool: &Object) -> [output::Cell; 2] {
    let summary = text(tool, "description").lines().next().unwrap_or_default().to_owned();
    [(PLAIN, text(tool, "name")), (DIM, summary)]
}

fn describe(tool: &Object) {
    output::styled(BOLD, &text(tool, "name"));
    output::line(&format!("{}\n", text(tool, "description")));
    let schema: Value = tool.get("inputSchema").and_then(|it| it.decode().ok()).unwrap_or_default();
    let Some(arguments) = schema["properties"].as_object().filter(|all| !all.is_empty()) else {
        return output::line("It takes no arguments.");
    };
    // Values are shown from the schema's own text, since decoding rounds long numbers.
    let written = tool.get("inputSchema").and_then(|it| it.get("properties")?.object());
    let written: HashMap<_, _> = written.iter().flat_map(Object::iter).collect();
    let rows = arguments.iter().map(|(name, argument)| {
        let keyword = |keyword| written.get(name)?.get(keyword);
        let required = schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        let need = match keyword("default") {
            _ if required => "required".to_owned(),
            Some(default) => format!("default {}", shown(&default)),
            None => "optional".to_owned(),
        };
        let kinds = match keyword("enum").and_then(|choices| choices.items()) {
            Some(choices) => choices.iter().map(shown).collect(),
            None => types(argument),
        };
        let description = argument["description"].as_str().unwrap_or_default().to_owned();
        [(PLAIN, name.clone()), (PLAIN, kinds.join(" | ")), (PLAIN, need), (DIM, description)]
    });
    output::table(["ARGUMENT", "TYPE", "NEED", "DESCRIPTION"], rows);
}

/// Writes a value as JSON, with no needless escapes in a string.
fn shown(value: &Json) -> String {
    value.as_str().map_or(value.clone(), |text| Json::from(&*text)).text().to_owned()
}

/// Returns the JSON types that a schema names in `type`, `anyOf` or `oneOf`. References are not
/// followed.
pub fn types(schema: &Value) -> Vec<String> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let named = list("type").chain([&schema["type"]]).filter_map(Value::as_str).map(String::from);
    named.chain(list("anyOf").chain(list("oneOf")).flat_map(types)).collect()
}
