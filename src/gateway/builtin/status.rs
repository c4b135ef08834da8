//! `kitbag__sync` and `kitbag__status`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::gateway::toolkits::Toolkits;
use crate::mcp::caller::Client;
use crate::mcp::{Json, Object, protocol};
use crate::process::Log;
use crate::supervisor::Status;
use crate::util::blocking::unblock;

const LOG_LINES: usize = 20;

#[derive(Deserialize)]
pub struct ToolkitArgument {
    name: Option<String>,
}

impl ToolkitArgument {
    /// Returns the toolkit's name, if one was given. Models often send an argument that they
    /// do not need as empty text.
    fn name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !name.is_empty())
    }
}

pub async fn sync_tool(toolkits: &Toolkits, only: &ToolkitArgument, client: &Client) -> Object {
    let report = toolkits.sync(only.name(), client).await;
    let mut blocks = vec![protocol::text_block(Json::of(&report).text())];
    blocks.extend(toolkits.untrusted_notice().map(protocol::text_block));
    let result = structured(&report).with("content", Json::array(blocks));
    result.with("isError", Json::of(&!report.failed.is_empty()))
}

pub async fn status_tool(toolkits: &Toolkits, only: &ToolkitArgument, client: &Client) -> Object {
    toolkits.meaning.load().await;
    let mut overview = toolkits.overview(client);
    overview.toolkits.retain(|status| only.name().is_none_or(|name| name == status.name));
    for edited in toolkits.supervisor.edited(None).await {
        edited.add_warning_to(&mut overview);
    }
    for status in &mut overview.toolkits {
        withhold_faults_of_lists(toolkits, status);
    }
    let mut shown = json!(overview);
    for (index, status) in overview.toolkits.into_iter().enumerate() {
        let wants_log = status.error.is_some() || only.name().is_some();
        if wants_log && let Some(log) = status.log {
            let lines = unblock(move || Log::tail(Path::new(&log), LOG_LINES)).await;
            shown["toolkits"][index]["lastLogLines"] = json!(lines);
        }
    }
    structured(&shown)
}

/// Replaces the warnings about a toolkit's lists by one that quotes nothing, since they quote
/// definitions that nobody may have reviewed. An agent still gets them for a toolkit folder with
/// nothing to review, which it may be building.
fn withhold_faults_of_lists(toolkits: &Toolkits, status: &mut Status) {
    let toolkit = toolkits.directory().toolkit(&status.name);
    let Some(source) = toolkit.and_then(|toolkit| toolkit.source()) else { return };
    if !source.keeps_wording() || source.spec.folder.is_some() && source.listing.marks.is_empty() {
        return;
    }
    let faults: Vec<_> =
        source.listing.warnings.iter().map(|it| source.spec.secrets.mask(it)).collect();
    let count = status.warnings.len();
    status.warnings.retain(|warning| faults.iter().all(|fault| fault != warning));
    if status.warnings.len() < count {
        status.warnings.push("its lists have faults, which `kitbag status` shows".into());
    }
}

/// Makes a result that has `value` both as text, for a model, and as structured content, for a
/// program.
pub fn structured(value: &impl Serialize) -> Object {
    let json = Json::of(value);
    protocol::text_result(json.text()).with("structuredContent", json)
}
