//! Takes capabilities away from a process of root's. Under `no_new_privs`, no exec gives them back.

use std::io;

use nix::errno::Errno;
use nix::libc;

pub const DAC_OVERRIDE: u64 = 1 << 1;
pub const SYS_ADMIN: u64 = 1 << 21;
pub const PERFMON: u64 = 1 << 38;

/// Drops every capability that is not in `kept`. It only makes system calls.
pub fn keep_only(kept: u64) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for the lower and the upper 32 capabilities.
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
