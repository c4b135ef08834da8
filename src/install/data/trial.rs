//! The throw-away copies that a trial runs on, so that it never touches a server's live data.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::inventory::walk;
use super::{Store, copy_entry, copy_home, copy_while_still};
use crate::Diagnostic;
use crate::install::job::Job;
use crate::install::paths::{cannot, file_name, is_read_only};
use crate::install::relocation::Relocation;
use crate::platform::links::symlink;
use crate::util::blocking::unblock;
use crate::util::files::create_private_dir;
use crate::util::temporary::{TemporaryFolder, remove_folder};

/// The folders that the copy only links to. No server keeps its data in them, and they can be
/// large.
const LINKED: [&str; 3] = [".git", ".venv", "venv"];
/// The most tries at copying a folder while its running server keeps writing to it.
const TRIES: usize = 3;

/// Files that were built elsewhere, and that take the place of the folder's own in its copy.
pub struct Built {
    pub root: PathBuf,
    pub outputs: Vec<PathBuf>,
}

/// A copy of a toolkit's folder. It stands beside the folder, so that `../` means the same.
pub(in crate::install) struct FolderCopy {
    _copy: TemporaryFolder,
    pub relocation: Relocation,
}

impl FolderCopy {
    /// Copies the toolkit's folder. Returns `None` if it has none, or if neither the folder nor its
    /// parent can be written in.
    pub async fn of(job: &Job<'_>, built: Option<Built>) -> Result<Option<Self>, Diagnostic> {
        let Some(written) = &job.spec.folder else { return Ok(None) };
        let folder = job.folder()?;
        if is_read_only(&folder) && is_read_only(&folder.with_file_name("")) {
            return Ok(None);
        }
        let failure = cannot("make a copy to try it in beside", &folder);
        let real = folder.clone();
        let copy = unblock(move || copy_folder(&real, built.as_ref())).await.map_err(failure)?;
        let relocation = Relocation::new(&[written, &folder], copy.path());
        Ok(Some(Self { _copy: copy, relocation }))
    }
}

fn copy_folder(folder: &Path, built: Option<&Built>) -> io::Result<TemporaryFolder> {
    let outputs = built.map_or(&[][..], |built| &built.outputs);
    let mut tries = 0;
    let copy = loop {
        let copy = TemporaryFolder::new_in(&folder.with_file_name(""))?;
        // Git must ignore the copy. It may hold secrets, which the project ignores only at their
        // own paths.
        fs::write(copy.path().join(".gitignore"), "*\n")?;
        tries += 1;
        if copy_own_files(folder, copy.path(), outputs)? || tries == TRIES {
            break copy;
        }
    };
    if let Some(Built { root, outputs }) = built {
        let is_wanted =
            |path: &Path| outputs.iter().any(|it| it.starts_with(path) || path.starts_with(it));
        for path in walk(root, &|path| !is_wanted(path))? {
            copy_entry(root, &path, &copy.path().join(&path))?;
        }
    }
    Ok(copy)
}

/// Copies all of the folder but the built `outputs`. Returns false if any file has changed
/// meanwhile.
fn copy_own_files(folder: &Path, copy: &Path, outputs: &[PathBuf]) -> io::Result<bool> {
    let link = |path: &Path| {
        create_private_dir(&copy.join(path).with_file_name(""))?;
        match symlink(folder.join(path), copy.join(path)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        }
    };
    let is_left_out = |path: &Path| {
        let is_unreadable = || {
            fs::read_dir(folder.join(path))
                .is_err_and(|it| it.kind() == ErrorKind::PermissionDenied)
        };
        if path == Path::new(".gitignore") || outputs.iter().any(|output| output == path) {
            return true;
        }
        let is_linked = LINKED.contains(&file_name(path)) || is_unreadable();
        is_linked && link(path).is_ok()
    };
    copy_while_still(folder, &|| walk(folder, &is_left_out), &mut |path| {
        match copy_entry(folder, path, &copy.join(path)) {
            // A file that kitbag cannot read is linked to. The server cannot read it either, and so
            // fails as it would in the folder.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => link(path),
            copied => copied,
        }
    })
}

/// Makes a home folder for a sandboxed trial. It is a copy of the live one, or is empty if that
/// changes during the copy.
pub fn home_for_trial(store: &Store, live: &Path) -> io::Result<(TemporaryFolder, PathBuf)> {
    let folder = TemporaryFolder::new_in(&store.folder)?;
    let home = folder.path().join("home");
    if !copy_home(live, &home)? {
        remove_folder(&home);
        create_private_dir(&home)?;
    }
    Ok((folder, home))
}
