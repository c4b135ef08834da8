//! The files of a harness that an isolated toolkit may not change, or may not read.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use serde_json::Value;

use super::{Dotenv, Location, Sensitive, git, parse_json, read_text_lossy, real_path};

pub const TOOLKIT_FILE: &str = "toolkit.json";
const LOCAL_SETTINGS: &str = "settings.local.json";
/// The names in a harness's folder that decide what runs, and with which values.
const DECIDING_NAMES: [&str; 7] =
    ["settings.json", LOCAL_SETTINGS, "kitbag.lock", ".env", ".env.local", "toolkits", ".kitbag"];
/// The files that kitbag itself keeps out of git.
const PERSONAL_NAMES: [&str; 3] = [LOCAL_SETTINGS, ".env", ".env.local"];
const EXAMPLE_WORDS: [&str; 4] = ["example", "sample", "template", "dist"];

/// Every path here is real, except that the last part of one may be a link.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Belongings {
    /// The harness's folder, and the link to it if there is one. A lone settings file has none.
    pub folders: Vec<PathBuf>,
    /// The files and folders that decide what runs. Some do not exist.
    pub deciding: Vec<PathBuf>,
    /// The toolkits' folders that lie elsewhere, and are only linked into `toolkits/`.
    pub linked_toolkits: Vec<PathBuf>,
    pub secrets: Vec<SecretFile>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SecretFile {
    pub path: PathBuf,
    /// The real path of the toolkit's folder that has it, or has a link to it.
    pub owner: Option<PathBuf>,
    /// What git tracks is no secret to anyone who may read the repository, and git needs to read it.
    pub is_tracked: bool,
}

/// Is told of each place before it is read, so that no later change of it is missed.
pub trait Observer {
    /// The path's creation or replacement matters.
    fn path(&mut self, path: &Path);
    /// A change of this file in place matters too, since it may gain a secret.
    fn content_of(&mut self, file: &Path);
    /// The files in this folder matter, if [`may_hold_secrets`] says so of their names.
    fn files_in(&mut self, folder: &Path);
    /// Everything that appears in this folder matters.
    fn everything_in(&mut self, folder: &Path);
}

impl Belongings {
    /// Only for a harness that is `in_use` is git asked about the files that kitbag keeps out of it.
    /// Otherwise each known project would cost a start one run of git.
    pub fn of(location: &Location, in_use: bool, observer: &mut dyn Observer) -> io::Result<Self> {
        let mut found = Self::default();
        let Some(folder) = &location.folder else {
            found.add_deciding(&location.settings, observer);
            observer.content_of(&real_path(&location.settings));
            if spells_a_secret(&location.settings) {
                found.add_secret(&location.settings, None, observer);
            }
            found.ask_git(&location.settings, in_use, observer);
            return Ok(found);
        };

        let root = real_path(folder);
        found
            .folders
            .extend(iter::once(root.clone()).chain((*folder != root).then(|| folder.clone())));
        found.folders.iter().for_each(|folder| observer.path(folder));
        for name in DECIDING_NAMES {
            found.add_deciding(&root.join(name), observer);
        }
        found.add_secrets_in(&root, None, observer)?;

        let toolkits = real_path(&root.join("toolkits"));
        observer.everything_in(&toolkits);
        for entry in entries(&toolkits)? {
            let toolkit = real_path(&entry);
            if !toolkit.is_dir() {
                continue;
            }
            if toolkit != entry {
                observer.path(&toolkit);
                found.linked_toolkits.push(toolkit.clone());
            }
            found.add_secrets_in(&toolkit, Some(&toolkit), observer)?;
        }
        found.ask_git(&root, in_use, observer);
        Ok(found)
    }

    fn add_deciding(&mut self, path: &Path, observer: &mut dyn Observer) {
        observer.path(path);
        self.deciding.push(path.into());
        if path.is_symlink() {
            let target = real_path(path);
            observer.path(&target);
            self.deciding.push(target);
        }
    }

    fn add_secrets_in(
        &mut self,
        folder: &Path,
        owner: Option<&Path>,
        observer: &mut dyn Observer,
    ) -> io::Result<()> {
        observer.files_in(folder);
        for file in entries(folder)? {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_settings = name == TOOLKIT_FILE || (name == "settings.json" && owner.is_none());
            if is_settings {
                observer.content_of(&real_path(&file));
            }
            let is_local_settings = name == LOCAL_SETTINGS && owner.is_none();
            // A Python environment is often a folder called `.env`.
            let is_dotenv = is_dotenv_name(&name) && !file.is_dir();
            if is_dotenv || is_local_settings || (is_settings && spells_a_secret(&file)) {
                self.add_secret(&file, owner, observer);
            }
            if name == TOOLKIT_FILE && file.is_symlink() {
                self.add_deciding(&file, observer);
            }
        }
        Ok(())
    }

    fn add_secret(&mut self, file: &Path, owner: Option<&Path>, observer: &mut dyn Observer) {
        let path = real_path(file);
        observer.path(&path);
        self.secrets.push(SecretFile { path, owner: owner.map(Path::to_owned), is_tracked: false });
    }

    /// A file counts as untracked if git cannot say.
    fn ask_git(&mut self, root: &Path, in_use: bool, observer: &mut dyn Observer) {
        let mut tracked_in_root = None;
        for secret in &mut self.secrets {
            if !in_use && PERSONAL_NAMES.iter().any(|name| secret.path.ends_with(name)) {
                continue;
            }
            secret.is_tracked = if root.is_dir() && secret.path.starts_with(root) {
                let ask = || git::tracked_files(root).unwrap_or_default();
                tracked_in_root.get_or_insert_with(ask).contains(&secret.path)
            } else {
                git::is_tracked(&secret.path).unwrap_or(false)
            };
            let name = secret.path.file_name().unwrap_or_default().to_string_lossy();
            if secret.is_tracked && is_dotenv_name(&name) {
                observer.content_of(&secret.path);
                secret.is_tracked = !has_unstaged_secrets(&secret.path);
            }
        }
    }
}

/// Whether a file of this name, in a harness or a toolkit's folder, may have to be hidden.
pub fn may_hold_secrets(name: &str) -> bool {
    is_dotenv_name(name) || [TOOLKIT_FILE, "settings.json", LOCAL_SETTINGS].contains(&name)
}

/// Besides `.env`, this matches `slack.env`, `.env.prod`, and editors' copies such as `.env~`,
/// `.env.swp` and `#.env#`. It does not match source such as `config.env.js`.
fn is_dotenv_name(name: &str) -> bool {
    let bare = name.trim_matches(['.', '#', '~']);
    let bare = bare.strip_suffix(".swp").or(bare.strip_suffix(".bak")).unwrap_or(bare);
    let starts_so =
        name.starts_with(['.', '#']) && bare.split(['.', '_', '-']).next() == Some("env");
    let is_example = bare.split(['.', '_', '-']).any(|word| EXAMPLE_WORDS.contains(&word));
    (starts_so || bare.ends_with(".env")) && !is_example
}

/// A checkout can put a path in the index and leave the user's own file in its place.
fn has_unstaged_secrets(file: &Path) -> bool {
    let Ok(dotenv) = Dotenv::read(file) else { return true };
    let mut found = Sensitive::default();
    dotenv.variables.iter().for_each(|(name, value)| found.stored(name, value));
    let secrets = found.finish();
    if secrets.values().is_empty() {
        return false;
    }
    let staged = git::staged_text(file).unwrap_or_default();
    let is_unchanged = read_text_lossy(file).is_ok_and(|text| text == staged);
    !is_unchanged && secrets.values().iter().any(|value| !staged.contains(value))
}

/// Whether a file of settings has a secret written out in it, as READMEs tell people to do.
fn spells_a_secret(file: &Path) -> bool {
    if !file.is_file() {
        return false;
    }
    let Ok(text) = read_text_lossy(file) else { return true };
    let mut found = Sensitive::default();
    match parse_json(&text, file, file) {
        Ok(settings) => gather_secrets("", &settings.to_json(), &mut found),
        Err(_) => found.text(&text),
    }
    found.finish().values().iter().any(|value| !value.contains('$'))
}

fn gather_secrets(key: &str, value: &Value, found: &mut Sensitive) {
    match value {
        Value::String(text) if !text.contains("${") => found.named(key, text),
        Value::Array(items) => {
            let words = items.iter().filter_map(Value::as_str).filter(|it| !it.contains("${"));
            found.arguments(&words.map(String::from).collect::<Vec<_>>());
            items.iter().for_each(|item| gather_secrets("", item, found));
        }
        // These hold commands that print secrets, and descriptions of tools.
        Value::Object(_) if key == "secrets" || key == "tools" => {}
        Value::Object(members) => {
            members.iter().for_each(|(key, value)| gather_secrets(key, value, found));
        }
        _ => {}
    }
}

/// What kitbag may not list, a toolkit may not either. Any other error fails the search.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let closed = [ErrorKind::NotFound, ErrorKind::NotADirectory, ErrorKind::PermissionDenied];
    match fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if closed.contains(&error.kind()) => Ok(Vec::new()),
        listed => listed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_of_variables_are_known_by_name_and_examples_and_source_are_not() {
        let hidden = ".env .env.local .env.prod .env~ .env.swp ..env.swp #.env# .env.bak slack.env \
                      .env_old .slack.env.swp";
        for name in hidden.split(' ') {
            assert!(is_dotenv_name(name), "{name}");
        }
        for name in ".env.example example.env env.py config.env.js .envrc .venv env".split(' ') {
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
            fs::write(&file, format!(r#"{{"mcpServers": {{"a": {entry}}}}}"#)).unwrap();
            assert_eq!(spells_a_secret(file.path()), expected, "{entry}");
        }
    }
}
