//! Keeps what a server has written among a Node folder's installed and built files when those are
//! replaced.
//!
//! The folder is the one live copy of the data, so such a file moves into the next `node_modules`
//! as it is.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::install::data::inventory::{Changes, Inventory, is_data, is_folder};
use crate::install::data::{self, DataTarget, Install, Neighbours, Owner, copy_entry};
use crate::install::job::Job;
use crate::install::paths::modified;
use crate::platform::file_status::FileStatus;
use crate::util::dirs::Dirs;
use crate::util::files::create_private_dir;

/// A place in the toolkit's store for the files that have to make way. A Node folder gets a store
/// only once there is such a file.
pub(super) struct Aside {
    dirs: Arc<Dirs>,
    owner: Owner,
    neighbours: Option<Neighbours>,
    folder: OnceLock<PathBuf>,
}

impl Aside {
    pub fn of(job: &Job<'_>) -> Self {
        Self {
            dirs: job.dirs.clone(),
            owner: job.owner.clone(),
            neighbours: job.neighbours.clone(),
            folder: OnceLock::new(),
        }
    }

    /// Keeps a copy of the file `path` under `root`.
    pub fn keep(&self, root: &Path, path: &Path) -> io::Result<()> {
        let folder = match self.folder.get() {
            Some(folder) => folder,
            None => {
                let store = data::claim(&self.dirs, &self.owner, self.neighbours.as_ref())?;
                self.folder.get_or_init(|| store.new_aside())
            }
        };
        let kept = folder.join(path);
        if let Err(error) = copy_entry(root, path, &kept) {
            let _ = fs::remove_file(&kept);
            return Err(error);
        }
        let name = path.display();
        let kept = kept.display();
        tracing::warn!(
            "{name} has been changed since it was installed or built, and is kept as {kept}"
        );
        Ok(())
    }
}

/// Tells whether a server keeps data in this `node_modules`. What cannot be read counts as data.
pub(super) fn has_data(modules: &Path) -> bool {
    written_in(modules)
        .map_or(true, |written| written.iter().any(|path| is_data(&modules.join(path))))
}

/// Returns what has been written in `modules` since its install, other than by npm or as a build's
/// cache.
fn written_in(modules: &Path) -> io::Result<Vec<PathBuf>> {
    if !modules.is_dir() {
        return Ok(Vec::new());
    }
    let mut written = Changes::of(modules)?.written;
    // A file whose time lies between the inventory's and that of npm's own record was written by an
    // `npm install` that the user ran.
    let by_hand =
        modified(&Inventory::file(modules))..=modified(&modules.join(".package-lock.json"));
    written.retain(|path| {
        let top = path.iter().next().unwrap_or_default().to_string_lossy();
        let is_build_cache = top.starts_with('.') && top != ".pnpm";
        !is_build_cache && !by_hand.contains(&modified(&modules.join(path)))
    });
    Ok(written)
}

/// Links what has been written in `from` into `to`, or sets it aside if it has no place there.
pub(super) fn carry(from: &Path, to: &Path, aside: &Aside) -> io::Result<()> {
    let written = written_in(from)?;
    if written.is_empty() {
        return Ok(());
    }
    // The new install may do without a `node_modules` that a member of the workspace had.
    if !to.is_dir() {
        for path in written.iter().filter(|path| !is_folder(&from.join(path))) {
            aside.keep(from, path)?;
        }
        return Ok(());
    }
    let install = Install { root: to.into() };
    let target = DataTarget::new(&install, None)?;
    let built = install.changes()?.written;
    let inode = |file: &Path| FileStatus::of_entry(file).ok().map(|status| status.number());
    for path in written {
        let file = from.join(&path);
        let twin = to.join(&path);
        let is_rebuilt = built.contains(&path) && modified(&twin) >= modified(&file);
        match target.place_for(&file, &path) {
            Some(place) if is_folder(&file) => create_private_dir(&place)?,
            _ if is_folder(&file) || inode(&file) == inode(&twin) || is_rebuilt => {}
            Some(place) => link(&file, &place)?,
            None => aside.keep(from, &path)?,
        }
    }
    Ok(())
}

/// Takes the copies of a server's own files out of a `node_modules` that is not the live one. A
/// file that the server deletes from the live one meanwhile, such as a database's log, would
/// otherwise come back with it.
pub(super) fn drop_copies(modules: &Path, live: &Path) -> io::Result<()> {
    // A link leads to a folder of the user's, whose files may be the live ones and not copies.
    if !is_folder(modules) {
        return Ok(());
    }
    let written = written_in(modules)?;
    if written.is_empty() {
        return Ok(());
    }
    let inventory = Inventory::read(modules)?;
    for path in written {
        let file = modules.join(&path);
        let is_own = !inventory.contains(&path) && is_data(&file);
        if is_own && live.join(&path).symlink_metadata().is_ok() {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}

fn link(file: &Path, place: &Path) -> io::Result<()> {
    let draft = place.with_file_name(".kitbag-draft");
    create_private_dir(&place.with_file_name(""))?;
    let _ = fs::remove_file(&draft);
    let root = file.with_file_name("");
    let name = Path::new(file.file_name().unwrap_or_default());
    match fs::hard_link(file, &draft).or_else(|_| copy_entry(&root, name, &draft)) {
        // A running server has just removed it.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        linked => linked.and_then(|()| fs::rename(&draft, place)),
    }
}
