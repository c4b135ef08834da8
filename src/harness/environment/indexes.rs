//! Finds the variables that the settings of package indexes refer to, reading those settings as
//! each installer does.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::read_text_lossy;
use crate::harness::secrets::dotenv::Variables;
use crate::platform::path_syntax::canonical;
use crate::platform::programs::find_at;
use crate::platform::programs::runtimes::npm_prefix;
use crate::util::files::children;
use crate::util::json::{items, members};

/// The installers that share one kind of index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Toolchain {
    Node,
    Python,
    Cargo,
}

/// The settings files of npm, pnpm, Yarn and Bun. They have the same names in a project and in a
/// home folder.
const NODE_FILES: [&str; 6] =
    [".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".bunfig.toml", "pnpm-workspace.yaml"];
/// The variables that hold an index's address or login by their very name, besides npm's
/// `NPM_CONFIG_//…`.
#[rustfmt::skip]
const NODE_LOGINS: &[&str] = &[
    "YARN_NPM_AUTH_TOKEN", "YARN_NPM_AUTH_IDENT", "YARN_NPM_ALWAYS_AUTH", "BUN_CONFIG_REGISTRY",
    "BUN_CONFIG_TOKEN", "NPM_CONFIG_TOKEN", "NPM_CONFIG__AUTH", "NPM_CONFIG__AUTHTOKEN",
    "COREPACK_NPM_TOKEN", "COREPACK_NPM_USERNAME", "COREPACK_NPM_PASSWORD",
];
const PYTHON_LOGINS: &[&str] = &["NETRC", "UV_CREDENTIALS_DIR"];

impl Toolchain {
    pub const ALL: [Self; 3] = [Self::Node, Self::Python, Self::Cargo];

    /// Tells whether the installers take a variable of this name for a login, whatever any file
    /// says.
    pub fn reads_as_login(self, name: &str) -> bool {
        let name = name.to_ascii_uppercase();
        match self {
            Self::Node => {
                NODE_LOGINS.contains(&name.as_str())
                    || name.starts_with("NPM_CONFIG_//")
                    || name.starts_with("PNPM_CONFIG_//")
            }
            Self::Python => PYTHON_LOGINS.contains(&name.as_str()),
            Self::Cargo => false,
        }
    }

    /// Lists the variables that the user's own settings refer to. `env` is kitbag's own
    /// environment.
    pub fn named_by_user(self, env: &Variables, home: &Path) -> BTreeSet<String> {
        let variable = |wanted: &str| {
            let found = env.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| PathBuf::from(value))
        };
        let config = variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
        let mut names = BTreeSet::new();
        match self {
            Self::Node => {
                let mut files = vec![
                    variable("NPM_CONFIG_USERCONFIG").unwrap_or(home.join(".npmrc")),
                    config.join(".bunfig.toml"),
                ];
                files.extend(NODE_FILES[1..].iter().map(|name| home.join(name)));
                for pnpm in [config.join("pnpm"), home.join("Library/Preferences/pnpm")] {
                    files.extend(["rc", "auth.ini", "config.yaml"].map(|name| pnpm.join(name)));
                }
                let prefix = variable("NPM_CONFIG_PREFIX").or_else(|| prefix_of_node(env));
                let global = prefix.map(|prefix| prefix.join("etc/npmrc"));
                files.extend(variable("NPM_CONFIG_GLOBALCONFIG").or(global));
                for file in &files {
                    add_references(file, &mut names);
                }
            }
            Self::Python => {
                let own = variable("UV_CONFIG_FILE").unwrap_or(config.join("uv/uv.toml"));
                for file in [own, "/etc/uv/uv.toml".into()] {
                    add_uv_logins(&read_toml(&file), &mut names);
                }
                let listed = ["UV_INDEX", "UV_DEFAULT_INDEX"].iter().filter_map(|it| env.get(*it));
                for index in listed.flat_map(|list| list.split_whitespace()) {
                    if let Some((name, _address)) = index.split_once('=') {
                        names.extend(uv_login(name));
                    }
                }
            }
            Self::Cargo => {
                let cargo = variable("CARGO_HOME").unwrap_or(home.join(".cargo"));
                add_cargo_registries(&cargo, &mut names);
                for name in env.keys() {
                    let registry = name.strip_prefix("CARGO_REGISTRIES_");
                    if let Some(registry) = registry.and_then(|it| it.strip_suffix("_INDEX")) {
                        names.extend(cargo_login(registry));
                    }
                }
            }
        }
        names
    }

    /// Lists the variables that the settings in a project's or a toolkit's folder refer to.
    pub fn named_in(self, folder: &Path) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        match self {
            Self::Node => {
                for name in NODE_FILES {
                    add_references(&folder.join(name), &mut names);
                }
            }
            Self::Python => {
                add_uv_logins(&read_toml(&folder.join("uv.toml")), &mut names);
                add_uv_logins(&read_toml(&folder.join("pyproject.toml"))["tool"]["uv"], &mut names);
            }
            Self::Cargo => add_cargo_registries(&folder.join(".cargo"), &mut names),
        }
        names
    }
}

/// Lists the variables in a Python folder's requirements, which uv and pip fill in. A requirements
/// file may include others, of any name.
pub fn named_in_requirements(folder: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    add_references(&folder.join("pyproject.toml"), &mut names);
    let is_requirements = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("requirements") && name.ends_with(".txt")
    };
    let mut pending: Vec<_> = children(folder).filter(is_requirements).collect();
    let mut seen = BTreeSet::new();
    while let Some(file) = pending.pop() {
        if !canonical(&file).is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        add_references(&file, &mut names);
        for line in read_text_lossy(&file).unwrap_or_default().lines() {
            let options = ["--requirement", "--constraint", "-r", "-c"];
            if let Some(rest) = options.iter().find_map(|it| line.trim().strip_prefix(it)) {
                let included = rest.split(['=', ' ', '\t', '"', '\'']).find(|it| !it.is_empty());
                pending.extend(included.map(|name| file.with_file_name("").join(name)));
            }
        }
    }
    names
}

/// Tells whether this is one of the two variables from which uv takes a named index's login.
pub fn is_uv_login(name: &str) -> bool {
    name.starts_with("UV_INDEX_") && (name.ends_with("_USERNAME") || name.ends_with("_PASSWORD"))
}

/// npm keeps its global settings under a prefix that follows from where Node is.
fn prefix_of_node(env: &Variables) -> Option<PathBuf> {
    let mut folders = std::env::split_paths(env.get("PATH")?);
    let node = folders.find_map(|folder| canonical(find_at(&folder.join("node"))?).ok())?;
    npm_prefix(&node)
}

/// Adds each `${NAME}` outside a comment, whatever default follows the name. Bun alone also
/// takes `$NAME`.
fn add_references(file: &Path, names: &mut BTreeSet<String>) {
    let takes_bare_names = file.to_string_lossy().ends_with("bunfig.toml");
    let text = read_text_lossy(file).unwrap_or_default();
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        for rest in line.split('$').skip(1) {
            let rest = match rest.strip_prefix('{') {
                Some(inside) => inside,
                None if takes_bare_names => rest,
                None => continue,
            };
            let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
            names.extend(name.filter(|name| !name.is_empty()).map(String::from));
        }
    }
}

fn add_uv_logins(settings: &Value, names: &mut BTreeSet<String>) {
    let named = items(&settings["index"]).filter_map(|index| index["name"].as_str());
    names.extend(named.flat_map(uv_login));
}

fn uv_login(index: &str) -> [String; 2] {
    ["USERNAME", "PASSWORD"].map(|part| format!("UV_INDEX_{}_{part}", in_variable(index)))
}

/// Adds the variables of each named registry. The token of crates.io is left out, since it serves
/// only for publishing.
fn add_cargo_registries(folder: &Path, names: &mut BTreeSet<String>) {
    for file in ["config.toml", "config"] {
        let settings = read_toml(&folder.join(file));
        names.extend(members(&settings["registries"]).flat_map(|(name, _)| cargo_login(name)));
    }
}

fn cargo_login(registry: &str) -> [String; 3] {
    let registry = in_variable(registry);
    ["INDEX", "TOKEN", "CREDENTIAL_PROVIDER"].map(|it| format!("CARGO_REGISTRIES_{registry}_{it}"))
}

/// Spells an index's name as uv and Cargo do within a variable's name.
fn in_variable(name: &str) -> String {
    name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Gives null for a file that cannot be read, since that is for its installer to report.
fn read_toml(file: &Path) -> Value {
    toml::from_str(&read_text_lossy(file).unwrap_or_default()).unwrap_or_default()
}
