//! `kitbag completions`

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use serde_json::json;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandResult, Exit};
use crate::cli::terminal::output;

/// Print a script that completes kitbag's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag completions bash > ~/.local/share/bash-completion/completions/kitbag
  kitbag completions zsh > \"${fpath[1]}/_kitbag\"
  kitbag completions fish > ~/.config/fish/completions/kitbag.fish
  kitbag completions --manual > ~/.local/share/man/man1/kitbag.1")]
pub struct Completions {
    #[arg(required_unless_present = "manual")]
    shell: Option<Shell>,
    /// Print the manual page instead
    #[arg(long, conflicts_with = "shell")]
    manual: bool,
}

impl Completions {
    pub fn run(self, context: &CommandContext, mut kitbag: Command) -> CommandResult {
        // The script is gathered in memory, since clap_complete panics if it writes to a closed
        // pipe.
        let mut script = Vec::new();
        match self.shell {
            Some(shell) => clap_complete::generate(shell, &mut kitbag, "kitbag", &mut script),
            None => manual(&kitbag, &mut script)
                .map_err(|error| Diagnostic::new("there is no manual").cause(error))?,
        }
        let script = String::from_utf8_lossy(&script);
        if context.json {
            output::json(&json!({"script": script}));
        } else {
            output::verbatim(&script);
        }
        Ok(Exit::Success)
    }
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
