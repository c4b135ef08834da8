//! Entering the sandbox, between fork and exec.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::LazyLock;
use std::{env, io};

use landlock::{ABI, AccessFs};
use nix::libc;
use seccompiler::TargetArch;
use tokio::process::Command;

use super::{Confinement, Support, hosts, rules, syscalls};
use crate::harness::Network;
use crate::process::kernel::capabilities;
use crate::process::kernel::landlock::{abi, restrict_self};
use crate::process::stderr::StderrTail;

/// The error says why there is no sandbox here.
pub fn support() -> Result<Support, &'static str> {
    if TargetArch::try_from(env::consts::ARCH).is_err() {
        return Err("kitbag has no sandbox for this kind of processor");
    }
    match abi() {
        ABI::Unsupported => Err("this kernel has no Landlock (Linux 5.13), or has it turned off"),
        abi => Ok(Support { ports: abi >= ABI::V4 }),
    }
}

/// The error says why a sandbox cannot limit hosts here.
pub fn host_support() -> Result<(), &'static str> {
    static PROBED: LazyLock<Result<(), &str>> = LazyLock::new(hosts::probe);
    if abi() < ABI::V2 { Err("limiting hosts needs Linux 5.19") } else { *PROBED }
}

/// `command` has its environment already. Refused hosts are noted in `tail`.
pub(in crate::process) fn confine(
    command: &mut Command,
    confinement: &Confinement,
    tail: &StderrTail,
) -> io::Result<()> {
    let abi = abi();
    // This comes first, so that a file that is replaced in between is noticed.
    confinement.note_granted_files(command.as_std());
    let ruleset = rules::ruleset(confinement, abi)?;
    let filters = syscalls::filters(confinement, abi).map_err(io::Error::other)?;
    let broker = match &confinement.network {
        Network::Hosts(listed) => Some(hosts::start_broker(command, confinement, listed, tail)?),
        _ => None,
    };
    let enter = move || {
        close_inherited_at_exec();
        allow_own_proc(ruleset.as_raw_fd());
        // Root keeps only its disregard for file modes, so that it can use what it was granted.
        capabilities::keep_only(capabilities::DAC_OVERRIDE)?;
        // This comes first, since the filters below forbid it.
        broker.as_ref().map_or(Ok(()), hosts::Entry::enter)?;
        // This also sets `no_new_privs`, which Landlock requires.
        for filter in &filters {
            seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())?;
        }
        restrict_self(&ruleset)
    };
    // SAFETY: everything is built beforehand; `enter` only makes system calls.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// An open descriptor keeps its rights, and whoever started kitbag may have left it some.
fn close_inherited_at_exec() {
    // SAFETY: it only sets a flag on descriptors.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC)
    };
}

/// Runtimes read their memory use from `/proc/self`, which only the child can open.
fn allow_own_proc(ruleset: RawFd) {
    #[repr(C, packed)]
    struct PathBeneath(u64, RawFd);
    const PATH_BENEATH: libc::c_int = 1;
    // SAFETY: the path and the rule outlive the calls, and the rule has the kernel's layout.
    unsafe {
        // It stays open, or the kernel may forget the entry and make one that the rule misses.
        let own = libc::open(c"/proc/self".as_ptr(), libc::O_PATH);
        let rule = PathBeneath((AccessFs::ReadFile | AccessFs::ReadDir).bits(), own);
        libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &raw const rule, 0);
    }
}
