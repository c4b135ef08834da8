//! Decides whether a stopped call may go on.
//!
//! Another thread of the caller's could change the path after it has been read. That takes intent, against
//! which a toolkit needs a sandbox. The files that exist are kept by their mounts in any case.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::calls::{Action, Named};
use crate::process::isolation::refusal::Refusal;
use crate::process::isolation::rules::{Access, Rules};
use crate::process::kernel::notify::Syscall;

/// The path and all under it are protected.
const PROTECTED: u8 = b'p';
/// The path is protected, and what is under it is not.
const OPEN: u8 = b'o';
/// The path and all under it are the process's own.
const OWN: u8 = b'w';

#[derive(Default)]
pub struct Judge {
    marks: HashMap<PathBuf, u8>,
    /// The last parts of the protected paths. A call that names none of them needs no closer look.
    names: HashSet<OsString>,
}

impl Judge {
    /// Each path follows its mark, and ends with a zero byte.
    pub fn encode(rules: &Rules) -> Vec<u8> {
        let marked = rules.paths.iter().filter_map(|(path, rule)| match rule {
            Access::Own => Some((OWN, path)),
            Access::ReadOnly | Access::HiddenFile => Some((PROTECTED, path)),
            Access::HiddenFolder => None,
        });
        let mut message = Vec::new();
        for (mark, path) in marked.chain(rules.open_harnesses.iter().map(|path| (OPEN, path))) {
            message.push(mark);
            message.extend(path.as_os_str().as_bytes());
            message.push(0);
        }
        message
    }

    pub fn decode(message: &[u8]) -> Self {
        let mut judge = Self::default();
        for (mark, path) in message.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            let path = Path::new(OsStr::from_bytes(path));
            if *mark != OWN {
                judge.names.extend(path.file_name().map(OsStr::to_owned));
            }
            judge.marks.insert(path.into(), *mark);
        }
        judge
    }

    /// A call whose paths cannot be read goes on, since the kernel is about to fail it for the same cause.
    pub fn refusal(&self, call: &Syscall) -> Option<Refusal> {
        for named in Named::all_in(call).ok()? {
            if !self.may_protect(&named.path) {
                continue;
            }
            let path = named.resolve(call).ok()?;
            let fails_by_itself = match named.action {
                Action::Add => path.symlink_metadata().is_ok(),
                Action::Remove => path.symlink_metadata().is_err(),
                Action::Overwrite => false,
            };
            if self.protects(&path) && !fails_by_itself {
                let is_git = fs::read(call.proc("comm")).is_ok_and(|name| name == b"git\n");
                return Some(Refusal { path, is_git });
            }
        }
        None
    }

    /// Judges a path as it is written, which spares most calls any look at the file system. Inside a
    /// protected folder the mounts refuse in any case, and the guard only learns of that.
    fn may_protect(&self, path: &Path) -> bool {
        let is_protected_name = |name: &OsStr| self.names.contains(name);
        if path.file_name().is_some_and(is_protected_name) {
            return true;
        }
        path.iter().any(is_protected_name) && (path.is_relative() || self.protects(path))
    }

    fn protects(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|above| Some((above, *self.marks.get(above)?)));
        match nearest {
            Some((_, PROTECTED)) => true,
            Some((marked, OPEN)) => marked == path,
            _ => false,
        }
    }
}
