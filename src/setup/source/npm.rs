//! A package from npm.

use semver::Version;
use serde_json::{Value, json};

use super::Programs;
use crate::Diagnostic;
use crate::install::cutoff;
pub(super) use crate::install::npm_name_in as name_in;
use crate::setup::Draft;
use crate::util::json::list;

/// `package` may end in `@` and a version, a range or a tag. `options` are for `npx`.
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
    if !is_name(name_in(package)) {
        return Err(failed(Diagnostic::new("that is not the name of a package")));
    }
    let newest = versions_of(programs, package).await.map_err(failed)?.into_iter().max();
    let newest = newest.ok_or_else(|| failed(Diagnostic::new("it has no such version")))?;
    let older = old_enough(programs, package, &newest).await.filter(|older| *older != newest);
    if older.is_some() {
        programs.report_passed_over(name_in(package), &newest.to_string());
    }
    Ok(older.unwrap_or(newest).to_string())
}

async fn versions_of(programs: &Programs, package: &str) -> Result<Vec<Version>, Diagnostic> {
    let answer = programs.run("npm", &["view", "--json", package, "version"]).await?;
    // A range that several versions meet gives a list.
    let versions = list(serde_json::from_str(&answer).unwrap_or_default());
    Ok(versions.iter().filter_map(|it| Version::parse(it.as_str()?).ok()).collect())
}

/// The newest version that fits and is not too young, if a minimum age is set.
async fn old_enough(programs: &Programs, package: &str, newest: &Version) -> Option<Version> {
    let (cutoff, name) = (cutoff(programs.minimum_age)?, name_in(package));
    let dates = programs.run("npm", &["view", "--json", &format!("{name}@{newest}"), "time"]).await;
    let dates: Value = serde_json::from_str(&dates.ok()?).ok()?;
    let is_old = |version: &Version| {
        let date = dates[version.to_string()].as_str().map(humantime::parse_rfc3339);
        matches!(date, Some(Ok(date)) if date <= cutoff)
    };
    // A tag stands for one version, so those before it fit too.
    let is_tag = !package[name.len()..].contains(|c: char| c.is_ascii_digit() || c == '*');
    let range = if is_tag { format!("{name}@<={newest}") } else { package.into() };
    versions_of(programs, &range).await.ok()?.into_iter().filter(is_old).max()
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
