//! The system calls that add or remove a name, and where each has its paths.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use nix::libc::{self, c_long};
use seccompiler::{BackendError, BpfProgram, SeccompCmpOp};

use crate::harness::real_path;
use crate::process::kernel::notify::Syscall;
use crate::process::kernel::seccomp::{
    Rule, has_bits, notifying, refusing, sparing_other_architectures,
};

/// What a call does to a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// The call creates the name, and fails by itself if that exists.
    Add,
    /// The call creates the name, or changes the file that has it.
    Overwrite,
    /// The call removes the name, and fails by itself if that does not exist.
    Remove,
}

/// Where a path is among a call's arguments: the position of the descriptor of the folder that it
/// is relative to, if the call has one, and the position of the path itself.
type Position = (Option<usize>, usize);

const CALLS: &[(c_long, &[(Action, Position)])] = {
    use Action::{Add, Overwrite, Remove};
    &[
        (libc::SYS_openat, &[(Overwrite, (Some(0), 1))]),
        (libc::SYS_openat2, &[(Overwrite, (Some(0), 1))]),
        (libc::SYS_mkdirat, &[(Add, (Some(0), 1))]),
        (libc::SYS_mknodat, &[(Add, (Some(0), 1))]),
        (libc::SYS_linkat, &[(Add, (Some(2), 3))]),
        (libc::SYS_symlinkat, &[(Add, (Some(1), 2))]),
        (libc::SYS_unlinkat, &[(Remove, (Some(0), 1))]),
        (libc::SYS_renameat2, &[(Remove, (Some(0), 1)), (Overwrite, (Some(2), 3))]),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        (RENAMEAT, &[(Remove, (Some(0), 1)), (Overwrite, (Some(2), 3))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, &[(Overwrite, (None, 0))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, &[(Overwrite, (None, 0))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mkdir, &[(Add, (None, 0))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, &[(Add, (None, 0))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_link, &[(Add, (None, 1))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_symlink, &[(Add, (None, 1))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_unlink, &[(Remove, (None, 0))]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_rename, &[(Remove, (None, 0)), (Overwrite, (None, 1))]),
    ]
};

#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = libc::SYS_renameat;
/// The `libc` crate does not define this number for every C library on this processor.
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;

/// A filter that stops the calls in [`CALLS`]. It lets a file be opened without `O_CREAT`, which is
/// by far the most frequent of them.
pub fn filter() -> Result<BpfProgram, BackendError> {
    let rule = |(call, _): &(c_long, _)| -> Rule {
        let test = match *call {
            libc::SYS_openat => has_bits(2, libc::O_CREAT),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => has_bits(1, libc::O_CREAT),
            // The removal of a folder is not stopped. A protected folder is a mount point, which
            // the kernel refuses to remove.
            libc::SYS_unlinkat => (2, SeccompCmpOp::Eq, 0),
            _ => return (*call, Vec::new()),
        };
        (*call, vec![vec![test]])
    };
    notifying(CALLS.iter().map(rule).collect()).map(sparing_other_architectures)
}

/// A filter that makes io_uring seem absent, since it can create files without a system call that
/// the guard could stop. Programs cope with its absence, as they must in a container.
pub fn without_io_uring() -> Result<BpfProgram, BackendError> {
    refusing(vec![(libc::SYS_io_uring_setup, Vec::new())], libc::ENOSYS)
        .map(sparing_other_architectures)
}

/// A path that a stopped call names.
pub struct PathArgument {
    pub action: Action,
    /// The path as the caller wrote it.
    pub path: PathBuf,
    /// The caller's descriptor of the folder where a relative path starts.
    folder: i32,
}

impl PathArgument {
    pub fn all_in(call: &Syscall) -> io::Result<Vec<Self>> {
        let arguments = call.arguments();
        let positions = CALLS.iter().find(|(number, _)| *number == call.number());
        if call.number() == libc::SYS_openat2 && !creates(call, arguments[2])? {
            return Ok(Vec::new());
        }
        let mut all = Vec::new();
        for (action, (folder, path)) in positions.map_or(&[][..], |(_, positions)| positions) {
            let folder = folder.map_or(libc::AT_FDCWD, |folder| arguments[folder] as i32);
            all.push(Self { action: *action, path: read_path(call, arguments[*path])?, folder });
        }
        // The target of a new symbolic link counts too, since a write through the link would create
        // that file.
        if makes_a_link(call)
            && let Some(link) = all.first()
        {
            let path = link.path.with_file_name("").join(read_path(call, arguments[0])?);
            all.push(Self { action: Action::Add, path, folder: link.folder });
        }
        Ok(all)
    }

    /// Makes the path absolute, and resolves the symbolic links in all its parts but the last.
    pub fn resolve(&self, call: &Syscall) -> io::Result<PathBuf> {
        let start = match self.folder {
            _ if self.path.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => fs::read_link(call.proc("cwd"))?,
            folder => fs::read_link(call.proc(&format!("fd/{folder}")))?,
        };
        let path = start.join(&self.path);
        Ok(match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => real_path(parent).join(name),
            _ => real_path(&path),
        })
    }
}

fn makes_a_link(call: &Syscall) -> bool {
    #[cfg(target_arch = "x86_64")]
    if call.number() == libc::SYS_symlink {
        return true;
    }
    call.number() == libc::SYS_symlinkat
}

/// Whether a call of openat2 has `O_CREAT`. Its flags are in memory, where the filter cannot see
/// them.
fn creates(call: &Syscall, open_how: u64) -> io::Result<bool> {
    let mut flags = [0; 8];
    call.peek(open_how, &mut flags)?;
    Ok(u64::from_ne_bytes(flags) & libc::O_CREAT as u64 != 0)
}

fn read_path(call: &Syscall, address: u64) -> io::Result<PathBuf> {
    let mut buffer = [0; libc::PATH_MAX as usize];
    let length = call.peek(address, &mut buffer)?;
    let path = CStr::from_bytes_until_nul(&buffer[..length]).map_err(io::Error::other)?;
    Ok(OsStr::from_bytes(path.to_bytes()).into())
}
