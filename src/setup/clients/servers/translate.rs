//! Turning one server's entry in a client's dialect into kitbag's.
//!
//! Every client's names for a key are accepted in any client's file, since people copy entries from
//! one to another. Only what two clients read differently is part of a client's `EntryDialect`.

use serde_json::{Map, Value, json};

use crate::harness::unwrap_cmd_entry;
use crate::setup::clients::interface::variables::VariableContext;
use crate::setup::clients::interface::{EntryDialect, TimeUnit};
use crate::setup::template::reference;
use crate::util::json::each_string;

/// Each row has kitbag's name for a key, followed by the clients' names for it.
const SYNONYMS: &[&[&str]] = &[
    &["command"],
    &["args"],
    &["cwd"],
    &["url", "serverUrl", "httpUrl"],
    &["env", "environment"],
    &["envFile"],
    &["headers", "http_headers"],
    &["includeTools", "enabled_tools"],
    &["excludeTools", "disabled_tools", "disabledTools"],
    &["startTimeout", "startup_timeout_sec"],
    &["callTimeout", "tool_timeout_sec"],
    &["description"],
];
const OAUTH_SYNONYMS: &[&[&str]] = &[
    &["clientId", "client_id", "CLIENT_ID"],
    &["clientSecret", "client_secret", "CLIENT_SECRET"],
    &["scopes", "scope"],
    &["redirectUri", "redirect_uri"],
];
/// Keys that only the client's own interface uses.
const BOOKKEEPING_KEYS: &[&str] = &["source", "gallery", "version", "name", "registry", "metadata"];
/// Rules that only the client can apply.
const APPROVAL_KEYS: &[&str] =
    &["trust", "tools", "default_tools_approval_mode", "autoApprove", "alwaysAllow"];
/// Without these keys the server would not be reached, or would run with more rights than it had.
const ESSENTIAL_KEYS: &[&str] =
    &["headersHelper", "http_headers_helper", "authProviderType", "sandboxEnabled", "remote"];

#[derive(Clone, Default)]
pub struct Translation {
    pub entry: Map<String, Value>,
    /// The keys that `connect` carries over to kitbag's entry in the client.
    pub approvals: Vec<String>,
    /// The keys that were left out, and that do little harm.
    pub ignored: Vec<String>,
    /// The keys and variables that were left out, although the server cannot run as it did without
    /// them.
    pub unsupported: Vec<String>,
}

/// Translates one server's entry. The error says why there is nothing to run.
pub fn translate(
    dialect: &EntryDialect,
    variables: &VariableContext,
    written: &Value,
) -> Result<Translation, String> {
    let written = flattened(written).ok_or("it is not an object")?;
    let mut done = Translation::default();
    for (key, value) in &written {
        // An empty value is skipped, except that an empty list of tools to include means no tools.
        let is_inclusion = key == "tools" || synonym(SYNONYMS, key) == Some("includeTools");
        if !is_empty(value) || is_inclusion && value.is_array() {
            let mut value = value.clone();
            each_string(&mut value, &mut |text| {
                *text = (dialect.translate_variables)(variables, text, &mut done.unsupported)
            });
            done.translate_key(dialect, key, value)?;
        }
    }
    done.choose_transport(written.get("type").is_some_and(|kind| kind == "stdio"))?;
    done.inherit_container_variables();
    Ok(done)
}

/// Gives the command and arguments of an entry that starts kitbag, and `None` for any other entry.
pub fn kitbag_command(name: &str, entry: &Value) -> Option<(String, Vec<String>)> {
    let mut entry = flattened(entry)?;
    unwrap_cmd_entry(&mut entry);
    let entry = Value::from(entry);
    let command = entry["command"].as_str()?;
    let args: Vec<String> = serde_json::from_value(entry["args"].clone()).unwrap_or_default();
    let is_renamed = name == "kitbag" && args.iter().any(|arg| arg == "serve");
    if is_renamed || is_kitbag_program(command) { Some((command.into(), args)) } else { None }
}

/// A teammate's entry may have been written on Windows, whatever this system is.
pub fn is_kitbag_program(command: &str) -> bool {
    let name = command.rsplit(['/', '\\']).next().unwrap_or_default();
    name == "kitbag" || name.eq_ignore_ascii_case("kitbag.exe")
}

/// Gives the entry with `command`, `args` and `url` at its top, however the client nests them.
pub fn flattened(written: &Value) -> Option<Map<String, Value>> {
    let mut entry = written.as_object()?.clone();
    // Zed's older format has `path`, `args` and `env` under `command`; Cline's has a `transport`.
    for key in ["command", "transport"] {
        if let Some(Value::Object(nested)) = written.get(key) {
            entry.shift_remove(key);
            entry.extend(nested.iter().map(|(k, v)| (k.replace("path", "command"), v.clone())));
        }
    }
    // opencode's command is a list that holds the arguments too.
    if let Some([command, args @ ..]) = written["command"].as_array().map(Vec::as_slice) {
        entry.extend([("command".into(), command.clone()), ("args".into(), args.into())]);
    }
    Some(entry)
}

impl Translation {
    fn translate_key(
        &mut self,
        dialect: &EntryDialect,
        key: &str,
        value: Value,
    ) -> Result<(), String> {
        match (key, value) {
            ("type" | "transport" | "transportType", Value::String(kind)) => match &*kind
                .to_lowercase()
            {
                "sse" => self.put("transport", json!("sse")),
                // The clients fall back from HTTP to SSE, as kitbag does when it is not told.
                kind if kind.ends_with("http") || ["stdio", "local", "remote"].contains(&kind) => {}
                kind => return Err(format!("kitbag has no transport `{kind}`")),
            },
            ("enabled" | "disabled" | "isActive", Value::Bool(flag)) => {
                if flag == (key == "disabled") {
                    self.put("enabled", json!(false));
                }
            }
            ("timeout", Value::Number(number)) => match dialect.timeout_unit {
                TimeUnit::Seconds => self.put("callTimeout", number.into()),
                TimeUnit::Milliseconds => self.put("callTimeout", seconds(&number)),
            },
            ("timeout", Value::Object(timeouts)) => {
                for (purpose, value) in &timeouts {
                    match (&**purpose, value.as_number()) {
                        ("startup", Some(millis)) => self.put("startTimeout", seconds(millis)),
                        ("execution", Some(millis)) => self.put("callTimeout", seconds(millis)),
                        _ => self.ignored.push(format!("`timeout.{purpose}`")),
                    }
                }
            }
            ("startup_timeout_ms", Value::Number(millis)) => {
                self.put("startTimeout", seconds(&millis))
            }
            ("tools", Value::Array(tools)) => {
                if !tools.contains(&json!("*")) {
                    self.put("includeTools", tools.into());
                }
            }
            ("oauthClientId", id) => self.translate_oauth_key("clientId", id),
            ("oauth" | "auth" | "oauthClient", Value::Object(members)) => {
                for (key, value) in members {
                    self.translate_oauth_key(&key, value);
                }
            }
            ("scopes", scopes) => self.translate_oauth_key(key, scopes),
            ("bearer_token", Value::String(token)) => self.bearer(&token),
            ("bearer_token_env_var", Value::String(name)) => self.bearer(&reference(&name)),
            ("env_http_headers", Value::Object(headers)) => {
                let header =
                    |(header, name): (String, Value)| Some((header, reference(name.as_str()?)));
                self.put("headers", headers.into_iter().filter_map(header).collect());
            }
            ("env_vars", Value::Array(names)) => {
                let names = names.iter().map(|it| it.get("name").unwrap_or(it).clone());
                self.put("inheritEnv", names.collect());
            }
            ("authProviderType", kind) if kind == "dynamic_discovery" => {}
            (key, value) => match synonym(SYNONYMS, key) {
                Some(known) => self.put(known, checked(known, value)?),
                None if BOOKKEEPING_KEYS.contains(&key) || value == false => {}
                None if APPROVAL_KEYS.contains(&key) => self.approvals.push(format!("`{key}`")),
                None if ESSENTIAL_KEYS.contains(&key) => self.unsupported.push(format!("`{key}`")),
                None => self.ignored.push(format!("`{key}`")),
            },
        }
        Ok(())
    }

    fn translate_oauth_key(&mut self, key: &str, value: Value) {
        match synonym(OAUTH_SYNONYMS, key) {
            Some(known) => self.put("oauth", json!({known: value})),
            None if key == "enabled" => {}
            None => self.ignored.push(format!("`oauth.{key}`")),
        }
    }

    fn bearer(&mut self, token: &str) {
        self.put("headers", json!({"Authorization": format!("Bearer {token}")}));
    }

    /// Sets a key of the entry, merging objects.
    fn put(&mut self, key: &str, value: Value) {
        match (self.entry.get_mut(key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => old.extend(new),
            (_, value) => {
                self.entry.insert(key.into(), value);
            }
        }
    }

    /// Keeps either the command or the address. A client uses only one of them, whereas kitbag
    /// would run the command and then connect to the address.
    fn choose_transport(&mut self, is_stdio: bool) -> Result<(), String> {
        let url = if is_stdio { None } else { self.entry.get("url").and_then(Value::as_str) };
        let unused: &[&str] = match url {
            Some(url) if url.starts_with("http") || url.starts_with("${") => {
                &["command", "args", "cwd"]
            }
            Some(_) => return Err("its address is not an http or https one".into()),
            None if self.entry.contains_key("command") => &["url", "headers", "transport", "oauth"],
            None => return Err("it has no command or address; an extension may run it".into()),
        };
        for key in unused {
            if self.entry.shift_remove(*key).is_some() {
                self.ignored.push(format!("`{key}`"));
            }
        }
        Ok(())
    }

    /// Lets a container inherit the variables that `docker run -e NAME` takes from its environment.
    /// Most clients hand their whole environment on, and kitbag does not.
    fn inherit_container_variables(&mut self) {
        let mut entry = self.entry.clone();
        unwrap_cmd_entry(&mut entry);
        let get = |key| entry.get(key).unwrap_or(&Value::Null);
        let command = get("command").as_str().unwrap_or_default();
        let args = get("args").as_array().map_or(&[][..], Vec::as_slice);
        let names = args.windows(2).filter(|pair| pair[0] == "-e" || pair[0] == "--env");
        let names: Vec<_> = (names.filter_map(|pair| pair[1].as_str()))
            .filter(|name| !name.contains('=') && get("env").get(name).is_none())
            .collect();
        let command = command.trim_end_matches(".exe");
        let is_container = command.ends_with("docker") || command.ends_with("podman");
        if is_container && !names.is_empty() && get("inheritEnv").is_null() {
            self.put("inheritEnv", json!(names));
        }
    }
}

fn synonym(table: &[&[&'static str]], key: &str) -> Option<&'static str> {
    table.iter().find(|names| names.contains(&key)).map(|names| names[0])
}

fn is_empty(value: &Value) -> bool {
    [Value::Null, json!(""), json!([]), json!({})].contains(value)
}

fn seconds(millis: &serde_json::Number) -> Value {
    match millis.as_u64() {
        Some(millis) if millis % 1000 == 0 => json!(millis / 1000),
        _ => json!(millis.as_f64().unwrap_or_default() / 1000.0),
    }
}

/// Checks the type of a known key's value. Variables and headers become text, so that a number
/// among them can be recognised as a secret too.
fn checked(key: &str, value: Value) -> Result<Value, String> {
    let as_text = |(name, value): (String, Value)| match value {
        Value::Null => None,
        Value::String(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    };
    match (key, value) {
        ("env" | "headers", Value::Object(all)) => {
            Ok(all.into_iter().filter_map(as_text).collect())
        }
        ("env" | "headers", _) => Err(format!("its `{key}` is not an object")),
        ("command" | "url", value) if !value.is_string() => Err(format!("its `{key}` is not text")),
        (_, value) => Ok(value),
    }
}
