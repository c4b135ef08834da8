//! Chooses a Python and makes an empty environment with it.
//!
//! `.python-version` is preferred, and `requires-python` comes next. Both often just record what
//! the author had, so if no Python fits either, the toolkit is tried on whichever there is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pep440_rs::{Version, VersionSpecifiers};

use super::manifest::Dependencies;
use crate::Diagnostic;
use crate::install::job::Job;
use crate::install::paths::{text, write_if_changed};
use crate::install::programs;
use crate::install::programs::{folders, newest_first};
use crate::platform::path_syntax::is_absolute;
use crate::platform::programs::find_in;
use crate::process::Command;

/// The file that notes a fallback which the install took, for the hint of a failed start.
pub(super) const CAVEAT: &str = "kitbag/caveat.txt";
/// The oldest uv that writes a `pylock.toml`.
pub(in crate::install) const OLDEST_UV: &str = "0.6.15";
/// The Pythons that the MCP SDK runs on.
const SUPPORTED: &str = ">=3.10";

pub(super) async fn create(
    job: &Job<'_>,
    dependencies: &Dependencies,
    uv: Option<&Path>,
    root: &Path,
) -> Result<(), Diagnostic> {
    let required = dependencies.required_python.as_deref();
    let preferred = dependencies.preferred_python.as_deref().and_then(minor_version);
    let mut ranges: Vec<_> = (preferred.map(|minor| format!("=={minor}.*")).into_iter())
        .chain([SUPPORTED.to_owned()])
        .map(|range| required.map_or(range.clone(), |required| format!("{required},{range}")))
        .chain(required.map(str::to_owned))
        .collect();
    // `uvx --python` may name the interpreter itself.
    if let Some(path) = dependencies.preferred_python.as_ref().filter(|it| is_absolute(it)) {
        ranges.insert(0, path.clone());
    }
    let declared_count = ranges.len();
    ranges.extend([SUPPORTED.into(), ">=3".into()]);

    // An empty `uv.toml` stops a confined uv from looking for settings in the folders above, where
    // it would fail on any that it may not read.
    if job.sandbox.is_some()
        && let Some(install) = job.writable.first()
    {
        write_if_changed(&install.join("uv.toml"), "").await?;
    }
    let chosen = match uv {
        Some(uv) => with_uv(job, uv, &ranges, root).await?,
        None => with_venv(job, &ranges, root).await?,
    };
    if chosen >= declared_count
        && let Some(required) = required
    {
        let caveat = format!("it asks for Python {required}, which was not found: install that");
        job.note(&caveat);
        write_if_changed(&root.join(CAVEAT), &caveat).await?;
    }
    Ok(())
}

/// Makes a uv command that runs in `root`. In the toolkit's folder, a version manager's shim would
/// obey its `.python-version`.
pub(in crate::install) fn uv(job: &Job<'_>, uv: &Path, args: &[&str], root: &Path) -> Command {
    let mut command = job.command(uv, args, root);
    let env = &mut command.env;
    programs::append_to_path(env, pyenv_versions(env));
    // uv must copy the files. Through a link to its cache, what a server writes would reach every
    // other install.
    env.insert("UV_LINK_MODE".into(), "copy".into());
    // A mirror that was set up for pip is meant for uv too.
    if let Some(index) = env.get("PIP_INDEX_URL").cloned()
        && !env.contains_key("UV_DEFAULT_INDEX")
    {
        env.entry("UV_INDEX_URL".into()).or_insert(index);
    }
    command
}

/// Tells whether this uv is too old to write a `pylock.toml`, from which kitbag takes the dates of
/// releases.
pub(in crate::install) async fn is_uv_too_old(job: &Job<'_>) -> bool {
    let Ok(uv) = job.find("uv") else { return false };
    let exit = job.try_run(&job.command(&uv, &["--version"], &job.workdir)).await;
    let printed = exit.map(|exit| exit.stderr).unwrap_or_default();
    let version = printed.split_whitespace().find_map(|word| word.parse::<Version>().ok());
    version.is_some() && version < OLDEST_UV.parse().ok()
}

/// Makes the environment with uv, and returns the index of the first range for which it found a
/// Python.
async fn with_uv(
    job: &Job<'_>,
    uv: &Path,
    ranges: &[String],
    root: &Path,
) -> Result<usize, Diagnostic> {
    let mut outcome = Ok(0);
    let mut may_download = true;
    for (index, range) in ranges.iter().enumerate() {
        let args = ["venv", "--no-project", "--allow-existing", "--python", range, &text(root)];
        let mut command = self::uv(job, uv, &args, root);
        if !may_download {
            command.args.push("--no-python-downloads".into());
        }
        let exit = job.try_run(&command).await?;
        may_download &= !exit.stderr.contains("Failed to download");
        outcome = job.succeeded("uv venv", &exit).map(|()| index);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Does the same as [`with_uv`] with Python's own `venv`.
async fn with_venv(job: &Job<'_>, ranges: &[String], root: &Path) -> Result<usize, Diagnostic> {
    let mut candidates = candidates(job).into_iter();
    let mut found: Vec<(PathBuf, Version)> = Vec::new();
    for (index, range) in ranges.iter().enumerate() {
        let Ok(range) = range.parse::<VersionSpecifiers>() else { continue };
        while !found.iter().any(|(_, version)| range.contains(version))
            && let Some(python) = candidates.next()
        {
            found.extend(version_of(job, &python, root).await.map(|version| (python, version)));
        }
        if let Some((python, _)) = found.iter().find(|(_, version)| range.contains(version)) {
            let command = job.command(python, &["-m", "venv", &text(root)], root);
            return job.run("python -m venv", &command).await.map(|()| index);
        }
    }
    job.find("python3")?;
    Err(Diagnostic::new("no Python here can make an environment with pip in it")
        .hint("install uv (https://docs.astral.sh/uv), or the `python3-venv` package"))
}

async fn version_of(job: &Job<'_>, python: &Path, root: &Path) -> Option<Version> {
    let probe = "import ensurepip, sys; print('Python %d.%d.%d' % sys.version_info[:3])";
    let exit = job.try_run(&job.command(python, &["-c", probe], root)).await.ok()?;
    exit.stderr.lines().find_map(|line| line.strip_prefix("Python ")?.parse().ok())
}

/// Returns the interpreters on this machine, with the user's default first.
fn candidates(job: &Job<'_>) -> Vec<PathBuf> {
    let mut places = folders(job.env.get("PATH").map(String::as_str));
    places.extend(programs::usual_places(job.home()));
    let everywhere = [pyenv_versions(&job.env), places.clone()].concat();
    let numbered = (10..30).rev().map(|minor| find_in(&format!("python3.{minor}"), &everywhere));
    [find_in("python3", &places)].into_iter().chain(numbered).flatten().collect()
}

/// Returns the `bin` folders of all the versions that pyenv has installed. Its shims run only the
/// selected one.
fn pyenv_versions(env: &BTreeMap<String, String>) -> Vec<PathBuf> {
    let path = folders(env.get("PATH").map(String::as_str));
    let shims = path.iter().filter(|folder| folder.ends_with("shims"));
    let versions = shims.flat_map(|shims| newest_first(&shims.with_file_name("versions")));
    versions.map(|version| version.join("bin")).collect()
}

/// Returns `3.12` for `3.12.4` or `cpython@3.12`. The patch release is dropped, since it is not
/// worth a download.
pub(super) fn minor_version(written: &str) -> Option<String> {
    let mut numbers = written.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty());
    Some(format!("{}.{}", numbers.next().filter(|major| *major == "3")?, numbers.next()?))
}
