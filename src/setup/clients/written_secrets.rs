//! Finding a secret that is written out in a client's file, before git is let at that file.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::servers::config::ClientConfig;
use super::servers::server::ClientServer;
use crate::Diagnostic;
use crate::harness::is_secret_name;
use crate::setup::{edit, secrets};
use crate::util::json::{items, members};

/// Under a key that kitbag does not know, a shorter value is more likely a setting than a token.
const SHORTEST_TOKEN: usize = 16;

/// Gives the name of a server, or else a key, that has a secret in this text of `file`.
pub fn find(config: &ClientConfig, file: &Path, text: &str) -> Result<Option<String>, Diagnostic> {
    let document = edit::parse(file, text)?;
    for section in config.sections.iter().filter(|section| section.file == file) {
        for (name, written) in edit::at(&document, &section.keys).into_iter().flat_map(members) {
            // Only in kitbag's format can a reference to a variable be told from a value.
            let server = ClientServer::new(config, section, name.clone(), written.clone());
            let entry = server.translation.map(|it| it.entry).ok();
            if entry.or(written.as_object().cloned()).is_some_and(has_secret) {
                return Ok(Some(name.clone()));
            }
        }
    }
    Ok(key_with_token(&document))
}

fn has_secret(mut entry: Map<String, Value>) -> bool {
    let mut is_found = false;
    secrets::extract(&mut entry, &[], &mut |_, _| {
        is_found = true;
        String::new()
    });
    is_found
}

/// Searches the rest of the file, which may have the key of a model's provider.
fn key_with_token(value: &Value) -> Option<String> {
    for (key, member) in members(value) {
        let text = member.as_str().unwrap_or_default();
        let is_token = text.len() >= SHORTEST_TOKEN
            && text.contains(char::is_numeric)
            && text.contains(char::is_lowercase)
            && !text.contains(['{', ':', ' ']);
        let as_entry = || Map::from_iter([("env".into(), json!({key: text}))]);
        if is_token && is_secret_name(key) && has_secret(as_entry()) {
            return Some(key.clone());
        }
    }
    members(value).map(|(_, member)| member).chain(items(value)).find_map(key_with_token)
}
