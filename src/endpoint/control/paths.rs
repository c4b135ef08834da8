//! Where control sockets lie, and how they are named.
//!
//! A socket is `v1-TAGS-NONCE.sock`, with a tag for each of its host's harnesses, so that a command
//! need not contact the hosts of other projects.

use std::fs;
use std::path::PathBuf;

use crate::platform::local_socket::LONGEST_PATH;
use crate::platform::permissions::{is_protected_folder, may_create_in};
use crate::util::dirs::Dirs;
use crate::util::files::{create_private_dir, digest};

/// Every socket's name begins with this. It stays the same when the protocol changes, so that a
/// command still finds a host of another version and can say so.
const PREFIX: &str = "v1-";
const SUFFIX: &str = ".sock";
/// A socket's name, with the slash before it, takes up to 29 bytes of its path.
const LONGEST_FOLDER: usize = LONGEST_PATH - 29;

/// Returns the folders in which a host can listen, best first. A folder is created only when the
/// iterator reaches it.
pub fn usable_folders(dirs: &Dirs) -> impl Iterator<Item = &PathBuf> {
    dirs.sockets.iter().filter(|folder| {
        folder.as_os_str().len() <= LONGEST_FOLDER
            && create_private_dir(folder).is_ok()
            // A folder in `/tmp` could have been made by anyone.
            && is_protected_folder(folder)
            && may_create_in(folder)
    })
}

/// Returns the name of the socket of a host on the harnesses `roots`.
pub fn name(roots: &[PathBuf], nonce: &str) -> String {
    format!("{PREFIX}{}-{}{SUFFIX}", tags(roots), &nonce[..8])
}

/// Returns the sockets whose hosts may run `roots`, alone or with a further harness.
pub fn candidates(dirs: &Dirs, roots: &[PathBuf]) -> Vec<PathBuf> {
    let wanted = tags(roots);
    let may_match = |name: &str| {
        let stem = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
        stem.is_some_and(|stem| stem.starts_with(&wanted))
    };
    let folders = dirs.sockets.iter().filter(|folder| is_protected_folder(folder));
    let entries = folders.flat_map(fs::read_dir).flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_str().is_some_and(may_match));
    matching.map(|entry| entry.path()).collect()
}

fn tags(roots: &[PathBuf]) -> String {
    roots.iter().map(|root| digest([root.as_os_str().as_encoded_bytes()])[..6].to_owned()).collect()
}
