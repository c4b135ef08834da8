//! Finds and builds the server in a workspace whose root only holds its members together.

use super::package::Package;
use crate::Diagnostic;
use crate::harness::choose_entry;
use crate::platform::programs::step_in_folder;

const SDKS: [&str; 3] = ["@modelcontextprotocol/sdk", "@modelcontextprotocol/server", "fastmcp"];

/// Returns the member that is the server, or `None` if there are no members or the root has its own
/// entry.
pub(super) fn server_member(root: &Package) -> Result<Option<Package>, Diagnostic> {
    let mut members = root.members();
    let has_entry = !root.json["bin"].is_null() || !root.json["main"].is_null();
    if members.is_empty() || has_entry || root.entry().is_ok() || root.has("src/index.ts") {
        return Ok(None);
    }
    // Each sign narrows the members down, unless none of them has it.
    let signs: [fn(&Package) -> bool; 4] = [
        |it| SDKS.iter().any(|sdk| it.depends_on(sdk)),
        |it| !it.json["bin"].is_null(),
        |it| it.script("start").is_some(),
        |it| it.folder.ends_with("server"),
    ];
    for sign in signs {
        if members.iter().any(sign) {
            members.retain(sign);
        }
    }
    let chosen = choose_entry(root.name(), &members.iter().map(Package::name).collect::<Vec<_>>())?;
    Ok(members.iter().find(|member| member.name() == chosen).cloned())
}

/// Returns a script that builds the members, each after those that it depends on.
pub(super) fn build_script(root: &Package) -> Option<String> {
    let mut pending = root.members();
    let mut steps = Vec::new();
    while !pending.is_empty() {
        let is_ready = |it: &Package| !pending.iter().any(|other| it.depends_on(other.name()));
        let member = pending.remove(pending.iter().position(is_ready).unwrap_or(0));
        if member.script("build").is_some() {
            let folder = member.folder.strip_prefix(&root.folder).ok()?.to_str()?;
            steps.push(step_in_folder(folder, "npm run build"));
        }
    }
    if steps.is_empty() { None } else { Some(steps.join(" && ")) }
}
