//! Reading and editing the settings, secrets and toolkit folders of one harness.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::folder_names::check_folder_name;
use super::secret_files::NewSecrets;
use super::{Draft, DraftFolder, Fingerprint, SecretFiles, template};
use crate::Diagnostic;
use crate::harness::file_names::{
    ENV_FILE, LOCAL_ENV_FILE, LOCAL_SETTINGS_FILE, LOCK_FILE, SETTINGS_FILE, TOOLKIT_FILE,
};
use crate::harness::{
    GivenValue, Harnesses, Location, SECTIONS, Scope, check_name, secret_placeholders,
};
use crate::platform::folder_link;
use crate::platform::permissions::Visibility;
use crate::setup::edit::{self, ScratchFolder, SettingsEdit, Transaction};
use crate::util::files::{children, create_dir_inheriting_owner};
use crate::util::json::list;

/// The names in a harness's folder that kitbag writes to.
const EDITED: [&str; 7] = [
    SETTINGS_FILE,
    LOCAL_SETTINGS_FILE,
    LOCK_FILE,
    ENV_FILE,
    LOCAL_ENV_FILE,
    ".gitignore",
    "toolkits",
];

pub struct Editor {
    pub location: Location,
}

/// The changes that adding some drafts would make.
#[derive(Default)]
pub struct Additions {
    /// The names of the variables that hold the drafts' secrets.
    pub variables: Vec<String>,
    /// The lines that each secrets file lacks.
    secrets: BTreeMap<PathBuf, NewSecrets>,
    /// Each toolkit's name and entry, as the settings will have it.
    written: Vec<(String, Map<String, Value>)>,
    entries: Vec<SettingsEdit>,
    local_entries: Vec<SettingsEdit>,
    folders: Vec<(PathBuf, DraftFolder)>,
}

impl Editor {
    /// Fails if an untrusted project has a link among the files that kitbag writes. Such a link
    /// could lead to core, or to a file that git sees.
    pub fn new(location: Location, trusted: bool) -> Result<Self, Diagnostic> {
        if !trusted && let Some(folder) = &location.folder {
            let paths = EDITED.map(|name| folder.join(name));
            if let Some(link) = paths.iter().chain([folder]).find(|path| path.is_symlink()) {
                return Err(Diagnostic::new("this project is not trusted, so it was not changed")
                    .cause(format!("{} is a link, which may lead anywhere", link.display()))
                    .hint("look at it, then run `kitbag trust`"));
            }
        }
        Ok(Self { location })
    }

    /// Gives an editor for each harness that is served together with `target`, core first.
    pub fn all_for(harnesses: &Harnesses, target: &Location) -> Vec<Self> {
        let served = harnesses.locations().filter(|it| it.scope == Scope::Core || *it == target);
        served.map(|location| Self { location: location.clone() }).collect()
    }

    /// Gives the editor of the same harness's `settings.local.json`. A lone settings file has none.
    pub fn local(&self) -> Option<Self> {
        let settings = self.location.local_settings()?;
        Some(Self { location: Location { settings, ..self.location.clone() } })
    }

    /// Gives the toolkits that only `settings.local.json` has. Changes to them belong there too,
    /// since the shared file must not learn of them.
    pub fn personal_toolkits(&self) -> Result<HashSet<String>, Diagnostic> {
        let Some(local) = self.local() else { return Ok(HashSet::new()) };
        let mut names: HashSet<_> = local.entries()?.into_iter().map(|(name, _)| name).collect();
        for (name, _) in (Self { location: self.location.shared() }).entries()? {
            names.remove(&name);
        }
        names.retain(|name| !self.location.toolkit_folder(name).is_some_and(|it| it.exists()));
        Ok(names)
    }

    pub fn secret_files(&self, toolkit: &str) -> SecretFiles {
        SecretFiles::of(&self.location, toolkit)
    }

    /// Gives the file in which the toolkit's new secrets are to be stored.
    pub fn secrets_file(&self, toolkit: &str) -> PathBuf {
        self.secret_files(toolkit).for_new_secret().into()
    }

    /// Gives the values that the harness supplies for `${NAME}`. A variable that comes from a
    /// command has a placeholder, because the command is not run.
    pub fn dotenv_values(&self, toolkit: &str) -> BTreeMap<String, String> {
        let mut values = self.secret_files(toolkit).values();
        values.extend(secret_placeholders(&self.location));
        values
    }

    /// Gives the name and entry of each toolkit in the settings file, as they are written.
    pub fn entries(&self) -> Result<Vec<(String, Value)>, Diagnostic> {
        let settings = edit::read(&self.location.settings)?;
        let sections = SECTIONS.iter().filter_map(|section| settings[section].as_object());
        Ok(sections.flat_map(Map::clone).collect())
    }

    /// Gives the entries of both settings files. An entry that the local file changes comes twice:
    /// first as this person has it, and then as everyone has it.
    pub fn all_entries(&self) -> Result<Vec<(String, Value)>, Diagnostic> {
        let mut entries = self.location.personal_entries()?;
        entries.extend(Self { location: self.location.shared() }.entries()?);
        Ok(entries)
    }

    /// Gives the name and fingerprint of each of [`Self::all_entries`].
    pub fn fingerprints(&self) -> Result<Vec<(String, Fingerprint)>, Diagnostic> {
        let of_any_entry = self.fingerprinter();
        let mut given = self.given_values();
        given.retain(|given| env::var_os(&given.variable).is_some());
        let mut fingerprints = Vec::new();
        for (name, entry) in self.all_entries()? {
            let fingerprint = if given.iter().any(|given| given.toolkit == name) {
                Fingerprint::of(&entry, &self.dotenv_values(&name))
            } else {
                of_any_entry(&name, &entry)
            };
            fingerprints.push((name, fingerprint));
        }
        Ok(fingerprints)
    }

    /// Gives a function that makes the fingerprint of an entry which might be added to this
    /// harness.
    pub fn fingerprinter(&self) -> impl Fn(&str, &Value) -> Fingerprint {
        let mut shared = self.location.env().map(|_| self.dotenv_values(""));
        // A stored value wins over the environment only for the toolkit that it was given to, so a
        // new entry would get the environment's value.
        for GivenValue { variable, .. } in self.given_values() {
            if let (Some(values), Ok(value)) = (&mut shared, env::var(&variable)) {
                values.insert(variable, value);
            }
        }
        move |name, entry| {
            if let Some(dotenv_values) = &shared {
                return Fingerprint::of(entry, dotenv_values);
            }
            let mut entry = entry.clone();
            if let Some(files) = entry.get_mut("envFile") {
                let mut others = list(files.take());
                let own_files = self.secret_files(name).both().map(file_name);
                others.retain(|file| !own_files.contains(file));
                *files = if others.len() == 1 { others.remove(0) } else { others.into() };
            }
            Fingerprint::of(&entry, &self.dotenv_values(name))
        }
    }

    /// Works out the changes that add the drafts, with their secrets moved into variables. No file
    /// is changed yet.
    pub fn prepare(&self, drafts: Vec<Draft>) -> Result<Additions, Diagnostic> {
        let settings = edit::read(&self.location.settings)?;
        let local_settings = match self.location.local_settings() {
            Some(file) => edit::read(&file)?,
            None => Value::Null,
        };
        let mut additions = Additions::default();
        let referred = self.referred_variables(&drafts);
        for mut draft in drafts {
            let name = &draft.name.clone();
            check_name(name)?;
            let is_taken_locally =
                !draft.local_entry.is_empty() && section_of(&local_settings, name).is_some();
            if section_of(&settings, name).is_some() || is_taken_locally {
                let why = Diagnostic::new(format!("the settings have an entry `{name}` already"));
                return Err(why.hint("remove that one, or choose another name"));
            }
            let files = self.secret_files(name);
            let file = files.for_new_secret();
            let secrets = additions.secrets.entry(file.into());
            let secrets = secrets.or_insert_with(|| NewSecrets::new(&self.location, &files, file));
            let variables = secrets.take_from(&mut draft, &referred);
            if self.location.folder.is_none() && !variables.is_empty() {
                let mut listed = list(draft.entry.get("envFile").cloned().unwrap_or_default());
                listed.push(file_name(file));
                draft.entry.insert("envFile".into(), listed.into());
            }
            additions.variables.extend(variables);
            if !draft.entry.is_empty() {
                additions.written.push((name.clone(), draft.entry.clone()));
                additions
                    .entries
                    .push(SettingsEdit::set(&[default_section(&settings), name], draft.entry));
            }
            if !draft.local_entry.is_empty() {
                let keys = [default_section(&local_settings), name];
                additions.local_entries.push(SettingsEdit::set(&keys, draft.local_entry));
            }
            if let Some(folder) = draft.folder {
                let toolkits = self.toolkits()?;
                check_folder_name(&toolkits, name, None)?;
                additions.folders.push((toolkits.join(name), folder));
            }
        }
        Ok(additions)
    }

    /// Adds the drafts, and gives the variables that hold their secrets.
    pub fn add(
        &self,
        drafts: Vec<Draft>,
        transaction: &mut Transaction,
    ) -> Result<Vec<String>, Diagnostic> {
        let names: Vec<_> = drafts.iter().map(|draft| draft.name.clone()).collect();
        let Additions { variables, secrets, written, entries, local_entries, folders } =
            self.prepare(drafts)?;
        if self.location.folder.is_some() {
            self.secret_files("").forget_given_values(&names, transaction)?;
        }
        let is_for_team = !written.is_empty() || !folders.is_empty();
        if is_for_team && !self.location.is_local() {
            self.ignore_personal_files(transaction);
        }
        // Secrets are written first and folders last, so that a running host never starts a toolkit
        // that lacks a part.
        for (file, secrets) in secrets.iter().filter(|(_, secrets)| !secrets.lines.is_empty()) {
            transaction.add_secrets(file, &secrets.lines)?;
        }
        self.add_to_example(&written, transaction);
        if !local_entries.is_empty()
            && let Some(file) = self.location.local_settings()
        {
            transaction.keep_private(&file)?;
            transaction.edit(&file, &local_entries)?;
        }
        if self.location.is_local() && !entries.is_empty() {
            transaction.keep_private(&self.location.settings)?;
        }
        transaction.edit(&self.location.settings, &entries)?;
        for (path, folder) in folders {
            if let DraftFolder::Link(target, _) = &folder {
                self.warn_if_link_leaves_project(&path, target);
            }
            transaction.place(&path, |staged| folder.make_at(staged))?;
        }
        Ok(variables)
    }

    fn given_values(&self) -> Vec<GivenValue> {
        if self.location.folder.is_none() {
            return Vec::new();
        }
        self.secret_files("").given_values()
    }

    /// Gives the variables that the drafts, the harness's entries or its toolkits' folders refer
    /// to.
    pub fn referred_variables(&self, drafts: &[Draft]) -> HashSet<String> {
        let mut files = vec![self.location.settings.clone()];
        if let Some(folder) = &self.location.folder {
            files.extend([folder.join(SETTINGS_FILE), folder.join(LOCAL_SETTINGS_FILE)]);
            let toolkits = children(&folder.join("toolkits")).map(folder_link::through_file);
            files.extend(toolkits.map(|it| it.join(TOOLKIT_FILE)));
        }
        // A file that cannot be read runs nothing, and is reported with its toolkits.
        let written = files.iter().filter_map(|file| edit::read(file).ok());
        let drafted = drafts.iter().map(|draft| json!([draft.entry, draft.local_entry]));
        let variables = template::variables(&written.chain(drafted).collect());
        variables.into_iter().map(|(name, _)| name).collect()
    }

    /// Makes git ignore `settings.local.json`, if that is the file which this editor edits.
    pub fn ignore_if_local(&self, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        if self.location.is_local() { transaction.ignore(&self.location.settings) } else { Ok(()) }
    }

    /// Makes a scratch folder from which a toolkit's folder can be moved into place.
    pub fn scratch(&self) -> Result<ScratchFolder, Diagnostic> {
        let toolkits = self.toolkits()?;
        let base = &self.location.base;
        let parent = toolkits.ancestors().take(2).find(|it| it.is_dir()).unwrap_or(base);
        let made = create_dir_inheriting_owner(parent, Visibility::Ordinary)
            .and_then(|()| ScratchFolder::new_in(parent));
        made.map_err(|error| {
            Diagnostic::new(format!("nothing can be written in {}", parent.display())).cause(error)
        })
    }

    /// Gives the harness's `toolkits/` folder, or says why this editor cannot add a folder.
    pub fn toolkits(&self) -> Result<PathBuf, Diagnostic> {
        if self.location.is_local() {
            let why = Diagnostic::new("this toolkit needs a folder, which everyone would have");
            return Err(why.hint("leave --local out, or use --global for the core harness"));
        }
        self.location.toolkits().ok_or_else(|| {
            Diagnostic::new("this toolkit needs a folder, and --config names only a settings file")
                .hint("leave --config out, to use the project or the core harness")
        })
    }

    /// Gives the edits that set keys of entries. Each member is a toolkit's name, a key and its new
    /// value.
    pub fn entry_edits(
        &self,
        members: Vec<(&str, &str, Value)>,
    ) -> Result<Vec<SettingsEdit>, Diagnostic> {
        let settings = edit::read(&self.location.settings)?;
        let edit = |(name, key, value): (&str, &str, Value)| {
            SettingsEdit::set(&[Self::section_for(&settings, name), name, key], value)
        };
        Ok(members.into_iter().map(edit).collect())
    }

    /// Gives the edits that deny tools, ahead of any other rules. Each denial is a toolkit's name
    /// and a glob of its tools.
    pub fn denial_edits(&self, denials: &[(&str, &str)]) -> Result<Vec<SettingsEdit>, Diagnostic> {
        let settings = edit::read(&self.location.settings)?;
        let mut edits = Vec::new();
        for &(toolkit, glob) in denials {
            if !edits.iter().any(|edit: &SettingsEdit| edit.keys()[1] == toolkit) {
                edits.extend(Self::edits_to_move_tool_list(&settings, toolkit));
            }
            let keys = [Self::section_for(&settings, toolkit), toolkit, "tools", glob];
            let mut rule =
                edit::at(&settings, &keys).and_then(Value::as_object).cloned().unwrap_or_default();
            rule.insert("policy".into(), json!("deny"));
            edits.push(SettingsEdit::set(&keys, rule).first());
        }
        Ok(edits)
    }

    /// Gives the top-level key under which an entry stands, or would be added.
    pub(super) fn section_for(settings: &Value, name: &str) -> &'static str {
        section_of(settings, name).unwrap_or_else(|| default_section(settings))
    }

    pub fn removal_edits(name: &str) -> [SettingsEdit; SECTIONS.len()] {
        SECTIONS.map(|section| SettingsEdit::remove(&[section, name]))
    }
}

/// Gives the name by which an entry of a lone settings file refers to a file beside it.
fn file_name(file: &Path) -> Value {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}

fn section_of(settings: &Value, name: &str) -> Option<&'static str> {
    let keys = settings.as_object()?.keys();
    let mut sections = keys.filter_map(|key| SECTIONS.into_iter().find(|section| section == key));
    sections.find(|section| settings[section].get(name).is_some())
}

fn default_section(settings: &Value) -> &'static str {
    SECTIONS.into_iter().find(|section| settings[section].is_object()).unwrap_or(SECTIONS[0])
}
