//! Adds hosts and paths to a toolkit's `sandbox`, in whichever file that is written.

use std::path::{Component, Path, PathBuf};

use serde_json::{Map, Value, json};

use super::Editor;
use super::edit::{self, SettingsEdit};
use super::template::{self, literal};
use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::{Destination, Location, Network, SOURCE_FOLDER, Sandbox, Spec, real_path};
use crate::platform::path_syntax;
use crate::util::dirs::Dirs;
use crate::util::json::list;

/// What the flags `--allow`, `--read` and `--write` ask for. The paths are absolute.
pub struct SandboxAdditions {
    pub hosts: Vec<Destination>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl SandboxAdditions {
    /// Checks what the user has typed. A relative path starts at the working directory.
    pub fn parse(
        allow: &[String],
        read: &[PathBuf],
        write: &[PathBuf],
        dirs: &Dirs,
    ) -> Result<Self, Diagnostic> {
        let hosts = allow.iter().map(|host| Destination::parse(host));
        let hosts = hosts.collect::<Result<_, _>>().map_err(|why| {
            Diagnostic::new("an --allow names no host")
                .cause(why)
                .hint("write HOST for port 443, HOST:PORT, '*.DOMAIN' or ADDRESS:PORT")
        })?;
        let paths = |typed: &[PathBuf]| -> Result<Vec<PathBuf>, Diagnostic> {
            typed.iter().map(|path| grantable_path(path, dirs)).collect()
        };
        let additions = Self { hosts, read: paths(read)?, write: paths(write)? };
        // A missing folder that may be written is made when the toolkit starts.
        let files = additions.write.iter().filter(|path| path.extension().is_some());
        if let Some(missing) = additions.read.iter().chain(files).find(|path| !path.exists()) {
            let why = Diagnostic::new(format!("there is nothing at {}", missing.display()));
            return Err(why.hint("make it first, or grant the folder that will hold it"));
        }
        Ok(additions)
    }

    pub fn is_empty(&self) -> bool {
        self.hosts.is_empty() && self.read.is_empty() && self.write.is_empty()
    }

    /// Leaves only what `sandbox` does not list yet.
    pub fn drop_those_in(&mut self, sandbox: &Sandbox) {
        self.hosts.retain(|host| match &sandbox.network {
            Network::Any => false,
            Network::Hosts(listed) => !listed.contains(host),
            Network::Ports(ports) => !ports.contains(&host.port),
            Network::None => true,
        });
        self.read.retain(|path| !sandbox.read.contains(path) && !sandbox.write.contains(path));
        self.write.retain(|path| !sandbox.write.contains(path));
    }

    /// Gives the keys `read` and `write` that have additions, each with the paths as the settings at
    /// `location` spell them.
    pub fn written_paths(
        &self,
        location: &Location,
        home: &Path,
    ) -> Vec<(&'static str, Vec<Value>)> {
        let mut keys = Vec::new();
        for (key, paths) in [("read", &self.read), ("write", &self.write)] {
            if !paths.is_empty() {
                keys.push((
                    key,
                    paths.iter().map(|it| json!(spelled(it, location, home))).collect(),
                ));
            }
        }
        keys
    }

    /// Gives the edits of the editor's file that add these to the toolkit's sandbox, or that give it
    /// one with nothing else.
    pub fn edits(
        &self,
        editor: &Editor,
        spec: &Spec,
        home: &Path,
    ) -> Result<Vec<SettingsEdit>, Diagnostic> {
        let location = &editor.location;
        let in_entry = sandbox_in_entry(editor, &spec.name)?;
        let mut sandbox = match (&in_entry, &spec.folder) {
            (Some(written), _) => keys_of(written),
            (None, Some(folder)) => sandbox_in_folder(folder, spec, location, home)?,
            (None, None) => Map::new(),
        };

        let mut additions = self.written_paths(location, home);
        if !self.hosts.is_empty() && !sandbox.get("network").is_some_and(|it| is_flag(it, true)) {
            additions
                .push(("network", self.hosts.iter().map(|it| json!(it.to_string())).collect()));
        }
        let settings = edit::read(&location.settings)?;
        let section = Editor::section_for(&settings, &spec.name);
        let mut edits = Vec::new();
        for (key, more) in additions {
            let mut items = list(sandbox.get(key).cloned().unwrap_or_default());
            if key == "network" {
                items.retain(|item| !is_flag(item, false));
            }
            for item in more {
                if !items.contains(&item) {
                    items.push(item);
                }
            }
            edits.push(SettingsEdit::set(&[section, &spec.name, "sandbox", key], items.clone()));
            sandbox.insert(key.into(), items.into());
        }
        // An entry's `sandbox` replaces the folder's whole, so the first one holds all of its keys.
        if in_entry.is_some_and(|written| written.is_object()) {
            return Ok(edits);
        }
        Ok(vec![SettingsEdit::set(&[section, &spec.name, "sandbox"], sandbox)])
    }
}

/// Makes an absolute path of one that was typed, and refuses one that no sandbox grants.
pub fn grantable_path(typed: &Path, dirs: &Dirs) -> Result<PathBuf, Diagnostic> {
    let expanded = typed.strip_prefix("~").map_or(typed.into(), |rest| dirs.home.join(rest));
    let mut path: PathBuf = std::path::absolute(expanded)
        .map_err(|error| Diagnostic::new(format!("`{}` is no path", typed.display())).cause(error))?
        .components()
        .collect();
    if path.components().any(|part| part == Component::ParentDir) {
        path = real_path(&path);
    }
    let real = real_path(&path);
    let mut private = dirs.sockets.iter().chain([&dirs.state, &dirs.cache]);
    let is_harness = real == real_path(&dirs.core) || real.ends_with(".ciri");
    if is_harness || private.any(|folder| real.starts_with(real_path(folder))) {
        let why = Diagnostic::new(format!("no sandbox is granted {}", path.display()));
        return Err(why.cause("it is kitbag's own, and may hold other toolkits' secrets"));
    }
    Ok(path)
}

/// Gives the entry's `sandbox` as the readers of the editor's file have it. The shared file must not
/// learn of what the local one adds.
fn sandbox_in_entry(editor: &Editor, name: &str) -> Result<Option<Value>, Diagnostic> {
    let entries =
        if editor.location.is_local() { editor.all_entries()? } else { editor.entries()? };
    let entry = entries.into_iter().find(|(key, _)| key == name);
    Ok(entry.and_then(|(_, entry)| entry.get("sandbox").cloned()))
}

/// Gives the `sandbox` of a folder's `toolkit.json`. Its relative paths start at that folder, so they
/// are rewritten for the settings.
fn sandbox_in_folder(
    folder: &Path,
    spec: &Spec,
    location: &Location,
    home: &Path,
) -> Result<Map<String, Value>, Diagnostic> {
    let mut sandbox = keys_of(&edit::read(&folder.join(TOOLKIT_FILE))?["sandbox"]);
    let mut folder = spelled(folder, location, home);
    if spec.source.is_some() {
        // In the entry, a `${NAME}` of the repository's would reach any variable of the user's.
        if !template::variables(&sandbox.clone().into()).is_empty() {
            return Err(Diagnostic::new("the sandbox in its repository uses variables")
                .hint("write the whole `sandbox` in its entry"));
        }
        folder = template::reference(SOURCE_FOLDER);
    }
    let moved = |item: Value| match item.as_str() {
        Some(path) if !path.starts_with(['~', '$']) && !path_syntax::is_absolute(path) => {
            json!(format!("{folder}/{}", path.trim_start_matches("./")))
        }
        _ => item,
    };
    for key in ["read", "write"] {
        if let Some(paths) = sandbox.get_mut(key) {
            *paths = list(paths.take()).into_iter().map(moved).collect();
        }
    }
    Ok(sandbox)
}

fn keys_of(sandbox: &Value) -> Map<String, Value> {
    if is_flag(sandbox, true) {
        return Map::from_iter([("network".to_owned(), json!(true))]);
    }
    sandbox.as_object().cloned().unwrap_or_default()
}

/// The settings take a flag as text too.
fn is_flag(value: &Value, flag: bool) -> bool {
    *value == flag || value.as_str().is_some_and(|it| it.eq_ignore_ascii_case(&flag.to_string()))
}

/// Writes a path from the project's root or from `~` where it can, so that it is right for everyone
/// who shares the settings.
fn spelled(path: &Path, location: &Location, home: &Path) -> String {
    let from = |start: &Path, written: &str| {
        // Every path would lie within `/`.
        start.parent()?;
        Some(
            Path::new(written)
                .join(path.strip_prefix(start).ok()?)
                .components()
                .collect::<PathBuf>(),
        )
    };
    let in_project = if location.is_project() { from(&location.base, ".") } else { None };
    let written = in_project.or_else(|| from(home, "~")).unwrap_or_else(|| path.into());
    literal(&path_syntax::with_slashes(written))
}
