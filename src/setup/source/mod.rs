//! Where a toolkit can come from, and the pinned entry or folder that each gives.

mod bundle;
mod command;
mod git;
mod naming;
pub mod npm;
mod programs;
pub mod pypi;

use std::path::{Path, PathBuf};

pub use bundle::Bundle;
pub use command::from_command;
pub use git::GitRepository;
pub use programs::Programs;

use crate::Diagnostic;
use crate::platform::path_syntax::{canonical, is_absolute};

#[derive(Debug, PartialEq)]
pub enum ToolkitSource {
    Address(String),
    Npm(String),
    Pypi(String),
    Git(GitRepository),
    Folder(PathBuf),
    Bundle(Bundle),
    /// A name in the MCP Registry, and a version.
    Registry(String, String),
}

impl ToolkitSource {
    pub fn parse(text: &str, working_dir: &Path) -> Result<Self, Diagnostic> {
        let folder = canonical(working_dir.join(text)).ok().filter(|path| path.is_dir());
        let (name, version) = text.split_once('@').unwrap_or((text, "latest"));
        if let Some(package) = text.strip_prefix("npm:") {
            Ok(Self::Npm(package.into()))
        } else if let Some(package) = text.strip_prefix("pypi:") {
            Ok(Self::Pypi(package.into()))
        } else if let Some(repository) = GitRepository::parse(text) {
            Ok(Self::Git(repository))
        } else if Bundle::is_file_name(text) && text.contains("://") {
            Err(Diagnostic::new("a bundle is added from a file")
                .hint("download it, and give its path"))
        } else if Bundle::is_file_name(text) && folder.is_none() {
            Bundle::open(working_dir.join(text)).map(Self::Bundle)
        } else if text.starts_with("http://") || text.starts_with("https://") {
            Ok(Self::Address(text.into()))
        } else if !text.is_empty()
            && let Some(folder) = folder
        {
            Ok(Self::Folder(folder))
        } else if is_registry_name(name) {
            Ok(Self::Registry(name.into(), version.into()))
        } else if text.starts_with('.') || is_absolute(text) {
            Err(Diagnostic::new(format!("there is no folder at {text}"))
                .hint("for a single file, give its command: kitbag add NAME -- python3 FILE"))
        } else {
            Err(Diagnostic::new(format!("it is not clear what `{text}` is"))
                .cause("it is not a folder, an address or a name in the MCP Registry")
                .hint(format!(
                    "write npm:{text} or pypi:{text} for a package, or `{text} -- COMMAND…` for a \
                     command; `kitbag find {text}` searches the registry"
                )))
        }
    }

    /// Gives the default name for a toolkit from this source.
    pub fn name(&self) -> String {
        match self {
            Self::Address(address) => naming::of_address(address),
            Self::Npm(package) => naming::of_package(npm::name_in(package)),
            Self::Pypi(package) => naming::of_package(pypi::name_in(package)),
            Self::Git(repository) => repository.name(),
            Self::Folder(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
            Self::Bundle(bundle) => naming::of_package(bundle.name()),
            Self::Registry(name, _) => naming::of_package(name),
        }
    }
}

/// Tells whether `text` is a name in the MCP Registry, as `io.github.owner/server` is.
fn is_registry_name(text: &str) -> bool {
    let is_plain =
        |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    text.split_once('/').is_some_and(|(owner, name)| {
        owner.starts_with(char::is_alphanumeric)
            && is_plain(owner)
            && is_plain(name)
            && !name.is_empty()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_told_apart_and_named() {
        for (text, kind, name) in [
            ("npm:@modelcontextprotocol/server-filesystem@1", "Npm", "filesystem"),
            ("npm:@playwright/mcp", "Npm", "playwright"),
            ("pypi:mcp_server_time[all]>=1", "Pypi", "time"),
            ("https://mcp.example.com/mcp", "Address", "example"),
            ("http://127.0.0.1:8000/sse", "Address", "local"),
            ("https://gitlab.com/api/v4/mcp", "Address", "gitlab"),
            ("https://github.com/owner/weather/", "Git", "weather"),
            ("https://github.com/owner/all/tree/main/src/time", "Git", "time"),
            ("https://example.com/weather.git#v1", "Git", "weather"),
            ("git@example.com:owner/all#:servers/time", "Git", "time"),
            ("git+https://example.com/weather", "Git", "weather"),
            ("io.github.owner/weather-mcp@1.0.0", "Registry", "weather"),
            ("com.example/mcp", "Registry", "example"),
            ("src/setup/source", "Folder", "source"),
        ] {
            let source = ToolkitSource::parse(text, Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap();
            assert!(format!("{source:?}").starts_with(kind), "{text}: {source:?}");
            assert_eq!(source.name(), name);
        }
        for text in ["", "weather", "./absent", "@scope/name", "a/b/c"] {
            assert!(ToolkitSource::parse(text, Path::new("/")).is_err(), "{text}");
        }
    }
}
