//! What unit tests in other folders need from the system to set a scene or check it.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_READ, FILE_SHARE_WRITE};

/// Does nothing, since Windows has no permission to run a script.
pub fn make_executable(_file: &Path) {}

pub fn make_named_pipe(_path: &Path) {
    panic!("Windows has no named pipes among its files, so this test must be skipped there");
}

/// Does nothing, since not even an administrator gives files away without a further privilege.
pub fn give_away_if_allowed(_path: &Path) {}

pub fn is_running(id: u32) -> bool {
    !super::process::has_ended(id)
}

pub fn open_as_an_editor_would(file: &Path) -> File {
    File::options().write(true).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE).open(file).unwrap()
}

pub fn is_wine() -> bool {
    windows_registry::LOCAL_MACHINE.open(r"Software\Wine").is_ok()
}
