//! What unit tests in other folders need from the system to set a scene or check it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use nix::sys::signal::kill;
use nix::sys::stat::Mode;
use nix::unistd::{Pid, geteuid, mkfifo};

pub fn make_executable(file: &Path) {
    fs::set_permissions(file, Permissions::from_mode(0o755)).unwrap();
}

pub fn make_named_pipe(path: &Path) {
    mkfifo(path, Mode::S_IRWXU).unwrap();
}

/// Gives `path` to another user if the tests run as the administrator, who alone may do that.
pub fn give_away_if_allowed(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(4321), None).unwrap();
    }
}

/// Whether the process exists and is no zombie, which has exited but has not been waited for.
pub fn is_running(id: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    kill(Pid::from_raw(id.try_into().unwrap()), None).is_ok() && !stat.contains(") Z ")
}

/// Opens a file for writing, in a way that keeps it from being replaced if the system has one.
pub fn open_as_an_editor_would(file: &Path) -> fs::File {
    fs::File::options().write(true).open(file).unwrap()
}

pub fn is_wine() -> bool {
    false
}
