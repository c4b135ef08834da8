//! A `package.json`: what it depends on, and which file is its server.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Diagnostic;
use crate::harness::{choose_entry, read_text, read_text_lossy};
use crate::install::copy::{NPM_LOCKS, OTHER_INPUTS};
use crate::install::paths::{cannot, children};
use crate::util::files::digest;

pub(super) const DEPENDENCIES: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
pub(super) const INSTALL_HOOKS: [&str; 3] = ["preinstall", "install", "postinstall"];
const INSTALL_SETTINGS: [&str; 6] =
    ["workspaces", "overrides", "resolutions", "pnpm", "packageManager", "allowScripts"];

/// Returns an npm package's name without any version.
pub fn name_in(package: &str) -> &str {
    package.match_indices('@').find(|(at, _)| *at > 0).map_or(package, |(at, _)| &package[..at])
}

#[derive(Clone)]
pub(in crate::install) struct Package {
    pub folder: PathBuf,
    pub json: Value,
}

impl Package {
    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let file = folder.join("package.json");
        let text = read_text(&file).map_err(cannot("read", &file))?;
        let invalid = || Diagnostic::new(format!("{} is not a JSON object", file.display()));
        let json: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
            .map_err(|error| invalid().cause(error))?;
        if !json.is_object() {
            return Err(invalid());
        }
        Ok(Self { folder: folder.to_owned(), json })
    }

    pub(super) fn has(&self, file: &str) -> bool {
        self.folder.join(file).is_file()
    }

    pub(super) fn script(&self, name: &str) -> Option<&str> {
        self.json["scripts"][name].as_str()
    }

    pub(super) fn has_dependencies(&self) -> bool {
        let any = |key: &&str| self.json[key].as_object().is_some_and(|all| !all.is_empty());
        DEPENDENCIES.iter().any(any) || !self.members().is_empty()
    }

    pub fn depends_on(&self, name: &str) -> bool {
        DEPENDENCIES.iter().any(|key| !self.json[key][name].is_null())
    }

    /// Returns the manifest without the scripts that an install would set off.
    pub(super) fn without_hooks(&self) -> Value {
        let mut manifest = self.json.clone();
        if let Some(scripts) = manifest.get_mut("scripts").and_then(Value::as_object_mut) {
            let others = ["prepublish", "preprepare", "prepare", "postprepare"];
            scripts.retain(|name, _| !INSTALL_HOOKS.iter().chain(&others).any(|it| it == name));
        }
        manifest
    }

    /// Returns a digest of all that decides the install. It leaves out the package's own version,
    /// which `npm version` writes into the lock as well.
    pub(super) fn dependency_digest(&self) -> String {
        let members = self.members();
        let declared = [self].into_iter().chain(&members).flat_map(|package| {
            let keys = DEPENDENCIES.iter().chain(&INSTALL_SETTINGS);
            let hooks = INSTALL_HOOKS.map(|hook| &package.json["scripts"][hook]);
            keys.map(|key| &package.json[key]).chain(hooks).map(|it| it.to_string().into_bytes())
        });
        let locked = NPM_LOCKS.map(|name| {
            let text = read_text_lossy(&self.folder.join(name)).unwrap_or_default();
            let Ok(mut lock) = serde_json::from_str::<Value>(&text) else { return text.into() };
            for own in ["", "/packages/"] {
                if let Some(entry) = lock.pointer_mut(own).and_then(Value::as_object_mut) {
                    entry.shift_remove("version");
                }
            }
            lock.to_string().into_bytes()
        });
        let others = OTHER_INPUTS.map(|name| fs::read(self.folder.join(name)).unwrap_or_default());
        digest(declared.chain(locked).chain(others))
    }

    /// Returns the members of the package's workspace.
    pub(super) fn members(&self) -> Vec<Self> {
        let listed = [&self.json["workspaces"], &self.json["workspaces"]["packages"]];
        let listed = listed.into_iter().filter_map(Value::as_array).flatten();
        let yaml = read_text_lossy(&self.folder.join("pnpm-workspace.yaml")).unwrap_or_default();
        let items = yaml.lines().filter_map(|line| line.trim().strip_prefix("- "));
        let patterns =
            listed.filter_map(|it| it.as_str()).chain(items.map(|it| it.trim_matches(['"', '\''])));
        let mut folders: Vec<_> = patterns
            .filter(|pattern| !pattern.starts_with('/') && !pattern.contains(".."))
            .flat_map(|pattern| match pattern.split_once('*') {
                Some((parent, _)) => children(&self.folder.join(parent)).collect(),
                None => vec![self.folder.join(pattern)],
            })
            .filter(|folder| *folder != self.folder)
            .collect();
        folders.sort();
        folders.iter().filter_map(|folder| Self::read(folder).ok()).collect()
    }

    /// Returns the name and file of the `bin` entry that is the server.
    pub fn bin(&self) -> Result<Option<(String, &str)>, Diagnostic> {
        let package = self.json["name"].as_str().unwrap_or_default();
        let unscoped = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
        let (name, file) = match &self.json["bin"] {
            Value::Object(all) if !all.is_empty() => {
                let names: Vec<_> = all.keys().map(String::as_str).collect();
                let aliases = all.values().all(|file| *file == all[names[0]]);
                let name = if aliases { names[0] } else { choose_entry(package, &names)? };
                (name, &all[name])
            }
            file => (package, file),
        };
        Ok(file.as_str().map(|file| (unscoped(name), file)))
    }

    /// Finds the file that runs the server.
    pub(super) fn entry(&self) -> Result<PathBuf, Diagnostic> {
        let bin = self.bin()?.map(|(_, file)| file);
        let started = self.script("start").and_then(|script| {
            let is_code =
                |word: &&str| [".js", ".mjs", ".cjs", ".ts"].iter().any(|end| word.ends_with(end));
            script.split_whitespace().rfind(is_code)
        });
        let usual = [bin, Some("index.js"), self.json["main"].as_str(), Some("dist/index.js")];
        let last_resorts = [started, Some("build/index.js"), Some("server.js")];
        let spellings = |file| ["", ".js", "/index.js"].map(|end| format!("{file}{end}"));
        (usual.iter().chain(&last_resorts).flatten().flat_map(spellings))
            .map(|file| self.folder.join(file).components().collect::<PathBuf>())
            .find(|file| file.is_file())
            .ok_or_else(|| {
                let tried: Vec<_> = usual.into_iter().flatten().collect();
                Diagnostic::new(format!("{} has no file to run", self.folder.display()))
                    .cause(format!("looked for {}", tried.join(", ")))
                    .hint("name the server's file as `bin` in package.json")
            })
    }
}
