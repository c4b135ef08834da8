//! The routes that every dashboard has, each of which merges its hosts' answers.

use std::collections::HashSet;

use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::hosts::{Synced, ToolkitFilter, Viewer, ask_all};
use super::state;
use crate::endpoint::control;
use crate::endpoint::control::dashboard::{FoundTools, LogLines, Search};
use crate::endpoint::http::error::HttpError;
use crate::harness::Scope;
use crate::mcp::Object;

/// Returns the routes. The caller must add a layer that gives each request a [`Viewer`].
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/dashboard/api/state", get(state::get))
        .route("/dashboard/api/tools", get(tools))
        .route("/dashboard/api/log", get(log))
        .route("/dashboard/api/sync", post(sync))
}

async fn tools(
    Extension(viewer): Extension<Viewer>,
    Query(filter): Query<ToolkitFilter>,
    Query(search): Query<Search>,
) -> Json<Value> {
    let mut hosts = match filter.chosen() {
        Some(toolkit) => viewer.hosts_of(&toolkit).await,
        None => viewer.hosts.running().await,
    };
    // The hosts of one project have the same tools, so only one of them is asked.
    let mut projects = HashSet::new();
    hosts.retain(|host| projects.insert(host.project.clone()));
    let answers =
        ask_all::<FoundTools>(&hosts, control::DASHBOARD_TOOLS, Object::of(&search)).await;

    let mut ranked = Vec::new();
    let mut seen = HashSet::new();
    let mut has_more = false;
    for (host, answer) in hosts.iter().zip(answers) {
        let Ok(found) = answer else { continue };
        has_more |= found.total > found.tools.len();
        for (rank, tool) in found.tools.into_iter().enumerate() {
            let project = host.project_of(tool.harness.unwrap_or(Scope::Project));
            if seen.insert((project.clone(), tool.name.clone())) {
                let mut shown = json!({"name": tool.name, "project": project});
                shown["description"] = json!(tool.description);
                shown["readOnly"] = json!(tool.read_only);
                // The schema is sent as JSON text, since JavaScript would round a large number.
                shown["inputSchema"] = json!(tool.input_schema.text());
                ranked.push((rank, shown));
            }
        }
    }
    // Every project's best match comes before any project's second best.
    if search.query().is_some() {
        ranked.sort_by_key(|(rank, _)| *rank);
    }
    let tools: Value = ranked.into_iter().map(|(_, tool)| tool).collect();
    Json(json!({"tools": tools, "hasMore": has_more}))
}

/// Returns a toolkit's last log lines. The hosts that run a toolkit share its log, so one answer is
/// enough.
async fn log(
    Extension(viewer): Extension<Viewer>,
    Query(filter): Query<ToolkitFilter>,
) -> Json<LogLines> {
    let Some(toolkit) = filter.chosen() else { return Json(LogLines::default()) };
    for host in viewer.hosts_of(&toolkit).await {
        let params = Object::default().with("name", toolkit.name.as_str());
        if let Ok(log) = host.ask::<LogLines>(control::DASHBOARD_LOG, params).await
            && !log.lines.is_empty()
        {
            return Json(log);
        }
    }
    Json(LogLines::default())
}

/// Syncs the hosts. The request must have a JSON body, which a page of another origin cannot send
/// without a CORS preflight.
async fn sync(
    Extension(viewer): Extension<Viewer>,
    Json(IgnoredAny): Json<IgnoredAny>,
) -> Result<Json<Synced>, HttpError> {
    // The sync gets a task of its own, so that it runs to its end even if the page is closed.
    let synced = tokio::spawn(async move { viewer.hosts.sync().await }).await;
    let synced = synced.map_err(|why| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, why))?;
    synced.map(Json).map_err(|why| HttpError::new(StatusCode::BAD_GATEWAY, why))
}
