//! `kitbag__new`, with which an agent makes its own tools.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::status::structured;
use crate::Diagnostic;
use crate::gateway::toolkits::Toolkits;
use crate::mcp::{Json, Object, protocol};
use crate::setup::scaffold::{self, Language};
use crate::setup::versions::lock_new_toolkit;
use crate::supervisor::ReloadTrigger;
use crate::util::blocking::unblock;

#[derive(Deserialize)]
pub struct NewArguments {
    name: String,
    language: Option<Language>,
}

pub async fn new_tool(toolkits: &Toolkits, arguments: NewArguments) -> Object {
    let name = arguments.name;
    let language = arguments.language.unwrap_or(Language::Python);
    let files = match create(toolkits, &name, language).await {
        Ok(files) => files,
        Err(why) => return protocol::error_result(&why.to_string()),
    };
    let harnesses = toolkits.supervisor.harnesses().await.clone();
    if let Err(why) = lock_new_toolkit(harnesses, toolkits.supervisor.dirs(), &name).await {
        tracing::warn!("{}", why.within(format!("`{name}` is not locked; run `kitbag lock`")));
    }
    let report = toolkits.supervisor.reconcile(ReloadTrigger::Force(name.clone())).await;
    let error =
        report.failed.into_iter().find(|failed| failed.name == name).map(|failed| failed.error);
    let server = files.first().cloned();
    let source = unblock(|| std::fs::read_to_string(server?).ok()).await;
    let made = json!({
        "name": name,
        "files": files,
        "source": source,
        "test": language.test_command(),
        "error": error,
        "next": format!("Edit the first file, then call kitbag__sync. Its tools are named {name}__TOOL."),
    });
    structured(&made).with("isError", Json::of(&error.is_some()))
}

async fn create(
    toolkits: &Toolkits,
    name: &str,
    language: Language,
) -> Result<Vec<PathBuf>, Diagnostic> {
    if toolkits.directory().plan().plan.entries.iter().any(|entry| entry.name == name) {
        return Err(Diagnostic::new(format!("there is a toolkit `{name}` already"))
            .hint("choose another name, or edit that one"));
    }
    let harnesses = toolkits.supervisor.harnesses().await;
    if !harnesses.is_trusted() {
        return Err(Diagnostic::new("this project is untrusted")
            .hint("the user must run `kitbag trust` in it"));
    }
    let folder = harnesses.target(false)?.toolkits().ok_or_else(|| {
        Diagnostic::new("this host runs from one settings file, which has no folder for toolkits")
            .hint("start it with `--project` in place of `--config`")
    })?;
    // `harnesses` stays locked until the files are written, so that no reload finds half a toolkit.
    let name = name.to_owned();
    unblock(move || scaffold::create(&folder, &name, language)).await
}
