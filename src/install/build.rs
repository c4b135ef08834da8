//! Runs a toolkit's own `build` command in its folder whenever its source has changed.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::kind::Kind;
use super::paths::{cannot, text};
use super::{Prepared, programs};
use crate::Diagnostic;
use crate::harness::Launch;
use crate::process::Command;
use crate::util::blocking::unblock;
use crate::util::files::{digest, load, store};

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

pub(super) async fn run(job: &Job<'_>, prepared: &Prepared) -> Result<(), Diagnostic> {
    let Some(words) = words(job.launch) else {
        return Ok(());
    };
    let folder = job.folder()?;
    let _lock = job.lock(&folder).await?;
    let file = job.dirs.cache.join("builds").join(format!("{}.json", job.spec.key));
    // The environments' paths are among the inputs. A build may write into an environment, so each
    // new one needs it again.
    let places = prepared.environments.iter().map(|it| text(&it.root)).chain([text(&folder)]);
    let inputs = words.iter().cloned().chain([job.source.to_owned()]).chain(places);
    let fingerprint = job.fingerprint(digest(inputs));
    let is_current = |last: BuildRecord| {
        last.format == 1
            && last.fingerprint == fingerprint
            && last.products.iter().all(|product| product.exists())
    };
    if load(&file).is_some_and(is_current) {
        return Ok(());
    }

    let (mirror, mut builder) = job.mirror(&folder).await?;
    builder.writable.extend(prepared.environments.iter().map(|it| it.root.clone()));
    let built = async {
        let place = mirror.as_ref().map_or(&folder, |mirror| &mirror.folder);
        // A build in the toolkit's own folder is left to end in good order, since that stays.
        let command =
            Command { kill_on_drop: mirror.is_some(), ..command(job, prepared, words, place)? };
        job.report_step("building");
        let _ = fs::remove_file(&file);
        builder.run(&shell_words::join(words), &command).await
    }
    .await;
    match mirror.zip(job.sandbox.clone()) {
        // The mirror is deleted off the serving thread also if the build has failed.
        Some((mirror, sandbox)) => {
            let failure = cannot("move the build into", &folder);
            unblock(move || built.and_then(|()| mirror.move_outputs(&sandbox).map_err(failure)))
                .await?;
        }
        None => built?,
    }
    // The build is not recorded, since what it has written into a trial's environment is deleted
    // with the trial's data.
    if job.host.is_none() && !prepared.environments.is_empty() {
        return Ok(());
    }
    let record = BuildRecord { format: 1, fingerprint, products: products(job) };
    unblock(move || store(&file, &record).map_err(cannot("write", &file))).await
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
    let installed = prepared.environments.iter().map(|environment| environment.root.join("bin"));
    let own: Vec<_> = installed.chain([folder.join("node_modules/.bin")]).collect();
    let name = words.first().map_or("", String::as_str);
    let program = if name.contains('/') {
        let own_folder = job.spec.folder.as_deref().unwrap_or(folder);
        let inside = Path::new(name).strip_prefix(own_folder).unwrap_or(Path::new(name));
        job.find(&text(&folder.join(inside)))?
    } else {
        programs::look_in(name, &own).map_or_else(|| job.find(name), Ok)?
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
    words.map(|word| job.launch.cwd.join(word)).filter(|path| path.is_file()).collect()
}
