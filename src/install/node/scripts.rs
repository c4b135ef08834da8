//! A package's own scripts. kitbag runs them itself, so that the build happens exactly once.

use std::collections::BTreeSet;

use super::manager::provider;
use super::npm::{npm, with_packages, write_manifest};
use super::package::{INSTALL_HOOKS, Package};
use crate::Diagnostic;
use crate::install::hints::contains_any;
use crate::install::job::Job;
use crate::platform::programs::HAS_POSIX_TOOLS;

/// The steps that set up a contributor's checkout, and that fail in a copy.
const GIT_HOOK_STEPS: &[&str] =
    &["husky", "simple-git-hooks", "lefthook", "pre-commit", "git config", "only-allow"];
/// The programs that scripts take for granted because the author's machine or monorepo had them,
/// each with the package that provides it.
const UNDECLARED_PROGRAMS: [(&str, &str); 5] = [
    ("tsc", "typescript@5"),
    ("shx", "shx"),
    ("rimraf", "rimraf"),
    ("cross-env", "cross-env"),
    ("tsx", "tsx"),
];

/// Tells whether the package has a build, so that a change of its source calls for another.
pub(super) fn builds(package: &Package) -> bool {
    !to_run(package, false).is_empty()
}

/// Returns the scripts to run, in order. `fresh` says that the dependencies were just installed.
pub(super) fn to_run(package: &Package, fresh: bool) -> Vec<&'static str> {
    let build = usable_script(package, "build");
    // A TypeScript package with no `build` script is taken to compile in an install hook.
    let hooks_build = build.is_none() && package.has("tsconfig.json");
    let install_hooks: &[&str] = if fresh || hooks_build { &INSTALL_HOOKS } else { &[] };
    let hooks = install_hooks.iter().copied().chain(["prepare"]);
    let in_build = |hook: &str, script: &str| {
        build.as_ref().is_some_and(|build| {
            build.split("&&").any(|step| step.trim() == script)
                || *build == script
                || called_scripts(package, "build").contains(hook) && hook == "prepare"
        })
    };
    let mut names: Vec<_> = hooks
        .filter(|hook| usable_script(package, hook).is_some_and(|script| !in_build(hook, &script)))
        .collect();
    if build.is_some() && !names.iter().any(|hook| called_scripts(package, hook).contains("build"))
    {
        names.push("build");
    }
    names
}

pub(super) async fn run(
    job: &Job<'_>,
    package: &Package,
    names: &[&str],
) -> Result<(), Diagnostic> {
    // A hook runs under a name of its own, so that it does not set off the hooks around it.
    let alias = |name: &str| if name == "build" { name.into() } else { format!("kitbag:{name}") };
    let mut manifest = package.json.clone();
    for name in names {
        manifest["scripts"][alias(name)] = usable_script(package, name).into();
    }
    write_manifest(job, &job.workdir, &manifest)?;
    for name in names {
        let words = ["npm", "run", &alias(name)];
        let command = match missing_programs(job, package, name).as_slice() {
            [] => npm(job, &words[1..])?,
            packages => with_packages(job, package, packages, &words).await?,
        };
        job.run(&format!("npm run {name}"), &command).await?;
    }
    Ok(())
}

/// Returns a script without the steps that would only fail here. Those are the ones that set up git
/// hooks, and `chmod` on a system where files have no modes.
fn usable_script(package: &Package, name: &str) -> Option<String> {
    let script = package.script(name)?.trim();
    let steps =
        script.split("&&").filter(|step| name == "build" || !contains_any(step, GIT_HOOK_STEPS));
    let steps = steps.filter(|step| HAS_POSIX_TOOLS || !step.trim_start().starts_with("chmod "));
    Some(steps.collect::<Vec<_>>().join("&&").trim().to_owned()).filter(|script| !script.is_empty())
}

/// Returns the scripts that running `name` runs, itself among them.
fn called_scripts(package: &Package, name: &str) -> BTreeSet<String> {
    let mut called_scripts = BTreeSet::new();
    let mut pending = vec![name.to_owned()];
    while let Some(name) = pending.pop() {
        let Some(script) = usable_script(package, &name) else { continue };
        if !called_scripts.insert(name.clone()) {
            continue;
        }
        let words: Vec<_> = words(&script).filter(|word| !word.starts_with('-')).collect();
        let calls = words
            .windows(2)
            .filter(|pair| ["run", "run-script", "run-s", "yarn", "pnpm"].contains(&pair[0]));
        pending.extend(calls.map(|pair| pair[1].to_owned()));
        pending.extend([format!("pre{name}"), format!("post{name}")]);
    }
    called_scripts
}

/// Returns the packages that provide the programs which the script `name` calls but does not
/// declare.
fn missing_programs(job: &Job<'_>, package: &Package, name: &str) -> Vec<String> {
    let scripts: Vec<_> =
        called_scripts(package, name).iter().filter_map(|it| usable_script(package, it)).collect();
    let is_wanted = |program: &str| {
        scripts.iter().any(|script| words(script).any(|word| word == program))
            && !job.workdir.join("node_modules/.bin").join(program).exists()
    };
    // A manager on the `PATH` is not used. It may be of another version, or a shim that asks before
    // it downloads.
    let managers = ["pnpm", "yarn", "bun"].into_iter().filter(|manager| is_wanted(manager));
    let assumed = UNDECLARED_PROGRAMS
        .iter()
        .filter(|(program, _)| is_wanted(program) && job.find(program).is_err());
    (managers.map(|manager| provider(package, manager)))
        .chain(assumed.map(|(_, provider)| provider.to_string()))
        .collect()
}

fn words(script: &str) -> impl Iterator<Item = &str> {
    script.split([' ', '&', '|', ';', '(', ')', '"', '\'']).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_build_runs_once_however_it_is_wired() {
        for (scripts, expected) in [
            (json!({"build": "tsc", "prepare": "npm run build"}), &["prepare"][..]),
            (json!({"build": "tsc && chmod +x a", "prepare": "tsc"}), &["build"]),
            (json!({"build": "npm run prepare", "prepare": "tsc"}), &["build"]),
            (json!({"build": "tsc", "prepare": "husky install"}), &["build"]),
            (json!({"build": "tsc", "prepare": "husky && pnpm build"}), &["prepare"]),
            (json!({"build": "tsc", "postinstall": "yarn build"}), &["postinstall"]),
            (json!({"build": "tsc", "postinstall": "rm -r build"}), &["postinstall", "build"]),
            (json!({"preinstall": "npx only-allow pnpm", "test": "x"}), &[]),
        ] {
            let package =
                Package { folder: "/nonexistent".into(), json: json!({"scripts": scripts}) };
            assert_eq!(to_run(&package, true), expected, "{scripts}");
        }
    }
}
