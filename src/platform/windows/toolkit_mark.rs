//! A mark by which to recognise the process of a toolkit or an installer, and everything that it
//! starts.
//!
//! Each host has two jobs whose names hold its process id: one for the toolkits that ask for
//! isolation, and one for the others. No process can leave them, and any process of this user can
//! ask who is in them.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::sync::LazyLock;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::job::{Job, is_in_any_job};
use super::process_table;
pub use crate::platform::types::Descent;

const NO_TOOLKIT: Descent = Descent { is_toolkit: false, is_own: false, is_isolated: false };

/// This host's jobs, or `None` if they could not be made.
static OWN: LazyLock<Option<Marks>> = LazyLock::new(|| {
    let make = |is_isolated| Job::named(&job_name(std::process::id(), is_isolated)).ok();
    Some(Marks { isolated: make(true)?, other: make(false)? })
});

struct Marks {
    isolated: Job,
    other: Job,
}

/// Marks a process that has not begun to run.
pub(super) fn apply(process: HANDLE, is_isolated: bool) -> io::Result<()> {
    match &*OWN {
        Some(marks) if is_isolated => marks.isolated.add(process),
        Some(marks) => marks.other.add(process),
        None => Ok(()),
    }
}

pub fn is_supported() -> bool {
    OWN.is_some()
}

pub fn descent_of(id: u32) -> Option<Descent> {
    OWN.as_ref()?;
    let process = process_table::open(id).ok()?;
    if process_table::has_exited(&process) {
        return None;
    }
    if id == std::process::id() || !is_in_any_job(process.as_raw_handle()).ok()? {
        return Some(NO_TOOLKIT);
    }
    // SAFETY: The call has no preconditions.
    let this_process = unsafe { GetCurrentProcess() };
    let mut descent = NO_TOOLKIT;
    for host in process_table::list().ok()? {
        for is_isolated in [true, false] {
            let Ok(job) = Job::open(&job_name(host.id, is_isolated)) else { continue };
            // This host may itself run under a toolkit. The others in that job are then its equals.
            if job.contains(process.as_raw_handle()).ok()? && !job.contains(this_process).ok()? {
                descent.is_toolkit = true;
                descent.is_own |= host.id == std::process::id();
                descent.is_isolated |= is_isolated;
            }
        }
    }
    Some(descent)
}

fn job_name(host: u32, is_isolated: bool) -> String {
    format!(r"Global\kitbag-{}-{host}", if is_isolated { "isolated" } else { "toolkits" })
}
