//! Taking away a running process's free file descriptors.

use nix::libc::{self, RLIMIT_NOFILE, rlimit};
use nix::sys::resource::{Resource, getrlimit};

/// Until this is restored, the process can open no further file. Only Linux allows that from outside.
pub struct NoFreeDescriptors {
    process: libc::pid_t,
    usual: rlimit,
}

impl NoFreeDescriptors {
    pub fn in_process(id: u32) -> Self {
        let process = id.try_into().unwrap();
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        let usual = replace_limit(process, rlimit { rlim_cur: 3, rlim_max: hard });
        Self { process, usual }
    }

    pub fn restore(self) {
        replace_limit(self.process, self.usual);
    }
}

fn replace_limit(process: libc::pid_t, new: rlimit) -> rlimit {
    let mut old = rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to values that outlive the call.
    let result = unsafe { libc::prlimit(process, RLIMIT_NOFILE, &raw const new, &raw mut old) };
    assert_eq!(result, 0, "{}", std::io::Error::last_os_error());
    old
}
