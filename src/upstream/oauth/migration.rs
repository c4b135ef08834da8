//! Gives a login that release 0.1.0 stored to the toolkit that made it.
//!
//! That release kept one login for all the entries with one address and client id, and did not
//! record which of them had logged in. A toolkit that takes such a login over gets a link to its
//! file. A copy would not do, since a refresh token may be good for one use only.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::store::{LOGGED_OUT, is_taken_over, links_to, login_file, tokens_folder};
use crate::Diagnostic;
use crate::catalog::Accepted;
use crate::harness::Spec;
use crate::platform::links::symlink;
use crate::util::dirs::Dirs;
use crate::util::files::{children, digest, write_atomically};

/// The files that may hold one toolkit's login.
struct LoginFiles {
    current: PathBuf,
    /// The file that release 0.1.0 would read for this toolkit, if there is one.
    old: Option<PathBuf>,
}

impl LoginFiles {
    /// Returns `None` for a toolkit that has no address.
    fn of(dirs: &Dirs, spec: &Spec) -> Option<Self> {
        let remote = spec.fill_remote(spec.remote.as_ref()?);
        let client_id = remote.oauth.client_id.unwrap_or_default();
        Some(Self {
            current: login_file(dirs, &spec.key, &remote.url, &client_id),
            old: old_file(dirs, &spec.name, &remote.url, &client_id),
        })
    }

    fn is_decided(&self) -> bool {
        self.current.symlink_metadata().is_ok()
    }
}

/// Decides, once, whether the toolkit takes over an old login. `served` are all the toolkits that
/// run beside it.
pub fn migrate_login(dirs: &Dirs, spec: &Spec, served: &[Arc<Spec>]) -> Result<(), Diagnostic> {
    let Some(files) = LoginFiles::of(dirs, spec).filter(|files| !files.is_decided()) else {
        return Ok(());
    };
    let Some(old) = &files.old else { return Ok(()) };
    let written = if made_the_login(dirs, spec, served, old) {
        symlink(old.file_name().unwrap_or_default(), &files.current)
    } else {
        write_atomically(&files.current, LOGGED_OUT)
    };
    match written {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(unwritable(&files.current, &error))
        }
        _ => Ok(()),
    }
}

/// Keeps a toolkit that is being added from taking over an old login, which it cannot have made.
pub fn withhold_old_login(dirs: &Dirs, name: &str, key: &str, url: &str) -> Result<(), Diagnostic> {
    let current = login_file(dirs, key, url, "");
    if old_file(dirs, name, url, "").is_none() || current.symlink_metadata().is_ok() {
        return Ok(());
    }
    write_atomically(&current, LOGGED_OUT).map_err(|error| unwritable(&current, &error))
}

/// Finds the file of an old login: the one for the toolkit's name, or else the one for its address.
fn old_file(dirs: &Dirs, name: &str, url: &str, client_id: &str) -> Option<PathBuf> {
    let digests = [digest([url, client_id, name]), digest([url, client_id])];
    let files = digests.map(|digest| tokens_folder(dirs).join(format!("{digest:.32}.json")));
    files.into_iter().find(|file| file.exists())
}

/// Tells whether the old login is taken to be this toolkit's. Among the toolkits that are served
/// together, it is that of the first to have listed its tools at the address. A toolkit that never
/// has listed is given it only if no other could be meant.
fn made_the_login(dirs: &Dirs, spec: &Spec, served: &[Arc<Spec>], old: &Path) -> bool {
    let mut rivals = Vec::new();
    for other in served.iter().filter(|other| other.key != spec.key) {
        let Some(files) = LoginFiles::of(dirs, other) else { continue };
        if links_to(&files.current, old) {
            return false;
        }
        if files.old.as_deref() == Some(old) && !files.is_decided() {
            rivals.push(other);
        }
    }
    let listed_at = |spec: &Spec| Accepted::listed_at(&Accepted::file(dirs, &spec.key), spec);
    if let Some(own_time) = listed_at(spec) {
        return rivals.iter().all(|rival| {
            listed_at(rival).is_none_or(|time| (own_time, &spec.key) < (time, &rival.key))
        });
    }
    let mut all_accepted = children(&Accepted::folder(dirs));
    let another_has_listed = all_accepted.any(|file| Accepted::listed_at(&file, spec).is_some());
    rivals.is_empty() && !another_has_listed && !is_taken_over(old)
}

fn unwritable(file: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("could not write {}", file.display())).caused_by(error)
}
