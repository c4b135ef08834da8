//! The record of what an install's scripts depended on: the user's approvals, and the Node that
//! they built for. When either changes, the install is made again.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::approvals::Approvals;
use super::installed::installed_dependencies;
use super::manager::{other_manager, own_approvals};
use super::npm::is_strict;
use super::package::{Package, dependencies, is_git_address, name_in};
use crate::Diagnostic;
use crate::install::copy::{INSTALLED_LOCK, MODULES};
use crate::install::job::Job;
use crate::install::paths::cannot;
use crate::util::blocking::unblock;
use crate::util::files::{load, store};
use crate::util::text::cut;

const FILE: &str = "node_modules/.kitbag-scripts.json";
const FORMAT: u32 = 1;
/// A hint shows at most this much of a script.
const SHOWN_BYTES: usize = 80;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ScriptRecord {
    format: u32,
    /// This is `None` if no package has an install script.
    conditions: Option<ScriptConditions>,
    /// The hint that names the scripts which were skipped, and says how to allow them.
    pub skipped: Option<String>,
    /// True if one of those would have built a native module. A server may load that only at a call.
    pub lacks_native_module: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ScriptConditions {
    approvals: String,
    /// The version of Node's interface for native modules, which each major release changes.
    abi: Option<String>,
}

impl ScriptRecord {
    pub async fn read(root: &Path) -> Option<Self> {
        let file = root.join(FILE);
        unblock(move || load::<Self>(&file)).await.filter(|record| record.format == FORMAT)
    }

    /// Describes the install of `package` that has just been made in the job's `workdir`.
    pub async fn of_install(job: &Job<'_>, package: &Package) -> Result<Self, Diagnostic> {
        let root = job.workdir.clone();
        let original = package.clone();
        let (has_own_script, scripted) = unblock(move || find_scripts(&root, &original)).await;
        let mut record = Self { format: FORMAT, ..Self::default() };
        let approvals = Approvals::read(job, package);
        if has_own_script || !scripted.is_empty() {
            let abi = node_abi(job).await;
            record.conditions = Some(ScriptConditions { approvals: approvals.digest(), abi });
        }

        let mut skipped: Vec<_> = scripted.iter().collect();
        if !approvals.ignores_all {
            let own = own_approvals(package);
            skipped.retain(|it| !approvals.covers(&it.key, &it.version));
            skipped.retain(|it| own.iter().all(|name| name_in(name) != it.name));
            if !skipped.is_empty() && (approvals.allows_all || !is_strict(job).await?) {
                skipped.clear();
            }
        }
        if !skipped.is_empty() {
            let hint = describe(&skipped, &approvals);
            job.note(&hint);
            record.skipped = Some(job.spec.secrets.mask(&hint).into());
            record.lacks_native_module = skipped.iter().any(|it| it.builds_native_module);
        }
        Ok(record)
    }

    pub async fn write(self, root: &Path) -> Result<(), Diagnostic> {
        let file = root.join(FILE);
        unblock(move || store(&file, &self).map_err(cannot("write", &file))).await
    }
}

/// Tells whether the install of `package` at `root` should be made again, and logs why.
pub(super) async fn have_changed(job: &Job<'_>, package: &Package, root: &Path) -> bool {
    let why = match ScriptRecord::read(root).await {
        Some(ScriptRecord { conditions: None, .. }) => return false,
        Some(ScriptRecord { conditions: Some(then), .. }) => {
            if then.approvals != Approvals::read(job, package).digest() {
                "the install scripts that npm may run have changed"
            } else if node_abi(job).await.is_some_and(|abi| Some(abi) != then.abi) {
                "it was installed for another version of Node"
            } else {
                return false;
            }
        }
        None => {
            let file = root.join(INSTALLED_LOCK);
            let lock = unblock(move || fs::read_to_string(file)).await.unwrap_or_default();
            if !lock.contains(r#""hasInstallScript""#) {
                return false;
            }
            "there is no record of what its install scripts have built"
        }
    };
    job.note(why);
    true
}

/// Asks the Node that the server would run with. A version manager's shim chooses that by the
/// working directory.
async fn node_abi(job: &Job<'_>) -> Option<String> {
    const LABEL: &str = "Node's module version is ";
    let script = format!(r#""{LABEL}" + process.versions.modules"#);
    let command = job.command(&job.find("node").ok()?, &["-p", &script], &job.launch.cwd);
    let exit = job.try_run(&command).await.ok()?;
    exit.stderr.lines().find_map(|line| Some(line.strip_prefix(LABEL)?.to_owned()))
}

/// An installed package that has an install script.
struct Scripted {
    name: String,
    version: String,
    /// What an approval calls the package: its name, or its address if it is not from a registry.
    key: String,
    script: String,
    builds_native_module: bool,
}

/// Returns whether `package` or a member of it has an install script, and the dependencies in its
/// install at `root` that have one.
fn find_scripts(root: &Path, package: &Package) -> (bool, Vec<Scripted>) {
    let Ok(copy) = Package::read(root) else { return (false, Vec::new()) };
    let members = copy.members();
    let has_own = members.iter().chain([package]).any(|it| it.install_script().is_some());
    let installed = installed_dependencies(root, &members);

    // npm has found the names of an `npx` entry's addresses, so only the copy has those.
    let manifests = installed.iter().chain(&members).chain([&copy, package]);
    let mut addresses: BTreeMap<_, _> = manifests.flat_map(addresses_in).collect();
    // The other managers go by names alone.
    if other_manager(package).is_some() {
        addresses.clear();
    }
    let scripted = installed.iter().filter_map(|it| {
        let name = it.name();
        Some(Scripted {
            script: it.install_script()?,
            name: name.into(),
            version: it.json["version"].as_str().unwrap_or_default().into(),
            key: addresses.get(name).copied().unwrap_or(name).into(),
            builds_native_module: it.has("binding.gyp") && !it.folder.join("prebuilds").is_dir(),
        })
    });
    (has_own, scripted.collect())
}

/// Returns the dependencies that do not come from a registry, each with its address without any
/// branch.
fn addresses_in(package: &Package) -> Vec<(&str, &str)> {
    let is_dependency = package.folder.iter().any(|part| part == MODULES);
    let mut found = Vec::new();
    for (name, range) in dependencies(&package.json) {
        let is_unused = is_dependency && !package.json["devDependencies"][name].is_null();
        let is_address =
            is_git_address(range) || range.contains("://") || range.starts_with("file:");
        if is_address && !is_unused {
            found.push((name, range.split('#').next().unwrap_or(range)));
        }
    }
    found
}

fn describe(skipped: &[&Scripted], approvals: &Approvals) -> String {
    let shown = skipped.iter().map(|it| {
        let script = cut(&it.script, SHOWN_BYTES);
        format!("{}@{} ({script})", it.name, it.version).replace(char::is_control, " ")
    });
    let shown = shown.collect::<Vec<_>>().join(", ");
    let mut keys: Vec<_> = skipped.iter().map(|it| it.key.as_str()).collect();
    keys.retain(|key| !key.contains(|c: char| c.is_control() || c == ','));
    keys.sort();
    keys.dedup();
    format!(
        "npm's settings do not allow the install script of {shown}, so it has not run; if it is \
         needed and you trust it, {}, and run `kitbag sync`",
        approvals.how_to_allow(&keys)
    )
}
