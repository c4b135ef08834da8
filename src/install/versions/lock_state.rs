//! What of a toolkit can be locked, and whether its lock still says so.

use std::path::Path;

use crate::Diagnostic;
use crate::harness::{Ecosystem, Program, Spec, Tree};
use crate::install::packages::lockable::{Lockable, MainPackage, is_newer, releases};
use crate::install::packages::{npx, uvx};
use crate::install::paths::{cannot, file_name};
use crate::install::programs::manages_its_dependencies;
use crate::install::{node, python};

#[derive(Clone, Copy, PartialEq)]
pub enum LockState {
    /// It has no packages, or a lock of its own.
    NotNeeded,
    /// An `npx` or `uvx` command that kitbag runs as it is written, and so cannot lock.
    RunsAsWritten,
    Missing,
    Stale,
    Current,
}

pub fn lock_state(spec: &Spec) -> LockState {
    let (locked, requests) = (spec.trees(), requests(spec));
    let recorded = locked.iter().map(|(ecosystem, tree)| (*ecosystem, tree.requested.clone()));
    let is_runner = |name: &str| matches!(file_name(Path::new(name)), "npx" | "uvx");
    match (spec.launch.as_ref().map(|launch| &launch.program), requests) {
        (_, Some(requests)) if !locked.is_empty() && recorded.eq(requests.iter().cloned()) => {
            LockState::Current
        }
        _ if !locked.is_empty() => LockState::Stale,
        (_, None) => LockState::Missing,
        (_, Some(requests)) if !requests.is_empty() => LockState::Missing,
        (Some(Program::Command(name)), _) if is_runner(name) && spec.folder.is_none() => {
            LockState::RunsAsWritten
        }
        _ => LockState::NotNeeded,
    }
}

/// Whether one lock would do for both.
pub fn same_requests(one: &Spec, other: &Spec) -> bool {
    requests(one) == requests(other)
}

/// `None` if a manifest cannot be read.
fn requests(spec: &Spec) -> Option<Vec<(Ecosystem, Vec<String>)>> {
    Some(lockables(spec).ok()?.iter().map(|it| (it.ecosystem(), it.requested())).collect())
}

/// What an install of the toolkit would take from npm, and then from Python's index.
pub(super) fn lockables(spec: &Spec) -> Result<Vec<Box<dyn Lockable>>, Diagnostic> {
    let Some(launch) = &spec.launch else { return Ok(Vec::new()) };
    let real = |folder: &Path| folder.canonicalize().map_err(cannot("open", folder));
    let folder = spec.folder.as_deref().map(real).transpose()?;
    let (mut npm, mut pypi) = (None, None);
    match (&launch.program, folder) {
        (Program::Python(entry), Some(folder)) => pypi = python::lockable(&folder, Some(entry))?,
        (Program::Node, Some(folder)) => npm = node::lockable(&folder)?,
        (Program::Command(name), folder) => {
            let runner = Path::new(name);
            npm = npx::Request::parse(runner, &launch.args).and_then(|it| it.lockable(spec));
            pypi = uvx::Request::parse(runner, &launch.args).and_then(|it| it.lockable(spec));
            let is_managed =
                spec.folder.as_deref().is_some_and(|it| manages_its_dependencies(name, it));
            if let Some(folder) = folder.filter(|_| !is_managed) {
                let has = |file| folder.join(file).is_file();
                if has("pyproject.toml") || has("requirements.txt") {
                    pypi = python::lockable(&folder, None)?;
                }
                if has("package.json") {
                    npm = node::lockable(&folder)?;
                }
            }
        }
        (_, None) => {}
    }
    let npm = npm.map(|it| Box::new(it) as Box<dyn Lockable>);
    Ok(npm.into_iter().chain(pypi.map(|it| Box::new(it) as Box<dyn Lockable>)).collect())
}

/// The version of an entry's own package. Of several, for different Pythons, it is the newest.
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
