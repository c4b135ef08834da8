//! A package from a Python index.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use serde_json::json;

use super::Programs;
use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::{Ecosystem, choose_entry};
pub(super) use crate::install::python_name_in as name_in;
use crate::install::{KnownReleases, cutoff, is_newer, python_normalized_name, too_young};
use crate::platform::programs::without_ending;
use crate::setup::{Draft, DraftFolder};
use crate::util::temporary::TemporaryFolder;

const PYTHON: Ecosystem = Ecosystem::Python;

pub(super) struct PypiRelease {
    pub version: String,
    scripts: Vec<String>,
}

/// Makes a draft that runs one version of `package`, which is a requirement or `NAME@VERSION`.
/// `options` are for `uvx`. On a machine with no `uvx`, the toolkit is a folder that pip can
/// install.
pub async fn pin(
    programs: &Programs,
    package: &str,
    options: &[String],
) -> Result<Draft, Diagnostic> {
    let PypiRelease { version, scripts } = release_of(programs, package).await?;
    let name = name_in(package);
    if scripts.is_empty() {
        return Err(Diagnostic::new(format!("{name} {version} has no program to run")).hint(
            format!("give a command: kitbag add NAME -- uvx --from {name} python -m MODULE"),
        ));
    }
    let program = choose_entry(name, &scripts.iter().map(String::as_str).collect::<Vec<_>>())
        .map_err(|why| {
            why.hint(format!("choose one: kitbag add NAME -- uvx --from {name} PROGRAM"))
        })?;
    let requirement = requirement(package, &version);
    let mut draft = Draft::default();
    if programs.find("uvx").is_ok() {
        draft.entry.insert("command".into(), json!("uvx"));
        draft.add_arguments(options.iter().cloned());
        draft.add_arguments(match requirement.strip_prefix(program) {
            Some(rest) if rest.starts_with("==") => vec![format!("{program}@{version}")],
            _ => vec!["--from".into(), requirement, program.into()],
        });
    } else {
        let manifest = format!("{:#}\n", json!({"command": program, "version": version}));
        let files = vec![("requirements.txt", requirement + "\n"), (TOOLKIT_FILE, manifest)];
        draft.folder = Some(DraftFolder::Files(files));
    }
    Ok(Draft { version: Some(version), ..draft })
}

/// Gives the newest release that fits and is old enough, or else the newest that fits. Only uv can
/// tell a release's age.
pub(super) async fn release_of(
    programs: &Programs,
    package: &str,
) -> Result<PypiRelease, Diagnostic> {
    let failed = |why: Diagnostic| {
        why.within(format!("the package index cannot give `{package}`"))
            .also_hint("check the name and version, and the index that uv or pip is set to use")
    };
    if !package.starts_with(char::is_alphanumeric) || package.contains(['/', ':']) {
        return Err(failed(Diagnostic::new("that is not the name of a package")));
    }
    let mut wanted = package.trim_end_matches("@latest").replace('@', "==");
    if let Some(cutoff) = cutoff(programs.minimum_age)
        && programs.find("uv").is_ok()
    {
        let version = old_enough(programs, &wanted, cutoff).await.map_err(failed)?;
        wanted = requirement(package, &version);
    }
    unpack(programs, &wanted).await.map_err(failed)
}

/// Gives the newest version that fits and that is either older than `cutoff` or one that the user
/// has run. Gives the newest of all if there is no such version, or if it would be older than one
/// that the user has run.
async fn old_enough(
    programs: &Programs,
    wanted: &str,
    cutoff: SystemTime,
) -> Result<String, Diagnostic> {
    let name = python_normalized_name(wanted);
    let newest = choose(programs, &[wanted], &[]).await?;
    let unless_none_fits = |chosen: Result<String, Diagnostic>| match chosen {
        Err(why) if why.to_string().contains("No solution found") => Ok(None),
        chosen => chosen.map(Some),
    };
    let limit = format!("--exclude-newer={}", humantime::format_rfc3339_seconds(cutoff));
    let mut older = unless_none_fits(choose(programs, &[wanted], &[&limit]).await)?;

    let known = KnownReleases::read(&programs.dirs);
    if let Some(floor) = known.newest_up_to(PYTHON, &name, &newest)
        && older.as_ref().is_none_or(|older| is_newer(PYTHON, floor, older))
    {
        // With `==`, uv would take a release that has been yanked.
        let exactly = format!("{name}>={floor},<={floor}");
        older = unless_none_fits(choose(programs, &[wanted, &exactly], &[]).await)?;
    }
    // `--exclude-newer` replaces the user's own `exclude-newer`, which may be stricter. So the
    // version found with it may be newer than `newest`, and is then not taken.
    let Some(older) = older.filter(|older| is_newer(PYTHON, &newest, older)) else {
        return Ok(newest);
    };
    let passed_over = format!("{} {newest}", name_in(wanted));
    tracing::warn!("{}", too_young(&passed_over, programs.minimum_age, None));
    Ok(older)
}

/// Gives the version that uv chooses for these requirements of one package. uv builds nothing for
/// that, so no code of a young release runs.
async fn choose(
    programs: &Programs,
    requirements: &[&str],
    options: &[&str],
) -> Result<String, Diagnostic> {
    let scratch = scratch_folder()?;
    let input = scratch.path().join("requirements.in");
    fs::write(&input, requirements.join("\n"))
        .map_err(|error| Diagnostic::new("a temporary file cannot be written").cause(error))?;
    let input = input.to_string_lossy();
    let args = [&["pip", "compile", "--no-deps", "--no-header", &input], options].concat();
    let printed = programs.run_installer("uv", &args).await?;
    let pin = printed.lines().find_map(|line| line.split_once("==")?.1.split([' ', ';']).next());
    pin.map(String::from).ok_or_else(|| Diagnostic::new("uv has chosen no version"))
}

fn scratch_folder() -> Result<TemporaryFolder, Diagnostic> {
    TemporaryFolder::new()
        .map_err(|error| Diagnostic::new("a temporary folder cannot be made").cause(error))
}

/// Unpacks the package without its dependencies into a scratch folder, to learn its version and its
/// programs.
async fn unpack(programs: &Programs, wanted: &str) -> Result<PypiRelease, Diagnostic> {
    let scratch = scratch_folder()?;
    let target = scratch.path().to_string_lossy();
    let mut args =
        vec!["-m", "pip", "install", "--quiet", "--no-deps", "--target", &target, wanted];
    if !programs.may_build {
        args.push("--only-binary=:all:");
    }
    let (program, args) = match programs.find("uv") {
        Ok(_) => ("uv", &args[1..]),
        Err(_) => ("python3", &args[..]),
    };
    let installed = programs.install(program, args, scratch.path()).await;
    match installed {
        Err(why) if !programs.may_build => {
            return Err(why.hint("a package that has no wheel can only be added with `kitbag add`"));
        }
        installed => installed?,
    }
    let version = names(scratch.path())
        .iter()
        .find_map(|name| Some(name.strip_suffix(".dist-info")?.rsplit_once('-')?.1.to_owned()));
    let version = version.ok_or_else(|| Diagnostic::new("it states no version"))?;
    let files = names(&scratch.path().join("bin"));
    let scripts = files.iter().map(|file| without_ending(file).to_owned()).collect();
    Ok(PypiRelease { version, scripts })
}

/// Gives `NAME==VERSION`, with the extras that `package` asks for.
pub(super) fn requirement(package: &str, version: &str) -> String {
    let with_extras = package.find(']').map_or(name_in(package), |end| &package[..=end]);
    format!("{with_extras}=={version}")
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.retain(|name| name != "__pycache__");
    names.sort();
    names
}
