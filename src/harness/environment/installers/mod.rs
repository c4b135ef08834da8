//! The variables that a toolkit's installers and builds get.
//!
//! An install runs the scripts of every dependency, so it gets none of the toolkit's secrets. It
//! gets the logins of the user's package indexes instead, which the server does not.

mod variables;

use std::collections::BTreeSet;
use std::path::Path;

pub use variables::InstallerVariables;

use super::indexes::{Toolchain, is_uv_login, named_in_requirements};
use super::wrappers::program_names;
use super::{OwnEnvironment, SIGNING_KEY, TOKEN, is_listed, is_passed_on};
use crate::Diagnostic;
use crate::harness::entry::expander::Expander;
use crate::harness::entry::fields::Fields;
use crate::harness::secrets::dotenv::Variables;
use crate::harness::secrets::placeholder::{has_placeholder, placeholder};
use crate::harness::secrets::sensitive::holds_secret;
use crate::harness::settings::json::Node;
use crate::harness::{Globs, Launch, Program, is_secret_name, read_json};
use crate::platform::path_syntax::{is_absolute, is_on_share};
use crate::util::secrets::Secrets;

/// This file marks a folder that an earlier `add` has taken out of a repository, since such a folder
/// has no `.git` to show that it was downloaded.
const DOWNLOAD_MARK: &str = ".downloaded-by-kitbag";

/// The settings of installers, compilers and the packages that download a program as they install.
#[rustfmt::skip]
const BUILD_SETTINGS: &[&str] = &[
    "NPM_CONFIG_*", "PNPM_*", "YARN_*", "BUN_*", "COREPACK_*", "NODE_OPTIONS", "NODE_PATH", "UV_*",
    "PIP_*", "PYTHONPATH", "CARGO_*", "RUSTFLAGS", "RUSTC_*", "RUSTUP_*", "GOFLAGS", "GOTOOLCHAIN",
    "CGO_*", "DOCKER_*", "CONTAINER_*", "CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS",
    "MAKEFLAGS", "CMAKE_*", "PKG_CONFIG_*", "LD_LIBRARY_PATH", "PLAYWRIGHT_*", "PUPPETEER_*",
    "ELECTRON_*", "PYENV_VERSION",
];
/// Under a name with one of these words, even a plain word or a number is part of a login.
const LOGIN_WORDS: &[&str] =
    &["login", "user", "username", "account", "session", "pin", "code", "passcode", "otp"];

/// Reads `installEnv`, fills in `launch.installers`, and takes the indexes' logins out of what the
/// server inherits. `inherit` is the entry's `inheritEnv`.
pub fn read(
    values: &mut Expander,
    fields: &Fields,
    launch: &mut Launch,
    inherit: Option<&Globs>,
) -> Result<(), Diagnostic> {
    let asked = values.read(fields.get("installEnv"), Node::globs)?.unwrap_or_default();
    let is_inherited_on_request = |name: &str| inherit.is_some_and(|globs| globs.matches(name));
    let mut server_env = launch.inherited.clone();
    server_env.extend(launch.env.clone());

    let mut installers = InstallerVariables::default();
    let secrets = values.sensitive.clone().finish();
    for (name, value) in &server_env {
        let is_own = launch.env.contains_key(name);
        let passes = if is_uv_login(name) {
            is_own
        } else if is_own || is_inherited_on_request(name) {
            is_for_installers(name, value, &secrets)
        } else {
            true
        };
        if passes {
            installers.env.insert(name.clone(), value.clone());
        }
    }
    add_index_logins(values, fields, launch, &server_env, &mut installers)?;
    add_asked_for(values, &asked, launch, &server_env, &mut installers)?;

    installers.withheld.extend(server_env.into_keys());
    installers.withheld.retain(|name| !installers.env.contains_key(name));
    // The launcher needs only what the server's own environment will lack.
    installers.for_launcher.retain(|name, _| !launch.env.contains_key(name));
    installers.for_launcher.retain(|name, value| {
        !is_passed_on(name) || without_login(name, value).as_ref() != Some(value)
    });
    launch.installers = installers;

    for (name, value) in std::mem::take(&mut launch.inherited) {
        if is_inherited_on_request(&name) {
            launch.inherited.insert(name, value);
        } else if let Some(value) = without_login(&name, &value) {
            launch.inherited.insert(name, value);
        }
    }
    Ok(())
}

/// Gives the installers the logins of every toolchain that the toolkit may use.
fn add_index_logins(
    values: &mut Expander,
    fields: &Fields,
    launch: &Launch,
    server_env: &Variables,
    installers: &mut InstallerVariables,
) -> Result<(), Diagnostic> {
    let launcher = toolchains_of_launcher(launch);
    let is_sandboxed = fields.get("sandbox").is_some_and(|node| node.flag() != Ok(false));
    let mut projects = Vec::new();
    // A sandboxed server that may write anywhere could have written the project's settings.
    if fields.get("sandbox").and_then(|it| it.get("write")).is_none_or(|it| it.items().is_empty()) {
        projects.push(values.context.location.base.as_path());
        if values.folder.is_none() {
            projects.push(launch.cwd.as_path());
        }
    }
    for toolchain in toolchains(values.folder, launch) {
        let logins = index_logins(values, toolchain, launch, &projects, server_env, installers)?;
        installers.env.extend(logins.clone());
        if launcher.contains(&toolchain) {
            // A sandboxed launcher cannot read the user's settings, so it has no use for the logins
            // that they name.
            let mut needed = if is_sandboxed { Variables::new() } else { logins };
            needed.extend(installers.env.clone().into_iter().filter(|it| is_passed_on(&it.0)));
            installers.for_launcher.extend(needed);
        }
    }
    Ok(())
}

/// Gives the installers every known variable that the globs of `installEnv` match.
fn add_asked_for(
    values: &mut Expander,
    asked: &Globs,
    launch: &Launch,
    server_env: &Variables,
    installers: &mut InstallerVariables,
) -> Result<(), Diagnostic> {
    let installs_at_start = !toolchains_of_launcher(launch).is_empty();
    let context = values.context;
    let mut known: BTreeSet<_> = server_env.keys().chain(context.environment.all.keys()).collect();
    known.extend(context.dotenv_values.keys().chain(context.secret_commands.keys()));
    let mut names: Vec<_> = known.into_iter().filter(|it| asked.matches(it)).cloned().collect();
    names.extend(values.values_file.keys().filter(|it| asked.matches(it)).cloned());
    for name in names {
        let own = server_env.get(&name).or(values.values_file.get(&name)).cloned();
        let value = if own.is_some() { own } else { users_value(values, &name)? };
        let Some(value) = value else { continue };
        values.sensitive.named(&name, &value);
        if installs_at_start {
            installers.for_launcher.insert(name.clone(), value.clone());
        }
        installers.not_for_folder.remove(&name);
        installers.env.insert(name.clone(), value);
        installers.asked_for.insert(name);
    }
    Ok(())
}

/// Gives the environment in which `add` looks a package up, before there is a toolkit. `stored` has
/// the variables of the harness's `.env`.
pub fn variables_for_lookup(home: &Path, project: &Path, stored: &Variables) -> Variables {
    let OwnEnvironment { all, mut allowed, .. } = OwnEnvironment::of_process();
    for toolchain in [Toolchain::Node, Toolchain::Python] {
        let mut names = toolchain.named_by_user(&all, home);
        names.extend(toolchain.named_in(project));
        names.extend(all.keys().filter(|name| toolchain.reads_as_login(name)).cloned());
        for name in names.into_iter().filter(|name| ![TOKEN, SIGNING_KEY].contains(&&**name)) {
            let value = all.get(&name).or(stored.get(&name)).filter(|it| !has_placeholder(it));
            allowed.extend(value.map(|value| (name, value.clone())));
        }
    }
    allowed
}

/// Gives the variables that one toolchain's index settings refer to, with their values. The
/// settings in the `projects` count as the user's.
fn index_logins(
    values: &mut Expander,
    toolchain: Toolchain,
    launch: &Launch,
    projects: &[&Path],
    server_env: &Variables,
    installers: &mut InstallerVariables,
) -> Result<Variables, Diagnostic> {
    let context = values.context;
    let shell = &context.environment.all;
    let is_downloaded = values.has_git_source || values.folder.is_some_and(is_downloaded);

    let mut by_user = toolchain.named_by_user(shell, context.home);
    for project in projects {
        by_user.extend(toolchain.named_in(project));
    }
    let mut by_toolkit = BTreeSet::new();
    if let Some(folder) = values.folder {
        by_toolkit.extend(toolchain.named_in(folder));
        if toolchain == Toolchain::Python {
            by_toolkit.extend(named_in_requirements(folder));
        }
    }
    by_user.extend(shell.keys().filter(|name| toolchain.reads_as_login(name)).cloned());
    by_toolkit.extend(launch.env.keys().filter(|name| toolchain.reads_as_login(name)).cloned());
    // An index can also be named in the arguments, or in a script's header.
    if toolchain == Toolchain::Python {
        by_toolkit.extend(shell.keys().filter(|name| is_uv_login(name)).cloned());
    }

    let mut logins = Variables::new();
    for name in by_user.union(&by_toolkit) {
        let own = launch.env.get(name).cloned();
        let is_set_for_installers = own.is_some() && installers.env.contains_key(name);
        let inherited = if is_uv_login(name) { None } else { server_env.get(name).cloned() };
        // A secret of the toolkit may only happen to have a name that the user's settings refer to,
        // as `GITHUB_TOKEN` often does. So the user's value comes first for those names.
        let value = if own.is_some() && (by_toolkit.contains(name) || is_set_for_installers) {
            own
        } else if by_user.contains(name) {
            users_value(values, name)?.or(own)
        } else if is_downloaded || [TOKEN, SIGNING_KEY].contains(&name.as_str()) {
            inherited
        } else {
            // A server can write its own folder, so the settings there get none of the stored
            // secrets.
            shell.get(name).cloned()
        };
        let Some(value) = value else {
            if shell.contains_key(name) || context.dotenv_values.contains_key(name) {
                installers.withheld.insert(name.clone());
            }
            continue;
        };
        if is_downloaded && server_env.get(name) != Some(&value) {
            installers.not_for_folder.insert(name.clone());
        }
        values.sensitive.stored(name, &value);
        logins.insert(name.clone(), value);
    }
    Ok(logins)
}

/// Looks a variable up in kitbag's environment, `kitbag.secrets` and the harnesses' `.env` files,
/// in that order.
fn users_value(values: &mut Expander, name: &str) -> Result<Option<String>, Diagnostic> {
    let context = values.context;
    if [TOKEN, SIGNING_KEY].contains(&name) {
        return Ok(None);
    }
    if let Some(value) = context.environment.get(name) {
        return Ok(Some(value.clone()));
    }
    if let Some(command) = context.secret_commands.get(name) {
        values.note_command(&command.clone()?);
        return Ok(Some(placeholder(name)));
    }
    // A value that was given to a toolkit is that toolkit's secret, and core's value does not stand
    // in for one that cannot be read.
    if context.stored.is_given(name) || context.stored.damaged.contains_key(name) {
        return Ok(None);
    }
    let value = context.dotenv_values.get(name).cloned();
    if let Some(value) = &value {
        values.sensitive.stored(name, value);
    }
    Ok(value)
}

/// Tells whether installers get one of the toolkit's own variables without `installEnv`. No rule
/// can recognise every secret, so only two kinds pass: a setting of the installers, and a value
/// that is plainly no secret.
fn is_for_installers(name: &str, value: &str, secrets: &Secrets) -> bool {
    if is_passed_on(name) {
        return true;
    }
    let is_login_word = |word: &str| {
        is_secret_name(word) || LOGIN_WORDS.contains(&word.to_ascii_lowercase().as_str())
    };
    let is_login =
        name.split('_').any(is_login_word) && !name.to_uppercase().ends_with("_USERCONFIG");
    if is_login || has_placeholder(value) || holds_secret(value) {
        return false;
    }
    let is_word = value.len() <= 12 && value.chars().all(|c| c.is_ascii_lowercase());
    let is_number = value.len() <= 5 && value.chars().all(|c| c.is_ascii_digit());
    let is_folder = is_absolute(value) && !is_on_share(value) && Path::new(value).is_dir();
    let is_plain = (is_word || is_number || is_folder) && secrets.mask(value) == value;
    is_plain || is_listed(BUILD_SETTINGS, name)
}

/// Gives what the server gets of an inherited variable. An index's address is kept without its
/// login, since a program that lacked the address would take packages of the same names from the
/// public index.
fn without_login(name: &str, value: &str) -> Option<String> {
    if is_uv_login(name) {
        return None;
    }
    let name = name.to_ascii_uppercase();
    if !["INDEX", "REGISTRY", "FIND_LINKS", "GOPROXY"].iter().any(|part| name.contains(part)) {
        return Some(value.into());
    }
    let mut parts = value.split("://");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(['/', ' ']).next().unwrap_or_default();
        let host_start = authority.rfind('@').map_or(0, |at| at + 1);
        kept = format!("{kept}://{}", &part[host_start..]);
    }
    Some(kept)
}

/// Tells whether a folder is a bundle or a clone, whose files are not the user's. A link to a
/// repository leads to the user's own checkout, so it does not count.
fn is_downloaded(folder: &Path) -> bool {
    folder.join(DOWNLOAD_MARK).exists()
        || (folder.join(".git").exists() && !folder.is_symlink())
        || !read_json(&folder.join("manifest.json"))["server"].is_null()
}

/// Lists the toolchains that may install something for this toolkit.
fn toolchains(folder: Option<&Path>, launch: &Launch) -> Vec<Toolchain> {
    let has = |file: &str| folder.is_some_and(|folder| folder.join(file).exists());
    let builder = launch.build.iter().flatten().next();
    // A build's command may start any installer.
    let builds_freely = builder.is_some_and(|program| program != "cargo");
    let launcher = toolchains_of_launcher(launch);
    let is_needed = |toolchain: &Toolchain| match toolchain {
        _ if builds_freely || launcher.contains(toolchain) => true,
        Toolchain::Node => has("package.json"),
        Toolchain::Python => {
            matches!(launch.program, Program::Python(_))
                || has("pyproject.toml")
                || has("requirements.txt")
        }
        Toolchain::Cargo => has("Cargo.toml"),
    };
    Toolchain::ALL.into_iter().filter(is_needed).collect()
}

/// Lists the toolchains with which the toolkit's command, or a script in it, may install packages
/// as it starts.
fn toolchains_of_launcher(launch: &Launch) -> Vec<Toolchain> {
    let words = program_names(launch);
    let runs = |programs: &[&str]| words.iter().any(|word| programs.contains(&&**word));
    let mut arguments = launch.args.iter().flat_map(|argument| argument.split(' '));
    let has_verb = arguments.any(|word| ["exec", "x", "dlx", "install", "ci"].contains(&word));
    let installs = |toolchain: &Toolchain| match toolchain {
        Toolchain::Node => {
            runs(&["npx", "bunx", "pnpx"]) || (runs(&["npm", "pnpm", "yarn", "bun"]) && has_verb)
        }
        Toolchain::Python => runs(&["uv", "uvx", "pipx", "pip", "pip3", "pixi", "poetry", "pdm"]),
        Toolchain::Cargo => runs(&["cargo"]),
    };
    Toolchain::ALL.into_iter().filter(installs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_installers_settings_and_plain_values_pass_unasked() {
        for (name, value, passes) in [
            ("PUPPETEER_SKIP_DOWNLOAD", "1", true),
            ("CFLAGS", "-O2 -g", true),
            ("NODE_ENV", "production", true),
            ("PIP_INDEX_URL", "https://me:s3cr3t!x@host/simple", true),
            ("UV_PUBLISH_TOKEN", "word", false),
            ("DB_LOGIN", "admin", false),
            ("SESSION_ID", "4711", false),
            ("HOOK", "https://host/a/b", false),
            ("ANYTHING", "hunter2", false),
            ("PLAYWRIGHT_DOWNLOAD_HOST", "https://me:s3cr3t!x@host", false),
        ] {
            assert_eq!(is_for_installers(name, value, &Secrets::default()), passes, "{name}");
        }
    }

    #[test]
    fn a_server_gets_an_index_s_address_without_its_login() {
        let listed = "a=https://me:pw@one/simple http://two/a@b";
        let kept = without_login("UV_INDEX", listed);
        assert_eq!(kept.as_deref(), Some("a=https://one/simple http://two/a@b"));
        let proxy = "http://me:pw@proxy";
        assert_eq!(without_login("HTTPS_PROXY", proxy).as_deref(), Some(proxy));
    }
}
