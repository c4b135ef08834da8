//! An entry's `tools`: what agents may do with a toolkit's tools, and how those are shown.

mod keys;
mod layer;
mod read;
mod rule;

pub use keys::RuleKeys;
pub use layer::layer;
pub use read::{exact_json, foreign_warnings, is_list_of_names, read, written};
pub use rule::{ArgumentRule, Origin, Policy, Rule, Rules, Sourced, ToolRule};
