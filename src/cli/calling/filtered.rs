//! Explains that a tool is unknown because a filter leaves it out. Agents are not told this.

use std::path::PathBuf;

use serde_json::Value;

use crate::catalog::cache::Cached;
use crate::catalog::{LeftOutBy, ListedToolkit};
use crate::harness::{Plan, SECTIONS, Spec, TOOLKIT_FILE, read_json};
use crate::util::dirs::Dirs;

/// Each filter's key, and the spellings of other clients that kitbag reads as that key.
const INCLUDE: &[&str] = &["includeTools", "enabledTools", "enabled_tools", "tools"];
const EXCLUDE: &[&str] = &["excludeTools", "disabledTools", "disabled_tools"];

/// Names the filter that leaves out the tool `exposed`, and its file. It goes by the cached lists.
pub fn hint_for(exposed: &str, plan: &Plan, dirs: &Dirs) -> Option<String> {
    plan.specs().find_map(|spec| {
        let listing = Cached::as_stored(dirs, spec).best("")?.listing.clone();
        let name = &spec.name;
        let keys = match (ListedToolkit { spec: spec.clone(), listing }).filter_against(exposed)? {
            LeftOutBy::Include => INCLUDE,
            LeftOutBy::Exclude => EXCLUDE,
            LeftOutBy::OfProject => {
                return Some(format!("a filter in the project's entry `{name}` leaves it out"));
            }
        };
        Some(match written_in(spec, keys) {
            Some((key, file)) => format!("`{key}` of `{name}` in {} leaves it out", file.display()),
            None => format!("`{}` of `{name}` leaves it out", keys[0]),
        })
    })
}

/// Finds which of `keys` the toolkit has, and where. The file whose keys win is tried first.
fn written_in(spec: &Spec, keys: &[&'static str]) -> Option<(&'static str, PathBuf)> {
    let key_in = |entry: &Value| {
        // `tools` is a filter only as a list. As an object, it holds rules.
        let is_filter = |key: &&str| !entry[*key].is_null() && !entry[*key].is_object();
        keys.iter().copied().find(is_filter)
    };
    for file in spec.harness.local_settings().into_iter().chain([spec.harness.settings.clone()]) {
        let settings = read_json(&file);
        for section in SECTIONS {
            if let Some(key) = key_in(&settings[section][&spec.name]) {
                return Some((key, file));
            }
        }
    }
    let file = spec.folder.as_ref()?.join(TOOLKIT_FILE);
    Some((key_in(&read_json(&file))?, file))
}
