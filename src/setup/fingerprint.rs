//! Telling when two entries, however they are spelled, run the same server in the same way.

use std::collections::BTreeMap;
use std::env;

use serde_json::{Value, json};

use super::template::{Piece, each_string, literal, reference, rewrite, unset, variable_of};

const TELLING: [&str; 8] = ["command", "args", "cwd", "url", "env", "headers", "envFile", "oauth"];

#[derive(Clone, PartialEq)]
pub struct Fingerprint(Value);

impl Fingerprint {
    /// `supplied` is what `.env` gives to `${NAME}`.
    pub fn of(entry: &Value, supplied: &BTreeMap<String, String>) -> Self {
        let mut print: Value = TELLING.iter().map(|key| (*key, plain(&entry[key]))).collect();
        let urls = ["url", "serverUrl", "httpUrl"].into_iter();
        let url = urls.filter_map(|key| entry[key].as_str()).next();
        print["url"] = json!(url.map(|url| url.trim_end_matches('/')));
        if let Value::Object(headers) = print["headers"].take() {
            print["headers"] = headers.into_iter().map(|(k, v)| (k.to_lowercase(), v)).collect();
        }
        if print["cwd"] == "${workspaceFolder}" {
            print["cwd"].take();
        }
        if print["command"] == "npx"
            && let Value::Array(args) = &mut print["args"]
            && args.first().is_some_and(|first| first == "-y" || first == "--yes")
        {
            args.remove(0);
        }
        each_string(&mut print, &mut |text| *text = resolved(text, supplied));
        Self(print)
    }

    /// The variables that it needs and that nothing supplies.
    pub fn lacks(&self) -> Vec<String> {
        unset(&self.0, |name| is_set(name) || is_own(&self.0["env"][name], name))
    }

    /// Whether `other` is the same, but perhaps for variables and headers that it has no value for.
    pub fn covers(&self, other: &Self) -> bool {
        let mut filled = other.0.clone();
        for key in ["env", "headers"] {
            for (name, value) in filled[key].as_object_mut().into_iter().flatten() {
                if !unset(value, is_set).is_empty() {
                    value.clone_from(&self.0[key][name]);
                }
            }
        }
        filled == self.0
    }
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some()
}

/// Whether the entry's own `env` gives the variable, and does not just pass it on.
fn is_own(value: &Value, name: &str) -> bool {
    !value.is_null() && unset(value, |other| other != name).is_empty()
}

/// Numbers and flags are passed as text, and an empty list or object is as good as none.
fn plain(value: &Value) -> Value {
    match value {
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        Value::Array(items) if !items.is_empty() => items.iter().map(plain).collect(),
        Value::Object(all) if !all.is_empty() => all.iter().map(|(k, v)| (k, plain(v))).collect(),
        Value::String(_) => value.clone(),
        _ => Value::Null,
    }
}

fn resolved(text: &str, supplied: &BTreeMap<String, String>) -> String {
    rewrite(text, |piece| match piece {
        Piece::Text(_) => piece.written(),
        Piece::Reference(inside) => match supplied.get(variable_of(inside).0) {
            Some(value) => literal(value),
            None => reference(inside.strip_prefix("env:").unwrap_or(inside)),
        },
    })
}
