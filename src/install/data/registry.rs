//! Finds a toolkit's store, also after its project has been moved or it has been renamed.
//!
//! Each harness has a folder, `toolkits/ID/` in the state folder. Its `harness.json` says where the
//! harness was last seen, and which toolkit each store in that folder belongs to.

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use url::Url;

use super::files::read_record;
use super::harness_id;
use super::legacy::Legacy;
use super::owner::{Neighbours, Owner, PackageIdentity};
use super::renames::{self, StoreEntry};
use super::store::Store;
use crate::harness::{Location, toolkit_key};
use crate::install::lock::lock_soon;
use crate::install::paths::{children, file_name, folder_identity};
use crate::platform::LockedFile;
use crate::util::dirs::Dirs;
use crate::util::files::{create_private_dir, store};

const FILE: &str = "harness.json";
const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HarnessRecord {
    version: u32,
    /// The harness's place as a `file:` address, which unlike JSON text can hold any path.
    root: String,
    /// The identity of the harness's folder. It tells the folder from a copy, which has the same
    /// id.
    identity: Option<String>,
    /// True if the id has been written into the harness. Otherwise it is known by its path alone.
    has_id_file: bool,
    toolkits: Vec<StoreEntry>,
    #[serde(skip)]
    folder: PathBuf,
}

/// A store, with the toolkit that it was last claimed for.
pub(in crate::install) struct ListedStore {
    pub root: PathBuf,
    pub name: String,
    pub package: PackageIdentity,
    pub store: Store,
}

/// Returns the store that [`claim`] would give. This changes nothing, so a new store has no folder
/// yet. Without `neighbours`, a renamed toolkit is not recognised.
pub(in crate::install) fn find(
    dirs: &Dirs,
    owner: &Owner,
    neighbours: Option<&Neighbours>,
) -> io::Result<Store> {
    if let Some(harness) = HarnessRecord::find(dirs, &owner.harness)?
        && let Some(index) = harness.position(dirs, owner, neighbours)
    {
        let mut entry = harness.toolkits[index].clone();
        entry.set_key(owner.key());
        return Ok(harness.store(dirs, &entry));
    }
    Ok(unclaimed(dirs, owner))
}

/// Returns the store of an owner that has none yet. It has no folder, but 0.1.0 may have kept data
/// for it.
pub(in crate::install) fn unclaimed(dirs: &Dirs, owner: &Owner) -> Store {
    let keys = vec![owner.key()];
    let legacy = Legacy::find(dirs, &keys, &owner.package);
    Store { folder: folder(dirs).join("none").join(owner.key()), keys, legacy }
}

/// Finds or makes the owner's store, and records the harness's place and the toolkit's name.
pub(in crate::install) fn claim(
    dirs: &Dirs,
    owner: &Owner,
    neighbours: Option<&Neighbours>,
) -> io::Result<Store> {
    let _lock = lock(dirs)?;
    let found = HarnessRecord::find(dirs, &owner.harness)?;
    let mut harness = match found.clone() {
        Some(harness) => harness,
        None => HarnessRecord::new(dirs, &owner.harness)?,
    };
    let root = owner.harness.root();
    harness.root = address(&root);
    harness.identity = folder_identity(&root);

    let index = match harness.position(dirs, owner, neighbours) {
        Some(index) => index,
        None => harness.add_with_rivals(owner, neighbours),
    };
    // The entries of one name stand in the order in which they were last used.
    let is_latest = harness.toolkits[index + 1..].iter().all(|later| later.name != owner.name);
    let index = if is_latest { index } else { harness.move_to_end(index) };
    let entry = &mut harness.toolkits[index];
    entry.name.clone_from(&owner.name);
    entry.package.clone_from(&owner.package);
    entry.is_removed = false;
    entry.set_key(owner.key());

    let claimed = harness.store(dirs, &harness.toolkits[index]);
    create_private_dir(&claimed.installs())?;
    if found.as_ref() != Some(&harness) {
        harness.save()?;
    }
    Ok(claimed)
}

/// Writes the id into a harness whose toolkit may now have data. A harness that cannot be written
/// to, such as a lone settings file, stays known by its path.
pub(in crate::install) fn mark_harness(dirs: &Dirs, location: &Location) -> io::Result<()> {
    let _lock = lock(dirs)?;
    let Some(mut harness) = HarnessRecord::find(dirs, location)? else { return Ok(()) };
    let root = location.root();
    let id = file_name(&harness.folder);
    let has_id_file =
        harness_id::read(&root)?.as_deref() == Some(id) || harness_id::write(&root, id).is_ok();
    if harness.has_id_file == has_id_file {
        return Ok(());
    }
    harness.has_id_file = has_id_file;
    harness.save()
}

/// Returns the id by which a harness is known again after a move. A harness that has none is given
/// one, unless it cannot be written to.
pub(in crate::install) fn identify(dirs: &Dirs, location: &Location) -> io::Result<Option<String>> {
    let root = location.root();
    let identity = folder_identity(&root);
    let found = HarnessRecord::find(dirs, location)?;
    let is_recorded = |it: &HarnessRecord| it.root == address(&root) && it.identity == identity;
    if !found.as_ref().is_some_and(is_recorded) {
        let _lock = lock(dirs)?;
        let mut harness = match HarnessRecord::find(dirs, location)? {
            Some(harness) => harness,
            None => HarnessRecord::new(dirs, location)?,
        };
        harness.root = address(&root);
        harness.identity = identity;
        create_private_dir(&harness.folder)?;
        harness.save()?;
    }
    let written = harness_id::read(&root)?;
    if found.is_some_and(|it| it.has_id_file && written.as_deref() == Some(file_name(&it.folder))) {
        return Ok(written);
    }
    mark_harness(dirs, location)?;
    let harness = HarnessRecord::find(dirs, location)?.filter(|it| it.has_id_file);
    Ok(harness.map(|it| file_name(&it.folder).to_owned()))
}

/// Records that a toolkit has been removed, so that another of its name is not taken for it.
pub(in crate::install) fn mark_removed(
    dirs: &Dirs,
    location: &Location,
    name: &str,
) -> io::Result<()> {
    if HarnessRecord::find(dirs, location)?.is_none() {
        return Ok(());
    }
    let _lock = lock(dirs)?;
    let Some(mut harness) = HarnessRecord::find(dirs, location)? else { return Ok(()) };
    for entry in harness.toolkits.iter_mut().filter(|entry| entry.name == name) {
        entry.is_removed = true;
    }
    harness.save()
}

/// Gives the stores of the toolkit `old` to the name `new`. `write` is to replace a file with a
/// text, and is called while the records are locked.
pub(in crate::install) fn rename<T>(
    dirs: &Dirs,
    location: &Location,
    (old, new): (&str, &str),
    write: impl FnOnce(&Path, &str) -> T,
) -> io::Result<Option<T>> {
    let _lock = lock(dirs)?;
    let Some(mut harness) = HarnessRecord::find(dirs, location)? else { return Ok(None) };
    // The last entry of a name counts, so these must follow any that a removed toolkit has left.
    harness.toolkits.sort_by_key(|entry| entry.name == old);
    for entry in harness.toolkits.iter_mut().filter(|entry| entry.name == old) {
        entry.name = new.into();
        entry.set_key(toolkit_key(new, &location.root()));
    }
    Ok(Some(write(&harness.folder.join(FILE), &serde_json::to_string(&harness)?)))
}

/// Returns the stores of one harness, oldest first, including those of removed toolkits.
pub(in crate::install) fn stores_of(
    dirs: &Dirs,
    location: &Location,
) -> io::Result<Vec<ListedStore>> {
    Ok(HarnessRecord::find(dirs, location)?.map(|harness| harness.listed(dirs)).unwrap_or_default())
}

/// Returns the stores of every harness whose record can be read.
pub(in crate::install) fn all_stores(dirs: &Dirs) -> Vec<ListedStore> {
    HarnessRecord::all(dirs).flat_map(|harness| harness.listed(dirs)).collect()
}

impl HarnessRecord {
    /// Finds the record of the harness at `location`: by its id if it is the very same folder, else
    /// by its path, and else by its id if the original that it was copied from is gone.
    fn find(dirs: &Dirs, location: &Location) -> io::Result<Option<Self>> {
        let root = location.root();
        let place = address(&root);
        let identity = folder_identity(&root);
        let by_id = match harness_id::read(&root)? {
            Some(id) => Self::read(folder(dirs).join(id))?,
            None => None,
        };
        if by_id.as_ref().is_some_and(|it| it.identity == identity) {
            return Ok(by_id);
        }
        // The same folder may have lost its id to `git clean`, so the path is tried next. A clone
        // in a project's place is another project, whereas there is only ever one core at a path.
        let is_this_one = |it: &Self| {
            it.root == place
                && (!it.has_id_file || !location.is_project() || it.identity == identity)
        };
        let by_path = Self::all(dirs).find(is_this_one);
        // A move to another file system makes a copy, and then deletes the original.
        Ok(by_path.or_else(|| by_id.filter(|it| !it.still_exists(&root))))
    }

    /// Makes the record of a harness that this machine does not know. It keeps an id that it got on
    /// another machine, since that machine may still be using it.
    fn new(dirs: &Dirs, location: &Location) -> io::Result<Self> {
        let is_free = |id: &String| !folder(dirs).join(id).join(FILE).exists();
        let id = match harness_id::read(&location.root())?.filter(is_free) {
            Some(id) => id,
            None => harness_id::new_id(),
        };
        Ok(Self {
            version: FORMAT,
            root: String::new(),
            identity: None,
            has_id_file: false,
            toolkits: Vec::new(),
            folder: folder(dirs).join(id),
        })
    }

    fn read(folder: PathBuf) -> io::Result<Option<Self>> {
        let harness: Option<Self> = read_record(&folder.join(FILE), FORMAT)?;
        Ok(harness.map(|harness| Self { folder, ..harness }))
    }

    fn all(dirs: &Dirs) -> impl Iterator<Item = Self> {
        children(&folder(dirs)).filter_map(|folder| Self::read(folder).ok().flatten())
    }

    fn save(&self) -> io::Result<()> {
        store(&self.folder.join(FILE), self)
    }

    fn path(&self) -> PathBuf {
        Url::parse(&self.root).ok().and_then(|url| url.to_file_path().ok()).unwrap_or_default()
    }

    /// Tells whether this harness, whose id the folder `copy` has too, is still somewhere: where it
    /// was, or under another name beside that place or beside the copy.
    fn still_exists(&self, copy: &Path) -> bool {
        let root = self.path();
        let has_the_id = match harness_id::read(&root) {
            Ok(id) => id.as_deref() == Some(file_name(&self.folder)),
            // A folder that cannot be read may be the original, and a copy must not take its data.
            Err(_) => true,
        };
        let projects = [&*root, copy].into_iter().filter_map(|it| it.ancestors().nth(2));
        let mut nearby = projects.flat_map(children).map(|project| project.join(file_name(&root)));
        (has_the_id && root != copy)
            || self.identity.is_some() && nearby.any(|it| folder_identity(&it) == self.identity)
    }

    fn position(
        &self,
        dirs: &Dirs,
        owner: &Owner,
        neighbours: Option<&Neighbours>,
    ) -> Option<usize> {
        let has_data = |entry: &StoreEntry| self.store(dirs, entry).has_data().unwrap_or(true);
        renames::position(&self.toolkits, owner, neighbours, &has_data)
    }

    /// Adds an entry for the owner, and returns its index. Its rivals get theirs at once, or the
    /// last of them to start would be left as the only heir of a toolkit that is gone.
    fn add_with_rivals(&mut self, owner: &Owner, neighbours: Option<&Neighbours>) -> usize {
        let neighbours = renames::neighbours_if_needed(&self.toolkits, owner, neighbours);
        let mut new = renames::rivals(&self.toolkits, owner, &neighbours);
        new.push((&owner.name, &owner.package));
        for (name, package) in new {
            // A key consists of a name that is safe for a file and a digest. Only the name is
            // wanted.
            let key = toolkit_key(name, &self.folder);
            let safe_name = key.rsplit_once('-').map_or("", |(name, _)| name);
            self.toolkits.push(StoreEntry {
                name: name.into(),
                package: package.clone(),
                store: format!("{safe_name}-{:.8}", harness_id::new_id()),
                keys: Vec::new(),
                is_removed: false,
            });
        }
        self.toolkits.len() - 1
    }

    /// Returns the entry's new index.
    fn move_to_end(&mut self, index: usize) -> usize {
        self.toolkits[index..].rotate_left(1);
        self.toolkits.len() - 1
    }

    fn store(&self, dirs: &Dirs, entry: &StoreEntry) -> Store {
        let legacy = Legacy::find(dirs, &entry.keys, &entry.package);
        let name = file_name(Path::new(&entry.store));
        Store { folder: self.folder.join(name), keys: entry.keys.clone(), legacy }
    }

    fn listed(&self, dirs: &Dirs) -> Vec<ListedStore> {
        let listed = |entry: &StoreEntry| ListedStore {
            root: self.path(),
            name: entry.name.clone(),
            package: entry.package.clone(),
            store: self.store(dirs, entry),
        };
        self.toolkits.iter().map(listed).collect()
    }
}

/// Returns the folder that holds the stores of all harnesses.
fn folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("toolkits")
}

/// Locks the records of all harnesses. A host's own threads first queue for a mutex, or with
/// hundreds of toolkits some would time out on the file lock.
fn lock(dirs: &Dirs) -> io::Result<(LockedFile, MutexGuard<'static, ()>)> {
    static QUEUE: Mutex<()> = Mutex::new(());
    let turn = QUEUE.lock();
    create_private_dir(&folder(dirs))?;
    Ok((lock_soon(&folder(dirs))?, turn))
}

fn address(root: &Path) -> String {
    Url::from_file_path(root).map(String::from).unwrap_or_default()
}
