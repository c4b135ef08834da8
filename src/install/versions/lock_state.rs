//! Tells which of a toolkit's packages can be locked, and whether its lock is up to date.

use std::path::Path;

use crate::Diagnostic;
use crate::harness::{Ecosystem, Spec, Tree, Trees};
use crate::install::kind::Kind;
use crate::install::packages::lockable::{Lockable, MainPackage, is_newer, releases};
use crate::install::paths::cannot;
use crate::install::{node, python};
use crate::platform::path_syntax::canonical;

#[derive(Clone, Copy, PartialEq)]
pub enum LockState {
    /// The toolkit has no packages, or has a lock of its own.
    NotNeeded,
    /// An `npx` or `uvx` command that kitbag runs as it is written, and so cannot lock.
    RunsAsWritten,
    Missing,
    Stale,
    Current,
}

pub fn lock_state(spec: &Spec) -> LockState {
    // The manifests of a source are unknown until it is fetched, but its commit fixes them.
    if let Some(source) = spec.source.as_ref().filter(|_| spec.is_unfetched()) {
        return match source.table_in(&spec.trees()) {
            Some(_) => LockState::Current,
            None if spec.trees().is_empty() => LockState::Missing,
            None => LockState::Stale,
        };
    }
    let mut locked = Trees::clone(&spec.trees());
    let requests = requests(spec);
    // Running a folder's tests with npm or uv gives it a lock of its own. That lock then counts,
    // and the lines that it has replaced make nothing stale.
    locked.retain(|ecosystem, _| {
        let is_requested = requests.iter().flatten().any(|(asked, _)| asked == ecosystem);
        is_requested || !spec.folder.as_ref().is_some_and(|it| has_own_lock(it, *ecosystem))
    });
    if !locked.is_empty() {
        let recorded = locked.iter().map(|(ecosystem, tree)| (*ecosystem, tree.requested.clone()));
        let is_current = requests.is_some_and(|requests| recorded.eq(requests));
        return if is_current { LockState::Current } else { LockState::Stale };
    }
    if requests.is_none_or(|requests| !requests.is_empty()) {
        return LockState::Missing;
    }
    let has_runner = spec.launch.as_ref().is_some_and(|launch| match Kind::of(launch) {
        Kind::Npx { .. } | Kind::Uvx { .. } | Kind::UnparsedRunner { .. } => true,
        Kind::PythonFolder(_) | Kind::NodeFolder | Kind::Command { .. } => false,
    });
    if has_runner && spec.folder.is_none() {
        LockState::RunsAsWritten
    } else {
        LockState::NotNeeded
    }
}

fn has_own_lock(folder: &Path, ecosystem: Ecosystem) -> bool {
    let names: &[&str] = match ecosystem {
        Ecosystem::Npm => &[
            "package-lock.json",
            "npm-shrinkwrap.json",
            "pnpm-lock.yaml",
            "yarn.lock",
            "bun.lock",
            "bun.lockb",
        ],
        Ecosystem::Python => &["uv.lock", "poetry.lock", "pdm.lock"],
        Ecosystem::Git => &[],
    };
    names.iter().any(|name| folder.join(name).exists())
}

/// Tells whether one lock would do for both toolkits.
pub fn same_requests(one: &Spec, other: &Spec) -> bool {
    requests(one) == requests(other)
}

/// Returns what the toolkit asks of each ecosystem, or `None` if a manifest cannot be read.
fn requests(spec: &Spec) -> Option<Vec<(Ecosystem, Vec<String>)>> {
    let packages = lockables(spec).ok()?.into_iter().map(|it| (it.ecosystem(), it.requested()));
    Some(packages.chain(spec.source.iter().map(|it| (Ecosystem::Git, it.requested()))).collect())
}

/// Returns what an install of the toolkit would take from npm, and then from Python's index.
pub(super) fn lockables(spec: &Spec) -> Result<Vec<Box<dyn Lockable>>, Diagnostic> {
    let Some(launch) = &spec.launch else { return Ok(Vec::new()) };
    let real = |folder: &Path| canonical(folder).map_err(cannot("open", folder));
    let folder = spec.folder.as_deref().map(real).transpose()?;
    let kind = Kind::of(launch);
    let mut npm = None;
    let mut pypi = None;
    match &kind {
        Kind::Npx { command, .. } => npm = command.lockable(spec),
        Kind::Uvx { command, .. } => pypi = command.lockable(spec),
        Kind::PythonFolder(_)
        | Kind::NodeFolder
        | Kind::UnparsedRunner { .. }
        | Kind::Command { .. } => {}
    }
    if let Some(folder) = folder {
        let manifests = kind.folder_manifests(spec.folder.as_deref());
        if manifests.python {
            pypi = python::lockable(&folder, kind.python_entry())?;
        }
        if manifests.node {
            npm = node::lockable(launch, &folder)?;
        }
    }
    let npm = npm.map(|it| Box::new(it) as Box<dyn Lockable>);
    Ok(npm.into_iter().chain(pypi.map(|it| Box::new(it) as Box<dyn Lockable>)).collect())
}

/// Returns the version of an entry's own package. If the tree has several, for different Pythons,
/// this is the newest.
pub(super) fn main_version(
    ecosystem: Ecosystem,
    main: &MainPackage,
    tree: &Tree,
) -> Option<String> {
    let own = releases(ecosystem, tree).into_iter();
    let own = own.filter(|it| it.name == main.name && !it.key.contains("/node_modules/"));
    let newest =
        own.reduce(
            |one, other| if is_newer(ecosystem, other.version, one.version) { other } else { one },
        );
    newest.map(|release| release.version.into())
}
