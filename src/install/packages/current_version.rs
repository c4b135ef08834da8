//! The version of the package that an `npx` or `uvx` entry runs.

use std::path::{Path, PathBuf};

use super::{npx, uvx};
use crate::harness::{Program, Spec, read_json};
use crate::install::data::owner_from_spec::owner_of;
use crate::install::{Prepared, data};
use crate::util::dirs::Dirs;

/// The version in the `running` install, else the pinned one, else that of the last install.
pub fn package_version(dirs: &Dirs, spec: &Spec, running: Option<&Prepared>) -> Option<String> {
    let launch = spec.launch.as_ref()?;
    let Program::Command(runner) = &launch.program else { return None };
    let running = running.and_then(|it| it.environments.last()).map(|it| it.root.clone());
    let choose = |pinned: Option<&str>, read: &dyn Fn(PathBuf) -> Option<String>| {
        (running.and_then(read))
            .or(pinned.map(Into::into))
            .or_else(|| read(data::find(dirs, &owner_of(spec), None).ok()?.last_install()?.root))
    };
    if let Some(request) = npx::Request::parse(Path::new(runner), &launch.args) {
        return choose(request.pinned_version(), &|root| {
            let package = root.join("node_modules").join(request.name()).join("package.json");
            read_json(&package)["version"].as_str().map(Into::into)
        });
    }
    let request = uvx::Request::parse(Path::new(runner), &launch.args)?;
    let name = request.name();
    choose(request.pinned_version(), &|root| {
        uvx::installed_version(&root.join("tools").join(&name), &name)
    })
}
