//! Copies and moves a server's files, so that none is lost or taken while it is half written.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::install::copy::copy_link;
use crate::install::data::inventory::is_folder;
use crate::platform::file_status::FileStatus;
use crate::platform::links::open_beneath;
use crate::platform::path_syntax::canonical;
use crate::platform::{files_in_use, rename};
use crate::util::files::{create_private_dir, remove_if_there};

/// Reads one of the records that say where data is. Only a missing file gives `None`. Any other
/// failure is an error, since a server would otherwise start empty whenever its record could not be
/// read.
pub(super) fn read_record<T: DeserializeOwned>(file: &Path, format: u32) -> io::Result<Option<T>> {
    let json = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        json => json?,
    };
    let value = serde_json::from_slice::<Value>(&json).ok().filter(|it| it["version"] == format);
    match value.map(serde_json::from_value) {
        Some(Ok(record)) => Ok(Some(record)),
        _ => Err(io::Error::other(format!(
            "{} is damaged, or of a later kitbag; restore it from a backup, or move its folder away \
             to start afresh",
            file.display()
        ))),
    }
}

/// Copies the file, link or empty folder `path` under `root` to `target`, which it replaces.
pub(in crate::install) fn copy_entry(root: &Path, path: &Path, target: &Path) -> io::Result<()> {
    let source = root.join(path);
    if is_folder(&source) {
        return create_private_dir(target);
    }
    create_private_dir(&target.with_file_name(""))?;
    remove_if_there(target)?;
    if let Ok(link) = fs::read_link(&source) {
        return copy_link(&source, &relative_within(root, path, &link).unwrap_or(link), target);
    }
    // A sandboxed server could swap in a link during the copy, in order to be handed a file that it
    // may not read.
    let mut original = open_beneath(root, path)?;
    let metadata = original.metadata()?;
    let mut copy = File::create_new(target)?;
    io::copy(&mut original, &mut copy)?;
    copy.set_permissions(metadata.permissions())?;
    copy.set_modified(metadata.modified()?)
}

/// Returns the relative form of the absolute `link` at `path`, if it leads to something under
/// `root`. A copy of the absolute link would lead back to the original's files.
pub(super) fn relative_within(root: &Path, path: &Path, link: &Path) -> Option<PathBuf> {
    let real_root = canonical(root).ok()?;
    let inside = link.strip_prefix(root).or(link.strip_prefix(real_root)).ok()?;
    let folder = path.parent()?;
    let shared = folder.iter().zip(inside).take_while(|(one, other)| one == other).count();
    let up = folder.iter().skip(shared).map(|_| OsStr::new(".."));
    let relative: PathBuf = up.chain(inside.iter().skip(shared)).collect();
    Some(if relative == Path::new("") { ".".into() } else { relative })
}

/// Calls `copy` for each entry that `list` finds under `root`. Returns false if any entry has
/// changed meanwhile, in which case the copies may not fit together, as a database and its log
/// must.
pub(in crate::install) fn copy_while_still(
    root: &Path,
    list: &dyn Fn() -> io::Result<Vec<PathBuf>>,
    copy: &mut dyn FnMut(&Path) -> io::Result<()>,
) -> io::Result<bool> {
    let state = |status: FileStatus| (status.number(), status.len(), status.modified().ok());
    let states = |paths: &[PathBuf]| -> Vec<_> {
        paths.iter().map(|path| FileStatus::of_entry(&root.join(path)).ok().map(state)).collect()
    };
    let paths = list()?;
    let before = states(&paths);
    let mut has_all = true;
    for path in &paths {
        match copy(path) {
            // A process that has a file to itself is in the middle of changing it.
            Err(error) if files_in_use::is_locked(&error) => has_all = false,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            copied => copied?,
        }
    }
    Ok(has_all && list()? == paths && states(&paths) == before)
}

/// Waits until a copy is on the disk, since its original is about to be deleted.
pub(super) fn sync(copy: &Path) -> io::Result<()> {
    if copy.symlink_metadata()?.is_file() { files_in_use::sync(copy) } else { Ok(()) }
}

/// Renames a file or folder, and makes the folders above its new place.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    create_private_dir(&to.with_file_name(""))?;
    rename::replace(from, to)
}
