//! The definitions of a toolkit that its user has accepted, kept in the state folder.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::definition::{Definitions, canonical, hash, written};
use super::edits::SourceRecord;
use super::launch_digest::launch_digest;
use crate::Diagnostic;
use crate::harness::{Spec, Tree};
use crate::mcp::Json;
use crate::mcp::apps::ToolUi;
use crate::mcp::listing::{Item, Listing, Mark};
use crate::mcp::parts::{ByPart, Part};
use crate::platform::LockedFile;
use crate::platform::files::open_file_or_folder;
use crate::platform::permissions::Visibility;
use crate::util::credential::{self, Credential};
use crate::util::dirs::Dirs;
use crate::util::files::{create_dir_inheriting_owner, digest, load, write_atomically};
use crate::util::secrets::Secrets;

const FORMAT: u32 = 1;
/// A toolkit's definitions are kept for this many variants, and as many digests of its entry and
/// lock.
const VARIANTS: usize = 8;
/// A process that holds the lock for longer has been suspended, and is waited for no further.
const LOCK_WAIT: Duration = Duration::from_secs(2);

/// The stored record of what the user has accepted of one toolkit.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    format: u32,
    /// A digest of the folder's source at the toolkit's last start.
    pub source: Option<String>,
    /// The files of that source, by which to tell the user's edits from the server's own writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<SourceRecord>,
    /// The id of the toolkit's harness, by which the record is found again after a move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    harness: Option<String>,
    /// The toolkit's name in that harness.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Digests of the ways in which its entry has said what to run, newest first.
    #[serde(default)]
    entries: Vec<String>,
    /// Digests of the sets of packages that it has been locked to, newest first.
    #[serde(default)]
    locks: Vec<String>,
    /// Version 0.1.0 remembered only tools. This is false in its records until they have been
    /// completed.
    #[serde(default)]
    pub has_all_parts: bool,
    /// One list for each variant, newest first. A definition that one of them has is accepted for
    /// all.
    lists: Vec<AcceptedList>,
    /// The accepted definitions, by their hashes.
    definitions: BTreeMap<String, Json>,
    /// The secrets that commands have printed for the toolkit. They are masked in what is stored
    /// and compared, so a new value is no change.
    #[serde(skip)]
    secrets: Secrets,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct AcceptedList {
    variant: Variant,
    /// The hash of each item's definition.
    #[serde(flatten)]
    hashes: ByPart<String>,
}

/// A toolkit may list other tools for another client or project. Each variant has a list of its
/// own, so that accepting one's definitions does not withdraw another's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// The client capabilities that the toolkit was told.
    capabilities: String,
    /// A digest of how, and where, it was run.
    launch: String,
}

impl Variant {
    pub fn new(spec: &Spec, capabilities: &str) -> Self {
        let cwd = spec.launch.as_ref().map(|it| it.cwd.to_string_lossy()).unwrap_or_default();
        Self { capabilities: capabilities.into(), launch: digest([&*launch_digest(spec), &cwd]) }
    }
}

impl Accepted {
    pub fn empty(spec: &Spec) -> Self {
        Self {
            format: FORMAT,
            has_all_parts: true,
            secrets: spec.secrets.later(),
            ..Self::default()
        }
    }

    pub fn folder(dirs: &Dirs) -> PathBuf {
        dirs.state.join("definitions")
    }

    /// Returns the path of the record of the toolkit whose key is `key`.
    pub fn file(dirs: &Dirs, key: &str) -> PathBuf {
        Self::folder(dirs).join(format!("{key}.json"))
    }

    /// Moves the record to the toolkit's new key if its harness has been moved. `harness` is the id
    /// of that harness, which a move does not change.
    pub fn follow_move(dirs: &Dirs, spec: &Spec, harness: &str) -> io::Result<()> {
        let file = Self::file(dirs, &spec.key);
        if file.exists() || !Self::folder(dirs).exists() {
            return Ok(());
        }
        // A key is the toolkit's name, and a digest that depends on the harness's path.
        let stem = |key: &str| key.rsplit_once('-').map(|(stem, _)| stem.to_owned());
        for other in fs::read_dir(Self::folder(dirs))? {
            let other = other?;
            let is_own = |record: Self| {
                record.harness.as_deref() == Some(harness)
                    && record.name.as_ref() == Some(&spec.name)
            };
            if stem(&other.file_name().to_string_lossy()) == stem(&spec.key)
                && load(&other.path()).is_some_and(is_own)
            {
                return fs::rename(other.path(), file);
            }
        }
        Ok(())
    }

    /// Records which toolkit of which harness this record is for, so that [`Self::follow_move`] can
    /// find it.
    pub fn note_owner(&mut self, spec: &Spec, harness: &str) {
        self.harness = Some(harness.into());
        self.name = Some(spec.name.clone());
    }

    /// Records what the toolkit's entry and lock say to run, and returns whether either says
    /// something that it never has. That can only come from an edit which the user has made or
    /// trusted.
    pub fn note_declaration(&mut self, spec: &Spec) -> bool {
        let is_new_entry = note_digest(&mut self.entries, &spec.written_launch);
        // The first lock does not count as new: it only writes down what was installed, perhaps by
        // the daily refresh.
        let trees = spec.trees();
        let lock = digest(trees.values().map(Tree::digest));
        let is_new_lock = !trees.is_empty() && note_digest(&mut self.locks, &lock);
        is_new_entry || is_new_lock
    }

    /// Returns when the record in `file` was written, if it holds a list from a toolkit that was
    /// run in the same way as `spec`.
    pub fn listed_at(file: &Path, spec: &Spec) -> Option<SystemTime> {
        let launch = Variant::new(spec, "").launch;
        if !load::<Self>(file)?.lists.iter().any(|list| list.variant.launch == launch) {
            return None;
        }
        file.metadata().ok()?.modified().ok()
    }

    /// Reads the toolkit's record, which does not exist before its first list. A file that cannot
    /// be read gives a record that accepts nothing, so that damage never passes for a first list.
    pub fn load(dirs: &Dirs, spec: &Spec) -> Option<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let file = Self::file(dirs, &spec.key);
        if !file.exists() {
            return None;
        }
        let bytes = fs::read(file).unwrap_or_default();
        let whole = serde_json::from_slice::<Self>(&bytes).ok().filter(|it| it.format == FORMAT);
        let format = || serde_json::from_slice(&bytes).map_or(FORMAT, |it: Header| it.format);
        let stored = whole.unwrap_or_else(|| Self { format: format(), ..Self::empty(spec) });
        Some(Self { secrets: spec.secrets.later(), ..stored }.rehashed(spec))
    }

    /// Brings stored hashes up to date, so that their definitions stay accepted.
    ///
    /// Version 0.1.0 hashed rounded numbers, but stored the definition whole, so the hash of its
    /// exact numbers can be made. A definition may also have been stored before its credentials
    /// were masked, and must now be compared and served with their markers.
    fn rehashed(mut self, spec: &Spec) -> Self {
        let is_affected = |_: &String, definition: &mut Json| {
            definition.with_long_numbers_quoted() != *definition
                || with_markers(definition, spec).is_some()
        };
        let affected: Vec<_> = self.definitions.extract_if(.., is_affected).collect();
        for (old, definition) in affected {
            let definition = with_markers(&definition, spec).unwrap_or(definition);
            let new = hash(&definition);
            for (_, _, stored) in self.lists.iter_mut().flat_map(|list| list.hashes.iter_mut()) {
                if *stored == old {
                    stored.clone_from(&new);
                }
            }
            self.definitions.insert(new, definition);
        }
        self
    }

    /// Changes the record on disk, which other hosts change too. The second argument of `change`
    /// says that there was no record yet.
    ///
    /// Most lists change nothing, so `change` is first tried with no lock. It runs again under the
    /// lock if another host has written in between.
    pub fn edit<T>(
        dirs: &Dirs,
        spec: &Spec,
        change: impl Fn(&mut Self, bool) -> T,
    ) -> Result<T, Diagnostic> {
        let changed = |old: &Option<Self>| {
            let mut new = old.clone().unwrap_or_else(|| Self::empty(spec));
            let outcome = change(&mut new, old.is_none());
            let stored = new.lists.iter().flat_map(|list| list.hashes.iter());
            let in_use: HashSet<_> = stored.map(|(_, _, hash)| hash).collect();
            new.definitions.retain(|hash, _| in_use.contains(hash));
            (new, outcome)
        };
        let file = Self::file(dirs, &spec.key);
        let old = Self::load(dirs, spec);
        let (mut new, mut outcome) = changed(&old);
        if old.as_ref() == Some(&new) {
            return Ok(outcome);
        }
        let failed = || Diagnostic::new(format!("{} could not be written", file.display()));
        let _lock = lock(file.parent().unwrap_or(&file)).map_err(|why| failed().cause(why))?;
        let latest = Self::load(dirs, spec);
        if latest != old {
            (new, outcome) = changed(&latest);
        }
        if new.format > FORMAT {
            return Err(failed().cause("a newer kitbag wrote it").hint("upgrade, or delete it"));
        }
        new.format = FORMAT;
        write_atomically(&file, Json::of(&new).bytes()).map_err(|why| failed().cause(why))?;
        Ok(outcome)
    }

    /// Adds to the variant's list the items of `listing` that are accepted already, and those that
    /// `is_chosen` picks. Returns a mark for each of the other items.
    pub fn take_in(
        &mut self,
        variant: &Variant,
        listing: &Listing,
        is_chosen: impl Fn(Part, &str) -> bool,
    ) -> ByPart<Mark> {
        let at = self.lists.iter().position(|it| it.variant == *variant).unwrap_or_else(|| {
            let list = AcceptedList { variant: variant.clone(), hashes: ByPart::default() };
            self.lists.insert(0, list);
            0
        });
        let mut marks = ByPart::default();
        for (part, key, definition) in written(listing) {
            let definition = self.masked(&definition);
            let hash = hash(&definition);
            let stored_key = self.secrets.mask(key).into_owned();
            if self.definitions.contains_key(&hash) || is_chosen(part, key) {
                self.definitions.entry(hash.clone()).or_insert(definition);
                self.lists[at].hashes.insert(part, &stored_key, hash);
                continue;
            }
            let earlier = self.hash_of(variant, part, key).cloned();
            let accepted = earlier.as_ref().and_then(|hash| self.definitions.get(hash)).cloned();
            // The item's accepted definition is copied to this variant. It is needed for the
            // comparison even after the oldest variant has been dropped.
            if let Some(earlier) = earlier {
                self.lists[at].hashes.insert(part, &stored_key, earlier);
            }
            marks.insert(part, key, Mark { accepted, excused_for: None });
        }
        self.lists.truncate(VARIANTS);
        marks
    }

    /// Accepts the items of `listing` that `is_chosen` picks, and forgets the variant's items that
    /// are no longer listed.
    pub fn accept(
        &mut self,
        variant: &Variant,
        listing: &Listing,
        is_chosen: impl Fn(Part, &str) -> bool,
    ) {
        self.take_in(variant, listing, is_chosen);
        let mut listed = ByPart::default();
        for (part, key, _) in written(listing) {
            listed.insert(part, &self.secrets.mask(key), ());
        }
        for list in self.lists.iter_mut().filter(|it| it.variant == *variant) {
            list.hashes.retain(|part, key| listed.has(part, key));
        }
    }

    /// Accepts what clients were served for `listing`: its unmarked items as they are, and its
    /// marked ones with their accepted definitions.
    pub fn accept_as_served(&mut self, variant: &Variant, listing: &Listing) {
        self.take_in(variant, listing, |part, key| !listing.marks.has(part, key));
        for (part, key, mark) in listing.marks.iter() {
            let (Some(definition), Some(list)) = (&mark.accepted, self.lists.first_mut()) else {
                continue;
            };
            list.hashes.insert(part, key, hash(definition));
            self.definitions.insert(hash(definition), definition.clone());
        }
    }

    /// Returns the definitions that `listing` would hold if the toolkit had changed nothing since
    /// the user last accepted them.
    pub fn before(&self, variant: &Variant, listing: &Listing) -> Definitions {
        let mut before = Definitions::default();
        let own_lists = self.lists.iter().filter(|it| it.variant == *variant);
        for (part, key, hash) in own_lists.flat_map(|list| list.hashes.iter()) {
            if let Some(definition) = self.definitions.get(hash) {
                before.insert(part, key, canonical(definition));
            }
        }
        for (part, key, definition) in written(listing) {
            before.remove(part, &self.secrets.mask(key));
            let accepted = if self.has(&definition) || !self.covers(part) {
                Some(&definition)
            } else {
                self.hash_of(variant, part, key).and_then(|hash| self.definitions.get(hash))
            };
            if let Some(accepted) = accepted {
                before.insert(part, key, canonical(accepted));
            }
        }
        before
    }

    /// Says whether the item has appeared since the user last accepted the toolkit's definitions.
    pub fn is_new(&self, part: Part, key: &str) -> bool {
        self.covers(part) && self.lists.iter().all(|list| !list.hashes.has(part, key))
    }

    /// Says whether a tool is not accepted as it is, and has gained or lost its app's page since it
    /// was.
    pub fn differs_in_page(&self, tool: &Item) -> bool {
        let key = self.secrets.mask(&tool.key);
        let hash = self.lists.iter().find_map(|list| list.hashes.get(Part::Tool, &key));
        let Some(accepted) = hash.and_then(|hash| self.definitions.get(hash)) else { return false };
        ToolUi::of(accepted).has_page() != ToolUi::of(&tool.json).has_page()
            && !self.has(&tool.json)
    }

    /// Says whether the record knows this part at all. A record of 0.1.0 knows only tools.
    fn covers(&self, part: Part) -> bool {
        self.has_all_parts || part == Part::Tool
    }

    /// Returns each set of client capabilities that the toolkit has listed for, newest first.
    pub fn capabilities(&self) -> impl Iterator<Item = &str> {
        self.lists.iter().map(|list| &*list.variant.capabilities)
    }

    pub fn has(&self, definition: &Json) -> bool {
        self.definitions.contains_key(&hash(&self.masked(definition)))
    }

    fn masked(&self, definition: &Json) -> Json {
        match self.secrets.mask(definition.text()) {
            Cow::Borrowed(_) => definition.clone(),
            Cow::Owned(text) => {
                serde_json::from_str(&text).unwrap_or_else(|_| text.as_str().into())
            }
        }
    }

    /// Returns the item's accepted hash from this variant's list, or else from the newest list that
    /// has the item.
    fn hash_of(&self, variant: &Variant, part: Part, key: &str) -> Option<&String> {
        let key = self.secrets.mask(key);
        let own = self.lists.iter().filter(|it| it.variant == *variant);
        own.chain(&self.lists).find_map(|list| list.hashes.get(part, &key))
    }
}

/// Returns `listing` without the marks of the items that the user has accepted since it was made,
/// or `None` if there are no such marks.
pub fn unmarked(dirs: &Dirs, spec: &Spec, listing: &Listing) -> Option<Listing> {
    if listing.marks.is_empty() {
        return None;
    }
    let accepted = Accepted::load(dirs, spec)?;
    let mut marks = listing.marks.clone();
    for (part, key, definition) in written(listing) {
        if marks.has(part, key) && accepted.has(&definition) {
            marks.remove(part, key);
        }
    }
    if marks == listing.marks {
        return None;
    }
    Some(Listing { marks, ..listing.clone() })
}

/// Returns `definition` with its credentials masked as they are in a toolkit's lists, or `None` if
/// it needs no masking.
fn with_markers(definition: &Json, spec: &Spec) -> Option<Json> {
    if spec.exposure.shows_credentials {
        return None;
    }
    let credentials = spec.secrets.credentials_that_may_be_in(definition.bytes());
    let masked = credential::replace(definition.bytes(), &credentials, Credential::marker)?;
    // Masking a credential that stood as a number leaves invalid JSON. Nothing of that definition
    // is then accepted.
    Some(serde_json::from_slice(&masked).unwrap_or(Json::EMPTY))
}

/// Adds `digest` to the `known` ones, and returns whether it is new and not the first.
fn note_digest(known: &mut Vec<String>, digest: &str) -> bool {
    if known.iter().any(|it| it == digest) {
        return false;
    }
    known.insert(0, digest.into());
    known.truncate(VARIANTS);
    known.len() > 1
}

fn lock(folder: &Path) -> io::Result<LockedFile> {
    create_dir_inheriting_owner(folder, Visibility::Private)?;
    LockedFile::acquire(|| open_file_or_folder(folder), LOCK_WAIT, || {})
}
