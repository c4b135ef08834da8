//! Finding out whether this host runs what another process would run by itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::could_expose;
use crate::harness::{Prefix, Spec, Surroundings};
use crate::install::programs_behind;
use crate::mcp::listing::Kind;
use crate::supervisor::Supervisor;
use crate::util::blocking::unblock;

#[derive(Serialize, Deserialize)]
pub struct CompareRequest {
    pub surroundings: Surroundings,
    /// If this is set, only the toolkits that could have this tool are compared.
    pub tool: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    /// The names of the toolkits that the other process would run differently.
    pub differing: Vec<String>,
}

pub async fn compare(supervisor: &Supervisor, request: &CompareRequest) -> Comparison {
    let harnesses = supervisor.harnesses().await.clone();
    let surroundings = request.surroundings.clone();
    let mut differing =
        unblock(move || harnesses.differing_in(&surroundings, programs_behind)).await;
    if let Some(tool) = &request.tool {
        let is_prefixed = |spec: &Spec| spec.exposure.prefix != Prefix::None;
        let catalog = supervisor.directory().catalog();
        let owner = catalog.find(Kind::Tool, tool).map(|entry| &entry.source.spec);
        // A toolkit with no prefix could have a tool of any name. This tool is known to belong to a
        // prefixed toolkit, so the others are ruled out.
        if owner.is_some_and(|owner| is_prefixed(owner)) {
            differing.retain(|spec| is_prefixed(spec));
        }
        differing.retain(|spec| could_expose(&spec.name, &spec.exposure.prefix, tool));
    }
    Comparison { differing: differing.iter().map(|spec| spec.name.clone()).collect() }
}

/// Compares again after each change of the settings, until some toolkit differs.
pub async fn until_different(supervisor: &Supervisor, request: &CompareRequest) -> Comparison {
    let directory = supervisor.directory();
    let mut changes = directory.changes();
    loop {
        let compared = directory.plan();
        let comparison = compare(supervisor, request).await;
        if !comparison.differing.is_empty() {
            return comparison;
        }
        // The wait cannot fail, since `directory` holds the sender.
        let _ = changes.wait_for(|()| !Arc::ptr_eq(&directory.plan(), &compared)).await;
    }
}
