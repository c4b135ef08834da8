//! Renaming files that other programs may have open.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};

use super::win32::is_error;

/// The pauses between attempts, in milliseconds. They add up to about two seconds.
const PAUSES: [u64; 12] = [1, 2, 5, 10, 20, 50, 100, 200, 400, 400, 400, 400];

pub fn replace(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    retry_while_in_use(|| fs::rename(&from, &to))
}

/// Windows refuses to rename or replace a file while another program has it open, unless that
/// program has allowed it. Editors, indexers and virus scanners hold a file for only a moment.
pub fn retry_while_in_use<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for pause in PAUSES {
        match attempt() {
            Err(error) if may_be_in_use(&error) => std::thread::sleep(Duration::from_millis(pause)),
            outcome => return outcome,
        }
    }
    attempt()
}

fn may_be_in_use(error: &io::Error) -> bool {
    is_error(error, ERROR_ACCESS_DENIED) || is_error(error, ERROR_SHARING_VIOLATION)
}

/// Always fails, since no file system of Windows can do that.
pub fn exchange(_one: &Path, _other: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use std::os::windows::fs::OpenOptionsExt;

    use windows_sys::Win32::Storage::FileSystem::FILE_SHARE_READ;

    use super::*;

    #[test]
    fn a_file_is_replaced_once_its_reader_lets_go_and_is_whole_until_then() {
        let root = tempfile::tempdir().unwrap();
        let [draft, file] = ["draft", "file"].map(|name| root.path().join(name));
        fs::write(&draft, "new").unwrap();
        fs::write(&file, "old").unwrap();
        let reader =
            fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(&file).unwrap();
        assert!(may_be_in_use(&fs::rename(&draft, &file).unwrap_err()));
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");
        std::thread::scope(|scope| {
            let replacing = scope.spawn(|| replace(&draft, &file));
            std::thread::sleep(Duration::from_millis(20));
            drop(reader);
            replacing.join().unwrap().unwrap();
        });
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
    }
}
