//! Copies a toolkit's folder to install or build in, and tells afterwards what has changed.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::paths::children;
use crate::harness::source_files;
use crate::platform::files_in_use;
use crate::platform::links::{symlink, symlink_to_folder};

pub(super) const MODULES: &str = "node_modules";
pub(super) const GITIGNORE: &str = ".gitignore";
pub(super) const PACKAGE_LOCK: &str = "package-lock.json";
pub(super) const SHRINKWRAP: &str = "npm-shrinkwrap.json";
pub(super) const NPM_LOCKS: [&str; 2] = [SHRINKWRAP, PACKAGE_LOCK];
/// npm's record of what it has installed.
pub(super) const INSTALLED_LOCK: &str = "node_modules/.package-lock.json";
/// The other files that decide what a Node package's install brings.
pub(super) const OTHER_INPUTS: [&str; 7] = [
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    ".yarnrc.yml",
    "bun.lock",
    "bun.lockb",
    ".npmrc",
];
const NOT_COPIED: [&str; 4] = [".git", ".venv", "venv", "__pycache__"];
/// A larger file is hard-linked. A folder with no source that has more bytes or more files than
/// these is taken for data, and the copy only links to it.
const MOST_BYTES: u64 = 32 << 20;
const MOST_FILES: usize = 500;

/// A file's time of modification, its size and its permissions.
pub(super) type CopiedState = (Option<SystemTime>, u64, fs::Permissions);

/// Copies the folder `from` into the folder `to`. The paths in `built` are never taken for data.
/// With `reuse`, the installed dependencies come along, as hard links.
pub(super) fn copy_source(
    from: &Path,
    to: &Path,
    built: Vec<PathBuf>,
    reuse: bool,
) -> io::Result<()> {
    let needed = [source_files(from), built].concat();
    let needed = needed.iter().flat_map(|path| path.ancestors()).collect();
    Copier { root: from, needed, reuse }.copy(from, to, false)
}

/// Tells whether `path` is one of the files of a Node package that installers read or rewrite.
pub(super) fn is_manifest(path: &Path) -> bool {
    ["package.json", "tsconfig.json"]
        .iter()
        .chain(&NPM_LOCKS)
        .chain(&OTHER_INPUTS)
        .any(|name| path.ends_with(name))
}

struct Copier<'a> {
    root: &'a Path,
    /// The folders that hold source or built files, however much else is in them.
    needed: HashSet<&'a Path>,
    reuse: bool,
}

impl Copier<'_> {
    fn copy(&self, from: &Path, to: &Path, in_modules: bool) -> io::Result<()> {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let name = entry.file_name();
            let source = entry.path();
            let kind = entry.file_type()?;
            let target = to.join(&name);
            let is_modules = in_modules || name == MODULES;
            let unwanted = NOT_COPIED.iter().any(|it| name == *it)
                || (name == MODULES && !self.reuse)
                || (name == GITIGNORE && from == self.root);
            let copied = if unwanted && !in_modules {
                Ok(())
            } else if kind.is_dir() && !is_modules && self.is_data(&source) {
                // On a disk that has no links, the folder is copied after all.
                symlink(&source, &target).or_else(|_| self.copy_folder(&source, &target, false))
            } else if kind.is_dir() {
                self.copy_folder(&source, &target, is_modules)
            } else if kind.is_symlink() && (in_modules || !is_manifest(&source)) {
                fs::read_link(&source).and_then(|link| copy_link(&source, &link, &target))
            } else {
                copy_file(&source, &target, in_modules)
            };
            // A file that the running server has to itself is its data, which no build needs.
            if copied.as_ref().is_err_and(files_in_use::is_locked) {
                continue;
            }
            match copied.as_ref().map_err(io::Error::kind) {
                // The running server may remove its own files meanwhile.
                Err(io::ErrorKind::NotFound) => {}
                // What cannot be read is linked to. A build that needs it then fails with the
                // cause, and any other goes on.
                Err(io::ErrorKind::PermissionDenied) if !target.exists() => {
                    symlink(&source, &target)?;
                }
                _ => copied?,
            }
        }
        Ok(())
    }

    fn copy_folder(&self, from: &Path, to: &Path, in_modules: bool) -> io::Result<()> {
        // A folder that cannot be read must fail before its copy exists.
        fs::read_dir(from)?;
        fs::create_dir(to)?;
        self.copy(from, to, in_modules)
    }

    /// Tells whether a folder is too large to copy, and looks at no more of it than that takes.
    fn is_data(&self, folder: &Path) -> bool {
        let mut count = 0;
        let mut bytes = 0;
        let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build();
        !self.needed.contains(folder)
            && walk.flatten().any(|entry| {
                count += 1;
                bytes += entry.metadata().map_or(0, |metadata| metadata.len());
                count > MOST_FILES || bytes > MOST_BYTES
            })
    }
}

pub(super) fn copy_file(source: &Path, target: &Path, link: bool) -> io::Result<()> {
    let metadata = fs::metadata(source)?;
    let links = link || metadata.len() > MOST_BYTES;
    if !metadata.is_file() || (links && fs::hard_link(source, target).is_ok()) {
        return Ok(());
    }
    fs::copy(source, target)?;
    files_in_use::set_modified(target, metadata.modified()?)
}

/// Makes a link at `copy` of the same kind as the `original`. Its `target` need not exist yet.
pub(super) fn copy_link(original: &Path, target: &Path, copy: &Path) -> io::Result<()> {
    if original.is_dir() { symlink_to_folder(target, copy) } else { symlink(target, copy) }
}

/// Returns the files under `root`, by relative path. A `node_modules` counts as one file.
pub(super) fn files(root: &Path) -> BTreeMap<PathBuf, CopiedState> {
    let state = |it: &Metadata| (it.modified().ok(), it.len(), it.permissions());
    let mut found = BTreeMap::new();
    let mut pending: Vec<_> = children(root).collect();
    while let Some(path) = pending.pop() {
        match (fs::symlink_metadata(&path), path.strip_prefix(root)) {
            _ if path.ends_with(".git") => {}
            (Ok(metadata), _) if metadata.is_dir() && !path.ends_with(MODULES) => {
                pending.extend(children(&path))
            }
            (Ok(metadata), Ok(relative)) => {
                found.insert(relative.to_owned(), state(&metadata));
            }
            _ => {}
        }
    }
    found
}
