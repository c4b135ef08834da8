//! A mark by which to recognise the process of a toolkit or an installer, and everything that it
//! starts.
//!
//! The mark is a pair of hard resource limits that Linux has not enforced since 2.4: those on file
//! locks and on resident memory. A child inherits them even if it leaves its process group or
//! clears its environment. Only a privileged process can raise them, and `/proc` shows them.
//!
//! Any process can lower its limits, so a process has a mark if both its limits are at or below the
//! mark's. Each host's mark adds the host's id to one limit and subtracts it from the other. No
//! mark is then below another, and a toolkit that lowers its limits still has its own host's mark.

use std::sync::LazyLock;
use std::{fs, io};

use tokio::process::Command;

pub use crate::platform::types::Descent;

/// Both limits stay near this value, which is far above any real use.
const BASE: u64 = 1 << 62;
/// The number of possible process ids. The marks of isolated processes take the first range of this
/// size, and the marks of the others take the second.
const PROCESS_IDS: u64 = 1 << 32;

/// kitbag's own limits, or `None` on a system where processes cannot be marked or their marks
/// cannot be read.
static OWN: LazyLock<Option<MarkLimits>> = LazyLock::new(|| {
    let id = std::process::id();
    // A `/proc` of another namespace would describe other processes under the same ids.
    if fs::read_link("/proc/self").ok()?.to_str()? != id.to_string() {
        return None;
    }
    MarkLimits::of_process(id).filter(|own| own.impose().is_ok())
});

#[derive(Clone, Copy)]
struct MarkLimits {
    file_locks: u64,
    resident_bytes: u64,
}

/// Has the process that `command` starts carry this host's mark.
pub(super) fn apply(command: &mut Command, is_isolated: bool) {
    if OWN.is_some() {
        let mark = MarkLimits::mark(std::process::id(), is_isolated);
        // SAFETY: between fork and exec it only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || mark.impose()) };
    }
}

/// Whether marks work here, so that this host's toolkits can be told from other processes.
pub fn is_supported() -> bool {
    OWN.is_some_and(|own| !own.has_mark_of(std::process::id()))
}

/// Reads a process's mark. It returns `None` if the process has ended or cannot be seen, or if
/// marks do not work here.
pub fn descent_of(process: u32) -> Option<Descent> {
    Some(MarkLimits::of_process(process)?.descent((*OWN)?, std::process::id()))
}

impl MarkLimits {
    fn mark(host: u32, is_isolated: bool) -> Self {
        let place = u64::from(host) + if is_isolated { 0 } else { PROCESS_IDS };
        Self { file_locks: BASE + place, resident_bytes: BASE - place }
    }

    fn of_process(id: u32) -> Option<Self> {
        let table = fs::read_to_string(format!("/proc/{id}/limits")).ok()?;
        let hard_limit = |name: &str| {
            let row = table.lines().find_map(|line| line.strip_prefix(name))?;
            match row.split_whitespace().nth(1)? {
                "unlimited" => Some(u64::MAX),
                number => number.parse().ok(),
            }
        };
        Some(Self {
            file_locks: hard_limit("Max file locks")?,
            resident_bytes: hard_limit("Max resident set")?,
        })
    }

    fn is_within(self, other: Self) -> bool {
        self.file_locks <= other.file_locks && self.resident_bytes <= other.resident_bytes
    }

    fn has_mark_of(self, host: u32) -> bool {
        self.is_within(Self::mark(host, true)) || self.is_within(Self::mark(host, false))
    }

    /// What these limits mean to the host with the id `host` and the limits `own`. A host may
    /// itself run under a toolkit, and so carry a mark. A process whose limits are no lower than
    /// the host's is then its equal, and does not count as a toolkit.
    fn descent(self, own: Self, host: u32) -> Descent {
        let any_mark = Self { file_locks: BASE + 2 * PROCESS_IDS, resident_bytes: BASE };
        let is_toolkit = self.is_within(any_mark) && !own.is_within(self);
        Descent {
            is_toolkit,
            is_own: is_toolkit && self.has_mark_of(host),
            is_isolated: is_toolkit && self.file_locks < BASE + PROCESS_IDS,
        }
    }

    /// Lowers the calling process's limits to these. A limit that is already lower stays as it is.
    #[cfg(target_os = "linux")]
    fn impose(self) -> io::Result<()> {
        use nix::sys::resource::{Resource, getrlimit, setrlimit};

        for (resource, most) in
            [(Resource::RLIMIT_LOCKS, self.file_locks), (Resource::RLIMIT_RSS, self.resident_bytes)]
        {
            // "Unlimited" is the largest number.
            let (soft, hard) = getrlimit(resource)?;
            setrlimit(resource, soft.min(most), hard.min(most))?;
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn impose(self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED: MarkLimits = MarkLimits { file_locks: u64::MAX, resident_bytes: u64::MAX };

    #[test]
    fn a_mark_is_its_own_hosts_alone_and_lowering_it_sheds_nothing() {
        for is_isolated in [false, true] {
            let mark = MarkLimits::mark(500, is_isolated);
            let descent = |is_own| Descent { is_toolkit: true, is_own, is_isolated };
            assert_eq!(mark.descent(UNLIMITED, 500), descent(true));
            assert_eq!(mark.descent(UNLIMITED, 499), descent(false));
            assert_eq!(mark.descent(UNLIMITED, 501), descent(false));

            let lowered = MarkLimits { file_locks: mark.file_locks - 1, ..mark };
            assert_eq!(lowered.descent(UNLIMITED, 500), descent(true));
            assert!(!mark.descent(mark, 600).is_toolkit);
        }
        assert!(!MarkLimits { file_locks: 100, ..UNLIMITED }.descent(UNLIMITED, 500).is_toolkit);
    }
}
