//! An entry's `tools`: what agents may do with a toolkit's tools, and how those are shown.

mod layer;
mod read;
mod rule;

pub use layer::layer;
#[cfg(test)]
pub use read::{ARGUMENT_KEYS, RULE_KEYS};
pub use read::{foreign_warnings, is_list_of_names, read, written};
pub use rule::{ArgumentRule, Origin, Policy, Rule, Rules, Sourced, ToolRule};
