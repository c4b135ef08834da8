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
use crate::mcp::listing::Listing;
use crate::util::dirs::Dirs;
use crate::util::files::write_atomically;

const FORMAT: u32 = 3;
/// Lists in this format are not served, since their marks lack the accepted definitions. They are
/// read only by [`Cached::as_stored`], to migrate a record of accepted definitions from 0.1.0.
const FORMAT_OF_0_1_0: u32 = 2;
/// How many sets of client capabilities a toolkit's lists are kept for.
const VARIANTS: usize = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cached {
    format: u32,
    /// The era that the toolkit turned out to speak after the other had failed.
    pub era: Option<Era>,
    /// A digest of how the toolkit was run. Lists from another way of running it do not count.
    #[serde(rename = "recipe")]
    launch_digest: String,
    /// Newest first.
    pub(super) lists: Vec<Record>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// The client capabilities that the toolkit had been told.
    pub capabilities: String,
    /// A digest of its source.
    pub source: String,
    pub made: SystemTime,
    pub listing: Arc<Listing>,
}

impl Cached {
    /// A file that is missing, damaged or of another format is an empty cache.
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

    /// As [`Self::load`], but with its lists however the toolkit was run for them.
    pub fn as_stored(dirs: &Dirs, spec: &Spec) -> Self {
        Self::parse(&fs::read(path(dirs, spec)).unwrap_or_default(), &[FORMAT_OF_0_1_0, FORMAT])
    }

    fn parse(bytes: &[u8], formats: &[u32]) -> Self {
        let stored = serde_json::from_slice::<Self>(bytes).ok();
        stored.filter(|it| formats.contains(&it.format)).unwrap_or_default()
    }

    /// Whether this toolkit has a cache, even one that no longer counts.
    pub fn exists(dirs: &Dirs, spec: &Spec) -> bool {
        path(dirs, spec).exists()
    }

    /// The list made under `capabilities`, or else the newest.
    pub fn best(&self, capabilities: &str) -> Option<&Record> {
        self.lists.iter().find(|record| record.capabilities == capabilities).or(self.lists.first())
    }

    /// Adds to what is on disk, which another host may have written meanwhile.
    pub fn store(dirs: &Dirs, spec: &Spec, era: Option<Era>, record: Record) {
        let mut lists = Self::load(dirs, spec).lists;
        lists.retain(|old| old.capabilities != record.capabilities && old.source == record.source);
        lists.insert(0, record);
        lists.truncate(VARIANTS);
        let cached = Self { format: FORMAT, era, launch_digest: launch_digest(spec), lists };
        let write = |text: String| match spec.secrets.later().mask(&text) {
            // Lists that repeat a secret from a command are not kept, nor those that they replace.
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
