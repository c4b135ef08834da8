//! Brings along the data that a server wrote while npx or uvx ran it from their own caches.

use std::env;
use std::path::{Path, PathBuf};

use super::Owner;
use super::inventory::Inventory;
use super::owner_from_spec::runner_package;
use crate::harness::Location;
use crate::install::data;
use crate::install::kind::Kind;
use crate::install::node::Package;
use crate::install::packages::known_releases::KnownReleases;
use crate::install::paths::{children, file_name, modified, text};
use crate::platform::programs::find_at;
use crate::platform::programs::runtimes::{npm_cache, python_programs, uv_cache};
use crate::util::dirs::Dirs;

/// What a server has written in one of the runner's installs.
struct Written {
    root: PathBuf,
    /// The folder inside one of kitbag's installs that corresponds to `root`.
    inside: PathBuf,
    /// The written entries, relative to `root`.
    paths: Vec<PathBuf>,
    /// The data files among those entries, by absolute path.
    data: Vec<PathBuf>,
}

/// Copies the data that a server has written in its runner's installs into the store of the toolkit
/// `name`, and returns a note on what became of each file. The releases in those installs are
/// recorded as ones that the user has run.
pub fn import_data(
    dirs: &Dirs,
    harness: &Location,
    name: &str,
    (program, args): (&Path, &[String]),
) -> Vec<String> {
    let program = text(program);
    let kind = Kind::of_command(&program, args);
    let Some(package) = runner_package(&kind) else { return Vec::new() };
    let owner = Owner { harness: harness.clone(), name: name.into(), package };
    let written_in = |(root, inside): (PathBuf, PathBuf)| {
        let changes = Inventory::infer(&root).and_then(|it| it.changes(&root)).ok()?;
        let data = changes.data(&root);
        (!data.is_empty()).then_some(Written { root, inside, paths: changes.written, data })
    };
    let mut notes = Vec::new();
    let installs = installs(&kind, &dirs.home);
    let roots: Vec<_> = installs.iter().map(|(root, _)| root.clone()).collect();
    if let Err(error) = KnownReleases::record(dirs, &roots) {
        notes.push(format!("the versions that it has run could not be recorded: {error}"));
    }
    let mut all: Vec<_> = installs.into_iter().filter_map(written_in).collect();
    // Each version has an install of its own, and the one that was written to last counts.
    all.sort_by_cached_key(|it| it.data.iter().map(|file| modified(file)).max());

    let import = |written: &Written| {
        let store = data::claim(dirs, &owner, None)?;
        data::mark_harness(dirs, harness)?;
        store.import(&written.root, &written.paths, &written.inside)
    };
    for written in all.iter().rev() {
        let outcome = import(written);
        for file in written.data.iter().map(|file| file.display()) {
            notes.push(match &outcome {
                Ok(true) => format!("its data was copied from {file}"),
                Ok(false) => format!("other data of it stays in {file}"),
                Err(error) => format!("its data stays in {file}: {error}"),
            });
        }
    }
    notes
}

/// Returns the runner's own installs of this package, each with the folder that corresponds to it
/// inside one of kitbag's installs.
fn installs(kind: &Kind<'_>, home: &Path) -> Vec<(PathBuf, PathBuf)> {
    let variable = |name: &str| env::var_os(name).or_else(|| env::var_os(name.to_lowercase()));
    match kind {
        Kind::Npx { command, .. } => {
            let cache = variable("NPM_CONFIG_CACHE").map_or(npm_cache(home), PathBuf::from);
            let has_it =
                |root: &PathBuf| Package::read(root).is_ok_and(|it| it.depends_on(command.name()));
            children(&cache.join("_npx")).filter(has_it).map(|it| (it, PathBuf::new())).collect()
        }
        Kind::Uvx { command, .. } => {
            let cache = variable("UV_CACHE_DIR").map_or(uv_cache(home), PathBuf::from);
            let has_it = |root: &PathBuf| {
                root.join("pyvenv.cfg").exists()
                    && find_at(&python_programs(root).join(&command.program)).is_some()
            };
            let archives = children(&cache).filter(|it| file_name(it).starts_with("archive-v"));
            let roots = archives.flat_map(|archive| children(&archive)).filter(has_it);
            roots.map(|root| (root, Path::new("tools").join(command.name()))).collect()
        }
        Kind::PythonFolder(_)
        | Kind::NodeFolder
        | Kind::UnparsedRunner { .. }
        | Kind::Command { .. } => Vec::new(),
    }
}
