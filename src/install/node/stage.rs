//! The hidden copy of a toolkit's folder in which it is installed and built.
//!
//! It stands beside the folder, so that `../` means the same and its results can be renamed in.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::package::Package;
use super::server_files::drop_copies;
use super::stamp::Stamp;
use super::trade::repoint_links;
use crate::harness::file_digest;
use crate::install::copy::{CopiedState, GITIGNORE, MODULES, copy_source, files, is_manifest};
use crate::install::job::Job;
use crate::install::paths::{children, file_name};
use crate::install::sandbox::InstallSandbox;
use crate::platform::links::FOLDER_LINKS_ARE_ABSOLUTE;
use crate::util::blocking::{in_background, unblock};
use crate::util::files::digest;

/// The `.gitignore` of a stage. The copy may hold secrets, which the project ignores only at their
/// own paths.
const IGNORE_ALL: &str = "# kitbag builds here, and deletes this folder.\n*\n";
/// The exceptions for a package that uses Tailwind, which reads only the markup that git does not
/// ignore.
const BUT_MARKUP: &str = "!*/\n!*.html\n!*.jsx\n!*.tsx\n!*.vue\nnode_modules/\n";
const USUAL_OUTPUTS: [&str; 4] = ["dist", "build", "lib", "out"];

/// A hidden copy of a toolkit's folder. It is removed when this is dropped, unless it is kept.
pub(super) struct Stage {
    pub path: PathBuf,
    /// The copy's files as they were before anything ran.
    copied: BTreeMap<PathBuf, CopiedState>,
    /// The sandbox of a confined install, which decides what may move into the folder.
    sandbox: Option<Arc<InstallSandbox>>,
    kept: bool,
}

impl Stage {
    /// Copies the package's folder. With `reuse`, the installed dependencies come along, as hard
    /// links.
    pub async fn beside(job: &Job<'_>, package: &Package, reuse: bool) -> io::Result<Self> {
        let folder = package.folder.clone();
        let sandbox = job.sandbox.clone();
        let exceptions = if package.depends_on("tailwindcss") { BUT_MARKUP } else { "" };
        let rules = format!("{IGNORE_ALL}{exceptions}");
        let copy = move || {
            let parent = folder.with_file_name("");
            let path = tempfile::Builder::new().prefix(&prefix(&folder)).tempdir_in(parent)?;
            let mut stage = Self::at(path.keep());
            fs::write(stage.path.join(GITIGNORE), rules)?;

            let built = Stamp::read(&folder).into_iter().flat_map(|stamp| stamp.outputs);
            let built = built.chain(USUAL_OUTPUTS.map(PathBuf::from)).map(|it| folder.join(it));
            copy_source(&folder, &stage.path, built.collect(), reuse)?;
            if FOLDER_LINKS_ARE_ABSOLUTE {
                repoint_links(&stage.path, &folder, &stage.path)?;
            }
            drop_copies(&stage.path.join(MODULES), &folder.join(MODULES))?;
            if let Some(sandbox) = &sandbox {
                sandbox.clean(&stage.path, &folder)?;
            }
            stage.sandbox = sandbox;
            stage.copied = files(&stage.path);
            Stamp::remove(&stage.path)?;
            Ok(stage)
        };
        unblock(copy).await
    }

    /// Removes the stages that killed hosts and failed updates have left. One that is still wanted
    /// stays, and is returned.
    pub fn sweep(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> Option<Self> {
        let prefix = prefix(folder);
        let mut all = stages_beside(folder);
        all.retain(|path| file_name(path).starts_with(&prefix));
        let wanted = all.iter().position(|path| is_wanted(path)).map(|index| all.remove(index));
        for path in &all {
            remove(path);
        }
        wanted.map(Self::at)
    }

    /// Removes the copies beside `folder` whose own folder is gone, or no longer a Node package.
    pub fn sweep_orphans(folder: &Path) {
        for path in stages_beside(folder) {
            let is_owner = |other: PathBuf| {
                file_name(&path).starts_with(&prefix(&other)) && other.join("package.json").exists()
            };
            if !children(&folder.with_file_name("")).any(is_owner) {
                remove(&path);
            }
        }
    }

    fn at(path: PathBuf) -> Self {
        Self { path, copied: BTreeMap::new(), sandbox: None, kept: false }
    }

    /// Records what the install and the build made, in the stamp. Only those files move in, one by
    /// one, because some servers keep their data among them.
    pub fn finish(self, folder: &Path, mut stamp: Stamp, last: Option<Stamp>) -> io::Result<Self> {
        fs::create_dir_all(self.path.join(MODULES))?;
        let (made_before, digests) = last.map(|it| (it.outputs, it.digests)).unwrap_or_default();
        for (path, state) in files(&self.path) {
            let copied = self.copied.get(&path);
            let is_output = match copied {
                // Any other `node_modules` that was only copied here is the user's own.
                _ if path == Path::new(MODULES) => true,
                Some(_) if made_before.contains(&path) => true,
                Some(before) => *before != state && !is_hand_written(&path),
                None => !is_manifest(&path) || is_generated(folder, &path),
            };
            if !is_output || self.sandbox.as_ref().is_some_and(|it| !it.admits(folder, &path)) {
                continue;
            }
            if !path.ends_with(MODULES) && !self.path.join(&path).is_symlink() {
                let digest = match digests.get(&path) {
                    Some(digest) if copied == Some(&state) => digest.clone(),
                    _ => file_digest(&self.path.join(&path)),
                };
                stamp.digests.insert(path.clone(), digest);
            }
            stamp.outputs.insert(path);
        }
        stamp.write(&self.path)?;
        Ok(self)
    }

    pub fn keep(&mut self) {
        self.kept = true;
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !self.kept {
            let _ = Stamp::remove(&self.path);
            let path = self.path.clone();
            in_background(move || remove(&path));
        }
    }
}

fn prefix(folder: &Path) -> String {
    format!(".kitbag-{}-", &digest([file_name(folder)])[..8])
}

fn stages_beside(folder: &Path) -> Vec<PathBuf> {
    let is_stage = |path: &PathBuf| {
        let parts = file_name(path).strip_prefix(".kitbag-").and_then(|it| it.split_once('-'));
        let has_the_name =
            parts.is_some_and(|(owner, _)| owner.len() == 8 && hex::decode(owner).is_ok());
        has_the_name && is_marked(path)
    };
    children(&folder.with_file_name("")).filter(is_stage).collect()
}

/// Tells a stage from a folder of the user's that happens to have such a name. The `.gitignore` is
/// the first file that a stage gets, and the last that it loses.
fn is_marked(stage: &Path) -> bool {
    fs::read_to_string(stage.join(GITIGNORE)).is_ok_and(|rules| rules.starts_with(IGNORE_ALL))
}

/// Removes a stage. Its `.gitignore` goes last, in case kitbag is killed meanwhile.
fn remove(stage: &Path) {
    let _ = Stamp::remove(stage);
    for path in children(stage).filter(|path| !path.ends_with(GITIGNORE)) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
    if children(stage).all(|path| path.ends_with(GITIGNORE)) {
        let _ = fs::remove_dir_all(stage);
    }
}

/// Tells whether the user's own version of a file stays, even if a formatter or an installer has
/// changed it in the copy.
fn is_hand_written(path: &Path) -> bool {
    let name = file_name(path);
    is_manifest(path)
        || name == GITIGNORE
        || path.starts_with("src")
        || (name.ends_with(".ts") && !name.ends_with(".d.ts"))
}

/// Tells whether a new manifest is a build's output. A build may write a `package.json` among its
/// output, but a new lock beside the user's own `package.json` must not move in.
fn is_generated(folder: &Path, manifest: &Path) -> bool {
    !folder.join(manifest).with_file_name("package.json").exists()
}
