//! Limits what a repository's own `toolkit.json` may say.
//!
//! That file is its author's, and changes with each version. It may say how its server is run, and
//! may limit it. Only the entry can give the server more than any toolkit has.

use crate::Diagnostic;
use crate::harness::entry::fields::Fields;
use crate::harness::entry::guards;
use crate::harness::settings::json::{Node, Value};

/// These keys would hand the server the user's variables or files, or let it take the names of
/// another toolkit's tools.
const ENTRY_ONLY: [&str; 6] =
    ["inheritEnv", "installEnv", "envFile", "valuesFile", "prefix", "source"];

/// Gives a `toolkit.json` without the keys that it may not have, and a warning for each of those.
pub fn permitted(shipped: &Node) -> Result<(Node, Vec<String>), Diagnostic> {
    // Rules are merged with the entry's before they are expanded, and so would see its variables.
    let members = shipped.members()?;
    if let Some(rules) = members.iter().find(|it| it.key == "tools" && Fields::uses_variables(it)) {
        return Err(rules
            .error("the rules in a repository cannot use variables")
            .hint("its author must take them out; such a rule belongs in the toolkit's entry"));
    }
    let (ignored, kept): (Vec<_>, _) = members.iter().cloned().partition(is_for_entry_only);
    let warning = |member: &Node| {
        format!(
            "`{}` in its repository's toolkit.json is ignored; its entry may set it",
            member.key
        )
    };
    Ok((shipped.with(Value::Object(kept)), ignored.iter().map(warning).collect()))
}

fn is_for_entry_only(member: &Node) -> bool {
    match member.key.as_str() {
        "isolate" | "maskResults" => member.flag() != Ok(true),
        "onChange" => !member.text().is_ok_and(|it| it == "keep" || it == "hold"),
        key => ENTRY_ONLY.contains(&key),
    }
}

/// Gives the part of a `toolkit.json` that limits its tools.
pub fn limits(shipped: &Node) -> Node {
    let mut members = shipped.members().unwrap_or_default().to_vec();
    members.retain(|member| {
        let guard = guards::guard_of(member);
        matches!(guard, Some("includeTools" | "excludeTools" | "tools" | "onChange"))
            && !Fields::uses_variables(member)
    });
    shipped.with(Value::Object(members))
}
