//! The harnesses that kitbag has run, whose installs and caches `prune` must keep.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::discovery::candidates;
use super::folder::visible_names;
use super::text::read_optional;
use super::{Location, Plan, Scope, Trust, toolkit_key};
use crate::Diagnostic;
use crate::util::dirs::Dirs;
use crate::util::files::{digest, store};

const FORMAT: u32 = 1;

/// The record of one harness. It is kept in the cache, since losing it costs only a new install.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    kind: Kind,
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Core,
    Project,
    Config,
}

/// Records that a harness is in use. A failure is ignored: at worst, `prune` deletes an install
/// that is then made again.
pub fn remember(location: &Location, dirs: &Dirs) {
    let root = location.root();
    let file = folder(dirs).join(&digest([root.as_os_str().as_encoded_bytes()])[..16]);
    let (kind, path) = match (location.scope, &location.folder) {
        (Scope::Core, _) => (Kind::Core, location.base.clone()),
        (Scope::Project, Some(_)) => (Kind::Project, location.base.clone()),
        (Scope::Project, None) => (Kind::Config, location.settings.clone()),
    };
    if !file.exists() && root.exists() {
        let _ = store(&file, &Record { version: FORMAT, kind, path });
    }
}

impl Location {
    /// Lists the remembered harnesses, the trusted projects and the default core.
    pub fn known(dirs: &Dirs) -> Result<Vec<Self>, Diagnostic> {
        let mut known = remembered(dirs)?;
        known.extend(Trust::new(dirs).list().iter().map(|root| Self::project(root)));
        known.push(Self::core(&dirs.core));
        Ok(known)
    }

    /// Lists every harness that kitbag can find a trace of, trusted or not. Some are listed twice.
    pub fn ever_met(dirs: &Dirs) -> Vec<Self> {
        let mut met = remembered(dirs).unwrap_or_default();
        met.extend(Trust::new(dirs).recorded_projects().iter().map(|root| Self::project(root)));
        met.push(Self::core(&dirs.core));
        met
    }

    /// Lists the toolkits that this harness's files declare, trusted or not. It fails if any of
    /// those files cannot be read.
    pub fn toolkit_names(&self) -> Result<Vec<String>, Diagnostic> {
        let contents = Contents::read(self);
        contents.check_readable()?;
        let entries = [&contents.settings().entries[..], &contents.shared.content.entries].concat();
        let folder_names = &contents.folder_names.content;
        let found = candidates(self, folder_names, &entries, &mut Plan::default());
        Ok(found.into_iter().map(|candidate| candidate.name).collect())
    }

    /// Gives the folders that gain a file when kitbag meets a harness.
    pub fn folders_of_records(dirs: &Dirs) -> [PathBuf; 2] {
        [folder(dirs), Trust::new(dirs).folder().into()]
    }
}

/// The toolkits of every known harness, disabled and broken ones too.
#[derive(Default)]
pub struct KnownToolkits {
    keys: HashSet<String>,
    /// The roots of the harnesses whose settings or folders cannot be read.
    unreadable: Vec<PathBuf>,
}

impl KnownToolkits {
    /// Gathers the toolkits of the `current` harnesses, the default core, the trusted projects and
    /// the remembered harnesses.
    ///
    /// It fails if one of the `current` harnesses, or the list of the others, cannot be read.
    pub fn gather<'a>(
        current: impl IntoIterator<Item = &'a Location>,
        dirs: &Dirs,
    ) -> Result<Self, Diagnostic> {
        let mut known = Self::default();
        for location in current {
            known.add(location)?;
        }
        for location in Location::known(dirs)? {
            if known.add(&location).is_err() {
                known.unreadable.push(location.root());
            }
        }
        Ok(known)
    }

    /// Adds what can be read of a harness, and fails if that is not all of it.
    fn add(&mut self, location: &Location) -> Result<(), Diagnostic> {
        let contents = Contents::read(location);
        let entries = [&contents.settings().entries[..], &contents.shared.content.entries].concat();
        let folder_names = &contents.folder_names.content;
        let found = candidates(location, folder_names, &entries, &mut Plan::default());
        let root = location.root();
        self.keys.extend(found.iter().map(|candidate| toolkit_key(&candidate.name, &root)));
        contents.check_readable()
    }

    /// Tells whether a known harness may have the toolkit with this key.
    ///
    /// A key is the toolkit's name and a digest of that name and the harness, so it can be matched
    /// to a harness whose own files cannot be read. A `_` in the name may stand for another
    /// character, so such a key may belong to any unreadable harness.
    pub fn may_have(&self, key: &str) -> bool {
        let name = key.rsplit_once('-').map_or(key, |(name, _)| name);
        let may_be_of = |root: &PathBuf| name.contains('_') || toolkit_key(name, root) == key;
        self.keys.contains(key) || self.unreadable.iter().any(may_be_of)
    }
}

fn remembered(dirs: &Dirs) -> Result<Vec<Location>, Diagnostic> {
    let folder = folder(dirs);
    let mut locations = Vec::new();
    for name in visible_names(&folder)? {
        let text = read_optional(&folder.join(name))?.unwrap_or_default();
        let Ok(Record { kind, path, .. }) = serde_json::from_str(&text) else { continue };
        locations.push(match kind {
            Kind::Core => Location::core(&path),
            Kind::Project => Location::project(&path),
            Kind::Config => Location::config(&path),
        });
    }
    Ok(locations)
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.cache.join("harnesses")
}
