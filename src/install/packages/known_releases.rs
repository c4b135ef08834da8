//! The releases that this user has run, in any harness or in a client that was imported.
//!
//! The waiting period never leads to an older release than one of these: the user is exposed to it
//! already, and may have data that an older server cannot read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lockable::{compare_versions, is_newer, releases};
use crate::harness::{Ecosystem, Tree, read_json};
use crate::install::copy::MODULES;
use crate::install::data::Install;
use crate::install::lock::lock_soon;
use crate::install::paths::{children, file_name};
use crate::install::python::installed_packages;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::{create_private_dir, load, store};
use crate::util::json::members;

const FORMAT: u32 = 1;
/// The most versions of one package that are kept. Toolkits may need different major versions.
const MOST_VERSIONS: usize = 12;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownReleases {
    version: u32,
    /// Each package's versions, newest first.
    packages: BTreeMap<Ecosystem, BTreeMap<String, Vec<String>>>,
}

impl KnownReleases {
    /// Reads the recorded releases, and adds those in the installs that version 0.1.0 made.
    pub fn read(dirs: &Dirs) -> Self {
        let mut known: Self = load(&file(dirs)).unwrap_or_default();
        for folder in children(&dirs.cache.join("environments")) {
            for install in Install::all_in(&folder) {
                known.add_install(&install.root);
            }
        }
        known
    }

    /// Does the same as [`Self::read`], and adds the tree that a toolkit runs now.
    pub async fn with(dirs: &Dirs, ecosystem: Ecosystem, current: Option<&Tree>) -> Self {
        let dirs = dirs.clone();
        let mut known = unblock(move || Self::read(&dirs)).await;
        for release in current.iter().flat_map(|tree| releases(ecosystem, tree)) {
            known.add(ecosystem, release.name, release.version);
        }
        known
    }

    /// Records the packages that are installed in each of these folders.
    pub fn record(dirs: &Dirs, installs: &[PathBuf]) -> io::Result<()> {
        let file = file(dirs);
        let extended = || {
            let before = load(&file).unwrap_or(Self { version: FORMAT, ..Self::default() });
            let mut after = before.clone();
            for root in installs {
                after.add_install(root);
            }
            (before.version == FORMAT && after != before).then_some(after)
        };
        if extended().is_none() {
            return Ok(());
        }
        let folder = file.with_file_name("");
        create_private_dir(&folder)?;
        // The file is read again under the lock, since another host may have added to it.
        let _lock = lock_soon(&folder)?;
        extended().map_or(Ok(()), |known| store(&file, &known))
    }

    /// Returns the versions of a package that have been run, newest first.
    fn versions(&self, ecosystem: Ecosystem, name: &str) -> impl Iterator<Item = &str> {
        let versions = self.packages.get(&ecosystem).and_then(|packages| packages.get(name));
        versions.into_iter().flatten().map(String::as_str)
    }

    /// Returns the newest version that has been run and is not newer than `limit`.
    pub fn newest_up_to(&self, ecosystem: Ecosystem, name: &str, limit: &str) -> Option<&str> {
        self.versions(ecosystem, name).find(|version| !is_newer(ecosystem, version, limit))
    }

    fn add(&mut self, ecosystem: Ecosystem, name: &str, version: &str) {
        let versions = self.packages.entry(ecosystem).or_default().entry(name.into()).or_default();
        if !versions.iter().any(|known| known == version) {
            versions.push(version.into());
            versions.sort_by(|one, other| compare_versions(ecosystem, other, one));
            versions.truncate(MOST_VERSIONS);
        }
    }

    fn add_install(&mut self, root: &Path) {
        for environment in children(&root.join("tools")).chain([root.to_owned()]) {
            for (name, version) in installed_packages(&environment) {
                self.add(Ecosystem::Python, &name, &version);
            }
        }
        let modules = root.join(MODULES);
        let Some(lock) = load::<Value>(&modules.join(".package-lock.json")) else {
            return self.add_modules(&modules);
        };
        for (key, entry) in members(&lock["packages"]) {
            let folder = key.rsplit_once("node_modules/").map(|(_, folder)| folder);
            if let (Some(folder), Some(version)) = (folder, entry["version"].as_str()) {
                self.add(Ecosystem::Npm, entry["name"].as_str().unwrap_or(folder), version);
            }
        }
    }

    /// Reads the packages in a `node_modules` one by one, for the managers that unlike npm leave no
    /// list of them.
    fn add_modules(&mut self, modules: &Path) {
        for folder in children(modules) {
            if file_name(&folder).starts_with('@') && !folder.is_symlink() {
                self.add_modules(&folder);
            }
            let manifest = read_json(&folder.join("package.json"));
            if let Some(version) = manifest["version"].as_str() {
                let name = manifest["name"].as_str().unwrap_or(file_name(&folder));
                self.add(Ecosystem::Npm, name, version);
            }
        }
    }
}

fn file(dirs: &Dirs) -> PathBuf {
    dirs.state.join("releases/known.json")
}
