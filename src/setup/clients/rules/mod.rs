//! A client's rules about tools, carried over to the names that the tools have in kitbag.

mod agent_files;
mod agent_paths;
pub mod front_matter;
mod permission_files;
mod read;
mod rule_edits;
mod server_rules;

pub use super::interface::rule::{ClientRule, Decision, ListedTool, ToolLists, as_glob};
pub use agent_files::{AgentFile, AgentFiles};
pub use permission_files::permission_files;
pub use read::{approval_place, ask_despite_allowlist, is_in_hook, is_named_by_hook, rules_for};
pub use rule_edits::RuleEdits;
pub use server_rules::{CALL_TOOLS, ServerRules};
