//! Asking which version of Landlock the kernel has, and putting a process under a ruleset.

use std::os::fd::{AsRawFd, OwnedFd};
use std::{env, io, ptr};

use landlock::ABI;
use nix::errno::Errno;
use nix::libc;

/// Tests set this variable to make kitbag use no more of Landlock than an older kernel has.
const ABI_CAP: &str = "KITBAG_LANDLOCK_ABI";

/// The version of Landlock's interface that kitbag may use here.
pub fn abi() -> ABI {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory, and returns a number.
    let kernel = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0usize, VERSION)
    };
    let cap = env::var(ABI_CAP).ok().and_then(|cap| cap.parse().ok());
    ABI::from((kernel as i32).min(cap.unwrap_or(i32::MAX)))
}

/// Puts the calling thread, which must have `no_new_privs`, under `ruleset`.
pub fn restrict_self(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: it takes a descriptor and flags, and reads no memory.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
    })?;
    Ok(())
}
