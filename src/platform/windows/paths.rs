//! The files and folders whose places the system or its conventions decide.

use std::env;
use std::path::{Path, PathBuf};

pub const NULL_DEVICE: &str = "NUL";

/// Windows shows no processes among its files. The nearest thing is its folder of named pipes.
pub const PROCESS_FOLDER: &str = r"\\.\pipe";

/// git prints paths as UTF-8 on Windows.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn running_program() -> Option<PathBuf> {
    None
}

pub fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

pub fn data_home(home: &Path) -> PathBuf {
    folder_in("XDG_DATA_HOME").unwrap_or_else(|| application_settings(home))
}

pub fn state_home(home: &Path) -> PathBuf {
    folder_in("XDG_STATE_HOME").unwrap_or_else(|| local_data(home))
}

pub fn cache_home(home: &Path) -> PathBuf {
    folder_in("XDG_CACHE_HOME").unwrap_or_else(|| local_data(home).join("cache"))
}

pub fn dot_config(home: &Path) -> PathBuf {
    home.join(".config")
}

pub fn application_settings(home: &Path) -> PathBuf {
    folder_in("APPDATA").unwrap_or_else(|| home.join(r"AppData\Roaming"))
}

pub fn managed_settings(linux_name: &str, _macos_name: &str) -> PathBuf {
    folder_in("ProgramData").unwrap_or_else(|| r"C:\ProgramData".into()).join(linux_name)
}

/// The folder holds a small file for each host, with the name of its pipe.
pub fn socket_folders(state: &Path) -> Vec<PathBuf> {
    vec![state.join("sockets")]
}

fn local_data(home: &Path) -> PathBuf {
    folder_in("LOCALAPPDATA").unwrap_or_else(|| home.join(r"AppData\Local"))
}
