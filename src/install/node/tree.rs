//! Resolves and installs an exact tree with npm, through a `package-lock.json` that is made for the
//! run.

use std::collections::{BTreeMap, HashSet};
use std::env::consts::ARCH;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::npm;
use super::npmrc::Npmrc;
use super::package::{DEPENDENCIES, Package, dependencies, name_in};
use super::settings::{ProjectSettings, npmrc_of};
use super::stage::Stage;
use super::waiting_period::{Resolver, before, without_young};
use crate::Diagnostic;
use crate::harness::{Ecosystem, Tree};
use crate::install::copy::{INSTALLED_LOCK, MODULES, NPM_LOCKS, PACKAGE_LOCK};
use crate::install::job::Job;
use crate::install::packages::addresses::PrivateAddresses;
use crate::install::packages::lockable::{
    Dated, FROM_LOCK, Lockable, MainPackage, Release, ResolveRules, Resolved, ScratchJob, cutoff,
    releases, wrong_hash,
};
use crate::install::paths::cannot;
use crate::platform::System;
use crate::util::blocking::unblock;
use crate::util::files::digest;

const NPM: Ecosystem = Ecosystem::Npm;
/// The files of other managers. With one of these, a folder's own files decide its versions.
const OWN_LOCKS: [&str; 5] =
    ["pnpm-lock.yaml", "pnpm-workspace.yaml", "yarn.lock", "bun.lock", "bun.lockb"];
/// The keys of a lock entry that npm does not need for an install.
const UNRECORDED: [&str; 2] = ["license", "funding"];
const ONLINE: [&str; 2] = ["--prefer-offline=false", "--prefer-online"];

#[derive(Clone)]
pub(in crate::install) struct NpmPackages {
    /// A folder's manifest, or one that is made up for `npx`.
    package: Package,
    /// The packages that `npx` was given. The list is empty for a folder.
    given: Vec<String>,
}

impl NpmPackages {
    /// Returns `None` if the folder has a lock of its own, or nothing to lock.
    pub fn of_folder(package: &Package) -> Option<Self> {
        let has_lock = NPM_LOCKS.iter().chain(&OWN_LOCKS).any(|lock| package.has(lock));
        if has_lock || !package.has_dependencies() {
            return None;
        }
        Some(Self { package: package.clone(), given: Vec::new() })
    }

    pub fn of_npx(given: &[String]) -> Self {
        let named = given.iter().filter_map(|word| name_and_range(word));
        let named: Map<_, _> = named.map(|(name, range)| (name.into(), range.into())).collect();
        let package = Package::of_npx(json!({"dependencies": named}));
        Self { package, given: given.to_vec() }
    }

    fn is_folder(&self) -> bool {
        self.package.is_folder()
    }

    /// Returns the git addresses and the like, whose package's name only npm can find out.
    fn unnamed(&self) -> impl Iterator<Item = &String> {
        self.given.iter().filter(|word| name_and_range(word).is_none())
    }

    /// Returns each dependency as `NAME@RANGE`, including those of the workspace's members.
    fn lines(&self) -> Vec<String> {
        let members = self.package.members();
        let named = members.iter().chain([&self.package]).flat_map(|it| dependencies(&it.json));
        named
            .map(|(name, range)| format!("{name}@{range}"))
            .chain(self.unnamed().cloned())
            .collect()
    }

    fn addresses(&self) -> PrivateAddresses {
        PrivateAddresses::among(self.lines())
    }

    /// Links the project's `.npmrc` for an `npx` entry. A folder's copy has its own already.
    fn project_settings(&self, job: &Job<'_>) -> Option<ProjectSettings> {
        if self.is_folder() { None } else { Some(ProjectSettings::link(job)) }
    }

    /// Runs `npm install`, starting from the packages of `tree`.
    async fn run(&self, job: &Job<'_>, tree: &Tree, options: &[&str]) -> Result<(), Diagnostic> {
        let addresses = self.addresses();
        let is_unchanged = |line: &str| tree.requested.contains(&addresses.portable(line));
        let mut package = self.package.clone();
        let mut packages = tree.packages.clone();
        for entry in packages.values_mut() {
            map_addresses(entry, &|it| addresses.restore(it));
        }
        let found_names = packages.insert(String::new(), json!({})).unwrap_or_default();

        // Whatever the lock has, npm takes a tag for unmet and a git address for met. So a changed
        // one loses its entry here, and an unchanged tag becomes `*`, which keeps the locked
        // version.
        let is_judged_by_npm = |range: &str| is_range(range) || range.starts_with("npm:");
        for (name, range) in dependencies(&self.package.json).filter(|it| !is_judged_by_npm(it.1)) {
            let key = format!("{MODULES}/{name}");
            if !is_unchanged(&format!("{name}@{range}")) {
                packages.remove(&key);
            } else if is_tag(range) && packages.contains_key(&key) {
                let lists = package.json.as_object_mut().into_iter().flatten();
                let lists = lists.filter(|(kind, _)| DEPENDENCIES.contains(&kind.as_str()));
                for tag in lists.filter_map(|(_, list)| list.get_mut(name)) {
                    *tag = "*".into();
                }
            }
        }
        let mut args = vec!["--package-lock=true".to_owned()];
        if !self.is_folder() {
            args.push("--no-workspaces".into());
        }
        args.extend(options.iter().map(ToString::to_string));
        if !self.unnamed().all(|word| is_unchanged(word)) || found_names.is_null() {
            args.extend(self.unnamed().flat_map(|word| ["--save".into(), word.clone()]));
        } else if !self.is_folder() {
            for (name, range) in dependencies(&found_names) {
                package.json["dependencies"][name] = range.into();
            }
        }

        let file = job.workdir.join(PACKAGE_LOCK);
        let lock = json!({"lockfileVersion": 3, "packages": packages});
        fs::write(&file, job.hide(lock.to_string())).map_err(cannot("write", &file))?;
        let _settings = self.project_settings(job);
        npm::install(job, &package, &args).await
    }

    /// Has npm complete `start` without installing anything.
    async fn complete(
        &self,
        job: &Job<'_>,
        start: &Tree,
        options: &[&str],
    ) -> Result<Tree, Diagnostic> {
        let options =
            [&["--package-lock-only", "--ignore-scripts", "--lockfile-version=3"], options]
                .concat();
        self.run(job, start, &options).await?;
        let lock =
            job.reveal(fs::read_to_string(job.workdir.join(PACKAGE_LOCK)).unwrap_or_default());
        self.parse(&lock).ok_or_else(|| Diagnostic::new(format!("npm wrote no {PACKAGE_LOCK}")))
    }

    fn parse(&self, lock: &str) -> Option<Tree> {
        let mut lock: Value = serde_json::from_str(lock).ok()?;
        let mut packages: BTreeMap<String, Value> =
            serde_json::from_value(lock["packages"].take()).ok()?;
        let manifests = packages.values().chain([&self.package.json]);
        let ranges: HashSet<_> =
            manifests.flat_map(dependencies).map(|(_, it)| it.to_owned()).collect();
        // The root's own entry is needed only for the names that npm found.
        let root = packages.remove("").unwrap_or_default();
        let found = dependencies(&root);
        let found = found.filter(|(name, _)| !self.package.depends_on(name));
        let found: Map<_, _> = found.map(|(name, range)| (name.into(), range.into())).collect();
        if self.unnamed().next().is_some() && !found.is_empty() {
            packages.insert(String::new(), json!({"dependencies": found}));
        }

        let addresses = self.addresses();
        for entry in packages.values_mut() {
            // A registry's address is not recorded, so that each machine's own settings decide it.
            let is_registry = |it: &str| it.starts_with("http") && !ranges.contains(it);
            entry.as_object_mut()?.retain(|key, value| match key.as_str() {
                "resolved" => !value.as_str().is_some_and(is_registry),
                key => !UNRECORDED.contains(&key),
            });
            map_addresses(entry, &|it| if is_tag(it) { "*".into() } else { addresses.hide(it) });
        }
        Some(Tree { requested: self.requested(), packages, ..Tree::default() })
    }
}

#[async_trait]
impl Resolver for NpmPackages {
    async fn complete_before(
        &self,
        job: &Job<'_>,
        start: &Tree,
        cutoff: SystemTime,
    ) -> Result<Tree, Diagnostic> {
        self.complete(job, start, &[&before(cutoff)]).await
    }

    async fn tree_of_release(&self, job: &Job<'_>, name: &str, version: &str) -> Option<Tree> {
        let packages = Self::of_npx(&[format!("{name}@{version}")]);
        let scratch = ScratchJob::temporary(job).ok()?;
        packages.complete_before(&scratch.job, &Tree::default(), SystemTime::now()).await.ok()
    }
}

#[async_trait]
impl Lockable for NpmPackages {
    fn ecosystem(&self) -> Ecosystem {
        NPM
    }

    fn requested(&self) -> Vec<String> {
        let addresses = self.addresses();
        let mut lines: Vec<_> = self.lines().iter().map(|line| addresses.portable(line)).collect();
        lines.sort();
        lines.dedup();
        for key in ["overrides", "workspaces", "packageExtensions"] {
            let setting = self.package.json.get(key).map(|it| digest([it.to_string()]));
            lines.extend(setting.map(|digest| format!("{key} {}", &digest[..12])));
        }
        lines
    }

    fn main_package(&self) -> Option<MainPackage> {
        let written = self.given.first()?;
        let (name, range) = name_and_range(written).filter(|(_, it)| is_range(it) || is_tag(it))?;
        let pin = semver::Version::parse(range).is_ok().then(|| range.into());
        Some(MainPackage {
            name: name.into(),
            written: written.clone(),
            head: name.into(),
            separator: "@",
            pin,
        })
    }

    fn dated_requests(&self) -> Vec<String> {
        if let Some(main) = self.main_package() {
            return vec![main.written];
        }
        let lowest = |(name, range): (&str, &str)| {
            Some(format!(
                "{name}@{}",
                semver::Version::parse(range.trim_start_matches(['^', '~'])).ok()?
            ))
        };
        dependencies(&self.package.json).filter_map(lowest).collect()
    }

    async fn installed(&self, environment: Option<PathBuf>) -> Option<Tree> {
        let root = if self.is_folder() { self.package.folder.clone() } else { environment? };
        let packages = self.clone();
        unblock(move || {
            let modules = root.join(MODULES);
            if root.join(FROM_LOCK).exists() || modules.join(FROM_LOCK).exists() {
                return None;
            }
            let lock = fs::read_to_string(root.join(INSTALLED_LOCK)).ok()?;
            packages.parse(&lock).map(without_deprecations)
        })
        .await
    }

    /// Makes a folder to resolve in. A Node folder is resolved in a copy beside it, where its
    /// `file:../…` dependencies are found.
    async fn scratch<'a>(&self, job: &Job<'a>) -> Result<ScratchJob<'a>, Diagnostic> {
        if !self.is_folder() {
            return ScratchJob::temporary(job);
        }
        let lock = job.lock(&self.package.folder).await?;
        let stage = Stage::beside(job, &self.package, false).await;
        let stage = stage.map_err(cannot("make a copy beside", &self.package.folder))?;
        Ok(ScratchJob::new(job, stage.path.clone(), (stage, lock)))
    }

    async fn release(&self, job: &Job<'_>, request: &str) -> Result<Dated, Diagnostic> {
        let _settings = self.project_settings(job);
        // The answer holds bare versions if there are no dates.
        let found = npm::view(job, request, &["version", "time"]).await?;
        let dated = found.iter().filter_map(|release| {
            let version = release["version"].as_str().or(release.as_str())?;
            let time = release["time"][version].as_str();
            let date = time.and_then(|time| humantime::parse_rfc3339(time).ok());
            Some((version.to_owned(), date))
        });
        let newest = dated.max_by_key(|(version, _)| semver::Version::parse(version).ok());
        newest.ok_or_else(|| Diagnostic::new(format!("the registry has no {request}")))
    }

    async fn resolve(
        &self,
        job: &Job<'_>,
        rules: ResolveRules<'_>,
    ) -> Result<Resolved, Diagnostic> {
        let start = rules.preferred.cloned().unwrap_or_default();
        let npmrc = npmrc_of(job, &self.package);
        let users_age = npmrc.minimum_age();
        // npm's `--before` replaces the user's own limits, so it has to be the earliest of them.
        let limit =
            [cutoff(rules.minimum_age.max(users_age)), npmrc.before()].into_iter().flatten().min();
        if let Some(date) = rules.as_of {
            let tree = self
                .complete(job, &start, &[&before(limit.map_or(date, |it| it.min(date)))])
                .await?;
            let tree = without_deprecations(tree);
            return Ok(Resolved { tree, newest: None, lacks_dates: false });
        }
        let mut options = if rules.refresh { ONLINE.to_vec() } else { Vec::new() };
        options.extend(without_users_wait(&npmrc));
        let newest = self.complete(job, &start, &options).await?;
        let all = releases(NPM, &newest);
        let sample = all.iter().find(|it| self.package.depends_on(it.name));
        let lacks_dates = match sample.map(|it| format!("{}@{}", it.name, it.version)) {
            Some(sample) => matches!(self.release(job, &sample).await, Ok((_, None))),
            None => false,
        };
        let Some(limit) = limit else {
            return Ok(Resolved { tree: without_deprecations(newest), newest: None, lacks_dates });
        };
        let tree = without_deprecations(without_young(self, job, rules, limit, &newest).await?);
        Ok(Resolved { tree, newest: Some(newest), lacks_dates })
    }

    fn users_minimum_age(&self, job: &Job<'_>) -> Option<Duration> {
        npmrc_of(job, &self.package).minimum_age()
    }

    async fn install(&self, job: &Job<'_>, tree: &Tree) -> Result<(), Diagnostic> {
        let what = if self.is_folder() { "with npm".into() } else { self.given.join(", ") };
        job.report_step(&format!("installing {what}"));
        // npm applies its waiting period even to a version that is chosen already, unless the lock
        // has its address. A stale tree still leaves npm something to choose.
        let is_chosen = tree.requested == self.requested();
        let options = without_users_wait(&npmrc_of(job, &self.package)).filter(|_| is_chosen);
        self.run(job, tree, options.as_slice()).await.map_err(|it| as_wrong_hash(job, tree, it))?;
        check_left_out(job, tree).await?;
        if self.is_folder() && job.launch.locked.contains_key(&NPM) {
            let _ = fs::write(job.workdir.join(MODULES).join(FROM_LOCK), "");
        }
        Ok(())
    }
}

/// Returns the option that lifts the user's `min-release-age`. There is none if they also have a
/// `before`, which it would lift too.
fn without_users_wait(npmrc: &Npmrc) -> Option<&'static str> {
    (npmrc.minimum_age().is_some() && npmrc.before().is_none()).then_some("--min-release-age=0")
}

/// Fetches the missing packages once more, as required ones, to check their hashes. npm silently
/// leaves out an optional package that fails in any way, a wrong hash included.
async fn check_left_out(job: &Job<'_>, tree: &Tree) -> Result<(), Diagnostic> {
    let mut wanted = Vec::new();
    let mut left_out = Tree::default();
    for Release { key, name, version } in releases(NPM, tree) {
        let entry = &tree.packages[key];
        let is_expected = entry["integrity"].is_string() && suits_this_machine(entry);
        if is_expected && !job.workdir.join(key).exists() {
            wanted.push(format!("{name}@{version}"));
            let entry = json!({"version": version, "integrity": entry["integrity"]});
            left_out.packages.insert(format!("{MODULES}/{name}"), entry);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    let packages = NpmPackages::of_npx(&wanted);
    let scratch = ScratchJob::temporary(job)?;
    let fetched = packages.run(&scratch.job, &left_out, &["--ignore-scripts", "--force"]).await;
    scratch.remove().await;
    match fetched {
        Err(failure) if is_wrong_hash(&failure) => Err(as_wrong_hash(job, &left_out, failure)),
        _ => Ok(()),
    }
}

/// Tells whether a lock entry's `os` and `cpu` let npm install it here.
fn suits_this_machine(entry: &Value) -> bool {
    let allows = |key: &str, ours: &str| {
        let names: Vec<_> =
            entry[key].as_array().into_iter().flatten().flat_map(Value::as_str).collect();
        names.contains(&ours)
            || names.iter().all(|it| it.strip_prefix('!').is_some_and(|it| it != ours))
    };
    let cpu = ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
    allows("os", System::CURRENT.node_name()) && allows("cpu", &cpu)
}

fn is_wrong_hash(failure: &Diagnostic) -> bool {
    failure.to_string().contains("EINTEGRITY")
}

/// Names the package if npm failed on a hash, and leaves any other failure as it is.
fn as_wrong_hash(job: &Job<'_>, tree: &Tree, failure: Diagnostic) -> Diagnostic {
    let message = failure.to_string();
    let is_named =
        |entry: &Value| entry["integrity"].as_str().is_some_and(|it| message.contains(it));
    match tree.packages.iter().find(|(_, entry)| is_named(entry)) {
        _ if !is_wrong_hash(&failure) => failure,
        Some((key, entry)) => {
            let name = key.rsplit("node_modules/").next().unwrap_or(key);
            let version = entry["version"].as_str().unwrap_or_default();
            wrong_hash(job, &format!("{name} {version}"), failure)
        }
        None => wrong_hash(job, "a package", failure),
    }
}

/// Splits `NAME@RANGE`. Returns `None` for an address that does not say which package it holds.
fn name_and_range(word: &str) -> Option<(&str, &str)> {
    let name = name_in(word);
    let is_name = !name.contains(':') && name.contains('/') == name.starts_with('@');
    let range = word[name.len()..].trim_start_matches('@');
    is_name.then_some((name, if matches!(range, "" | "latest") { "*" } else { range }))
}

fn is_range(wanted: &str) -> bool {
    let version = wanted.trim_start_matches(['^', '~', '<', '>', '=', 'v', ' ']);
    matches!(version, "" | "*" | "x")
        || version.starts_with(|c: char| c.is_ascii_digit()) && !version.contains('/')
}

fn is_tag(wanted: &str) -> bool {
    !is_range(wanted) && wanted.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// Changes each value of a lock's entry that may be an address.
fn map_addresses(entry: &mut Value, change: &dyn Fn(&str) -> String) {
    let apply = |value: &mut Value| {
        if let Value::String(text) = value {
            *text = change(text);
        }
    };
    let is_link = entry["link"] == true;
    for (key, value) in entry.as_object_mut().into_iter().flatten() {
        match value {
            Value::Object(list) if DEPENDENCIES.contains(&key.as_str()) => {
                for range in list.values_mut() {
                    apply(range);
                }
            }
            value if key == "resolved" && !is_link => apply(value),
            _ => {}
        }
    }
}

/// Drops the notices of deprecation, which matter only while versions are chosen.
fn without_deprecations(mut tree: Tree) -> Tree {
    for entry in tree.packages.values_mut().filter_map(Value::as_object_mut) {
        entry.shift_remove("deprecated");
    }
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ranges_tags_and_addresses_are_told_apart() {
        assert_eq!(name_and_range("@a/b@^1"), Some(("@a/b", "^1")));
        assert_eq!(name_and_range("b@latest"), Some(("b", "*")));
        for address in ["github:a/b", "a/b#v1", "git+ssh://git@host/b", "https://host/b.tgz"] {
            assert_eq!(name_and_range(address), None, "{address}");
            assert!(!is_range(address) && !is_tag(address), "{address}");
        }
        assert!(is_tag("next") && is_tag("vnext") && !is_tag("v1") && is_range(">= 1.2 < 2"));
    }
}
