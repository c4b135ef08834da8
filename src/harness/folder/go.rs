//! Works out the `toolkit.json` that would build and run a Go module.

use super::{ToolkitFolder, visible_names};
use crate::Diagnostic;
use crate::harness::read_text_lossy;

/// Makes the fault of a folder that has a `go.mod`, and nothing that says how to run it.
pub fn needs_toolkit_json(folder: &ToolkitFolder) -> Diagnostic {
    let package = serde_json::json!(main_package(folder));
    let build = format!(r#"["go", "build", "-o", "bin/server", {package}]"#);
    let manifest = format!(r#"{{"build": {build}, "command": "./bin/server"}}"#);
    Diagnostic::new(format!("nothing in {} says how to run it", folder.path.display()))
        .hint(format!("it is a Go module, so give it this toolkit.json: {manifest}"))
}

/// Finds the package of the program, which by convention is at the top or under `cmd/`. Of several
/// there, one that is named like a server is the likeliest.
fn main_package(folder: &ToolkitFolder) -> String {
    let is_main = |name: &String| {
        let source = || read_text_lossy(&folder.path.join(name)).unwrap_or_default();
        name.ends_with(".go") && source().lines().any(|line| line.trim() == "package main")
    };
    if folder.names.iter().any(is_main) {
        return ".".into();
    }
    let cmd = folder.path.join("cmd");
    let mut names = visible_names(&cmd).unwrap_or_default();
    if names.contains("main.go") {
        return "./cmd".into();
    }
    names.retain(|name| cmd.join(name).is_dir());
    let best = names.iter().min_by_key(|name| (!name.contains("server"), !name.contains("mcp")));
    best.map_or(".".into(), |name| format!("./cmd/{name}"))
}
