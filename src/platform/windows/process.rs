//! Starting a single process, asking about one, and reading how it ended.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use windows_sys::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, HANDLE_FLAG_INHERIT, STATUS_ACCESS_VIOLATION, STATUS_COMMITMENT_LIMIT,
    STATUS_CONTROL_C_EXIT, STATUS_DLL_NOT_FOUND, STATUS_NO_MEMORY, STATUS_STACK_OVERFLOW,
    SetHandleInformation,
};
use windows_sys::Win32::System::Console::GetConsoleProcessList;
use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_BREAKAWAY_OK;
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW,
};

use super::win32::is_error;
use super::{job, process_table};
use crate::platform::LockedFile;

/// The exit code of a process that kitbag has killed. It is in the range that Windows leaves to
/// applications for their errors.
pub(super) const KILLED: u32 = 0xE000_0009;
/// Linux and macOS give the main thread this much stack, and Windows as little as an eighth.
const MAIN_STACK_BYTES: usize = 8 << 20;

pub type InheritedLock = Arc<dyn AsRef<LockedFile> + Send + Sync>;

pub fn run_with_full_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("main".into()).stack_size(MAIN_STACK_BYTES);
        let running = thread.spawn_scoped(scope, main).expect("a new process can start a thread");
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn start_without_window(command: &mut Command) {
    set_flags(command, 0);
}

/// Ctrl-Break reaches every group of a console, so the child gets a hidden console of its own.
pub fn start_in_own_group(command: &mut Command) {
    set_flags(command, CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP);
}

/// The child gets a console of its own, which has no window. It also leaves any job that this
/// process's parent has put it in, if that job allows it.
pub fn start_detached(command: &mut Command) {
    let may_leave = job::own_limits() & JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0;
    let leave = if may_leave { CREATE_BREAKAWAY_FROM_JOB } else { 0 };
    set_flags(command, CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP | leave);
}

/// Sets the flags with which a child is created, and adds what every child needs.
pub(super) fn set_flags(command: &mut Command, flags: u32) {
    // A child inherits this process's own streams even if it is given others. A client would then
    // not see the end of kitbag's output until that child had ended too.
    let streams =
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()];
    for stream in streams {
        // SAFETY: The call fails on a stream that is missing.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
    // A child shares this process's console. If there is none, Windows would open a window for it.
    let hide = if console_processes().is_empty() { CREATE_NO_WINDOW } else { 0 };
    command.creation_flags(flags | hide);
}

/// The ids of the processes on this process's console. There are none if it has no console.
pub(super) fn console_processes() -> Vec<u32> {
    let mut ids = vec![0; 64];
    loop {
        // SAFETY: The buffer has room for as many ids as the call is told.
        let count = unsafe { GetConsoleProcessList(ids.as_mut_ptr(), ids.len() as u32) } as usize;
        let did_fit = count <= ids.len();
        ids.resize(count, 0);
        if did_fit {
            return ids;
        }
    }
}

/// Does nothing, since Windows lists a process by its program's file.
pub fn set_listed_name(_command: &mut Command, _name: &str) {}

/// Does nothing, since no watched child outlives this process.
pub fn pass_on_locks(_command: &mut Command, _locks: Vec<InheritedLock>) {}

#[cfg(feature = "scripts")]
pub struct Parent(Option<std::os::windows::io::OwnedHandle>);

#[cfg(feature = "scripts")]
impl Parent {
    pub fn of_this_process() -> Self {
        let processes = process_table::list().unwrap_or_default();
        let own = processes.iter().find(|process| process.id == std::process::id());
        Self(own.and_then(|own| process_table::open(own.parent).ok()))
    }

    pub fn is_alive(&self) -> bool {
        self.0.as_ref().is_some_and(|parent| !process_table::has_exited(parent))
    }
}

pub fn has_ended(id: u32) -> bool {
    match process_table::open(id) {
        Ok(process) => process_table::has_exited(&process),
        // The id 0 is the system's, and gets the same error as one that is free.
        Err(error) => id != 0 && is_error(&error, ERROR_INVALID_PARAMETER),
    }
}

/// Windows has no Ctrl-Z. A host that a debugger has stopped is waited for, as a busy one is.
pub async fn is_suspended(_id: u32) -> bool {
    false
}

pub fn command_to_end(id: u32) -> String {
    format!("taskkill /F /PID {id}")
}

pub fn unknown_status() -> ExitStatus {
    ExitStatus::from_raw(255)
}

/// Windows has no signals, but some exit codes say that a process did not end by its own choice.
pub fn fatal_signal(status: ExitStatus) -> Option<&'static str> {
    match status.code()? {
        code if code as u32 == KILLED => Some("kitbag"),
        STATUS_CONTROL_C_EXIT => Some("Ctrl-C or Ctrl-Break"),
        STATUS_ACCESS_VIOLATION => Some("an access violation"),
        STATUS_STACK_OVERFLOW => Some("a stack overflow"),
        STATUS_DLL_NOT_FOUND => Some("the lack of a DLL that it needs"),
        _ => None,
    }
}

pub fn was_killed_outright(status: ExitStatus) -> bool {
    matches!(status.code(), Some(STATUS_NO_MEMORY | STATUS_COMMITMENT_LIMIT))
}
