//! Who may read, write and run a file.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

use super::owner;
pub use crate::platform::types::{Visibility, Writing};

const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;
const ANY_EXECUTE: u32 = 0o111;
const SETUID: u32 = 0o4000;

/// Creates one folder that only its owner may use. It fails if the folder exists.
pub fn create_new_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(PRIVATE_FOLDER).create(path)
}

/// Creates a folder and any that are missing above it. Existing ones keep their permissions.
pub fn create_dir_all(path: &Path, visibility: Visibility) -> io::Result<()> {
    let mode = match visibility {
        Visibility::Private => PRIVATE_FOLDER,
        Visibility::Ordinary => 0o777,
    };
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

/// Creates a file called `name` in `folder`, which is deleted when it is dropped.
pub fn create_temporary_file(
    folder: &Path,
    name: &str,
    visibility: Visibility,
) -> io::Result<NamedTempFile> {
    let permissions = Permissions::from_mode(match visibility {
        Visibility::Private => PRIVATE_FILE,
        Visibility::Ordinary => 0o666,
    });
    tempfile::Builder::new().prefix(name).rand_bytes(0).permissions(permissions).tempfile_in(folder)
}

/// Opens a file for writing. If that creates it, only its owner can use it.
pub fn open_private(path: &Path, writing: Writing) -> io::Result<File> {
    let mut options = File::options();
    match writing {
        Writing::Append => options.append(true).create(true),
        Writing::InPlace => options.write(true).create(true).truncate(false),
        Writing::New => options.write(true).create_new(true),
    };
    options.mode(PRIVATE_FILE).open(path)
}

/// Options under which a file, if opening creates it, can be run as a program.
pub fn executable_options() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o777);
    options
}

/// Lets the file's owner read and write it, and nobody else.
pub fn make_private(file: &Path) -> io::Result<()> {
    fs::set_permissions(file, Permissions::from_mode(PRIVATE_FILE))
}

/// Does the same as [`make_private`] for a file that is open.
pub fn make_open_file_private(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(PRIVATE_FILE))
}

/// Lets the folder's owner list, enter and change it, and nobody else.
pub fn make_folder_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(PRIVATE_FOLDER))
}

/// Takes away everyone's rights to a file but its owner's, which stay as they are. It does nothing
/// unless `file` is an existing regular file.
pub fn restrict_to_owner(file: &Path) -> io::Result<()> {
    let Ok(metadata) = fs::metadata(file) else { return Ok(()) };
    if !metadata.is_file() || metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(file, Permissions::from_mode(metadata.mode() & 0o700))
}

/// What a user types to do the same as [`make_private`].
pub fn command_to_make_private(file: &Path) -> String {
    format!("chmod 600 {}", shell_words::quote(&file.to_string_lossy()))
}

/// Whether the file's permissions let every user of the machine read it.
pub fn is_readable_by_everyone(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|metadata| metadata.mode() & 0o004 != 0)
}

/// Whether `folder` is this user's, is no symbolic link, and can be changed by nobody else.
pub fn is_protected_folder(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|metadata| {
        metadata.is_dir() && owner::is_this_user(metadata.uid()) && metadata.mode() & 0o022 == 0
    })
}

/// Whether `path` leads to a regular file that at least one user may run.
pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && metadata.mode() & ANY_EXECUTE != 0)
}

/// Whether `path` is itself a regular file, and not a link to one, that its owner may run.
pub fn is_executable_entry(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o100 != 0)
}

/// Whether the permissions that a zip archive stores for an entry mark it as a program.
pub fn is_executable_in_archive(stored_permissions: u32) -> bool {
    stored_permissions & ANY_EXECUTE != 0
}

/// Whether a program runs as its file's owner, whoever starts it.
pub fn runs_as_its_owner(program: &Path) -> bool {
    fs::metadata(program).is_ok_and(|metadata| metadata.mode() & SETUID != 0)
}

/// Whether this process may write to `path`. Nothing on a read-only mount is writable.
pub fn is_writable(path: &Path) -> bool {
    access(path, AccessFlags::W_OK).is_ok()
}

/// Whether this process may create files in `folder`.
pub fn may_create_in(folder: &Path) -> bool {
    access(folder, AccessFlags::W_OK | AccessFlags::X_OK).is_ok()
}
