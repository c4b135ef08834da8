//! The commands that bring a new machine or a fresh clone into working order.

mod ask_for_values;
mod offer_clients;
pub mod secret;
pub mod setup;

use clap::{Args, Command};

use crate::Diagnostic;

/// Makes another command of kitbag's from the words that a user would type after its name, so that
/// `setup` does exactly what that command does.
fn command_of<T: Args>(words: &[&str]) -> Result<T, Diagnostic> {
    let parser = T::augment_args(Command::new("kitbag")).no_binary_name(true);
    let parsed = parser.try_get_matches_from(words).and_then(|it| T::from_arg_matches(&it));
    parsed.map_err(|error| Diagnostic::new("a step of the setup cannot be run").cause(error))
}
