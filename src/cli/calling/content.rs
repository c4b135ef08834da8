//! Printing what a tool, a prompt or a resource gives.

use crate::Diagnostic;
use crate::cli::terminal::output;
use crate::mcp::{Object, protocol};

/// Prints a block's text, or else says what kind of block it is.
pub fn print_block(block: &Object) {
    let inner = block.object("resource").unwrap_or_else(|| block.clone());
    match inner.str("text") {
        Some(text) => output::verbatim(&text),
        None => {
            let facts = [block.str("type"), inner.str("mimeType"), inner.str("uri")];
            let facts: Vec<_> = facts.into_iter().flatten().collect();
            output::line(&format!("[{}; --json shows it]", facts.join(", ")));
        }
    }
}

/// Fails for a result that stands for a question, which only a command with no terminal gets.
pub fn check_finished(subject: &str, result: &Object) -> Result<(), Diagnostic> {
    if !protocol::needs_input(result) {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "{subject} asks a question, and there is no terminal to answer it"
    ))
    .hint("run the command at a terminal, with neither stdin nor stderr redirected"))
}

/// Gives the first line of an item's description, for a table.
pub fn summary(item: &Object) -> String {
    let description = item.str("description").unwrap_or_default();
    description.trim().lines().next().unwrap_or_default().to_owned()
}
