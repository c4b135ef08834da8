//! Reading a client's rules about tools, with the functions that the client's own file provides.

use serde_json::Value;

use super::server_rules::ServerRules;
use crate::setup::clients::interface::rule::{ClientRule, ListedTool, Place};
use crate::setup::clients::interface::rule_reader::RuleReader;
use crate::setup::clients::servers::config::ClientConfig;

/// Reads the rules that may concern a server, whose entry in the client is `written`. `kitbag` is
/// the name of kitbag's entry there.
pub fn rules_for<'a>(
    config: &ClientConfig,
    kitbag: &'a str,
    (server, written): (&'a str, &Value),
    tools: &'a [ListedTool],
) -> ServerRules<'a> {
    let reader = RuleReader { server, written, tools, ..reader_for_kitbag(config, kitbag) };
    let rules = (config.client.rules.read)(&reader);
    ServerRules { client: config.client, kitbag, server, tools, rules }
}

/// Gives the place for a rule that keeps the client from asking about one of kitbag's tools, if
/// the client has such rules.
pub fn approval_place(config: &ClientConfig, kitbag: &str) -> Option<Place> {
    (config.client.rules.approval_place)(&reader_for_kitbag(config, kitbag))
}

/// Gives a rule that makes the client ask, although kitbag is on its list of allowed servers.
pub fn ask_despite_allowlist(config: &ClientConfig, kitbag: &str) -> Option<ClientRule> {
    let allowlist = config.client.rules.server_allowlist.as_ref()?;
    (allowlist.ask_rule)(&reader_for_kitbag(config, kitbag))
}

/// Tells whether a hook's matcher names the server's tools. The hook's script may name them too, so
/// kitbag never rewrites a hook.
pub fn is_named_by_hook(config: &ClientConfig, server: &str) -> bool {
    is_in_hook(config, config.client.tool_name(server, "").trim_end_matches('_'))
}

/// Tells whether a hook's matcher contains this name, or this start of a name.
pub fn is_in_hook(config: &ClientConfig, name: &str) -> bool {
    config.hooks().any(|(_, hook)| hook["matcher"].as_str().is_some_and(|it| it.contains(name)))
}

fn reader_for_kitbag<'a>(config: &'a ClientConfig, kitbag: &'a str) -> RuleReader<'a> {
    RuleReader {
        files: &config.rule_files,
        tool_name: config.client.rules.tool_name,
        kitbag,
        kitbag_section: &config.sections[0],
        server: kitbag,
        written: &Value::Null,
        tools: &[],
    }
}
