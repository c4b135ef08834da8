//! Replacing and swapping files or folders in one step.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::libc;

/// Renames a file or folder, and replaces any file at `to`, although others may have either open.
pub fn replace(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    std::fs::rename(from, to)
}

/// Repeats an attempt at a rename, for a short time, while it fails because a file is in use. Unix
/// never refuses a rename for that reason.
pub fn retry_while_in_use<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    attempt()
}

/// Gives each of two existing paths the other's file, with no moment at which either is missing.
/// It fails on a file system that cannot do that.
pub fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    let one = CString::new(one.as_os_str().as_bytes())?;
    let other = CString::new(other.as_os_str().as_bytes())?;
    // nix has `renameat2` only with glibc, so the system call is made directly.
    #[cfg(target_os = "linux")]
    // SAFETY: both paths end in NUL and outlive the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_renameat2,
            libc::AT_FDCWD,
            one.as_ptr(),
            libc::AT_FDCWD,
            other.as_ptr(),
            libc::RENAME_EXCHANGE,
        )
    };
    #[cfg(target_os = "macos")]
    // SAFETY: both paths end in NUL and outlive the call.
    let result = unsafe { libc::renamex_np(one.as_ptr(), other.as_ptr(), libc::RENAME_SWAP) };
    Errno::result(result)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_and_a_folder_trade_places_but_a_missing_path_fails() {
        let root = tempfile::tempdir().unwrap();
        let [one, other, missing] = ["one", "other", "missing"].map(|name| root.path().join(name));
        fs::write(&one, "text").unwrap();
        fs::create_dir(&other).unwrap();
        exchange(&one, &other).unwrap();
        assert!(one.is_dir());
        assert_eq!(fs::read_to_string(&other).unwrap(), "text");
        assert_eq!(exchange(&one, &missing).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
