//! Where Python, uv, Node and npm keep their files on each system.

use std::fs;
use std::path::{Path, PathBuf};

use crate::platform::paths::folder_in;

/// The variables that a server gets unless it has its own value. On Windows, Python would read and
/// write its pipes in the machine's code page, whereas MCP and the logs are in UTF-8.
pub const DEFAULT_VARIABLES: &[(&str, &str)] =
    if cfg!(windows) { &[("PYTHONIOENCODING", "utf-8")] } else { &[] };

/// The folder of the programs in a Python environment.
pub fn python_programs(environment: &Path) -> PathBuf {
    environment.join(if cfg!(windows) { "Scripts" } else { "bin" })
}

/// The interpreter of a Python environment.
pub fn python_in(environment: &Path) -> PathBuf {
    python_programs(environment).join(if cfg!(windows) { "python.exe" } else { "python" })
}

/// The folders of the packages in a Python environment.
pub fn site_packages(environment: &Path) -> Vec<PathBuf> {
    if cfg!(windows) {
        return vec![environment.join(r"Lib\site-packages")];
    }
    let pythons = fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
    pythons.map(|python| python.path().join("site-packages")).collect()
}

/// Where `uv tool install` puts tools by default. `xdg_data_home` is the value of that variable.
pub fn uv_tools(home: &Path, xdg_data_home: Option<PathBuf>) -> PathBuf {
    let data = if cfg!(windows) {
        folder_in("APPDATA").unwrap_or_else(|| home.join(r"AppData\Roaming"))
    } else {
        xdg_data_home.unwrap_or_else(|| home.join(".local/share"))
    };
    data.join("uv").join("tools")
}

/// Where uv keeps its cache by default.
pub fn uv_cache(home: &Path) -> PathBuf {
    if cfg!(windows) {
        return local_data(home).join(r"uv\cache");
    }
    folder_in("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join("uv")
}

/// Where npm keeps its cache by default.
pub fn npm_cache(home: &Path) -> PathBuf {
    if cfg!(windows) { local_data(home).join("npm-cache") } else { home.join(".npm") }
}

/// npm's default prefix, which holds its global settings and packages. `node` is the path of Node,
/// or of a program beside it.
pub fn npm_prefix(node: &Path) -> Option<PathBuf> {
    let folder = node.parent()?;
    if !cfg!(windows) {
        return Some(folder.parent()?.into());
    }
    // Node's installer moves the prefix to a folder of the user's, in npm's built-in settings.
    let built_in = fs::read_to_string(folder.join(r"node_modules\npm\npmrc")).unwrap_or_default();
    if built_in.contains("${APPDATA}") {
        return Some(folder_in("APPDATA")?.join("npm"));
    }
    Some(folder.into())
}

/// The folder of the packages that are installed globally for this `npx`.
pub fn global_node_modules(npx: &Path) -> Option<PathBuf> {
    if cfg!(windows) {
        Some(npm_prefix(npx)?.join("node_modules"))
    } else {
        Some(npx.with_file_name("../lib/node_modules"))
    }
}

fn local_data(home: &Path) -> PathBuf {
    folder_in("LOCALAPPDATA").unwrap_or_else(|| home.join(r"AppData\Local"))
}
