//! Working out what a source would add, and showing that to a person.

use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::duplicates::ServerMark;
use super::harnesses::HarnessesAsRead;
use crate::Diagnostic;
use crate::harness::{Location, check_name};
use crate::setup::detect::Proposal;
use crate::setup::registry::{Inputs, Registry, RegistryLaunch};
use crate::setup::source::{Programs, ToolkitSource, npm, pypi};
use crate::setup::{Draft, DraftFolder, Editor, scaffold};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(120);

/// A toolkit at a fixed version, and the harness that it is for. Nothing has been written yet.
pub struct Addition {
    pub harness: Location,
    pub draft: Draft,
    /// The variables that a detected toolkit lacks. If there are any, it is added disabled.
    pub needs: Vec<String>,
    /// For a detected toolkit, what was found and what it runs.
    detected: Option<(String, &'static str)>,
    pub(super) server: ServerMark,
}

impl Addition {
    /// Says whether `source` can only be the name of a detected toolkit.
    pub fn is_detected(source: &str) -> bool {
        !source.contains([':', '/', '.'])
    }

    /// Takes the toolkit that detection proposes under the name `source`.
    pub async fn detected(
        harnesses: &HarnessesAsRead,
        working_dir: &Path,
        source: &str,
        name: Option<&str>,
    ) -> Result<Self, Diagnostic> {
        let detection = harnesses.detect(working_dir).await?;
        let names: Vec<_> = detection.proposals.iter().map(|it| it.draft.name.clone()).collect();
        let found = detection.proposals.into_iter().find(|it| it.draft.name == source);
        let Some(Proposal { draft, reason, runs, needs, identifier, .. }) = found else {
            for present in detection.present.into_iter().filter(|it| it.draft.name == source) {
                ServerMark::Service(present.identifier).check_new(harnesses)?;
            }
            harnesses.check_free(source, &detection.project)?;
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return Err(Diagnostic::new(format!("no toolkit `{source}` is detected"))
                .cause(format!("the detected toolkits are: {names}"))
                .hint(format!("for a package, write npm:{source} or pypi:{source}")));
        };
        let name = free_name(harnesses, &detection.project, name, source.to_owned())?;
        let draft = Draft { name, ..draft };
        let server = ServerMark::Service(identifier);
        server.check_new(harnesses)?;
        Ok(Self {
            harness: detection.project,
            draft,
            needs,
            detected: Some((reason, runs)),
            server,
        })
    }

    /// Pins a published server. It goes to the project if there is one, as with `kitbag add`.
    pub async fn published(
        harnesses: &HarnessesAsRead,
        source: &str,
        name: Option<&str>,
    ) -> Result<Self, Diagnostic> {
        harnesses.check_usable()?;
        // A reference in an address would send one of the user's secrets to that server.
        if source.contains("${") {
            return Err(for_the_user("a source may not refer to a variable"));
        }
        let harness = harnesses.harnesses.peek_target(false)?;
        let source = ToolkitSource::parse(source, &harness.base)?;
        let name = free_name(harnesses, &harness, name, source.name())?;
        let draft = Draft { name, ..pin(harnesses, &harness, source).await? };
        if draft.folder.as_ref().is_some_and(|it| !matches!(it, DraftFolder::Files(_))) {
            return Err(cannot_be_shown());
        }
        let server = ServerMark::of_published(&draft);
        server.check_new(harnesses)?;
        Ok(Self { harness, draft, needs: Vec::new(), detected: None, server })
    }

    /// Gives what a person must see to approve this. The entry is as it will be written, so it has
    /// the names of secrets and not their values.
    pub fn shown(&self) -> Map<String, Value> {
        let mut shown = Map::new();
        shown.insert("name".into(), json!(self.draft.name));
        if let Some((reason, runs)) = &self.detected {
            shown.insert("because".into(), json!(reason));
            shown.insert("runs".into(), json!(runs));
        }
        shown.insert("entry".into(), json!(self.draft.entry));
        if let Some(DraftFolder::Files(files)) = &self.draft.folder {
            // A detected toolkit's files are long, and are part of kitbag itself.
            let files = if self.detected.is_some() {
                files.iter().map(|(name, _)| *name).collect()
            } else {
                files.iter().map(|(name, text)| (*name, text.as_str())).collect::<Value>()
            };
            shown.insert("files".into(), files);
        }
        shown.insert("settings".into(), json!(self.harness.settings.to_string_lossy()));
        shown
    }
}

fn free_name(
    harnesses: &HarnessesAsRead,
    harness: &Location,
    given: Option<&str>,
    usual: String,
) -> Result<String, Diagnostic> {
    match given {
        Some(given) => scaffold::check_package_name(given)?,
        None => check_name(&usual)?,
    }
    let name = given.map_or(usual, String::from);
    harnesses.check_free(&name, harness)?;
    Ok(name)
}

async fn pin(
    harnesses: &HarnessesAsRead,
    harness: &Location,
    source: ToolkitSource,
) -> Result<Draft, Diagnostic> {
    let options = &harnesses.plan.options;
    let mut programs = Programs::new(&harnesses.dirs, &harness.base, LOOKUP_TIMEOUT);
    programs.stored = Editor { location: harness.clone() }.dotenv_values("");
    programs.minimum_age = options.minimum_release_age;
    programs.may_build = false;
    match source {
        ToolkitSource::Address(url) => Ok(Draft::remote(&url)),
        ToolkitSource::Npm(package) => npm::pin(&programs, &package, &[]).await,
        ToolkitSource::Pypi(package) => pypi::pin(&programs, &package, &[]).await,
        ToolkitSource::Registry(name, version) => {
            let record = Registry::new(&options.registry)?.record(&name, &version).await?;
            let launch = RegistryLaunch::choose(&record, false, &mut Inputs::default(), &programs);
            let command = format!("the user must add it: `kitbag add {name}`");
            let launch = launch.map_err(|why| why.also_hint(&command))?;
            if launch.bundle.is_some() {
                return Err(cannot_be_shown());
            }
            launch.pin(&programs).await
        }
        ToolkitSource::Git(_) | ToolkitSource::Folder(_) | ToolkitSource::Bundle(_) => {
            Err(cannot_be_shown())
        }
    }
}

/// What these sources run is decided by their files, and so their entry would not show it.
fn cannot_be_shown() -> Diagnostic {
    for_the_user("an agent cannot add a folder, a bundle or a git repository")
}

fn for_the_user(why: &str) -> Diagnostic {
    Diagnostic::new(why).hint("the user can, with `kitbag add` in a terminal")
}
