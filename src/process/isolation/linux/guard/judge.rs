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

pub struct Refusal {
    pub path: PathBuf,
    pub is_git: bool,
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
            // Inside a protected folder the mounts refuse, and only git's failure has to be known. git
            // names files from the top of its work tree.
            let is_protected_name = |name: &OsStr| self.names.contains(name);
            let may_be_from_git =
                named.path.is_relative() && named.path.iter().any(is_protected_name);
            let is_git =
                may_be_from_git && fs::read(call.proc("comm")).is_ok_and(|it| it == b"git\n");
            if !is_git && !named.path.file_name().is_some_and(is_protected_name) {
                continue;
            }
            let path = named.resolve(call).ok()?;
            let fails_by_itself = match named.action {
                Action::Add => path.symlink_metadata().is_ok(),
                Action::Remove => path.symlink_metadata().is_err(),
                Action::Overwrite => false,
            };
            if self.protects(&path) && !fails_by_itself {
                return Some(Refusal { path, is_git });
            }
        }
        None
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
