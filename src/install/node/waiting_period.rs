//! The waiting period for npm's packages.
//!
//! npm's `--before` allows no exceptions, but it leaves alone the packages that its lock has. So
//! each package that is exempt is put into the lock that npm starts from.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use async_trait::async_trait;
use serde_json::Value;

use super::package::name_in;
use crate::Diagnostic;
use crate::harness::{Ecosystem, Tree};
use crate::install::copy::MODULES;
use crate::install::job::Job;
use crate::install::packages::known_releases::KnownReleases;
use crate::install::packages::lockable::{Lockable, Release, ResolveRules, is_newer, releases};

const NPM: Ecosystem = Ecosystem::Npm;

/// Entries of a lock, by their path.
type Entries = BTreeMap<String, Value>;

/// The runs of npm that the waiting period needs.
#[async_trait]
pub(super) trait Resolver: Lockable {
    /// Has npm complete `start` with no release after `cutoff`, and without installing anything.
    async fn complete_before(
        &self,
        job: &Job<'_>,
        start: &Tree,
        cutoff: SystemTime,
    ) -> Result<Tree, Diagnostic>;
    /// Resolves the tree of one release by itself. Returns `None` if the registry does not give
    /// that release.
    async fn tree_of_release(&self, job: &Job<'_>, name: &str, version: &str) -> Option<Tree>;
}

/// Resolves with no release after `cutoff`, but for those that are exempt. `newest` is the tree
/// with no such limit.
pub(super) async fn without_young(
    packages: &dyn Resolver,
    job: &Job<'_>,
    rules: ResolveRules<'_>,
    cutoff: SystemTime,
    newest: &Tree,
) -> Result<Tree, Diagnostic> {
    let known = KnownReleases::with(job.dirs, NPM, rules.current).await;
    let empty = || Tree { requested: packages.requested(), ..Tree::default() };
    let mut start = rules.preferred.cloned().unwrap_or_else(empty);
    // Each remedy is tried once, so that the loop ends.
    let mut raised = HashSet::new();
    let mut placed_at_top = HashSet::new();
    let mut placed_everywhere = HashSet::new();
    loop {
        match packages.complete_before(job, &start, cutoff).await {
            Ok(tree) => {
                let mut replacements = Entries::new();
                for chosen in releases(NPM, &tree).iter().filter(|it| !raised.contains(it.key)) {
                    let found =
                        replacement(packages, job, chosen, &tree, newest, rules.current, &known);
                    replacements.extend(found.await);
                }
                // npm finds the dependencies of a replacement only in a further run, so the loop
                // ends once nothing new is replaced.
                if replacements.keys().all(|key| raised.contains(key)) {
                    return Ok(tree);
                }
                raised.extend(replacements.keys().cloned());
                start = tree;
                start.packages.extend(replacements);
            }
            Err(failure) => {
                let Some(name) = lacking_package(&failure.to_string()).map(String::from) else {
                    return Err(failure);
                };
                if placed_at_top.insert(name.clone()) {
                    start.packages.extend(at_the_top(newest, &name));
                } else if placed_everywhere.insert(name.clone()) {
                    start.packages.extend(in_every_place(newest, &name));
                } else {
                    return Err(failure);
                }
            }
        }
    }
}

pub(super) fn before(time: SystemTime) -> String {
    format!("--before={}", humantime::format_rfc3339_seconds(time))
}

/// Returns the entries that must replace a `chosen` release which is deprecated, or is older than
/// one that the user has run. There are none if the release can stay.
async fn replacement(
    packages: &dyn Resolver,
    job: &Job<'_>,
    chosen: &Release<'_>,
    tree: &Tree,
    newest: &Tree,
    current: Option<&Tree>,
    known: &KnownReleases,
) -> Entries {
    let Some(latest) = counterpart(newest, chosen) else { return Entries::new() };
    if !is_newer(NPM, latest.version, chosen.version) {
        return Entries::new();
    }
    let take_latest = || with_optional_dependencies(newest, &latest, chosen.key);
    let floor = known.newest_up_to(NPM, chosen.name, latest.version);
    let Some(floor) = floor.filter(|floor| is_newer(NPM, floor, chosen.version)) else {
        let is_mended = is_deprecated(tree, chosen) && !is_deprecated(newest, &latest);
        return if is_mended { take_latest() } else { Entries::new() };
    };
    if floor == latest.version {
        return take_latest();
    }
    let looked_up = packages.tree_of_release(job, chosen.name, floor).await;
    // If the registry cannot be asked, the release is taken from the tree that runs now.
    let source = looked_up.as_ref().or(current);
    let found = source.and_then(|source| Some((source, counterpart(source, chosen)?)));
    match found {
        Some((source, release)) if release.version == floor && !is_deprecated(source, &release) => {
            with_optional_dependencies(source, &release, chosen.key)
        }
        _ => take_latest(),
    }
}

fn is_deprecated(tree: &Tree, release: &Release<'_>) -> bool {
    !tree.packages[release.key]["deprecated"].is_null()
}

/// Returns the release of the same package in another `tree`: the one at the same place, or else
/// the newest.
fn counterpart<'a>(tree: &'a Tree, release: &Release<'_>) -> Option<Release<'a>> {
    let namesakes = namesakes(tree, release.name);
    namesakes.iter().find(|it| it.key == release.key).or(namesakes.last()).copied()
}

/// Returns the releases of a package, by its own name or by an alias, oldest first.
fn namesakes<'a>(tree: &'a Tree, name: &str) -> Vec<Release<'a>> {
    let mut all = releases(NPM, tree);
    all.retain(|release| release.name == name || folder_of(release) == name);
    all.sort_by_key(|release| semver::Version::parse(release.version).ok());
    all
}

/// Returns the name under which a release is installed, which for an alias is not its own.
fn folder_of<'a>(release: &Release<'a>) -> &'a str {
    release.key.rsplit("node_modules/").next().unwrap_or(release.key)
}

/// Returns the package of which npm says that it found no release before the date.
fn lacking_package(message: &str) -> Option<&str> {
    let phrases = ["No matching version found for ", "No versions available for "];
    let (_, rest) = phrases.iter().find_map(|phrase| message.split_once(phrase))?;
    rest.split_whitespace().next().map(name_in)
}

/// Returns entries that put the newest release of a package at the top of the tree, under each name
/// that it is asked for by.
fn at_the_top(tree: &Tree, name: &str) -> Entries {
    let mut entries = Entries::new();
    for release in namesakes(tree, name) {
        let key = format!("{MODULES}/{}", folder_of(&release));
        entries.extend(with_optional_dependencies(tree, &release, &key));
    }
    entries
}

/// Returns the entries of every release of a package where it stands, for a package that is needed
/// in several young versions. npm drops an entry that lacks the packages around it, so those come
/// along.
fn in_every_place(tree: &Tree, name: &str) -> Entries {
    let mut entries = Entries::new();
    for release in namesakes(tree, name) {
        let around = tree.packages.iter().filter(|(key, _)| {
            release.key.strip_prefix(*key).is_some_and(|rest| rest.starts_with("/node_modules/"))
        });
        entries.extend(around.map(|(key, entry)| (key.clone(), entry.clone())));
        entries.extend(with_optional_dependencies(tree, &release, release.key));
    }
    entries
}

/// Returns the entry of `release`, placed at `key`, with those of its optional dependencies. npm
/// would leave out one that is as young, such as the package's binary for this platform.
fn with_optional_dependencies(tree: &Tree, release: &Release<'_>, key: &str) -> Entries {
    let own = &tree.packages[release.key];
    let beside = key.rsplit_once("node_modules/").map_or("", |(above, _)| above);
    let mut entries = Entries::from([(key.to_owned(), own.clone())]);
    for (name, range) in own["optionalDependencies"].as_object().into_iter().flatten() {
        let all = namesakes(tree, name);
        let is_asked_for = |it: &&Release| range.as_str().is_some_and(|r| r.ends_with(it.version));
        if let Some(optional) = all.iter().find(is_asked_for).or(all.last()) {
            let entry = tree.packages[optional.key].clone();
            entries.insert(format!("{beside}{MODULES}/{name}"), entry);
        }
    }
    entries
}
