//! The services in a project's compose files.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use crate::harness::read_text;
use crate::setup::yaml;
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
                for (name, keys) in documents.iter().flat_map(|it| members(&it["services"])) {
                    services.entry(name.clone()).or_default().overlay(&file, keys);
                }
            }
            Err(why) => notes.push(format!("{file} was not read: {why}")),
        }
    }
    services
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
        // An override file takes the image away with `image: !reset null`.
        if let Some(image) = keys.get("image") {
            self.image = text(image).unwrap_or_default();
            self.file = file.into();
        }
        self.ports.extend(items(&keys["ports"]).iter().filter_map(port_mapping));
        for env_file in items(&keys["env_file"]) {
            self.env_files.extend(text(env_file).or_else(|| text(&env_file["path"])));
        }
        for item in items(&keys["environment"]).iter().filter_map(text) {
            match item.split_once('=') {
                Some((name, value)) => self.set_variable(name, Some(value.into())),
                None => self.set_variable(&item, None),
            }
        }
        for (name, value) in members(&keys["environment"]) {
            self.set_variable(name, text(value));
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
