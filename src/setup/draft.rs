//! A toolkit that is about to be added.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, Value, json};

use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::{Destination, GitAddress, GitSource, real_path};
use crate::platform::{folder_link, path_syntax, rename};
use crate::setup::edit::{self, ScratchFolder};
use crate::util::json::each_string;

#[derive(Default)]
pub struct Draft {
    pub name: String,
    /// The toolkit's settings entry, with any secrets still in it.
    pub entry: Map<String, Value>,
    /// The part that goes to `settings.local.json`. It is either a whole entry, or one person's
    /// changes to `entry`.
    pub local_entry: Map<String, Value>,
    /// Values in the entry that are secrets, whatever they look like.
    pub secrets: Vec<String>,
    /// The package's version. For a git source it is the tag, or else the commit.
    pub version: Option<String>,
    /// The commit that a git source is pinned to.
    pub commit: Option<String>,
    pub folder: Option<DraftFolder>,
}

/// The content of a toolkit's folder under `toolkits/`.
pub enum DraftFolder {
    /// A link. The first path is the folder that it leads to, and the second is the link's text.
    Link(PathBuf, PathBuf),
    /// Each file's name and content.
    Files(Vec<(&'static str, String)>),
    /// A folder that is ready to be moved into place. It lies at or under a scratch folder on the
    /// same file system.
    Staged(ScratchFolder, PathBuf),
}

impl Draft {
    /// `entry` must be a JSON object.
    pub fn new(name: impl Into<String>, entry: Value) -> Self {
        let entry = entry.as_object().cloned().unwrap_or_default();
        Self { name: name.into(), entry, ..Self::default() }
    }

    pub fn remote(url: &str) -> Self {
        Self::new("", json!({"url": url}))
    }

    /// Makes a draft that links to the folder at `path`, so that edits there take effect. A link
    /// that stays within `base` is relative, which lets it work in every clone.
    pub fn link(path: &Path, toolkits: &Path, base: &Path) -> Self {
        let relative = || {
            let depth = toolkits.strip_prefix(base).ok()?.components().count();
            let is_straight = toolkits.ancestors().take(depth).all(|it| !it.is_symlink());
            if !is_straight {
                return None;
            }
            Some(Path::new(&"../".repeat(depth)).join(path.strip_prefix(base).ok()?))
        };
        let folder =
            Some(DraftFolder::Link(path.into(), relative().unwrap_or_else(|| path.into())));
        Self { folder, ..Self::default() }
    }

    /// Gives the entry's git source, at the commit that it is pinned to.
    pub fn git_source(&self) -> Option<GitSource> {
        let address = GitAddress::parse(self.entry.get("source")?.as_str()?).ok()?;
        Some(GitSource { commit: self.commit.clone(), ..GitSource::new(&address) })
    }

    /// Sets a member of an object in the entry, such as `env`.
    pub fn set(&mut self, key: &str, name: &str, value: impl Into<Value>) {
        self.entry.entry(key).or_insert(Value::Null)[name] = value.into();
    }

    /// Rewrites each path within the project to start with `${workspaceFolder}`, so that the entry
    /// works in every clone.
    pub fn make_portable(&mut self, root: &Path) {
        // Every absolute path would lie within a project at `/`.
        if root.parent().is_none() {
            return;
        }
        let portable = |path: &str| {
            let path = Path::new(path);
            if path_syntax::is_on_share(path) && !path.starts_with(root) {
                return None;
            }
            // The user's shell may reach the project through a link.
            let top = path.ancestors().find(|it| it.is_absolute() && real_path(it) == root)?;
            let within = path_syntax::with_slashes(path.to_str()?.get(top.as_os_str().len()..)?);
            Some(format!("${{workspaceFolder}}{within}"))
        };
        for (key, value) in self.entry.iter_mut().filter(|it| it.0 != "headers" && it.0 != "source")
        {
            each_string(value, &mut |text| {
                // A path may start inside a text, as in `--root=/path` and `sqlite:////path`.
                let mut start = 0;
                if key != "command" && !path_syntax::is_absolute(text) {
                    let after_scheme = text.find("://").map(|at| at + 3);
                    start = after_scheme.or(text.find('=').map(|at| at + 1)).unwrap_or(0);
                }
                if text[start..].starts_with("//") {
                    start += 1;
                }
                let written = path_syntax::path_in_file_url(&text[start..]);
                if let Some(path) = portable(written) {
                    text.replace_range(text.len() - written.len().., &path);
                }
            });
        }
    }

    /// Asks for a sandbox that reaches only `hosts` and confines the install too. It replaces any
    /// that the toolkit's own folder asks for, since the folder is what is not trusted.
    pub fn confine(&mut self, hosts: &[Destination]) -> Result<(), Diagnostic> {
        if self.entry.contains_key("url") && !self.entry.contains_key("command") {
            return Err(Diagnostic::new("a remote server runs elsewhere, so it has no sandbox")
                .hint("leave out --sandbox"));
        }
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let network = if hosts.is_empty() { json!(false) } else { json!(hosts) };
        self.entry.insert("sandbox".into(), json!({"network": network, "install": true}));
        Ok(())
    }

    /// Appends to the entry's `args`. Those replace the `args` of a `toolkit.json`, so a new list
    /// starts with the ones from that file.
    pub fn add_arguments(&mut self, more: impl IntoIterator<Item = String>) {
        let mut more = more.into_iter().map(Value::String).peekable();
        let own = || {
            let manifest = edit::read(&self.folder.as_ref()?.source()?.join(TOOLKIT_FILE)).ok()?;
            manifest["args"].as_array().cloned()
        };
        if more.peek().is_some()
            && let Value::Array(args) =
                self.entry.entry("args").or_insert_with(|| own().unwrap_or_default().into())
        {
            args.extend(more);
        }
    }
}

impl DraftFolder {
    fn source(&self) -> Option<&Path> {
        match self {
            Self::Link(folder, _) | Self::Staged(_, folder) => Some(folder),
            Self::Files(_) => None,
        }
    }

    pub fn make_at(self, path: &Path) -> io::Result<()> {
        match self {
            Self::Link(_, target) => folder_link::make(&target, path),
            Self::Staged(_scratch, folder) => rename::replace(folder, path),
            Self::Files(files) => files.iter().try_for_each(|(name, text)| {
                let file = path.join(name);
                fs::create_dir_all(file.parent().unwrap_or(path))?;
                fs::write(file, text)
            }),
        }
    }
}
