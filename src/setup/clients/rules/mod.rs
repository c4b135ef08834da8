//! A client's rules about tools, carried over to the names that the tools have in kitbag.

mod agent_files;
mod agent_paths;
pub mod front_matter;
mod read;
mod rewrite;

pub use super::interface::rule::{Decision, Rule, Tool, ToolLists, as_glob};
pub use agent_files::{AgentFile, AgentFiles};
pub use read::{approval_place, ask_despite_allowlist, is_in_hook, is_named_by_hook, rules_for};
pub use rewrite::{CALL_TOOLS, RuleEdits, ServerRules};
