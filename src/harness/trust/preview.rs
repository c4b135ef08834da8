//! Describes what a project would do once it is trusted, without doing any of it.

use serde::Serialize;

use crate::Diagnostic;
use crate::harness::contents::Contents;
use crate::harness::discovery::candidates;
use crate::harness::entry::candidate::{Candidate, Declaration};
use crate::harness::folder::ToolkitFolder;
use crate::harness::secrets::declared;
use crate::harness::secrets::sensitive::Sensitive;
use crate::harness::settings::json::Node;
use crate::harness::{GitAddress, GitSource, Location, Plan, Program, PythonEntry};

const NPM_HOOKS: [&str; 7] =
    ["preinstall", "install", "postinstall", "prepare", "prebuild", "build", "postbuild"];

#[derive(Debug, Serialize)]
pub struct Preview {
    pub name: String,
    pub path: String,
    /// Phrases such as "runs npx -y pkg", with nothing expanded and any secret masked.
    pub actions: Vec<String>,
    /// This is false for an entry that has only settings, such as limits on a core toolkit.
    #[serde(skip)]
    pub runs: bool,
}

/// Describes each toolkit of the project. Disabled and shadowed ones are included, since the trust
/// still holds if they come to run later.
pub fn preview(location: &Location) -> Result<Vec<Preview>, Diagnostic> {
    let contents = Contents::read(location);
    contents.check_readable()?;
    let entries = contents.settings().entries;
    let describe = |candidate: Candidate| {
        let mut actions = Actions::default();
        match candidate.declaration() {
            Ok(declaration) => actions.add_toolkit(&declaration, candidate.folder.as_ref()),
            Err(fault) => actions.phrases.push(format!("cannot be read: {fault}")),
        }
        let path = candidate.path(location).display().to_string();
        Preview {
            runs: candidate.has_server(),
            ..actions.into_preview(candidate.name.clone(), path)
        }
    };
    let candidates =
        candidates(location, &contents.folder_names.content, &entries, &mut Plan::default());
    Ok(candidates.into_iter().map(describe).collect())
}

/// Describes the commands of `kitbag.secrets`, under the names that they supply.
pub fn preview_secrets(location: &Location) -> Vec<Preview> {
    let describe = |node: Node| {
        let mut actions = Actions::default();
        let command = node.get("command").and_then(|command| command.texts().ok());
        actions.add("runs", &command.unwrap_or_default());
        actions.into_preview(node.key, node.origin.file.display().to_string())
    };
    declared::declared_at(location).into_iter().map(describe).collect()
}

#[derive(Default)]
struct Actions {
    phrases: Vec<String>,
    sensitive: Sensitive,
}

impl Actions {
    fn into_preview(self, name: String, path: String) -> Preview {
        let secrets = self.sensitive.finish();
        let actions = self.phrases.iter().map(|phrase| secrets.mask(phrase).into()).collect();
        Preview { name, path, actions, runs: true }
    }

    fn add_toolkit(
        &mut self,
        Declaration { fields, inferred, .. }: &Declaration,
        folder: Option<&ToolkitFolder>,
    ) {
        let words = |key| fields.get(key).and_then(|node| node.texts().ok()).unwrap_or_default();
        if let Some(Ok(address)) = words("source").first().map(|text| GitAddress::parse(text)) {
            self.phrases.push(format!("fetches and runs {}", GitSource::new(&address).written));
        }
        let program = match &inferred.program {
            Some(Ok(Program::Python(entry))) => {
                self.phrases.push("installs its Python dependencies".into());
                Some(match entry {
                    PythonEntry::File(file) | PythonEntry::Object(file, _) => {
                        file.display().to_string()
                    }
                    PythonEntry::Script(name) => name.clone(),
                })
            }
            Some(Ok(Program::Command(command))) => Some(command.clone()),
            Some(Ok(Program::Node)) => Some("its Node entry point".into()),
            _ => None,
        };
        if let Some(folder) = folder {
            self.add_npm_scripts(folder);
        }
        let manifest = inferred.manifest.as_ref();
        let own_build = fields.get("build").map(|_| words("build"));
        let build = own_build.or(manifest.and_then(|manifest| manifest.build.clone()));
        self.add("builds with", &build.unwrap_or_default());
        let command = fields.get("command").map(|_| words("command"));
        if let Some(command) = command.or(program.map(|program| vec![program])) {
            let own = manifest.map_or(vec![], |it| it.args.concat());
            self.add("runs", &[command, own, words("args")].concat());
        }
        self.add("connects to", &words("url"));

        let mut asked = fields.variables();
        let set = fields.get("env").and_then(|env| env.members().ok()).unwrap_or_default();
        asked.extend(set.iter().map(|variable| variable.key.clone()));
        asked.extend(manifest.iter().flat_map(|it| &it.env).map(|(name, _)| name.clone()));
        asked.extend(words("envFile").iter().map(|file| format!("those in {file}")));
        self.add("looks up variables in", &words("valuesFile"));
        asked.extend(words("inheritEnv").into_iter().filter_map(|name| match &*name {
            "true" => Some("every one that kitbag has".into()),
            "false" => None,
            _ => Some(name),
        }));
        if !asked.is_empty() {
            self.phrases.push(format!("is given variables: {}", Vec::from_iter(asked).join(", ")));
        }
    }

    fn add_npm_scripts(&mut self, folder: &ToolkitFolder) {
        let Ok(Some(package)) = folder.json("package.json") else { return };
        self.phrases.push("installs its npm dependencies".into());
        for hook in NPM_HOOKS {
            let script = package.get("scripts").and_then(|all| all.get(hook)?.text().ok());
            self.add(&format!("runs its {hook} script:"), script.as_slice());
        }
    }

    fn add(&mut self, verb: &str, words: &[String]) {
        let split: Vec<_> = words.iter().flat_map(|it| it.split(' ')).map(String::from).collect();
        // A reference is no secret, and is what the reader needs to see.
        for words in [words, &split] {
            let literal = |word: &String| if word.contains("${") { "" } else { word }.to_owned();
            self.sensitive.arguments(&words.iter().map(literal).collect::<Vec<_>>());
        }
        if !words.is_empty() {
            self.phrases.push(format!("{verb} {}", words.join(" ")));
        }
    }
}
