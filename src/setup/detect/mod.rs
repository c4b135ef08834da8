//! Reading a project's stack, and proposing toolkits for it. None of the project's code is run.
//!
//! A secret is only ever named: its value is in no proposal and in no reason.

mod compose;
mod database;
mod engine;
mod env_files;
mod proposal;
mod remotes;
mod services;
mod sqlite;

use std::collections::HashSet;

use serde_json::json;

use crate::Diagnostic;
use crate::harness::Plan;
use crate::setup::Editor;
use crate::setup::source::Programs;
use env_files::EnvFiles;
pub use proposal::Proposal;

#[derive(Default)]
pub struct Detection {
    pub proposals: Vec<Proposal>,
    /// A note for each thing that was found but gives no toolkit, with the reason.
    pub notes: Vec<String>,
}

/// Proposes toolkits for the project at `programs.base`, leaving out those that the harnesses have
/// already.
pub async fn detect(
    programs: &Programs,
    editors: &[Editor],
    plan: &Plan,
) -> Result<Detection, Diagnostic> {
    let root = &programs.base;
    let mut notes = Vec::new();
    let files = EnvFiles::read(root, &mut notes);
    let services = compose::services(root, &mut notes);
    let databases = database::find(root, &files, &services, &mut notes);
    let mut found: Vec<_> = databases.iter().map(database::Database::proposal).collect();
    found.extend(sqlite::proposals(root, &files, &mut notes));
    found.extend(services::proposals(&files, &remotes::hosts(programs).await));

    let mut written = String::new();
    for editor in editors {
        written += &json!(editor.all_entries()?).to_string();
    }
    let is_set = |name: &str| {
        std::env::var_os(name).is_some()
            || editors.iter().any(|it| it.dotenv_values("").contains_key(name))
    };
    let mut taken: HashSet<_> = plan.entries.iter().map(|entry| entry.name.clone()).collect();
    let mut proposals = Vec::new();
    for mut proposal in found.into_iter().filter(|it| !written.contains(&it.identifier)) {
        let mut names = [proposal.draft.name.clone()].into_iter().chain(proposal.other_name.take());
        if let Some(name) = names.find(|name| taken.insert(name.clone())) {
            proposal.draft.name = name;
            proposal.note_needs(root, is_set);
            proposals.push(proposal);
        }
    }
    Ok(Detection { proposals, notes })
}
