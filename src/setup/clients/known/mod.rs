//! The clients that kitbag knows, with one file for each.
//!
//! To add a client, copy the file of a similar one, and list it in [`ALL_CLIENTS`].

mod claude_code;
mod claude_desktop;
mod cline;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod opencode;
mod vscode;
mod windsurf;
mod zed;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::interface::ClientApp;

/// `import` reads the clients in this order, so an earlier one keeps a name that two of them use.
pub static ALL_CLIENTS: &[&ClientApp] = &[
    &claude_code::CLIENT,
    &claude_desktop::CLIENT,
    &cursor::CLIENT,
    &vscode::CLIENT,
    &windsurf::CLIENT,
    &gemini::CLIENT,
    &zed::CLIENT,
    &codex::CLIENT,
    &opencode::CLIENT,
    &copilot::CLIENT,
    &cline::CLIENT,
];

impl ValueEnum for &'static ClientApp {
    fn value_variants<'a>() -> &'a [Self] {
        ALL_CLIENTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.id).aliases(self.aliases))
    }
}
