//! A mark by which to recognise the process of a toolkit or an installer, and everything that it
//! starts.
//!
//! Each host has two jobs whose names hold its process id: one for the toolkits that ask for
//! isolation, and one for the others. No process can leave them, and any process of this user can
//! ask who is in them.

use std::io;
use std::sync::LazyLock;

use windows_sys::Win32::Foundation::HANDLE;

use super::job::Job;
use super::process::has_ended;
use super::process_table;
pub use crate::platform::types::Descent;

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
    let this_host = std::process::id();
    let mut descent = Descent { is_toolkit: false, is_own: false, is_isolated: false };
    if id == this_host {
        return Some(descent);
    }
    for host in process_table::list().ok()? {
        for is_isolated in [true, false] {
            let Ok(job) = Job::open(&job_name(host.id, is_isolated)) else { continue };
            let members = job.members().ok()?;
            // This host may itself run under a toolkit. The others in that job are then its equals.
            if members.contains(&id) && !members.contains(&this_host) {
                descent.is_toolkit = true;
                descent.is_own |= host.id == this_host;
                descent.is_isolated |= is_isolated;
            }
        }
    }
    // A process that has just ended is in no job, and must not pass for one of the user's.
    if has_ended(id) { None } else { Some(descent) }
}

fn job_name(host: u32, is_isolated: bool) -> String {
    format!(r"Global\kitbag-{}-{host}", if is_isolated { "isolated" } else { "toolkits" })
}
