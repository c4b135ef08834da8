//! The limit on open files. Each toolkit takes four of them, and each HTTP client one.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::libc::rlim_t;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{SysconfVar, sysconf};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::paths::NULL_DEVICE;

/// The soft limits to try, in this order. macOS refuses more than its `OPEN_MAX`, which is the
/// second, whatever the hard limit says.
const CEILINGS: [rlim_t; 2] = [1 << 20, 10_240];
/// This many free descriptors are enough to install and start one toolkit.
const RESERVE: usize = 16;

/// The soft and hard limits that this process started with, if it has raised the soft one. The
/// first use of this value raises it.
static ORIGINAL: LazyLock<Option<(rlim_t, rlim_t)>> = LazyLock::new(|| {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    for ceiling in CEILINGS {
        let wanted = hard.min(ceiling);
        if wanted > soft && setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() {
            return Some((soft, hard));
        }
    }
    None
});

/// Raises the soft limit towards the hard one.
pub(super) fn raise_limit() {
    LazyLock::force(&ORIGINAL);
}

/// Gives a child the original limit, since programs that use `select` break above 1,024.
pub(super) fn restore_limit_in(command: &mut Command) {
    let Some((soft, hard)) = *ORIGINAL else { return };
    let restore = move || {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
        Ok(())
    };
    // SAFETY: between fork and exec it makes one system call.
    unsafe { command.pre_exec(restore) };
}

/// How many files this process may have open, or `None` if there is no limit.
pub fn limit() -> Option<usize> {
    let limit = sysconf(SysconfVar::OPEN_MAX).ok()??;
    usize::try_from(limit).ok().filter(|limit| *limit > 0)
}

/// A number of files that were certainly open when `stream` was accepted.
pub fn open_before(stream: &TcpStream) -> usize {
    // A new descriptor is the lowest free one, so all below it are in use.
    stream.as_raw_fd() as usize
}

/// Opens a file that serves only to take up a descriptor, which closing it frees for other work.
pub fn spare() -> Option<File> {
    File::open(NULL_DEVICE).ok()
}

/// The error that says that this process has reached its limit.
pub fn limit_error() -> io::Error {
    Errno::EMFILE.into()
}

/// Whether `error` says that this process has reached its limit.
pub fn is_limit_error(error: &io::Error) -> bool {
    error.raw_os_error() == Some(Errno::EMFILE as i32)
}

/// Whether so few descriptors are free that the limit may be why something has just failed,
/// whatever its error said.
pub fn is_out_of_files() -> bool {
    let opened: Option<Vec<File>> = (0..RESERVE).map(|_| spare()).collect();
    opened.is_none()
}
