//! The files and folders whose places the system or its conventions decide.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::platform::System;

/// The file that is always empty and discards what is written to it.
pub const NULL_DEVICE: &str = "/dev/null";

/// The folder in which the system shows every process, with its environment and its open files.
/// Its symbolic links lead to different places for each process that follows them.
pub const PROCESS_FOLDER: &str = "/proc";

/// Whether an application may come in a package that has its own view of the settings' folders. A
/// folder that such an application or its children make there is hidden from all other programs.
pub const HAS_PACKAGED_APPLICATIONS: bool = false;

/// Reads a path that another program, such as git, has printed.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// A path that runs this very build, even after an upgrade has replaced or deleted its file. Only
/// Linux has one.
pub fn running_program() -> Option<PathBuf> {
    let path = PathBuf::from("/proc/self/exe");
    if path.exists() { Some(path) } else { None }
}

/// The folder that an environment variable names. An empty or relative value is ignored, as the XDG
/// specification asks.
pub fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Where programs keep files that the user has made or installed.
pub fn data_home(home: &Path) -> PathBuf {
    folder_in("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share"))
}

/// Where kitbag keeps its own records, such as logs.
pub fn state_folder(home: &Path) -> PathBuf {
    folder_in("XDG_STATE_HOME").unwrap_or_else(|| home.join(".local/state")).join("kitbag")
}

/// Where kitbag keeps what it can make again.
pub fn cache_folder(home: &Path) -> PathBuf {
    folder_in("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join("kitbag")
}

/// The folder `~/.config`, which `XDG_CONFIG_HOME` replaces on every system but macOS.
pub fn dot_config(home: &Path) -> PathBuf {
    match (System::CURRENT, folder_in("XDG_CONFIG_HOME")) {
        (System::Linux, Some(folder)) => folder,
        _ => home.join(".config"),
    }
}

/// Where desktop applications keep the user's settings.
pub fn application_settings(home: &Path) -> PathBuf {
    match System::CURRENT {
        System::MacOs => home.join("Library/Application Support"),
        _ => dot_config(home),
    }
}

/// The folders that the installed packages of this name see in place of [`application_settings`].
/// Such an application reads a file from there if it exists, and from the usual folder otherwise.
pub fn packaged_application_settings(_home: &Path, _package: &str) -> Vec<PathBuf> {
    Vec::new()
}

/// The folder of an administrator's settings for a program, from its name on each system.
pub fn managed_settings(linux_name: &str, macos_name: &str, _windows_path: &str) -> PathBuf {
    match System::CURRENT {
        System::MacOs => Path::new("/Library/Application Support").join(macos_name),
        _ => Path::new("/etc").join(linux_name),
    }
}

/// The folders that can hold kitbag's local sockets, best first. `state` is its state folder.
pub fn socket_folders(state: &Path) -> Vec<PathBuf> {
    // `$TMPDIR` will not do. It often differs between a host that an agent has started and the
    // user's shell, and the two must find each other.
    let temporary = PathBuf::from(format!("/tmp/kitbag-{}", nix::unistd::geteuid()));
    match folder_in("XDG_RUNTIME_DIR") {
        Some(runtime) => vec![runtime.join("kitbag"), state.join("sockets"), temporary],
        None => vec![temporary, state.join("sockets")],
    }
}
