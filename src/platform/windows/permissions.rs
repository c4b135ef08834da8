//! Who may read, write and run a file, which Windows decides by access control lists.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::ptr::null_mut;

use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::{
    ERROR_INVALID_OWNER, ERROR_SHARING_VIOLATION, GENERIC_ALL, GENERIC_READ, GENERIC_WRITE,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateDirectoryW, CreateFileW, DELETE, FILE_APPEND_DATA, FILE_ATTRIBUTE_NORMAL,
    FILE_DELETE_CHILD, FILE_FLAG_BACKUP_SEMANTICS, FILE_GENERIC_WRITE, FILE_READ_DATA,
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_WRITE_DATA, OPEN_ALWAYS,
    READ_CONTROL, WRITE_DAC, WRITE_OWNER,
};

use super::security::{
    ADMINISTRATORS, AUTHENTICATED_USERS, Descriptor, EVERYONE, OWNER_RIGHTS, SYSTEM, USERS,
    is_this_user, this_user,
};
use super::win32::{check, is_error, own, wide_path};
pub use crate::platform::types::{Visibility, Writing};

const READ_RIGHTS: u32 = FILE_READ_DATA | GENERIC_READ | GENERIC_ALL;
/// On a folder, the first two are the rights to add a file and to add a folder.
const CHANGE_RIGHTS: u32 = FILE_WRITE_DATA
    | FILE_APPEND_DATA
    | FILE_DELETE_CHILD
    | DELETE
    | WRITE_DAC
    | WRITE_OWNER
    | GENERIC_WRITE
    | GENERIC_ALL;
const PROGRAM_EXTENSIONS: [&str; 4] = ["exe", "com", "cmd", "bat"];

pub fn create_new_private_dir(path: &Path) -> io::Result<()> {
    let path = wide_path(path)?;
    create_with(&Descriptor::private_folder()?, |descriptor| {
        // SAFETY: The path ends in NUL, and the descriptor outlives the call.
        check(unsafe { CreateDirectoryW(path.as_ptr(), &descriptor.attributes()) })
    })
}

pub fn create_dir_all(path: &Path, visibility: Visibility) -> io::Result<()> {
    if let Visibility::Ordinary = visibility {
        return fs::create_dir_all(path);
    }
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent() {
        create_dir_all(parent, visibility)?;
    }
    match create_new_private_dir(path) {
        // Another process has just made it.
        Err(_) if path.is_dir() => Ok(()),
        created => created,
    }
}

pub fn create_temporary_file(
    folder: &Path,
    name: &str,
    visibility: Visibility,
) -> io::Result<NamedTempFile> {
    let create = |path: &Path| match visibility {
        Visibility::Private => open_private(path, Writing::New),
        Visibility::Ordinary => File::create_new(path),
    };
    tempfile::Builder::new().prefix(name).rand_bytes(0).make_in(folder, create)
}

pub fn open_private(path: &Path, writing: Writing) -> io::Result<File> {
    let (rights, disposition) = match writing {
        // Without the right to overwrite, every write goes to the end. A lock needs the right to
        // read.
        Writing::Append => (GENERIC_READ | (FILE_GENERIC_WRITE & !FILE_WRITE_DATA), OPEN_ALWAYS),
        Writing::InPlace => (GENERIC_READ | GENERIC_WRITE | WRITE_DAC, OPEN_ALWAYS),
        Writing::New => (GENERIC_READ | GENERIC_WRITE | WRITE_DAC, CREATE_NEW),
    };
    let path = wide_path(path)?;
    // SAFETY: The path ends in NUL, the descriptor outlives the call, and the handle is new.
    let open = |descriptor: &Descriptor| unsafe {
        own(CreateFileW(
            path.as_ptr(),
            rights,
            FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
            &descriptor.attributes(),
            disposition,
            FILE_ATTRIBUTE_NORMAL,
            null_mut(),
        ))
    };
    create_with(&Descriptor::private()?, open).map(File::from)
}

/// Creates something with a private descriptor. A file server that knows this user by an account of
/// its own refuses that descriptor, and then gets one that admits whoever it makes the owner.
fn create_with<T>(
    private: &Descriptor,
    create: impl Fn(&Descriptor) -> io::Result<T>,
) -> io::Result<T> {
    match create(private) {
        Err(error) if is_error(&error, ERROR_INVALID_OWNER) => {
            create(&Descriptor::parse(&format!("D:P(A;OICI;FA;;;{OWNER_RIGHTS})"))?)
        }
        created => created,
    }
}

/// A file's name alone makes it a program, so it needs no special options.
pub fn executable_options() -> OpenOptions {
    File::options()
}

pub fn make_private(file: &Path) -> io::Result<()> {
    make_open_file_private(&open_with(file, READ_CONTROL | WRITE_DAC)?)
}

pub fn make_open_file_private(file: &File) -> io::Result<()> {
    Descriptor::private()?.apply_to(file)
}

pub fn make_folder_private(folder: &Path) -> io::Result<()> {
    Descriptor::private_folder()?.apply_to(&open_with(folder, READ_CONTROL | WRITE_DAC)?)
}

pub fn restrict_to_owner(file: &Path) -> io::Result<()> {
    if !file.is_file() || !strangers_have(READ_RIGHTS | CHANGE_RIGHTS, &descriptor_of(file)?)? {
        return Ok(());
    }
    make_private(file)
}

/// The command is the same in cmd and in PowerShell.
pub fn command_to_make_private(file: &Path) -> String {
    let user = this_user().unwrap_or(OWNER_RIGHTS);
    let others = format!("*{EVERYONE} *{AUTHENTICATED_USERS} *{USERS}");
    format!(r#"icacls "{}" /inheritance:r /grant:r *{user}:F /remove {others}"#, file.display())
}

pub fn is_readable_by_everyone(file: &Path) -> bool {
    let Ok(allowances) = descriptor_of(file).and_then(|it| it.allowances()) else { return false };
    allowances.iter().any(|allowance| {
        [EVERYONE, AUTHENTICATED_USERS, USERS].contains(&allowance.sid.as_str())
            && allowance.rights & READ_RIGHTS != 0
    })
}

pub fn is_protected_folder(folder: &Path) -> bool {
    let is_protected = || {
        let descriptor = descriptor_of(folder)?;
        let is_own = is_trusted(&descriptor.owner()?);
        io::Result::Ok(is_own && !strangers_have(CHANGE_RIGHTS, &descriptor)?)
    };
    fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir())
        && is_protected().unwrap_or(false)
}

pub fn is_executable(path: &Path) -> bool {
    has_program_extension(path) && path.is_file()
}

pub fn is_executable_entry(path: &Path) -> bool {
    has_program_extension(path) && fs::symlink_metadata(path).is_ok_and(|it| it.is_file())
}

pub fn is_executable_in_archive(_stored_permissions: u32) -> bool {
    false
}

/// No program on Windows runs as its file's owner.
pub fn runs_as_its_owner(_program: &Path) -> bool {
    false
}

pub fn is_writable(path: &Path) -> bool {
    match open_with(path, FILE_WRITE_DATA) {
        Ok(_) => true,
        // Windows reports that a file is in use only to someone who has the right to write it.
        Err(error) => is_error(&error, ERROR_SHARING_VIOLATION),
    }
}

pub fn may_create_in(folder: &Path) -> bool {
    is_writable(folder)
}

pub(super) fn descriptor_of(path: &Path) -> io::Result<Descriptor> {
    Descriptor::of(&open_with(path, READ_CONTROL)?)
}

/// Opens a file or a folder with exactly these rights.
fn open_with(path: &Path, rights: u32) -> io::Result<File> {
    File::options().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

fn strangers_have(rights: u32, descriptor: &Descriptor) -> io::Result<bool> {
    Ok(descriptor.allowances()?.iter().any(|it| it.rights & rights != 0 && !is_trusted(&it.sid)))
}

/// The system and administrators can take any file, as root can, so a list that names them gives
/// nothing away.
fn is_trusted(sid: &str) -> bool {
    is_this_user(sid) || [SYSTEM, ADMINISTRATORS, OWNER_RIGHTS].contains(&sid)
}

fn has_program_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    PROGRAM_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Write};

    use super::*;
    use crate::platform::owner::copy_owner_and_permissions;

    fn open_to_everyone(path: &Path) {
        let descriptor = Descriptor::parse("D:P(A;OICI;FA;;;WD)").unwrap();
        descriptor.apply_to(&open_with(path, READ_CONTROL | WRITE_DAC).unwrap()).unwrap();
    }

    fn is_private(path: &Path) -> bool {
        !strangers_have(READ_RIGHTS | CHANGE_RIGHTS, &descriptor_of(path).unwrap()).unwrap()
    }

    #[test]
    fn what_is_created_as_private_inherits_nothing_from_an_open_folder() {
        let root = tempfile::tempdir().unwrap();
        open_to_everyone(root.path());
        assert!(!is_protected_folder(root.path()));

        for writing in [Writing::Append, Writing::InPlace, Writing::New] {
            let file = root.path().join(format!("{writing:?}"));
            open_private(&file, writing).unwrap();
            assert!(is_private(&file) && !is_readable_by_everyone(&file), "{writing:?}");
        }
        let draft =
            |name, visibility| create_temporary_file(root.path(), name, visibility).unwrap();
        assert!(is_private(draft("private", Visibility::Private).path()));
        assert!(is_readable_by_everyone(draft("ordinary", Visibility::Ordinary).path()));

        let deep = root.path().join("a".repeat(150)).join("b".repeat(150));
        create_dir_all(&deep, Visibility::Private).unwrap();
        assert!(is_protected_folder(&deep) && is_protected_folder(deep.parent().unwrap()));
        assert!(may_create_in(&deep));
        assert_eq!(create_new_private_dir(&deep).unwrap_err().kind(), ErrorKind::AlreadyExists);
    }

    #[test]
    fn a_replacement_keeps_the_list_of_an_open_file_until_that_is_restricted() {
        let root = tempfile::tempdir().unwrap();
        let [old, new] = ["old", "new"].map(|name| root.path().join(name));
        fs::write(&old, "").unwrap();
        open_to_everyone(&old);
        copy_owner_and_permissions(&old, &open_private(&new, Writing::New).unwrap()).unwrap();
        assert!(is_readable_by_everyone(&new));
        restrict_to_owner(&new).unwrap();
        assert!(is_private(&new));
    }

    #[test]
    fn two_appenders_do_not_overwrite_each_other() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("log");
        let mut first = open_private(&path, Writing::Append).unwrap();
        let mut second = open_private(&path, Writing::Append).unwrap();
        first.write_all(b"1").unwrap();
        second.write_all(b"2").unwrap();
        first.write_all(b"3").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"123");
        crate::platform::files::truncate(&first, 1).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"1");
    }
}
