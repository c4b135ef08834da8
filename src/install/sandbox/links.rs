//! Finds the links that a confined installer leaves behind.
//!
//! kitbag goes on to write in an install, and to grant its programs to the server. Through a link
//! it could do either to a file that the installer itself could not reach.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::harness::real_path;
use crate::util::files::link_target;

/// A link and where it leads. A pipe, on which a reader would hang, leads to itself.
pub(super) type Symlink = (PathBuf, PathBuf);

/// Returns the links under `roots` that lead out of them, and any pipes and sockets there.
pub(super) fn leading_out(roots: &[PathBuf]) -> io::Result<BTreeSet<Symlink>> {
    let mut found = BTreeSet::new();
    let mut folders = roots.to_vec();
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let (path, kind) = entry.and_then(|it| Ok((it.path(), it.file_type()?)))?;
            if kind.is_dir() {
                folders.push(path);
            } else if !(kind.is_file() || kind.is_symlink() && stays_in(&path, roots)) {
                found.insert((path.clone(), real_path(&link_target(&path))));
            }
        }
    }
    Ok(found)
}

pub(super) fn stays_in(link: &Path, roots: &[PathBuf]) -> bool {
    let target = real_path(&link_target(link));
    let is_resolved = target.components().all(|part| part != Component::ParentDir);
    is_resolved && roots.iter().any(|root| target.starts_with(root))
}
