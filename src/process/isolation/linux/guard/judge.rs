//! Decides whether a stopped call may go on.
//!
//! Another thread of the caller could change the path after the guard has read it. Only a hostile
//! toolkit would do that, and such a one needs a sandbox. Files that exist are protected by their
//! mounts in any case.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::calls::{Action, PathArgument};
use crate::process::isolation::refusal::Refusal;
use crate::process::isolation::rules::{Access, Rules};
use crate::process::kernel::notify::Syscall;

/// Marks a path that is protected, with everything under it.
const PROTECTED: u8 = b'p';
/// Marks a folder that is itself protected, although what is under it is not.
const OPEN: u8 = b'o';
/// Marks a path that is the process's own, with everything under it.
const OWN: u8 = b'w';

#[derive(Default)]
pub struct Judge {
    marks: HashMap<PathBuf, u8>,
    /// The last parts of the protected paths. A call that names none of them needs no closer look.
    names: HashSet<OsString>,
}

impl Judge {
    /// Encodes the rules as a message to the guard. Each entry is a mark, a path and a zero byte.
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

    /// Returns the refusal if the call must fail. A call whose paths cannot be read goes on, since
    /// the kernel is about to fail it for the same cause.
    pub fn refusal(&self, call: &Syscall) -> Option<Refusal> {
        for argument in PathArgument::all_in(call).ok()? {
            if !self.may_protect(&argument.path) {
                continue;
            }
            let path = argument.resolve(call).ok()?;
            let fails_by_itself = match argument.action {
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

    /// Whether a path could be protected, going only by how it is written. That spares most calls
    /// any look at the file system. It may miss a path inside a protected folder, but there the
    /// mounts refuse the change, and the guard would only have reported it.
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
