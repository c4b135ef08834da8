//! Installs a package's dependencies with npm, or through npm with the manager whose lock it has.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::package::{DEPENDENCIES, Package};
use super::waiting_period::before;
use crate::Diagnostic;
use crate::harness::read_text_lossy;
use crate::install::copy::NPM_LOCKS;
use crate::install::job::Job;
use crate::install::node::npmrc::Npmrc;
use crate::install::packages::lockable::cutoff;
use crate::install::paths::cannot;
use crate::process::Command;
use crate::util::blocking::unblock;

const QUIET: [(&str, &str); 7] = [
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_engine_strict", "false"),
    ("HUSKY", "0"),
    ("YARN_NODE_LINKER", "node-modules"),
    ("YARN_ENABLE_IMMUTABLE_INSTALLS", "false"),
];

pub(in crate::install) fn npm(job: &Job<'_>, args: &[&str]) -> Result<Command, Diagnostic> {
    let mut command = job.command(&job.find("npm")?, args, &job.workdir);
    command.env.extend(QUIET.map(|(name, value)| (name.into(), value.into())));
    Ok(command)
}

/// Makes a command that runs `words` with the programs of `packages` at hand. npm keeps those in
/// its own cache.
pub(super) fn with_packages(
    job: &Job<'_>,
    packages: &[String],
    words: &[&str],
) -> Result<Command, Diagnostic> {
    let mut command = npm(job, &["exec", "--yes", "--prefer-offline"])?;
    let is_pinned = |package: &String| {
        package.rsplit_once('@').is_some_and(|(_, it)| semver::Version::parse(it).is_ok())
    };
    let project = job.workdir.join(".npmrc");
    let npmrc = Npmrc::read(&command.env, job.home(), Some(&project), &BTreeMap::new());
    // The waiting period needs no option if the user's own limit is the stricter.
    if let Some(cutoff) = cutoff(job.minimum_age)
        && npmrc.minimum_age() < job.minimum_age
        && npmrc.before().is_none()
        && !packages.iter().any(is_pinned)
    {
        command.args.push(before(cutoff));
    }
    command.args.extend(packages.iter().map(|package| format!("--package={package}")));
    command.args.extend(["--"].iter().chain(words).map(|word| word.to_string()));
    Ok(command)
}

/// Returns the npm package of pnpm, Yarn or Bun, in the version that this project was made with.
pub(super) fn provider(package: &Package, manager: &str) -> String {
    let named = package.json["packageManager"]
        .as_str()
        .and_then(|named| named.strip_prefix(manager)?.strip_prefix('@')?.split('+').next());
    let lock = |name| read_text_lossy(&package.folder.join(name)).unwrap_or_default();
    let version = named.unwrap_or_else(|| match manager {
        "pnpm" if lock("pnpm-lock.yaml").starts_with("lockfileVersion: 5") => "7",
        "pnpm" if lock("pnpm-lock.yaml").starts_with("lockfileVersion: '6") => "8",
        // pnpm 10 runs no dependency's build unless the project allows it, so only a project that
        // was made for that version gets it.
        "pnpm" if package.has("pnpm-workspace.yaml") => "10",
        "pnpm" => "9",
        "yarn" if lock("yarn.lock").contains("\n__metadata:") => "4",
        _ => "1",
    });
    let is_berry = manager == "yarn" && version.split('.').next() != Some("1");
    format!("{}@{version}", if is_berry { "@yarnpkg/cli-dist" } else { manager })
}

/// Installs into the job's `workdir`. If another manager fails, npm is tried.
pub(super) async fn install(job: &Job<'_>, package: &Package) -> Result<(), Diagnostic> {
    write_manifest(job, &job.workdir, &package.without_hooks())?;
    if let Some(words) = other_manager(package) {
        let command = with_packages(job, &[provider(package, words[0])], words)?;
        job.report_step(&format!("installing with {}", words[0]));
        if job.try_run(&command).await?.status.success() {
            return Ok(());
        }
        let modules = job.workdir.join("node_modules");
        let _ = unblock(move || fs::remove_dir_all(modules)).await;
    }

    job.report_step("installing with npm");
    install_with_npm(job, package, &[]).await
}

pub(super) async fn install_with_npm(
    job: &Job<'_>,
    package: &Package,
    options: &[String],
) -> Result<(), Diagnostic> {
    let stage = &job.workdir;
    let mut command = npm(job, &["install", "--include=dev"])?;
    command.args.extend_from_slice(options);
    let mut manifest = package.without_hooks();
    adapt_for_npm(&mut manifest);
    write_manifest(job, stage, &manifest)?;
    for mut member in Package::read(stage)?.members() {
        // A member that is reached through a link is the user's own and not a copy, so it is left
        // alone.
        let is_copy = member.folder.canonicalize().is_ok_and(|real| real.starts_with(stage));
        if is_copy && adapt_for_npm(&mut member.json) {
            write_manifest(job, &member.folder, &member.json)?;
        }
    }
    // Unlike `npm ci`, `npm install` keeps a lock's pins without minding that the lock is stale.
    let mut exit = job.try_run(&command).await?;
    if !exit.status.success() && exit.stderr.contains("--legacy-peer-deps") {
        command.args.push("--legacy-peer-deps".into());
        exit = job.try_run(&command).await?;
    }
    job.succeeded("npm install", &exit)
}

/// Returns the install command of the manager that the package needs. npm itself reads its own
/// locks and those of Yarn 1.
fn other_manager(package: &Package) -> Option<&'static [&'static str]> {
    const PNPM: [&str; 5] =
        ["pnpm", "install", "--no-frozen-lockfile", "--prod=false", "--ignore-workspace"];
    if NPM_LOCKS.iter().any(|lock| package.has(lock)) {
        None
    } else if package.has("pnpm-workspace.yaml") {
        Some(&PNPM[..4])
    } else if package.has("pnpm-lock.yaml") {
        // Without `--ignore-workspace`, pnpm would install the workspace that the harness is in.
        Some(&PNPM)
    } else if package.has("yarn.lock") && !provider(package, "yarn").starts_with("yarn@") {
        Some(&["yarn", "install"])
    } else if package.has("bun.lock") || package.has("bun.lockb") {
        Some(&["bun", "install"])
    } else {
        None
    }
}

/// Replaces each `workspace:` range by `*`, and returns whether there was any. npm refuses such a
/// range, but links a workspace's members by name in any case.
fn adapt_for_npm(manifest: &mut Value) -> bool {
    let mut adapted = false;
    for key in DEPENDENCIES {
        let ranges = manifest.get_mut(key).and_then(Value::as_object_mut).into_iter().flatten();
        for (_, range) in ranges {
            if range.as_str().is_some_and(|range| range.starts_with("workspace:")) {
                *range = "*".into();
                adapted = true;
            }
        }
    }
    adapted
}

/// Writes a `package.json`. The old file is removed first, since it may be a link to the user's
/// own.
pub(super) fn write_manifest(
    job: &Job<'_>,
    folder: &Path,
    manifest: &Value,
) -> Result<(), Diagnostic> {
    let file = folder.join("package.json");
    let _ = fs::remove_file(&file);
    fs::write(&file, job.hide(format!("{manifest:#}\n"))).map_err(cannot("write", &file))
}
