//! `kitbag__add`, with which an agent adds an existing server, once a person has approved it.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::status::structured;
use crate::Diagnostic;
use crate::audit::Mask;
use crate::gateway::authorize::Authorizer;
use crate::gateway::call::{Call, CallResult};
use crate::gateway::toolkits::Toolkits;
use crate::mcp::caller::{Client, View};
use crate::mcp::{Object, protocol};
use crate::setup::addition::{Addition, HarnessesAsRead, WrittenAddition};
use crate::supervisor::{FailureKind, ReloadTrigger};
use crate::util::blocking::unblock;

#[derive(Deserialize)]
pub struct AddArguments {
    source: String,
    name: Option<String>,
}

enum AddedState {
    Started,
    NeedsLogin,
    Disabled,
}

pub async fn add_tool(
    toolkits: &Toolkits,
    authorizer: &Authorizer<'_>,
    call: &Call<'_>,
    arguments: AddArguments,
) -> CallResult {
    let failure = |why: Diagnostic| {
        protocol::error_result(&Mask::new(toolkits.directory()).prose(&why.to_string()))
    };
    let harnesses = host_harnesses(toolkits).await;
    let addition = match work_out(&harnesses, &arguments, call.view()).await {
        Ok(addition) => addition,
        Err(why) => return Ok(failure(why)),
    };
    let mut shown = Object::default().with("source", &*arguments.source);
    for (key, value) in addition.shown() {
        shown.push(&key, value.into());
    }
    authorizer.approve_builtin(call, &shown).await?;
    Ok(add(toolkits, harnesses, addition, call.client()).await.unwrap_or_else(failure))
}

/// Reads the host's harnesses anew, without applying them.
pub async fn host_harnesses(toolkits: &Toolkits) -> HarnessesAsRead {
    let harnesses = toolkits.supervisor.harnesses().await.clone();
    let dirs = toolkits.supervisor.dirs().clone();
    unblock(move || HarnessesAsRead::read(harnesses, dirs)).await
}

/// Returns the folder whose stack is the client's: the project, or else the working directory.
pub fn project_folder(harnesses: &HarnessesAsRead, view: &View) -> Result<PathBuf, Diagnostic> {
    if let Some(project) = harnesses.harnesses.project() {
        return Ok(project.base.clone());
    }
    let own = std::env::current_dir()
        .map_err(|error| Diagnostic::new("the host has no working directory").cause(error))?;
    if view.working_dir.as_deref().is_some_and(|agents| agents != own) {
        return Err(Diagnostic::new("this agent shares a host that was started in another folder")
            .hint("run `kitbag sync --detect` in the project, and start the agent again"));
    }
    Ok(own)
}

async fn work_out(
    harnesses: &HarnessesAsRead,
    AddArguments { source, name }: &AddArguments,
    view: &View,
) -> Result<Addition, Diagnostic> {
    let name = name.as_deref().filter(|name| !name.is_empty());
    if Addition::is_detected(source) {
        Addition::detected(harnesses, &project_folder(harnesses, view)?, source, name).await
    } else {
        Addition::published(harnesses, source, name).await
    }
}

/// Writes, locks and starts the approved toolkit. One that cannot start is taken out again.
async fn add(
    toolkits: &Toolkits,
    harnesses: HarnessesAsRead,
    addition: Addition,
    client: &Client,
) -> Result<Object, Diagnostic> {
    let name = addition.draft.name.clone();
    let version = addition.draft.version.clone();
    let needs = addition.needs.clone();
    let mut written = unblock(move || WrittenAddition::write(harnesses, addition)).await?;
    let mut warning = None;
    if let Err(why) = written.lock().await {
        tracing::warn!("{}", why.within(format!("`{name}` is not locked")));
        warning = Some("Its packages are not locked; `kitbag lock` tries again.");
    }
    let mut state = Ok(AddedState::Disabled);
    if needs.is_empty() {
        state = start_or_heal(toolkits, &written, &name).await;
    }
    let state = match state {
        Ok(state) => state,
        Err(why) => {
            // The toolkit's secrets are known only for as long as it is in the plan.
            let mask = Mask::new(toolkits.directory());
            written.undo().await;
            toolkits.supervisor.reconcile(ReloadTrigger::SyncOnly(Vec::new())).await;
            let why = why.map_text(|text| mask.text(text));
            return Err(why.within(format!("`{name}` was not added")));
        }
    };
    written.keep().await?;

    let next = match state {
        AddedState::Started => "Its tools can be called now.".to_owned(),
        AddedState::NeedsLogin => format!("The user must run `kitbag login {name}` in a terminal."),
        AddedState::Disabled => format!(
            "It is disabled. The user must give {} with `kitbag secret set` in a terminal, and \
             then run `kitbag enable {name}`. Never ask for the value.",
            needs.join(" and ")
        ),
    };
    let tools = tool_names(toolkits, &name, client).await;
    let added =
        json!({"name": name, "version": version, "tools": tools, "warning": warning, "next": next});
    Ok(structured(&added))
}

/// Starts the toolkit. If it dies at an import, it is locked with earlier dependencies instead.
async fn start_or_heal(
    toolkits: &Toolkits,
    written: &WrittenAddition,
    name: &str,
) -> Result<AddedState, Diagnostic> {
    let failure = match start(toolkits, name).await {
        Ok(state) => return Ok(state),
        Err(failure) => failure,
    };
    if let Some(mut healer) = written.healer(&failure) {
        while let Some(trees) = healer.next().await {
            written.write_lock(trees).await?;
            if let Ok(state) = start(toolkits, name).await {
                return Ok(state);
            }
        }
    }
    Err(failure)
}

async fn start(toolkits: &Toolkits, name: &str) -> Result<AddedState, Diagnostic> {
    let mut report = toolkits.supervisor.reconcile(ReloadTrigger::Force(name.into())).await;
    let failed = report.failed.into_iter().find(|failed| failed.name == name);
    match (report.causes.remove(name), failed) {
        (Some(cause), _) if cause.kind == FailureKind::Login => Ok(AddedState::NeedsLogin),
        (Some(cause), _) => Err(cause.why),
        (None, Some(failed)) => Err(Diagnostic::new(failed.error)),
        (None, None) => Ok(AddedState::Started),
    }
}

async fn tool_names(toolkits: &Toolkits, toolkit: &str, client: &Client) -> Vec<String> {
    toolkits.lists(client).merged().await;
    toolkits.visible(client, |visible| {
        let tools = visible.catalog.tools_of(toolkit).filter(|tool| visible.allows(tool));
        tools.map(|tool| tool.exposed.to_owned()).collect()
    })
}
