//! The harnesses that kitbag has run, whose installs and caches `prune` must keep.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::discovery::candidates;
use super::local::LayeredSettings;
use super::{Location, Plan, Scope, Trust, toolkit_key};
use crate::util::dirs::Dirs;
use crate::util::files::{children, digest, load, store};

const FORMAT: u32 = 1;

/// One file for each harness, in the cache beside the installs that it accounts for.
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

/// Records that a harness is in use. Without the record, `prune` only costs it a new install.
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

/// The toolkits of every known harness, disabled and broken ones too.
#[derive(Default)]
pub struct KnownToolkits {
    keys: HashSet<String>,
    /// The roots of the harnesses whose settings cannot be read.
    unreadable: Vec<PathBuf>,
}

impl KnownToolkits {
    /// Of `current`, the default core, the trusted projects and the remembered harnesses.
    pub fn gather(current: impl IntoIterator<Item = Location>, dirs: &Dirs) -> Self {
        let records = children(&folder(dirs)).filter_map(|file| load(&file));
        let remembered = records.map(|Record { kind, path, .. }| match kind {
            Kind::Core => Location::core(&path),
            Kind::Project => Location::project(&path),
            Kind::Config => Location::config(&path),
        });
        let trusted = Trust::new(dirs).list().into_iter().map(|root| Location::project(&root));
        let mut known = Self::default();
        for location in remembered.chain(trusted).chain(current).chain([Location::core(&dirs.core)])
        {
            let (mut settings, root) = (LayeredSettings::at(location.clone()), location.root());
            if !settings.refresh().is_empty() {
                known.unreadable.push(root.clone());
            }
            let entries = [settings.merged().entries, settings.shared.entries].concat();
            let found = candidates(&location, &entries, &mut Plan::default());
            known.keys.extend(found.iter().map(|candidate| toolkit_key(&candidate.name, &root)));
        }
        known
    }

    /// A key is a name, with `_` for odd characters, and a digest of the name and the harness. So
    /// most keys can be matched to a harness even when its names cannot be read.
    pub fn may_have(&self, key: &str) -> bool {
        let name = key.rsplit_once('-').map_or(key, |(name, _)| name);
        let may_be_of = |root: &PathBuf| name.contains('_') || toolkit_key(name, root) == key;
        self.keys.contains(key) || self.unreadable.iter().any(may_be_of)
    }
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.cache.join("harnesses")
}
