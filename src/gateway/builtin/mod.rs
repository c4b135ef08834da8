//! Running kitbag's own tools and prompts.

mod add;
mod builder;
pub mod definitions;
mod prompts;
mod status;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::authorize::Authorizer;
use super::call::{Call, CallFailure, CallResult, Method};
use super::principal_state::ClientState;
use super::script::{self, ScriptHost};
use super::toolkits::Toolkits;
use crate::mcp::listing::Kind;
use crate::mcp::{Json, Object, RpcError};
use definitions::Builtin;
use status::structured;

#[derive(Deserialize)]
struct SearchArguments {
    query: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct RunArguments {
    script: String,
    /// `kitbag run` passes these on from its command line.
    args: Option<Json>,
}

pub async fn run(
    builtin: Builtin,
    call: &Call<'_>,
    state: &ClientState,
    host: &dyn ScriptHost,
    authorizer: &Authorizer<'_>,
) -> CallResult {
    let toolkits = host.toolkits();
    if call.method == Method::Complete {
        return Ok(no_completions());
    }
    check_offered(builtin, call, toolkits).await?;
    let client = call.client();
    let result = match builtin {
        Builtin::Sync => status::sync_tool(toolkits, &arguments(call)?, client).await,
        Builtin::SyncPrompt => prompt(&prompts::sync(toolkits, &arguments(call)?, client).await),
        Builtin::Status => status::status_tool(toolkits, &arguments(call)?, client).await,
        Builtin::Search => {
            let SearchArguments { query, limit } = arguments(call)?;
            let tools = toolkits.best_matches(&query, limit, client).await;
            structured(&Json::from(Object::default().with("tools", tools)))
        }
        Builtin::Run => {
            let RunArguments { script, args } = arguments(call)?;
            script::run(host, call, &script, &args.unwrap_or(Json::EMPTY)).await
        }
        Builtin::Read => state.principal.pages.read(arguments(call)?),
        Builtin::New => builder::new_tool(toolkits, arguments(call)?).await,
        Builtin::Add => add::add_tool(toolkits, authorizer, call, arguments(call)?).await?,
        Builtin::BuildPrompt => prompt(&prompts::build_toolkit(&arguments(call)?, call.view())),
        // `Call::new` has turned these into a call of the tool that they name, unless they name
        // none.
        Builtin::Call | Builtin::CallReadOnly => {
            return Err(misfit(call, "`name` must be a string"));
        }
    };
    // An agent takes its next turn as soon as it has the answer, with the tools that it knows then.
    if matches!(builtin, Builtin::Sync | Builtin::SyncPrompt | Builtin::New | Builtin::Add) {
        state.list_notifiers.flush().await;
    }
    Ok(result)
}

/// Checks a call that came through `kitbag__call` or `kitbag__call_readonly`.
pub async fn check_indirect_call(call: &Call<'_>, toolkits: &Toolkits) -> Result<(), CallFailure> {
    let Some(via) = call.via else { return Ok(()) };
    check_offered(via, call, toolkits).await?;
    if Builtin::named(Kind::Tool, &call.name).is_some() {
        return Err(call.refusal(format!("{} is built in: call it directly.", call.name)));
    }
    if !call.request.params.get("arguments").is_some_and(Json::is_object) {
        return Err(call.refusal("`arguments` must be an object.".into()));
    }
    Ok(())
}

pub fn no_completions() -> Object {
    Object::of(&json!({"completion": {"values": []}}))
}

async fn check_offered(
    builtin: Builtin,
    call: &Call<'_>,
    toolkits: &Toolkits,
) -> Result<(), RpcError> {
    let unmet_need = || toolkits.visible(call.client(), |it| builtin.unmet_need(it, call.view()));
    if unmet_need().is_some() {
        toolkits.await_lists(call.client()).await;
    }
    let Some(need) = unmet_need() else { return Ok(()) };
    Err(RpcError::invalid_params(format_args!("Unknown name: {} needs {need}", builtin.name())))
}

fn arguments<T: DeserializeOwned>(call: &Call<'_>) -> Result<T, CallFailure> {
    let given = call.request.params.get("arguments").filter(|it| !it.is_null());
    given.unwrap_or(&Json::EMPTY).decode().map_err(|error| misfit(call, error))
}

fn misfit(call: &Call<'_>, why: impl std::fmt::Display) -> CallFailure {
    call.refusal(format!("The arguments do not fit its schema: {why}"))
}

fn prompt(text: &str) -> Object {
    Object::of(&json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}))
}
