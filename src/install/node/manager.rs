//! Installs a folder's dependencies with npm, or through npm with the manager whose lock it has.
//! kitbag chooses that manager, so it holds it to what the user's npm would allow.

use std::fs;

use serde_json::{Value, json};

use super::approvals::Approvals;
use super::npm::{self, with_packages, write_manifest};
use super::package::{Package, dependencies, is_git_address};
use super::settings::npmrc_of;
use crate::Diagnostic;
use crate::harness::read_text_lossy;
use crate::install::copy::{MODULES, NPM_LOCKS};
use crate::install::hints::{contains_any, refused_source};
use crate::install::job::Job;
use crate::util::blocking::unblock;

const OTHER_LOCKS: [&str; 4] = ["pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"];
/// What marks a package from git in a line of those locks.
const GIT_IN_LOCK: &[&str] = &["@git+", "@github:", "codeload.github.com", "type: git", "#commit="];
/// What marks a package from any other address there.
const ADDRESS_IN_LOCK: &[&str] = &["@http://", "@https://"];

/// Returns the npm package of pnpm, Yarn or Bun, in the version that this project was made with.
pub(super) fn provider(package: &Package, manager: &str) -> String {
    let named = package.json["packageManager"]
        .as_str()
        .and_then(|named| named.strip_prefix(manager)?.strip_prefix('@')?.split('+').next());
    let lock = |name| read_text_lossy(&package.folder.join(name)).unwrap_or_default();
    let version = named.unwrap_or_else(|| match manager {
        "pnpm" if lock("pnpm-lock.yaml").starts_with("lockfileVersion: 5") => "7",
        "pnpm" if lock("pnpm-lock.yaml").starts_with("lockfileVersion: '6") => "8",
        // pnpm 10 runs no dependency's build unless the project allows it, so only a project that
        // was made for that version gets it.
        "pnpm" if package.has("pnpm-workspace.yaml") => "10",
        "pnpm" => "9",
        "yarn" if lock("yarn.lock").contains("\n__metadata:") => "4",
        _ => "1",
    });
    let is_berry = manager == "yarn" && version.split('.').next() != Some("1");
    format!("{}@{version}", if is_berry { "@yarnpkg/cli-dist" } else { manager })
}

/// Installs into the job's `workdir`. If another manager fails, npm is tried only if there are no
/// pins to lose.
pub(super) async fn install(job: &Job<'_>, package: &Package) -> Result<(), Diagnostic> {
    if let Some(words) = other_manager(package) {
        job.report_step(&format!("installing with {}", words[0]));
        let Err(failure) = install_with_other(job, package, words).await else { return Ok(()) };
        if let Some(lock) = OTHER_LOCKS.iter().find(|lock| package.has(lock)) {
            let remedy = format!("to have npm install it without the pins of {lock}, delete that");
            return Err(failure.also_hint(&remedy));
        }
        let modules = job.workdir.join(MODULES);
        let _ = unblock(move || fs::remove_dir_all(modules)).await;
    }
    job.report_step("installing with npm");
    npm::install(job, package, &[]).await
}

async fn install_with_other(
    job: &Job<'_>,
    package: &Package,
    words: &[&str],
) -> Result<(), Diagnostic> {
    let manager = words[0];
    let mut manifest = package.without_hooks();
    write_manifest(job, &job.workdir, &manifest)?;
    let is_strict = npm::is_strict(job).await?;
    check_sources(job, package, is_strict)?;
    let mut command = with_packages(job, package, &[provider(package, manager)], words).await?;

    let approvals = Approvals::read(job, package);
    if approvals.ignores_all {
        let option = if manager == "yarn" { "--mode=skip-build" } else { "--ignore-scripts" };
        command.args.push(option.into());
    } else if is_strict && !approvals.allows_all {
        let mut allowed = approvals.allowed();
        let own = own_approvals(package);
        allowed.extend(own.iter().map(String::as_str));
        limit_scripts(&mut manifest, manager, &allowed);
        write_manifest(job, &job.workdir, &manifest)?;
        command.env.insert("YARN_ENABLE_SCRIPTS".into(), "false".into());
    }
    job.run(&format!("{manager} install"), &command).await
}

/// Returns the packages whose scripts a project allows in the words of its own manager. There are
/// none if npm installs it.
pub(super) fn own_approvals(package: &Package) -> Vec<String> {
    let manifest = &package.json;
    let workspace = package.pnpm_workspace();
    let mut names = Vec::new();
    let mut add_list = |list: &Value| {
        let listed = list.as_array().into_iter().flatten();
        names.extend(listed.filter_map(Value::as_str).map(String::from));
    };
    let by_name = match other_manager(package).map(|words| words[0]) {
        Some("pnpm") => {
            add_list(&manifest["pnpm"]["onlyBuiltDependencies"]);
            add_list(&workspace["onlyBuiltDependencies"]);
            &workspace["allowBuilds"]
        }
        Some("bun") => {
            add_list(&manifest["trustedDependencies"]);
            &Value::Null
        }
        Some(_) => &manifest["dependenciesMeta"],
        None => &Value::Null,
    };
    let entries = by_name.as_object().into_iter().flatten();
    let allowed = entries.filter(|(_, entry)| **entry == true || entry["built"] == true);
    names.extend(allowed.map(|(name, _)| name.clone()));
    names
}

/// Tells `manager`, in the `manifest`, to run the install scripts of no package but the `allowed`.
fn limit_scripts(manifest: &mut Value, manager: &str, allowed: &[&str]) {
    match manager {
        "pnpm" => {
            let mut settings = manifest["pnpm"].as_object().cloned().unwrap_or_default();
            // pnpm refuses a package that has both lists.
            settings.shift_remove("neverBuiltDependencies");
            settings.insert("onlyBuiltDependencies".into(), json!(allowed));
            manifest["pnpm"] = settings.into();
        }
        "bun" => manifest["trustedDependencies"] = json!(allowed),
        _ => {
            let mut entries = manifest["dependenciesMeta"].as_object().cloned().unwrap_or_default();
            for name in allowed {
                entries.entry(*name).or_insert(json!({"built": true}));
            }
            manifest["dependenciesMeta"] = entries.into();
        }
    }
}

/// Fails if the package needs one from git or from an address, and npm would refuse that.
fn check_sources(job: &Job<'_>, package: &Package, is_strict: bool) -> Result<(), Diagnostic> {
    let npmrc = npmrc_of(job, package);
    let members = package.members();
    let declared = members.iter().chain([package]).flat_map(|it| dependencies(&it.json));
    let declared: Vec<_> = declared.map(|(_, range)| range).collect();
    let locks = OTHER_LOCKS.map(|lock| read_text_lossy(&package.folder.join(lock)));
    let lines = || locks.iter().flatten().flat_map(|lock| lock.lines());

    let is_git = |line: &str| contains_any(line, GIT_IN_LOCK);
    let git = (declared.iter().any(|it| is_git_address(it)), lines().any(is_git));
    let remote = (
        declared
            .iter()
            .any(|it| it.starts_with("http") && it.contains("://") && !is_git_address(it)),
        lines().any(|line| contains_any(line, ADDRESS_IN_LOCK) && !is_git(line)),
    );
    for (setting, (is_declared, is_locked)) in [("allow-git", git), ("allow-remote", remote)] {
        let is_refused = match npmrc.last(setting).unwrap_or(if is_strict { "none" } else { "all" })
        {
            "all" => false,
            "root" => is_locked && !is_declared,
            _ => is_locked || is_declared,
        };
        if is_refused {
            let summary = format!("it needs a package that npm's `{setting}` does not allow");
            return Err(Diagnostic::new(summary).hint(refused_source(setting)));
        }
    }
    Ok(())
}

/// Returns the install command of the manager that the package needs. npm itself reads its own
/// locks and those of Yarn 1.
pub(super) fn other_manager(package: &Package) -> Option<&'static [&'static str]> {
    const PNPM: [&str; 5] =
        ["pnpm", "install", "--no-frozen-lockfile", "--prod=false", "--ignore-workspace"];
    if NPM_LOCKS.iter().any(|lock| package.has(lock)) {
        None
    } else if package.has("pnpm-workspace.yaml") {
        Some(&PNPM[..4])
    } else if package.has("pnpm-lock.yaml") {
        // Without `--ignore-workspace`, pnpm would install the workspace that the harness is in.
        Some(&PNPM)
    } else if package.has("yarn.lock") && !provider(package, "yarn").starts_with("yarn@") {
        Some(&["yarn", "install"])
    } else if package.has("bun.lock") || package.has("bun.lockb") {
        Some(&["bun", "install"])
    } else {
        None
    }
}
