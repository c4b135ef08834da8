//! Each toolkit's lists on disk, so that the next start can serve them before it runs anything.

use std::borrow::Cow;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::accepted::unmarked;
use super::launch_digest::launch_digest;
use crate::harness::Spec;
use crate::mcp::Era;
use crate::mcp::apps;
use crate::mcp::listing::Listing;
use crate::util::dirs::Dirs;
use crate::util::files::write_atomically;

const FORMAT: u32 = 3;
/// Lists in this format are not served, since their marks lack the accepted definitions. They are
/// read only by [`Cached::as_stored`], to migrate a record of accepted definitions from 0.1.0.
const FORMAT_OF_0_1_0: u32 = 2;
/// A toolkit's lists are kept for this many sets of client capabilities.
const VARIANTS: usize = 4;

/// The cache file of one toolkit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cached {
    format: u32,
    /// The era that the toolkit turned out to speak, if a handshake in the other era had failed.
    pub era: Option<Era>,
    /// A digest of how the toolkit was run. Lists from another way of running it do not count.
    #[serde(rename = "recipe")]
    launch_digest: String,
    /// One list for each set of client capabilities, newest first.
    pub(super) lists: Vec<CachedList>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CachedList {
    /// The client capabilities that the toolkit had been told.
    pub capabilities: String,
    /// A digest of the toolkit's source when it made this list.
    pub source: String,
    pub made: SystemTime,
    pub listing: Arc<Listing>,
}

impl Cached {
    /// Reads the lists that may be served for `spec`. A file that is missing, damaged or of another
    /// format gives an empty cache.
    pub fn load(dirs: &Dirs, spec: &Spec) -> Self {
        let bytes = fs::read(path(dirs, spec)).unwrap_or_default();
        let mut cached = Self::parse(&bytes, &[FORMAT]);
        // Lists that were cached while masking was off may hold a credential.
        let is_unmasked =
            !spec.exposure.shows_credentials && spec.secrets.has_credential_in(&bytes);
        if cached.launch_digest != launch_digest(spec) || is_unmasked {
            cached.lists.clear();
        }
        for record in &mut cached.lists {
            if let Some(listing) = unmarked(dirs, spec, &record.listing) {
                record.listing = listing.into();
            }
        }
        cached
    }

    /// Reads the lists as they are stored, even if the toolkit was run in another way for them.
    pub fn as_stored(dirs: &Dirs, spec: &Spec) -> Self {
        Self::parse(&fs::read(path(dirs, spec)).unwrap_or_default(), &[FORMAT_OF_0_1_0, FORMAT])
    }

    fn parse(bytes: &[u8], formats: &[u32]) -> Self {
        let stored = serde_json::from_slice::<Self>(bytes).ok();
        stored.filter(|it| formats.contains(&it.format)).unwrap_or_default()
    }

    /// Says whether the toolkit has a cache file, even one whose lists no longer count.
    pub fn exists(dirs: &Dirs, spec: &Spec) -> bool {
        path(dirs, spec).exists()
    }

    /// Returns the list that was made under `capabilities`, or else the newest one.
    pub fn best(&self, capabilities: &str) -> Option<&CachedList> {
        self.lists.iter().find(|record| record.capabilities == capabilities).or(self.lists.first())
    }

    /// Says whether there are lists, and all of them were made for clients that show no MCP Apps.
    pub fn may_lack_apps(&self) -> bool {
        let declares_apps = |record: &CachedList| {
            serde_json::from_str(&record.capabilities).is_ok_and(|it| apps::is_declared_in(&it))
        };
        !self.lists.is_empty() && !self.lists.iter().any(declares_apps)
    }

    /// Adds a list to the file. The file is read again first, since another host may have written
    /// it.
    pub fn store(dirs: &Dirs, spec: &Spec, era: Option<Era>, record: CachedList) {
        let mut lists = Self::load(dirs, spec).lists;
        lists.retain(|old| old.capabilities != record.capabilities && old.source == record.source);
        lists.insert(0, record);
        lists.truncate(VARIANTS);
        let cached = Self { format: FORMAT, era, launch_digest: launch_digest(spec), lists };
        let write = |text: String| match spec.secrets.later().mask(&text) {
            // Lists that repeat a secret from a command must not be stored. The file is emptied,
            // since the lists that they replace are out of date.
            Cow::Owned(_) => write_atomically(&path(dirs, spec), b""),
            Cow::Borrowed(text) => write_atomically(&path(dirs, spec), text.as_bytes()),
        };
        if let Err(error) = serde_json::to_string(&cached).map_err(Into::into).and_then(write) {
            tracing::warn!("the lists of `{}` could not be cached: {error}", spec.name);
        }
    }
}

fn path(dirs: &Dirs, spec: &Spec) -> PathBuf {
    dirs.cache.join("catalogs").join(format!("{}.json", spec.key))
}
