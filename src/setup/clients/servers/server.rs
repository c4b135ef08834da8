//! The servers in a client's settings.

use serde_json::{Value, json};

use super::config::ClientConfig;
use super::policy::ServerIdentity;
use super::translate::{Translation, kitbag_command, translate};
use crate::Diagnostic;
use crate::harness::Globs;
use crate::setup::clients::interface::ClientApp;

use crate::setup::clients::interface::section::{Section, SettingsLevel};
use crate::setup::clients::interface::variables::VariableContext;

#[derive(Clone)]
pub struct ClientServer {
    pub client: &'static ClientApp,
    pub section: Section,
    pub name: String,
    /// The entry in the client's own format.
    pub written: Value,
    /// The entry in kitbag's format, or the reason why it cannot be carried over.
    pub translation: Result<Translation, String>,
}

/// Reads the section's servers, without kitbag itself.
pub fn read(config: &ClientConfig, section: &Section) -> Result<Vec<ClientServer>, Diagnostic> {
    let mut servers = config.entries(section)?;
    servers.retain(|name, entry| kitbag_command(name, entry).is_none() && !name.starts_with("//"));
    let server = |(name, written)| ClientServer::new(config, section, name, written);
    Ok(servers.into_iter().map(server).collect())
}

impl ClientServer {
    pub fn new(config: &ClientConfig, section: &Section, name: String, mut written: Value) -> Self {
        if let Some(keys) = written.as_object_mut() {
            keys.extend(config.amendments(section, &name));
        }
        let dialect = &config.client.entries;
        let inputs = &config.around(section)["inputs"];
        let project = config.project_of(section);
        let mut translation =
            translate(dialect, &VariableContext { server: &name, inputs, project }, &written);
        if let Ok(Translation { entry, .. }) = &mut translation {
            let is_blocked = config.server_policy().blocks(&ServerIdentity::of(&name, &written));
            if is_blocked || config.is_switched_off(section, &name) {
                entry.insert("enabled".into(), json!(false));
            }
            // A client starts a server in its workspace, and core would start it in its own folder.
            if section.level == SettingsLevel::User
                && dialect.has_workspace
                && entry.contains_key("command")
            {
                entry.entry("cwd").or_insert(json!("${workspaceFolder}"));
            }
        }
        Self { client: config.client, section: section.clone(), name, written, translation }
    }

    pub fn is_off(&self) -> bool {
        self.translation.as_ref().is_ok_and(|it| it.entry.contains_key("enabled"))
    }

    /// Tells whether the client asks the user for one of the entry's values, or reads it from a
    /// file. kitbag cannot know such a value.
    pub fn lacks_a_value(&self) -> bool {
        let written = self.written.to_string();
        written.contains("${input:") || written.contains("{file:")
    }

    /// Gives the server's `includeTools` or `excludeTools`, under whichever key the client has that
    /// list.
    pub fn filter(&self, key: &str) -> Option<Vec<String>> {
        let list = self.translation.as_ref().ok()?.entry.get(key)?;
        serde_json::from_value(list.clone()).ok()
    }

    /// Tells whether the server's filters let the tool through.
    pub fn offers(&self, tool: &str) -> bool {
        let excluded = Globs::new(self.filter("excludeTools").unwrap_or_default());
        !excluded.is_ok_and(|globs| globs.matches(tool))
            && self.filter("includeTools").is_none_or(|tools| tools.iter().any(|it| it == tool))
    }
}
