//! Tells from a folder's manifests which language it is in, and what to run.

use std::path::PathBuf;

use super::manifest::{self, Manifest};
use super::python::Python;
use super::{ToolkitFolder, go};
use crate::Diagnostic;
use crate::harness::Program;
use crate::harness::file_names::{ENV_FILE, LOCAL_ENV_FILE, TOOLKIT_FILE};
use crate::harness::settings::json::Node;

const MANIFESTS: [&str; 4] = [TOOLKIT_FILE, "pyproject.toml", "requirements.txt", "package.json"];

/// What the language's own manifest says.
#[derive(Default)]
pub struct Inferred {
    pub version: Option<String>,
    /// This is `None` for a language that kitbag does not know.
    pub program: Option<Result<Program, Diagnostic>>,
    /// Another tool's manifest, which adds arguments and variables.
    pub manifest: Option<Manifest>,
}

pub fn has_manifest(folder: &ToolkitFolder) -> bool {
    MANIFESTS.iter().any(|name| folder.has(name)) || Python::is_script_folder(folder)
}

pub fn may_hold_a_server(folder: &ToolkitFolder) -> bool {
    folder.has_code() || manifest::find(folder, None).map_or(true, |found| found.is_some())
}

/// Lists the files whose change could change what is inferred.
pub fn inputs(folder: &ToolkitFolder) -> impl Iterator<Item = PathBuf> {
    let others = &[ENV_FILE, LOCAL_ENV_FILE, "server.py", "main.py", "setup.py", "Cargo.toml"];
    let names = MANIFESTS.iter().chain(&manifest::FILES).chain(others);
    names.map(|name| folder.path.join(name))
}

/// Infers the program and its version. Python comes first, but only if it has an entry point, since
/// a Node project may keep Python files for its own chores.
pub fn infer(folder: &ToolkitFolder) -> Result<Inferred, Diagnostic> {
    let python = Python::of(folder)?.map(|python| Inferred {
        version: python.version(),
        program: Some(python.entry().map(Program::Python)),
        manifest: None,
    });
    if !matches!(python, Some(Inferred { program: Some(Ok(_)), .. }))
        && let Some(package) = folder.json("package.json")?
    {
        let version = package.get("version").map(Node::text).transpose()?;
        return Ok(Inferred { version, program: Some(Ok(Program::Node)), manifest: None });
    }
    Ok(python.unwrap_or_default())
}

impl Inferred {
    /// Applies another tool's manifest, unless the entry has `args` for a program that is known.
    pub fn with_manifest(
        mut self,
        folder: &ToolkitFolder,
        has_args: bool,
    ) -> Result<Self, Diagnostic> {
        let known = self.program.as_ref().and_then(|program| program.as_ref().ok());
        if has_args && known.is_some() {
            return Ok(self);
        }
        self.manifest = manifest::find(folder, known)?;
        if self.manifest.is_none() && self.program.is_none() {
            self.manifest = manifest::cargo::read(folder)?;
        }
        if let Some(manifest) = &self.manifest {
            self.program = manifest.program.clone().map(Ok).or(self.program);
            self.version = self.version.or(manifest.version.clone());
        }
        if self.program.is_none() && folder.has("go.mod") {
            self.program = Some(Err(go::needs_toolkit_json(folder)));
        }
        Ok(self)
    }
}
