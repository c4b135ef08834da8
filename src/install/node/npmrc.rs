//! The user's settings for npm, merged from its files and variables as npm would merge them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::harness::{Globs, read_text_lossy, real_path};
use crate::install::programs::find_program;
use crate::platform::programs::runtimes::npm_prefix;

const SECONDS_IN_A_DAY: f64 = 24.0 * 3600.0;

type Values = BTreeMap<String, Vec<String>>;

pub struct Npmrc {
    /// The settings by key. Only a key that ends in `[]` has several values.
    pub values: Values,
}

impl Npmrc {
    /// Reads the settings. `project` is the `.npmrc` of the folder in which npm runs. The
    /// `reserved` variables are filled into the logins of the user's own files here, since the
    /// project's file may not use them.
    pub fn read(
        env: &BTreeMap<String, String>,
        home: &Path,
        project: Option<&Path>,
        reserved: &BTreeMap<String, String>,
    ) -> Self {
        let variables = from_variables(env);
        let named = |key| Some(PathBuf::from(variables.get(key)?.last()?));
        let user = from_file(Some(Self::user_file(env, home)));
        let prefix = user.get("prefix").and_then(|it| it.last()).map(PathBuf::from);
        let prefix = prefix.or_else(|| {
            let node = find_program("node", env.get("PATH").map(String::as_str), home).ok()?;
            npm_prefix(&real_path(&node))
        });
        let global = prefix.map(|prefix| prefix.join("etc/npmrc"));

        let mut values = from_file(named("globalconfig").or(global));
        override_with(&mut values, user);
        let logins = values.iter_mut().filter(|(key, _)| key.starts_with("//"));
        for login in logins.flat_map(|(_, list)| list) {
            for (name, value) in reserved {
                *login = login.replace(&format!("${{{name}}}"), value);
                *login = login.replace(&format!("${{{name}?}}"), value);
            }
        }
        override_with(&mut values, from_file(project.map(Path::to_owned)));
        override_with(&mut values, variables);
        Self { values }
    }

    /// Returns the path of the user's own `.npmrc`.
    pub fn user_file(env: &BTreeMap<String, String>, home: &Path) -> PathBuf {
        let named = from_variables(env).remove("userconfig").and_then(|mut values| values.pop());
        named.map_or_else(|| home.join(".npmrc"), PathBuf::from)
    }

    /// Tells whether this one `file` has a setting.
    pub fn sets(file: &Path, key: &str) -> bool {
        from_file(Some(file.into())).keys().any(|it| it.trim_end_matches("[]") == key)
    }

    /// Returns the user's own `min-release-age`.
    pub fn minimum_age(&self) -> Option<Duration> {
        let days: f64 = self.last("min-release-age")?.parse().ok()?;
        Duration::try_from_secs_f64(days * SECONDS_IN_A_DAY).ok().filter(|age| !age.is_zero())
    }

    /// Tells whether `min-release-age-exclude` exempts this package from the user's own waiting
    /// period.
    pub fn exempts(&self, package: &str) -> bool {
        let patterns = self.list("min-release-age-exclude").map(String::from);
        Globs::new(patterns.collect()).is_ok_and(|globs| globs.matches(package))
    }

    /// Returns the user's own `before`, the date after which npm takes no release.
    pub fn before(&self) -> Option<SystemTime> {
        let written = self.last("before")?;
        let midnight = || humantime::parse_rfc3339(&format!("{written}T00:00:00Z"));
        humantime::parse_rfc3339_weak(written).or_else(|_| midnight()).ok()
    }

    /// Returns the items of a setting that is a list, with commas or on several lines.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        let lines = [self.values.get(key), self.values.get(&format!("{key}[]"))];
        let items = lines.into_iter().flatten().flatten().flat_map(|line| line.split(','));
        items.map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn last(&self, key: &str) -> Option<&str> {
        self.values.get(key)?.last().map(String::as_str)
    }
}

/// Replaces settings by those of a `nearer` source, whichever of the two writes a list as `KEY[]`.
fn override_with(values: &mut Values, nearer: Values) {
    let name = |key: &str| key.trim_end_matches("[]").to_owned();
    values.retain(|key, _| nearer.keys().all(|other| name(other) != name(key)));
    values.extend(nearer);
}

fn from_variables(env: &BTreeMap<String, String>) -> Values {
    let mut values = Values::new();
    for (name, value) in env {
        let Some((start, key)) = name.split_at_checked("npm_config_".len()) else { continue };
        if start.eq_ignore_ascii_case("npm_config_") {
            let is_literal = key.starts_with(['/', '_']);
            let key = if is_literal { key.into() } else { key.to_lowercase().replace('_', "-") };
            values.insert(key, vec![value.clone()]);
        }
    }
    values
}

fn from_file(file: Option<PathBuf>) -> Values {
    let text = file.and_then(|file| read_text_lossy(&file).ok()).unwrap_or_default();
    let mut config = Values::new();
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';', '['])) {
        let Some((key, value)) = line.split_once('=') else { continue };
        let (key, value) = (key.trim().trim_matches('"'), value.trim());
        let value = if value.starts_with(['"', '\'']) {
            serde_json::from_str(value).unwrap_or(value.trim_matches(['"', '\'']).to_owned())
        } else {
            value.split([';', '#']).next().unwrap_or_default().trim().into()
        };
        // A value with line ends, such as a certificate, stays quoted.
        let value = if value.contains('\n') { format!("{value:?}") } else { value };
        let values = config.entry(key.to_owned()).or_default();
        if !key.ends_with("[]") {
            values.clear();
        }
        values.push(value);
    }
    config
}
