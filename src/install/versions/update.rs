//! Finds a toolkit's newer releases, and the pin and trees that take them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::heal::healed_trees;
use super::lock_state::{lockables, main_version};
use crate::Diagnostic;
use crate::harness::{Ecosystem, GitPin, Spec, Tree, Trees};
use crate::install::git::SourceFetcher;
use crate::install::installer::{Installer, masked};
use crate::install::job::Job;
use crate::install::packages::lockable::{
    self, Lockable, ResolveRules, is_newer, releases, resolve,
};
use crate::util::files::digest;

/// A release of an entry's package that is newer than the one that it runs.
pub struct Newer {
    pub current: String,
    pub latest: String,
    pub released: Option<SystemTime>,
}

/// A change of the word that names an entry's package, as from `a@1.0.0` to `a@2.0.0`, or of the
/// revision of its git source.
#[derive(Clone, Serialize, Deserialize)]
pub struct Repin {
    pub from: String,
    pub to: String,
}

impl Repin {
    /// Returns `word` with the new package, if it names the old one alone or as in
    /// `--from=PACKAGE`.
    pub fn apply(&self, word: &str) -> Option<String> {
        let option = word.strip_suffix(&self.from)?;
        let is_option = option.starts_with("--") && option.find('=') == Some(option.len() - 1);
        (option.is_empty() || is_option).then(|| format!("{option}{}", self.to))
    }

    /// Returns the spec with the new package, or `None` if its arguments do not name the old one.
    pub fn apply_to(&self, spec: &Spec) -> Option<Arc<Spec>> {
        let mut spec = spec.clone();
        let mut words = spec.launch.as_mut()?.args.iter_mut();
        let (new, word) = words.find_map(|word| Some((self.apply(word)?, word)))?;
        *word = new;
        Some(Arc::new(spec))
    }
}

/// The move of a git source. Its two ends are the same if only its dependencies move.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceMove {
    pub from: GitPin,
    pub to: GitPin,
}

/// One toolkit's move to other versions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Update {
    pub repin: Option<Repin>,
    pub before: Trees,
    pub after: Trees,
    /// The version of an entry's own package, before and after.
    pub from: Option<String>,
    pub to: Option<String>,
    pub source: Option<SourceMove>,
}

impl Update {
    pub fn reversed(self) -> Self {
        let repin = self.repin.map(|Repin { from, to }| Repin { from: to, to: from });
        let source = self.source.map(|SourceMove { from, to }| SourceMove { from: to, to: from });
        Self { repin, before: self.after, after: self.before, from: self.to, to: self.from, source }
    }

    pub fn moves_source(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.from != source.to)
    }

    /// Returns a digest that tells this update from the toolkit's others. It labels the copy of the
    /// data from before the update.
    pub fn label(&self) -> String {
        let trees = self.before.values().chain(self.after.values()).map(Tree::digest);
        let commit = self.source.iter().map(|source| source.to.commit.clone());
        digest(trees.chain(self.repin.iter().map(|repin| repin.to.clone())).chain(commit))
    }

    /// Returns the packages that differ, by name, each with its versions before and after.
    pub fn changes(&self) -> BTreeMap<String, [Option<String>; 2]> {
        let mut all: BTreeMap<&str, [BTreeSet<&str>; 2]> = BTreeMap::new();
        for (side, trees) in [&self.before, &self.after].into_iter().enumerate() {
            for release in trees.iter().flat_map(|(ecosystem, tree)| releases(*ecosystem, tree)) {
                all.entry(release.name).or_default()[side].insert(release.version);
            }
        }
        let joined = |versions: BTreeSet<&str>| {
            versions.into_iter().map(String::from).reduce(|all, it| all + ", " + &it)
        };
        let changed = all.into_iter().filter(|(_, [before, after])| before != after);
        changed.map(|(name, sides)| (name.into(), sides.map(joined))).collect()
    }
}

impl Installer {
    /// Returns `None` for a toolkit that is up to date, or that comes neither from an index nor from
    /// git.
    pub async fn newer_release(&self, spec: &Arc<Spec>) -> Result<Option<Newer>, Diagnostic> {
        if let Some(source) = &spec.source {
            let next = SourceFetcher::of(spec, &self.dirs).await?.successor().await?;
            let Some(next) = next else { return Ok(None) };
            // A source that has never been fetched will get what its revision stands for then.
            let unfetched = GitPin { revision: source.written.revision.clone(), ..next.clone() };
            let (current, latest) = source.pin().unwrap_or(unfetched).names_beside(&next);
            return Ok((current != latest).then_some(Newer { current, latest, released: None }));
        }
        let main = |it: Box<dyn Lockable>| Some((it.main_package()?, it));
        let Some((main, lockable)) = lockables(spec)?.into_iter().find_map(main) else {
            return Ok(None);
        };
        let ecosystem = lockable.ecosystem();
        let job = self.resolving_job(spec).await?;
        let current = match &main.pin {
            Some(pin) => Some(pin.clone()),
            None => {
                let tree = current_tree(&job, &*lockable).await;
                tree.and_then(|tree| main_version(ecosystem, &main, &tree))
            }
        };
        let Some(current) = current else { return Ok(None) };
        let scratch = lockable.scratch(&job).await?;
        let found = lockable.release(&scratch.job, &main.name).await;
        scratch.remove().await;
        let (latest, released) = found.map_err(|why| masked(spec, why))?;
        Ok(is_newer(ecosystem, &latest, &current).then_some(Newer { current, latest, released }))
    }

    /// Resolves the newest trees that are old enough, or those of the named `version`, and returns
    /// them with notes for the user. An exact pin moves with them; a range stays, and limits them.
    pub async fn update(
        &self,
        spec: &Arc<Spec>,
        version: Option<&str>,
    ) -> Result<(Update, Vec<String>), Diagnostic> {
        let mut update = Update::default();
        let mut notes = Vec::new();
        for lockable in lockables(spec)? {
            let moved = self.update_in_scratch(spec, &*lockable, version, &mut update).await;
            notes.extend(moved.map_err(|why| masked(spec, why))?);
        }
        Ok((update, notes))
    }

    async fn update_in_scratch(
        &self,
        spec: &Spec,
        lockable: &dyn Lockable,
        version: Option<&str>,
        update: &mut Update,
    ) -> Result<Vec<String>, Diagnostic> {
        let job = self.resolving_job(spec).await?;
        let scratch = lockable.scratch(&job).await?;
        let notes = update_tree(&scratch.job, lockable, version, update).await;
        scratch.remove().await;
        notes
    }
}

/// Adds one ecosystem's trees to `update`, and returns the notes for the user.
async fn update_tree(
    job: &Job<'_>,
    lockable: &dyn Lockable,
    version: Option<&str>,
    update: &mut Update,
) -> Result<Vec<String>, Diagnostic> {
    let ecosystem = lockable.ecosystem();
    let main = lockable.main_package();
    let mut current = current_tree(job, lockable).await;
    // A tree that is merely installed has no hashes, so it is resolved for `rollback`'s sake.
    if let Some(installed) = &current
        && !job.launch.locked.contains_key(&ecosystem)
        && installed.as_of.is_none()
    {
        let rules = ResolveRules { preferred: Some(installed), ..ResolveRules::default() };
        current = resolve(lockable, job, rules).await.ok().map(|(tree, _)| tree);
    }
    update.before.extend(current.clone().map(|tree| (ecosystem, tree)));

    let minimum_age = job.minimum_age;
    let rules = ResolveRules {
        current: current.as_ref(),
        minimum_age,
        refresh: true,
        ..ResolveRules::default()
    };
    let with_package = |word: String| {
        let repin = Repin { from: main.as_ref()?.written.clone(), to: word };
        Some((lockables(&*repin.apply_to(job.spec)?).ok()?.pop()?, repin))
    };
    let wanted = main.as_ref().and_then(|main| match (version, &main.pin, ecosystem) {
        (Some(version), ..) => Some(format!("{}@{version}", main.head)),
        (None, Some(pin), Ecosystem::Npm) => Some(format!("{}@>={pin}", main.head)),
        (None, Some(pin), Ecosystem::Python) => Some(format!("{}>={pin}", main.head)),
        (None, None, _) | (None, _, Ecosystem::Git) => None,
    });
    let wanted = wanted.and_then(with_package).map(|(wanted, _)| wanted);
    if version.is_some() && wanted.is_none() {
        return Err(Diagnostic::new(
            "it is not a package from an index, so it has no versions to name",
        )
        .hint("leave the version out, to update its dependencies"));
    }
    let (mut tree, notes) = resolve(wanted.as_deref().unwrap_or(lockable), job, rules).await?;

    if let Some(main) = &main {
        update.from = main.pin.clone().or_else(|| main_version(ecosystem, main, current.as_ref()?));
        update.to = main_version(ecosystem, main, &tree);
        let word = update.to.as_ref().map(|to| format!("{}{}{to}", main.head, main.separator));
        if wanted.is_some()
            && let Some((pinned, repin)) = word.and_then(with_package)
        {
            // For older Pythons the tree may hold an older release, which the pin rules out.
            if releases(ecosystem, &tree).iter().filter(|it| it.name == main.name).count() > 1 {
                let rules = ResolveRules { preferred: Some(&tree), refresh: false, ..rules };
                tree = resolve(&*pinned, job, rules).await?.0;
            }
            tree.requested = pinned.requested();
            update.repin = Some(repin).filter(|repin| repin.from != repin.to);
        }
    }
    tree.as_of = current.filter(|it| it.digest() == tree.digest()).and_then(|it| it.as_of);
    update.after.insert(ecosystem, tree);
    Ok(notes)
}

/// Returns the tree that the toolkit runs with now, if that is known.
async fn current_tree(job: &Job<'_>, lockable: &dyn Lockable) -> Option<Tree> {
    let healed = || healed_trees(job.dirs, job.spec)?.remove(&lockable.ecosystem());
    match lockable::locked(lockable, job).cloned().or_else(healed) {
        Some(tree) => Some(tree),
        None => lockable.installed(job.last_install().await).await,
    }
}
