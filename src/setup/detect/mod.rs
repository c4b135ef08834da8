//! Reading a project's stack, and proposing toolkits for it. None of the project's code is run.
//!
//! A secret is only ever named: its value is in no proposal and in no reason.

mod compose;
mod credentials;
mod database;
mod engine;
mod env_files;
mod proposal;
mod remotes;
mod services;
mod sqlite;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::Diagnostic;
use crate::harness::{Harnesses, Location, Plan};
use crate::platform::path_syntax::canonical;
use crate::setup::source::Programs;
use crate::setup::{Editor, template};
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use env_files::EnvFiles;
pub use proposal::Proposal;

const GIT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Detection {
    /// The harness that the proposals are for, which may not exist yet.
    pub project: Location,
    pub proposals: Vec<Proposal>,
    /// What is not proposed, because the settings have an entry for that server already.
    pub present: Vec<Proposal>,
    /// A note for each thing that was found but gives no toolkit, with the reason.
    pub notes: Vec<String>,
}

/// Proposes toolkits for the project, or for `working_dir` if there is none. It leaves out those
/// that the harnesses have already.
pub async fn detect(
    harnesses: &Harnesses,
    plan: &Plan,
    dirs: &Dirs,
    working_dir: &Path,
) -> Result<Detection, Diagnostic> {
    let project = match harnesses.project() {
        Some(project) => project.clone(),
        None => new_project(harnesses, dirs, working_dir)?,
    };
    let hosts = remotes::hosts(&Programs::new(dirs, &project.base, GIT_TIMEOUT)).await;
    let editors: Vec<_> = harnesses.locations().map(|it| Editor { location: it.clone() }).collect();
    let taken = plan.entries.iter().map(|entry| entry.name.clone()).collect();
    unblock(move || read_project(project, &hosts, &editors, taken)).await
}

/// Gives the harness that a project in `folder` would have, unless that cannot be a project.
fn new_project(harnesses: &Harnesses, dirs: &Dirs, folder: &Path) -> Result<Location, Diagnostic> {
    Editor { location: harnesses.peek_target(false)? }.toolkits()?;
    let project = Location::project(folder);
    if canonical(&dirs.home).is_ok_and(|home| home.starts_with(&project.base)) {
        let why = Diagnostic::new(format!("{} is not a project's folder", folder.display()));
        return Err(why.hint("run this in a project, or name one with --project"));
    }
    Ok(project)
}

/// `hosts` are those of the git remotes, and `taken` has the names of the existing toolkits.
fn read_project(
    project: Location,
    hosts: &[String],
    editors: &[Editor],
    mut taken: HashSet<String>,
) -> Result<Detection, Diagnostic> {
    let root = &project.base;
    let mut notes = Vec::new();
    let files = EnvFiles::read(root, &mut notes);
    let services = compose::services(root, &mut notes);
    let databases = database::find(root, &files, &services, &mut notes);
    let mut found: Vec<_> = databases.iter().map(database::Database::proposal).collect();
    found.extend(sqlite::proposals(root, &files, &mut notes));
    found.extend(services::proposals(&files, hosts));

    let mut written = String::new();
    let mut used_variables = HashSet::new();
    for editor in editors {
        written += &json!(editor.all_entries()?).to_string();
        used_variables.extend(editor.referred_variables(&[]));
    }
    let is_set = |name: &str| {
        std::env::var_os(name).is_some()
            || editors.iter().any(|it| it.dotenv_values("").contains_key(name))
    };
    let mut proposals = Vec::new();
    let mut present = Vec::new();
    for mut proposal in found {
        let variables = template::variables(&json!(proposal.draft.entry));
        used_variables.extend(variables.into_iter().map(|(name, _)| name));
        if written.contains(&proposal.identifier) {
            present.push(proposal);
            continue;
        }
        let mut names = [proposal.draft.name.clone()].into_iter().chain(proposal.other_name.take());
        if let Some(name) = names.find(|name| taken.insert(name.clone())) {
            proposal.draft.name = name;
            proposal.note_needs(root, is_set);
            proposals.push(proposal);
        }
    }
    notes.extend(credentials::notes(&files, &taken, &used_variables));
    Ok(Detection { project, proposals, present, notes })
}
