//! The install scripts that the user has allowed in npm's settings. From version 12, npm runs no
//! other script of a dependency. kitbag passes these approvals on, and never adds to them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::npmrc::Npmrc;
use super::package::{Package, name_in};
use super::settings::{npmrc_of, project_npmrc};
use crate::install::job::Job;
use crate::util::files::digest;

const SETTING: &str = "allow-scripts";
const FIELD: &str = "allowScripts";

pub(super) struct Approvals {
    /// Each key is `NAME`, `NAME@VERSION` or an address. It is allowed if true, and denied if false.
    entries: BTreeMap<String, bool>,
    place: ApprovalsPlace,
    /// npm's `ignore-scripts`, which outranks everything else.
    pub ignores_all: bool,
    /// npm's `dangerously-allow-all-scripts`.
    pub allows_all: bool,
}

/// Where the approvals are read from. npm reads only the first of these that has any.
enum ApprovalsPlace {
    Variable,
    Manifest(PathBuf),
    Npmrc(PathBuf),
}

impl Approvals {
    pub fn read(job: &Job<'_>, package: &Package) -> Self {
        let npmrc = npmrc_of(job, package);
        let listed: BTreeMap<_, _> =
            npmrc.list(SETTING).map(|key| (key.to_owned(), true)).collect();
        let declared = package.json[FIELD].as_object().into_iter().flatten();
        let mut declared: BTreeMap<_, _> =
            declared.filter_map(|(key, value)| Some((key.clone(), value.as_bool()?))).collect();

        let env = &job.launch.installers.env;
        let (entries, place) = if !listed.is_empty() && env.keys().any(|name| is_variable(name)) {
            // The package's own denials still hold.
            declared.retain(|_, is_allowed| !*is_allowed);
            (listed.into_iter().chain(declared).collect(), ApprovalsPlace::Variable)
        } else if !declared.is_empty() || (listed.is_empty() && package.is_folder()) {
            (declared, ApprovalsPlace::Manifest(package.folder.join("package.json")))
        } else {
            let project = project_npmrc(job, package).filter(|file| Npmrc::sets(file, SETTING));
            let file = project.unwrap_or_else(|| Npmrc::user_file(env, job.home()));
            (listed, ApprovalsPlace::Npmrc(file))
        };
        Self {
            entries,
            place,
            ignores_all: npmrc.last("ignore-scripts") == Some("true"),
            allows_all: npmrc.last("dangerously-allow-all-scripts") == Some("true"),
        }
    }

    /// Returns text that differs whenever other scripts may run.
    pub fn digest(&self) -> String {
        digest([json!([self.entries, self.ignores_all, self.allows_all]).to_string()])
    }

    /// Moves the approvals from the variable to the `manifest`. `npx` takes that variable, but
    /// `npm install` refuses it.
    pub fn move_to_manifest(&self, env: &mut BTreeMap<String, String>, manifest: &mut Value) {
        env.retain(|name, _| !is_variable(name));
        if matches!(self.place, ApprovalsPlace::Variable) {
            manifest[FIELD] = json!(self.entries);
        }
    }

    /// Returns the keys that are allowed, without any whose package is also denied.
    pub fn allowed(&self) -> Vec<&str> {
        let is_denied = |key: &str| {
            self.entries.iter().any(|(other, allowed)| !allowed && name_in(other) == name_in(key))
        };
        self.entries.keys().map(String::as_str).filter(|key| !is_denied(key)).collect()
    }

    /// Tells whether an entry is about certain versions of this package.
    pub fn names_versions_of(&self, name: &str) -> bool {
        self.entries.keys().any(|key| name_in(key) == name && key != name)
    }

    /// Tells whether the user has allowed or denied the scripts of a package. `key` is its name, or
    /// its address if it is not from a registry.
    pub fn covers(&self, key: &str, version: &str) -> bool {
        self.entries.keys().any(|entry| match entry.strip_prefix(key) {
            Some(rest) if rest.is_empty() || rest == "@*" || rest.starts_with('#') => true,
            Some(rest) => {
                let versions = rest.strip_prefix('@').unwrap_or_default();
                versions.split("||").any(|it| it.trim() == version)
            }
            None => false,
        })
    }

    /// Says what the user has to change to allow the scripts of `keys` too.
    pub fn how_to_allow(&self, keys: &[&str]) -> String {
        if self.ignores_all {
            return "take `ignore-scripts` out of npm's settings".into();
        }
        let allowed = self.entries.iter().filter(|(_, is_allowed)| **is_allowed);
        let list: Vec<_> =
            allowed.map(|(key, _)| key.as_str()).chain(keys.iter().copied()).collect();
        let list = list.join(",");
        match &self.place {
            ApprovalsPlace::Variable => format!("set `npm_config_allow_scripts={list}`"),
            ApprovalsPlace::Npmrc(file) => format!("put `{SETTING}={list}` in {}", file.display()),
            ApprovalsPlace::Manifest(file) => {
                let members: Vec<_> =
                    keys.iter().map(|key| format!("{}: true", json!(key))).collect();
                format!("add `{}` to `{FIELD}` in {}", members.join(", "), file.display())
            }
        }
    }
}

fn is_variable(name: &str) -> bool {
    name.replace('-', "_").eq_ignore_ascii_case("npm_config_allow_scripts")
}
