//! Has two files or folders trade places, although a running server may be using them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::install::data::inventory::{is_folder, walk};
use crate::platform::links::symlink;
use crate::platform::path_syntax::ordinary;
use crate::platform::{files_in_use, rename};

/// The error of a trade that has changed nothing, because this file is in use.
#[derive(Debug, thiserror::Error)]
#[error("another program is using {}", .0.display())]
pub(super) struct FileInUse(pub PathBuf);

impl FileInUse {
    pub fn is_cause_of(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Gives each of two paths what the other has, which may be nothing. `spare` is a free path on the
/// same file system.
pub(super) fn trade(one: &Path, other: &Path, spare: &Path) -> io::Result<()> {
    // An atomic exchange leaves no moment at which a kill, or the running server, finds neither
    // file. Where that fails, three moves do the same work.
    if rename::exchange(one, other).is_ok() {
        return Ok(());
    }
    let mut done = Vec::new();
    for (from, to) in [(other, spare), (one, other), (spare, one)] {
        let Err(error) = relocate(from, to, &mut done) else { continue };
        for (from, to) in done.iter().rev() {
            relocate(to, from, &mut Vec::new()).map_err(|it| io::Error::other(it.to_string()))?;
        }
        return Err(error);
    }
    Ok(())
}

/// Moves whatever is at `from`, and adds each rename to `done`. A folder that is in use stays where
/// it is, and its entries are moved instead.
fn relocate(from: &Path, to: &Path, done: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    if from.symlink_metadata().is_err() {
        return Ok(());
    }
    fs::create_dir_all(to.with_file_name(""))?;
    if is_folder(from) && is_folder(to) {
        return relocate_entries(from, to, done);
    }
    let renamed = if is_folder(from) { fs::rename(from, to) } else { rename::replace(from, to) };
    match renamed {
        Ok(()) => {
            done.push((from.into(), to.into()));
            Ok(())
        }
        Err(error) if !files_in_use::may_be_in_use(&error) => Err(error),
        Err(_) if is_folder(from) => relocate_entries(from, to, done),
        Err(_) => Err(io::Error::other(FileInUse(from.into()))),
    }
}

fn relocate_entries(from: &Path, to: &Path, done: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        relocate(&entry.path(), &to.join(entry.file_name()), done)?;
    }
    // This fails for a process's working directory, which then stays behind empty.
    let _ = fs::remove_dir(from);
    Ok(())
}

/// Makes each absolute link under `root` that leads into the folder `old` lead to the same place
/// in `new`.
pub(super) fn repoint_links(root: &Path, old: &Path, new: &Path) -> io::Result<()> {
    for link in walk(root, &|_| false)?.into_iter().map(|path| root.join(path)) {
        let Ok(target) = fs::read_link(&link).map(ordinary) else { continue };
        let Ok(within) = target.strip_prefix(old) else { continue };
        let counterpart = new.join(within);
        // A link that stands in for a folder of `old` has to stay as it is.
        if counterpart != link && counterpart.exists() {
            // This removes only the link itself, whichever kind it is.
            fs::remove_dir_all(&link)?;
            symlink(counterpart, &link)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entries_of_a_folder_that_cannot_go_are_moved_one_by_one() {
        let root = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "to"].map(|name| root.path().join(name));
        fs::create_dir_all(from.join("shared")).unwrap();
        fs::create_dir_all(to.join("shared")).unwrap();
        fs::write(from.join("shared/file"), "text").unwrap();

        let mut done = Vec::new();
        relocate(&from, &to, &mut done).unwrap();
        assert_eq!(done, [(from.join("shared/file"), to.join("shared/file"))]);
        assert_eq!(fs::read_to_string(to.join("shared/file")).unwrap(), "text");
        assert!(!from.exists());
    }
}
