//! What a Node install can tell about a server that fails: a skipped install script, or a Node that
//! its `engines` rule out.

use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::{Version, VersionReq};

use super::conditions::ScriptRecord;
use super::installed::installed_dependencies;
use super::package::Package;
use crate::install::copy::MODULES;
use crate::install::job::Job;
use crate::install::programs::folders;
use crate::platform::path_syntax::with_slashes;
use crate::platform::programs::{find_in, name_of};
use crate::process::{self, Command, Log, Watchdog};
use crate::util::blocking::unblock;

/// The longest that Node may take to tell its version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

/// The folder or install that a Node server runs from.
pub(in crate::install) struct NodeInstall {
    root: PathBuf,
    record: ScriptRecord,
    watchdog: Watchdog,
}

impl NodeInstall {
    pub async fn at(job: &Job<'_>, root: &Path) -> Self {
        let record = ScriptRecord::read(root).await.unwrap_or_default();
        Self { root: root.into(), record, watchdog: job.watchdog.clone() }
    }

    /// Returns the hint about the install scripts that were skipped.
    pub fn skipped_scripts(&self) -> Option<&str> {
        self.record.skipped.as_deref()
    }

    /// Returns the same hint, if calls are likely to fail although the server starts.
    pub fn warning(&self) -> Option<&str> {
        self.skipped_scripts().filter(|_| self.record.lacks_native_module)
    }

    /// Returns a hint if the Node of `server` is not one that its packages ask for. Of the indirect
    /// dependencies, only those that the `failure` mentions count, since many only serve a build.
    pub async fn unmet_engine(&self, server: &Command, failure: String) -> Option<String> {
        let root = self.root.clone();
        let mut packages = unblock(move || suspects(&root, &with_slashes(failure))).await;
        packages.retain(|package| package.json["engines"]["node"].is_string());
        if packages.is_empty() {
            return None;
        }
        let (node, version) = self.node_of(server).await?;
        packages.iter().find_map(|package| {
            let range = package.json["engines"]["node"].as_str()?;
            if admits(range, &version)? {
                return None;
            }
            let name = Some(package.name()).filter(|name| !name.is_empty()).unwrap_or("it");
            let needs = format!("{name} needs Node {range}").replace(char::is_control, " ");
            Some(format!("{needs}, but {} is {version}: put such a Node on `PATH`", node.display()))
        })
    }

    /// Returns the Node that `server` runs, and its version. It is asked in the server's sandbox.
    async fn node_of(&self, server: &Command) -> Option<(PathBuf, Version)> {
        let node = if name_of(&server.program) == "node" {
            server.program.clone()
        } else {
            find_in("node", &folders(server.env.get("PATH").map(String::as_str)))?
        };
        let args = vec!["--version".into()];
        let command = Command { program: node.clone(), args, ..server.clone() };
        let log = Log::nowhere();
        let running = process::run(&command, &self.watchdog, &log);
        let exit = tokio::time::timeout(VERSION_TIMEOUT, running).await.ok()?.ok()?;
        let version = exit.stderr.lines().find_map(|it| Version::parse(it.strip_prefix('v')?).ok());
        Some((node, version?))
    }
}

/// Returns the packages that may have caused the `failure`, the server's own first.
fn suspects(root: &Path, failure: &str) -> Vec<Package> {
    let Ok(package) = Package::read(root) else { return Vec::new() };
    let mut own = package.members();
    let mut installed = installed_dependencies(root, &own);
    own.insert(0, package);
    let is_direct = |name: &str| own.iter().any(|it| !it.json["dependencies"][name].is_null());
    installed.retain(|it| {
        is_direct(it.name()) || failure.contains(&format!("{MODULES}/{}/", it.name()))
    });
    installed.sort_by_key(|it| !is_direct(it.name()));
    own.extend(installed);
    own
}

/// Tells whether a range of npm's admits `version`. Returns `None` if it cannot be read.
fn admits(range: &str, version: &Version) -> Option<bool> {
    let release = Version::new(version.major, version.minor, version.patch);
    for alternative in range.split("||") {
        let alternative = match alternative.split_once(" - ") {
            Some((lowest, highest)) => format!(">={lowest} <={highest}"),
            None => alternative.into(),
        };
        // The library reads Cargo's ranges, which have commas, and take a bare version for `^`.
        let mut comparators = Vec::new();
        let mut operator = "";
        for word in alternative.split([' ', ',']).filter(|word| !word.is_empty()) {
            let number = word.trim_start_matches(['<', '>', '=', '^', '~']);
            if number.len() < word.len() {
                operator = &word[..word.len() - number.len()];
            }
            if number.is_empty() {
                continue;
            }
            if !["*", "x", "X"].contains(&number) {
                let operator = if operator.is_empty() { "=" } else { operator };
                comparators.push(format!("{operator}{}", number.trim_start_matches('v')));
            }
            operator = "";
        }
        if comparators.is_empty()
            || VersionReq::parse(&comparators.join(",")).ok()?.matches(&release)
        {
            return Some(true);
        }
    }
    Some(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn npm_s_ranges_are_read() {
        let version = Version::new(20, 5, 1);
        for range in ["", "*", "20", "20.x", ">= 18", ">=v20.5.0 <21", "^18 || ^20.1", "18 - 20"] {
            assert_eq!(admits(range, &version), Some(true), "{range}");
        }
        for range in ["22", "20.1", ">= 22.x", ">20", "^20.19.0 || >=22.12.0", "21 - 24", "~20.4"] {
            assert_eq!(admits(range, &version), Some(false), "{range}");
        }
        assert_eq!(admits("lts", &version), None);
    }
}
