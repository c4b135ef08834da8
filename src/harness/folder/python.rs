//! Finds the entry point of a Python toolkit.

use std::path::Path;

use toml::{Table, Value};

use super::{ToolkitFolder, visible_names};
use crate::Diagnostic;
use crate::harness::text::syntax_hint;
use crate::harness::{PythonEntry, choose_entry, read_text_lossy};
use crate::util::diagnostic::line_of;

const USUAL: [&str; 3] = ["server.py", "src/main.py", "main.py"];

pub struct Python<'a> {
    folder: &'a ToolkitFolder,
    pyproject: Table,
    /// This is true if a manifest, and not a script's own header, lists the dependencies.
    has_manifest: bool,
}

impl<'a> Python<'a> {
    pub fn of(folder: &'a ToolkitFolder) -> Result<Option<Self>, Diagnostic> {
        let text = folder.text("pyproject.toml")?;
        let has_setup = folder.has("setup.py") && !folder.has("package.json");
        let has_manifest = text.is_some() || folder.has("requirements.txt") || has_setup;
        if !has_manifest && !Self::is_script_folder(folder) {
            return Ok(None);
        }
        let text = text.unwrap_or_default();
        let pyproject = text.parse().map_err(|error: toml::de::Error| {
            let line = line_of(&text, error.span());
            let file = folder.path.join("pyproject.toml");
            Diagnostic::new(format!("{}:{line}: this is not valid TOML", file.display()))
                .cause(error.message())
                .hint(syntax_hint(&text, line))
        })?;
        Ok(Some(Self { folder, pyproject, has_manifest }))
    }

    pub fn is_script_folder(folder: &ToolkitFolder) -> bool {
        !scripts(folder).is_empty()
    }

    pub fn version(&self) -> Option<String> {
        let version = self.declared("version")?;
        Some(version.as_str().map_or_else(|| version.to_string(), String::from))
    }

    pub fn entry(&self) -> Result<PythonEntry, Diagnostic> {
        if let Some(file) = USUAL.iter().find(|file| self.folder.path.join(file).is_file()) {
            return Ok(PythonEntry::File(file.into()));
        }
        let declared = self.declared("scripts").and_then(Value::as_table);
        let names: Vec<&str> = declared.iter().flat_map(|t| t.keys()).map(|name| &**name).collect();
        if !names.is_empty() {
            let package = self.declared("name").and_then(Value::as_str).unwrap_or_default();
            return Ok(PythonEntry::Script(choose_entry(package, &names)?.into()));
        }
        let files = self.likely_files();
        let scripts = console_scripts(&self.folder.path);
        let is_setup_alone = self.pyproject.is_empty() && !self.folder.has("requirements.txt");
        if !scripts.is_empty() && (is_setup_alone || files.len() != 1) {
            let names: Vec<_> = scripts.iter().map(|(name, _)| name.as_str()).collect();
            let package = self.folder.path.file_name().unwrap_or_default().to_string_lossy();
            return Ok(PythonEntry::Script(choose_entry(&package, &names)?.into()));
        }
        match files.as_slice() {
            [file] => Ok(PythonEntry::File(file.into())),
            [] => Err(self.no_entry(
                "it has no server.py, src/main.py, main.py or [project.scripts], \
                 and no file that imports `mcp` or `fastmcp`",
            )),
            files => Err(self.no_entry(&format!("it could be any of {}", files.join(", ")))),
        }
    }

    /// Looks a key up in `[project]`, or where Poetry kept it before there was a standard.
    fn declared(&self, key: &str) -> Option<&Value> {
        let standard = self.pyproject.get("project").and_then(|project| project.get(key));
        standard.or_else(|| self.pyproject.get("tool")?.get("poetry")?.get(key))
    }

    /// Lists the files that may be the server: those at the top, or else in `src`, or else in a
    /// package.
    fn likely_files(&self) -> Vec<String> {
        let top = self.servers(self.folder.names.iter().cloned());
        if !top.is_empty() {
            return top;
        }
        if !self.has_manifest {
            return if self.folder.has("package.json") { Vec::new() } else { scripts(self.folder) };
        }
        let in_src = visible_names(&self.folder.path.join("src")).unwrap_or_default();
        let in_src = || in_src.iter().map(|name| format!("src/{name}"));
        let loose = self.servers(in_src());
        if !loose.is_empty() {
            return loose;
        }
        let aside = ["tests", "test", "examples", "docs", "scripts"];
        let top = self.folder.names.iter().filter(|name| !aside.contains(&name.as_str()));
        let packages = top.cloned().chain(in_src());
        let entry_of = |package: String| {
            let files = ["__main__.py", "server.py", "main.py"].map(|f| format!("{package}/{f}"));
            files.into_iter().find(|file| self.folder.path.join(file).is_file())
        };
        packages.filter_map(entry_of).collect()
    }

    /// Lists the files that import an MCP library. If some of them create a server, the others are
    /// clients or helpers, and are left out.
    fn servers(&self, files: impl Iterator<Item = String>) -> Vec<String> {
        let is_test = |file: &str| {
            let name = file.trim_start_matches("src/");
            name.starts_with("test_") || name.ends_with("_test.py") || name == "conftest.py"
        };
        let mut found: Vec<(String, String)> = files
            .filter(|file| file.ends_with(".py") && !is_test(file))
            .filter_map(|file| Some((read_text_lossy(&self.folder.path.join(&file)).ok()?, file)))
            .filter(|(text, _)| imports_mcp(text))
            .collect();
        let makes_server = |text: &str| ["FastMCP(", "Server("].iter().any(|s| text.contains(s));
        if found.iter().any(|(text, _)| makes_server(text)) {
            found.retain(|(text, _)| makes_server(text));
        }
        found.into_iter().map(|(_, file)| file).collect()
    }

    fn no_entry(&self, cause: &str) -> Diagnostic {
        Diagnostic::new(format!("cannot tell what to run in {}", self.folder.path.display()))
            .cause(cause)
            .hint("call the server's file server.py, or declare it under [project.scripts]")
    }
}

/// Lists the folder's PEP 723 scripts.
fn scripts(folder: &ToolkitFolder) -> Vec<String> {
    let mut files: Vec<_> =
        folder.names.iter().map(String::as_str).filter(|name| name.ends_with(".py")).collect();
    if folder.has("src") {
        files.push("src/main.py");
    }
    let is_script = |file: &&str| {
        read_text_lossy(&folder.path.join(file)).is_ok_and(|text| script_metadata(&text).is_some())
    };
    files.into_iter().filter(is_script).map(String::from).collect()
}

/// Lists the names and targets of `NAME = MODULE:FUNCTION` in `setup.py` and `setup.cfg`. The files
/// are searched and not run, since the folder may not be trusted.
pub fn console_scripts(folder: &Path) -> Vec<(String, String)> {
    let texts =
        ["setup.py", "setup.cfg"].map(|it| read_text_lossy(&folder.join(it)).unwrap_or_default());
    let is_name = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
    };
    let script = |piece: &str| {
        let (name, target) = piece.split_once('=')?;
        let (module, function) = target.split_once(':')?;
        let [name, module, function] = [name, module, function].map(str::trim);
        let is_script = [name, module, function].into_iter().all(is_name);
        if is_script { Some((name.into(), format!("{module}:{function}"))) } else { None }
    };
    let after = texts.iter().filter_map(|text| Some(text.split_once("console_scripts")?.1));
    after.flat_map(|text| text.split(['"', '\'', '\n'])).filter_map(script).collect()
}

/// Gives the TOML in a script's `# /// script` block (PEP 723).
pub fn script_metadata(source: &str) -> Option<String> {
    let lines = source.lines().map(str::trim_end).skip_while(|line| *line != "# /// script");
    let comments: Vec<_> = lines.skip(1).map_while(|line| line.strip_prefix('#')).collect();
    let end = comments.iter().rposition(|line| *line == " ///")?;
    let content = comments[..end].iter().map(|line| line.strip_prefix(' ').unwrap_or(line));
    Some(content.flat_map(|line| [line, "\n"]).collect())
}

fn imports_mcp(source: &str) -> bool {
    let is_mcp = |module: &str| {
        matches!(module.trim_start().split(['.', ' ', ';']).next(), Some("mcp" | "fastmcp"))
    };
    source.lines().any(|line| match line.trim_start().split_once(' ') {
        Some(("from", module)) => is_mcp(module),
        Some(("import", modules)) => modules.split(',').any(is_mcp),
        _ => false,
    })
}
