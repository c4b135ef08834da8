//! Decides which of a harness's stores belongs to which of its toolkits, also after some have been
//! renamed.
//!
//! A neighbour is a toolkit that the harness declares now. Two toolkits are twins if they have the
//! same package, arguments and variables. A rival is another toolkit of the same package that has
//! no store yet, and an heir is the toolkit that takes over the store of one that is gone.

use serde::{Deserialize, Serialize};

use super::owner::{Neighbour, Neighbours, Owner, PackageIdentity};

/// A store, and the toolkit that last claimed it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoreEntry {
    pub name: String,
    pub package: PackageIdentity,
    /// The name of the store's folder.
    pub store: String,
    /// The keys that the toolkit has had, the present one last.
    pub keys: Vec<String>,
    /// True if `kitbag remove` has taken the toolkit away.
    pub is_removed: bool,
}

/// Returns the index of the owner's entry, if it has one. Without `neighbours`, an entry is found
/// only under the owner's present name.
pub(super) fn position(
    entries: &[StoreEntry],
    owner: &Owner,
    neighbours: Option<&Neighbours>,
    has_data: &dyn Fn(&StoreEntry) -> bool,
) -> Option<usize> {
    let unchanged = entries.iter().rposition(|it| it.is_exactly(&owner.name, &owner.package));
    if unchanged.is_some() {
        return unchanged;
    }
    let neighbours = &neighbours_if_needed(entries, owner, neighbours);
    let new_name = |entry: &StoreEntry| entry.new_name(entries, neighbours);
    let renamed = entries.iter().rposition(|entry| new_name(entry) == Some(&owner.name));
    let is_edited =
        |it: &StoreEntry| it.is_of(&owner.name, &owner.package) && new_name(it).is_none();
    if let Some(index) = renamed.or_else(|| entries.iter().rposition(is_edited)) {
        return Some(index);
    }

    // A toolkit also counts as renamed if one of its package is gone, and no other could be its heir.
    if neighbours.is_empty() || !rivals(entries, owner, neighbours).is_empty() {
        return None;
    }
    let is_gone =
        |entry: &StoreEntry| !neighbours.iter().any(|it| entry.goes_to(it, entries, neighbours));
    let mut candidates: Vec<_> = entries.iter().enumerate().collect();
    candidates.retain(|(_, entry)| entry.package.is_same(&owner.package) && is_gone(entry));
    if candidates.len() > 1 {
        candidates.retain(|(_, entry)| has_data(entry));
    }
    match candidates[..] {
        [(index, _)] => Some(index),
        _ => None,
    }
}

/// Lists the neighbours only if some store is of the owner's package. Otherwise there can have been
/// no renaming, and no manifest need be read.
pub(super) fn neighbours_if_needed(
    entries: &[StoreEntry],
    owner: &Owner,
    neighbours: Option<&Neighbours>,
) -> Vec<Neighbour> {
    let is_needed = entries.iter().any(|entry| entry.package.is_same(&owner.package));
    match neighbours {
        Some(list) if is_needed => list(),
        _ => Vec::new(),
    }
}

/// Returns the other toolkits of the owner's package that have no store yet either.
pub(super) fn rivals<'a>(
    entries: &[StoreEntry],
    owner: &Owner,
    neighbours: &'a [Neighbour],
) -> Vec<(&'a str, &'a PackageIdentity)> {
    let is_rival = |neighbour: &&Neighbour| {
        neighbour.name != owner.name
            && neighbour.package.as_ref().is_some_and(|it| it.is_same(&owner.package))
            && !entries.iter().any(|entry| entry.goes_to(neighbour, entries, neighbours))
    };
    let rivals = neighbours.iter().filter(is_rival);
    rivals.filter_map(|rival| Some((&*rival.name, rival.package.as_ref()?))).collect()
}

impl StoreEntry {
    pub fn set_key(&mut self, key: String) {
        self.keys.retain(|former| *former != key);
        self.keys.push(key);
    }

    /// Tells whether this entry is that of the toolkit `name`, perhaps edited. A toolkit with no
    /// package name stays the same through any edit. Once it has been removed, only one with the
    /// same details is the same.
    fn is_of(&self, name: &str, package: &PackageIdentity) -> bool {
        let have_no_name = self.package.name.is_none() && package.name.is_none();
        let is_alike = !self.is_removed || self.package.details == package.details;
        self.name == name && (self.package.is_same(package) || have_no_name && is_alike)
    }

    fn is_exactly(&self, name: &str, package: &PackageIdentity) -> bool {
        self.is_of(name, package) && self.package.details == package.details
    }

    /// Tells whether `neighbour` is this entry's toolkit, unchanged. A neighbour whose package is
    /// unknown is taken for it if it has its name.
    fn is_still(&self, neighbour: &Neighbour) -> bool {
        match &neighbour.package {
            Some(package) => self.is_exactly(&neighbour.name, package),
            None => self.name == neighbour.name,
        }
    }

    /// Returns the name of the one neighbour that has this toolkit's very arguments and variables,
    /// if the toolkit of its old name no longer has them.
    fn new_name<'a>(&self, entries: &[Self], neighbours: &'a [Neighbour]) -> Option<&'a String> {
        if neighbours.iter().any(|neighbour| self.is_still(neighbour)) {
            return None;
        }
        let is_twin = |package: &PackageIdentity| package.is_twin(&self.package);
        let is_gone = |entry: &&Self| !neighbours.iter().any(|it| entry.is_still(it));
        let gone_twins = entries.iter().filter(|entry| is_twin(&entry.package)).filter(is_gone);
        let is_new_twin = |neighbour: &&Neighbour| {
            let Some(package) = neighbour.package.as_ref().filter(|it| is_twin(it)) else {
                return false;
            };
            // An edit that makes a toolkit like one that is gone must not cost it its own data.
            let has_own = |entry: &Self| {
                entry.is_of(&neighbour.name, package)
                    && !entry.has_twin_among(neighbours, neighbour)
            };
            !entries.iter().any(|entry| entry.is_still(neighbour) || has_own(entry))
        };
        match neighbours.iter().filter(is_new_twin).collect::<Vec<_>>()[..] {
            [heir] if gone_twins.count() == 1 => Some(&heir.name),
            _ => None,
        }
    }

    /// Tells whether a neighbour other than `namesake` has this toolkit's very arguments and
    /// variables.
    fn has_twin_among(&self, neighbours: &[Neighbour], namesake: &Neighbour) -> bool {
        let others = neighbours.iter().filter(|neighbour| neighbour.name != namesake.name);
        let mut packages = others.filter_map(|neighbour| neighbour.package.as_ref());
        packages.any(|package| package.is_twin(&self.package))
    }

    /// Tells whether `neighbour` gets this entry's store, as its toolkit or as its heir.
    fn goes_to(&self, neighbour: &Neighbour, entries: &[Self], neighbours: &[Neighbour]) -> bool {
        let is_namesake = match &neighbour.package {
            Some(package) => self.is_of(&neighbour.name, package),
            None => self.name == neighbour.name,
        };
        self.is_still(neighbour)
            || self
                .new_name(entries, neighbours)
                .map_or(is_namesake, |name| *name == neighbour.name)
    }
}
