//! The owner of a store, which is one toolkit, of one package, in one harness.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::harness::{Location, toolkit_key};

#[derive(Clone)]
pub(in crate::install) struct Owner {
    pub harness: Location,
    pub name: String,
    pub package: PackageIdentity,
}

/// The identity of what a toolkit runs, which is the same in all its versions.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::install) struct PackageIdentity {
    /// A name such as `npm:NAME`, `pypi:NAME` or `folder:NAME`. A plain command has none, and
    /// neither has a folder whose manifest gives no name.
    pub name: Option<String>,
    /// A digest of this very folder or command line, by which a toolkit with no package name is
    /// still known after it has been renamed.
    pub signature: String,
    /// A digest of the toolkit's arguments and variables, which tells apart the toolkits of one
    /// package when several are renamed at once. For a folder with no package name, it also covers
    /// the main files.
    pub details: String,
}

/// A toolkit that the owner's harness declares.
pub(in crate::install) struct Neighbour {
    pub name: String,
    /// The toolkit's package, which is unknown if the toolkit is disabled or its entry cannot be
    /// read.
    pub package: Option<PackageIdentity>,
}

/// A function that lists every toolkit of the owner's harness. It reads their manifests, so it is
/// called only to find out whether a toolkit has been renamed.
pub(in crate::install) type Neighbours = Arc<dyn Fn() -> Vec<Neighbour> + Send + Sync>;

impl Owner {
    pub(super) fn key(&self) -> String {
        toolkit_key(&self.name, &self.harness.root())
    }
}

impl PackageIdentity {
    pub fn is_same(&self, other: &Self) -> bool {
        self.signature == other.signature || self.name.is_some() && self.name == other.name
    }

    /// Tells whether `other` is the same package, with the very same arguments and variables.
    pub fn is_twin(&self, other: &Self) -> bool {
        self.is_same(other) && self.details == other.details
    }

    /// Returns a path that an install of this package has, and that those of most other packages
    /// lack.
    pub(super) fn landmark(&self) -> Option<String> {
        match self.name.as_ref()?.split_once(':')? {
            ("npm", name) => Some(format!("node_modules/{name}")),
            ("pypi", name) => Some(format!("tools/{name}")),
            ("folder", _) => Some("pyvenv.cfg".into()),
            _ => None,
        }
    }
}
