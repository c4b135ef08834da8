//! Ends the host's process trees when the host ends, however it does.
//!
//! Windows needs no process for that. Each tree is in a job whose only handle is the host's, and
//! the system kills a job's processes when its last handle closes.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS};
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED, GetCurrentProcess,
};

use super::job::Job;
use super::process::{set_flags, start_detached};
use super::process_group::Tree;
use super::toolkit_mark;

const KEEPS_CHILDREN: u32 = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
const LETS_CHILDREN_GO: u32 = KEEPS_CHILDREN | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;

// The standard library does not give out a child's first thread, which `ResumeThread` would need.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// The process gets no mark, since the jobs that are the mark end with the host.
pub fn spawn_unwatched(command: &mut Command, _is_isolated: bool) -> io::Result<Child> {
    start_detached(command.as_std_mut());
    let _no_tree_is_starting = HOST_JOB.lock();
    command.spawn()
}

/// The job that this process is in, from its first toolkit on.
static HOST_JOB: Mutex<Option<Job>> = Mutex::new(None);

#[derive(Clone, Default)]
pub struct Watchdog(Arc<Mutex<BTreeMap<u64, Arc<Tree>>>>);

impl Watchdog {
    pub fn new() -> Self {
        Self::default()
    }

    /// The child is created suspended, and runs only once it is in its jobs. So it can start
    /// nothing that is outside them.
    pub fn spawn(
        &self,
        command: &mut Command,
        is_isolated: bool,
        confine: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> io::Result<(Child, u64)> {
        confine(command)?;
        set_flags(command.as_std_mut(), CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP);
        let job = Job::with_limits(KEEPS_CHILDREN)?;
        let mut child = spawn_in_host_job(command)?;
        if let Err(error) = enrol_and_resume(&child, &job, is_isolated) {
            let _ = child.start_kill();
            return Err(error);
        }
        let tree = Tree::new(job, &child);
        let number = tree.number;
        self.0.lock().insert(number, tree);
        Ok((child, number))
    }

    pub fn forget(&self, number: u64) {
        self.0.lock().remove(&number);
    }
}

/// Spawns a child that is in the host's own job from its first instant. Otherwise a host that was
/// killed before the child had a job would leave it behind, suspended for ever.
///
/// At all other times that job lets children go, so that a browser, or the child of a program that
/// embeds kitbag, can outlive the host.
fn spawn_in_host_job(command: &mut Command) -> io::Result<Child> {
    let mut host_job = HOST_JOB.lock();
    let job = match &mut *host_job {
        Some(job) => job,
        none => {
            let job = Job::with_limits(LETS_CHILDREN_GO)?;
            // SAFETY: The call has no preconditions.
            job.add(unsafe { GetCurrentProcess() })?;
            none.insert(job)
        }
    };
    job.set_limits(KEEPS_CHILDREN)?;
    let child = command.spawn();
    // This cannot fail where the call above has not.
    let _ = job.set_limits(LETS_CHILDREN_GO);
    child
}

fn enrol_and_resume(child: &Child, job: &Job, is_isolated: bool) -> io::Result<()> {
    let process = child.raw_handle().ok_or_else(|| io::Error::other("it ended at once"))?;
    // Jobs nest in the order in which a process joins them, so the wider one comes first.
    toolkit_mark::apply(process, is_isolated)?;
    job.add(process)?;
    // SAFETY: The handle is that of a child that has not been waited for.
    match unsafe { NtResumeProcess(process) } {
        0.. => Ok(()),
        status => Err(io::Error::other(format!("it could not be resumed (status {status:#x})"))),
    }
}
