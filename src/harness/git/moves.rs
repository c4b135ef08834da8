//! Tells whether renaming a folder would bring a file out from under the pattern that ignores it.

use std::fs;
use std::path::{Path, PathBuf};

use super::exclude::exclude_file;
use super::repository::Repository;
use crate::Diagnostic;
use crate::harness::location::real_path;
use crate::platform::path_syntax::with_slashes;
use crate::platform::paths;

/// A line of an ignore file, and a path that it ignores.
pub struct IgnoreMatch {
    pub file: PathBuf,
    pub pattern: String,
    pub path: PathBuf,
}

/// Finds something that git ignores in the folder `old` of `parent`, and would not ignore if that
/// folder were called `new`.
pub fn exposed_by_rename(
    parent: &Path,
    old: &str,
    new: &str,
) -> Result<Option<IgnoreMatch>, Diagnostic> {
    let parent = real_path(parent);
    let Some(repository) = Repository::around(&parent)? else { return Ok(None) };
    let folder = parent.join(old);
    let mut endings = ignored_in(&repository, &folder)?;
    if !folder.is_symlink() {
        endings.extend(named_by_patterns(&repository, &parent, old)?);
    }
    let before = matches(&repository, &folder, &endings)?;
    let after = matches(&repository, &parent.join(new), &endings)?;
    // An ignore file in the folder moves with it.
    let lapses = |found: &IgnoreMatch| !found.file.starts_with(&folder);
    let unmatched = before.into_iter().zip(after).filter(|(_, after)| after.is_none());
    Ok(unmatched.filter_map(|(before, _)| before).find(lapses))
}

/// Lists what git ignores at or under `folder`, each as the bytes that follow the folder's path.
fn ignored_in(repository: &Repository, folder: &Path) -> Result<Vec<Vec<u8>>, Diagnostic> {
    let mut command = repository.command(&["--literal-pathspecs", "ls-files", "-z", "--others"]);
    command.args(["--ignored", "--exclude-standard", "--"]).arg(folder);
    let Some(output) = repository.run(&mut command, &[])? else { return Ok(Vec::new()) };
    if !output.status.success() {
        return Err(repository.failure(&output));
    }
    let start = folder.strip_prefix(&repository.work_tree).unwrap_or(folder);
    let start = with_slashes(start);
    let files = output.stdout.split(|byte| *byte == 0);
    Ok(files.filter_map(|file| file.strip_prefix(start.as_bytes())).map(Vec::from).collect())
}

/// Takes each pattern that names the folder for a path in it, since the server may have yet to
/// write the file that is meant. The paths have the form that [`ignored_in`] gives.
fn named_by_patterns(
    repository: &Repository,
    parent: &Path,
    name: &str,
) -> Result<Vec<Vec<u8>>, Diagnostic> {
    let above = parent.ancestors().take_while(|it| it.starts_with(&repository.work_tree));
    let mut files: Vec<_> = above.map(|folder| folder.join(".gitignore")).collect();
    files.extend(exclude_file(parent)?.map(|(_, file)| file));
    let mut endings = Vec::new();
    for file in files {
        let text = fs::read(file).unwrap_or_default();
        for line in String::from_utf8_lossy(&text).lines() {
            let line = format!("/{}", line.trim_end());
            let Some((_, rest)) = line.split_once(&format!("/{name}/")) else { continue };
            if !rest.contains('\0') && rest.split('/').all(|part| part != "..") {
                endings.push(format!("/{rest}").into_bytes());
            }
        }
    }
    Ok(endings)
}

/// Gives, for each of the `endings` after `folder`, the pattern that ignores that path.
fn matches(
    repository: &Repository,
    folder: &Path,
    endings: &[Vec<u8>],
) -> Result<Vec<Option<IgnoreMatch>>, Diagnostic> {
    if endings.is_empty() {
        return Ok(Vec::new());
    }
    let start = folder.as_os_str().as_encoded_bytes();
    let input: Vec<u8> = endings.iter().flat_map(|it| [start, &it[..], &[0]].concat()).collect();
    let mut command = repository.command(&["check-ignore", "--no-index", "--stdin", "-z"]);
    command.args(["--verbose", "--non-matching"]);
    let Some(output) = repository.run(&mut command, &input)? else { return Ok(Vec::new()) };
    if !matches!(output.status.code(), Some(0 | 1)) {
        return Err(repository.failure(&output));
    }
    // Each record has four fields: the ignore file, a line's number, its pattern, and the path.
    let fields: Vec<_> = output.stdout.split(|byte| *byte == 0).collect();
    let read = |record: &[&[u8]]| {
        let &[file, _, pattern, path] = record else { return None };
        if pattern.is_empty() || pattern.starts_with(b"!") {
            return None;
        }
        Some(IgnoreMatch {
            file: repository.work_tree.join(paths::from_bytes(file)),
            pattern: String::from_utf8_lossy(pattern).into(),
            path: paths::from_bytes(path),
        })
    };
    Ok(fields.chunks(4).take(endings.len()).map(read).collect())
}
