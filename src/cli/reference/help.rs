//! What `kitbag --help` and a plain `kitbag` print.

use std::fmt::Write;

use clap::Command;

/// The commands, by what a user wants to do. A test checks that each stands here once.
const GROUPS: [(&str, &[&str]); 8] = [
    ("Get started", &["setup", "import", "connect", "disconnect"]),
    (
        "Choose toolkits",
        &["find", "add", "remove", "rename", "enable", "disable", "secret", "login", "logout"],
    ),
    ("Use them", &["tools", "call", "run", "prompts", "resources"]),
    ("See what happens", &["status", "sync", "logs", "history", "dashboard", "doctor"]),
    ("Write a toolkit", &["new", "check", "trace"]),
    ("Decide what may run", &["allow", "ask", "deny", "approve", "sandbox", "review", "trust"]),
    ("Keep versions", &["lock", "outdated", "update", "rollback", "prune"]),
    ("Run a host, and more", &["serve", "stop", "completions", "schema"]),
];

/// A plain `kitbag` prints this.
pub const WHERE_TO_START: &str = "\
kitbag runs your MCP servers, and serves them to every agent as one.

On a new machine, or in a fresh clone:
  kitbag setup                      asks for what is missing, and connects your agents

Then:
  kitbag find postgres              look for a server
  kitbag add pypi:mcp-server-time   add one
  kitbag new notes --python         write your own
  kitbag status                     see what runs, and why something does not

`kitbag --help` lists every command.
";

/// Replaces clap's one list of commands with [`GROUPS`], since clap has no headings for commands.
pub fn with_groups(kitbag: Command) -> Command {
    let heading = *kitbag.get_styles().get_header();
    let literal = *kitbag.get_styles().get_literal();
    let names = kitbag.get_subcommands().map(Command::get_name);
    let width = names.map(str::len).max().unwrap_or_default();
    let mut groups = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(groups, "{heading}{title}:{heading:#}");
        for command in names.iter().filter_map(|name| kitbag.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(groups, "  {literal}{name:width$}{literal:#}  {about}");
        }
        groups.push('\n');
    }
    kitbag.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}\
         {heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}
