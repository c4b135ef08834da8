//! Chooses which of a package's several programs is its server.

use crate::Diagnostic;

/// Takes the only program, or else the one named like the package, or else the only one with `mcp`
/// in its name.
pub fn choose_entry<'a>(package: &str, names: &[&'a str]) -> Result<&'a str, Diagnostic> {
    let fold = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
    let unscoped = package.rsplit('/').next().unwrap_or(package);
    let exact = names.iter().find(|name| **name == unscoped);
    let namesake = exact.or_else(|| names.iter().find(|name| fold(name) == fold(unscoped)));
    let with_mcp: Vec<_> = names.iter().filter(|name| fold(name).contains("mcp")).collect();
    let why = match (names, namesake, with_mcp.as_slice()) {
        ([name], _, _) | (_, Some(name), _) | (_, _, &[name]) => return Ok(name),
        ([], _, _) => Diagnostic::new(format!("`{package}` declares no program")),
        _ => Diagnostic::new(format!("cannot tell which program of `{package}` is the server"))
            .cause(format!("it has {}", names.join(", "))),
    };
    Err(why.hint("name the server with `command` and `args` in a toolkit.json"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_apply_in_order() {
        assert_eq!(choose_entry("a", &["serve"]), Ok("serve"));
        assert_eq!(choose_entry("@scope/My_Tool", &["x-mcp", "my-tool"]), Ok("my-tool"));
        assert_eq!(choose_entry("a", &["cli", "a-MCP"]), Ok("a-MCP"));
    }

    #[test]
    fn a_tie_lists_the_candidates() {
        let error = choose_entry("a", &["mcp-one", "mcp-two"]).unwrap_err().to_string();
        assert!(error.contains("mcp-one, mcp-two"), "{error}");
        assert!(choose_entry("a", &[]).is_err());
    }
}
