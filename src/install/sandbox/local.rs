//! The packages on this machine that a toolkit's own manifests name by their path.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::harness::{read_json, read_text_lossy};
use crate::install::paths::children;

/// The characters that end a path in a manifest of any format.
pub(super) const SEPARATORS: [char; 9] = [' ', '\t', '\n', '"', '\'', ',', '=', '[', ';'];
const MANIFESTS: [&str; 5] = ["package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod"];
const ARCHIVES: &[&str] = &["tgz", "gz", "tar", "whl", "zip"];

/// Returns the packages outside `folder` that its manifests or `args` name, and those that they
/// name in turn.
pub(super) fn packages(folder: Option<&Path>, args: &[String], home: &Path) -> Vec<PathBuf> {
    // Only repositories and archives count among the arguments. Any other path is the server's, and
    // may well be a project that it is to work on.
    let addresses =
        args.iter().filter(|arg| arg.contains("git+file:") || is_archive(Path::new(arg)));
    let mut pending: Vec<_> = addresses.flat_map(|arg| named_in(arg, Path::new("/"))).collect();
    pending.extend(folder.into_iter().flat_map(declared));
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        let is_own = folder.is_some_and(|folder| path.starts_with(folder));
        if !is_own && !home.starts_with(&path) && !found.contains(&path) {
            pending.extend(declared(&path));
            found.push(path);
        }
    }
    found
}

fn declared(folder: &Path) -> Vec<PathBuf> {
    let manifest = read_json(&folder.join("package.json"));
    let lists = manifest.as_object().into_iter().flatten();
    let lists = lists.filter(|(key, _)| key.ends_with("ependencies"));
    let mut lines: Vec<_> = lists.map(|(_, list)| list.to_string()).collect();
    for (name, signs) in [
        ("requirements.txt", &[""][..]),
        ("pyproject.toml", &["path =", "path=", "file:", "find-links"]),
        ("uv.toml", &["find-links"]),
        ("Cargo.toml", &["path"]),
        ("go.mod", &["=>"]),
    ] {
        let text = read_text_lossy(&folder.join(name)).unwrap_or_default();
        let text = text.lines().filter_map(|line| line.split('#').next());
        lines.extend(text.filter(|it| signs.iter().any(|sign| it.contains(sign))).map(Into::into));
    }
    named_in(&lines.join("\n"), folder)
}

fn named_in(text: &str, base: &Path) -> Vec<PathBuf> {
    let package = |word: &str| {
        let path = base.join(path_in(word)?).canonicalize().ok()?;
        let is_package = word.contains("git+file:")
            || is_archive(&path)
            || MANIFESTS.iter().any(|name| path.join(name).is_file())
            || children(&path).any(|file| is_archive(&file));
        is_package.then_some(path)
    };
    text.split(SEPARATORS).filter_map(package).collect()
}

/// Returns the path in a word such as `../a`, `/a`, `file:../a` or `git+file:///a@main#egg=a`.
pub(super) fn path_in(word: &str) -> Option<PathBuf> {
    let mut word = word.split('#').next()?;
    if let Some((repository, _)) = word.rsplit_once('@').filter(|it| it.0.contains("git+file:")) {
        word = repository;
    }
    match word.split_once("file:").or(word.split_once("link:")) {
        Some((_, path)) => {
            let path = path.strip_prefix("//").unwrap_or(path);
            Some(percent_decode_str(path).decode_utf8().ok()?.into_owned().into())
        }
        None => word.starts_with(['.', '/']).then(|| word.into()),
    }
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ARCHIVES.iter().any(|it| extension == *it))
}
