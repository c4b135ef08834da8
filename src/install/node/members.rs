//! Finds the folders that the patterns of a workspace name.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;

use crate::install::copy::MODULES;
use crate::install::paths::{children, file_name, is_inside};

/// Returns the folders below `root` that fit a pattern, and none of those that begin with `!`.
pub(super) fn member_folders(root: &Path, patterns: &[&str]) -> BTreeSet<PathBuf> {
    let wanted = patterns.iter().filter(|pattern| !pattern.starts_with('!'));
    let mut folders: BTreeSet<_> = wanted.flat_map(|pattern| expand(root, pattern)).collect();
    for pattern in patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')) {
        for folder in expand(root, pattern) {
            folders.remove(&folder);
        }
    }
    folders.remove(root);
    folders
}

/// Follows a pattern part by part, so that only `**` has to look at a whole tree.
fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    if !is_inside(Path::new(pattern)) {
        return Vec::new();
    }
    let mut found = vec![root.to_owned()];
    for part in Path::new(pattern).components() {
        let Component::Normal(part) = part else { continue };
        let part = part.to_string_lossy();
        if part == "**" {
            found = found.iter().flat_map(|folder| with_all_below(folder)).collect();
        } else if part.contains(['*', '?', '[', '{']) {
            let Ok(glob) = GlobBuilder::new(&part).build() else { return Vec::new() };
            let glob = glob.compile_matcher();
            found = found.iter().flat_map(|folder| subfolders(folder)).collect();
            found.retain(|folder| glob.is_match(file_name(folder)));
        } else {
            found = found.iter().map(|folder| folder.join(&*part)).collect();
        }
    }
    found
}

fn with_all_below(folder: &Path) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    for child in subfolders(folder) {
        if child.is_symlink() {
            found.push(child);
        } else {
            found.extend(with_all_below(&child));
        }
    }
    found
}

/// Returns the folders in `folder` that a wildcard can stand for.
fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let is_own = |path: &PathBuf| !file_name(path).starts_with('.') && !path.ends_with(MODULES);
    children(folder).filter(|path| is_own(path) && path.is_dir()).collect()
}
