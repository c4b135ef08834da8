//! What one process may do with each protected path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Own;
use super::survey::Survey;
use crate::harness::{Belongings, TOOLKIT_FILE, real_path};
use crate::process::sandbox::{Access as Granted, Grant};

/// What a process may do with a path. Each variant is stricter than the one before it, and the
/// stricter one wins where two are given for one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The process's own folder, inside one that it may not change or see.
    Own,
    /// The path can be read but not changed. If it does not exist, it cannot be created.
    ReadOnly,
    /// A file that shows in its folder's listing but cannot be opened.
    HiddenFile,
    /// A folder whose content cannot be seen at all.
    HiddenFolder,
}

#[derive(Debug, Default)]
pub struct Rules {
    /// A rule holds for its path, and for everything under it that has no rule of its own. The
    /// map's order puts each folder before its content.
    pub paths: BTreeMap<PathBuf, Access>,
    /// The harness folders in which the process may create files, although it may not create, move
    /// or delete the folders themselves.
    pub open_harnesses: Vec<PathBuf>,
    /// The folders above protected paths, which the process may not rename. Renaming one would move
    /// the protected files to where kitbag does not look, and let the process put its own in their
    /// place.
    pub fixed: BTreeSet<PathBuf>,
    /// The files that would be hidden if git did not track them.
    pub tracked: Vec<PathBuf>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only mounts need a place"))]
    pub state_folder: PathBuf,
}

impl Rules {
    /// `grants` are those of the process's sandbox, if it has one.
    pub fn new(survey: &Survey, own: &Own, grants: Option<&[Grant]>) -> Self {
        let real = |paths: &[PathBuf]| paths.iter().map(|it| real_path(it)).collect::<Vec<_>>();
        let own = Own {
            folders: real(&own.folders),
            installs: real(&own.installs),
            env_files: real(&own.env_files),
            ..own.clone()
        };
        let mut rules = Self { state_folder: survey.state_folder.clone(), ..Self::default() };
        for folder in &survey.private_folders {
            rules.set(folder, Access::HiddenFolder);
        }
        for file in &survey.private_files {
            rules.set(file, Access::HiddenFile);
        }
        for harness in &survey.in_use {
            // A server may keep its files beside the settings, since the core harness is the
            // working directory of its entries.
            rules.add_harness(harness, !own.is_installer, survey, &own);
        }
        for harness in &survey.others {
            rules.add_harness(harness, false, survey, &own);
        }
        for folder in &own.folders {
            rules.set(&folder.join(TOOLKIT_FILE), Access::ReadOnly);
        }
        for folder in own.folders.iter().chain(&own.installs) {
            rules.set(folder, Access::Own);
        }
        if let Some(grants) = grants {
            rules.keep_to(grants);
        }
        rules.drop_needless();
        rules.fix_folders();
        rules
    }

    /// The rule that holds for `path`: its own, or that of the nearest folder above it.
    pub fn access_to(&self, path: &Path) -> Option<Access> {
        path.ancestors().find_map(|above| self.paths.get(above).copied())
    }

    /// Protects one harness. If `is_open`, the process may create files of its own in the harness's
    /// folders.
    fn add_harness(&mut self, harness: &Belongings, is_open: bool, survey: &Survey, own: &Own) {
        let is_worked_in =
            |folder: &Path| survey.workplaces.iter().any(|it| it.starts_with(folder));
        for folder in &harness.folders {
            if folder.is_symlink() || !(is_open || is_worked_in(folder)) {
                self.set(folder, Access::ReadOnly);
            } else {
                self.open_harnesses.push(folder.clone());
            }
        }
        for path in &harness.deciding {
            self.set(path, Access::ReadOnly);
        }
        for folder in harness.linked_toolkits.iter().filter(|it| !own.folders.contains(it)) {
            // The author of a server links the very project that the other toolkits are to work on,
            // so such a folder must stay writable.
            if is_worked_in(folder) {
                self.set(&folder.join(TOOLKIT_FILE), Access::ReadOnly);
            } else {
                self.set(folder, Access::ReadOnly);
            }
        }
        for secret in &harness.secrets {
            let is_in_own_folder = secret.owner.as_ref().is_some_and(|it| own.folders.contains(it));
            let is_own = is_in_own_folder || own.env_files.contains(&secret.path);
            if secret.is_tracked {
                self.tracked.push(secret.path.clone());
            } else if own.is_installer || !is_own {
                self.set(&secret.path, Access::HiddenFile);
            }
        }
    }

    fn set(&mut self, path: &Path, access: Access) {
        let rule = self.paths.entry(path.into()).or_insert(access);
        *rule = access.max(*rule);
    }

    /// Finds the folders that must not be renamed. One that has a rule, or lies under one, is left
    /// out, since that rule already prevents it.
    fn fix_folders(&mut self) {
        let protected = self.paths.iter().filter(|(_, access)| **access != Access::Own);
        let above = protected.flat_map(|(path, _)| path.ancestors().skip(1));
        let harnesses = self.open_harnesses.iter().flat_map(|folder| folder.ancestors());
        let folders = above.chain(harnesses).filter(|folder| self.access_to(folder).is_none());
        self.fixed = folders.map(Path::to_owned).collect();
    }

    /// Drops the rules for paths outside `grants`. A sandbox refuses everything that it does not
    /// grant, so those rules would add nothing.
    fn keep_to(&mut self, grants: &[Grant]) {
        let is_granted = |path: &Path| {
            grants.iter().any(|it| it.access != Granted::List && path.starts_with(&it.path))
        };
        self.paths.retain(|path, _| is_granted(path));
        self.open_harnesses.retain(|path| is_granted(path));
    }

    /// Drops each rule that says no more than the rule of a folder above it.
    fn drop_needless(&mut self) {
        for (path, access) in std::mem::take(&mut self.paths) {
            let is_needless = match (self.access_to(&path), access) {
                (Some(Access::HiddenFolder), _) => access != Access::Own,
                (None, _) => access == Access::Own,
                (Some(above), _) => above == access,
            };
            if !is_needless {
                self.paths.insert(path, access);
            }
        }
    }
}
