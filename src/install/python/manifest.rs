//! Reads what a Python folder needs installed, from whichever files say so.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::pins::Pins;
use super::poetry;
use super::requirements::{RequirementsFile, normalized_name};
use super::toml_file::{read_header, read_toml, strings};
use crate::Diagnostic;
use crate::harness::{
    PythonEntry, archive_digests, choose_entry, console_scripts, read_json, read_text_lossy,
};
use crate::install::paths::text;
use crate::install::sandbox::Mirror;

pub(in crate::install) struct PythonProject {
    pub(super) name: Option<String>,
    /// The `module:function` of its script.
    pub(super) script: Option<String>,
    pub(super) dependencies: Dependencies,
}

/// Everything that decides what is installed. The project's version and source are left out, so
/// that editing them installs nothing.
#[derive(Clone, Debug, Default)]
pub(super) struct Dependencies {
    pub folder: PathBuf,
    /// The requirements in `pyproject.toml` and in the entry's script header.
    pub declared: Vec<String>,
    /// The requirements in `requirements.txt`.
    pub listed: RequirementsFile,
    pub pins: Pins,
    /// Dependencies that `[tool.uv.sources]` takes from elsewhere than the index.
    pub redirected: Vec<String>,
    /// The entry's script header, if it has settings for uv.
    pub header: Option<Value>,
    /// True if the project itself is installed too, as an editable package.
    pub installs_itself: bool,
    pub preferred_python: Option<String>,
    pub required_python: Option<String>,
    /// Settings that installers read for themselves.
    pub settings: Value,
    /// The digests of the local wheels and other archives among the requirements.
    pub archives: Vec<String>,
}

impl PythonProject {
    pub(super) fn read(folder: &Path, entry: Option<&PythonEntry>) -> Result<Self, Diagnostic> {
        let manifest = read_toml(&folder.join("pyproject.toml"))?.unwrap_or_default();
        let header = match entry {
            Some(PythonEntry::File(file) | PythonEntry::Object(file, _)) => {
                read_header(&folder.join(file))?
            }
            _ => Value::Null,
        };
        let project = &manifest["project"];
        let tool = &manifest["tool"];
        let either =
            |key| if project[key].is_null() { &tool["poetry"][key] } else { &project[key] };
        let name = either("name").as_str();

        let mut declared = declared(&manifest, folder);
        let pins = Pins::locked(folder)?;
        // Beside a lock, a requirements file is an export of it and often an old one, so it does
        // not count.
        let file = folder.join("requirements.txt");
        let counts = file.exists() && (declared.is_empty() || pins.is_empty());
        let mut listed =
            if counts { RequirementsFile::read(&file)? } else { RequirementsFile::default() };
        declared.extend(strings(&header["dependencies"]).map(str::to_owned));

        let environment = match entry {
            Some(PythonEntry::Object(..)) => {
                read_json(&folder.join("fastmcp.json"))["environment"].take()
            }
            _ => Value::Null,
        };
        if let Some(file) = environment["requirements"].as_str() {
            listed = RequirementsFile::read(&folder.join(file))?;
        }
        if matches!(entry, Some(PythonEntry::Object(..))) {
            add_fastmcp(&environment, &mut declared, &listed);
        }

        let own_settings = &header["tool"]["uv"];
        let sources = [&tool["uv"]["sources"], &own_settings["sources"]];
        let sources = sources.into_iter().filter_map(Value::as_object).flatten();
        let is_declared =
            |name: &String| declared.iter().any(|line| normalized_name(line) == *name);
        let redirected =
            sources.map(|(name, _)| normalized_name(name)).filter(is_declared).collect();
        let installs_itself = match entry {
            Some(entry) => matches!(entry, PythonEntry::Script(_)),
            None => !either("scripts").is_null() || !manifest["build-system"].is_null(),
        };
        let optional = |name| read_text_lossy(&folder.join(name)).ok();
        let packaging = json!([name, either("scripts"), project["entry-points"]]);
        let mut dependencies = Dependencies {
            folder: folder.to_owned(),
            preferred_python: environment["python"]
                .as_str()
                .filter(|it| it.starts_with('3'))
                .map(Into::into)
                .or(optional(".python-version").and_then(|text| {
                    text.lines()
                        .map(str::trim)
                        .find(|line| !line.starts_with(['#', '-']) && !line.is_empty())
                        .map(Into::into)
                })),
            required_python: (header["requires-python"].as_str())
                .or(project["requires-python"].as_str())
                .or(environment["python"].as_str().filter(|it| !it.starts_with('3')))
                .map(str::to_owned)
                .or_else(|| tool["poetry"]["dependencies"]["python"].as_str().map(poetry::range))
                .filter(|range| !range.trim().is_empty()),
            settings: json!([
                tool["uv"],
                optional("uv.toml"),
                installs_itself.then_some(packaging),
                is_dynamic(&manifest, folder).then(|| dynamic_inputs(&manifest, folder)),
            ]),
            declared,
            listed,
            pins,
            redirected,
            installs_itself,
            header: None,
            archives: archive_digests(folder),
        };
        if let Some(PythonEntry::File(file)) = entry
            && !own_settings.is_null()
        {
            dependencies.header = Some(with_absolute_sources(header.clone(), &folder.join(file)));
            dependencies.settings = json!([dependencies.settings, own_settings]);
        }
        let script = match entry {
            Some(PythonEntry::Object(_, name)) => Some(format!(":{name}")),
            Some(PythonEntry::Script(name)) if either("scripts").is_null() => {
                console_scripts(folder).into_iter().find(|it| it.0 == *name).map(|it| it.1)
            }
            _ => script(either("scripts"), name, entry),
        };
        Ok(Self { name: name.map(str::to_owned), script, dependencies })
    }
}

impl Dependencies {
    /// Returns these dependencies as a confined installer finds them, in the copy of their folder.
    pub fn mirrored(&self, mirror: Option<&Mirror>) -> Self {
        let mut moved = self.clone();
        if let Some(mirror) = mirror {
            let RequirementsFile { lines, constraints } = &mut moved.listed;
            let all = moved.declared.iter_mut().chain(lines).chain(constraints);
            for line in all {
                *line = mirror.translate(line);
            }
            let header = moved.header.map(|header| mirror.translate(&header.to_string()));
            moved.header = header.and_then(|header| serde_json::from_str(&header).ok());
            moved.folder.clone_from(&mirror.folder);
        }
        moved
    }
}

fn declared(manifest: &Value, folder: &Path) -> Vec<String> {
    let project = &manifest["project"];
    let mut lines: Vec<_> = strings(&project["dependencies"]).map(str::to_owned).collect();
    if lines.is_empty() {
        lines = poetry::requirements(&manifest["tool"]["poetry"]["dependencies"], folder);
    }
    if lines.is_empty() && is_dynamic(manifest, folder) {
        lines.push("-e .".into());
    }
    // A library that is also a server keeps the SDK in an extra, so the smallest group that has the
    // SDK is added.
    if !lines.iter().any(|line| is_sdk(line)) {
        let groups = [&project["optional-dependencies"], &manifest["dependency-groups"]];
        let groups = groups.into_iter().filter_map(Value::as_object).flat_map(|all| all.values());
        let smallest =
            groups.filter(|it| strings(it).any(is_sdk)).min_by_key(|it| strings(it).count());
        let own_name = project["name"].as_str().map(normalized_name);
        let others = smallest
            .into_iter()
            .flat_map(strings)
            .filter(|it| Some(normalized_name(it)) != own_name);
        lines.extend(others.map(str::to_owned));
    }
    lines
}

/// Adds what the `environment` of a `fastmcp.json` asks for, and FastMCP if nothing names an SDK.
fn add_fastmcp(environment: &Value, declared: &mut Vec<String>, listed: &RequirementsFile) {
    declared.extend(strings(&environment["dependencies"]).map(str::to_owned));
    let project = environment["project"].as_str().filter(|it| !matches!(*it, "." | "./"));
    declared.extend(strings(&environment["editable"]).chain(project).map(|it| format!("-e {it}")));
    if !declared.iter().chain(&listed.lines).any(|line| is_sdk(line)) {
        declared.push("fastmcp".into());
    }
}

fn is_sdk(requirement: &str) -> bool {
    matches!(normalized_name(requirement).as_str(), "mcp" | "fastmcp")
}

/// Makes the paths in a header's `[tool.uv.sources]` absolute. They are written relative to the
/// script.
fn with_absolute_sources(mut header: Value, script: &Path) -> Value {
    let sources = header.pointer_mut("/tool/uv/sources").and_then(Value::as_object_mut);
    for source in sources.into_iter().flat_map(|all| all.values_mut()) {
        let variants = match source {
            Value::Array(variants) => variants.as_mut_slice(),
            one => std::slice::from_mut(one),
        };
        for path in variants.iter_mut().filter_map(|variant| variant.get_mut("path")) {
            *path = text(&script.with_file_name("").join(path.as_str().unwrap_or_default())).into();
        }
    }
    header
}

/// Tells whether only the project's build backend knows its dependencies.
fn is_dynamic(manifest: &Value, folder: &Path) -> bool {
    let project = &manifest["project"];
    let has = |file| folder.join(file).is_file();
    strings(&project["dynamic"]).any(|key| key == "dependencies")
        || (project.is_null() && has("setup.py") && !has("requirements.txt"))
}

fn dynamic_inputs(manifest: &Value, folder: &Path) -> Vec<Option<String>> {
    let named = &manifest["tool"]["setuptools"]["dynamic"]["dependencies"]["file"];
    let files =
        strings(named).chain(named.as_str()).chain(["setup.py", "setup.cfg", "requirements.txt"]);
    files.map(|file| read_text_lossy(&folder.join(file)).ok()).collect()
}

/// Returns the `module:function` of the project's script. For an entry that is a file, this is what
/// runs if the file turns out to be a placeholder.
fn script(scripts: &Value, package: Option<&str>, entry: Option<&PythonEntry>) -> Option<String> {
    let names: Vec<_> = scripts.as_object()?.keys().map(String::as_str).collect();
    let chosen = match entry? {
        PythonEntry::Script(name) => name,
        _ => choose_entry(package.unwrap_or_default(), &names).ok()?,
    };
    let script = &scripts[chosen];
    [script, &script["callable"], &script["reference"]]
        .into_iter()
        .find_map(Value::as_str)
        .map(Into::into)
}
