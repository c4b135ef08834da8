//! Decides what kind of toolkit a spec describes.
//!
//! Installing, locking, the owner of a server's data and the hints of a failed start all depend on
//! the kind. Each of them matches on [`Kind`] with no wildcard arm, so that the compiler points to
//! every one when a kind is added. `npx.rs` and `uvx.rs` parse the two runners' command lines.

mod npx;
mod uvx;

use std::path::Path;

pub(super) use npx::NpxCommand;
pub(super) use uvx::UvxCommand;

use crate::harness::{Launch, Program, PythonEntry};
use crate::platform::programs::{self, name_of};

/// Programs that install a project's packages themselves, or that run it in a container.
const MANAGERS: [&str; 11] =
    ["uv", "uvx", "poetry", "pdm", "pipx", "pixi", "docker", "podman", "cargo", "go", "deno"];

/// The kind of a local toolkit. It follows from the entry alone, and not from what this machine has
/// installed, so the owner of a server's data stays the same when that changes.
pub(super) enum Kind<'a> {
    /// A folder that kitbag runs with a Python environment of its own making.
    PythonFolder(&'a PythonEntry),
    /// A Node folder whose entry kitbag finds once it is built.
    NodeFolder,
    /// A package that `npx` is to run.
    Npx { program: &'a str, command: NpxCommand },
    /// A package that `uvx` or `uv tool run` is to run.
    Uvx { program: &'a str, command: UvxCommand },
    /// One of those runners with an option that kitbag does not know, or with a local path. It runs
    /// as it is written.
    UnparsedRunner { program: &'a str },
    /// Any other command.
    Command { program: &'a str },
}

/// Which of the manifests in a toolkit's own folder kitbag installs from.
#[derive(Debug, Default, PartialEq)]
pub(super) struct FolderManifests {
    pub python: bool,
    pub node: bool,
}

impl<'a> Kind<'a> {
    pub fn of(launch: &'a Launch) -> Self {
        match &launch.program {
            Program::Python(entry) => Self::PythonFolder(entry),
            Program::Node => Self::NodeFolder,
            Program::Command(program) => Self::of_command(program, &launch.args),
        }
    }

    pub fn of_command(program: &'a str, args: &[String]) -> Self {
        let runner = Path::new(program);
        if let Some(command) = NpxCommand::parse(runner, args) {
            Self::Npx { program, command }
        } else if let Some(command) = UvxCommand::parse(runner, args) {
            Self::Uvx { program, command }
        } else if NpxCommand::is_runner(runner) || UvxCommand::words_before(runner, args).is_some()
        {
            Self::UnparsedRunner { program }
        } else {
            Self::Command { program }
        }
    }

    /// Returns the program as the entry names it, or `None` if kitbag chooses the program.
    pub fn program(&self) -> Option<&'a str> {
        match self {
            Self::PythonFolder(_) | Self::NodeFolder => None,
            Self::Npx { program, .. }
            | Self::Uvx { program, .. }
            | Self::UnparsedRunner { program }
            | Self::Command { program } => Some(program),
        }
    }

    pub fn python_entry(&self) -> Option<&'a PythonEntry> {
        match self {
            Self::PythonFolder(entry) => Some(entry),
            Self::NodeFolder
            | Self::Npx { .. }
            | Self::Uvx { .. }
            | Self::UnparsedRunner { .. }
            | Self::Command { .. } => None,
        }
    }

    /// Tells what kitbag installs from the toolkit's `folder`. A folder with a command of its own
    /// gets whatever its manifests declare, unless that command sees to its packages itself.
    pub fn folder_manifests(&self, folder: Option<&Path>) -> FolderManifests {
        match self {
            Self::PythonFolder(_) => FolderManifests { python: true, node: false },
            Self::NodeFolder => FolderManifests { python: false, node: true },
            Self::Npx { program, .. }
            | Self::Uvx { program, .. }
            | Self::UnparsedRunner { program }
            | Self::Command { program } => match folder {
                Some(folder) if !manages_its_dependencies(program, folder) => {
                    let has = |file| folder.join(file).is_file();
                    FolderManifests {
                        python: has("pyproject.toml") || has("requirements.txt"),
                        node: has("package.json"),
                    }
                }
                Some(_) | None => FolderManifests::default(),
            },
        }
    }
}

/// Tells whether a folder's command needs no packages from kitbag. That is so for a package
/// manager, for a Python that is named by its path, and for a program outside the folder. Node is
/// the exception, since it takes its packages from the folder wherever it is itself.
fn manages_its_dependencies(program: &str, folder: &Path) -> bool {
    let name = &*name_of(program);
    let is_path = programs::is_path(program);
    MANAGERS.contains(&name)
        || (is_path && name.starts_with("python"))
        || (is_path && name != "node" && !Path::new(program).starts_with(folder))
}
