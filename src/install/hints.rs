//! Finds a hint in the last output of a failed install or start.

use std::collections::BTreeSet;
use std::path::Path;

use super::kind::{Kind, UvxCommand};
use crate::Diagnostic;
use crate::harness::{ExampleVariable, Spec};
use crate::platform::path_syntax::is_absolute;
use crate::platform::process::was_killed_outright;
use crate::process::{Command, Exit};

/// The hints for a failed install, each after the phrases that call for it.
const INSTALL_HINTS: &[(&[&str], &str)] = &[
    (&["No space left", "ENOSPC"], "free some disk space"),
    (PATH_TOO_LONG, ALLOW_LONG_PATHS),
    (
        &[
            "CERTIFICATE_VERIFY_FAILED",
            "invalid peer certificate",
            "SELF_SIGNED_CERT",
            "UNABLE_TO_GET_ISSUER",
            "UNABLE_TO_VERIFY",
        ],
        "name your certificate authority's file in SSL_CERT_FILE, PIP_CERT and NODE_EXTRA_CA_CERTS",
    ),
    (
        &[
            "ENOTFOUND",
            "EAI_AGAIN",
            "ECONNREFUSED",
            "ETIMEDOUT",
            "dns error",
            "Connection refused",
            "Failed to establish a new connection",
            "Network is unreachable",
            "operation timed out",
        ],
        "check the network, and HTTPS_PROXY if you need a proxy; then run `kitbag sync`",
    ),
    (
        &["E401", "E403", "401 Unauthorized", "403 Forbidden"],
        "check the package's name, and your access to it",
    ),
    (
        &[
            "E404",
            "ETARGET",
            "not found in the package registry",
            "No matching distribution",
            "no version of",
        ],
        "check the name and version of that dependency",
    ),
    (
        &["ERESOLVE", "ResolutionImpossible", "No solution found"],
        "loosen the versions that conflict",
    ),
    (
        &["ESTRICTALLOWSCRIPTS"],
        "if you trust those scripts, name their packages in `allow-scripts` in ~/.npmrc, or for a \
         folder in `allowScripts` in its package.json",
    ),
    (&["error TS", "error[E"], "correct the source, then run `kitbag sync`"),
    (&["gyp ERR", "linker `cc` not found", "command 'gcc' failed"], "install a C and C++ compiler"),
    (
        &[": not found", "command not found", "is not recognized as an internal or external"],
        "add the missing program to the toolkit's dependencies",
    ),
];

/// The phrases of a failure that no withheld variable can have caused.
const UNRELATED_TO_VARIABLES: &[&str] = &[
    "No space left",
    "ENOSPC",
    "ENOTFOUND",
    "EAI_AGAIN",
    "ECONNREFUSED",
    "dns error",
    "ETARGET",
    "ERESOLVE",
    "ResolutionImpossible",
    "EINTEGRITY",
    "Hash mismatch",
    "EALLOW",
    "ESTRICTALLOWSCRIPTS",
];
/// The most variables that a hint lists.
const MOST_NAMED: usize = 8;

/// The codes with which npm refuses a package for where it comes from, each with its setting.
const REFUSED_SOURCES: [(&str, &str); 4] = [
    ("EALLOWGIT", "allow-git"),
    ("EALLOWREMOTE", "allow-remote"),
    ("EALLOWFILE", "allow-file"),
    ("EALLOWDIRECTORY", "allow-directory"),
];

const PATH_TOO_LONG: &[&str] =
    &["WinError 206", "os error 206", "filename or extension is too long", "Long Path support"];
const ALLOW_LONG_PATHS: &str = "turn on Windows' setting `LongPathsEnabled`, or set XDG_STATE_HOME \
     to a folder with a short path";

const START_HINTS: &[(&[&str], &str)] = &[
    (PATH_TOO_LONG, ALLOW_LONG_PATHS),
    (
        &["NODE_MODULE_VERSION"],
        "a native module was built for another Node: run `kitbag sync` to install it again",
    ),
    (
        &["EADDRINUSE", "ddress already in use"],
        "if the last version holds the port, set `\"exclusive\": true`, or use `${PORT}`",
    ),
    (
        &["ERR_UNKNOWN_BUILTIN_MODULE", "ERR_UNKNOWN_FILE_EXTENSION", "ERR_REQUIRE_ESM"],
        "it probably needs a newer Node",
    ),
    (
        &["Invalid package config", "ERR_INVALID_PACKAGE_CONFIG", "package.json: "],
        "Node wants package.json as plain JSON: UTF-8, no comments, no trailing commas",
    ),
    (&["usage: ", "Usage: "], "it seems to expect arguments: give them as `args`"),
];

/// The errors that code written for version 1 of the Python SDK meets in version 2.
const MCP_1: &[&str] = &[
    "No module named 'mcp.",
    "' from 'mcp'",
    "' from 'mcp.",
    "module 'mcp.types' has no",
    "'Server' object has no attribute",
];
/// The phrases, in lower case, with which servers say that a variable is not set.
const MISSING: &[&str] = &[
    "keyerror",
    "not set",
    "must be set",
    "required",
    "missing",
    "not defined",
    "not configured",
    "not provided",
    "not found",
    "please set",
    "please provide",
    "environment variable",
    "env var",
];

pub(super) fn failed_install(label: &str, exit: &Exit) -> Diagnostic {
    let refused = REFUSED_SOURCES.iter().find(|(code, _)| exit.stderr.contains(code));
    let hint = refused.map(|(_, setting)| refused_source(setting));
    failure(&format!("`{label}`"), exit, hint.or_else(|| listed_hint(INSTALL_HINTS, &exit.stderr)))
}

/// Returns the hint for a package that npm's `setting`, such as `allow-git`, keeps out.
pub(super) fn refused_source(setting: &str) -> String {
    format!(
        "if you trust that package, put `{setting}=root` in ~/.npmrc or in the project's or \
         folder's .npmrc; for a dependency of a dependency, it has to be `{setting}=all`"
    )
}

/// Returns the hint for a failed install or build that may have needed one of the `withheld`
/// variables.
pub(super) fn withheld_variables(withheld: &BTreeSet<String>, exit: &Exit) -> Option<String> {
    let mut names: Vec<_> = withheld.iter().map(String::as_str).collect();
    let is_mentioned = |name: &&str| {
        exit.stderr.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|it| it == *name)
    };
    if names.iter().any(is_mentioned) {
        names.retain(is_mentioned);
    } else if names.is_empty() || contains_any(&exit.stderr, UNRELATED_TO_VARIABLES) {
        return None;
    }
    if names.len() > MOST_NAMED {
        names.truncate(MOST_NAMED);
        names.push("…");
    }
    let names = names.join(", ");
    Some(format!("installers and builds do not get {names}; name what they need in `installEnv`"))
}

/// Says how to give a toolkit a variable. `kitbag secret set` reaches only one that asks for it.
fn how_to_set(spec: &Spec, name: &str) -> String {
    let by_hand = format!("set {name} in {}", spec.env_home.display());
    let Some(folder) = &spec.folder else { return by_hand };
    if ExampleVariable::all_in(folder).into_iter().any(|(asked, _)| asked == name) {
        format!("run `kitbag secret set {name}`, or {by_hand}")
    } else {
        by_hand
    }
}

/// Explains a failed start. `skipped_scripts` is the hint about install scripts that have not run.
pub(super) fn failed_start(
    label: &str,
    command: &Command,
    spec: &Spec,
    exit: &Exit,
    skipped_scripts: Option<&str>,
) -> Diagnostic {
    let stderr = exit.stderr.as_str();
    let hint = (old_sdk(spec, stderr))
        .or_else(|| command.hint_for(stderr))
        // A module that a skipped script would have built is not one to add to the dependencies.
        .or_else(|| missing_module(spec, stderr).filter(|_| skipped_scripts.is_none()))
        .or_else(|| {
            let name = unset_variable(stderr, |name| command.env.contains_key(name))?;
            Some(how_to_set(spec, name))
        })
        .or_else(|| listed_hint(START_HINTS, stderr))
        .or_else(|| by_status(exit));
    match skipped_scripts {
        Some(skipped) => failure(label, exit, hint).also_hint(skipped),
        None => failure(label, exit, hint),
    }
}

fn failure(label: &str, exit: &Exit, hint: Option<String>) -> Diagnostic {
    let mut failure = Diagnostic::new(format!("{label} {exit}"));
    if !exit.stderr.is_empty() {
        failure = failure.cause(&exit.stderr);
    }
    match hint {
        Some(hint) => failure.hint(hint),
        None => failure,
    }
}

pub(super) fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn listed_hint(hints: &[(&[&str], &str)], output: &str) -> Option<String> {
    hints.iter().find(|(phrases, _)| contains_any(output, phrases)).map(|(_, hint)| (*hint).into())
}

fn old_sdk(spec: &Spec, stderr: &str) -> Option<String> {
    if !contains_any(stderr, MCP_1) {
        return None;
    }
    let launch = spec.launch.as_ref()?;
    let before_options = match Kind::of(launch) {
        Kind::Uvx { program, .. } | Kind::UnparsedRunner { program } => {
            UvxCommand::words_before(Path::new(program), &launch.args)
        }
        Kind::PythonFolder(_) | Kind::NodeFolder | Kind::Npx { .. } | Kind::Command { .. } => None,
    };
    let remedy = match before_options {
        Some([]) => r#"put `"--with", "mcp<2"` first in its `args`"#,
        Some(_) => r#"put `"--with", "mcp<2"` after `"run"` in its `args`"#,
        None => "add `mcp<2` to its dependencies",
    };
    Some(format!("it seems written for version 1 of `mcp`: {remedy}"))
}

fn missing_module(spec: &Spec, stderr: &str) -> Option<String> {
    let markers = ["No module named '", "Cannot find package '", "Cannot find module '"];
    let (_, rest) = markers.iter().find_map(|marker| stderr.rsplit_once(marker))?;
    let (module, _) = rest.split_once('\'')?;
    Some(match &spec.folder {
        _ if module.starts_with('.') || is_absolute(module) => {
            format!("check that {module} exists, or is built")
        }
        Some(folder) => format!(
            "add the package that provides `{module}` to the dependencies in {}",
            folder.display()
        ),
        None => format!("install the package that provides `{module}`"),
    })
}

/// Finds the name of an unset variable: a word in capitals, on a line that says that something is
/// missing.
fn unset_variable(stderr: &str, is_set: impl Fn(&str) -> bool) -> Option<&str> {
    let is_variable = |word: &str, line: &str| {
        word.starts_with(|c: char| c.is_ascii_uppercase())
            && !word.contains(|c: char| c.is_ascii_lowercase())
            && (word.contains('_') || line.starts_with("KeyError"))
            && !contains_any(word, &["ERR_", "_NOT_FOUND"])
    };
    let mut lines = stderr.lines().rev().filter(|line| contains_any(&line.to_lowercase(), MISSING));
    lines.find_map(|line| {
        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.find(|word| is_variable(word, line) && !is_set(word))
    })
}

fn by_status(exit: &Exit) -> Option<String> {
    let hint = match exit.status.code() {
        Some(0) => {
            "it ended without serving MCP on stdio: have it run its server, or name the right \
             entry with `command` and `args`"
        }
        _ if was_killed_outright(exit.status) => "the system may have run out of memory",
        _ => return None,
    };
    Some(hint.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unset_variable_is_found_in_each_language_s_words() {
        for (stderr, expected) in [
            ("  os.environ[x]\nKeyError: 'TOKEN'", Some("TOKEN")),
            ("Error: SLACK_TOKEN environment variable is required", Some("SLACK_TOKEN")),
            ("ERROR Please set IS_SET and TEAM_ID", Some("TEAM_ID")),
            ("KeyError: 'name'", None),
            ("ERROR: file not found, code MODULE_NOT_FOUND", None),
            ("Using BASE_URL", None),
        ] {
            assert_eq!(unset_variable(stderr, |name| name == "IS_SET"), expected, "{stderr}");
        }
    }
}
