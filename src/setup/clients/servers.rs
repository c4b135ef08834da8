//! The servers in a client's settings, and those that kitbag has.

use serde_json::{Value, json};

use super::client::Client;
use super::config::ClientConfig;
use super::section::{Level, Section};
use super::translate::{Translation, kitbag_command, translate};
use super::variables::Variables;
use crate::Diagnostic;
use crate::harness::Scope;
use crate::setup::{Editor, FingerprintMap};

pub struct Server {
    pub section: Section,
    pub name: String,
    /// The entry in the client's own format.
    pub written: Value,
    /// The error says why it cannot be carried over.
    pub translation: Result<Translation, String>,
}

/// The section's servers, without kitbag itself.
pub fn read(config: &ClientConfig, section: &Section) -> Result<Vec<Server>, Diagnostic> {
    let mut servers = config.entries(section)?;
    servers.retain(|name, entry| kitbag_command(name, entry).is_none() && !name.starts_with("//"));
    let server = |(name, mut written): (String, Value)| {
        if let Some(keys) = written.as_object_mut() {
            keys.extend(config.amendments(section, &name));
        }
        let (client, inputs) = (section.client, &config.around(section)["inputs"]);
        let project = config.project.as_deref().filter(|_| section.level != Level::User);
        let mut translation =
            translate(&Variables { client, server: &name, inputs, project }, &written);
        if let Ok(Translation { entry, .. }) = &mut translation {
            if config.is_switched_off(section, &name) {
                entry.insert("enabled".into(), json!(false));
            }
            // A client starts a server in its workspace, and core would start it in its own folder.
            let has_workspace = client != Client::ClaudeDesktop;
            if section.level == Level::User && has_workspace && entry.contains_key("command") {
                entry.entry("cwd").or_insert(json!("${workspaceFolder}"));
            }
        }
        Server { section: section.clone(), name, written, translation }
    };
    Ok(servers.into_iter().map(server).collect())
}

/// The name and harness of each entry of these harnesses that `keep` accepts.
pub fn existing(
    editors: &[Editor],
    keep: impl Fn(&str, Scope) -> bool,
) -> Result<FingerprintMap<(String, Scope)>, Diagnostic> {
    let mut existing = FingerprintMap::new();
    for editor in editors {
        let (fingerprint, scope) = (editor.fingerprinter(), editor.location.scope);
        for (name, entry) in editor.entries()?.into_iter().filter(|it| keep(&it.0, scope)) {
            existing.insert(fingerprint(&name, &entry), (name, scope));
        }
    }
    Ok(existing)
}
