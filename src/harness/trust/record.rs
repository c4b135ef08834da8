//! The record of which projects may run code: one file for each, outside the project.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::seen::{Seen, Sightings};
use super::waiting::Pending;
use crate::Diagnostic;
use crate::harness::file_names::PROJECT_FOLDER;
use crate::harness::location::real_path;
use crate::harness::text::read_optional;
use crate::platform::LockedFile;
use crate::platform::files::open_file_or_folder;
use crate::platform::permissions::Visibility;
use crate::util::dirs::Dirs;
use crate::util::files::{
    children, create_dir_inheriting_owner, digest, load, remove_if_there, store,
};

const FORMAT: u32 = 2;

#[derive(Clone, Debug)]
pub struct Trust {
    folder: PathBuf,
}

/// How far a project is trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrustGrant {
    /// The project is trusted as far as the user has seen it. A record of version 1 names no grant,
    /// and means this.
    #[default]
    Seen,
    /// The project is trusted as far as it was seen, but only in the runs that name it with
    /// `--project`.
    Named,
    /// The project is trusted whatever it holds.
    Always,
    Revoked,
}

/// What the record says of a project.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub grant: TrustGrant,
    /// This is true if nothing has been noted as seen yet, so that all which is there now counts as
    /// seen.
    pub is_first_use: bool,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    project: String,
    /// The real path of `.ciri`, so that pointing it elsewhere takes the trust away.
    harness: String,
    #[serde(default)]
    grant: TrustGrant,
}

impl Record {
    fn of(project: &Path, grant: TrustGrant) -> Self {
        let real = |path: &Path| real_path(path).to_string_lossy().into_owned();
        let harness = real(&project.join(PROJECT_FOLDER));
        Self { version: FORMAT, project: real(project), harness, grant }
    }

    fn fits(&self, project: &Path) -> bool {
        let now = Self::of(project, self.grant);
        // `--project` trusts the folder wherever its `.ciri` leads. A link that git brings still
        // waits, as any other change does.
        let is_same_harness = self.harness == now.harness || self.grant == TrustGrant::Named;
        self.version <= FORMAT && self.project == now.project && is_same_harness
    }
}

impl Standing {
    pub fn allows_run(self, is_named: bool) -> bool {
        match self.grant {
            TrustGrant::Seen | TrustGrant::Always => true,
            TrustGrant::Named => is_named,
            TrustGrant::Revoked => false,
        }
    }
}

impl Trust {
    pub fn new(dirs: &Dirs) -> Self {
        Self { folder: dirs.state.join("trust") }
    }

    /// Gives the path at which the record of the project with this root is, or would be.
    pub fn file(&self, project: &Path) -> PathBuf {
        let name = digest([real_path(project).as_os_str().as_encoded_bytes()]);
        self.folder.join(name).with_extension("json")
    }

    /// Tells whether the project is trusted in every run, though some of its changes may wait.
    pub fn covers(&self, project: &Path) -> bool {
        self.standing(project).is_ok_and(|standing| standing.allows_run(false))
    }

    /// Reads what the record says. This fails if the record is there and cannot be read. A damaged
    /// record counts as revoked.
    pub fn standing(&self, project: &Path) -> Result<Standing, Diagnostic> {
        let file = self.file(project);
        // No record can be there if a file stands in the state folder's place.
        let is_blocked = file.metadata().is_err_and(|it| it.kind() == ErrorKind::NotADirectory);
        let text = if is_blocked { None } else { read_optional(&file)? };
        let Some(text) = text else {
            // What was seen may outlast the record, and then still says which changes wait.
            return Ok(Standing { grant: TrustGrant::Named, is_first_use: !Seen::exists(&file) });
        };
        Ok(match serde_json::from_str::<Record>(&text) {
            Ok(record) if record.fits(project) => {
                Standing { grant: record.grant, is_first_use: record.version < FORMAT }
            }
            _ => Standing { grant: TrustGrant::Revoked, is_first_use: false },
        })
    }

    /// Trusts the project as its repository's current commit has it.
    pub fn grant(&self, project: &Path) -> Result<(), Diagnostic> {
        self.accept(project, &Pending::at_current_commit(project), TrustGrant::Seen)
    }

    /// Notes the changes as seen, exactly as they were when they were found, and records the grant.
    pub fn accept(
        &self,
        project: &Path,
        shown: &Pending,
        grant: TrustGrant,
    ) -> Result<(), Diagnostic> {
        self.locked(project, || {
            Seen::update(&self.file(project), &shown.as_sightings())?;
            store(&self.file(project), &Record::of(project, grant))
        })
    }

    /// Adds to what has been seen. If the record is missing or of version 1, it is written too. The
    /// record is read under the lock, so that another process's decision is not undone.
    pub(super) fn note(&self, project: &Path, sightings: &Sightings) -> Result<(), Diagnostic> {
        self.locked(project, || {
            Seen::update(&self.file(project), sightings)?;
            match self.standing(project) {
                Ok(Standing { grant, is_first_use })
                    if is_first_use || !self.file(project).exists() =>
                {
                    store(&self.file(project), &Record::of(project, grant))
                }
                _ => Ok(()),
            }
        })
    }

    /// Takes the trust away, and returns whether the project was trusted. A record stays, so that
    /// `--project` does not trust the project again.
    pub fn revoke(&self, project: &Path) -> Result<bool, Diagnostic> {
        self.locked(project, || {
            let file = self.file(project);
            let was_trusted = (file.exists() || Seen::exists(&file))
                && self.standing(project).is_ok_and(|standing| standing.allows_run(true));
            store(&file, &Record::of(project, TrustGrant::Revoked))?;
            Seen::files(&file).iter().try_for_each(|file| remove_if_there(file))?;
            Ok(was_trusted)
        })
    }

    /// Deletes the record, as if the project had never been met.
    pub fn forget(&self, project: &Path) -> Result<(), Diagnostic> {
        let record = self.file(project);
        for file in Seen::files(&record).iter().chain([&record]) {
            remove_if_there(file).map_err(|error| unwritable(file, &error))?;
        }
        Ok(())
    }

    /// Lists the roots of the trusted projects, in order.
    pub fn list(&self) -> Vec<PathBuf> {
        let mut roots = self.recorded_projects();
        roots.retain(|root| self.covers(root));
        roots.sort();
        roots
    }

    /// Lists the roots of all the projects that have a record, whatever it says.
    pub fn recorded_projects(&self) -> Vec<PathBuf> {
        let files = children(&self.folder).filter(|it| it.extension() == Some("json".as_ref()));
        let records = files.filter_map(|file| load::<Record>(&file));
        records.map(|record| PathBuf::from(record.project)).collect()
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Hosts and commands change records at the same time, and none may undo another's change.
    fn locked<T>(
        &self,
        project: &Path,
        change: impl FnOnce() -> io::Result<T>,
    ) -> Result<T, Diagnostic> {
        let run = || {
            create_dir_inheriting_owner(&self.folder, Visibility::Private)?;
            let _lock = LockedFile::acquire_without_limit(open_file_or_folder(&self.folder)?);
            change()
        };
        run().map_err(|error| unwritable(&self.file(project), &error))
    }
}

fn unwritable(file: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("the trust record {} cannot be changed", file.display()))
        .cause(error)
        .hint("make its folder writable, or set XDG_STATE_HOME to one that is")
}
