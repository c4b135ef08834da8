//! Works out from a toolkit's spec which package it is, and so whose data it may have.

use std::path::Path;
use std::sync::Arc;

use super::{Neighbour, Neighbours, Owner, PackageIdentity};
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::{Entry, Plan, Scope, Spec, Verdict, read_json, read_text};
use crate::install::kind::Kind;
use crate::install::paths::{folder_identity, text};
use crate::install::python;
use crate::util::files::digest;

/// The files by which a folder with no package name is known again after it has been deleted and
/// restored.
const MAIN_FILES: [&str; 5] =
    [TOOLKIT_FILE, "requirements.txt", "server.py", "main.py", "index.js"];

pub fn owner_of(spec: &Spec) -> Owner {
    Owner { harness: spec.harness.clone(), name: spec.name.clone(), package: package_of(spec) }
}

/// Returns the owner of the environment for a folder's own Python dependencies. A folder whose
/// command is `npx` has that environment besides its package's install, and each has its own store.
pub fn owner_of_folder(spec: &Spec, folder: &Path) -> Owner {
    let package = source_package(spec).unwrap_or_else(|| folder_package(spec, folder));
    Owner { package, ..owner_of(spec) }
}

/// Returns a function that lists the toolkits which `plan` has in the harness `scope`.
pub fn neighbours(plan: &Plan, scope: Scope) -> Neighbours {
    let declared = |entry: &Entry| match &entry.verdict {
        Verdict::Run(spec) => (entry.name.clone(), Some(spec.clone())),
        _ => (entry.name.clone(), None),
    };
    let all: Vec<_> = plan.entries.iter().filter(|it| it.scope == scope).map(declared).collect();
    Arc::new(move || {
        let neighbour = |(name, spec): &(String, Option<Arc<Spec>>)| Neighbour {
            name: name.clone(),
            package: spec.as_deref().map(package_of),
        };
        all.iter().map(neighbour).collect()
    })
}

fn package_of(spec: &Spec) -> PackageIdentity {
    let mut words = Vec::new();
    if let Some(launch) = &spec.launch {
        let kind = Kind::of(launch);
        if let Some(package) = runner_package(&kind) {
            return PackageIdentity { details: details(spec), ..package };
        }
        if let Some(program) = kind.program() {
            words.push(program);
            words.extend(launch.args.iter().map(String::as_str));
        }
    }
    if let Some(package) = source_package(spec) {
        return package;
    }
    match &spec.folder {
        Some(folder) => folder_package(spec, folder),
        None => PackageIdentity {
            name: None,
            signature: digest_in(spec, words),
            details: details(spec),
        },
    }
}

/// A git source's package is its repository and folder, whatever its manifest calls itself.
fn source_package(spec: &Spec) -> Option<PackageIdentity> {
    let name = format!("git:{}", spec.source.as_ref()?.written.identity());
    Some(PackageIdentity { signature: digest([&name]), name: Some(name), details: details(spec) })
}

fn details(spec: &Spec) -> String {
    let Some(launch) = &spec.launch else { return String::new() };
    let variables = launch.env.iter().flat_map(|(name, value)| [name, value]);
    digest_in(spec, launch.args.iter().chain(variables).map(String::as_str))
}

/// Digests `words` without the project's path, which changes when the project is moved.
fn digest_in<'a>(spec: &Spec, words: impl IntoIterator<Item = &'a str>) -> String {
    let base = text(&spec.harness.base);
    digest(words.into_iter().map(|word| word.replace(&base, "")))
}

/// Returns the package of an `npx` or `uvx` command.
pub(super) fn runner_package(kind: &Kind<'_>) -> Option<PackageIdentity> {
    let (index, written, name) = match kind {
        Kind::Npx { command, .. } => ("npm", command.package(), command.name().to_owned()),
        Kind::Uvx { command, .. } => ("pypi", command.package.as_str(), command.name()),
        Kind::PythonFolder(_)
        | Kind::NodeFolder
        | Kind::UnparsedRunner { .. }
        | Kind::Command { .. } => return None,
    };
    let is_address = written.contains(':') || written.contains('/') && !written.starts_with('@');
    // An address is only digested, since it may hold a login that must not be written down.
    let name = if is_address {
        format!("address:{:.16}", digest([without_version(written)]))
    } else {
        format!("{index}:{name}")
    };
    Some(PackageIdentity { signature: digest([&name]), name: Some(name), details: String::new() })
}

/// Returns what the addresses of all versions of a package have in common: a repository without its
/// login and its revision, or an archive's name without its version.
fn without_version(address: &str) -> String {
    let address = address.split(['#', '?']).next().unwrap_or_default();
    let (above, last) = address.rsplit_once('/').unwrap_or(("", address));
    if [".tgz", ".tar.gz", ".whl", ".zip"].iter().any(|ending| last.ends_with(ending)) {
        let is_version = |part: &&str| part.starts_with(|c: char| c.is_ascii_digit());
        let name: Vec<_> = last.split('-').take_while(|part| !is_version(part)).collect();
        if name.len() < last.split('-').count() && !name.is_empty() {
            return name.join("-");
        }
        return above.rsplit('@').next().unwrap_or_default().to_owned();
    }
    match address.split_once("://").and_then(|(_, rest)| rest.split_once('/')) {
        Some((host, path)) => {
            let host = host.rsplit('@').next().unwrap_or_default();
            let path = path.split('@').next().unwrap_or_default();
            format!("{host}/{}", path.trim_end_matches(".git"))
        }
        // In an alias, such as `a@npm:b@1.0.0`, the version follows the last `@`.
        None if address.contains("@npm:") => {
            let (alias, package) = address.split_once("@npm:").unwrap_or_default();
            format!("{alias}@npm:{}", crate::install::node::name_in(package))
        }
        None => address.to_owned(),
    }
}

fn folder_package(spec: &Spec, folder: &Path) -> PackageIdentity {
    let of_python = || {
        let manifest: toml::Table = read_text(&folder.join("pyproject.toml")).ok()?.parse().ok()?;
        let project = manifest.get("project").or_else(|| manifest.get("tool")?.get("poetry"))?;
        project.get("name")?.as_str().map(python::normalized_name)
    };
    let of_node = || read_json(&folder.join("package.json"))["name"].as_str().map(String::from);
    let name = of_python().or_else(of_node).map(|name| format!("folder:{name}"));
    let main_files: &[&str] = if name.is_none() { &MAIN_FILES } else { &[] };
    let main_files =
        main_files.iter().map(|file| read_text(&folder.join(file)).unwrap_or_default());
    PackageIdentity {
        signature: digest([folder_identity(folder).unwrap_or_else(|| text(folder))]),
        details: digest(main_files.chain([details(spec)])),
        name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn package(line: &str) -> Option<String> {
        let words = shell_words::split(line).unwrap();
        runner_package(&Kind::of_command(&words[0], &words[1..])).unwrap().name
    }

    #[test]
    fn a_package_is_the_same_in_every_version_and_unlike_any_other() {
        let groups = [
            &["npx -y @a/b", "npx @a/b@1.2.3 --flag", "npx -p @a/b@latest c"][..],
            &["npx b", "npx b@2"],
            &["uvx b", "uvx B==1.0", "uvx --from b[extra]>=2 c"],
            &["npx github:a/b", "npx github:a/b#v2"],
            &["npx a@npm:b@1.0.0", "npx a@npm:b@2.0.0"],
            &[
                "uvx --from git+https://x.test/a/b c",
                "uvx --from git+https://t@x.test/a/b.git@v/2 c",
            ],
            &["uvx --from git+https://x.test/a/c c"],
            &["npx https://x.test/1/b-c-1.0.0.tgz", "npx https://x.test/2/b-c-2.0.0.tgz"],
            &["npx https://x.test/a/archive/v1.tar.gz", "npx https://x.test/a/archive/v2.tar.gz"],
        ];
        for (index, group) in groups.iter().enumerate() {
            for line in *group {
                assert_eq!(package(line), package(group[0]), "{line}");
                assert!(groups[..index].iter().all(|it| package(it[0]) != package(line)), "{line}");
            }
        }
    }
}
