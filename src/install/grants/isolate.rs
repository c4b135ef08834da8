//! Works out what an isolated server or installer has to itself.

use std::path::PathBuf;
use std::sync::Arc;

use crate::Diagnostic;
use crate::harness::{Spec, real_path};
use crate::process::isolation::{Isolator, Own};
use crate::process::{self, Command, Exit, Isolation, Log, Watchdog};
use crate::util::dirs::Dirs;

/// Returns a server's isolation, unless its entry turns that off. `copy` is the copy of the
/// toolkit's folder that a trial runs in.
pub async fn server(
    isolator: &Arc<Isolator>,
    spec: &Spec,
    copy: Option<PathBuf>,
    installs: Vec<PathBuf>,
) -> Option<Isolation> {
    let launch = spec.launch.as_ref().filter(|launch| launch.isolate)?;
    // An entry with a command of its own may keep its code in a folder of its name.
    let namesake = || spec.harness.toolkit_folder(&spec.name).filter(|it| it.is_dir());
    let own = Own {
        harness: Some(spec.harness.clone()),
        folders: spec.folder.clone().or_else(namesake).into_iter().chain(copy).collect(),
        installs,
        env_files: launch.env_files.clone(),
        is_installer: false,
    };
    Some(Isolation::new(isolator, own).await)
}

/// Returns the isolation of a toolkit's installer. `writable` has the folders that the installer is
/// to fill.
pub async fn installer(
    isolator: &Arc<Isolator>,
    spec: &Spec,
    writable: &[PathBuf],
) -> Option<Isolation> {
    if !spec.launch.as_ref()?.isolate {
        return None;
    }
    let mut folders = Vec::new();
    if let Some(folder) = spec.folder.as_deref().map(real_path) {
        // What is built in a copy beside the folder moves into the folder, so it has the same rules.
        folders.extend(writable.iter().filter(|it| it.parent() == folder.parent()).cloned());
        folders.push(folder);
    }
    // A folder in a repository may depend on its neighbours.
    let repository = spec.source.iter().flat_map(|source| source.checkout.clone());
    let own = Own {
        harness: Some(spec.harness.clone()),
        folders,
        installs: writable.iter().cloned().chain(repository).collect(),
        env_files: Vec::new(),
        is_installer: true,
    };
    Some(Isolation::new(isolator, own).await)
}

/// Runs an installer. If it fails, and its isolation may be the cause, its output gains a line.
pub async fn run(command: &Command, watchdog: &Watchdog, log: &Log) -> Result<Exit, Diagnostic> {
    let mut exit = process::run(command, watchdog, log).await?;
    if !exit.status.success()
        && let Some(hint) = command.hint_for(&exit.stderr)
    {
        exit.stderr += &format!("\nkitbag: {hint}");
    }
    Ok(exit)
}

/// Runs an installer in isolation, for a package that is not a toolkit yet.
pub async fn run_isolated(dirs: &Dirs, mut command: Command) -> Result<Exit, Diagnostic> {
    let own = Own { is_installer: true, ..Own::default() };
    command.isolation = Some(Isolation::new(&Isolator::new(dirs), own).await);
    command.kill_on_drop = true;
    run(&command, &Watchdog::new(), &Log::nowhere()).await
}
