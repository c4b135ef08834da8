//! What a harness's files held when they were last read, and what follows when they cannot be read.
//!
//! What cannot be read may hold any limit and name any toolkit. So it never counts as absent:
//!
//! - Its last content stays, so that no toolkit seems to have been removed.
//! - The toolkits that it could affect are broken. One that runs goes on as it is, and no other
//!   starts. [`Obstacles`] says which those are.
//! - The fault is in the plan. A host then reads again, and commands that edit or delete refuse.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Location;
use super::folder::visible_names;
use super::secrets::dotenv::{DamagedVariables, Dotenv, StoredValues};
use super::settings::SettingsFile;
use super::settings::local;
use super::text::read_optional;
use crate::Diagnostic;

/// The content of one file or folder at the last reading that succeeded.
#[derive(Clone, Default)]
pub struct LastRead<T> {
    pub content: T,
    /// Why the latest reading failed, if it did.
    pub fault: Option<Diagnostic>,
}

impl<T> LastRead<T> {
    pub fn update(&mut self, read: Result<T, Diagnostic>) {
        match read {
            Ok(content) => *self = Self { content, fault: None },
            Err(fault) => self.fault = Some(fault),
        }
    }
}

#[derive(Clone)]
pub struct Contents {
    pub location: Location,
    pub shared: LastRead<SettingsFile>,
    pub local: LastRead<SettingsFile>,
    /// The names under `toolkits/`.
    pub folder_names: LastRead<BTreeSet<String>>,
    pub dotenv: LastRead<Dotenv>,
    pub local_dotenv: LastRead<Dotenv>,
}

impl Contents {
    /// Makes the contents of a harness of which nothing has been read yet.
    pub fn at(location: Location) -> Self {
        Self {
            location,
            shared: LastRead::default(),
            local: LastRead::default(),
            folder_names: LastRead::default(),
            dotenv: LastRead::default(),
            local_dotenv: LastRead::default(),
        }
    }

    /// Reads the settings and lists the toolkits' folders once. The `.env` files are not read.
    pub fn read(location: &Location) -> Self {
        let mut contents = Self::at(location.clone());
        contents.refresh();
        contents
    }

    /// Reads the settings and lists the folders again.
    pub fn refresh(&mut self) {
        let location = &self.location;
        self.shared.update(SettingsFile::read(&location.settings, location));
        if let Some(file) = location.local_settings() {
            self.local.update(SettingsFile::read(&file, location));
        }
        if let Some(folder) = location.toolkits() {
            self.folder_names.update(visible_names(&folder));
        }
    }

    /// Reads `.env` and `.env.local` again. Those of an untrusted project are never opened.
    pub fn refresh_dotenv(&mut self, is_trusted: bool) {
        let read = |file: Option<PathBuf>| match file {
            Some(file) if is_trusted => {
                Ok(Dotenv::parse(&read_optional(&file)?.unwrap_or_default()))
            }
            _ => Ok(Dotenv::default()),
        };
        self.dotenv.update(read(self.location.env()));
        self.local_dotenv.update(read(self.location.local_env()));
    }

    /// Lists `.env` and then `.env.local`, so that the later file wins.
    pub fn dotenv_files(&self) -> impl Iterator<Item = (PathBuf, &LastRead<Dotenv>)> {
        let files =
            [(self.location.env(), &self.dotenv), (self.location.local_env(), &self.local_dotenv)];
        files.into_iter().filter_map(|(file, dotenv)| Some((file?, dotenv)))
    }

    pub fn stored_values(&self) -> StoredValues {
        let mut values = StoredValues::default();
        for (file, dotenv) in self.dotenv_files() {
            values.add(&file, &dotenv.content);
        }
        values
    }

    /// Gives the shared settings with the local ones laid over them.
    pub fn settings(&self) -> SettingsFile {
        local::merge(&self.shared.content, &self.local.content)
    }

    /// Lists each file or folder that cannot be read, with its fault.
    pub fn faults(&self) -> impl Iterator<Item = (PathBuf, Diagnostic)> {
        let parts = [
            (Some(self.location.settings.clone()), &self.shared.fault),
            (self.location.local_settings(), &self.local.fault),
            (self.location.toolkits(), &self.folder_names.fault),
            (self.location.env(), &self.dotenv.fault),
            (self.location.local_env(), &self.local_dotenv.fault),
        ];
        parts.into_iter().filter_map(|(path, fault)| path.zip(fault.clone()))
    }

    /// Fails unless it is known which toolkits the harness has, and what its settings say of them.
    pub fn check_readable(&self) -> Result<(), Diagnostic> {
        let faults = [&self.shared.fault, &self.local.fault, &self.folder_names.fault];
        match faults.into_iter().flatten().next() {
            Some(fault) => Err(fault.clone()),
            None => Ok(()),
        }
    }
}

impl Location {
    /// Lists the entries that `settings.local.json` adds or changes, each merged with its shared
    /// entry.
    pub fn personal_entries(&self) -> Result<Vec<(String, serde_json::Value)>, Diagnostic> {
        if !self.local_settings().is_some_and(|file| file.exists()) {
            return Ok(Vec::new());
        }
        let contents = Contents::read(&self.shared());
        contents.check_readable()?;
        let names: BTreeSet<_> = contents.local.content.entries.iter().map(|it| &it.key).collect();
        let mut entries = contents.settings().entries;
        entries.retain(|entry| names.contains(&entry.key));
        Ok(entries.iter().map(|entry| (entry.key.clone(), entry.to_json())).collect())
    }
}

/// The faults that keep toolkits from starting or changing.
///
/// Core's obstacles hold for the project too, because core's names shadow the project's, its
/// options win, and its variables serve both. A project's obstacles never hold for core.
#[derive(Default)]
pub struct Obstacles {
    /// This fault holds back every toolkit.
    pub settings: Option<Diagnostic>,
    /// This fault holds back the toolkits whose entries use any variable.
    pub variables: Option<Diagnostic>,
    /// Each of these faults holds back the toolkits whose entries use that variable.
    pub damaged_variables: DamagedVariables,
}

impl Obstacles {
    pub fn add_those_of(&mut self, contents: &Contents) {
        self.add(contents.check_readable().err());
        for (file, dotenv) in contents.dotenv_files() {
            dotenv.content.note_damage(&file, &mut self.damaged_variables);
            if self.variables.is_none() {
                let summary = "its variables may be in a file that cannot be read";
                self.variables = dotenv.fault.clone().map(|fault| fault.within(summary));
            }
        }
    }

    /// Adds a fault that holds back every toolkit.
    pub fn add(&mut self, fault: Option<Diagnostic>) {
        if self.settings.is_none() {
            let summary = "its rules may be in a file that cannot be read";
            self.settings = fault.map(|fault| fault.within(summary));
        }
    }
}
