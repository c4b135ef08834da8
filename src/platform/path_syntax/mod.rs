//! How paths are written on this system, and how they are written for every system.
//!
//! `windows.rs` has the rules of Windows, which also decide which names a team can share.

pub(super) mod windows;

use std::path::{Component, Path, PathBuf, is_separator};
use std::{fs, io};

/// Whether two names that differ in case are one file on this system's usual disks.
pub const IGNORES_CASE: bool = cfg!(any(windows, target_os = "macos"));
/// Whether programs spell one path in several ways, which [`is_same_path`] sees through.
pub const HAS_SEVERAL_SPELLINGS: bool = cfg!(windows);

/// Gives the real path of a file that exists. Unlike `canonicalize`, this leaves out Windows'
/// prefix `\\?\`, which most programs cannot read.
pub fn canonical(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    fs::canonicalize(path).map(ordinary)
}

/// Writes a path as the system's own programs show it.
pub fn ordinary(path: PathBuf) -> PathBuf {
    match path.to_str() {
        Some(text) if cfg!(windows) => match windows::without_verbatim_prefix(text) {
            Some(plain) => plain.into(),
            None => text.replace('/', r"\").into(),
        },
        _ => path,
    }
}

/// Writes a path with `/` between its parts, as git and committed files have it.
pub fn with_slashes(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/") } else { text.into() }
}

/// Tells whether two absolute paths that programs have written differ at most in their spelling.
pub fn is_same_path(one: &str, other: &str) -> bool {
    if cfg!(windows) { windows::folded(one) == windows::folded(other) } else { one == other }
}

/// Tells whether a text starts at the top of a disk. On Windows, that may be the current drive.
pub fn is_absolute(text: &str) -> bool {
    text.starts_with(is_separator) || (cfg!(windows) && windows::starts_at_drive(text))
}

/// Tells whether a text starts with `./`, `../` or `~/`, with any of this system's separators.
pub fn is_explicitly_relative(text: &str) -> bool {
    text.split_once(is_separator).is_some_and(|(first, _)| [".", "..", "~"].contains(&first))
}

/// Tells whether a look at this path may contact another machine, and send it the user's login. A
/// path that a stranger may have written must be asked this first.
pub fn is_on_share(path: impl AsRef<Path>) -> bool {
    cfg!(windows) && windows::is_share_or_device(&path.as_ref().to_string_lossy())
}

/// Tells whether a path stays inside whatever folder it is joined to, links aside, and names a file
/// there and no device or stream.
pub fn stays_inside(path: &Path) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    path.components().all(is_plain)
        && (!cfg!(windows) || windows::check_names(&path.to_string_lossy()).is_ok())
}

/// Fails with the reason unless a file can have this name on every system.
pub fn check_portable_name(name: &str) -> Result<(), &'static str> {
    windows::check_name(name)
}

/// Rewrites a glob so that `globset`, with backslashes as escapes, matches what it does on the
/// other systems. On Windows, that library reads a backslash in the text as a slash.
pub fn glob_for_matcher(glob: &str) -> String {
    if cfg!(windows) { windows::glob_with_slashes(glob) } else { glob.into() }
}

/// Writes an absolute path as the `file:` address that git takes, in which nothing is escaped.
pub fn file_url(path: &Path) -> String {
    let path = with_slashes(path);
    if path.starts_with('/') { format!("file://{path}") } else { format!("file:///{path}") }
}

/// Gives the path in what follows `file://`, which has a slash before a drive.
pub fn path_in_file_url(rest: &str) -> &str {
    match rest.strip_prefix('/') {
        Some(path) if cfg!(windows) && windows::starts_at_drive(path) => path,
        _ => rest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_inside_by_the_rules_of_this_system() {
        for path in ["a", "./a/b", ""] {
            assert!(stays_inside(Path::new(path)), "{path}");
        }
        for path in ["/a", "..", "a/../b"] {
            assert!(!stays_inside(Path::new(path)), "{path}");
        }
        for path in [r"\a", r"a\..\..", "C:a", "a/C:/b", "a:b", "a/nul.txt", "a/.. /b"] {
            assert_eq!(stays_inside(Path::new(path)), !cfg!(windows), "{path}");
        }
    }

    #[test]
    fn a_real_path_is_one_that_other_programs_read() {
        let real = canonical(".").unwrap();
        assert!(real.is_absolute() && !is_on_share(&real), "{real:?}");
        let url = file_url(&real);
        assert_eq!(Path::new(path_in_file_url(&url["file://".len()..])), real);
    }
}
