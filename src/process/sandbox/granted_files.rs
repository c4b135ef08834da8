//! Tells when a path that a confined process was granted has come to lead to another file.
//!
//! Landlock grants a file and not its name, and a running process can be granted nothing more. When
//! an editor saves a file by renaming a new one over it, the process therefore loses it, and only a
//! new process can have it again. Granting the file's folder instead would give away the other
//! files in there.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;

use super::{Access, Confinement, system};
use crate::harness::{Network, real_path};
use crate::platform::file_status::{FileId, FileStatus};
use crate::util::blocking::unblock;

/// Identifies the file that a path leads to, or is `None` if there is no file.
type Identity = Option<FileId>;

#[derive(Debug, Default)]
pub struct GrantedFiles {
    /// The paths under `read` and `write` in the toolkit's entry.
    listed: Vec<PathBuf>,
    /// What the paths led to when the first process was spawned. It is `None` until then.
    seen: Mutex<Option<Seen>>,
    /// The call that has the process replaced holds this lock, so that other calls wait for the new
    /// process.
    pub renewing: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct Seen {
    of_system: Vec<(PathBuf, Identity)>,
    of_user: Vec<(PathBuf, Identity)>,
}

impl GrantedFiles {
    pub(super) fn new(listed: Vec<PathBuf>) -> Self {
        Self { listed, ..Self::default() }
    }

    /// Returns a granted path that leads to another file than it did when the process was spawned,
    /// if there is one.
    pub async fn replaced(&self) -> Option<PathBuf> {
        let of_user = {
            let seen = self.seen.lock();
            let seen = seen.as_ref()?;
            if let Some(path) = first_replaced(&seen.of_system) {
                return Some(path);
            }
            if seen.of_user.is_empty() {
                return None;
            }
            seen.of_user.clone()
        };
        // The user's files may be many, or on a slow mount, so they are checked on another thread.
        unblock(move || first_replaced(&of_user)).await
    }

    /// Treats the files as they are now as the granted ones, so that replacements so far are no
    /// longer reported.
    pub fn forget_replacements(&self) {
        if let Some(Seen { of_system, of_user }) = &mut *self.seen.lock() {
            for (path, known) in of_system.iter_mut().chain(of_user) {
                *known = identity(path);
            }
        }
    }
}

impl Confinement {
    /// Notes which files the granted paths lead to as `command` is spawned, unless an earlier spawn has.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn note_granted_files(&self, command: &Command) {
        let with_identity = |path: PathBuf| {
            let identity = identity(&path);
            (path, identity)
        };
        self.files.seen.lock().get_or_insert_with(|| Seen {
            of_system: self.system_paths(command).into_iter().map(with_identity).collect(),
            of_user: self.user_paths().into_iter().map(with_identity).collect(),
        });
    }

    /// The granted system files that programs read again while they run.
    fn system_paths(&self, command: &Command) -> Vec<PathBuf> {
        let mut paths = Vec::from(system::REREAD.map(PathBuf::from));
        if self.network == Network::None {
            return paths;
        }
        // With a list of hosts, kitbag answers the lookups, so the process does not need the
        // resolver's files.
        if !matches!(self.network, Network::Hosts(_)) {
            paths.extend(system::REREAD_FOR_LOOKUPS.map(PathBuf::from));
        }
        // A bundle of certificates may have been granted because a variable names it.
        let values = command.get_envs().filter_map(|(_, value)| value);
        let named = values.map(PathBuf::from).filter(|path| path.is_absolute());
        for path in named.chain(system::CERTIFICATE_BUNDLES.map(PathBuf::from)) {
            let real = real_path(&path);
            let is_granted = self.grants.iter().any(|grant| grant.path == real);
            if is_granted && real.is_file() && !self.files.listed.contains(&path) {
                paths.push(path);
            }
        }
        paths
    }

    /// The paths that the toolkit's entry lists. A folder that had to be granted child by child
    /// adds those children.
    fn user_paths(&self) -> Vec<PathBuf> {
        let listed: Vec<_> = self.files.listed.iter().map(|path| real_path(path)).collect();
        let home = env::home_dir().map(|home| real_path(&home));
        let mut paths = self.files.listed.clone();
        paths.retain(|path| !self.is_covered_by_a_folder(&real_path(path)));
        for grant in self.grants.iter().filter(|grant| grant.access != Access::List) {
            let Some(parent) = grant.path.parent() else { continue };
            let is_child = listed.iter().any(|folder| parent.starts_with(folder));
            // Hidden files in the home folder are left out. Shells and agents replace theirs all
            // the time, and each replacement would restart the toolkit.
            let is_state = Some(parent) == home.as_deref() && is_hidden(&grant.path);
            if is_child && !is_state && !listed.contains(&grant.path) {
                paths.push(grant.path.clone());
            }
        }
        paths
    }

    /// Whether a folder above `path` is granted with all the access that `path` has. Replacing the
    /// file then takes nothing from the process.
    fn is_covered_by_a_folder(&self, path: &Path) -> bool {
        let is_granted = |path: &Path, access| {
            self.grants.iter().any(|grant| grant.access == access && grant.path == path)
        };
        let is_granted_above =
            |access| path.ancestors().skip(1).any(|folder| is_granted(folder, access));
        is_granted_above(Access::Write)
            || is_granted_above(Access::Read) && !is_granted(path, Access::Write)
    }
}

/// Finds a path that now leads to another file. A file that has only been deleted does not count,
/// since a new process would not have it either.
fn first_replaced(seen: &[(PathBuf, Identity)]) -> Option<PathBuf> {
    let (path, _) = seen.iter().find(|(path, known)| {
        let now = identity(path);
        now.is_some() && now != *known
    })?;
    Some(path.clone())
}

fn identity(path: &Path) -> Identity {
    Some(FileStatus::of(path).ok()?.id())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
