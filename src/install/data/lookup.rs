//! Tells kitbag's commands where a toolkit's data is.

use std::io;
use std::path::{Path, PathBuf};

use super::owner_from_spec::{neighbours, owner_of};
use super::{ListedStore, Obstacle, Owner, PackageIdentity, Store};
use crate::Diagnostic;
use crate::harness::{Location, Plan, Verdict};
use crate::install::data;
use crate::install::paths::children;
use crate::util::dirs::Dirs;

/// The most other stores that `status` searches for data, since each search reads a whole install.
const MOST_OTHERS: usize = 5;

/// One toolkit's store, as found without changing anything.
pub struct ToolkitData {
    pub store: Store,
    owner: Owner,
    /// False if the toolkit is known to have no sandbox, and so to use the user's own home folder.
    has_home: bool,
}

/// What `status` says of a toolkit's data.
#[derive(Default)]
pub struct DataStatus {
    /// The innermost folder that holds all of the data.
    pub folder: Option<PathBuf>,
    /// The folder of the files that have been set aside, if there are any.
    pub set_aside: Option<PathBuf>,
    pub warnings: Vec<String>,
}

impl ToolkitData {
    /// Finds the data of the toolkit `name` in `harness`. The plan may not say what that toolkit
    /// runs, as when it is disabled or has been removed. The data is then that of the last toolkit
    /// of the name.
    pub fn find(
        dirs: &Dirs,
        plan: &Plan,
        harness: &Location,
        name: &str,
    ) -> Result<Self, Diagnostic> {
        let mut entries = plan.entries.iter().filter(|it| it.scope == harness.scope);
        let spec = entries.find_map(|entry| match &entry.verdict {
            Verdict::Run(spec) if entry.name == name => Some(spec),
            _ => None,
        });
        let find = || {
            if let Some(spec) = spec {
                let owner = owner_of(spec);
                let store = data::find(dirs, &owner, Some(&neighbours(plan, harness.scope)))?;
                return Ok(Self { store, owner, has_home: spec.sandbox.is_some() });
            }
            // A store is passed over if it has been deleted, or if a renamed toolkit has inherited
            // it.
            let heirs = plan.served(harness.scope).filter(|(_, scope)| *scope == harness.scope);
            let heirs: Vec<_> = heirs.map(|(spec, _)| spec).collect();
            let list = neighbours(plan, harness.scope);
            let is_inherited = |store: &Store| {
                let mut stores =
                    heirs.iter().flat_map(|it| data::find(dirs, &owner_of(it), Some(&list)));
                stores.any(|found| found.folder == store.folder)
            };
            let is_meant = |it: &ListedStore| {
                it.name == name && it.store.folder.exists() && !is_inherited(&it.store)
            };
            let owner = |package| Owner { harness: harness.clone(), name: name.into(), package };
            Ok(match data::stores_of(dirs, harness)?.into_iter().rfind(is_meant) {
                Some(last) => {
                    Self { store: last.store, owner: owner(last.package), has_home: true }
                }
                None => {
                    let owner = owner(PackageIdentity::default());
                    Self { store: data::unclaimed(dirs, &owner), owner, has_home: true }
                }
            })
        };
        find().map_err(cannot_find)
    }

    /// Returns the innermost folder that holds all of the live data, if there is any.
    pub fn folder(&self) -> Result<Option<PathBuf>, Diagnostic> {
        folder_of(&self.store).map_err(cannot_find)
    }

    /// Returns the folders that [`Store::delete`] deletes, if they hold any data, live or kept.
    pub fn all_folders(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        let mut folders = Vec::from_iter(self.folder()?);
        if self.store.has_kept_copies() {
            folders.retain(|folder| !folder.starts_with(&self.store.folder));
            folders.push(self.store.folder.clone());
        }
        Ok(folders)
    }

    /// Records that the toolkit has been removed, so that another of its name is not taken for it.
    pub fn mark_removed(&self, dirs: &Dirs) -> Result<(), Diagnostic> {
        data::mark_removed(dirs, &self.owner.harness, &self.owner.name).map_err(cannot_find)
    }

    /// Gives the data to the toolkit's new name. `write` is to replace a file with a text.
    pub fn rename(
        &self,
        dirs: &Dirs,
        plan: &Plan,
        new: &str,
        write: &mut dyn FnMut(&Path, &str) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let Owner { harness, name, .. } = &self.owner;
        // The store may be one that the toolkit would take over only at its next start.
        if self.store.folder.exists() || self.store.legacy.is_some() {
            let neighbours = neighbours(plan, harness.scope);
            data::claim(dirs, &self.owner, Some(&neighbours)).map_err(cannot_find)?;
        }
        data::rename(dirs, harness, (name, new), write).map_err(cannot_find)?.unwrap_or(Ok(()))
    }

    pub fn status(&self, dirs: &Dirs, plan: &Plan) -> Result<DataStatus, Diagnostic> {
        let folder = self.folder()?;
        let mut warnings = Vec::new();
        match self.store.obstacle().map_err(cannot_find)? {
            Some(why @ Obstacle::CopyFailed(_)) => warnings.push(format!(
                "it runs its old version, since {why}; `kitbag sync {}` tries again",
                self.owner.name
            )),
            Some(why) => warnings.push(format!(
                "{why}, so every host does, to keep one copy of its data; all switch once that one \
                 reloads or stops"
            )),
            None => {}
        }
        let home = self.store.home();
        if !self.has_home && children(&home).next().is_some() {
            let home = home.display();
            warnings.push(format!("it no longer sees what it saved under a sandbox, in {home}"));
        }
        let stranded = self.store.stranded_copies().map_err(cannot_find)?;
        for copy in stranded.into_iter().filter_map(common_folder) {
            warnings.push(format!(
                "it does not use another copy of its data, which may be newer, in {}. A backup \
                 that is restored over newer data leaves such a copy. Take what you need from it; \
                 kitbag keeps it, and sets it aside at the next change of version",
                copy.display()
            ));
        }
        if folder.is_none() {
            warnings.extend(self.data_elsewhere(dirs, plan));
        }
        if let Some(left) = common_folder(self.store.legacy_leftovers().map_err(cannot_find)?) {
            let left = left.display();
            warnings.push(format!("kitbag 0.1.0 has other data under this name, in {left}. If a client still starts that version, run `kitbag connect` again"));
        }
        let set_aside = self.store.last_set_aside().map(|_| self.store.set_aside());
        Ok(DataStatus { folder, set_aside, warnings })
    }

    /// For a toolkit with no data, returns a warning that names a similar toolkit which has some,
    /// such as the same one in the project that this is a copy of.
    fn data_elsewhere(&self, dirs: &Dirs, plan: &Plan) -> Option<String> {
        let Owner { harness, name, package } = &self.owner;
        let own_stores = data::stores_of(dirs, harness).unwrap_or_default();
        let is_here =
            |other: &ListedStore| own_stores.iter().any(|it| it.store.folder == other.store.folder);
        let is_declared = |name: &str| plan.entries.iter().any(|entry| entry.name == name);
        let is_like_it = |other: &ListedStore| {
            let has_no_name = other.package.name.is_none() && package.name.is_none();
            let is_from_git =
                |it: &PackageIdentity| it.name.iter().any(|it| it.starts_with("git:"));
            let has_moved = is_from_git(&other.package) && is_from_git(package);
            match is_here(other) {
                true if other.name == *name => has_no_name || has_moved,
                true => other.package.is_same(package) && !is_declared(&other.name),
                false => other.name == *name && (other.package.is_same(package) || has_no_name),
            }
        };
        let mut others = data::all_stores(dirs);
        others.retain(|other| other.store.folder != self.store.folder && is_like_it(other));
        others.sort_by_cached_key(|other| other.store.last_install().map(|it| it.idle_for()));
        others.iter().take(MOST_OTHERS).find_map(|other| {
            let folder = folder_of(&other.store).ok()??;
            let name = &other.name;
            let root = other.root.display();
            let folder = folder.display();
            if other.root == harness.root() && !is_here(other) {
                return Some(format!(
                    "it has no data yet, since this project's folder has replaced an earlier one \
                     at the same path, as a fresh clone does. The earlier folder's data is in \
                     {folder}. To use it here, note that path, let the toolkit save something, \
                     quit your clients, and copy the files into the data folder that `kitbag \
                     status {name}` then names"
                ));
            }
            Some(format!("it has no data yet; that of `{name}` in {root} is in {folder}"))
        })
    }
}

/// Returns the id by which a harness is known after a move, and gives it one if it has none. A lone
/// settings file gets none, and neither does a folder that cannot be written to.
pub fn harness_id(dirs: &Dirs, harness: &Location) -> Option<String> {
    harness.folder.as_ref()?;
    data::identify(dirs, harness).ok()?
}

/// Returns the toolkits of a harness that have data, each with the folder that holds it. This works
/// even if the harness's settings cannot be read.
pub fn data_of_harness(dirs: &Dirs, harness: &Location) -> Vec<(String, PathBuf)> {
    let stores = data::stores_of(dirs, harness).unwrap_or_default().into_iter();
    stores.filter_map(|it| Some((it.name, folder_of(&it.store).ok()??))).collect()
}

fn folder_of(store: &Store) -> io::Result<Option<PathBuf>> {
    store.data_files().map(common_folder)
}

fn common_folder(files: Vec<PathBuf>) -> Option<PathBuf> {
    let holds_all = |folder: &&Path| files.iter().all(|file| file.starts_with(folder));
    files.first()?.ancestors().skip(1).find(holds_all).map(Path::to_owned)
}

fn cannot_find(error: io::Error) -> Diagnostic {
    Diagnostic::new("the record of where its data is cannot be used").caused_by(&error)
}
