//! The record of what kitbag has installed and built in a Node folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::harness::file_digest;
use crate::install::paths::{is_inside, modified};
use crate::util::files::{load, store};

/// The stamp is inside `node_modules`, so that it goes when the user removes or reinstalls that.
const FILE: &str = "node_modules/.kitbag.json";
const FORMAT: u32 = 1;

/// What an install was made from, and what it made. It is written last, so a half-made install has
/// none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Stamp {
    format: u32,
    pub dependencies: String,
    build: String,
    /// The source's digest before the build and, if the build generates source, after it. The list
    /// is empty for a package with no build.
    pub sources: Vec<String>,
    pub outputs: BTreeSet<PathBuf>,
    /// The digests of the outputs that are files, as they were built.
    #[serde(default)]
    pub digests: BTreeMap<PathBuf, String>,
}

impl Stamp {
    pub fn new(dependencies: String, build: String, source: Option<&str>) -> Self {
        let sources = source.map(str::to_owned).into_iter().collect();
        Self { format: FORMAT, dependencies, build, sources, ..Self::default() }
    }

    pub fn read(folder: &Path) -> Option<Self> {
        let stamp: Self = load(&folder.join(FILE))?;
        (stamp.format == FORMAT && stamp.outputs.iter().all(|it| is_inside(it))).then_some(stamp)
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        store(&folder.join(FILE), self)
    }

    pub fn remove(folder: &Path) -> io::Result<()> {
        let file = folder.join(FILE);
        if file.exists() { fs::remove_file(file) } else { Ok(()) }
    }

    pub fn satisfies(&self, wanted: &Self, folder: &Path) -> bool {
        (&self.dependencies, &self.build) == (&wanted.dependencies, &wanted.build)
            && wanted.sources.iter().all(|source| self.sources.contains(source))
            && self.outputs.iter().all(|output| folder.join(output).symlink_metadata().is_ok())
    }

    /// Returns the stamp that is true of a folder while these outputs and `other`'s are mixed. It
    /// satisfies no request, so a kill at that point leads to another build.
    pub fn mixed_with(&self, other: Option<&Self>) -> Self {
        let mut mixed = Self { build: "interrupted".into(), ..self.clone() };
        mixed.outputs.extend(other.iter().flat_map(|it| it.outputs.iter().cloned()));
        mixed.digests.retain(|path, _| other.is_some_and(|it| self.agrees_with(it, path)));
        mixed
    }

    /// Tells whether both builds made this file alike.
    pub fn agrees_with(&self, other: &Self, output: &Path) -> bool {
        self.digests.get(output).is_some_and(|digest| other.digests.get(output) == Some(digest))
    }

    /// Tells whether something has written to this output in `folder` since it was built.
    pub fn is_changed(&self, folder: &Path, output: &Path) -> bool {
        match self.digests.get(output) {
            Some(digest) => *digest != file_digest(&folder.join(output)),
            None => modified(&folder.join(output)) > modified(&folder.join(FILE)),
        }
    }
}
