//! The names of toolkits, tools, profiles and secrets that a shell offers. They come from the
//! settings and the cached lists, so pressing Tab starts no toolkit.

use std::path::PathBuf;

use clap::{Arg, Command};
use clap_complete::{ArgValueCandidates, CompletionCandidate};

use crate::catalog::cache::Cached;
use crate::catalog::{Catalog, ListedToolkit};
use crate::harness::{Harnesses, Plan, Selection};
use crate::mcp::listing::Kind;
use crate::setup::NeededValue;
use crate::setup::clients::permission_files;
use crate::util::dirs::Dirs;

type Names = fn(&NameSources) -> Vec<String>;

struct NameSources {
    harnesses: Harnesses,
    plan: Plan,
    dirs: Dirs,
}

/// The first argument of these commands is a toolkit.
const TAKE_A_TOOLKIT: [&str; 17] = [
    "status", "sync", "logs", "trace", "check", "remove", "rename", "enable", "disable", "login",
    "logout", "lock", "outdated", "update", "rollback", "review", "sandbox",
];
/// The first argument of these commands is a tool.
const TAKE_A_TOOL: [&str; 5] = ["call", "tools", "allow", "ask", "deny"];

/// Tells each argument that takes such a name where its candidates come from.
pub fn with_candidates(kitbag: Command) -> Command {
    kitbag.mut_subcommands(|command| match command.get_name() {
        name if TAKE_A_TOOLKIT.contains(&name) => offering(command, Some(toolkits)),
        name if TAKE_A_TOOL.contains(&name) => offering(command, Some(|it| items(it, Kind::Tool))),
        "prompts" => offering(command, Some(|it| items(it, Kind::Prompt))),
        "secret" => command.mut_subcommands(|action| match action.get_name() {
            "remove" => offering(action, Some(stored_secrets)),
            _ => offering(action, Some(secrets)),
        }),
        _ => offering(command, None),
    })
}

/// Gives candidates to a command's first argument, and to its flags that take a name.
fn offering(command: Command, of_first: Option<Names>) -> Command {
    let first = command.get_positionals().next().map(Arg::get_id).cloned();
    command.mut_args(|argument| {
        let names: Option<Names> = match argument.get_long() {
            Some("toolkit") => Some(toolkits),
            Some("profile") => Some(|it| it.plan.options.profiles.keys().cloned().collect()),
            _ if first.as_ref() == Some(argument.get_id()) => of_first,
            _ => None,
        };
        match names {
            Some(names) => argument.add(ArgValueCandidates::new(move || candidates(names))),
            None => argument,
        }
    })
}

fn candidates(names: Names) -> Vec<CompletionCandidate> {
    let dirs = Dirs::from_env();
    let Ok(harnesses) = Harnesses::locate(&selection_on_the_line(), &dirs) else {
        return Vec::new();
    };
    let mut harnesses = harnesses.with_client_files(permission_files);
    let plan = harnesses.read();
    let mut names = names(&NameSources { harnesses, plan, dirs });
    // A shell puts a candidate on the command line as it is, and a stranger's project can choose
    // these names.
    let is_plain = |c: char| c.is_alphanumeric() || "-_./@".contains(c);
    names.retain(|name| name.chars().all(is_plain) && !name.starts_with('-'));
    names.sort();
    names.dedup();
    names.into_iter().map(CompletionCandidate::new).collect()
}

/// Finds the flags that choose the harnesses. clap cannot parse the line, since it is unfinished.
fn selection_on_the_line() -> Selection {
    let words: Vec<_> = std::env::args_os().collect();
    let value_of = |flag: &str| {
        // bash gives the `=` of `--flag=VALUE` as a word of its own.
        let mut rest = words.iter().skip_while(|word| *word != flag).skip(1);
        let mut joined =
            words.iter().filter_map(|word| word.to_str()?.strip_prefix(flag)?.strip_prefix('='));
        rest.find(|word| *word != "=").map(PathBuf::from).or(joined.next().map(PathBuf::from))
    };
    Selection {
        core: value_of("--core"),
        project: value_of("--project"),
        config: value_of("--config"),
    }
}

fn secrets(sources: &NameSources) -> Vec<String> {
    NeededValue::all(&sources.harnesses).into_iter().map(|value| value.name).collect()
}

fn stored_secrets(sources: &NameSources) -> Vec<String> {
    let mut values = NeededValue::all(&sources.harnesses);
    values.retain(|value| !value.stored_in.is_empty());
    values.into_iter().map(|value| value.name).collect()
}

fn toolkits(sources: &NameSources) -> Vec<String> {
    sources.plan.entries.iter().map(|entry| entry.name.clone()).collect()
}

fn items(NameSources { plan, dirs, .. }: &NameSources, kind: Kind) -> Vec<String> {
    let mut sources = Vec::new();
    for spec in plan.specs() {
        if let Some(list) = Cached::as_stored(dirs, spec).best("") {
            sources.push(ListedToolkit { spec: spec.clone(), listing: list.listing.clone() });
        }
    }
    Catalog::new(sources).entries(kind).map(|entry| entry.exposed.to_owned()).collect()
}
