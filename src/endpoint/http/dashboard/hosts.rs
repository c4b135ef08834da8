//! What a dashboard shows: one HTTP host, or all the hosts of a harness.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::calls::Calls;
use crate::Diagnostic;
use crate::endpoint::control;
use crate::harness::Scope;
use crate::mcp::{Json, Object, Request};
use crate::supervisor::{Overview, Report, State};

#[async_trait]
pub trait Hosts: Send + Sync {
    async fn running(&self) -> Vec<ShownHost>;

    /// Returns the counts of every toolkit's calls, and the latest calls. If `toolkit` is given,
    /// the latest calls of the others may be left out.
    async fn calls(&self, toolkit: Option<String>) -> Calls;

    async fn sync(&self) -> Result<Synced, Diagnostic>;
}

/// A connection to a host's control methods.
#[async_trait]
pub trait Control: Send + Sync {
    async fn answer(&self, request: Request) -> Result<Object, Diagnostic>;
}

pub struct ShownHost {
    /// The folder of the host's project. It is set only on a dashboard that can show several
    /// projects.
    pub project: Option<String>,
    pub control: Box<dyn Control>,
}

/// Identifies a toolkit among those of the same name in core and in other projects.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ToolkitId {
    pub name: String,
    /// The project that declares it, on a dashboard that can show several projects.
    pub project: Option<String>,
}

/// The toolkit, if any, that a request is narrowed to.
#[derive(Deserialize)]
pub struct ToolkitFilter {
    toolkit: Option<String>,
    project: Option<String>,
}

impl ToolkitFilter {
    pub fn chosen(self) -> Option<ToolkitId> {
        Some(ToolkitId { name: self.toolkit?, project: self.project })
    }
}

#[derive(Serialize)]
pub struct Synced {
    #[serde(flatten)]
    pub report: Report,
    pub warnings: Vec<String>,
}

/// The person or client that a request's token stands for, and the hosts as they may see them.
#[derive(Clone)]
pub struct Viewer {
    /// The name of an MCP token. `None` stands for the person who ran `kitbag dashboard`.
    pub principal: Option<String>,
    pub profile: Option<String>,
    pub hosts: Arc<dyn Hosts>,
}

impl Viewer {
    /// Only the person who ran `kitbag dashboard` approves, accepts, and sees calls' arguments.
    pub fn may_decide(&self) -> bool {
        self.principal.is_none()
    }

    /// Returns the hosts that run this toolkit, and not another one of the same name.
    pub async fn hosts_of(&self, toolkit: &ToolkitId) -> Vec<ShownHost> {
        let hosts = self.hosts.running().await;
        let answers = join_all(hosts.iter().map(|host| host.has(toolkit))).await;
        hosts.into_iter().zip(answers).filter(|(_, has_it)| *has_it).map(|(host, _)| host).collect()
    }
}

impl ShownHost {
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Object,
    ) -> Result<T, Diagnostic> {
        let answer = self.control.answer(Request::new(method, params)).await?;
        Json::from(answer).decode().map_err(|error| Diagnostic::new(error.to_string()))
    }

    /// Returns the project that declares this host's toolkits of `harness`. Core's toolkits belong
    /// to no project.
    pub fn project_of(&self, harness: Scope) -> Option<String> {
        if harness == Scope::Project { self.project.clone() } else { None }
    }

    async fn has(&self, toolkit: &ToolkitId) -> bool {
        let Ok(overview) = self.ask::<Overview>(control::STATUS, Object::default()).await else {
            return false;
        };
        overview.toolkits.iter().any(|status| {
            status.name == toolkit.name
                && status.state != State::Shadowed
                && self.project_of(status.harness) == toolkit.project
        })
    }
}

/// Sends a control request to every host, and returns their answers in the order of `hosts`.
pub async fn ask_all<T: DeserializeOwned>(
    hosts: &[ShownHost],
    method: &'static str,
    params: Object,
) -> Vec<Result<T, Diagnostic>> {
    join_all(hosts.iter().map(|host| host.ask(method, params.clone()))).await
}
