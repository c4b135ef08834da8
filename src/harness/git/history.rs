//! The commits that a clone has gained, and what some files hold in each of them.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::files::tracked_files;
use super::reflog::Reflog;
use super::repository::{Repository, unreadable};
use crate::Diagnostic;
use crate::harness::location::real_path;
use crate::platform::{path_syntax, paths};

/// With more paths than this, git is asked about the whole tree, since a command line has a limit.
const MOST_PATHS: usize = 500;
/// This name stands for git's index where a commit is expected.
pub const INDEX: &str = "";

pub struct CommitHistory {
    repository: Repository,
    /// `HEAD` and any commits that are being merged into it. A new repository has none.
    pub heads: Vec<String>,
    /// The commits at which the user has trusted the project. The history is read back only as far
    /// as these.
    pub known: Vec<String>,
    /// The parents of each commit that is not `known` or an ancestor of one, oldest commit first.
    pub parents: IndexMap<String, Vec<String>>,
    /// The commits that were made in this clone, each with the one that it rewrites or copies.
    pub made_here: HashMap<String, Option<String>>,
    /// This is true while git may be writing files of the work tree, which it does before it logs
    /// why.
    pub is_checking_out: bool,
    /// This is true while `git am` is at work, whose patches come from no commit.
    pub is_applying_mail: bool,
}

/// What some files hold throughout a [`CommitHistory`].
#[derive(Default)]
pub struct FileVersions {
    /// For each path, the id of its content in each commit that has the file.
    blobs: HashMap<PathBuf, HashMap<String, String>>,
    contents: HashMap<String, Vec<u8>>,
}

impl FileVersions {
    /// Gives the id of the file's content in a commit, or in the [`INDEX`].
    pub fn blob(&self, path: &Path, commit: &str) -> Option<&str> {
        self.blobs.get(path)?.get(commit).map(String::as_str)
    }

    /// Lists the id of every content that the file has had.
    pub fn blobs_of(&self, path: &Path) -> BTreeSet<&str> {
        self.blobs.get(path).into_iter().flat_map(HashMap::values).map(String::as_str).collect()
    }

    /// Gives a blob's content, or `None` in a partial clone that has not fetched it.
    pub fn content(&self, blob: &str) -> Option<&[u8]> {
        self.contents.get(blob).map(Vec::as_slice)
    }
}

impl Repository {
    /// Lists `HEAD` and any commits that are being merged into it.
    pub fn heads(&self) -> Result<Vec<String>, Diagnostic> {
        let mut command =
            self.command(&["rev-list", "--ignore-missing", "--no-walk", "HEAD", "--"]);
        let head = self.output(&mut command, "")?;
        let mut heads: Vec<_> = String::from_utf8_lossy(&head).lines().map(String::from).collect();
        heads.extend(self.commits_in("MERGE_HEAD"));
        Ok(heads)
    }

    /// Lists the commits with which the lines of one of git's own files start.
    fn commits_in(&self, name: &str) -> Vec<String> {
        let bytes = fs::read(self.git_dir.join(name)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let ids = text.lines().filter_map(|line| line.split_whitespace().next());
        ids.filter(|id| is_object_id(id)).map(String::from).collect()
    }
}

impl CommitHistory {
    /// Reads every commit that a reference or reflog leads to, as far back as the `known` commits.
    pub fn read(repository: &Repository, known: &[String]) -> Result<Self, Diagnostic> {
        let is_checking_out = repository.git_dir.join("index.lock").exists();
        let is_applying_mail = repository.git_dir.join("rebase-apply/applying").exists();
        let heads = repository.heads()?;
        let Reflog { visited, made_here } = Reflog::read(repository)?;

        let mut tips: Vec<String> = visited.into_iter().chain(heads.clone()).collect();
        for name in ["FETCH_HEAD", "CHERRY_PICK_HEAD"] {
            tips.extend(repository.commits_in(name));
        }
        tips.extend(known.iter().map(|commit| format!("^{commit}")));
        let mut command = repository.command(&["rev-list", "--ignore-missing", "--parents"]);
        command.args(["--topo-order", "--reverse", "--exclude=refs/stash", "--all", "--stdin"]);
        let output = repository.output(&mut command, &lines(&tips))?;
        let mut parents = IndexMap::new();
        for line in String::from_utf8_lossy(&output).lines() {
            let mut ids = line.split(' ').map(String::from);
            parents.insert(ids.next().unwrap_or_default(), ids.collect());
        }
        Ok(Self {
            repository: repository.clone(),
            heads,
            known: known.to_vec(),
            parents,
            made_here,
            is_checking_out,
            is_applying_mail,
        })
    }

    /// Reads what the files hold in the index, in the commits of this history, and in the older
    /// commits that those name. The paths start at the top of the work tree.
    pub fn versions(&self, paths: &BTreeSet<PathBuf>) -> Result<FileVersions, Diagnostic> {
        if path_syntax::IGNORES_CASE {
            let top = &self.repository.work_tree;
            check_tracked_names(top, &tracked_files(top)?, paths)?;
        }
        let mut versions = FileVersions::default();
        self.look_up_older(paths, &mut versions)?;
        let changes = self.changes(paths)?;
        for path in paths {
            let blobs = versions.blobs.entry(path.clone()).or_default();
            for (commit, parents) in &self.parents {
                let blob = match changes.get(commit).and_then(|changed| changed.get(path)) {
                    Some(changed) => changed.clone(),
                    None => parents.first().and_then(|parent| blobs.get(parent)).cloned(),
                };
                blobs.extend(blob.map(|blob| (commit.clone(), blob)));
            }
        }
        self.load_contents(&mut versions)?;
        Ok(versions)
    }

    fn look_up_older(
        &self,
        paths: &BTreeSet<PathBuf>,
        versions: &mut FileVersions,
    ) -> Result<(), Diagnostic> {
        let originals = self.parents.keys().filter_map(|it| self.made_here.get(it)?.as_ref());
        let named = self.parents.values().flatten().chain(originals);
        let named = named.chain(&self.heads).chain(&self.known);
        let older = named.filter(|commit| !self.parents.contains_key(*commit));
        let commits: BTreeSet<&str> = older.map(String::as_str).chain([INDEX]).collect();

        let mut questions = Vec::new();
        let mut input = String::new();
        for path in paths {
            let Some(name) = path.to_str().filter(|name| !name.contains(['\n', '\r'])) else {
                let cause = format!("git cannot be asked about the file name {path:?}");
                return Err(unreadable(&self.repository.work_tree).cause(cause));
            };
            let name = path_syntax::with_slashes(name);
            for commit in &commits {
                questions.push((path, *commit));
                input += &format!("{commit}:./{name}\n");
            }
        }
        let mut command = self.repository.command(&["cat-file", "--batch-check"]);
        let output = self.repository.output(&mut command, &input)?;
        let output = String::from_utf8_lossy(&output);
        for ((path, commit), answer) in questions.into_iter().zip(output.lines()) {
            if let Some((blob, _)) = blob_header(answer) {
                let blobs = versions.blobs.entry(path.clone()).or_default();
                blobs.insert(commit.to_owned(), blob.to_owned());
            }
        }
        Ok(())
    }

    /// Finds the files in which each commit differs from its first parent, with the id of their new
    /// content.
    fn changes(&self, paths: &BTreeSet<PathBuf>) -> Result<Changes, Diagnostic> {
        let mut input = String::new();
        for (commit, parents) in &self.parents {
            match parents.first() {
                Some(parent) => input += &format!("{commit} {parent}\n"),
                None => input += &format!("{commit}\n"),
            }
        }
        let mut command = self.repository.command(&["--literal-pathspecs", "diff-tree", "--stdin"]);
        command.args(["-r", "-z", "--raw", "--root", "--no-renames", "--no-abbrev", "--"]);
        if paths.len() <= MOST_PATHS {
            command.args(paths.iter().map(path_syntax::with_slashes));
        }
        let output = self.repository.output(&mut command, &input)?;

        // A commit's id is followed by ":MODE MODE OLD NEW STATUS" and a path for each change.
        let mut changes = Changes::new();
        let mut commit = String::new();
        let mut fields = output.split(|byte| *byte == 0);
        while let Some(field) = fields.next() {
            let field = String::from_utf8_lossy(field);
            let words: Vec<&str> = field.split(' ').collect();
            let [_, _, _, blob, status] = words[..] else {
                commit = field.trim().to_owned();
                continue;
            };
            let path = paths::from_bytes(fields.next().unwrap_or_default());
            let blob = if status == "D" { None } else { Some(blob.to_owned()) };
            changes.entry(commit.clone()).or_default().insert(path, blob);
        }
        Ok(changes)
    }

    fn load_contents(&self, versions: &mut FileVersions) -> Result<(), Diagnostic> {
        let blobs: BTreeSet<&String> = versions.blobs.values().flat_map(HashMap::values).collect();
        let mut command = self.repository.command(&["cat-file", "--batch"]);
        let output = self.repository.output(&mut command, &lines(blobs))?;
        let mut rest = &output[..];
        while let Some(end) = memchr::memchr(b'\n', rest) {
            let header = String::from_utf8_lossy(&rest[..end]);
            rest = &rest[end + 1..];
            if let Some((blob, size)) = blob_header(&header)
                && let Some(content) = rest.get(..size)
            {
                versions.contents.insert(blob.to_owned(), content.to_vec());
                rest = rest.get(size + 1..).unwrap_or_default();
            }
        }
        Ok(())
    }
}

/// Fails if git tracks one of the `paths` under another name, which differs in case or is a short
/// name such as `SETTIN~1.JSO`. A commit could change the file by that name, unseen in its history.
pub(super) fn check_tracked_names(
    top: &Path,
    tracked: &[PathBuf],
    paths: &BTreeSet<PathBuf>,
) -> Result<(), Diagnostic> {
    for file in tracked {
        let name = file.strip_prefix(top).unwrap_or(file);
        let text = name.to_string_lossy();
        // Disks have their own tables for the case of other letters than ASCII's.
        let may_be_alias = !text.is_ascii()
            || text.contains('~')
            || paths.iter().any(|path| is_same_but_for_case(path, name));
        if !may_be_alias || paths.contains(name) || file.is_symlink() {
            continue;
        }
        if let Ok(real) = real_path(file).strip_prefix(top)
            && paths.contains(real)
        {
            let real = real.display();
            return Err(Diagnostic::new(format!("git tracks {real} under the name {text}")));
        }
    }
    Ok(())
}

fn is_same_but_for_case(one: &Path, other: &Path) -> bool {
    one.iter().count() == other.iter().count()
        && one.iter().zip(other).all(|(one, other)| one.eq_ignore_ascii_case(other))
}

/// By commit and path, the id of the file's new content, or `None` if the commit deletes the file.
type Changes = HashMap<String, HashMap<PathBuf, Option<String>>>;

/// Reads the id and the size in a line of `git cat-file`, unless the object is missing or is no
/// file.
fn blob_header(line: &str) -> Option<(&str, usize)> {
    let (blob, size) = line.split_once(" blob ")?;
    Some((blob, size.parse().ok()?))
}

fn is_object_id(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn lines<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}
