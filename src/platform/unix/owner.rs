//! Which user a file belongs to.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown, lchown};
use std::path::Path;

use nix::unistd::geteuid;

/// Whether the file belongs to the user who runs this process.
pub fn is_owned_by_this_user(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| is_this_user(metadata.uid()))
}

/// Gives `path` to the owner of `folder` if this process is the administrator's, so that running
/// kitbag with `sudo` leaves nothing in a user's folder that the user cannot change.
pub fn inherit_owner(path: &Path, folder: &Path) -> io::Result<()> {
    let folder = fs::metadata(folder)?;
    if geteuid().is_root() && folder.uid() != 0 {
        // Some mounts refuse this even to root, and those have no owners to keep.
        let _ = lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
    Ok(())
}

/// Gives `file` the permissions of the file that it is to replace, and its owner if that is allowed.
pub fn copy_owner_and_permissions(replaced: &Path, file: &File) -> io::Result<()> {
    let replaced = fs::metadata(replaced)?;
    // Only root may give a file away, but other users can still keep its group.
    if fchown(file, Some(replaced.uid()), Some(replaced.gid())).is_err() {
        let _ = fchown(file, None, Some(replaced.gid()));
    }
    file.set_permissions(replaced.permissions())
}

pub(super) fn is_this_user(user_id: u32) -> bool {
    user_id == geteuid().as_raw()
}
