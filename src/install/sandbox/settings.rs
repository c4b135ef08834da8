//! The user's settings for npm, uv and pip, as a confined installer gets them: with no login.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use toml::{Table, Value};
use url::Url;

use super::indexes::Indexes;
use super::relay::basic;
use super::urls::urls;
use crate::harness::{is_secret_name, read_text_lossy};
use crate::install::node::npmrc::Npmrc;

const NPM_REGISTRY: &str = "https://registry.npmjs.org/";
/// npm's and pnpm's settings that name a place outside the sandbox, or a client's certificate.
const NPM_DROPPED: &[&str] = &[
    "cache",
    "prefix",
    "userconfig",
    "globalconfig",
    "logs-dir",
    "tmp",
    "store-dir",
    "cache-dir",
    "state-dir",
    "global-dir",
    "cert",
    "otp",
];
/// The settings of npm, uv and pip that name files for the installer to read.
const NAMES_FILES: &[&str] = &["cafile", "cert", "find-links"];
const FILE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "PIP_FIND_LINKS",
    "UV_FIND_LINKS",
];
/// The folders of `XDG_CONFIG_DIRS`, under the installer's home folder.
pub(super) const SYSTEM_FOLDERS: [&str; 2] = ["etc/xdg", "etc"];

#[derive(Default)]
pub(super) struct InstallerSettings {
    /// Every `.npmrc` and variable that applies, as one file.
    pub npmrc: String,
    /// The other files, by their path under the installer's home folder.
    pub files: Vec<(&'static str, String)>,
    /// The certificates and folders of packages that they name.
    pub readable: Vec<PathBuf>,
}

/// The places in which the user's settings are looked for.
pub(super) struct SettingsSources<'a> {
    pub env: &'a BTreeMap<String, String>,
    pub home: &'a Path,
    pub npmrc: Npmrc,
}

impl InstallerSettings {
    pub fn read(sources: &SettingsSources, indexes: &Indexes) -> Self {
        let mut settings = Self::default();
        let named = FILE_VARIABLES.iter().copied().filter_map(|name| sources.env.get(name));
        for paths in named {
            settings.note_files(paths);
        }
        settings.read_npm(sources, indexes);
        settings.read_python(sources, indexes);
        indexes.trust(&settings.readable);
        settings
    }

    fn note_files(&mut self, value: &str) {
        let words = value.split([' ', ',', '"', '\'', '[', ']']);
        let paths = words.map(|word| PathBuf::from(word.trim_start_matches("file://")));
        self.readable.extend(paths.filter(|path| path.is_absolute() && path.parent().is_some()));
    }

    fn read_npm(&mut self, sources: &SettingsSources, indexes: &Indexes) {
        let config = &sources.npmrc.values;
        let value = |key: &str| Some(indexes.expand(config.get(key)?.last()?));
        let scoped = config.keys().filter(|key| key.ends_with(":registry"));
        let usual = value("registry").unwrap_or(NPM_REGISTRY.into());
        for registry in scoped.filter_map(|key| value(key)).chain([usual.clone()]) {
            let Ok(url) = Url::parse(&registry) else { continue };
            let place = registry.split_once(':').map_or("", |(_, it)| it).trim_end_matches('/');
            // A login for a path serves everything below it, and the nearest one counts.
            let places = std::iter::successors(Some(place), |it| Some(it.rsplit_once('/')?.0));
            let starts = places.flat_map(|place| [format!("{place}/:"), format!("{place}:")]);
            let mut starts = starts.chain((registry == usual).then(String::new));
            if let Some(login) =
                starts.find_map(|start| npm_login(|it| value(&(start.clone() + it))))
            {
                indexes.add_login(&url, login);
            }
            indexes.add_tokens(&url);
        }

        for (key, values) in config {
            let is_login = key.starts_with(['/', '_']) || key.contains(":_") || is_secret_name(key);
            if is_login || NPM_DROPPED.contains(&key.as_str()) {
                continue;
            }
            for value in values {
                let value = match key.as_str() {
                    "noproxy" => format!("{value},127.0.0.1"),
                    key if key.ends_with("proxy") => value.clone(),
                    key if key.ends_with("registry") => {
                        indexes.hide(&indexes.expand_address(value))
                    }
                    _ => indexes.hide(value),
                };
                if NAMES_FILES.contains(&key.as_str()) {
                    self.note_files(&value);
                }
                self.npmrc += &format!("{key}={value}\n");
            }
        }
        if !config.contains_key("registry") {
            self.npmrc += &format!("registry={}\n", indexes.hide(NPM_REGISTRY));
        }
    }

    fn read_python(
        &mut self,
        SettingsSources { env, home, .. }: &SettingsSources,
        indexes: &Indexes,
    ) {
        let variable = |name: &str| env.get(name).map(PathBuf::from);
        let config = variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
        for (name, file) in [
            ("etc/xdg/uv/uv.toml", Some("/etc/uv/uv.toml".into())),
            (".config/uv/uv.toml", variable("UV_CONFIG_FILE").or(Some(config.join("uv/uv.toml")))),
            ("etc/xdg/pip/pip.conf", Some("/etc/xdg/pip/pip.conf".into())),
            ("etc/pip/pip.conf", Some("/etc/pip.conf".into())),
            (".pip/pip.conf", Some(home.join(".pip/pip.conf"))),
            (
                ".config/pip/pip.conf",
                variable("PIP_CONFIG_FILE").or(Some(config.join("pip/pip.conf"))),
            ),
        ] {
            // The file is written even if it is empty, which keeps uv from failing on the system's
            // own, which it may not read.
            let text = file.and_then(|file| read_text_lossy(&file).ok()).unwrap_or_default();
            if let Ok(table) = text.parse::<Table>() {
                add_uv_indexes(&Value::Table(table), indexes);
            }
            let mut hidden = String::new();
            let mut key = "";
            for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
                let (name, value) = line.split_once('=').unwrap_or(("", line));
                key = if name.is_empty() { key } else { name.trim() };
                if NAMES_FILES.contains(&key) {
                    self.note_files(value);
                }
                hidden +=
                    &if key.ends_with("proxy") { line.into() } else { indexes.hide_sources(line) };
                hidden.push('\n');
            }
            self.files.push((name, hidden));
        }
    }
}

/// Looks up the logins of the indexes in a `uv.toml`, or in `[tool.uv]`.
pub(super) fn add_uv_indexes(settings: &Value, indexes: &Indexes) {
    for index in settings.get("index").and_then(Value::as_array).into_iter().flatten() {
        let field = |key| index.get(key).and_then(Value::as_str);
        for found in urls(field("url").unwrap_or_default()) {
            indexes.add_source(&found.url, field("name"));
        }
    }
    let others = ["index-url", "extra-index-url", "find-links", "sources", "pip"];
    for value in others.into_iter().filter_map(|key| settings.get(key)) {
        for found in urls(&value.to_string()) {
            indexes.add_source(&found.url, None);
        }
    }
}

/// Returns the value of `Authorization` that one registry's settings make.
fn npm_login(setting: impl Fn(&str) -> Option<String>) -> Option<String> {
    let by_password = || {
        let password = BASE64_STANDARD.decode(setting("_password")?).ok()?;
        Some(basic(&setting("username")?, &String::from_utf8_lossy(&password)))
    };
    (setting("_authToken").map(|token| format!("Bearer {token}")))
        .or_else(|| setting("_auth").map(|encoded| format!("Basic {encoded}")))
        .or_else(by_password)
}
