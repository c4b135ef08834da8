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

/// What a sandbox can enforce here. The error says why there is no sandbox at all.
pub fn support() -> Result<Support, &'static str> {
    if TargetArch::try_from(env::consts::ARCH).is_err() {
        return Err("kitbag has no sandbox for this kind of processor");
    }
    match abi() {
        ABI::Unsupported => Err("this kernel has no Landlock (Linux 5.13), or has it turned off"),
        abi => Ok(Support { ports: abi >= ABI::V4 }),
    }
}

/// Checks that a sandbox can limit hosts here. The error says why it cannot.
pub fn host_support() -> Result<(), &'static str> {
    static PROBED: LazyLock<Result<(), &str>> = LazyLock::new(hosts::probe);
    if abi() < ABI::V2 { Err("limiting hosts needs Linux 5.19") } else { *PROBED }
}

/// Has the process that `command` spawns enter the sandbox. `command` must already have its
/// environment. Refused hosts are noted in `tail`.
pub(in crate::process) fn confine(
    command: &mut Command,
    confinement: &Confinement,
    tail: &StderrTail,
) -> io::Result<()> {
    let abi = abi();
    // The files are noted before the rules are made, so that one which is replaced in between
    // counts as replaced.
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
        // Root keeps only the capability to ignore files' permissions, so that it can use what it
        // was granted.
        capabilities::keep_only(capabilities::DAC_OVERRIDE)?;
        // The broker's filter is installed first, since the filters below forbid installing one
        // that has a listener.
        if let Some(broker) = &broker {
            broker.enter()?;
        }
        // Applying a filter also sets `no_new_privs`, which Landlock requires.
        for filter in &filters {
            seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())?;
        }
        restrict_self(&ruleset)
    };
    // SAFETY: everything is built beforehand; `enter` only makes system calls.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// Has every descriptor but stdio closed at exec. Landlock does not restrict files that are already
/// open, and whoever started kitbag may have left it some.
fn close_inherited_at_exec() {
    // SAFETY: it only sets a flag on descriptors.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC)
    };
}

/// Adds `/proc/self` to the ruleset, since runtimes read their memory use there. This must happen
/// in the child, because that path leads to the folder of whichever process opens it.
fn allow_own_proc(ruleset: RawFd) {
    #[repr(C, packed)]
    struct PathBeneath(u64, RawFd);
    const PATH_BENEATH: libc::c_int = 1;
    // SAFETY: the path and the rule outlive the calls, and the rule has the kernel's layout.
    unsafe {
        // The folder is left open. Otherwise the kernel may forget its entry in `/proc`, and later
        // make a new one that the rule does not cover.
        let own = libc::open(c"/proc/self".as_ptr(), libc::O_PATH);
        let rule = PathBeneath((AccessFs::ReadFile | AccessFs::ReadDir).bits(), own);
        libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &raw const rule, 0);
    }
}
