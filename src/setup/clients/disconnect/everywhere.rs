//! Finding all of a client's registrations, in every project.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::registration_in;
use crate::Diagnostic;
use crate::setup::clients::interface::ClientApp;
use crate::setup::clients::interface::section::{Section, SettingsLevel};
use crate::setup::clients::projects::known_projects;
use crate::setup::clients::record::ConnectRecord;
use crate::setup::clients::servers::config::ClientConfig;
use crate::util::dirs::Dirs;

#[derive(Default)]
pub struct AllRegistrations {
    /// The latest comes first, since a file that several have changed is restored exactly only in
    /// that order.
    pub places: Vec<RegisteredPlace>,
    /// The files that cannot be read, and so may start kitbag.
    pub faults: Vec<Diagnostic>,
    pub warnings: Vec<String>,
}

/// A section that has kitbag, or has had it.
pub struct RegisteredPlace {
    pub project: Option<PathBuf>,
    pub section: Section,
    connected_at: Option<SystemTime>,
}

impl AllRegistrations {
    /// Searches the folder `here`, every known project, and then the user's own files.
    pub fn find(client: &'static ClientApp, dirs: &Dirs, here: &Path) -> Self {
        let mut all = Self::default();
        let mut records = Vec::new();
        let projects = [here.to_owned()].into_iter().chain(known_projects(client, dirs));
        for project in projects.map(Some).chain([None]) {
            let config = ClientConfig::read(client, dirs, project.as_deref());
            for section in &config.sections {
                let is_known = all.places.iter().any(|it| it.section.is_same_as(section));
                if is_known || project.is_some() && section.level == SettingsLevel::User {
                    continue;
                }
                match registration_in(&config, section) {
                    Ok(Some(registration)) => {
                        // A moved project's record is found in its old place too.
                        let record = registration.record.path;
                        if !records.contains(&record) {
                            all.add(project.clone(), section, &record);
                            records.push(record);
                        }
                    }
                    Err(fault) if !all.faults.contains(&fault) => all.faults.push(fault),
                    _ => {}
                }
            }
        }
        for record in ConnectRecord::all(&ClientConfig::read(client, dirs, None)) {
            if !records.contains(&record.path) && all.faults.is_empty() {
                all.faults.push(out_of_reach(client, &record));
            }
        }
        all.places.sort_by_key(|place| Reverse(place.connected_at));
        all
    }

    fn add(&mut self, project: Option<PathBuf>, section: &Section, record: &Path) {
        if let Some(root) = project.as_ref().filter(|root| !root.exists())
            && section.level == SettingsLevel::Project
        {
            self.warnings.push(format!(
                "{} is no longer there: if it was moved, run `kitbag disconnect --all` in its new \
                 place too",
                root.display()
            ));
        }
        let connected_at = record.metadata().and_then(|metadata| metadata.modified()).ok();
        self.places.push(RegisteredPlace { project, section: section.clone(), connected_at });
    }
}

/// Describes a record whose client's files are not where the client keeps them now.
fn out_of_reach(client: &ClientApp, record: &ConnectRecord) -> Diagnostic {
    let files: Vec<_> = record.files.iter().map(|file| file.path.display().to_string()).collect();
    Diagnostic::new(format!("{} was also connected in {}", client.title, files.join(", "))).hint(format!(
        "run the command again with the variables that chose its folder then, or if those files \
         are gone, delete {}",
        record.path.display()
    ))
}
