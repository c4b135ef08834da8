//! The files of a toolkit for a REST API.

mod description;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use description::Description;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::language::Language;
use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::platform::permissions::{Writing, open_private};
use crate::setup::draft::DraftFolder;
use crate::setup::edit::dotenv;
use crate::setup::variable_name;
use crate::util::json::members;

/// This text stands for the start of the variables' names in the templates.
const PREFIX: &str = "TOOLKIT_NAME_";
/// FastMCP cuts a longer `operationId` short.
const LONGEST_TOOL_NAME: usize = 56;
const NO_API_KEYS: &str = "API_KEYS: dict[str, tuple[str, str]] = {}";

pub struct ApiToolkit {
    name: String,
    description: Description,
    /// The variables for the API's credentials and address, each with a remark for `.env`.
    variables: IndexMap<String, String>,
    /// For each API key: its variable, the part of a request that carries it, and its name there.
    api_keys: Vec<[String; 3]>,
    /// The variables that were given on the command line.
    given: IndexMap<String, String>,
}

impl ApiToolkit {
    /// Reads the description at `source`, which is a file or an address.
    pub async fn read(
        name: &str,
        source: &str,
        given: IndexMap<String, String>,
    ) -> Result<Self, Diagnostic> {
        let mut toolkit = Self {
            name: name.into(),
            description: Description::read(source).await?,
            variables: IndexMap::new(),
            api_keys: Vec::new(),
            given,
        };
        toolkit.add_credentials();
        toolkit.variables.insert(toolkit.variable("URL"), "The API's address".into());
        match toolkit.given.keys().find(|name| !toolkit.variables.contains_key(*name)) {
            Some(unknown) => {
                let known: Vec<_> = toolkit.variables.into_keys().collect();
                let why = Diagnostic::new(format!("this toolkit would not read `{unknown}`"));
                Err(why.hint(format!("its variables are {}", known.join(", "))))
            }
            None => Ok(toolkit),
        }
    }

    /// Gives the variable that must be set before the toolkit can start, if the description names
    /// no usable server.
    pub fn missing_address(&self) -> Option<String> {
        let variable = self.variable("URL");
        let is_known = self.description.server().is_some() || self.given.contains_key(&variable);
        if is_known { None } else { Some(variable) }
    }

    /// Gives the variables for the API's credentials, if none of them was given.
    pub fn missing_secrets(&self) -> Vec<&str> {
        let secrets = self.variables.keys().filter(|name| **name != self.variable("URL"));
        if secrets.clone().any(|name| self.given.contains_key(name)) {
            return Vec::new();
        }
        secrets.map(String::as_str).collect()
    }

    /// Writes the toolkit's folder. `secrets_file` is the name of its `.env` or `.env.local`.
    pub fn write(&self, folder: &Path, secrets_file: &OsStr) -> io::Result<()> {
        DraftFolder::Files(self.texts()).make_at(folder)?;
        let mut file = open_private(&folder.join(secrets_file), Writing::New)?;
        file.write_all(self.dotenv(&self.given).as_bytes())
    }

    /// Gives the files that [`Self::write`] makes, with the server's source first.
    pub fn files(&self, folder: &Path, secrets_file: &OsStr) -> Vec<PathBuf> {
        let names =
            self.texts().into_iter().map(|(name, _)| OsStr::new(name)).chain([secrets_file]);
        names.map(|name| folder.join(name)).collect()
    }

    /// Adds variables for the security schemes that the API asks for, or for all of its schemes if
    /// it asks for none. A description with no scheme gets an optional token, since its API may
    /// still take one.
    fn add_credentials(&mut self) {
        let document = &self.description.document;
        let asking = self.description.operations().chain([document]);
        let choices = asking.filter_map(|it| it["security"].as_array()).flatten();
        let asked: HashSet<_> = choices.flat_map(members).map(|(name, _)| name).collect();
        let schemes = members(&document["components"]["securitySchemes"])
            .filter(|(name, _)| asked.is_empty() || asked.contains(name));
        let schemes: Vec<_> = schemes.map(|(_, scheme)| scheme.clone()).collect();
        let has_one_key = schemes.iter().filter(|scheme| scheme["type"] == "apiKey").count() == 1;
        for scheme in &schemes {
            let text = |key: &str| scheme[key].as_str().unwrap_or_default();
            match (text("type"), &*text("scheme").to_lowercase()) {
                ("http", "basic") => {
                    self.variables.insert(self.variable("USERNAME"), "For basic login".into());
                    self.variables.insert(self.variable("PASSWORD"), "For basic login".into());
                }
                ("apiKey", _) => self.add_api_key(text("in"), text("name"), has_one_key),
                ("http", "bearer") | ("oauth2" | "openIdConnect", _) => {
                    self.variables.insert(self.variable("TOKEN"), "A bearer token".into());
                }
                _ => {}
            }
        }
        if self.variables.is_empty() {
            self.variables.insert(self.variable("TOKEN"), "A bearer token, if it needs one".into());
        }
    }

    fn add_api_key(&mut self, place: &str, name: &str, is_only: bool) {
        let wanted =
            if is_only { self.variable("API_KEY") } else { variable_name(&self.name, name) };
        let reserved = ["URL", "TOKEN", "USERNAME", "PASSWORD"].map(|it| self.variable(it));
        let is_free =
            |name: &String| !self.variables.contains_key(name) && !reserved.contains(name);
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let variable =
            [wanted.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        let remark = format!("Sent as it is, as {} in the {}", json!(name), place.escape_debug());
        self.variables.insert(variable.clone(), remark);
        self.api_keys.push([variable, place.into(), name.into()]);
    }

    fn variable(&self, ending: &str) -> String {
        variable_name(&self.name, "") + ending
    }

    fn texts(&self) -> Vec<(&'static str, String)> {
        let filled = |template: &str| {
            Language::Python.fill(template, &self.name).replace(PREFIX, &self.variable(""))
        };
        // A JSON string is a Python string too.
        let keys = self.api_keys.iter().map(|key| key.each_ref().map(|text| json!(text)));
        let keys: Vec<_> =
            keys.map(|[variable, place, name]| format!("{variable}: ({place}, {name})")).collect();
        let keys = NO_API_KEYS.replace("{}", &format!("{{{}}}", keys.join(", ")));
        let server = filled(include_str!("../templates/openapi/server.py"));
        vec![
            ("server.py", server.replace(NO_API_KEYS, &keys)),
            ("openapi.json", format!("{:#}\n", self.description.document)),
            ("test_server.py", filled(include_str!("../templates/openapi/test_server.py"))),
            ("pyproject.toml", filled(include_str!("../templates/python/pyproject.toml"))),
            (".gitignore", include_str!("../templates/python/gitignore").into()),
            (TOOLKIT_FILE, format!("{:#}\n", self.manifest())),
            (".env.example", self.dotenv(&IndexMap::new())),
            ("README.md", filled(include_str!("../templates/openapi/README.md"))),
        ]
    }

    /// Makes `toolkit.json`. Each variable is named under `env`, so that its value can also come
    /// from outside the folder.
    fn manifest(&self) -> Value {
        let server = self.description.server().unwrap_or_default();
        let reference = |name: &String| {
            let default = if *name == self.variable("URL") { &*server } else { "" };
            (name.clone(), json!(format!("${{{name}:-{default}}}")))
        };
        let mut manifest: Value =
            serde_json::from_str(include_str!("../templates/toolkit.json")).unwrap_or_default();
        manifest["env"] = self.variables.keys().map(reference).collect::<Map<_, _>>().into();
        manifest["examples"] = example_tool(&self.description.document)
            .map_or(json!([]), |tool| json!([{"tool": tool, "arguments": {}}]));
        manifest
    }

    fn dotenv(&self, values: &IndexMap<String, String>) -> String {
        let mut text = "# Git ignores .env. Delete a line to take its value from `kitbag.secrets` \
                        or the environment.\n"
            .to_owned();
        for (name, remark) in &self.variables {
            let usual =
                if *name == self.variable("URL") { self.description.server() } else { None };
            let line = match (values.get(name), usual) {
                (None, Some(server)) => format!("# {}", dotenv::line(name, &server)),
                (value, _) => dotenv::line(name, value.map_or("", String::as_str)),
            };
            text += &format!("\n# {remark}\n{line}");
        }
        text
    }
}

/// Finds an operation that an example can call: it only reads, needs no argument, and has an id that
/// FastMCP takes for the tool's name as it is.
fn example_tool(document: &Value) -> Option<&str> {
    let needs_argument = |owner: &Value| {
        let mut parameters = owner["parameters"].as_array().into_iter().flatten();
        parameters.any(|parameter| parameter["required"] == true || parameter["$ref"].is_string())
    };
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    members(&document["paths"]).find_map(|(address, path)| {
        let id = path["get"]["operationId"].as_str()?;
        let is_plain = id.len() <= LONGEST_TOOL_NAME && id.split('_').all(is_word);
        let is_ready =
            !address.contains('{') && !needs_argument(path) && !needs_argument(&path["get"]);
        (is_plain && is_ready).then_some(id)
    })
}
