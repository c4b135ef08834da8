//! The services in a project's compose files.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use crate::harness::read_text;
use crate::setup::yaml::{self, OVERRIDE, RESET};
use crate::util::json::members;

const STEMS: [&str; 4] =
    ["compose", "docker-compose", "compose.override", "docker-compose.override"];

/// A compose service as it is written, with no variable interpolated.
#[derive(Default)]
pub struct Service {
    pub file: String,
    pub image: String,
    /// Each port is written as `[ADDRESS:]PUBLISHED:TARGET`.
    pub ports: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub env_files: Vec<String>,
}

/// Reads the services by name. An override file's keys are laid over the main file's.
pub fn services(root: &Path, notes: &mut Vec<String>) -> IndexMap<String, Service> {
    let mut services = IndexMap::<String, Service>::new();
    let files = STEMS.iter().flat_map(|stem| [format!("{stem}.yaml"), format!("{stem}.yml")]);
    for file in files.filter(|file| root.join(file).is_file()) {
        match read(&root.join(&file)) {
            Ok(documents) => {
                for document in &documents {
                    overlay_all(&mut services, &file, &document["services"]);
                }
            }
            Err(why) => notes.push(format!("{file} was not read: {why}")),
        }
    }
    services
}

fn overlay_all(services: &mut IndexMap<String, Service>, file: &str, written: &Value) {
    if replaces(written) {
        services.clear();
    }
    for (name, keys) in members(untagged(written)) {
        if replaces(keys) {
            services.shift_remove(name);
        }
        services.entry(name.clone()).or_default().overlay(file, untagged(keys));
    }
}

/// Says whether a value's tag drops what earlier files say. An untagged value is merged with that.
fn replaces(value: &Value) -> bool {
    value.get(RESET).is_some() || value.get(OVERRIDE).is_some()
}

/// Gives a value without its tag. Compose ignores whatever stands after `!reset`.
fn untagged(value: &Value) -> &Value {
    if value.get(RESET).is_some() {
        return &Value::Null;
    }
    value.get(OVERRIDE).unwrap_or(value)
}

/// The error gives only the line, because the parser's own message may quote a password.
fn read(path: &Path) -> Result<Vec<Value>, String> {
    let text = read_text(path).map_err(|error| error.to_string())?;
    yaml::documents(&text).map_err(|error| match error.location() {
        Some(location) => format!("line {} is not YAML", location.line()),
        None => "it is not YAML".into(),
    })
}

impl Service {
    /// Adds what one more file says of the service.
    fn overlay(&mut self, file: &str, keys: &Value) {
        if let Some(image) = keys.get("image") {
            self.image = text(untagged(image)).unwrap_or_default();
            self.file = file.into();
        }
        if replaces(&keys["ports"]) {
            self.ports.clear();
        }
        self.ports.extend(items(untagged(&keys["ports"])).iter().filter_map(port_mapping));
        if replaces(&keys["env_file"]) {
            self.env_files.clear();
        }
        for env_file in items(untagged(&keys["env_file"])) {
            self.env_files.extend(text(env_file).or_else(|| text(&env_file["path"])));
        }
        if replaces(&keys["environment"]) {
            self.environment.clear();
        }
        let environment = untagged(&keys["environment"]);
        for item in items(environment).iter().filter_map(text) {
            match item.split_once('=') {
                Some((name, value)) => self.set_variable(name, Some(value.into())),
                None => self.set_variable(&item, None),
            }
        }
        for (name, value) in members(environment) {
            if value.get(RESET).is_some() {
                self.environment.remove(name);
            } else {
                self.set_variable(name, text(untagged(value)));
            }
        }
    }

    /// A name with no value passes on the variable of that name.
    fn set_variable(&mut self, name: &str, value: Option<String>) {
        self.environment.insert(name.into(), value.unwrap_or_else(|| format!("${name}")));
    }
}

/// Gives a port in the short syntax, whichever syntax it is written in.
fn port_mapping(port: &Value) -> Option<String> {
    text(port).or_else(|| Some(format!("{}:{}", text(&port["published"])?, text(&port["target"])?)))
}

/// Compose takes a lone value for a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        // Compose writes a whole number with no point, however it was spelt, as in `007` or `1e3`.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_looks_like_a_number_is_the_text_that_compose_makes_of_it() {
        let written = yaml::documents("[007, 1e3, 1.10, 12345, '007']").unwrap();
        let texts: Vec<_> = items(&written[0]).iter().filter_map(text).collect();
        assert_eq!(texts, ["7", "1000", "1.1", "12345", "007"]);
    }
}
