//! The files and folders whose places the system or its conventions decide.
//!
//! The variables of the XDG specification hold here too, for those who have set them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use windows_sys::Win32::Storage::FileSystem::GetDriveTypeW;

use crate::platform::path_syntax::ordinary;

pub const NULL_DEVICE: &str = "NUL";

/// Windows shows no processes among its files. The nearest thing is its folder of named pipes.
pub const PROCESS_FOLDER: &str = r"\\.\pipe";

pub const HAS_PACKAGED_APPLICATIONS: bool = true;

/// What `GetDriveTypeW` gives for a letter that stands for a share.
const DRIVE_REMOTE: u32 = 4;

/// git prints paths as UTF-8 on Windows.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn running_program() -> Option<PathBuf> {
    None
}

pub fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute()).map(ordinary)
}

pub fn data_home(home: &Path) -> PathBuf {
    folder_in("XDG_DATA_HOME").unwrap_or_else(|| application_settings(home))
}

pub fn state_folder(home: &Path) -> PathBuf {
    match folder_in("XDG_STATE_HOME") {
        Some(folder) => folder.join("kitbag"),
        None => local_data(home).join(r"kitbag\state"),
    }
}

pub fn cache_folder(home: &Path) -> PathBuf {
    match folder_in("XDG_CACHE_HOME") {
        Some(folder) => folder.join("kitbag"),
        None => local_data(home).join(r"kitbag\cache"),
    }
}

/// The programs that use `~/.config` elsewhere keep their settings where all others do.
pub fn dot_config(home: &Path) -> PathBuf {
    application_settings(home)
}

pub fn application_settings(home: &Path) -> PathBuf {
    folder_in("APPDATA").unwrap_or_else(|| home.join(r"AppData\Roaming"))
}

/// A package's folder is named by the package, `_`, and the id of its publisher.
pub fn packaged_application_settings(home: &Path, package: &str) -> Vec<PathBuf> {
    let start = format!("{package}_");
    let mut folders = Vec::new();
    for entry in fs::read_dir(local_data(home).join("Packages")).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(&start) {
            folders.push(entry.path().join(r"LocalCache\Roaming"));
        }
    }
    folders
}

pub fn managed_settings(_linux_name: &str, _macos_name: &str, windows_path: &str) -> PathBuf {
    windows_path.into()
}

/// The folder holds a small file for each host, with the name of its pipe.
pub fn socket_folders(state: &Path) -> Vec<PathBuf> {
    vec![state.join("sockets")]
}

/// Tells whether the drive with which an absolute path starts is a share that was given a letter.
pub(in crate::platform) fn is_on_network_drive(path: &str) -> bool {
    let root: Vec<u16> = path.encode_utf16().take(1).chain(":\\\0".encode_utf16()).collect();
    // SAFETY: The text ends in NUL, and outlives the call.
    unsafe { GetDriveTypeW(root.as_ptr()) == DRIVE_REMOTE }
}

fn local_data(home: &Path) -> PathBuf {
    folder_in("LOCALAPPDATA").unwrap_or_else(|| home.join(r"AppData\Local"))
}
