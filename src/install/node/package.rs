//! A `package.json`: what it depends on, and which file is its server.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::members::member_folders;
use crate::Diagnostic;
use crate::harness::{archive_digests, choose_entry, read_text, read_text_lossy};
use crate::install::copy::{NPM_LOCKS, OTHER_INPUTS};
use crate::install::paths::{cannot, is_inside};
use crate::util::files::digest;

pub(super) const DEPENDENCIES: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
pub(super) const INSTALL_HOOKS: [&str; 3] = ["preinstall", "install", "postinstall"];
const INSTALL_SETTINGS: [&str; 6] =
    ["workspaces", "overrides", "resolutions", "pnpm", "packageManager", "allowScripts"];
/// Further such keys, and the files that npm 12 runs to mend other packages' manifests. Each counts
/// only where it is present, so that the digests of packages without them stay as they are stored.
const RARE_SETTINGS: [&str; 4] =
    ["packageExtensions", "patchedDependencies", "trustedDependencies", "dependenciesMeta"];
const EXTENSION_FILES: [&str; 2] = [".npm-extension.mjs", ".npm-extension.cjs"];

/// Returns the name and range of each dependency in a manifest, or in an entry of a lock.
pub(super) fn dependencies(manifest: &Value) -> impl Iterator<Item = (&str, &str)> {
    let all = DEPENDENCIES.iter().filter_map(|kind| manifest[kind].as_object()).flatten();
    all.filter_map(|(name, range)| Some((name.as_str(), range.as_str()?)))
}

/// Tells whether a dependency's range names a git repository, as `github:a/b` and `a/b` do.
pub(super) fn is_git_address(range: &str) -> bool {
    let place = range.split('#').next().unwrap_or(range);
    let starts = ["git+", "git:", "git@", "github:", "gitlab:", "bitbucket:", "gist:"];
    let is_short =
        place.contains('/') && !place.contains(':') && !place.starts_with(['.', '/', '~']);
    starts.iter().any(|start| place.starts_with(start))
        || is_short
        || (place.starts_with("http") && place.ends_with(".git"))
}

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

    /// Makes up a package for an `npx` entry, which has no folder.
    pub(super) fn of_npx(json: Value) -> Self {
        Self { folder: PathBuf::new(), json }
    }

    pub(super) fn is_folder(&self) -> bool {
        !self.folder.as_os_str().is_empty()
    }

    pub(super) fn name(&self) -> &str {
        self.json["name"].as_str().unwrap_or_default()
    }

    pub(super) fn has(&self, file: &str) -> bool {
        self.is_folder() && self.folder.join(file).is_file()
    }

    /// Returns the first script that installing the package sets off, with the name of its hook.
    pub(super) fn install_script(&self) -> Option<String> {
        let written = |hook: &&str| Some(format!("{hook}: {}", self.script(hook)?));
        let is_built = self.has("binding.gyp") && self.json["gypfile"] != false;
        let implied = is_built.then(|| "install: node-gyp rebuild".to_owned());
        INSTALL_HOOKS.iter().find_map(written).or(implied)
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
        let rare = RARE_SETTINGS.iter().filter_map(|key| self.json.get(key));
        let rare = rare.map(|setting| setting.to_string().into_bytes());
        let patches = self.json["patchedDependencies"].as_object().into_iter().flatten();
        let patches = patches.filter_map(|(_, file)| file.as_str());
        let files = patches.filter(|file| is_inside(Path::new(file))).chain(EXTENSION_FILES);
        let files = files.filter_map(|file| fs::read(self.folder.join(file)).ok());
        let archives = archive_digests(&self.folder).into_iter().map(String::into_bytes);
        digest(declared.chain(locked).chain(others).chain(rare).chain(files).chain(archives))
    }

    /// Returns the settings in `pnpm-workspace.yaml`. They are null if it cannot be read, which
    /// pnpm then reports.
    pub(super) fn pnpm_workspace(&self) -> Value {
        if !self.has("pnpm-workspace.yaml") {
            return Value::Null;
        }
        let yaml = read_text_lossy(&self.folder.join("pnpm-workspace.yaml")).unwrap_or_default();
        serde_saphyr::from_str(&yaml).unwrap_or_default()
    }

    /// Returns the members of the package's workspace, each once.
    pub(super) fn members(&self) -> Vec<Self> {
        let pnpm = self.pnpm_workspace();
        let own = &self.json["workspaces"];
        let lists = [own, &own["packages"], &pnpm["packages"]];
        let patterns = lists.into_iter().filter_map(Value::as_array).flatten();
        let patterns: Vec<_> = patterns.filter_map(Value::as_str).collect();
        let folders = member_folders(&self.folder, &patterns);
        folders.iter().filter_map(|folder| Self::read(folder).ok()).collect()
    }

    /// Returns the name and file of the `bin` entry that is the server.
    pub fn bin(&self) -> Result<Option<(String, &str)>, Diagnostic> {
        let package = self.name();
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
