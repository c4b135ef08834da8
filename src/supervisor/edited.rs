//! Finds the toolkits that run older code than is on disk, since a host reloads an edit only when
//! it is asked to, or under `--watch`.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::directory::ToolkitDirectory;
use super::report::Overview;
use super::toolkit::Toolkit;
use super::version::InstalledVersion;
use crate::catalog::could_expose;
use crate::harness::{Spec, is_source_code, named_code, real_path, source_digest};
use crate::mcp::listing::Kind;
use crate::util::blocking::unblock;

/// A toolkit whose source is newer than its process. It is displayed as the warning about that.
#[derive(Serialize, Deserialize)]
pub struct EditedToolkit {
    pub name: String,
}

impl EditedToolkit {
    pub fn add_warning_to(&self, overview: &mut Overview) {
        if let Some(status) = overview.toolkits.iter_mut().find(|it| it.name == self.name) {
            status.warnings.push(self.to_string());
        }
    }
}

impl fmt::Display for EditedToolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = shell_words::quote(&self.name);
        write!(f, "its source is newer than the version that runs; run `kitbag sync {name}`")
    }
}

/// Looks at the toolkits that could have the tool or prompt `exposed`, or else at all of them.
pub async fn find(directory: &ToolkitDirectory, exposed: Option<&str>) -> Vec<EditedToolkit> {
    let active = directory.plan();
    let mut running = Vec::new();
    for toolkit in active.toolkits.values() {
        // A change that waits for trust is reported as such, and no sync would load it.
        let is_waiting = active.plan.pending.toolkits.contains_key(&toolkit.name);
        if !is_waiting && exposed.is_none_or(|exposed| could_have(directory, toolkit, exposed)) {
            running.extend(oldest_version(toolkit));
        }
    }
    let compare = move || {
        running.retain(|(version, since)| is_edited(version, *since));
        let names = running.iter().map(|(version, _)| version.spec.name.clone());
        names.map(|name| EditedToolkit { name }).collect()
    };
    unblock(compare).await
}

fn could_have(directory: &ToolkitDirectory, toolkit: &Toolkit, exposed: &str) -> bool {
    let catalog = directory.catalog();
    if let Some(entry) = catalog.find(Kind::Tool, exposed).or(catalog.find(Kind::Prompt, exposed)) {
        return entry.source.spec.name == toolkit.name;
    }
    // The edit may be what adds the name.
    toolkit.spec().is_some_and(|spec| could_expose(&spec.name, &spec.exposure.prefix, exposed))
}

/// Returns the version of the toolkit's oldest instance, and since when that has run.
fn oldest_version(toolkit: &Toolkit) -> Option<(Arc<InstalledVersion>, SystemTime)> {
    let snapshot = toolkit.snapshot.load();
    let oldest = snapshot.instances.iter().min_by_key(|instance| instance.ready_at)?;
    Some((oldest.version.clone(), oldest.ready_at))
}

fn is_edited(version: &InstalledVersion, since: SystemTime) -> bool {
    let spec = &version.spec;
    spec.folder.as_deref().is_some_and(|folder| source_digest(folder) != version.source)
        || has_newer_script(spec, since)
}

/// Says whether code that the command names has been saved after `since`. The toolkit's own folder
/// is left out, because its digest is more exact.
fn has_newer_script(spec: &Spec, since: SystemTime) -> bool {
    let Some(launch) = &spec.launch else { return false };
    let mut scripts = named_code(spec);
    let arguments = launch.args.iter().map(|argument| launch.cwd.join(argument));
    scripts.extend(arguments.filter(|path| path.is_file() && is_source_code(path)));
    let folder = spec.folder.as_deref().map(real_path);
    let is_in_folder = |file: &Path| folder.as_ref().is_some_and(|it| file.starts_with(it));
    let is_newer = |file: &Path| {
        let saved = file.metadata().and_then(|metadata| metadata.modified());
        // A date in the future comes from a wrong clock, and would outlast every sync.
        saved.is_ok_and(|saved| since < saved && saved <= SystemTime::now())
    };
    scripts.iter().any(|script| is_newer(script) && !is_in_folder(&real_path(script)))
}
