//! Reads the manifests of other tools that say how to run a folder's server. Start at `find`.

pub mod cargo;
mod fastmcp;
mod mcpb;
mod server_json;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::ToolkitFolder;
use crate::Diagnostic;
use crate::harness::Program;
use crate::harness::entry::expand::{Unexpandable, expand};
use crate::harness::file_names::ENV_FILE;
use crate::harness::secrets::dotenv::Variables;
use crate::platform::programs::split_words;

pub const FILES: [&str; 3] = ["fastmcp.json", "manifest.json", "server.json"];

/// What another tool's manifest says to run. Its texts may hold `${NAME}`, which stands for an
/// input, one of the toolkit's variables, or a folder.
#[derive(Default)]
pub struct Manifest {
    pub file: PathBuf,
    pub version: Option<String>,
    /// `None` leaves the choice to the language's own manifest.
    pub program: Option<Program>,
    /// Each group, such as a flag and its value, is left out if an optional input in it is unset.
    pub args: Vec<Vec<String>>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    pub build: Option<Vec<String>>,
    pub inputs: BTreeMap<String, ManifestInput>,
}

/// A value that the manifest asks its user for.
#[derive(Default)]
pub struct ManifestInput {
    /// The variable that supplies the value.
    variable: String,
    default: Vec<String>,
    is_required: bool,
    is_list: bool,
}

/// Finds the first manifest that applies. `inferred` is what would run without one.
pub fn find(
    folder: &ToolkitFolder,
    inferred: Option<&Program>,
) -> Result<Option<Manifest>, Diagnostic> {
    // Other programs have a `manifest.json` or `server.json` too, so a file counts, and can be
    // faulty, only if its text holds the marker.
    let read = |name: &str, marker: &str| {
        if !folder.text(name)?.is_some_and(|text| text.contains(marker)) {
            return Ok(None);
        }
        let node = folder.json(name)?;
        Ok::<_, Diagnostic>(node.map(|node| (node.to_json(), folder.path.join(name))))
    };
    let found = if let Some((json, file)) = read("fastmcp.json", "")? {
        Some((fastmcp::read(&json, &file)?, file))
    } else if let Some((json, file)) = read("manifest.json", "\"entry_point\"")?
        && let Some(manifest) = mcpb::read(&json, &folder.path, inferred.is_some())
    {
        Some((manifest, file))
    } else if let Some(program) = inferred {
        read("server.json", "\"packages\"")?
            .and_then(|(json, file)| Some((server_json::read(&json, program)?, file)))
    } else {
        None
    };
    Ok(found.map(|(manifest, file)| Manifest { file, ..manifest }))
}

impl Manifest {
    /// Gives the variables that supply the manifest's inputs. The flag is true for one that the
    /// toolkit cannot start without.
    pub fn variables(&self) -> BTreeMap<String, bool> {
        let texts = || self.args.iter().flatten().chain(self.env.iter().map(|(_, value)| value));
        let mut variables = BTreeMap::new();
        for (name, input) in &self.inputs {
            if texts().any(|text| text.contains(&format!("${{{name}}}"))) {
                let is_required = input.is_required && input.default.is_empty();
                variables.insert(input.variable.clone(), is_required);
            }
        }
        variables
    }

    /// Gives the words that `text` stands for, or `None` if an optional input in it is unset.
    ///
    /// Inputs come only from the toolkit's `own` variables, so a manifest cannot ask for a secret
    /// of kitbag's environment.
    pub fn fill(
        &self,
        text: &str,
        own: &Variables,
        home: &str,
    ) -> Result<Option<Vec<String>>, Diagnostic> {
        let folder = self.file.with_file_name("").components().collect::<PathBuf>();
        let mut place = |name: &str| match name {
            "__dirname" => Some(folder.display().to_string()),
            "pathSeparator" => Some("/".into()),
            "HOME" => Some(home.into()),
            "DESKTOP" => Some(format!("{home}/Desktop")),
            "DOCUMENTS" => Some(format!("{home}/Documents")),
            "DOWNLOADS" => Some(format!("{home}/Downloads")),
            _ => own.get(name).cloned(),
        };
        let mut values = |name: &str| {
            let Some(input) = self.inputs.get(name) else { return Some(vec![place(name)?]) };
            let default = |text: &String| expand(text, &mut place).unwrap_or_else(|_| text.clone());
            let values = match own.get(&input.variable) {
                Some(given) if input.is_list => split_words(given).ok()?,
                Some(given) => vec![given.clone()],
                None => input.default.iter().map(default).collect(),
            };
            if values.is_empty() { None } else { Some(values) }
        };
        let text = text.replace("${/}", "/");
        if let Some(whole) = reference(&text).and_then(&mut values) {
            return Ok(Some(whole));
        }
        match expand(&text, &mut |name| Some(values(name)?.join(","))) {
            Ok(filled) => Ok(Some(vec![filled])),
            Err(Unexpandable::Unset(name)) => match self.inputs.get(&name) {
                Some(ManifestInput { is_required: true, variable, .. }) => Err(Diagnostic::new(
                    format!("{} needs a value for `{name}`", self.file.display()),
                )
                .hint(format!(
                    "run `kitbag secret set {variable}`, or set {variable} in {}",
                    folder.join(ENV_FILE).display()
                ))),
                _ => Ok(None),
            },
            Err(_) => Ok(Some(vec![text])),
        }
    }
}

/// Gives the name in a text that is just `${NAME}`.
fn reference(text: &str) -> Option<&str> {
    text.strip_prefix("${")?.strip_suffix('}').filter(|name| !name.contains('}'))
}

/// Makes a variable's name, such as `API_KEY` from `api_key` or `--api-key`.
fn variable_for(name: &str) -> String {
    name.trim_start_matches('-').replace(|c: char| !c.is_alphanumeric(), "_").to_uppercase()
}

/// Gives a list's items, or a lone value, as texts.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null | Value::Object(_) => Vec::new(),
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

fn pairs(object: &Value) -> impl Iterator<Item = (String, String)> {
    let members = object.as_object().into_iter().flatten();
    members.filter_map(|(name, value)| Some((name.clone(), texts(value).pop()?)))
}
