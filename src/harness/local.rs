//! A harness's settings with one person's `settings.local.json` laid over them.

use std::path::PathBuf;

use super::Location;
use super::json::{Node, Value};
use super::rules;
use super::settings::Settings;
use crate::Diagnostic;

/// The last good content of both files.
#[derive(Clone)]
pub struct LayeredSettings {
    pub location: Location,
    pub shared: Settings,
    local: Settings,
}

impl LayeredSettings {
    /// With nothing read yet.
    pub fn at(location: Location) -> Self {
        Self { location, shared: Settings::default(), local: Settings::default() }
    }

    /// Reads both files again, and gives each that cannot be read, with its fault.
    pub fn refresh(&mut self) -> Vec<(PathBuf, Diagnostic)> {
        let Self { location, shared, local } = self;
        let layers =
            [(shared, Some(location.settings.clone())), (local, location.local_settings())];
        let faults = layers.into_iter().filter_map(|(layer, file)| {
            let fault = layer.refresh(file.as_ref()?, &location.base).err();
            file.zip(fault)
        });
        faults.collect()
    }

    /// Why no toolkit of the harness may run, if a file that was never read may hold its rules.
    pub fn hidden_rules(&self) -> Option<&Diagnostic> {
        self.shared.hidden_rules.as_ref().or(self.local.hidden_rules.as_ref())
    }

    /// An entry that is `null` in the local file is left out.
    pub fn merged(&self) -> Settings {
        let Settings { mut entries, options, mut warnings, hidden_rules } = self.shared.clone();
        for local in &self.local.entries {
            match entries.iter_mut().find(|entry| entry.key == local.key) {
                _ if local.is_null() => entries.retain(|entry| entry.key != local.key),
                Some(entry) => *entry = overlay(entry, local, true),
                None => entries.push(local.clone()),
            }
        }
        let options = match (options, &self.local.options) {
            (Some(shared), Some(local)) => Some(overlay(&shared, local, false)),
            (shared, local) => shared.or_else(|| local.clone()),
        };
        warnings.extend_from_slice(&self.local.warnings);
        Settings { entries, options, warnings, hidden_rules }
    }
}

/// Objects are merged key by key, and any other value replaces the shared one. Local members come
/// last, so that `enabled` also wins over its synonym `disabled`.
fn overlay(shared: &Node, local: &Node, is_entry: bool) -> Node {
    let (Value::Object(members), Value::Object(changes)) = (&shared.value, &local.value) else {
        return local.clone();
    };
    let is_kept = |member: &&Node| changes.iter().all(|change| change.key != member.key);
    let changed = |change: &Node| match shared.get(&change.key) {
        Some(member) if change.key == "tools" && is_entry => rules::layer(member, change),
        Some(member) => overlay(member, change, false),
        None => change.clone(),
    };
    let kept = members.iter().filter(is_kept).cloned();
    shared.with(Value::Object(kept.chain(changes.iter().map(changed)).collect()))
}
