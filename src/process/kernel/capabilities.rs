//! Takes capabilities away from a process that runs as root. Once it has `no_new_privs`, running
//! another program does not give them back.

use std::io;

use nix::errno::Errno;
use nix::libc;

/// Lets a process ignore the permissions of files.
pub const DAC_OVERRIDE: u64 = 1 << 1;
/// Lets a process mount and unmount, among much else.
pub const SYS_ADMIN: u64 = 1 << 21;
/// Lets a process observe others, which includes reading their environments.
pub const PERFMON: u64 = 1 << 38;

/// Drops every capability that is not in `kept`. It only makes system calls, so it can run between
/// fork and exec.
pub fn keep_only(kept: u64) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // These are the effective, permitted and inheritable sets, first for the lower 32 capabilities
    // and then for the upper 32.
    let mut sets = [0_u32; 6];
    let (lower, upper) = (kept as u32, (kept >> 32) as u32);
    // SAFETY: both arrays have the layout and size that this version of the calls asks for.
    unsafe {
        Errno::result(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
        let new = [sets[0] & lower, sets[1] & lower, 0, sets[3] & upper, sets[4] & upper, 0];
        Errno::result(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), new.as_ptr()))?;
    }
    Ok(())
}
