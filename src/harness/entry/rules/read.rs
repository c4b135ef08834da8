//! Reads an entry's `tools`. Whatever is not understood is an error, since it may have been meant
//! as a limit.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;

use super::keys::{ANNOTATION_KEYS, ARGUMENT_KEYS, RULE_KEYS};
use super::rule::{ArgumentRule, Origin, Policy, Rule, Sourced, ToolRule};
use crate::Diagnostic;
use crate::harness::secrets::placeholder::has_placeholder;
use crate::harness::settings::json::{Node, Value};
use crate::mcp::{Json, Object};

/// Codex writes this key where kitbag has a rule. It gets a warning and no error.
const APPROVAL_MODE: &str = "approval_mode";
const POLICIES: [(&str, Policy); 3] =
    [("allow", Policy::Allow), ("ask", Policy::Ask), ("deny", Policy::Deny)];

/// Reads the rules in `tools`, whose variables have been expanded already.
pub fn read(tools: &Node, home: &Path) -> Result<Vec<Rule>, Diagnostic> {
    if is_foreign_list(tools) {
        return Ok(Vec::new());
    }
    let example = r#"{"delete_*": {"policy": "deny"}}"#;
    tools.members().map_err(|_| tools.expected("an object of rules", example))?;
    members(tools)?.into_iter().map(|node| rule(node, home)).collect()
}

/// Writes the rules as text, unexpanded, so that two versions can be compared. The text is empty if
/// there are none.
pub fn written(tools: Option<&Node>) -> String {
    let text = |tools: &Node| match tools.members() {
        Ok(rules) => {
            rules.iter().map(|rule| format!("{:?}{}", rule.key, exact_json(rule).text())).collect()
        }
        Err(_) if is_foreign_list(tools) => String::new(),
        Err(_) => tools.to_json().to_string(),
    };
    tools.map(text).unwrap_or_default()
}

/// Gives warnings about what other clients write under `tools`.
pub fn foreign_warnings(tools: &Node) -> Vec<String> {
    if is_foreign_list(tools) {
        return vec![tools.remark("a list under `tools` is ignored; did you mean `includeTools`?")];
    }
    let modes = tools.members().unwrap_or_default().iter().filter_map(|it| it.get(APPROVAL_MODE));
    let problem = r#"`approval_mode` under `tools` is ignored; did you mean "policy": "ask"?"#;
    modes.map(|mode| mode.remark(problem)).collect()
}

/// Tells whether a member of an entry is Copilot's `tools`, which names the only tools to show.
pub fn is_list_of_names(member: &Node) -> bool {
    let describes_tools =
        |items: &[Node]| !items.is_empty() && items.iter().all(|item| item.members().is_ok());
    member.key == "tools" && is_foreign_list(member) && !describes_tools(member.items())
}

/// Tells whether `tools` is another client's list, and not rules in the wrong shape.
pub fn is_foreign_list(tools: &Node) -> bool {
    let is_rule = |node: &Node| node.get("policy").or(node.get("arguments")).is_some();
    let holds_rule =
        |node: &Node| is_rule(node) || node.members().unwrap_or_default().iter().any(is_rule);
    match &tools.value {
        Value::List(items) => !items.iter().any(holds_rule),
        Value::Text(text) => text == "*",
        _ => false,
    }
}

fn rule(node: &Node, home: &Path) -> Result<Rule, Diagnostic> {
    node.members().map_err(|_| node.expected("a rule", r#"{"policy": "ask"}"#))?;
    check_keys(node, &RULE_KEYS)?;
    let origin = Origin { pattern: node.key.clone(), file: node.origin.file.clone() };
    let mut arguments = IndexMap::new();
    for argument in node.get("arguments").map(members).transpose()?.unwrap_or_default() {
        arguments.insert(argument.key.clone(), argument_rule(argument, &origin, home)?);
    }
    let says = ToolRule {
        policy: sourced(node.get("policy"), &origin, |it| it.one_of(&POLICIES))?,
        name: node.get("name").map(name).transpose()?,
        description: node.get("description").map(Node::text).transpose()?,
        annotations: node.get("annotations").map(annotations).transpose()?,
        arguments,
        further_arguments: Vec::new(),
    };
    Ok(Rule { tools: node.with(Value::Text(node.key.clone())).globs()?, says })
}

fn argument_rule(node: &Node, origin: &Origin, home: &Path) -> Result<ArgumentRule, Diagnostic> {
    node.members().map_err(|_| node.expected("a rule", r#"{"value": "acme"}"#))?;
    check_keys(node, &ARGUMENT_KEYS)?;
    let mut limits = ["allow", "deny", "under"].into_iter().filter_map(|key| node.get(key));
    if let Some(limit) = limits.find(|it| has_placeholder(&it.to_json().to_string())) {
        let problem = format_args!("`{}` cannot use a secret from a command", limit.key);
        return Err(limit.error(problem).hint("set that variable in .env"));
    }
    let folders = |under: &Node| under.items().iter().map(|item| item.path(home)).collect();
    Ok(ArgumentRule {
        value: node.get("value").map(exact_json),
        allow: sourced(node.get("allow"), origin, Node::globs)?,
        deny: sourced(node.get("deny"), origin, Node::globs)?,
        under: sourced(node.get("under"), origin, folders)?,
    })
}

/// Converts a value and keeps its numbers as they were written. `Node::to_json` would round some of
/// them.
pub fn exact_json(node: &Node) -> Json {
    match &node.value {
        Value::Number(number) => Json::parse(number.clone(), 1).unwrap_or(Json::NULL),
        Value::List(items) => Json::array(items.iter().map(exact_json)),
        Value::Object(members) => {
            let mut object = Object::default();
            // Of a repeated key the last counts, as everywhere in the settings.
            let members: IndexMap<_, _> = members.iter().map(|it| (&it.key, it)).collect();
            for (key, member) in members {
                object.push(key, exact_json(member));
            }
            object.into()
        }
        _ => node.to_json().into(),
    }
}

fn name(node: &Node) -> Result<String, Diagnostic> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    match &node.value {
        Value::Text(name) if !name.is_empty() && name.chars().all(is_allowed) => Ok(name.clone()),
        _ => Err(node.expected("letters, digits, `-` and `_`", r#""file_bug""#)),
    }
}

/// A hint of the wrong type would make strict clients drop the whole list of tools.
fn annotations(node: &Node) -> Result<Json, Diagnostic> {
    node.members().map_err(|_| node.expected("an object", r#"{"readOnlyHint": true}"#))?;
    check_keys(node, &ANNOTATION_KEYS)?;
    let member = |member: &Node| {
        let value =
            if member.key == "title" { member.text()?.into() } else { member.flag()?.into() };
        Ok((member.key.clone(), value))
    };
    let members = members(node)?.into_iter().map(member);
    members.collect::<Result<serde_json::Map<_, _>, _>>().map(|it| Json::of(&it))
}

fn sourced<T>(
    node: Option<&Node>,
    origin: &Origin,
    read: impl FnOnce(&Node) -> Result<T, Diagnostic>,
) -> Result<Option<Sourced<T>>, Diagnostic> {
    Ok(node.map(read).transpose()?.map(|value| Sourced { value, origin: origin.clone() }))
}

fn check_keys(node: &Node, known: &[&str]) -> Result<(), Diagnostic> {
    let own =
        members(node)?.into_iter().filter(|it| it.key != APPROVAL_MODE || known != *RULE_KEYS);
    match node.with(Value::Object(own.cloned().collect())).unknown_keys(known).first() {
        Some(remark) => {
            Err(Diagnostic::new(remark).hint(format!("the keys here are `{}`", known.join("`, `"))))
        }
        None => Ok(()),
    }
}

/// Lists the members that are not `null`. One file may not repeat a key, since that would hide a
/// rule.
fn members(node: &Node) -> Result<Vec<&Node>, Diagnostic> {
    let members = node.members()?;
    let mut seen = HashSet::new();
    match members.iter().find(|member| !seen.insert((&member.key, &member.origin.file))) {
        Some(repeated) => Err(repeated.written_twice()),
        None => Ok(members.iter().filter(|member| !member.is_null()).collect()),
    }
}
