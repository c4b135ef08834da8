//! Finds the repository around a path, and runs git in it safely.

use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use crate::Diagnostic;
use crate::harness::location::real_path;
use crate::platform::path_syntax::canonical;
use crate::platform::paths::NULL_DEVICE;
use crate::platform::process::start_without_window;

/// These options keep git from running what a repository's configuration names, and from writing.
/// Filters and external diffs run only for commands that compare the work tree, so use none of
/// those.
const SAFE_OPTIONS: &[&str] = &[
    "--no-pager",
    "--no-optional-locks",
    "--no-replace-objects",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "log.showSignature=false",
];

/// One work tree of a git repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// The real path of the top folder.
    pub work_tree: PathBuf,
    /// The folder that holds this work tree's `HEAD` and index.
    pub git_dir: PathBuf,
}

impl Repository {
    /// Finds the nearest repository at or above an absolute path, which need not exist.
    pub fn around(path: &Path) -> Result<Option<Self>, Diagnostic> {
        for folder in real_path(path).ancestors() {
            let found = Self::at(folder).map_err(|error| unreadable(folder).cause(error))?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn at(folder: &Path) -> io::Result<Option<Self>> {
        let marker = folder.join(".git");
        let metadata = match fs::metadata(&marker) {
            Ok(metadata) => metadata,
            Err(error) if is_absent(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let git_dir = if metadata.is_file() {
            // In a linked work tree or a submodule, `.git` is a file that names the real folder.
            let text = fs::read_to_string(&marker)?;
            let Some(target) = text.strip_prefix("gitdir:") else { return Ok(None) };
            canonical(folder.join(target.trim()))?
        } else if metadata.is_dir() && fs::exists(marker.join("HEAD"))? {
            marker
        } else {
            return Ok(None);
        };
        Ok(Some(Self { work_tree: folder.to_owned(), git_dir }))
    }

    /// Runs git at the top of the work tree. `None` means that git is not installed.
    pub fn run(&self, command: &mut Command, input: &[u8]) -> Result<Option<Output>, Diagnostic> {
        let fault = |error| unreadable(&self.work_tree).cause(error);
        if !input.is_empty() {
            // With a pipe, git and kitbag could each wait for the other to read.
            let mut file = tempfile::tempfile().map_err(fault)?;
            file.write_all(input).and_then(|()| file.rewind()).map_err(fault)?;
            command.stdin(file);
        }
        match command.output() {
            Ok(output) => Ok(Some(output)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(fault(error)),
        }
    }

    /// Runs a command that has to succeed, and gives what it prints.
    pub fn output(&self, command: &mut Command, input: &str) -> Result<Vec<u8>, Diagnostic> {
        match self.run(command, input.as_bytes())? {
            Some(output) if output.status.success() => Ok(output.stdout),
            Some(output) => Err(self.failure(&output)),
            None => Err(Diagnostic::new("git is not installed, or is not on kitbag's PATH")),
        }
    }

    /// Makes a git command for this repository, to be given to [`Self::run`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        start_without_window(&mut command);
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"GIT_") {
                command.env_remove(name);
            }
        }
        // A relative folder in PATH would find a `git` of the project's own.
        if let Some(path) = env::var_os("PATH") {
            let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
            let path = env::join_paths(folders).unwrap_or_default();
            command.env("PATH", if path.is_empty() { NULL_DEVICE.into() } else { path });
        }
        // A partial clone would fetch a missing object, with a program that its configuration
        // names.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none");
        // git refuses another user's repository if it finds that by itself, but not if it is given
        // the folder.
        command.env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", &self.work_tree);
        command.current_dir(&self.work_tree).args(SAFE_OPTIONS);
        // git finds no hooks in there, so it runs none of the repository's.
        command.arg("-c").arg(format!("core.hooksPath={NULL_DEVICE}")).args(args);
        command
    }

    /// Makes the fault of a git command that has failed.
    pub fn failure(&self, output: &Output) -> Diagnostic {
        unreadable(&self.work_tree).cause(String::from_utf8_lossy(&output.stderr).trim())
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub fn unreadable(work_tree: &Path) -> Diagnostic {
    Diagnostic::new(format!("the git repository at {} cannot be read", work_tree.display()))
        .hint("run `git status` there, and mend what it reports")
}
