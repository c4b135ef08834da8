//! SQLite files in the project.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::engine::{SQL, sql_toolkit};
use super::env_files::EnvFiles;
use super::proposal::Proposal;
use crate::platform::path_syntax::{canonical, is_on_share};
use crate::setup::template::literal;

const EXTENSIONS: [&str; 4] = ["db", "sqlite", "sqlite3", "db3"];
const SKIPPED_FOLDERS: [&str; 8] =
    ["node_modules", "target", "vendor", "venv", "build", "dist", "fixtures", "testdata"];
const DEPTH: usize = 4;
const MAX_PROPOSALS: usize = 5;

pub fn proposals(root: &Path, files: &EnvFiles, notes: &mut Vec<String>) -> Vec<Proposal> {
    // A development database is usually ignored by git, so the walk does not follow ignore files.
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).hidden(true).max_depth(Some(DEPTH));
    walk.filter_entry(|entry| !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name));
    let mut paths: Vec<_> = walk.build().flatten().map(ignore::DirEntry::into_path).collect();
    paths.retain(|path| {
        path.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known))
    });
    paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));

    let mut found = Vec::new();
    for path in named_in(files, root).chain(paths).filter_map(|path| canonical(path).ok()) {
        if is_sqlite(&path) && !found.contains(&path) {
            found.push(path);
        }
    }
    if found.len() > MAX_PROPOSALS {
        let count = found.len();
        notes.push(format!("of {count} SQLite files, only the first {MAX_PROPOSALS} are proposed"));
    }
    found.iter().take(MAX_PROPOSALS).map(|path| proposal(root, path)).collect()
}

/// Gives the paths that addresses in the `.env` files may mean. After `sqlite:///` comes a relative
/// path for some libraries and an absolute one for others, so both are given.
fn named_in(files: &EnvFiles, root: &Path) -> impl Iterator<Item = PathBuf> {
    let addresses = files.0.values().filter_map(|variable| variable.value.split_once(':'));
    let addresses =
        addresses.filter(|(scheme, _)| scheme.starts_with("sqlite") || *scheme == "file");
    let paths =
        addresses.filter_map(|(_, rest)| Some(rest.split('?').next()?.trim_start_matches('/')));
    paths
        .flat_map(|path| [root.join(path), Path::new("/").join(path)])
        .filter(|it| !is_on_share(it))
}

fn is_sqlite(path: &Path) -> bool {
    let mut header = [0; 16];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && &header == b"SQLite format 3\0"
}

fn proposal(root: &Path, path: &Path) -> Proposal {
    let written = |path: &Path| match path.strip_prefix(root) {
        Ok(within) => format!("${{workspaceFolder}}/{}", literal(&within.to_string_lossy())),
        Err(_) => literal(&path.to_string_lossy()),
    };
    // A write-ahead log comes and goes beside the file, so the whole folder is made readable. The
    // project's root is the exception, since it holds the project's secrets.
    let readable = match path.parent().filter(|folder| *folder != root) {
        Some(folder) => vec![written(folder)],
        None => ["", "-wal", "-shm"].map(|ending| written(path) + ending).into(),
    };
    let sandbox = json!({"read": readable, "network": false, "optional": true});
    let path_text = path.strip_prefix(root).unwrap_or(path);
    let reason = format!("{} is a SQLite database", path_text.display());
    Proposal::new(sql_toolkit(&written(path), sandbox), SQL, reason, &written(path))
        .with_label(&path_text.with_extension("").to_string_lossy())
}
