//! Reading, replacing and adding the user's files, each in one step.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::layout::Layout;
use super::scratch::{ScratchFolder, sweep};
use crate::Diagnostic;
use crate::harness::unreadable;
use crate::platform::file_status::FileStatus;
use crate::platform::owner::inherit_owner;
use crate::platform::permissions::Visibility;
use crate::platform::rename;
use crate::util::files::{create_dir_inheriting_owner, write_via};

const ATTEMPTS: usize = 10;

/// Gives the file's text, in which every line ends in a line feed. A missing file gives empty text.
pub fn text_of(path: &Path) -> Result<String, Diagnostic> {
    let text = content(path).and_then(|bytes| Ok(layout(bytes.as_deref())?.text().into_owned()));
    text.map_err(|error| unreadable(path, &error))
}

/// Replaces the file with what `change` makes of its text, starting over if another program writes
/// the file meanwhile. `before_write` gets the old bytes, the new bytes and the second value that
/// `change` returned.
pub(super) fn update<T>(
    path: &Path,
    mut change: impl FnMut(&str) -> Result<(String, T), Diagnostic>,
    mut before_write: impl FnMut(Option<&[u8]>, &[u8], &T) -> Result<(), Diagnostic>,
) -> Result<T, Diagnostic> {
    let failed = |error| unchangeable(path, &error);
    for _ in 0..ATTEMPTS {
        let before = content(path).map_err(failed)?;
        let layout = layout(before.as_deref()).map_err(|error| unreadable(path, &error))?;
        let (text, result) = change(&layout.text())?;
        let after = layout.save(text);
        if after == before.as_deref().unwrap_or_default() {
            return Ok(result);
        }
        // The file is replaced by a rename, which its mode would not stop. But whoever made it
        // read-only meant it.
        if fs::metadata(path).is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(failed(io::Error::other("it is read-only")));
        }
        before_write(before.as_deref(), &after, &result)?;
        if replace(path, before.as_deref(), &after).map_err(failed)? {
            return Ok(result);
        }
    }
    Err(failed(io::Error::other("another program keeps writing it")))
}

/// Writes `new` if the file still holds `old`, and says whether it did. The file may hold secrets,
/// so its temporary copy is in a folder that git ignores.
pub(super) fn replace(path: &Path, old: Option<&[u8]>, new: &[u8]) -> io::Result<bool> {
    let folder = path.parent().unwrap_or(path);
    sweep(folder);
    let scratch = ScratchFolder::new_in(folder)?;
    write_via(scratch.path(), path, new, || Ok(content(path)?.as_deref() == old))
}

/// Lets `make` create a folder or link in a scratch folder, and then moves it to `path`, which must
/// not exist. `before_move` gets its inode.
pub fn place_new(
    path: &Path,
    make: impl FnOnce(&Path) -> io::Result<()>,
    before_move: impl FnOnce(u64) -> Result<(), Diagnostic>,
) -> Result<(), Diagnostic> {
    let parent = path.parent().unwrap_or(path);
    let failed = |error| unchangeable(path, &error);
    if path.symlink_metadata().is_ok() {
        return Err(Diagnostic::new(format!("{} is there already", path.display()))
            .hint("choose another name, or remove that one first"));
    }
    create_dir_inheriting_owner(parent, Visibility::Ordinary).map_err(failed)?;
    let scratch = ScratchFolder::new_in(parent).map_err(failed)?;
    let staged = scratch.path().join("new");
    make(&staged).and_then(|()| inherit_owners(&staged, parent)).map_err(failed)?;
    before_move(FileStatus::of_entry(&staged).map_err(failed)?.number())?;
    rename::replace(staged, path).map_err(failed)
}

fn inherit_owners(path: &Path, folder: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| inherit_owners(&entry?.path(), folder))?;
    }
    inherit_owner(path, folder)
}

pub(super) fn content(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => fs::read(path).map(Some),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}

fn layout(bytes: Option<&[u8]>) -> io::Result<Layout<'_>> {
    Layout::of(bytes.unwrap_or_default())
}

pub(super) fn unchangeable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("{} cannot be changed", path.display()))
        .cause(error)
        .hint("check that you may write it and its folder, and try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_another_program_writes_meanwhile_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("list");
        let change = |text: &str| {
            fs::write(&file, "theirs ").unwrap();
            Ok((format!("{text}ours"), ()))
        };
        update(&file, change, |_, _, ()| Ok(())).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "theirs ours");
    }
}
