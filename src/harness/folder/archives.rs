//! Finds the tarballs and wheels on this machine that a folder's manifests depend on. One may be
//! replaced while its name, and so the manifest, stays the same.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::harness::{read_json, read_text_lossy};
use crate::platform::path_syntax::{is_on_share, path_in_file_url};

const ENDINGS: [&str; 5] = [".tgz", ".tar.gz", ".tar", ".whl", ".zip"];

/// Lists the archives that the manifests among `files` name, each once.
pub(super) fn named_by(files: &[PathBuf]) -> Vec<PathBuf> {
    let mut archives = Vec::new();
    for file in files {
        let text = dependencies_in(file).unwrap_or_default();
        // A path in quotation marks, or on a line of its own, may have spaces in it.
        let pieces = text.split(['"', '\'', '\n']);
        let words = pieces.flat_map(|piece| piece.split_whitespace().chain([piece.trim()]));
        let paths: BTreeSet<_> = words.filter_map(archive_path).collect();
        for path in paths.into_iter().filter(|path| !is_on_share(path)) {
            let archive = file.parent().unwrap_or(Path::new("")).join(path);
            if archive.is_file() && !archives.contains(&archive) {
                archives.push(archive);
            }
        }
    }
    archives
}

/// Gives the text in which a file names its dependencies, if it is one that does.
fn dependencies_in(file: &Path) -> Option<String> {
    let name = file.file_name()?.to_str()?;
    if name == "package.json" {
        // The scripts are left out, since they may name an archive that the build makes.
        let is_list =
            |key: &str| key.ends_with("ependencies") || ["overrides", "resolutions"].contains(&key);
        let manifest = read_json(file);
        let lists = manifest.as_object()?.iter().filter(|(key, _)| is_list(key));
        return Some(lists.map(|(_, list)| list.to_string()).collect());
    }
    if name == "pyproject.toml" || (name.starts_with("requirements") && name.ends_with(".txt")) {
        return read_text_lossy(file).ok();
    }
    if name.ends_with(".py") {
        let text = read_text_lossy(file).ok()?;
        let (_, header) = text.split_once("# /// script")?;
        return Some(header.split_once("# ///")?.0.into());
    }
    None
}

/// Gives the path in a word such as `./a.whl[extra]`, `file:a.tgz` or `a@file:///a.whl#sha256=…`.
fn archive_path(word: &str) -> Option<String> {
    let word = word.split(['#', '[', ';']).next()?;
    if !ENDINGS.iter().any(|ending| word.ends_with(ending)) {
        return None;
    }
    let Some((_, path)) = word.split_once("file:") else { return Some(word.into()) };
    let path = path.strip_prefix("//").map_or(path, path_in_file_url);
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned())
}
