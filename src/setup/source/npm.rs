//! A package from npm.

use std::collections::BTreeMap;
use std::time::SystemTime;

use semver::Version;
use serde_json::{Value, json};

use super::Programs;
use crate::Diagnostic;
use crate::harness::Ecosystem;
pub(super) use crate::install::npm_name_in as name_in;
use crate::install::{KnownReleases, Npmrc, cutoff, too_young};
use crate::setup::Draft;
use crate::util::json::list;

/// Makes a draft that runs one version of `package` with `npx` and its `options`. `package` may end
/// in `@` and a version, a range or a tag.
pub async fn pin(
    programs: &Programs,
    package: &str,
    options: &[String],
) -> Result<Draft, Diagnostic> {
    let version = version_of(programs, package).await?;
    let mut draft = Draft::new("", json!({"command": "npx", "args": ["-y"]}));
    draft.add_arguments(options.iter().filter(|it| !["-y", "--yes"].contains(&&***it)).cloned());
    draft.add_arguments([format!("{}@{version}", name_in(package))]);
    Ok(Draft { version: Some(version), ..draft })
}

pub(super) async fn version_of(programs: &Programs, package: &str) -> Result<String, Diagnostic> {
    let failed = |why: Diagnostic| {
        why.within(format!("npm cannot give `{package}`"))
            .also_hint("check the name and version, and what `npm config get registry` says")
    };
    // After `NAME@`, npm would also take a repository, whose code it may run.
    if !is_name(name_in(package)) || package[name_in(package).len()..].contains([':', '/']) {
        return Err(failed(Diagnostic::new("that is not the name of a package")));
    }
    let fitting = releases_of(programs, package).await.map_err(failed)?;
    // A deprecated release is taken only if there is no other, which is what npm does.
    let newest = fitting.iter().max_by_key(|it| (!it.is_deprecated, &it.version));
    let newest = newest.ok_or_else(|| failed(Diagnostic::new("it has no such version")))?;

    let name = name_in(package);
    let project = programs.base.join(".npmrc");
    let env = programs.installers_variables();
    let npmrc = Npmrc::read(&env, &programs.home, Some(&project), &BTreeMap::new());
    let users_age = if npmrc.exempts(name) { None } else { npmrc.minimum_age() };
    let limits = [cutoff(programs.minimum_age.max(users_age)), npmrc.before()];
    let older = match limits.into_iter().flatten().min() {
        Some(cutoff) => old_enough(programs, package, newest, cutoff).await.map_err(failed)?,
        None => None,
    };
    let Some(older) = older.filter(|older| *older != newest.version) else {
        return Ok(newest.version.to_string());
    };
    let passed_over = format!("{name} {}", newest.version);
    tracing::warn!("{}", too_young(&passed_over, programs.minimum_age, users_age));
    Ok(older.to_string())
}

struct Release {
    version: Version,
    is_deprecated: bool,
}

/// Gives the releases that fit the version, range or tag in `package`.
async fn releases_of(programs: &Programs, package: &str) -> Result<Vec<Release>, Diagnostic> {
    // npm prints bare values when a release has only one of the fields. Asking for `name` too makes
    // it always print objects.
    let found = view(programs, package, &["name", "version", "deprecated"]).await?;
    let release = |fields: &Value| {
        let version = Version::parse(fields["version"].as_str()?).ok()?;
        let deprecated = &fields["deprecated"];
        let is_deprecated =
            *deprecated == true || deprecated.as_str().is_some_and(|it| !it.is_empty());
        Some(Release { version, is_deprecated })
    };
    Ok(found.iter().filter_map(release).collect())
}

/// Gives the `fields` of each version that fits. Before npm 12, a single version is not printed as
/// a list.
async fn view(
    programs: &Programs,
    package: &str,
    fields: &[&str],
) -> Result<Vec<Value>, Diagnostic> {
    let args = [&["view", "--json", package], fields].concat();
    let answer = programs.run_installer("npm", &args).await?;
    Ok(list(serde_json::from_str(&answer).unwrap_or_default()))
}

/// Gives the newest version that fits and that is either older than `cutoff` or one that the user
/// has run. Gives `None`, so that `newest` is taken, if that is old enough itself, if there is no
/// such version, or if it would be deprecated or older than one that the user has run.
async fn old_enough(
    programs: &Programs,
    package: &str,
    newest: &Release,
    cutoff: SystemTime,
) -> Result<Option<Version>, Diagnostic> {
    let name = name_in(package);
    let dates = view(programs, &format!("{name}@{}", newest.version), &["time"]).await?;
    let is_young = |version: &Version| {
        let date = dates.first().and_then(|dates| dates[version.to_string()].as_str());
        date.and_then(|it| humantime::parse_rfc3339(it).ok()).is_some_and(|date| date > cutoff)
    };
    if !is_young(&newest.version) {
        return Ok(None);
    }
    let known = KnownReleases::read(&programs.dirs);
    let floor = known.newest_up_to(Ecosystem::Npm, name, &newest.version.to_string());
    let floor = floor.and_then(|floor| Version::parse(floor).ok());

    // A tag names just one version, so every earlier version is taken to fit it too.
    let is_tag = !package[name.len()..].contains(|c: char| c.is_ascii_digit() || c == '*');
    let range = if is_tag { format!("{name}@<={}", newest.version) } else { package.into() };
    let mut fitting = releases_of(programs, &range).await?;
    fitting.retain(|it| !it.is_deprecated || newest.is_deprecated);
    let versions = fitting.into_iter().map(|release| release.version);
    let allowed = versions.filter(|it| !is_young(it) || Some(it) == floor.as_ref());
    Ok(allowed.max().filter(|version| Some(version) >= floor.as_ref()))
}

fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    match name.strip_prefix('@').map(|scoped| scoped.split_once('/')) {
        Some(parts) => parts.is_some_and(|(scope, name)| is_part(scope) && is_part(name)),
        None => is_part(name),
    }
}
