//! Tells which of a harness's files hold secrets, by their names or by what is in them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::entry::expand::expand_editor_variables;
use crate::harness::file_names::{LOCAL_SETTINGS_FILE, SETTINGS_FILE, TOOLKIT_FILE};
use crate::harness::{Dotenv, Sensitive, git, parse_json, read_text_lossy, real_path};

const COPY_ENDINGS: [&str; 7] = [".swp", ".swo", ".bak", ".orig", ".old", ".save", ".tmp"];
const EXAMPLE_WORDS: [&str; 4] = ["example", "sample", "template", "dist"];

/// Tells whether a file of this name, in a harness or a toolkit's folder, may have to be hidden.
#[allow(dead_code, reason = "only isolation on Linux uses it")]
pub fn may_hold_secrets(name: &str) -> bool {
    is_dotenv_name(name) || settings_name(name).is_some()
}

/// Tells which settings file a name stands for. It may be an editor's copy, such as
/// `settings.json~`.
pub fn settings_name(name: &str) -> Option<&'static str> {
    [TOOLKIT_FILE, SETTINGS_FILE, LOCAL_SETTINGS_FILE]
        .into_iter()
        .find(|it| *it == original_of(name))
}

/// Besides `.env`, this matches `slack.env`, `.env.prod`, and editors' copies such as `.env~`,
/// `.env.swp` and `#.env#`. It does not match source such as `config.env.js`.
pub fn is_dotenv_name(name: &str) -> bool {
    let original = original_of(name);
    let words = || original.split(['.', '_', '-', ' ']);
    let starts_so = name.starts_with(['.', '#']) && words().next() == Some("env");
    (starts_so || original.ends_with(".env")) && !words().any(|it| EXAMPLE_WORDS.contains(&it))
}

/// Strips the leading dots from a name, and whatever editors add to the name of a copy.
fn original_of(name: &str) -> &str {
    let bare = name.trim_matches(['.', '#', '~']);
    COPY_ENDINGS.iter().find_map(|ending| bare.strip_suffix(ending)).unwrap_or(bare)
}

/// Tells whether a tracked `.env` holds secrets that git's copy lacks. A checkout can put a path in
/// the index and leave the user's own file in its place.
pub fn has_unstaged_secrets(file: &Path) -> bool {
    let Ok(dotenv) = Dotenv::read(file) else { return true };
    let mut found = Sensitive::default();
    for (name, value) in &dotenv.variables {
        found.stored(name, value);
    }
    let secrets = found.finish();
    if secrets.values().is_empty() {
        return false;
    }
    let staged = git::staged_text(file).unwrap_or_default();
    let is_unchanged = read_text_lossy(file).is_ok_and(|text| text == staged);
    !is_unchanged && secrets.values().iter().any(|value| !staged.contains(value))
}

/// What a file of settings says about secrets. No entry in it is resolved, since it may be that of
/// a project which is not in use.
#[derive(Default)]
pub struct SecretsInSettings {
    /// This is true if a secret is written out in the file, as many READMEs tell people to do.
    pub spells_a_secret: bool,
    /// The real paths that the file names under `envFile` and `valuesFile`.
    pub variable_files: Vec<PathBuf>,
}

impl SecretsInSettings {
    /// Searches a settings file whose relative paths start at `base`.
    pub fn read(file: &Path, base: &Path) -> Self {
        if !file.is_file() {
            return Self::default();
        }
        let Ok(text) = read_text_lossy(file) else {
            return Self { spells_a_secret: true, ..Self::default() };
        };
        let mut found = Found::default();
        match parse_json(&text, file, base) {
            Ok(settings) => found.gather("", &settings.to_json()),
            Err(_) => found.secrets.text(&text),
        }
        let home = std::env::home_dir().unwrap_or_default();
        let locate =
            |path: &String| real_path(&base.join(expand_editor_variables(path, base, &home)));
        Self {
            spells_a_secret: found.secrets.finish().values().iter().any(|it| !it.contains('$')),
            variable_files: found.variable_files.iter().map(locate).collect(),
        }
    }
}

#[derive(Default)]
struct Found {
    secrets: Sensitive,
    variable_files: Vec<String>,
}

impl Found {
    fn gather(&mut self, key: &str, value: &Value) {
        let names_a_file = key == "envFile" || key == "valuesFile";
        match value {
            Value::String(path) if names_a_file => self.variable_files.push(path.clone()),
            Value::Array(paths) if names_a_file => {
                for path in paths {
                    self.gather(key, path);
                }
            }
            Value::String(text) if !text.contains("${") => self.secrets.named(key, text),
            Value::Array(items) => {
                let words = items.iter().filter_map(Value::as_str).filter(|it| !it.contains("${"));
                self.secrets.arguments(&words.map(String::from).collect::<Vec<_>>());
                for item in items {
                    self.gather("", item);
                }
            }
            // These hold commands that print secrets, and descriptions of tools.
            Value::Object(_) if key == "secrets" || key == "tools" => {}
            Value::Object(members) => {
                for (key, value) in members {
                    self.gather(key, value);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_variables_are_known_by_name_and_examples_and_source_are_not() {
        for name in [
            ".env",
            ".env.local",
            ".env.prod",
            ".env~",
            ".env.swp",
            "..env.swp",
            "#.env#",
            ".env.bak",
            "slack.env",
            ".env_old",
            ".slack.env.swp",
        ] {
            assert!(is_dotenv_name(name), "{name}");
        }
        for name in
            [".env.example", "example.env", "env.py", "config.env.js", ".envrc", ".venv", "env"]
        {
            assert!(!is_dotenv_name(name), "{name}");
        }
    }

    #[test]
    fn settings_count_as_secret_only_if_one_is_written_out() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (entry, expected) in [
            (r#"{"env": {"SLACK_TOKEN": "xoxb-1234567890"}}"#, true),
            (r#"{"args": ["postgresql://app:hunter2hunter2@db/shop"]}"#, true),
            (r#"{"headers": {"Authorization": "Bearer abcdef0123456789"}}"#, true),
            (r#"{"env": {"SLACK_TOKEN": "${SLACK_TOKEN}"}, "args": ["--token", "${T}"]}"#, false),
            (r#"{"command": "npx", "args": ["-y", "some-server@1.2.3", "/srv/files"]}"#, false),
        ] {
            std::fs::write(&file, format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#)).unwrap();
            assert_eq!(
                SecretsInSettings::read(file.path(), Path::new("/")).spells_a_secret,
                expected,
                "{entry}"
            );
        }
    }
}
