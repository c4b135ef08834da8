//! Keeps a server's data apart from any install, in a parcel, and copies data into an install.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{copy_entry, copy_while_still, rename, sync};
use super::installs::Install;
use crate::install::data::inventory::{Inventory, has_code_extension, is_code, is_folder, walk};
use crate::install::paths::{children, file_name};
use crate::platform::files_in_use::may_be_in_use;
use crate::util::files::{create_private_dir, load, remove_if_there, store};

const FILE: &str = "parcel.json";
const FORMAT: u32 = 1;
/// The name that stands for `python3.12` and the like in a parcel, so that data follows a change of
/// interpreter.
const ANY_PYTHON: &str = "python3.x";

/// A folder whose `install/` has what a server wrote in its install, under the same paths, and
/// whose `home/` has a sandboxed server's home folder.
#[derive(Clone)]
pub(super) struct Parcel {
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Label {
    version: u32,
    /// The releases that wrote the files, as [`Install::releases`] gives them.
    releases: String,
}

/// A place that has the files which a server has written: an install, or a folder of such files.
pub(in crate::install) struct DataSource {
    root: PathBuf,
    is_install: bool,
    releases: Option<String>,
}

/// An install that is to be given data.
pub(in crate::install) struct DataTarget<'a> {
    root: &'a Path,
    inventory: Inventory,
    /// True if the install has the very releases that wrote the data. Code that a server has
    /// generated is of no use to any others.
    takes_code: bool,
}

impl Parcel {
    pub fn files(&self) -> PathBuf {
        self.folder.join("install")
    }

    pub fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    pub fn releases(&self) -> Option<String> {
        let label: Label = load(&self.folder.join(FILE))?;
        (label.version == FORMAT).then_some(label.releases)
    }

    pub fn set_releases(&self, releases: String) -> io::Result<()> {
        store(&self.folder.join(FILE), &Label { version: FORMAT, releases })
    }

    pub fn source(&self) -> DataSource {
        DataSource { releases: self.releases(), ..DataSource::of_folder(self.files()) }
    }

    /// Copies the parcel's code into `install`, if that has the releases which wrote it.
    pub fn copy_code_into(&self, install: &Install) -> io::Result<()> {
        let target = DataTarget::new(install, self.releases().as_deref())?;
        if !target.takes_code {
            return Ok(());
        }
        let root = self.files();
        let written = install.changes()?.written;
        for path in walk(&root, &|_| false)? {
            let file = root.join(&path);
            if is_folder(&file) || !is_code(&file) {
                continue;
            }
            // The live data is newer, and so wins where it has a file at the same path.
            if let Some(place) = target.place_for(&file, &path)
                && !written.iter().any(|it| install.root.join(it) == place)
            {
                copy_entry(&root, &path, &place)?;
                sync(&place)?;
            }
        }
        Ok(())
    }

    /// Moves what the server has written in `install` into this parcel. A second call finishes an
    /// interrupted one.
    pub fn take_from(&self, install: &Install) -> io::Result<()> {
        let written = install.changes()?.written;
        if !written.is_empty() && self.releases().is_none() {
            self.set_releases(install.releases()?)?;
        }
        for path in written {
            let file = install.root.join(&path);
            let target = self.files().join(portable(&path));
            if file.is_symlink() {
                // A link is copied and not renamed, since copying makes it relative if it names the
                // install.
                copy_entry(&install.root, &path, &target)?;
                remove_if_there(&file)?;
            } else if !is_folder(&file) {
                match rename(&file, &target) {
                    // The original goes with its install, whenever that can be deleted.
                    Err(error) if may_be_in_use(&error) => {
                        copy_entry(&install.root, &path, &target)?;
                        sync(&target)?;
                    }
                    moved => moved?,
                }
            } else if !target.exists() {
                create_private_dir(&target)?;
            }
        }
        Ok(())
    }
}

impl DataSource {
    pub fn of(install: &Install) -> io::Result<Self> {
        let releases = Some(install.releases()?);
        Ok(Self { root: install.root.clone(), is_install: true, releases })
    }

    /// Takes the files from a folder that holds nothing else. The releases that wrote them are
    /// unknown.
    pub(super) fn of_folder(root: PathBuf) -> Self {
        Self { root, is_install: false, releases: None }
    }

    /// Copies the files that have a place in `install`. Returns false if any has changed meanwhile.
    pub fn copy_into(&self, install: &Install) -> io::Result<bool> {
        let target = DataTarget::new(install, self.releases.as_deref())?;
        copy_while_still(&self.root, &|| self.list(), &mut |path| {
            let Some(place) = target.place_for(&self.root.join(path), path) else { return Ok(()) };
            copy_entry(&self.root, path, &place)?;
            sync(&place)
        })
    }

    /// Copies the files for a trial, by way of the empty folder `scratch`, so that `install` gets
    /// either all of them as they were at one moment, or none.
    pub fn copy_for_trial(&self, install: &Install, scratch: &Path) -> io::Result<()> {
        let mut copy = |path: &Path| copy_entry(&self.root, path, &scratch.join(path));
        if !copy_while_still(&self.root, &|| self.list(), &mut copy)? {
            return Ok(());
        }
        let target = DataTarget::new(install, self.releases.as_deref())?;
        for path in walk(scratch, &|_| false)? {
            let file = scratch.join(&path);
            match target.place_for(&file, &path) {
                Some(place) if is_folder(&file) => create_private_dir(&place)?,
                Some(place) => rename(&file, &place)?,
                None => {}
            }
        }
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<PathBuf>> {
        if self.is_install {
            Ok(Install { root: self.root.clone() }.changes()?.written)
        } else {
            walk(&self.root, &|_| false)
        }
    }
}

impl<'a> DataTarget<'a> {
    /// `releases` is the digest of the releases that wrote the data, if they are known.
    pub fn new(install: &'a Install, releases: Option<&str>) -> io::Result<Self> {
        let root = &install.root;
        let inventory = Inventory::read(root)?;
        let takes_code = releases == Some(&inventory.releases(root));
        Ok(Self { root, inventory, takes_code })
    }

    /// Returns the place in this install for `file`, which had the relative `path` in another one.
    /// A file has no place if it is another version's code, if it would replace code, if a folder
    /// stands at its path, or if something other than a folder stands on the way there.
    pub fn place_for(&self, file: &Path, path: &Path) -> Option<PathBuf> {
        let mut own = PathBuf::new();
        for part in &portable(path) {
            let above = self.root.join(&own);
            if above.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
                return None;
            }
            if part == ANY_PYTHON {
                own.push(children(&above).find(|it| is_python_folder(it))?.file_name()?);
            } else {
                own.push(part);
            }
        }
        let place = self.root.join(&own);
        let is_shipped = self.inventory.contains(&own);
        let fits = if is_folder(file) {
            !is_shipped
        } else if is_code(file) {
            // A shipped program or record is never replaced, since the old one may name the install
            // that it came with.
            let may_replace = !is_shipped || has_code_extension(file);
            self.takes_code && may_replace && !is_folder(&place)
        } else {
            let replaces_code = is_shipped && is_code(&place);
            !replaces_code && !is_folder(&place)
        };
        fits.then_some(place)
    }
}

/// Returns the path that a file in an install has in a parcel.
pub(super) fn portable(path: &Path) -> PathBuf {
    let mut name = PathBuf::new();
    for part in path {
        name.push(part);
        if is_python_folder(&name) {
            name.set_file_name(ANY_PYTHON);
        }
    }
    name
}

fn is_python_folder(path: &Path) -> bool {
    file_name(path).starts_with("python3.") && path.parent().is_some_and(|it| it.ends_with("lib"))
}

/// Copies a home folder, and waits until the copy is on the disk. Returns false if the original has
/// changed meanwhile.
pub(in crate::install) fn copy_home(home: &Path, to: &Path) -> io::Result<bool> {
    create_private_dir(to)?;
    copy_while_still(home, &|| walk(home, &|_| false), &mut |path| {
        copy_entry(home, path, &to.join(path))?;
        sync(&to.join(path))
    })
}
