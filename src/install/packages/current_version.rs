//! The version of the package that an `npx` or `uvx` entry runs.

use std::path::PathBuf;

use super::uvx;
use crate::harness::{Spec, read_json};
use crate::install::data::owner_from_spec::owner_of;
use crate::install::kind::Kind;
use crate::install::{Prepared, data};
use crate::util::dirs::Dirs;

/// Returns the version in the `running` install, else the pinned one, else that of the last
/// install. The version is empty if there is none of these, and `None` if the toolkit runs no
/// package.
pub fn package_version(dirs: &Dirs, spec: &Spec, running: Option<&Prepared>) -> Option<String> {
    let launch = spec.launch.as_ref()?;
    let running = running.and_then(|it| it.environments.last()).map(|it| it.root.clone());
    let choose = |pinned: Option<&str>, read: &dyn Fn(PathBuf) -> Option<String>| {
        let known = (running.and_then(read))
            .or(pinned.map(Into::into))
            .or_else(|| read(data::find(dirs, &owner_of(spec), None).ok()?.last_install()?.root));
        Some(known.unwrap_or_default())
    };
    match Kind::of(launch) {
        Kind::Npx { command, .. } => choose(command.pinned_version(), &|root| {
            let package = root.join("node_modules").join(command.name()).join("package.json");
            read_json(&package)["version"].as_str().map(Into::into)
        }),
        Kind::Uvx { command, .. } => {
            let name = command.name();
            choose(command.pinned_version(), &|root| {
                uvx::installed_version(&root.join("tools").join(&name), &name)
            })
        }
        Kind::PythonFolder(_)
        | Kind::NodeFolder
        | Kind::UnparsedRunner { .. }
        | Kind::Command { .. } => None,
    }
}
