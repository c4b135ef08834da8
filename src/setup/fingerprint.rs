//! Telling when two entries, however they are spelled, run the same server in the same way.

use std::collections::{BTreeMap, HashMap};
use std::env;

use serde_json::{Value, json};

use super::template::{TemplateSegment, literal, reference, rewrite, unset, variable_of};
use crate::harness::unwrap_cmd_entry;
use crate::util::json::{each_string, items};

const IDENTIFYING_KEYS: [&str; 8] =
    ["command", "args", "cwd", "url", "env", "headers", "envFile", "oauth"];

/// Commands that run what an argument names.
const RUNNERS: &[&str] = &[
    "npx", "npm", "pnpm", "yarn", "bunx", "bun", "deno", "node", "uvx", "uv", "pipx", "python",
    "docker", "podman", "sh", "bash", "java", "dotnet", "go",
];
/// The runners' subcommands, and the bridge that stands before a remote server's address. None of
/// these arguments names the server.
const PASSED_OVER: &[&str] =
    &["run", "exec", "dlx", "tool", "x", "mcp-remote", "mcp-remote@latest"];
/// The runners' flags whose value is the next argument.
const TAKE_VALUES: &[&str] = &[
    "-e",
    "--env",
    "--env-file",
    "-v",
    "--volume",
    "--mount",
    "--name",
    "--network",
    "--with",
    "--python",
];

/// The keys of an entry that decide what runs, in one spelling and with stored values filled in.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Fingerprint(Value);

impl Fingerprint {
    /// `dotenv_values` are the values that the harness supplies for `${NAME}`.
    pub fn of(entry: &Value, dotenv_values: &BTreeMap<String, String>) -> Self {
        let mut unwrapped = entry.as_object().cloned().unwrap_or_default();
        unwrap_cmd_entry(&mut unwrapped);
        let entry = Value::Object(unwrapped);
        let mut fields: Value =
            IDENTIFYING_KEYS.iter().map(|key| (*key, normalized(&entry[key]))).collect();
        let urls = ["url", "serverUrl", "httpUrl"].into_iter();
        let url = urls.filter_map(|key| entry[key].as_str()).next();
        fields["url"] = json!(url.map(|url| url.trim_end_matches('/')));
        if let Value::Object(headers) = fields["headers"].take() {
            fields["headers"] = headers.into_iter().map(|(k, v)| (k.to_lowercase(), v)).collect();
        }
        if fields["cwd"] == "${workspaceFolder}" {
            fields["cwd"].take();
        }
        if fields["command"] == "npx"
            && let Value::Array(args) = &mut fields["args"]
            && args.first().is_some_and(|first| first == "-y" || first == "--yes")
        {
            args.remove(0);
        }
        each_string(&mut fields, &mut |text| *text = resolved(text, dotenv_values));
        Self(fields)
    }

    /// Gives the variables that the entry needs and that nothing supplies.
    pub fn missing_variables(&self) -> Vec<String> {
        unset(&self.0, |name| is_set(name) || is_own(&self.0["env"][name], name))
    }

    /// Gives the command, arguments and address, which leaves out the entry's variables and
    /// headers.
    pub fn launch(&self) -> [Value; 3] {
        ["command", "args", "url"].map(|key| self.0[key].clone())
    }

    /// Gives the address, package, image or script that is the server, without its version.
    pub fn program(&self) -> &str {
        let command = self.0["command"].as_str().unwrap_or_default();
        let mut program = self.0["url"].as_str().unwrap_or(command);
        let file_name = command.rsplit('/').next().unwrap_or(command);
        if RUNNERS.contains(&file_name.trim_end_matches(is_in_version)) {
            let mut previous = "";
            for arg in items(&self.0["args"]).filter_map(Value::as_str) {
                if !arg.starts_with('-')
                    && !PASSED_OVER.contains(&arg)
                    && !TAKE_VALUES.contains(&previous)
                {
                    program = arg;
                    break;
                }
                previous = arg;
            }
        }
        if program.contains("://") {
            return program.split('?').next().unwrap_or(program);
        }
        program.trim_start_matches('@').split(['@', '=', ':']).next().unwrap_or(program)
    }
}

/// Finds values by fingerprint, without comparing a fingerprint with every other.
pub struct FingerprintMap<T> {
    exact: HashMap<Fingerprint, Vec<T>>,
    by_launch: HashMap<[Value; 3], Vec<Fingerprint>>,
}

impl<T> FingerprintMap<T> {
    pub fn new() -> Self {
        Self { exact: HashMap::new(), by_launch: HashMap::new() }
    }

    pub fn insert(&mut self, fingerprint: Fingerprint, value: T) {
        if !self.exact.contains_key(&fingerprint) {
            self.by_launch.entry(fingerprint.launch()).or_default().push(fingerprint.clone());
        }
        self.exact.entry(fingerprint).or_default().push(value);
    }

    /// Gives the values for `wanted`, in the order of their insertion.
    pub fn get(&self, wanted: &Fingerprint) -> &[T] {
        self.exact.get(wanted).map_or(&[], Vec::as_slice)
    }

    /// Works as [`Self::get`] does, except that a variable or header whose value `wanted` lacks
    /// matches any value.
    pub fn completing(&self, wanted: &Fingerprint) -> Vec<&T> {
        let members =
            |key| wanted.0[key].as_object().into_iter().flatten().map(move |it| (key, it));
        let mut open: Vec<_> = members("env").chain(members("headers")).collect();
        open.retain(|(_, (_, value))| !unset(value, is_set).is_empty());
        let fits = |other: &&Fingerprint| {
            let mut filled = wanted.0.clone();
            for (key, (name, _)) in &open {
                filled[key][name] = other.0[key][name].clone();
            }
            filled == other.0
        };
        let alike = self.by_launch.get(&wanted.launch()).into_iter().flatten();
        alike.filter(fits).flat_map(|fingerprint| self.get(fingerprint)).collect()
    }
}

fn is_in_version(character: char) -> bool {
    character.is_ascii_digit() || character == '.'
}

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some()
}

/// Tells whether `value`, from the entry's own `env`, sets the variable rather than just passing it
/// on.
fn is_own(value: &Value, name: &str) -> bool {
    !value.is_null() && unset(value, |other| other != name).is_empty()
}

/// Turns numbers and booleans into the text that a server gets for them, and an empty list or
/// object into null.
fn normalized(value: &Value) -> Value {
    match value {
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        Value::Array(items) if !items.is_empty() => items.iter().map(normalized).collect(),
        Value::Object(all) if !all.is_empty() => {
            all.iter().map(|(k, v)| (k, normalized(v))).collect()
        }
        Value::String(_) => value.clone(),
        _ => Value::Null,
    }
}

fn resolved(text: &str, dotenv_values: &BTreeMap<String, String>) -> String {
    rewrite(text, |segment| match segment {
        TemplateSegment::Text(_) => segment.written(),
        TemplateSegment::Reference(inside) => match dotenv_values.get(variable_of(inside).0) {
            Some(value) => literal(value),
            None => reference(inside.strip_prefix("env:").unwrap_or(inside)),
        },
    })
}
