//! Describes what, besides the files, decides which toolkits a process runs and how. Two processes
//! on the same harnesses may still run different things, because of `${workspaceFolder}`, their
//! variables or trust.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::environment::wrappers::is_wrapper;
use super::environment::{SIGNING_KEY, TOKEN, is_passed_on};
use super::secrets::dotenv::Variables;
use super::{Plan, Program, Spec};
use crate::mcp::Json;
use crate::util::files::digest;

/// A shell sets these for its own use, and `"inheritEnv": true` passes them on with the rest.
const SHELL_VARIABLES: [&str; 4] = ["_", "SHLVL", "PWD", "OLDPWD"];
/// These variables differ from one terminal, window or login to the next. A final `*` stands for
/// any ending.
#[rustfmt::skip]
const TERMINAL_VARIABLES: &[&str] = &[
    "TERM", "TERM_*", "TERMINFO*", "COLORTERM", "COLORFGBG", "COLUMNS", "LINES", "LS_COLORS",
    "LSCOLORS", "PS1", "PS2", "TTY", "GPG_TTY", "SSH_TTY", "SSH_CLIENT", "SSH_CONNECTION", "WINDOW",
    "WINDOWID", "STY", "TMUX", "TMUX_PANE", "ZELLIJ*", "ITERM_*", "LC_TERMINAL*", "KITTY_*",
    "WEZTERM_*", "ALACRITTY_*", "GHOSTTY_*", "KONSOLE_*", "GNOME_TERMINAL_*", "VTE_VERSION",
    "WT_SESSION", "WT_PROFILE_ID", "WSL_INTEROP", "XDG_SESSION_ID", "XDG_VTNR", "SECURITYSESSIONID",
    "SHELL_SESSION_ID", "STARSHIP_SESSION_KEY", "ATUIN_SESSION", "ATUIN_HISTORY_ID",
    "FNM_MULTISHELL_PATH", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID",
];
/// Claude Code names its project in this variable, and some servers work there.
const AGENT_PROJECT: &str = "CLAUDE_PROJECT_DIR";

/// Given a command's name, a `PATH` and a home folder, this gives the files that would be run.
pub type FindPrograms = fn(&str, Option<&str>, &Path) -> Vec<PathBuf>;

/// The folders are `OsString`s, since those can be sent to a host even if they are not UTF-8.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Surroundings {
    pub(super) working_dir: OsString,
    pub(super) home: OsString,
    /// The state folder holds the logins and the data that toolkits run with.
    pub(super) state: OsString,
    pub(super) variables: Variables,
    /// This is true if a flag has named the project, which trusts it.
    pub(super) is_named: bool,
}

impl Surroundings {
    /// Two processes with the same digest run the same thing, whatever the settings say.
    pub fn digest(&self) -> String {
        digest([Json::of(self).bytes()])
    }

    /// Tells whether `other` works outside the project that spawned toolkits are told of in these
    /// surroundings.
    fn is_in_another_project_than(&self, other: &Self) -> bool {
        match (self.variables.get(AGENT_PROJECT), other.variables.get(AGENT_PROJECT)) {
            (Some(own), Some(others)) => own != others,
            (Some(own), None) => !Path::new(&other.working_dir).starts_with(own),
            (None, Some(others)) => !Path::new(&self.working_dir).starts_with(others),
            (None, None) => false,
        }
    }

    /// Finds the files that a toolkit's command, build and secret commands would run here.
    fn programs(&self, spec: &Spec, find: FindPrograms) -> Vec<Vec<PathBuf>> {
        let own_path = self.variables.get("PATH");
        let mut commands = Vec::new();
        for secret in &spec.secret_commands {
            commands.push((secret.words.clone(), own_path));
        }
        if let Some(launch) = &spec.launch {
            let path = launch.env.get("PATH").or(own_path);
            match &launch.program {
                Program::Command(name) => {
                    let mut words = vec![name.clone()];
                    words.extend_from_slice(&launch.args);
                    commands.push((words, path));
                }
                Program::Node => commands.push((vec!["node".into()], path)),
                // A Python toolkit runs in an environment that kitbag has installed, so `PATH` does
                // not choose its program.
                Program::Python(_) => {}
            }
            commands.extend(launch.build.clone().map(|words| (words, path)));
        }
        let mut programs = Vec::new();
        for (words, path) in commands {
            for name in program_names(&words) {
                programs.push(find(name, path.map(String::as_str), Path::new(&self.home)));
            }
        }
        programs
    }

    /// Gives the variables on which the output of a toolkit's secret commands may depend. A command
    /// gets nearly all variables, and kitbag cannot tell which of them it reads.
    fn given_to_secret_commands(&self, spec: &Spec) -> Variables {
        if spec.secret_commands.is_empty() {
            return Variables::default();
        }
        let is_named = |name: &str| {
            let spellings = [format!("${name}"), format!("${{{name}")];
            let mut words = spec.secret_commands.iter().flat_map(|secret| &secret.words);
            words.any(|word| spellings.iter().any(|spelling| word.contains(spelling)))
        };
        let mut given = self.variables.clone();
        // `PATH` is compared by the programs that are found on it, and a command never gets the
        // other two.
        given.retain(|name, _| !["PATH", TOKEN, SIGNING_KEY].contains(&&**name));
        given.retain(|name, _| !differs_between_terminals(name) || is_named(name));
        given
    }
}

/// Lists the toolkits that only one of two processes would run, or that they would run differently.
/// Each plan was read in the surroundings that are paired with it.
pub(super) fn differing_toolkits(
    (own_plan, own): (&Plan, &Surroundings),
    (other_plan, other): (&Plan, &Surroundings),
    find: FindPrograms,
) -> Vec<Arc<Spec>> {
    let is_another_project = own.is_in_another_project_than(other);
    let mut others: HashMap<_, _> = other_plan.specs().map(|spec| (&spec.name, spec)).collect();
    let mut differing = Vec::new();
    for spec in own_plan.specs() {
        let is_alike = others.remove(&spec.name).is_some_and(|theirs| {
            without_common_variables(theirs) == without_common_variables(spec)
                && other.programs(theirs, find) == own.programs(spec, find)
                && other.given_to_secret_commands(theirs) == own.given_to_secret_commands(spec)
        });
        if !is_alike || own.state != other.state || (is_another_project && spec.launch.is_some()) {
            differing.push(spec.clone());
        }
    }
    differing.extend(others.into_values().cloned());
    differing.sort_by(|a, b| a.name.cmp(&b.name));
    differing
}

/// Gives a spec without the variables that every toolkit gets, such as `PATH` and `TERM`. Those
/// differ between any shell and any agent, and choose no account, folder or server.
fn without_common_variables(spec: &Spec) -> Spec {
    let mut spec = spec.clone();
    spec.secrets = Default::default();
    if let Some(launch) = &mut spec.launch {
        // The installers' variables do not affect what the server acts on.
        launch.installers = Default::default();
        launch
            .inherited
            .retain(|name, _| !is_passed_on(name) && !SHELL_VARIABLES.contains(&&**name));
    }
    spec
}

/// Lists the program of a command line and, if that is a wrapper, every word that could name
/// another program.
fn program_names(words: &[String]) -> Vec<&str> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let mut names = vec![program.as_str()];
    if is_wrapper(program) {
        let is_separator = |c: char| c.is_whitespace() || ";&|()`'\"".contains(c);
        let parts = arguments.iter().flat_map(|argument| argument.split(is_separator));
        names.extend(parts.filter(|part| !part.is_empty()));
    }
    names
}

fn differs_between_terminals(name: &str) -> bool {
    let fits = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    SHELL_VARIABLES.contains(&name) || TERMINAL_VARIABLES.iter().copied().any(fits)
}
