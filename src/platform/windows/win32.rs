//! The conventions of Windows' API: how it takes text, reports errors and returns handles.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::path::{Component, Path, Prefix};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, WIN32_ERROR};
use windows_sys::core::BOOL;

/// Turns the result of a call that returns zero on failure into the call's error.
pub fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn is_error(error: &io::Error, code: WIN32_ERROR) -> bool {
    error.raw_os_error() == Some(code as i32)
}

/// Takes over the handle that a call has just returned, or returns the call's error.
///
/// # Safety
///
/// Nothing else may own the handle, and `CloseHandle` must be the way to close it.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: The handle is valid, and the caller vouches for the rest.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Encodes text as UTF-16 that ends in NUL.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// Encodes a path in the form that begins with `\\?\`, which may be longer than 260 characters.
pub fn wide_path(path: &Path) -> io::Result<Vec<u16>> {
    // This also refuses a path that contains NUL.
    let path = std::path::absolute(path)?;
    let (start, replaced) = match path.components().next() {
        Some(Component::Prefix(prefix)) => match prefix.kind() {
            Prefix::Disk(_) => (r"\\?\", 0),
            Prefix::UNC(..) => (r"\\?\UNC\", 2),
            _ => ("", 0),
        },
        _ => ("", 0),
    };
    let rest = path.as_os_str().encode_wide().skip(replaced);
    Ok(start.encode_utf16().chain(rest).chain([0]).collect())
}

/// Decodes the text in a buffer of fixed size, which ends at the first NUL.
pub fn text_in(buffer: &[u16]) -> OsString {
    let text = buffer.split(|unit| *unit == 0).next().unwrap_or_default();
    std::os::windows::ffi::OsStringExt::from_wide(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gets_the_prefix_that_lifts_the_limit_on_its_length() {
        let encoded = |path: &str| text_in(&wide_path(Path::new(path)).unwrap());
        assert_eq!(encoded("C:/a/../b"), r"\\?\C:\b");
        assert_eq!(encoded(r"\\server\share\b"), r"\\?\UNC\server\share\b");
        assert_eq!(encoded(r"\\?\C:\b"), r"\\?\C:\b");
        assert_eq!(encoded("NUL"), r"\\.\NUL");
        assert!(wide_path(Path::new("a\0b")).is_err());
    }
}
