//! Installs and builds a Node folder in a hidden copy, whose results move in only on success.
//!
//! Start at [`install`] below. `stage.rs` makes the copy, `manager.rs` and `scripts.rs` install and
//! build in it through `npm.rs`, and `swap.rs` moves the results in. `tree.rs` resolves and installs
//! exact versions, for `npx` entries too. `approvals.rs` reads which install scripts may run, and
//! `conditions.rs` tells when those have to run again.

mod approvals;
mod conditions;
mod failure;
mod installed;
mod manager;
mod members;
mod npm;
pub mod npmrc;
mod package;
mod scripts;
mod server_files;
mod settings;
mod shrinkwrap;
mod stage;
mod stamp;
mod swap;
mod trade;
mod tree;
mod typescript;
mod waiting_period;
mod workspace;

use std::io;
use std::path::Path;

use serde_json::json;

use approvals::Approvals;
use conditions::ScriptRecord;
pub(super) use failure::NodeInstall;
pub(super) use npm::install_given;
pub(super) use package::Package;
pub use package::name_in;
use server_files::Aside;
pub(super) use settings::ProjectSettings;
use stage::Stage;
use stamp::Stamp;
pub(super) use swap::{Rebuilt, Swap};
use trade::FileInUse;
pub(super) use tree::NpmPackages;

use super::copy::{MODULES, files};
use super::data::inventory::{Inventory, is_folder};
use super::job::{InstallHost, Job};
use super::kind::Kind;
use super::packages::lockable::{fingerprint_with, install_tree, locked};
use super::paths::{cannot, is_read_only, text};
use super::{Prepared, build};
use crate::Diagnostic;
use crate::harness::{Launch, read_json};
use crate::platform::path_syntax::canonical;
use crate::platform::programs::interpreter_of;
use crate::util::blocking::unblock;
use crate::util::files::digest;
use crate::util::temporary;

/// Installs and builds the folder, unless its stamp says that it is up to date.
pub(super) async fn install(job: &Job<'_>, prepared: &mut Prepared) -> Result<Package, Diagnostic> {
    let folder = job.folder()?;
    let mut package = Package::read(&folder)?;
    if finds_entry(job.launch)
        && package.script("build").is_none()
        && workspace::server_member(&package)?.is_some()
        && let Some(script) = workspace::build_script(&package)
    {
        let mut scripts = package.json["scripts"].as_object().cloned().unwrap_or_default();
        scripts.insert("build".into(), script.into());
        package.json["scripts"] = scripts.into();
    }
    // kitbag runs the package's own install hooks in npm's place, so it obeys the same setting.
    if Approvals::read(job, &package).ignores_all {
        package.json = package.without_hooks();
    }
    let own_build = build::words(job.launch);
    let builds = own_build.is_some() || scripts::builds(&package);
    if !builds && !package.has_dependencies() && scripts::to_run(&package, true).is_empty() {
        return Ok(package);
    }
    prepared.put_on_path(&folder.join("node_modules/.bin"));

    if runs_as_bundled(job.launch, &folder) {
        return Ok(package);
    }

    let lock = job.lock(&folder).await?;
    let copy = package.clone();
    let tree = NpmPackages::of_folder(&package).and_then(|packages| locked(&packages, job));
    let dependencies = fingerprint_with(unblock(move || copy.dependency_digest()).await, tree);
    let build = digest(own_build.unwrap_or_default());
    let wanted = Stamp::new(job.fingerprint(dependencies), build, builds.then_some(job.source));
    let original = folder.clone();
    let stamp = wanted.clone();
    let is_confined = job.sandbox.is_some();
    let is_outdated = conditions::have_changed(job, &package, &folder).await;
    let (installed, is_built, mut ready) = unblock(move || {
        let installed = Stamp::read(&original);
        let is_built = installed.as_ref().is_some_and(|it| it.satisfies(&stamp, &original));
        // An update that was built but did not start need not be built again, unless a confined
        // script could have forged its stamp.
        let is_ready = |stage: &Path| {
            (is_outdated || !is_built)
                && !is_confined
                && Stamp::read(stage).is_some_and(|built| built.satisfies(&stamp, stage))
        };
        (installed, is_built, Stage::sweep(&original, is_ready))
    })
    .await;
    if is_built && !is_outdated {
        return Ok(package);
    }
    if let Some(stage) = &ready
        && conditions::have_changed(job, &package, &stage.path).await
    {
        ready = None;
    }

    let stage = match ready {
        Some(stage) => stage,
        None if runs_as_it_is(&folder, installed.is_some()) => {
            job.note("its folder is read-only; running it as it is");
            return Ok(package);
        }
        None => {
            let has_dependencies = |it: &Stamp| it.dependencies == wanted.dependencies;
            let reuse = !is_outdated && installed.as_ref().is_some_and(has_dependencies);
            match build_in_stage(job, prepared, &package, wanted, installed, reuse).await {
                // Most native modules work with any Node, so the install may still serve.
                Err(_) if is_built => {
                    job.note("could not install it again; trying it as it is");
                    return Ok(package);
                }
                stage => stage?,
            }
        }
    };
    let rebuilt = Rebuilt { stage, folder, source: job.source.into(), aside: Aside::of(job), lock };
    match job.host {
        Some(host) => prepared.swap = move_in(rebuilt, host).await?,
        None => prepared.rebuilt = Some(rebuilt),
    }
    Ok(package)
}

/// Installs and builds a fresh copy of a folder, from which no server runs yet.
pub(super) async fn install_in_place(job: &Job<'_>) -> Result<(), Diagnostic> {
    let mut prepared = Prepared::default();
    install(&Job { host: None, ..job.clone() }, &mut prepared).await?;
    let Some(rebuilt) = prepared.rebuilt else { return Ok(()) };
    let failure = cannot("move the install into", &rebuilt.folder);
    unblock(move || rebuilt.move_in().map(|swap| swap.into_iter().for_each(Swap::confirm)))
        .await
        .map_err(failure)
}

/// Tells whether the scripts that [`install_in_place`] has run in the job's folder have to run again.
pub(super) async fn are_scripts_outdated(job: &Job<'_>) -> bool {
    let Ok(package) = job.folder().and_then(|folder| Package::read(&folder)) else { return false };
    conditions::have_changed(job, &package, &package.folder).await
}

/// Has the command use what [`install_in_place`] has made in the job's folder.
pub(super) fn enter(job: &Job<'_>, prepared: &mut Prepared) -> Result<Package, Diagnostic> {
    let folder = job.folder()?;
    prepared.put_on_path(&folder.join("node_modules/.bin"));
    Package::read(&folder)
}

/// Moves a build into the folder. A server with data in the old `node_modules` is stopped first,
/// and so is one whose files the system will not move while it runs.
async fn move_in(rebuilt: Rebuilt, host: &dyn InstallHost) -> Result<Option<Swap>, Diagnostic> {
    let (replaces_data, rebuilt) = unblock(move || (rebuilt.replaces_data(), rebuilt)).await;
    if replaces_data {
        host.stop_old_processes().await;
    }
    let failure = cannot("move the install into", &rebuilt.folder);
    match unblock(move || rebuilt.try_move_in()).await {
        Err((rebuilt, error)) if FileInUse::is_cause_of(&error) => {
            host.stop_old_processes().await;
            unblock(move || rebuilt.move_in()).await.map_err(failure)
        }
        moved => moved.map_err(|(_, error)| failure(error)),
    }
}

/// Records what the scripts of an `npx` entry's install, in the job's `workdir`, depended on.
pub(super) async fn record_npx_scripts(job: &Job<'_>) -> Result<(), Diagnostic> {
    ScriptRecord::of_install(job, &Package::of_npx(json!({}))).await?.write(&job.workdir).await
}

/// Tells whether the scripts of an `npx` entry's install at `root` have to run again.
pub(super) async fn are_npx_scripts_outdated(job: &Job<'_>, root: &Path) -> bool {
    conditions::have_changed(job, &Package::of_npx(json!({})), root).await
}

/// Returns the folder's packages to lock, or `None` if it has a lock of its own or nothing to install.
pub(super) fn lockable(launch: &Launch, folder: &Path) -> Result<Option<NpmPackages>, Diagnostic> {
    let package = Package::read(folder)?;
    Ok(if runs_as_bundled(launch, folder) { None } else { NpmPackages::of_folder(&package) })
}

/// Tells whether kitbag has to find the file to run, because the toolkit names no command.
fn finds_entry(launch: &Launch) -> bool {
    Kind::of(launch).program().is_none()
}

/// Tells whether the folder runs on the `node_modules` that it came with, and so is neither
/// installed nor locked.
fn runs_as_bundled(launch: &Launch, folder: &Path) -> bool {
    !finds_entry(launch) && build::words(launch).is_none() && is_unpacked_bundle(folder)
}

/// Removes the copies that toolkits which are gone, and trials which were killed, have left beside
/// this one.
pub(super) async fn sweep_beside(job: &Job<'_>) {
    if let Some(folder) = job.spec.folder.clone() {
        let sweep = move || {
            if let Ok(folder) = canonical(folder) {
                Stage::sweep_orphans(&folder);
                temporary::sweep(&folder.with_file_name(""));
            }
        };
        unblock(sweep).await;
    }
}

/// Tells whether a folder is an MCP Bundle, which comes installed and built, and without the files
/// that a checkout would have.
fn is_unpacked_bundle(folder: &Path) -> bool {
    folder.join(MODULES).is_dir()
        && !read_json(&folder.join("manifest.json"))["server"]["entry_point"].is_null()
        && ![".git", "tsconfig.json"].iter().any(|name| folder.join(name).exists())
        && Stamp::read(folder).is_none()
}

/// Tells whether someone else keeps the folder installed, as in an image or a system package.
fn runs_as_it_is(folder: &Path, has_stamp: bool) -> bool {
    folder.join(MODULES).is_dir()
        && (is_read_only(folder) || !has_stamp && is_read_only(&folder.with_file_name("")))
}

async fn build_in_stage(
    job: &Job<'_>,
    prepared: &Prepared,
    package: &Package,
    wanted: Stamp,
    installed: Option<Stamp>,
    reuse: bool,
) -> Result<Stage, Diagnostic> {
    let stage = Stage::beside(job, package, reuse).await;
    let folder = package.folder.clone();
    let stage = stage.map_err(cannot("make a copy to install in beside", &folder))?;
    install_and_build(&job.working_in(&stage.path), prepared, package, !reuse).await?;
    unblock(move || {
        if !reuse {
            record_inventories(&stage.path)?;
        }
        stage.finish(&folder, wanted, installed)
    })
    .await
    .map_err(cannot("finish the install of", &package.folder))
}

/// Records what a fresh install has put in each `node_modules`, since the members of a workspace
/// may have their own. Whatever appears there later is a server's data.
fn record_inventories(stage: &Path) -> io::Result<()> {
    std::fs::create_dir_all(stage.join(MODULES))?;
    for path in files(stage).into_keys().map(|path| stage.join(path)) {
        if path.ends_with(MODULES) && is_folder(&path) {
            // The project may have no rule for `node_modules`, which is not to be committed.
            let rules = std::fs::File::create_new(path.join(".gitignore"));
            let _ = rules.and_then(|mut file| io::Write::write_all(&mut file, b"*\n"));
            Inventory::record(&path)?;
        }
    }
    Ok(())
}

async fn install_and_build(
    job: &Job<'_>,
    prepared: &Prepared,
    package: &Package,
    fresh: bool,
) -> Result<(), Diagnostic> {
    if fresh && package.has_dependencies() {
        match NpmPackages::of_folder(package) {
            Some(packages) if install_tree(&packages, job).await? => {}
            _ => manager::install(job, package).await?,
        }
    }
    let kept = if fresh { None } else { ScriptRecord::read(&job.workdir).await };
    let record = match kept {
        Some(record) => record,
        None => ScriptRecord::of_install(job, package).await?,
    };
    run_scripts(job, prepared, package, fresh).await.map_err(|failure| match &record.skipped {
        Some(hint) => failure.also_hint(hint),
        None => failure,
    })?;
    // The record is written last, since a build that runs `npm ci` empties `node_modules`.
    record.write(&job.workdir).await
}

/// Runs the package's own hooks and its build.
async fn run_scripts(
    job: &Job<'_>,
    prepared: &Prepared,
    package: &Package,
    fresh: bool,
) -> Result<(), Diagnostic> {
    let own_build = build::words(job.launch);
    let mut names = scripts::to_run(package, fresh);
    names.retain(|name| own_build.is_none() || (fresh && name.ends_with("install")));
    if own_build.is_some() || !names.is_empty() {
        job.report_step("building");
        typescript::replace_missing_base(job);
    }
    scripts::run(job, package, &names).await?;
    if let Some(words) = own_build {
        let command = build::command(job, prepared, words, &job.workdir)?;
        job.run(&shell_words::join(words), &command).await?;
    }
    Ok(())
}

pub(super) fn launch(
    job: &Job<'_>,
    package: &Package,
    prepared: &mut Prepared,
) -> Result<(), Diagnostic> {
    let entry = workspace::server_member(package)?.as_ref().unwrap_or(package).entry()?;
    // The entry's `#!` line may name another runner than Node, and TypeScript needs one.
    let runner = match interpreter_of(&entry) {
        Some(name) if !name.ends_with("node") && name != "npx" => Some(name),
        _ if entry.extension().is_some_and(|extension| extension == "ts") => Some("tsx".into()),
        _ => None,
    };
    let runner = runner.filter(|runner| prepared.find(job, runner).is_ok());
    prepared.run_program(job, runner.as_deref().unwrap_or("node"))?;
    prepared.cache_compiled_code(job, &package.folder.join(MODULES));
    prepared.label = text(entry.strip_prefix(&package.folder).unwrap_or(&entry));
    prepared.command.args.push(text(&entry));
    Ok(())
}
