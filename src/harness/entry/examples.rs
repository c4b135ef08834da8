//! Reads an entry's `examples`, the calls that `kitbag check` makes.

use super::expander::Expander;
use super::keys::EXAMPLE_KEYS;
use super::rules::exact_json;
use crate::Diagnostic;
use crate::harness::secrets::placeholder::has_placeholder;
use crate::harness::settings::json::{Node, Value};
use crate::harness::{Example, Examples, Plan};
use crate::mcp::Json;

const SAMPLE: &str = r#"[{"tool": "greet", "arguments": {"name": "Ada"}, "contains": "Ada"}]"#;

/// Reads the examples apart from the rest of the entry, so that neither a fault nor a variable in
/// them has any effect on the toolkit itself.
pub fn read(of_entry: &Expander, node: Option<&Node>) -> Result<Examples, Diagnostic> {
    let Some(node) = node else { return Ok(Examples::default()) };
    let Value::List(_) = node.value else { return Err(node.expected("a list", SAMPLE)) };
    let mut unused_plan = Plan::default();
    let mut values = Expander::new(of_entry.context, of_entry.folder, &mut unused_plan);
    values.toolkit = of_entry.toolkit;
    values.own.clone_from(&of_entry.own);
    values.shipped.clone_from(&of_entry.shipped);
    values.has_git_source = of_entry.has_git_source;
    values.values_file.clone_from(&of_entry.values_file);
    values.damaged_in_values_file.clone_from(&of_entry.damaged_in_values_file);
    let expanded = values.expand(node)?;
    let list = expanded.items().iter().map(example).collect::<Result<_, _>>()?;
    Ok(Examples { list, secrets: values.sensitive.finish() })
}

fn example(node: &Node) -> Result<Example, Diagnostic> {
    let Some(tool) = node.get("tool") else {
        return Err(node.expected("a list of objects that each name a `tool`", SAMPLE));
    };
    // A misspelt `contains` would make an example pass that should fail.
    if let Some(remark) = node.unknown_keys(&EXAMPLE_KEYS).first() {
        let hint = format!("the keys of an example are `{}`", EXAMPLE_KEYS.join("`, `"));
        return Err(Diagnostic::new(remark).hint(hint));
    }
    let arguments = match node.get("arguments") {
        Some(arguments) => arguments.members().map(|_| exact_json(arguments))?,
        None => Json::EMPTY,
    };
    if has_placeholder(arguments.text()) {
        let why = node.error("an example cannot use a secret from a command");
        return Err(why.hint("give that argument a fixed `value` in the tool's rule"));
    }
    let contains = node.get("contains").map(Node::text).transpose()?;
    Ok(Example { tool: tool.text()?, arguments, contains })
}
