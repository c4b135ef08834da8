//! `kitbag completions`

use std::io::{self, Write};

use clap::Command;
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, Shell};
use clap_mangen::Man;
use serde_json::json;

use super::candidates::with_candidates;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandResult, Exit};
use crate::cli::terminal::output;

/// The script of `completions` runs kitbag at each Tab, with the shell's name in this variable.
const SHELL_VARIABLE: &str = "KITBAG_COMPLETE";
/// zsh runs a file in its `fpath` as the function that completes, so that file must also complete.
const COMPLETE_IF_AUTOLOADED: &str =
    "[[ $funcstack[1] != _kitbag ]] || _clap_dynamic_completer_kitbag \"$@\"";

/// Print a script that completes commands, toolkits and tools in a shell
#[derive(clap::Args)]
#[command(after_help = "\
The script asks the `kitbag` on your PATH at each Tab. It completes the names of toolkits, \
profiles and secrets, and of the tools and prompts that have been listed before. It starts no toolkit.

Examples:
  kitbag completions bash > ~/.local/share/bash-completion/completions/kitbag
  kitbag completions zsh > \"${fpath[1]}/_kitbag\"
  kitbag completions fish > ~/.config/fish/completions/kitbag.fish
  kitbag completions --manual > ~/.local/share/man/man1/kitbag.1")]
pub struct Completions {
    /// The shell to print the script for
    #[arg(required_unless_present = "manual")]
    shell: Option<Shell>,
    /// Print the manual page instead
    #[arg(long, conflicts_with = "shell")]
    manual: bool,
}

impl Completions {
    pub fn run(self, context: &CommandContext, kitbag: Command) -> CommandResult {
        let mut script = Vec::new();
        let written = match self.shell {
            Some(shell) => registration(shell, &mut script),
            None => manual(&kitbag, &mut script),
        };
        written.map_err(|error| Diagnostic::new("the text could not be made").cause(error))?;
        let script = String::from_utf8_lossy(&script);
        if context.json {
            output::json(&json!({"script": script}));
        } else {
            output::verbatim(&script);
        }
        Ok(Exit::Success)
    }
}

/// If a shell has run kitbag to complete a word, this prints the candidates and ends the process.
pub fn complete_if_asked(kitbag: fn() -> Command) {
    CompleteEnv::with_factory(|| with_candidates(kitbag())).var(SHELL_VARIABLE).complete();
}

/// Writes the script that makes a shell ask the `kitbag` on its `PATH` for candidates.
fn registration(shell: Shell, script: &mut Vec<u8>) -> io::Result<()> {
    let shells = Shells::builtins();
    let completer = shells.completer(&shell.to_string()).ok_or(io::ErrorKind::Unsupported)?;
    completer.write_registration(SHELL_VARIABLE, "kitbag", "kitbag", "kitbag", script)?;
    if shell == Shell::Zsh {
        writeln!(script, "{COMPLETE_IF_AUTOLOADED}")?;
    }
    Ok(())
}

/// Writes the manual as one page, with a section for each command.
fn manual(kitbag: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let top = Man::new(kitbag.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_options_section(page)?;
    for command in kitbag.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("kitbag {}", command.get_name());
        let part = Man::new(command.clone().bin_name(&name));
        let mut text = Vec::new();
        part.render_description_section(&mut text)?;
        part.render_synopsis_section(&mut text)?;
        part.render_options_section(&mut text)?;
        if command.get_after_help().is_some() {
            part.render_extra_section(&mut text)?;
        }
        writeln!(page, ".SH \"{}\"", name.to_uppercase())?;
        let text = String::from_utf8_lossy(&text).replace(".SH EXTRA", ".PP");
        page.extend(text.replace("\n.SH ", "\n.SS ").bytes());
    }
    Ok(())
}
