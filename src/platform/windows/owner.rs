//! Which user a file belongs to.

use std::fs::File;
use std::io;
use std::path::Path;

use super::permissions::descriptor_of;
use super::security::{Descriptor, is_this_user};

pub fn is_owned_by_this_user(file: &File) -> bool {
    Descriptor::of(file).and_then(|it| it.owner()).is_ok_and(|owner| is_this_user(&owner))
}

/// Does nothing, since "Run as administrator" keeps the user, where `sudo` changes it.
pub fn inherit_owner(_path: &Path, _folder: &Path) -> io::Result<()> {
    Ok(())
}

/// Copies only the access control list, since a user cannot give a file away.
pub fn copy_owner_and_permissions(replaced: &Path, file: &File) -> io::Result<()> {
    descriptor_of(replaced)?.apply_to(file)
}
