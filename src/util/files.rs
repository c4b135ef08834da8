//! Listing folders, writing files so that a reader never sees half of one, and naming by content.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::platform::owner::{copy_owner_and_permissions, inherit_owner};
use crate::platform::path_syntax::canonical;
use crate::platform::permissions::{self, Visibility};
use crate::platform::{mark_in_use, paths, rename};

/// The name of every temporary file and folder that kitbag makes among other files starts with
/// this.
pub const TEMPORARY_PREFIX: &str = ".kitbag-";
/// Linux follows at most this many symbolic links in one path.
const MAX_LINKS: usize = 40;
/// The number of hex digits in each half of a temporary name.
const NAME_DIGITS: usize = 12;

/// The mark by which kitbag recognises its own temporary files and folders. It is a name that
/// consists of the prefix, a random part, and a checksum of that part.
///
/// The mark is in the name so that it exists from the instant that the file does, and does not pass
/// to a copy that the user makes under another name.
#[derive(Clone, Copy)]
pub enum NameMark {
    /// Marks what a command makes while it edits files. Such a folder may hold what is needed to
    /// undo a killed command.
    Edit,
    /// Marks what any kitbag may delete once the process that made it has ended.
    Disposable,
}

impl NameMark {
    pub fn new_name(self) -> io::Result<String> {
        let mut random = [0; NAME_DIGITS / 2];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        Ok(self.name_with(&hex::encode(random)))
    }

    pub fn is_on(self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let random = name.strip_prefix(TEMPORARY_PREFIX).and_then(|rest| rest.get(..NAME_DIGITS));
        random.is_some_and(|random| name == self.name_with(random))
    }

    fn name_with(self, random: &str) -> String {
        let kind = match self {
            Self::Edit => TEMPORARY_PREFIX,
            Self::Disposable => "disposable",
        };
        format!("{TEMPORARY_PREFIX}{random}{}", &digest([kind, random])[..NAME_DIGITS])
    }
}

pub(super) fn home_folder() -> PathBuf {
    env::home_dir().unwrap_or_else(|| PathBuf::from("/"))
}

/// The paths of a folder's entries. There are none if the folder cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Reads a JSON file that a program wrote. It returns `None` if the file is missing or damaged.
pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Writes a value as JSON, atomically.
pub fn store(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_atomically(path, &serde_json::to_vec(value)?)
}

/// Removes a file, and succeeds too if there is none.
pub fn remove_if_there(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        // Some systems take a link to a folder for a folder.
        Err(error) if file.is_symlink() => fs::remove_dir(file).map_err(|_| error),
        removed => removed,
    }
}

/// Creates a folder, and any that are missing above it, so that only this user can use them.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    permissions::create_dir_all(path, Visibility::Private)?;
    hide_state_folder_around(path)
}

/// Creates a folder and any that are missing above it. When root does this, they are given to the
/// owner of the nearest folder that exists.
pub fn create_dir_inheriting_owner(path: &Path, visibility: Visibility) -> io::Result<()> {
    let missing = missing_dirs(path);
    permissions::create_dir_all(path, visibility)?;
    for dir in missing {
        inherit_owner(dir, dir.parent().unwrap_or(dir))?;
    }
    hide_state_folder_around(path)
}

/// `path` and the folders above it that do not exist, outermost first.
pub fn missing_dirs(path: &Path) -> Vec<&Path> {
    let is_missing = |dir: &&Path| !dir.exists() && dir.file_name().is_some();
    let mut missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    missing.reverse();
    missing
}

/// Makes git ignore the state folder if `folder` is that one or lies in it. It holds secrets and
/// servers' data, and some people keep their whole home folder in git. Whatever writes there first
/// makes its folder with a function of this file, so the rule is in place before any file is.
fn hide_state_folder_around(folder: &Path) -> io::Result<()> {
    let state = paths::state_folder(&home_folder());
    // Some callers have followed the links in their path.
    let is_in_real_one = || match (canonical(folder), canonical(&state)) {
        (Ok(folder), Ok(state)) => folder.starts_with(state),
        _ => false,
    };
    if folder.starts_with(&state) || is_in_real_one() { hide_from_git(&state) } else { Ok(()) }
}

/// Makes git ignore everything in a folder. The rule goes at the end of the `.gitignore`, because
/// the last rule wins.
fn hide_from_git(folder: &Path) -> io::Result<()> {
    let file = folder.join(".gitignore");
    let mut rules = match fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        rules => rules?,
    };
    if rules == b"*\n" || rules.ends_with(b"\n*\n") {
        return Ok(());
    }
    if !rules.is_empty() && !rules.ends_with(b"\n") {
        rules.push(b'\n');
    }
    rules.extend(b"*\n");
    // `write_atomically` would make the folder again, and so come back here.
    let file = link_target(&file);
    write_via(file.parent().unwrap_or(folder), &file, &rules, || Ok(true))?;
    Ok(())
}

/// Where writing to `path` would write, even through a link to a file that does not exist yet.
pub fn link_target(path: &Path) -> PathBuf {
    let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    let links = std::iter::successors(Some(path.to_owned()), follow);
    links.take(MAX_LINKS).last().unwrap_or_default()
}

/// Writes a temporary file beside `path`, and renames it into place. A new file can be read only by
/// its owner. An existing file keeps its owner and permissions, and a symbolic link keeps pointing
/// at it.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = link_target(path);
    let folder = path.parent().unwrap_or(Path::new("."));
    create_dir_inheriting_owner(folder, Visibility::Private)?;
    write_via(folder, &path, content, || Ok(true))?;
    Ok(())
}

/// Does what [`write_atomically`] does, with the temporary file in `staging`. `path` must not be a
/// symbolic link. `may_replace` is asked just before the rename, and its answer is returned.
pub fn write_via(
    staging: &Path,
    path: &Path,
    content: &[u8],
    may_replace: impl Fn() -> io::Result<bool>,
) -> io::Result<bool> {
    let name = NameMark::Edit.new_name()?;
    let mut file = permissions::create_temporary_file(staging, &name, Visibility::Private)?;
    // The lock tells a sweep for leftovers that the file is in use.
    mark_in_use(file.as_file());
    match copy_owner_and_permissions(path, file.as_file()) {
        Err(_) if !path.exists() => inherit_owner(file.path(), staging)?,
        copied => copied?,
    }
    file.write_all(content)?;
    file.as_file().sync_data()?;
    // The question is asked again for each attempt, since whoever has the file open may be saving it.
    let is_replaced = rename::retry_while_in_use(|| {
        if !may_replace()? {
            return Ok(false);
        }
        fs::rename(file.path(), path)?;
        Ok(true)
    })?;
    file.disable_cleanup(is_replaced);
    Ok(is_replaced)
}

/// Renames a temporary file to `path`. Unlike tempfile's own `persist`, this also replaces a file
/// that another program has open on Windows.
pub fn persist<F>(mut draft: NamedTempFile<F>, path: &Path) -> io::Result<()> {
    rename::replace(draft.path(), path)?;
    draft.disable_cleanup(true);
    Ok(())
}

/// SHA-256, in hex, of the parts joined by NUL.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hasher = Sha256::new();
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            hasher.update([0]);
        }
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::platform::System;
    use crate::platform::testing::open_as_an_editor_would;

    #[test]
    fn a_save_that_holds_up_the_rename_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "old").unwrap();
        let editor = Cell::new(Some(open_as_an_editor_would(&path)));
        // Where a file that is open holds up the rename, the editor saves after the first attempt.
        let is_held_up = Cell::new(System::CURRENT == System::Windows);
        let is_unchanged = || {
            if !is_held_up.replace(false) {
                editor.take().unwrap().write_all(b"theirs")?;
            }
            Ok(fs::read(&path)? == b"old")
        };
        assert!(!write_via(folder.path(), &path, b"ours", is_unchanged).unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"theirs");
        assert_eq!(children(folder.path()).count(), 1);
    }
}
