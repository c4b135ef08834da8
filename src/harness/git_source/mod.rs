//! An entry's `source`: a toolkit whose folder is in a git repository.
//!
//! Reading a plan uses no network. It takes the toolkit's commit from the lock, and reads that
//! commit's checkout in the state folder as it would read any toolkit's folder. A toolkit whose
//! checkout is not there yet gets a spec that only says what to fetch, which `install/git/` does.
//!
//! Start at `checkouts.rs`. `address.rs` parses the entry's text, and `shipped.rs` limits what the
//! repository's own `toolkit.json` may say.

mod address;
mod checkouts;
pub(super) mod shipped;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use address::{GitAddress, check_revision, is_commit, split_login};
pub use checkouts::{CHECKOUT_FOLDER, Checkouts};
use serde::{Deserialize, Serialize};

use super::lock::tree::{Ecosystem, Tree, Trees};

/// The variable with which an entry names the toolkit's folder in its git source.
pub const SOURCE_FOLDER: &str = "sourceFolder";
/// The one key among the packages of a source's table in the lock.
const COMMIT: &str = "commit";

#[derive(Clone, Debug, PartialEq)]
pub struct GitSource {
    /// The source as the entry writes it, without any login. It is the same for the whole team, so
    /// it is what the lock records and what messages name.
    pub written: GitAddress,
    /// The address to fetch from, with its variables expanded and with no login.
    pub url: String,
    /// `USER` or `USER:PASSWORD`, as it stands in an address. It is empty if there is none.
    pub login: String,
    /// The commit to run, unless none has been chosen yet.
    pub commit: Option<String>,
    /// The top of that commit's checkout, unless it has yet to be fetched.
    pub checkout: Option<PathBuf>,
    /// The toolkit's tables in the lock. A spec that spawns nothing has no other place for them.
    pub locked: Arc<Trees>,
}

/// A revision, and the commit that is taken for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitPin {
    pub revision: String,
    pub commit: String,
}

impl GitPin {
    /// Names this pin and the next as people tell them apart: by their revisions, or by their
    /// commits if they are on one branch.
    pub fn names_beside(&self, next: &Self) -> (String, String) {
        if self.revision == next.revision && self.commit != next.commit {
            return (format!("{:.12}", self.commit), format!("{:.12}", next.commit));
        }
        (self.revision.clone(), next.revision.clone())
    }
}

impl GitSource {
    /// Makes a source with no commit yet. A login in the address is moved out of it.
    pub fn new(address: &GitAddress) -> Self {
        let (url, login) = split_login(&address.url);
        Self {
            written: GitAddress { url: url.clone(), ..address.clone() },
            url,
            login,
            commit: None,
            checkout: None,
            locked: Arc::default(),
        }
    }

    /// Gives the toolkit's folder in a copy of the repository.
    pub fn folder_in(&self, top: &Path) -> PathBuf {
        top.join(&self.written.folder).components().collect()
    }

    pub fn pin(&self) -> Option<GitPin> {
        Some(GitPin { revision: self.written.revision.clone(), commit: self.commit.clone()? })
    }

    /// Gives the same repository and folder at another revision and commit.
    pub fn at(&self, pin: &GitPin) -> Self {
        let written = GitAddress { revision: pin.revision.clone(), ..self.written.clone() };
        Self { written, commit: Some(pin.commit.clone()), checkout: None, ..self.clone() }
    }

    /// Gives what the source's table in the lock must have been written for.
    pub fn requested(&self) -> Vec<String> {
        vec![self.written.to_string()]
    }

    /// Gives the source's table for the lock, once it has a commit.
    pub fn tree(&self) -> Option<(Ecosystem, Tree)> {
        let packages = [(COMMIT.into(), self.commit.clone()?.into())].into();
        Some((Ecosystem::Git, Tree { requested: self.requested(), packages, ..Tree::default() }))
    }

    /// Finds the source's table among `trees`, unless that was written for another source.
    pub fn table_in<'a>(&self, trees: &'a Trees) -> Option<&'a Tree> {
        trees.get(&Ecosystem::Git).filter(|tree| tree.requested == self.requested())
    }
}
