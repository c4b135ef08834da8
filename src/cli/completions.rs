//! `kitbag completions`

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::{Cli, Context, Exit, Outcome, output};

/// Print a script that completes kitbag's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kitbag completions bash > ~/.local/share/bash-completion/completions/kitbag
  kitbag completions zsh > \"${fpath[1]}/_kitbag\"
  kitbag completions fish > ~/.config/fish/completions/kitbag.fish")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, context: &Context) -> Outcome {
        // Not straight to stdout, where a closed pipe would make it panic.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "kitbag", &mut script);
        let script = String::from_utf8_lossy(&script);
        if context.json {
            output::json(&json!({"script": script}));
        } else {
            output::verbatim(&script);
        }
        Ok(Exit::Success)
    }
}
