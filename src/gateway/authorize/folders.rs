//! Checking that a path lies in one of some folders, in every way that a server might read it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use crate::platform::{local_paths, path_syntax};

/// A path may lead through at most this many links and other spellings.
const MOST_DETOURS: usize = 1000;

/// Fails with the reason unless `path` is one of `folders` or lies in one.
pub fn check(path: &str, folders: &[PathBuf]) -> Result<(), String> {
    local_paths::check_absolute(path)?;
    // Half of a surrogate pair reads as a replacement character here, and as a byte in Python.
    if path.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err("it holds a character that no path can".into());
    }
    let folders = folders.iter().filter_map(|folder| real_folder(folder)).collect();
    let mut walk = Walk { folders, detours: 0 };
    // Some servers trim a path, or take backslashes for slashes.
    let tidied = path.trim_end_matches(|c: char| c.is_whitespace() || "\"'".contains(c));
    let tidied = tidied.replace('\\', "/");
    // Unix follows a link before it applies a `..` after it, but Windows and many servers remove
    // both first.
    let mut readings = Vec::from([path, &tidied].map(PathBuf::from));
    readings.extend([path, &tidied].map(without_dots));
    readings.dedup();
    for reading in readings {
        local_paths::check_absolute(&reading.to_string_lossy())?;
        match walk.ends_inside(PathBuf::new(), reversed_parts(&reading)) {
            Ok(true) => {}
            Ok(false) => return Err("it leads elsewhere".into()),
            Err(error) => return Err(format!("it cannot be followed: {error}")),
        }
    }
    Ok(())
}

/// Gives the real path of an allowed folder. One that cannot be followed allows nothing.
fn real_folder(folder: &Path) -> Option<PathBuf> {
    let folder = path_syntax::ordinary(folder.into());
    local_paths::check_absolute(&folder.to_string_lossy()).ok()?;
    let mut walk = Walk { folders: Vec::new(), detours: 0 };
    walk.end_of(PathBuf::new(), reversed_parts(&folder)).ok()?
}

struct Walk {
    /// The real paths of the allowed folders.
    folders: Vec<PathBuf>,
    detours: usize,
}

impl Walk {
    fn ends_inside(&mut self, at: PathBuf, rest: Vec<OsString>) -> io::Result<bool> {
        Ok(self.end_of(at, rest)?.is_some_and(|end| self.holds(&end)))
    }

    /// Walks from the real path `at` along `rest`, a stack whose last item is the next component,
    /// and gives the real path at which it ends. That is `None` if another spelling of a name on
    /// the way leads out of the allowed folders. Unlike `canonicalize`, this goes on past a missing
    /// component, and follows a link to a file that writing would create.
    fn end_of(&mut self, mut at: PathBuf, mut rest: Vec<OsString>) -> io::Result<Option<PathBuf>> {
        while let Some(part) = rest.pop() {
            if part == ".." {
                at.pop();
                continue;
            }
            let mut next = at.join(&part);
            match fs::symlink_metadata(&next) {
                Ok(found) if found.is_symlink() => {
                    self.count_detour()?;
                    rest.extend(reversed_parts(&local_paths::read_link(&next)?));
                    continue;
                }
                Ok(_) => next = local_paths::as_on_disk(next)?,
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    if !self.other_spellings_end_inside(&at, &part, &rest)? {
                        return Ok(None);
                    }
                }
                Err(error) => return Err(error),
            }
            at = next;
        }
        Ok(Some(at))
    }

    /// Checks the entries that a server might take for the `missing` name. The filesystem server
    /// accepts the same name in another Unicode form, so if the name is not ASCII, every entry
    /// beside it that is not ASCII is followed too.
    fn other_spellings_end_inside(
        &mut self,
        at: &Path,
        missing: &OsStr,
        rest: &[OsString],
    ) -> io::Result<bool> {
        if missing.is_ascii() || !self.holds(at) || !at.is_dir() {
            return Ok(true);
        }
        for entry in fs::read_dir(at)? {
            let entry = entry?;
            let name = entry.file_name();
            let kind = entry.file_type()?;
            if !name.is_ascii() && (kind.is_symlink() || kind.is_dir() && !rest.is_empty()) {
                self.count_detour()?;
                if !self.ends_inside(at.into(), [rest, &[name]].concat())? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn holds(&self, real: &Path) -> bool {
        self.folders.iter().any(|folder| real.starts_with(folder))
    }

    fn count_detour(&mut self) -> io::Result<()> {
        self.detours += 1;
        if self.detours > MOST_DETOURS { Err(io::Error::other("too many links")) } else { Ok(()) }
    }
}

/// Returns the components of `path`, last first. The root, together with any drive, is one
/// component, which replaces whatever it is joined to.
fn reversed_parts(path: &Path) -> Vec<OsString> {
    let is_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    let steps = path.components().rev().filter(is_step).map(Component::as_os_str);
    let root = path.ancestors().last().filter(|root| root.has_root());
    steps.chain(root.map(Path::as_os_str)).map(OsString::from).collect()
}

fn without_dots(path: &str) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir => {
                plain.pop();
            }
            part => plain.push(part),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::links::symlink;
    use crate::platform::paths::PROCESS_FOLDER;
    use crate::platform::testing::skip_on;

    #[test]
    fn a_path_is_inside_only_if_every_reading_is() {
        skip_on!(Windows, "it reads paths by other rules, which `tests/portable` covers");
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path();
        for folder in ["docs/a/b", "docs/e\u{301}", "docs-old", "secret"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        for (link, target) in [
            ("alias", "docs"),
            ("docs/out", "../secret"),
            ("docs/deep", "a/b"),
            ("docs/dangling", "../secret/new"),
            ("docs/loop", "loop"),
            ("docs/e\u{301}/out", "../../secret"),
        ] {
            symlink(target, root.join(link)).unwrap();
        }
        let verdict = |path| check(&format!("{}/{path}", root.display()), &[root.join("alias")]);
        for inside in ["docs", "alias/x", "docs/deep/x", "docs/new/../x", "docs/é/x", "docs/新.md"]
        {
            assert_eq!(verdict(inside), Ok(()), "{inside}");
        }
        for outside in [
            "docs/..",
            "docs-old/x",
            "docs/out/x",
            "docs/out/../x",
            "docs/deep/../../x",
            "docs/dangling",
            "docs/new/../out/x",
            "docs/new/../../x",
            "docs/loop",
            "docs/é/out/x",
            "docs/.. ",
            r"docs/..\secret",
            "docs/x\0",
        ] {
            assert!(verdict(outside).is_err(), "{outside}");
        }
        for path in ["docs/x", "~/x", ""] {
            assert!(check(path, &["/".into()]).is_err(), "{path}");
        }
        let through_proc = format!("{PROCESS_FOLDER}/self/root{}/docs", root.display());
        assert!(check(&through_proc, &[root.join("docs")]).is_err());
    }
}
