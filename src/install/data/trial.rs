//! The throw-away copies that a trial runs on, so that it never touches a server's live data.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::inventory::walk;
use super::{Store, copy_entry, copy_home, copy_while_still};
use crate::Diagnostic;
use crate::harness::{Program, Spec};
use crate::install::job::Job;
use crate::install::paths::{cannot, file_name, is_read_only, text};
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
pub struct FolderCopy {
    copy: TemporaryFolder,
    /// The folder's path as it is written, and its real one.
    originals: [String; 2],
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
        let originals = [text(written), text(&folder)];
        let failure = cannot("make a copy to try it in beside", &folder);
        let copy = unblock(move || copy_folder(&folder, built.as_ref())).await.map_err(failure)?;
        Ok(Some(Self { copy, originals }))
    }

    /// Returns `text` with the copy's path wherever it names the folder or something in it.
    pub fn redirect(&self, text: &str) -> String {
        let copy = self.copy.path().to_string_lossy();
        let mut redirected = text.to_owned();
        for original in &self.originals {
            for after in ["/", ":"] {
                redirected =
                    redirected.replace(&format!("{original}{after}"), &format!("{copy}{after}"));
            }
            if let Some(start) = redirected.strip_suffix(original) {
                redirected = format!("{start}{copy}");
            }
        }
        redirected
    }

    pub fn redirect_path(&self, path: &mut PathBuf) {
        *path = self.redirect(&text(path)).into();
    }

    /// Returns the spec that the toolkit would have if it were in the copy.
    pub fn spec(&self, original: &Spec) -> Spec {
        let mut spec = original.clone();
        spec.folder = Some(self.copy.path().into());
        if let Some(launch) = &mut spec.launch {
            self.redirect_path(&mut launch.cwd);
            if let Program::Command(program) = &mut launch.program {
                *program = self.redirect(program);
            }
            for word in launch.args.iter_mut().chain(launch.env.values_mut()) {
                *word = self.redirect(word);
            }
        }
        if let Some(sandbox) = &mut spec.sandbox {
            for path in sandbox.read.iter_mut().chain(&mut sandbox.write) {
                self.redirect_path(path);
            }
        }
        spec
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
