//! Runs a toolkit's own `build` command in its folder whenever its source has changed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::kind::Kind;
use super::paths::{cannot, text};
use super::{Prepared, programs};
use crate::Diagnostic;
use crate::harness::{Launch, SourceSnapshot};
use crate::platform::files_in_use::is_held;
use crate::platform::programs::runtimes::python_programs;
use crate::platform::programs::{find_at, find_in, is_path};
use crate::process::Command;
use crate::util::blocking::unblock;
use crate::util::files::{NameMark, digest, load, store};
use crate::util::temporary::sweep;

#[derive(Serialize, Deserialize)]
struct BuildRecord {
    format: u32,
    fingerprint: String,
    /// The files that the command line names, which a `clean` may have removed since.
    products: Vec<PathBuf>,
}

/// Returns the words of the toolkit's `build`, unless it has none or an empty one.
pub(super) fn words(launch: &Launch) -> Option<&[String]> {
    launch.build.as_deref().filter(|words| !words.is_empty())
}

/// Builds the folder, unless it has been built from this source. If the build has written a lock,
/// as Cargo does, this returns the digest of the source with that lock.
pub(super) async fn run(job: &Job<'_>, prepared: &Prepared) -> Result<Option<String>, Diagnostic> {
    let Some(words) = words(job.launch) else {
        return Ok(None);
    };
    let folder = job.folder()?;
    let _lock = job.lock(&folder).await?;
    let file = job.dirs.cache.join("builds").join(format!("{}.json", job.spec.key));
    let fingerprint_of = |source: &str| {
        // The environments' paths are among the inputs. A build may write into an environment, so
        // each new one needs it again.
        let places = prepared.environments.iter().map(|it| text(&it.root)).chain([text(&folder)]);
        job.fingerprint(digest(words.iter().cloned().chain([source.to_owned()]).chain(places)))
    };
    let is_current = |last: BuildRecord| {
        last.format == 1
            && last.fingerprint == fingerprint_of(job.source)
            && last.products.iter().all(|product| product.exists())
    };
    if load(&file).is_some_and(is_current) {
        return Ok(None);
    }

    let before = snapshot(&folder).await;
    build(job, prepared, words, &folder, &file).await?;
    let mut after = snapshot(&folder).await;
    if before.is_same_apart_from_locks(&after) && !before.has_locks_kept_in(&after) {
        // The build may have rewritten the lock, or the user may have updated it after the build
        // had read it. A second build is right in both cases.
        build(job, prepared, words, &folder, &file).await?;
        after = snapshot(&folder).await;
    }
    // Any other change must still look like an edit, since the build may have missed it.
    let is_unedited = before.digest == job.source && before.is_same_apart_from_locks(&after);
    let with_locks = Some(after.digest).filter(|digest| is_unedited && digest != job.source);

    // A trial's build is not recorded if it has an environment, since what it has written there is
    // deleted with the trial's data.
    if job.host.is_some() || prepared.environments.is_empty() {
        let fingerprint = fingerprint_of(with_locks.as_deref().unwrap_or(job.source));
        let record = BuildRecord { format: 1, fingerprint, products: products(job) };
        unblock(move || store(&file, &record).map_err(cannot("write", &file))).await?;
    }
    Ok(with_locks)
}

async fn snapshot(folder: &Path) -> SourceSnapshot {
    let folder = folder.to_owned();
    unblock(move || SourceSnapshot::of(&folder)).await
}

/// Runs the command once. It first removes the `record` of the last build, whose outputs it spoils.
async fn build(
    job: &Job<'_>,
    prepared: &Prepared,
    words: &[String],
    folder: &Path,
    record: &Path,
) -> Result<(), Diagnostic> {
    let (mirror, mut builder) = job.mirror(folder).await?;
    builder.writable.extend(prepared.environments.iter().map(|it| it.root.clone()));
    let built = async {
        let place = mirror.as_ref().map_or(folder, |mirror| mirror.folder.as_path());
        // A build in the toolkit's own folder is left to end in good order, since that stays.
        let command =
            Command { kill_on_drop: mirror.is_some(), ..command(job, prepared, words, place)? };
        job.report_step("building");
        let _ = fs::remove_file(record);
        build_beside_server(&builder, &shell_words::join(words), &command).await
    }
    .await;
    match mirror.zip(job.sandbox.clone()) {
        // The mirror is deleted off the serving thread also if the build has failed.
        Some((mirror, sandbox)) => {
            let failure = cannot("move the build into", folder);
            unblock(move || built.and_then(|()| mirror.move_outputs(&sandbox).map_err(failure)))
                .await
        }
        None => built,
    }
}

/// Runs a build whose products the old version may still be running from. Not every system lets
/// such files be replaced.
async fn build_beside_server(
    job: &Job<'_>,
    label: &str,
    command: &Command,
) -> Result<(), Diagnostic> {
    let program = Kind::of(job.launch).program().filter(|program| is_path(program));
    if let Some(program) = program.and_then(|program| find_at(Path::new(program)))
        && job.spec.folder.as_ref().is_some_and(|folder| program.starts_with(folder))
        && is_held(&program)
        && let Err(error) = unblock(move || replace_by_copy(&program)).await
    {
        job.note(&format!("its running program could not be moved aside: {error}"));
    }
    let built = job.run(label, command).await;
    match job.host {
        Some(host) if built.is_err() && products(job).iter().any(|product| is_held(product)) => {
            job.note("its files are in use, so it is stopped and built again");
            host.stop_old_processes().await;
            job.run(label, command).await
        }
        _ => built,
    }
}

/// Puts a copy in the place of a running program, whose own file can be renamed but not deleted. A
/// later build deletes that file, once nothing runs it.
fn replace_by_copy(program: &Path) -> io::Result<()> {
    sweep(&program.with_file_name(""));
    let copy = program.with_file_name(NameMark::Disposable.new_name()?);
    fs::copy(program, &copy)?;
    fs::rename(program, program.with_file_name(NameMark::Disposable.new_name()?))?;
    fs::rename(copy, program)
}

/// Makes the build command, with the toolkit's installed programs first on its `PATH`.
pub(super) fn command(
    job: &Job<'_>,
    prepared: &Prepared,
    words: &[String],
    folder: &Path,
) -> Result<Command, Diagnostic> {
    if job.sandbox.is_some() && words.iter().any(|word| job.spec.secrets.mask(word) != **word) {
        return Err(Diagnostic::new("its `build` holds a secret, which `sandbox.install` forbids")
            .hint("take that out of the command"));
    }
    let installed = prepared.environments.iter().map(|it| python_programs(&it.root));
    let own: Vec<_> = installed.chain([folder.join("node_modules/.bin")]).collect();
    let name = words.first().map_or("", String::as_str);
    let program = if is_path(name) {
        let own_folder = job.spec.folder.as_deref().unwrap_or(folder);
        let inside = Path::new(name).strip_prefix(own_folder).unwrap_or(Path::new(name));
        job.find(&text(&folder.join(inside)))?
    } else {
        find_in(name, &own).map_or_else(|| job.find(name), Ok)?
    };
    let mut command = job.command(&program, &[], folder);
    command.args.extend(words.iter().skip(1).cloned());
    for bin in &own {
        programs::prepend_to_path(&mut command.env, bin);
    }
    Ok(command)
}

fn products(job: &Job<'_>) -> Vec<PathBuf> {
    let args = job.launch.args.iter().map(String::as_str);
    let words = Kind::of(job.launch).program().into_iter().chain(args);
    words
        .filter_map(|word| find_at(&job.launch.cwd.join(word)))
        .filter(|path| path.is_file())
        .collect()
}
