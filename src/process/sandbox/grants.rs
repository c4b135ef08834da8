//! Turns "this path, but not that one inside it" into a list of grants, since Landlock's rules can
//! only allow.

use std::fs;
use std::path::{Path, PathBuf};

use super::system;
use crate::harness::real_path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// The process may see the names in a folder and below it, but no file's content.
    List,
    Read,
    Write,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// A path with no symbolic link in it.
    pub path: PathBuf,
    pub access: Access,
}

pub struct Grants {
    granted: Vec<Grant>,
    withheld: Vec<PathBuf>,
}

impl Grants {
    /// Starts from what the system's programs need. `withheld` paths, which need not exist, are
    /// left out of any grant that holds them.
    pub fn new(withheld: impl IntoIterator<Item = PathBuf>) -> Self {
        let withheld = withheld.into_iter().map(|path| real_path(&path)).collect();
        let mut grants = Self { granted: Vec::new(), withheld };
        for path in system::readable() {
            grants.allow(&path, Access::Read);
        }
        for path in system::WRITABLE {
            grants.allow(Path::new(path), Access::Write);
        }
        grants
    }

    /// Grants `path`, except for anything withheld inside it. It does nothing for a path that does
    /// not exist.
    pub fn allow(&mut self, path: &Path, access: Access) {
        if let Ok(path) = path.canonicalize() {
            self.allow_around_withheld(path, access);
        }
    }

    /// A folder that holds a withheld path is granted child by child, and can itself only be
    /// listed.
    fn allow_around_withheld(&mut self, path: PathBuf, access: Access) {
        if !self.withheld.iter().any(|it| *it != path && it.starts_with(&path)) {
            self.granted.push(Grant { path, access });
            return;
        }
        for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
            // Links are skipped, since a rule on one would grant whatever it points at.
            let is_link = entry.file_type().map_or(true, |kind| kind.is_symlink());
            if !is_link && !self.withheld.contains(&entry.path()) {
                self.allow_around_withheld(entry.path(), access);
            }
        }
        self.granted.push(Grant { path, access: Access::List });
    }

    pub fn can_read(&self, path: &Path) -> bool {
        let path = real_path(path);
        self.granted.iter().any(|it| it.access != Access::List && path.starts_with(&it.path))
    }

    pub fn finish(self) -> Vec<Grant> {
        self.granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_holds_a_withheld_one_is_granted_child_by_child() {
        crate::platform::testing::skip_without_links!();
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        for folder in ["p/src", "p/deep/harness", "p/deep/data", "elsewhere"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        crate::platform::links::symlink(at("elsewhere"), at("p/link")).unwrap();
        let mut grants = Grants::new([at("p/deep/harness"), at("p/not/yet")]);
        grants.allow(&at("p"), Access::Write);
        assert!(grants.can_read(&at("p/src/new")) && grants.can_read(&at("p/deep/data")));
        for path in ["p/deep/harness/.env", "p/not/yet", "p/link", "elsewhere"] {
            assert!(!grants.can_read(&at(path)), "{path}");
        }
    }
}
