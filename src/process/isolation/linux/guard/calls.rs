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
    /// It makes the name, and fails by itself if that exists.
    Add,
    /// It makes the name, or changes what is there.
    Overwrite,
    /// It takes the name away, and fails by itself if that does not exist.
    Remove,
}

/// The positions of a call's arguments: that of a folder's descriptor, if any, and that of the path.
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
/// The `libc` crate does not name it for every C library on this processor.
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;

/// Stops the calls in [`CALLS`], but no opening of a file that is not to be created.
pub fn filter() -> Result<BpfProgram, BackendError> {
    let rule = |(call, _): &(c_long, _)| -> Rule {
        let test = match *call {
            libc::SYS_openat => has_bits(2, libc::O_CREAT),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => has_bits(1, libc::O_CREAT),
            // A protected folder is a mount point, which the kernel does not remove.
            libc::SYS_unlinkat => (2, SeccompCmpOp::Eq, 0),
            _ => return (*call, Vec::new()),
        };
        (*call, vec![vec![test]])
    };
    notifying(CALLS.iter().map(rule).collect()).map(sparing_other_architectures)
}

/// io_uring makes files without a system call for each. Programs do without it when told that it is not
/// there, as they are in a container.
pub fn without_io_uring() -> Result<BpfProgram, BackendError> {
    refusing(vec![(libc::SYS_io_uring_setup, Vec::new())], libc::ENOSYS)
        .map(sparing_other_architectures)
}

/// A path that a stopped call names.
pub struct Named {
    pub action: Action,
    /// As the caller wrote it.
    pub path: PathBuf,
    /// The caller's descriptor of the folder where a relative path starts.
    folder: i32,
}

impl Named {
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
        // A write through a new link would make the file that it leads to.
        if makes_a_link(call)
            && let Some(link) = all.first()
        {
            let path = link.path.with_file_name("").join(read_path(call, arguments[0])?);
            all.push(Self { action: Action::Add, path, folder: link.folder });
        }
        Ok(all)
    }

    /// The real path, except that its last part may be a link.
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

/// openat2 has its flags in memory, where a filter cannot see them.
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
