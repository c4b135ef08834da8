//! Finds the commit that a source is to run, and its checkout.
//!
//! | in `sources/v1/` of the state folder | is |
//! |---|---|
//! | `checkouts/REPOSITORY-COMMIT/source/` | the files of one commit. No server runs from them. |
//! | `chosen/KEY.SOURCE.json` | the commit that a toolkit runs while no lock names one |

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::address::{GitAddress, is_commit};
use super::{COMMIT, GitPin, GitSource};
use crate::Diagnostic;
use crate::harness::location::{Location, Scope, real_path, toolkit_key};
use crate::harness::lock::lockfile::Lockfile;
use crate::harness::settings::json::Node;
use crate::util::dirs::Dirs;
use crate::util::files::{digest, load};

/// The name of a repository's top folder, in a checkout and in an install.
pub const CHECKOUT_FOLDER: &str = "source";
const FORMAT: u32 = 1;

#[derive(Clone)]
pub struct Checkouts {
    dirs: Dirs,
    /// The folder that holds every checkout.
    pub folder: PathBuf,
    /// A toolkit that is to be read at another pin than its files name, so that it can be tried.
    trial: Option<(Scope, String, GitPin)>,
    /// The limits in each toolkit's last `toolkit.json`, by the toolkit's key. They go on holding
    /// for the version that runs while the next one is being fetched.
    last_limits: Arc<Mutex<HashMap<String, Option<Node>>>>,
}

impl Checkouts {
    pub fn new(dirs: &Dirs) -> Self {
        let folder = real_path(&dirs.state).join("sources/v1/checkouts");
        Self { dirs: dirs.clone(), folder, trial: None, last_limits: Arc::default() }
    }

    pub(in crate::harness) fn try_pin(&mut self, scope: Scope, name: &str, pin: &GitPin) {
        self.trial = Some((scope, name.into(), pin.clone()));
    }

    /// Reads the `source` of the toolkit `name`, and finds its commit and its checkout.
    pub(in crate::harness) fn find(
        &self,
        harness: &Location,
        name: &str,
        node: &Node,
    ) -> Result<GitSource, Diagnostic> {
        let unusable = |why: Diagnostic| why.within(node.remark("this `source` cannot be used"));
        let mut source = GitSource::new(&GitAddress::parse(&node.text()?).map_err(unusable)?);
        match &self.trial {
            Some((scope, tried, pin)) if *scope == harness.scope && tried == name => {
                source = source.at(pin);
            }
            _ => source.commit = self.commit_of(harness, name, &source)?,
        }
        let checkout = source.commit.as_ref().map(|commit| self.top_of(&source, commit));
        source.checkout = checkout.filter(|top| top.is_dir());
        Ok(source)
    }

    fn commit_of(
        &self,
        harness: &Location,
        name: &str,
        source: &GitSource,
    ) -> Result<Option<String>, Diagnostic> {
        let path = Lockfile::path(harness, &self.dirs);
        let trees = Lockfile::trees_of(&path, name);
        if let Some(table) = source.table_in(&trees) {
            let commit = table.packages.get(COMMIT).and_then(Value::as_str);
            let commit = commit.filter(|it| is_commit(it)).ok_or_else(|| {
                Diagnostic::new(format!("{} has no valid commit for `{name}`", path.display()))
                    .hint("restore the file from git, or delete its tables and run `kitbag lock`")
            })?;
            return Ok(Some(commit.into()));
        }
        let key = toolkit_key(name, &harness.root());
        let chosen: Value = load(&self.choice_file(&key, source)).unwrap_or_default();
        let commit = chosen[COMMIT].as_str().filter(|it| is_commit(it));
        Ok(commit.filter(|_| chosen["version"] == FORMAT).map(String::from))
    }

    /// Gives the folder that holds every record of a chosen commit.
    pub fn choices(&self) -> PathBuf {
        self.folder.with_file_name("chosen")
    }

    /// Names the checkout of a source's commit.
    pub fn name_of(source: &GitSource, commit: &str) -> String {
        format!("{:.16}-{commit}", digest([source.written.identity()]))
    }

    /// Gives the top of the repository in the checkout of a source's commit.
    pub fn top_of(&self, source: &GitSource, commit: &str) -> PathBuf {
        self.folder.join(Self::name_of(source, commit)).join(CHECKOUT_FOLDER)
    }

    /// Gives the file that records which commit the toolkit with this key has taken for a source.
    pub fn choice_file(&self, key: &str, source: &GitSource) -> PathBuf {
        self.choices().join(format!("{key}.{:.16}.json", digest(source.requested())))
    }

    /// Gives the content of that file.
    pub fn choice_text(commit: &str) -> String {
        json!({"version": FORMAT, COMMIT: commit}).to_string()
    }

    pub(in crate::harness) fn note_limits(&self, key: String, limits: Option<Node>) {
        self.last_limits.lock().insert(key, limits);
    }

    pub(in crate::harness) fn last_limits(&self, key: &str) -> Option<Node> {
        self.last_limits.lock().get(key).cloned().flatten()
    }
}
