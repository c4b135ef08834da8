//! What the page polls: the hosts' toolkits, their recent calls, and what waits for a person.
//!
//! JSON that a client or a toolkit wrote is sent as text, since JavaScript would round its numbers.

use std::collections::BTreeMap;

use axum::extract::Query;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::calls::{Counted, Figures};
use super::hosts::{ShownHost, ToolkitFilter, ToolkitId, Viewer, ask_all};
use super::merged::{InProject, MergedState};
use crate::audit::SLOT;
use crate::catalog::changes::ToolkitChanges;
use crate::endpoint::control;
use crate::endpoint::control::dashboard::HostState;
use crate::gateway::WaitingCall;
use crate::gateway::record::{BUILT_IN, NO_TOOLKIT};
use crate::mcp::Object;
use crate::supervisor::State;

pub async fn get(
    Extension(viewer): Extension<Viewer>,
    Query(filter): Query<ToolkitFilter>,
) -> Json<Value> {
    let chosen = filter.chosen();
    let hosts = viewer.hosts.running().await;
    let mut merged = merged_state(&hosts, &viewer).await;
    let calls = viewer.hosts.calls(chosen.as_ref().map(|toolkit| toolkit.name.clone())).await;
    for problem in &calls.problems {
        merged.add_notice(None, problem.clone());
    }

    let owner = |project: Option<&str>, name: &str| row_of_calls(&merged, &viewer, project, name);
    let is_chosen = |project: Option<&str>, name: &str| {
        chosen.as_ref().is_none_or(|chosen| *chosen == owner(project, name))
    };
    let all: Vec<&Counted> = calls.counted.iter().collect();
    let mut of_chosen = all.clone();
    of_chosen.retain(|counted| is_chosen(counted.project.as_deref(), &counted.toolkit));
    let mut by_row = BTreeMap::<ToolkitId, Vec<&Counted>>::new();
    for counted in &all {
        let row = owner(counted.project.as_deref(), &counted.toolkit);
        by_row.entry(row).or_default().push(counted);
    }
    let (toolkits, others) = rows(&merged, by_row);

    let may_decide = viewer.may_decide();
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "principal": viewer.principal,
        "profile": viewer.profile,
        "mayDecide": may_decide,
        "hosts": hosts.len(),
        "uptime": merged.uptime,
        // A host counts everybody's calls in flight together, so a token with a profile is not told
        // the number.
        "inFlight": viewer.profile.is_none().then_some(merged.in_flight),
        "notices": merged.notices,
        "catalog": merged.catalog,
        "toolkits": toolkits,
        "others": others,
        "recent": Figures::total(&all),
        "slotSeconds": SLOT.as_secs(),
        "slots": Figures::by_slot(&of_chosen),
        "calls": calls.newest(may_decide, is_chosen),
        "waiting": merged.waiting.iter().map(|call| waiting(call, may_decide)).collect::<Value>(),
        "changes": merged.changes.iter().map(changes).collect::<Value>(),
    }))
}

async fn merged_state(hosts: &[ShownHost], viewer: &Viewer) -> MergedState {
    let answers = ask_all::<HostState>(hosts, control::DASHBOARD_STATE, Object::default()).await;
    let mut merged = MergedState::default();
    for (host, answer) in hosts.iter().zip(answers) {
        match answer {
            Ok(state) => {
                if viewer.may_decide() && !state.keeps_history {
                    let text = "No new calls are shown, since `kitbag.history` is false.";
                    merged.add_notice(host.project.clone(), text.into());
                }
                merged.add(host, state);
            }
            Err(why) => {
                let why = why.within("a running host is not shown");
                merged.add_notice(host.project.clone(), why.to_string());
            }
        }
    }
    merged
}

/// Returns the row under which calls of the toolkit `name`, made in `project`, are counted.
fn row_of_calls(
    merged: &MergedState,
    viewer: &Viewer,
    project: Option<&str>,
    name: &str,
) -> ToolkitId {
    if let Some(listed) = merged.toolkit_called(project, name) {
        return listed;
    }
    if name == BUILT_IN {
        return ToolkitId { name: BUILT_IN.into(), project: None };
    }
    // A token with a profile must not learn that a name beyond its profile is a toolkit's.
    if name == NO_TOOLKIT || viewer.profile.is_some() {
        return ToolkitId { name: NO_TOOLKIT.into(), project: None };
    }
    ToolkitId { name: name.into(), project: project.map(String::from) }
}

/// Returns the rows of the listed toolkits, and the rows for recent calls that belong to no listed
/// toolkit.
fn rows(
    merged: &MergedState,
    mut calls: BTreeMap<ToolkitId, Vec<&Counted>>,
) -> (Vec<Value>, Vec<Value>) {
    let mut toolkits = Vec::new();
    for row in &merged.toolkits {
        let own = if row.item.state == State::Shadowed { None } else { calls.remove(&row.id()) };
        let mut shown = json!(row.item);
        shown["project"] = json!(row.project);
        shown["recent"] = json!(Figures::total(&own.unwrap_or_default()));
        toolkits.push(shown);
    }
    let mut others = Vec::new();
    for (ToolkitId { name, project }, counted) in calls {
        let recent = Figures::total(&counted);
        if recent.calls > 0 {
            others.push(json!({"name": name, "project": project, "recent": recent}));
        }
    }
    (toolkits, others)
}

/// Describes a waiting call. The holder of an MCP token does not get its arguments, since another
/// client may have sent them.
fn waiting(InProject { project, item: call }: &InProject<WaitingCall>, may_decide: bool) -> Value {
    let shown = if may_decide { call.arguments.object() } else { None };
    let arguments = shown.map(|arguments| {
        arguments.iter().map(|(name, value)| json!([name, value.text()])).collect::<Value>()
    });
    json!({
        "id": call.id,
        "name": call.name,
        "project": project,
        "principal": call.principal,
        "client": call.client,
        "since": call.since,
        "arguments": arguments,
    })
}

fn changes(InProject { project, item: changes }: &InProject<ToolkitChanges>) -> Value {
    json!({
        "name": changes.name,
        "project": project,
        "held": changes.held,
        "kept": changes.kept,
        "digest": changes.digest,
        "difference": json!(changes.difference).to_string(),
    })
}
