//! Tells which files git tracks, and which it ignores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::repository::{Repository, is_absent, unreadable};
use crate::Diagnostic;
use crate::harness::location::real_path;
use crate::platform::file_status::{ChangeStamp, FileStatus};
use crate::platform::paths;

/// The mode of a submodule's entry in the index.
const SUBMODULE_MODE: &[u8] = b"160000";

/// The last listing of each real folder.
static LISTINGS: Mutex<BTreeMap<PathBuf, Arc<Listing>>> = Mutex::new(BTreeMap::new());

/// What one index has under a folder. The paths are relative to that folder.
#[derive(Default)]
struct Listing {
    index: IndexStamp,
    files: Vec<PathBuf>,
    submodules: Vec<PathBuf>,
}

/// A stamp that changes whenever git writes the index.
#[derive(Default, PartialEq)]
struct IndexStamp {
    file: PathBuf,
    stamp: ChangeStamp,
}

/// Tells whether git is installed and there is a repository at or above the path. It starts no
/// process.
pub fn is_in_repository(path: &Path) -> Result<bool, Diagnostic> {
    Ok(Repository::around(path)?.is_some() && which::which("git").is_ok())
}

/// Lists the files under `folder` that git's index tracks, with those of its submodules. Each path
/// starts with `folder` as it is given. There are none outside a repository, or if git is not
/// installed.
pub fn tracked_files(folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let listing = listing(&real_path(folder))?;
    let mut files: Vec<PathBuf> = listing.files.iter().map(|file| folder.join(file)).collect();
    for submodule in &listing.submodules {
        let submodule = folder.join(submodule);
        if !submodule.is_symlink() && submodule.join(".git").exists() {
            files.extend(tracked_files(&submodule)?);
        }
    }
    Ok(files)
}

/// Tells whether git's index tracks the file. For a link, the file that it leads to counts.
pub fn is_tracked(file: &Path) -> Result<bool, Diagnostic> {
    let listing = listing(&real_path(file))?;
    Ok(listing.files.iter().any(|path| path.as_os_str().is_empty()))
}

/// Tells whether git ignores the file, which need not exist. For a link, the file that it leads to
/// counts. A file is never ignored if it is tracked, if it is outside a repository, or if git is
/// not installed.
pub fn is_ignored(file: &Path) -> Result<bool, Diagnostic> {
    let file = real_path(file);
    let Some(repository) = Repository::around(&file)? else { return Ok(false) };
    let mut command = repository.command(&["check-ignore", "--quiet", "--no-index", "--"]);
    let Some(output) = repository.run(command.arg(&file), &[])? else { return Ok(false) };
    match output.status.code() {
        Some(0) => Ok(!is_tracked(&file)?),
        Some(1) => Ok(false),
        _ => Err(repository.failure(&output)),
    }
}

/// Lists what the index has at or under a real path. git is asked only if the index has changed.
fn listing(path: &Path) -> Result<Arc<Listing>, Diagnostic> {
    let Some(repository) = Repository::around(path)? else { return Ok(Arc::default()) };
    let Some(index) = index_stamp(&repository)? else { return Ok(Arc::default()) };
    if let Some(known) = LISTINGS.lock().get(path).filter(|known| known.index == index) {
        return Ok(known.clone());
    }

    let mut command = repository.command(&["--literal-pathspecs", "ls-files", "--stage", "-z"]);
    let Some(output) = repository.run(command.arg("--").arg(path), &[])? else {
        return Ok(Arc::default());
    };
    if !output.status.success() {
        return Err(repository.failure(&output));
    }
    let mut listing = Listing { index, ..Listing::default() };
    // Each record is "MODE OBJECT STAGE", a tab, and a path from the top of the work tree.
    for record in output.stdout.split(|byte| *byte == 0) {
        let Some(tab) = memchr::memchr(b'\t', record) else { continue };
        let file = repository.work_tree.join(paths::from_bytes(&record[tab + 1..]));
        let Ok(relative) = file.strip_prefix(path) else { continue };
        if record.starts_with(SUBMODULE_MODE) {
            listing.submodules.push(relative.to_owned());
        } else {
            listing.files.push(relative.to_owned());
        }
    }
    // A file with a conflict has a record for each side.
    listing.files.dedup();
    listing.submodules.dedup();
    listing.submodules.retain(|submodule| !submodule.as_os_str().is_empty());

    let listing = Arc::new(listing);
    LISTINGS.lock().insert(path.to_owned(), listing.clone());
    Ok(listing)
}

/// Gives `None` for a new repository, which has no index yet.
fn index_stamp(repository: &Repository) -> Result<Option<IndexStamp>, Diagnostic> {
    let file = repository.git_dir.join("index");
    match FileStatus::of(&file) {
        Ok(status) => Ok(Some(IndexStamp { file, stamp: status.change_stamp() })),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(unreadable(&repository.work_tree).cause(error)),
    }
}
