//! Keeps the pins of an `npm-shrinkwrap.json`, which npm 12 no longer reads, by putting them in
//! `package-lock.json`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

use crate::harness::read_json;
use crate::install::copy::{INSTALLED_LOCK, PACKAGE_LOCK, SHRINKWRAP};
use crate::install::paths::is_inside;
use crate::util::files::{remove_if_there, store};

/// Entries of a lock, by their path.
type Pins = BTreeMap<String, Value>;

/// Makes the shrinkwrap in the copy of a folder its lock.
pub(super) fn copy_to_lock(stage: &Path) -> io::Result<()> {
    if stage.join(SHRINKWRAP).is_file() {
        remove_if_there(&stage.join(PACKAGE_LOCK))?;
        fs::copy(stage.join(SHRINKWRAP), stage.join(PACKAGE_LOCK))?;
    }
    Ok(())
}

/// Adds the pins of the packages that are installed at `root` to the lock there. Returns the names
/// of the packages whose pins it lacked.
pub(super) fn add_published_pins(root: &Path) -> io::Result<Vec<String>> {
    let mut lock = read_json(&root.join(PACKAGE_LOCK));
    if lock.is_null() {
        lock = read_json(&root.join(INSTALLED_LOCK));
    }
    let Some(packages) = lock.get_mut("packages").and_then(Value::as_object_mut) else {
        return Ok(Vec::new());
    };
    // An older npm marks the packages whose shrinkwrap it has followed itself.
    let unfollowed =
        packages.iter().filter(|(_, it)| it["hasShrinkwrap"] != true && it["link"] != true);
    let mut keys: Vec<_> = unfollowed.map(|(key, _)| key.clone()).collect();
    // The outermost package comes last, so that its pins count.
    keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
    let mut names = Vec::new();
    for key in keys.iter().filter(|key| is_inside(Path::new(key))) {
        let Some((_, name)) = key.rsplit_once("node_modules/") else { continue };
        let mut is_changed = false;
        for (path, pin) in pins(&read_json(&root.join(key).join(SHRINKWRAP))) {
            let entry = packages.entry(format!("{key}/{path}")).or_insert(json!({}));
            if entry["version"] != pin["version"] && entry["inBundle"] != true {
                *entry = pin;
                is_changed = true;
            }
        }
        if is_changed {
            names.push(name.to_owned());
        }
    }
    if !names.is_empty() {
        store(&root.join(PACKAGE_LOCK), &lock)?;
    }
    Ok(names)
}

/// Returns the pins that a package needs to run. Each is a version from the user's own registry
/// under its own name, so that a package cannot have another's script taken for an allowed one.
fn pins(shrinkwrap: &Value) -> Pins {
    let mut pins = Pins::new();
    match shrinkwrap["packages"].as_object() {
        Some(packages) => pins.extend(packages.clone()),
        None => add_old_pins(&mut pins, "", shrinkwrap),
    }
    pins.retain(|path, pin| {
        let Some((_, name)) = path.rsplit_once("node_modules/") else { return false };
        let is_release =
            pin["version"].as_str().is_some_and(|it| semver::Version::parse(it).is_ok())
                && pin["resolved"].as_str().is_none_or(|it| it.starts_with("http"))
                && (pin["name"].is_null() || pin["name"] == name);
        let is_left_out =
            ["dev", "extraneous", "inBundle", "link"].iter().any(|it| pin[it] == true);
        path.starts_with("node_modules/")
            && is_inside(Path::new(path))
            && is_release
            && !is_left_out
    });
    for pin in pins.values_mut().filter_map(Value::as_object_mut) {
        pin.shift_remove("resolved");
    }
    pins
}

/// Adds the pins of a lock of version 1, in which each package holds those in its folder.
fn add_old_pins(pins: &mut Pins, above: &str, holder: &Value) {
    for (name, old) in holder["dependencies"].as_object().into_iter().flatten() {
        let path = format!("{above}node_modules/{name}");
        let mut pin = json!({});
        for key in ["version", "resolved", "integrity", "dev", "optional"] {
            if let Some(value) = old.get(key) {
                pin[key] = value.clone();
            }
        }
        pin["inBundle"] = (old["bundled"] == true).into();
        pin["dependencies"] = old.get("requires").cloned().unwrap_or_else(|| json!({}));
        add_old_pins(pins, &format!("{path}/"), old);
        pins.insert(path, pin);
    }
}
