//! Finds out whether this system lets a broker do its work.

use std::os::fd::AsRawFd;
use std::{fs, thread};

use nix::libc;
use nix::unistd::{geteuid, getpid};
use seccompiler::sock_filter;

use crate::process::kernel::descriptors;
use crate::process::kernel::notify::{Interruption, install};

/// Tries what a broker does. The error says what stands in the way.
pub fn probe() -> Result<(), &'static str> {
    let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if yama.trim() == "3" || (yama.trim() == "2" && !geteuid().is_root()) {
        return Err("limiting hosts needs kernel.yama.ptrace_scope to be at most 1");
    }
    descriptors::open_process(getpid().as_raw())
        .and_then(|own| descriptors::copy_from_process(&own, own.as_raw_fd()))
        .map_err(|_| "limiting hosts needs pidfd_getfd, which a container has with SYS_PTRACE")?;
    let code = (libc::BPF_RET | libc::BPF_K) as u16;
    let allow_all = [sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW }];
    // The filter is tried on a thread of its own, since it cannot be removed and ends only with its
    // thread.
    let trial = thread::Builder::new().spawn(move || install(&allow_all, Interruption::Deferred));
    match trial.map(thread::JoinHandle::join) {
        Ok(Ok(Ok(_))) => Ok(()),
        _ => Err("limiting hosts needs a seccomp listener, and kitbag may not have one here"),
    }
}
