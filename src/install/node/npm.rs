//! Runs npm: to install, to look a release up, and to fetch the programs that a package assumes.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::approvals::Approvals;
use super::package::{DEPENDENCIES, Package, name_in};
use super::settings::npmrc_of;
use super::shrinkwrap;
use super::waiting_period::before;
use crate::Diagnostic;
use crate::harness::read_json;
use crate::install::copy::{NPM_LOCKS, PACKAGE_LOCK};
use crate::install::job::Job;
use crate::install::packages::lockable::{ScratchJob, cutoff};
use crate::install::paths::cannot;
use crate::platform::path_syntax::canonical;
use crate::platform::programs::HAS_POSIX_TOOLS;
use crate::process::{Command, Exit};
use crate::util::blocking::unblock;
use crate::util::files::store;
use crate::util::json::list;

const QUIET: [(&str, &str); 7] = [
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_engine_strict", "false"),
    ("HUSKY", "0"),
    ("YARN_NODE_LINKER", "node-modules"),
    ("YARN_ENABLE_IMMUTABLE_INSTALLS", "false"),
];
/// The version of npm from which install scripts, git packages and addresses have to be allowed.
const FIRST_STRICT: u64 = 12;
/// How often a command is run while npm finds files missing from its cache.
const CACHE_ATTEMPTS: usize = 3;
/// A shell script that runs its arguments with a working `bun`. The install script of Bun's package
/// only moves the program out of this platform's package, so where npm has skipped that script, the
/// program is run from there.
const WITH_BUN: &str = r#"for bun in "$(command -v bun)" "${PATH%%:*}"/../@oven/*/bin/bun; do
  if version=$("$bun" --version 2>&1); then PATH=${bun%/*}:$PATH; break; fi
done
exec "$@""#;

pub(super) fn npm(job: &Job<'_>, args: &[&str]) -> Result<Command, Diagnostic> {
    let mut command = job.command(&job.find("npm")?, args, &job.workdir);
    command.env.extend(QUIET.map(|(name, value)| (name.into(), value.into())));
    Ok(command)
}

/// Runs a command that only fetches or installs, and so can be repeated.
///
/// An npm whose folder is deleted under it takes that for a damaged download, and deletes the file
/// from its cache but not the entry. The next npm to read such an entry deletes it and fails.
async fn fetch(job: &Job<'_>, command: &Command) -> Result<Exit, Diagnostic> {
    let mut exit = job.try_run(command).await?;
    for _ in 1..CACHE_ATTEMPTS {
        let misses_cached_file = exit.stderr.contains("ENOENT") && exit.stderr.contains("_cacache");
        if exit.status.success() || !misses_cached_file {
            break;
        }
        job.note("npm's cache has lost a file, so this is tried again");
        exit = job.try_run(command).await?;
    }
    Ok(exit)
}

/// Tells whether this npm skips the install scripts, and refuses the git packages, that the user
/// has not allowed.
pub(super) async fn is_strict(job: &Job<'_>) -> Result<bool, Diagnostic> {
    let exit = job.try_run(&npm(job, &["--version"])?).await?;
    job.succeeded("npm --version", &exit)?;
    let version = exit.stderr.lines().find_map(|line| semver::Version::parse(line.trim()).ok());
    Ok(version.is_none_or(|version| version.major >= FIRST_STRICT))
}

/// Returns the `fields` of each release that fits `request`. Where a release has only one of them,
/// npm gives that bare.
pub(super) async fn view(
    job: &Job<'_>,
    request: &str,
    fields: &[&str],
) -> Result<Vec<Value>, Diagnostic> {
    let answer = ScratchJob::temporary(job)?;
    let file = answer.job.workdir.join("view.json");
    let mut command =
        npm(job, &[&["view", "--json", "--no-workspaces", request], fields].concat())?;
    // The answer is sent to a file, since a job's output goes to the log and only its last lines
    // come back.
    command.output_file = Some(file.clone());
    // npm takes the nearest folder with a manifest for the project.
    if !job.workdir.join("package.json").exists() {
        write_manifest(job, &job.workdir, &json!({}))?;
    }
    job.succeeded("npm view", &fetch(&answer.job, &command).await?)?;
    // Before npm 12, a single release is not printed as a list.
    Ok(list(read_json(&file)))
}

/// Fetches `packages` into npm's own cache, and makes a command that runs `words` with their
/// programs at hand.
pub(super) async fn with_packages(
    job: &Job<'_>,
    package: &Package,
    packages: &[String],
    words: &[&str],
) -> Result<Command, Diagnostic> {
    let mut command = npm(job, &["exec", "--yes", "--prefer-offline"])?;
    let is_pinned = |package: &String| {
        package.rsplit_once('@').is_some_and(|(_, it)| semver::Version::parse(it).is_ok())
    };
    let npmrc = npmrc_of(job, package);
    // The waiting period needs no option if the user's own limit is the stricter.
    if let Some(cutoff) = cutoff(job.minimum_age)
        && npmrc.minimum_age() < job.minimum_age
        && npmrc.before().is_none()
        && !packages.iter().any(is_pinned)
    {
        command.args.push(before(cutoff));
    }
    command.args.extend(packages.iter().map(|package| format!("--package={package}")));
    command.args.push("--".into());

    // The fetch is a run of its own, which can be repeated, and which is not killed when it is
    // cancelled. npm would take half a package in its cache for a whole one.
    let mut only_fetch = Command { kill_on_drop: false, ..command.clone() };
    only_fetch.args.extend(["node", "--version"].map(String::from));
    let label = format!("npm exec {}", packages.join(" "));
    job.succeeded(&label, &fetch(job, &only_fetch).await?)?;

    if HAS_POSIX_TOOLS && packages.iter().any(|package| name_in(package) == "bun") {
        command.args.extend(["sh", "-c", WITH_BUN, "sh"].map(String::from));
    }
    command.args.extend(words.iter().map(ToString::to_string));
    Ok(command)
}

/// Installs the newest releases of what `npx` was given, in the job's `workdir`.
pub(in crate::install) async fn install_given(
    job: &Job<'_>,
    given: &[String],
) -> Result<(), Diagnostic> {
    // npm runs in the folder and is not given `--prefix`, which would also move its global settings
    // and their registries.
    let options = ["--save", "--no-workspaces"].map(String::from);
    install(job, &Package::of_npx(json!({})), &[&options[..], given].concat()).await
}

/// Runs `npm install ARGS` for `package` in the job's `workdir`.
pub(super) async fn install(
    job: &Job<'_>,
    package: &Package,
    args: &[String],
) -> Result<(), Diagnostic> {
    let stage = &job.workdir;
    let mut command = npm(job, &["install", "--include=dev"])?;
    command.args.extend_from_slice(args);
    let approvals = Approvals::read(job, package);
    let mut manifest = package.without_hooks();
    approvals.move_to_manifest(&mut command.env, &mut manifest);
    adapt_for_npm(&mut manifest);
    write_manifest(job, stage, &manifest)?;
    for mut member in Package::read(stage)?.members() {
        // A member that is reached through a link is the user's own and not a copy, so it is left
        // alone.
        let is_copy = canonical(&member.folder).is_ok_and(|real| real.starts_with(stage));
        if is_copy && adapt_for_npm(&mut member.json) {
            write_manifest(job, &member.folder, &member.json)?;
        }
    }
    shrinkwrap::copy_to_lock(stage).map_err(cannot("write in", stage))?;
    let is_to_be_run = args.iter().all(|arg| arg != "--ignore-scripts");
    if is_to_be_run {
        add_addresses(job, &approvals).await?;
    }

    // Unlike `npm ci`, `npm install` keeps a lock's pins without minding that the lock is stale.
    let mut exit = fetch(job, &command).await?;
    if !exit.status.success() && exit.stderr.contains("--legacy-peer-deps") {
        command.args.push("--legacy-peer-deps".into());
        exit = fetch(job, &command).await?;
    }
    job.succeeded("npm install", &exit)?;
    if is_to_be_run && !NPM_LOCKS.iter().any(|lock| package.has(lock)) {
        keep_published_pins(job, command, &approvals).await?;
    }
    Ok(())
}

/// Runs the `install` again if a package that it has brought pins its dependencies otherwise.
async fn keep_published_pins(
    job: &Job<'_>,
    mut install: Command,
    approvals: &Approvals,
) -> Result<(), Diagnostic> {
    let root = job.workdir.clone();
    let pinned = unblock(move || shrinkwrap::add_published_pins(&root)).await;
    let names = pinned.map_err(cannot("write in", &job.workdir))?;
    if names.is_empty() {
        return Ok(());
    }
    let names = names.join(", ");
    job.note(&format!("taking the versions in the npm-shrinkwrap.json of {names}"));
    add_addresses(job, approvals).await?;
    // The packages that were named are in the manifest by now.
    install.args.retain(|arg| arg == "install" || arg.starts_with("--"));
    install.args.push("--package-lock=true".into());
    job.succeeded("npm install", &fetch(job, &install).await?).map_err(|failure| {
        failure.within(format!("the npm-shrinkwrap.json of {names} cannot be followed"))
    })
}

/// Gives each release its address in the lock, if an approval names versions of its package. npm
/// believes no other source of a version, and kitbag's lock has no addresses.
async fn add_addresses(job: &Job<'_>, approvals: &Approvals) -> Result<(), Diagnostic> {
    let file = job.workdir.join(PACKAGE_LOCK);
    let original = file.clone();
    let mut lock = unblock(move || read_json(&original)).await;
    let mut is_changed = false;
    for (key, entry) in
        lock.get_mut("packages").and_then(Value::as_object_mut).into_iter().flatten()
    {
        let Some((_, folder)) = key.rsplit_once("node_modules/") else { continue };
        let Some(version) = entry["version"].as_str() else { continue };
        let name = entry["name"].as_str().unwrap_or(folder);
        if !entry["resolved"].is_null() || entry["inBundle"] == true {
            continue;
        }
        if !approvals.names_versions_of(name) {
            continue;
        }
        let found = view(job, &format!("{name}@{version}"), &["dist.tarball"]).await?;
        // npm reads a version only from an address of the usual form.
        let is_usual = |address: &Value| address.as_str().is_some_and(|it| it.contains("/-/"));
        if let Some(address) = found.into_iter().find(is_usual) {
            entry["resolved"] = address;
            is_changed = true;
        }
    }
    if is_changed { store(&file, &lock).map_err(cannot("write", &file)) } else { Ok(()) }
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
    let mut manifest = manifest.clone();
    // npm refuses to run at all in a package that asks its contributors to use another manager.
    if let Some(fields) = manifest.as_object_mut() {
        fields.shift_remove("devEngines");
    }
    let file = folder.join("package.json");
    let _ = fs::remove_file(&file);
    fs::write(&file, job.hide(format!("{manifest:#}\n"))).map_err(cannot("write", &file))
}
