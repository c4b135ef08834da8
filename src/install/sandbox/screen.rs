//! Decides what passes between a toolkit's folder and the copy of it that confined installers work
//! in.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::indexes::Indexes;
use super::settings::add_uv_indexes;
use super::urls::urls;
use crate::harness::{is_secret_name, read_text_lossy, real_path};
use crate::install::paths::{children, file_name};
use crate::platform::file_status::FileStatus;

/// The files that hold secrets, or that decide what kitbag runs and how it is confined.
const PRIVATE: &[&str] = &[
    "toolkit.json",
    ".ciri",
    ".git",
    ".npmrc",
    ".yarnrc",
    ".netrc",
    ".pypirc",
    ".git-credentials",
];
/// The manifests and locks, in which an address may hold a login.
const MANIFESTS: &[&str] = &[
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    "bun.lock",
    "pyproject.toml",
    "uv.toml",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "setup.py",
    "setup.cfg",
    "fastmcp.json",
    "manifest.json",
    "server.json",
    "Cargo.toml",
    "go.mod",
    "pip.conf",
    "Pipfile",
];
/// The package managers' settings files that have keys for logins.
const MANAGERS_SETTINGS: &[&str] = &[".yarnrc.yml", "bunfig.toml"];

pub(super) struct Screen {
    /// The toolkit's files of variables, the key files that those name, and the harnesses.
    pub private: Vec<PathBuf>,
}

impl Screen {
    pub fn withholds(&self, path: &Path) -> bool {
        let is_private = |path: &Path| {
            let name = file_name(path);
            let is_template =
                [".example", ".sample", ".template"].iter().any(|it| name.ends_with(it));
            (name.starts_with(".env") && !is_template)
                || name.ends_with(".env")
                || PRIVATE.contains(&name)
                || self.private.iter().any(|private| private == path)
        };
        is_private(path) || is_private(&real_path(path))
    }

    /// Takes out of `copy` what installers must not see, and every link through which they could
    /// reach `original`'s files. `rewrite` is applied to each manifest.
    pub fn clean(
        &self,
        (copy, original): (&Path, &Path),
        indexes: &Indexes,
        rewrite: &dyn Fn(&str) -> String,
    ) -> io::Result<()> {
        for path in children(copy).filter(|path| !path.ends_with("node_modules")) {
            let source = original.join(path.file_name().unwrap_or_default());
            let metadata = path.symlink_metadata()?;
            let is_linked_data = metadata.is_symlink() && !source.is_symlink();
            if self.withholds(&source) || is_linked_data {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))?;
            } else if metadata.is_dir() {
                self.clean((&path, &source), indexes, rewrite)?;
            } else if let Some(text) = without_logins(&source, indexes) {
                fs::remove_file(&path).and_then(|()| fs::write(&path, rewrite(&text)))?;
            } else if FileStatus::of_entry(&path)?.link_count() > 1 {
                fs::remove_file(&path).and_then(|()| fs::copy(&source, &path))?;
            }
        }
        Ok(())
    }

    /// Tells whether what a build made may move to this `path` in the toolkit's `folder`.
    pub fn admits(&self, folder: &Path, path: &Path) -> bool {
        let target = folder.join(path);
        let is_own_manifest = path.parent() == Some(Path::new("")) && is_manifest(file_name(path));
        !is_own_manifest
            && !target.ancestors().take_while(|it| *it != folder).any(|it| self.withholds(it))
            && real_path(&target.with_file_name("")).starts_with(folder)
    }
}

fn is_manifest(name: &str) -> bool {
    MANIFESTS.contains(&name) || MANAGERS_SETTINGS.contains(&name) || is_requirements(name)
}

fn is_requirements(name: &str) -> bool {
    (name.starts_with("requirements") || name.starts_with("constraints")) && name.ends_with(".txt")
}

/// Returns the text of a file with relays in place of private indexes, or `None` if the file can
/// stay as it is.
pub(super) fn without_logins(file: &Path, indexes: &Indexes) -> Option<String> {
    let name = file_name(file);
    if !is_manifest(name) {
        return without_stray_logins(file, indexes);
    }
    let text = read_text_lossy(file).ok()?;
    let lines = |keep: &dyn Fn(&str) -> bool| -> String {
        text.split_inclusive('\n').filter(|line| keep(line.trim_start())).collect()
    };
    if let Ok(toml) = text.parse::<toml::Table>().map(toml::Value::Table) {
        add_uv_indexes(toml.get("tool").and_then(|it| it.get("uv")).unwrap_or(&toml), indexes);
    }
    Some(if is_requirements(name) {
        indexes.hide_sources(&lines(&|line| !line.starts_with('#')))
    } else if MANAGERS_SETTINGS.contains(&name) {
        indexes.hide(&lines(&|line| !line.split([' ', ':', '=', '{', ',']).any(is_secret_name)))
    } else {
        indexes.hide(&text)
    })
}

/// Does the same for a file that is no known manifest. A requirements file may have any name, and a
/// script's header lists indexes in its comments.
fn without_stray_logins(file: &Path, indexes: &Indexes) -> Option<String> {
    let extension = file.extension()?.to_str().filter(|it| ["txt", "in", "py"].contains(it))?;
    let text = read_text_lossy(file).ok()?;
    let has_login = |line: &str| {
        (extension != "py" || line.starts_with('#'))
            && urls(line).any(|it| it.url.password().is_some() || !it.url.username().is_empty())
    };
    let hidden = |line| if has_login(line) { indexes.hide(line) } else { line.into() };
    text.lines().any(has_login).then(|| text.split_inclusive('\n').map(hidden).collect())
}
