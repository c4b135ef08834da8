//! Deletes the installs and caches that no toolkit needs.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use super::data::inventory::CHECKOUT_MARK;
use super::data::{Install, Legacy, all_stores, remove_install, unused_installs};
use super::paths::{children, file_name};
use super::sandbox::CACHES;
use crate::harness::Checkouts;
use crate::util::dirs::Dirs;
use crate::util::files::NameMark;
use crate::util::temporary::TemporaryFolder;

/// The cache's folders that hold one file for each toolkit.
const RECORDS: [&str; 5] = ["catalogs", "builds", "healed", "vectors", "yanked"];
/// A toolkit that has not started for this long has probably been removed.
const ABANDONED: Duration = Duration::from_secs(60 * 24 * 3600);

pub struct Pruned {
    pub path: PathBuf,
    pub bytes: u64,
}

/// Deletes everything of the toolkits whose key is not `in_use`, and the others' replaced installs.
/// An install stays while a process runs from it, and its server's data always stays.
pub fn prune(dirs: &Dirs, in_use: impl Fn(&str) -> bool, dry_run: bool) -> Vec<Pruned> {
    let mut pruned = Vec::new();
    // A removal may fail, so only the paths that are gone afterwards are reported.
    let mut delete = |paths: Vec<PathBuf>, remove: &dyn Fn()| {
        let sized: Vec<_> =
            paths.into_iter().map(|path| Pruned { bytes: size(&path), path }).collect();
        if !dry_run {
            remove();
        }
        pruned.extend(sized.into_iter().filter(|it| dry_run || !it.path.exists()));
    };
    // A download cache stays if any key of a remaining install names it, since that install may run
    // on a Python in it.
    let mut keys_with_installs = Vec::new();
    let mut checkouts_in_use = Vec::new();
    for store in all_stores(dirs).into_iter().map(|listed| listed.store) {
        let is_wanted = store.keys.last().is_some_and(|key| in_use(key));
        let mut unneeded = unused_installs(&store);
        unneeded.retain(|install| !is_wanted || install.is_replaced() || !install.is_finished());
        for kept in Install::all_in(&store.installs()).iter().filter(|it| !unneeded.contains(it)) {
            keys_with_installs.extend(store.keys.clone());
            checkouts_in_use.extend(fs::read_to_string(kept.root.join(CHECKOUT_MARK)));
        }
        for install in unneeded {
            delete(vec![install.root.clone()], &|| _ = remove_install(&store, &install));
        }
    }
    for legacy in Legacy::all(dirs).into_iter().filter(|legacy| !in_use(&legacy.key)) {
        if legacy.install_in_use().is_some() {
            keys_with_installs.push(legacy.key);
        } else {
            delete(legacy.folders(), &|| _ = legacy.delete_installs());
        }
    }
    for cache in children(&dirs.cache.join(CACHES)) {
        let key = file_name(&cache);
        if !in_use(key) && !keys_with_installs.iter().any(|kept| kept == key) {
            delete(vec![cache.clone()], &|| _ = fs::remove_dir_all(&cache));
        }
    }
    for file in RECORDS.iter().flat_map(|name| children(&dirs.cache.join(name))) {
        if file_name(&file).strip_suffix(".json").is_some_and(|key| !in_use(key)) {
            delete(vec![file.clone()], &|| _ = fs::remove_file(&file));
        }
    }
    let checkouts = Checkouts::new(dirs);
    // A temporary folder among them is that of a fetch which is under way.
    for checkout in children(&checkouts.folder).filter(|it| !NameMark::Disposable.is_on(it)) {
        if !checkouts_in_use.iter().any(|name| name == file_name(&checkout)) {
            delete(vec![checkout.clone()], &|| _ = remove_at_once(&checkout));
        }
    }
    for choice in children(&checkouts.choices()) {
        if file_name(&choice).split('.').next().is_some_and(|key| !key.is_empty() && !in_use(key)) {
            delete(vec![choice.clone()], &|| _ = fs::remove_file(&choice));
        }
    }
    pruned
}

/// Moves a checkout out of sight before it deletes it, since half of one would pass for a whole.
fn remove_at_once(checkout: &Path) -> io::Result<()> {
    let bin = TemporaryFolder::new_in(&checkout.with_file_name(""))?;
    fs::rename(checkout, bin.path().join("checkout"))
}

/// Deletes the installs that no server has been started from for a long time. It spares those of
/// the toolkit that `new` is being made for.
pub(super) fn remove_abandoned(dirs: &Dirs, new: &Install) {
    let is_abandoned = |install: &Install| install.idle_for() > ABANDONED;
    let mut own_keys = Vec::new();
    for store in all_stores(dirs).into_iter().map(|listed| listed.store) {
        if new.root.starts_with(store.installs()) {
            own_keys = store.keys;
            continue;
        }
        for install in Install::all_in(&store.installs()).into_iter().filter(is_abandoned) {
            let _ = remove_install(&store, &install);
        }
    }
    for legacy in Legacy::all(dirs).into_iter().filter(|it| !own_keys.contains(&it.key)) {
        if legacy.installs().iter().all(is_abandoned) {
            let _ = legacy.delete_installs();
        }
    }
}

fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => children(path).map(|child| size(&child)).sum(),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    }
}
