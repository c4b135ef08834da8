//! Job objects. A process that is in a job stays in it, and so does all that it starts. A process
//! that is put into a second job is in both.

use std::io;
use std::mem::offset_of;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{
    ERROR_ALREADY_EXISTS, ERROR_MORE_DATA, FALSE, HANDLE, SetLastError,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_BASIC_PROCESS_ID_LIST, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
    JobObjectBasicAccountingInformation, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, OpenJobObjectW, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::SystemServices::JOB_OBJECT_QUERY;

use super::security::{Descriptor, this_user};
use super::win32::{check, is_error, own, wide};

pub struct Job(OwnedHandle);

impl Job {
    pub fn with_limits(limits: u32) -> io::Result<Self> {
        // SAFETY: Both arguments are optional, and the handle is new.
        let job = Self(unsafe { own(CreateJobObjectW(null(), null())) }?);
        job.set_limits(limits)?;
        Ok(job)
    }

    /// Makes a job that this user's other processes can open. It fails if the name is taken.
    pub fn named(name: &str) -> io::Result<Self> {
        let name = wide(name);
        let descriptor = Descriptor::parse(&format!("D:P(A;;GA;;;{})", this_user()?))?;
        // SAFETY: The name ends in NUL, the descriptor outlives the call, and the handle is new.
        let job = unsafe {
            SetLastError(0);
            own(CreateJobObjectW(&descriptor.attributes(), name.as_ptr()))
        }?;
        let outcome = io::Error::last_os_error();
        if is_error(&outcome, ERROR_ALREADY_EXISTS) { Err(outcome) } else { Ok(Self(job)) }
    }

    /// Opens a named job, in order to ask which processes it contains.
    pub fn open(name: &str) -> io::Result<Self> {
        let name = wide(name);
        // SAFETY: The name ends in NUL, and the handle is new.
        unsafe { own(OpenJobObjectW(JOB_OBJECT_QUERY, FALSE, name.as_ptr())) }.map(Self)
    }

    pub fn set_limits(&self, limits: u32) -> io::Result<()> {
        let mut info = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        info.BasicLimitInformation.LimitFlags = limits;
        // SAFETY: The structure is that of the class, and its size is given.
        check(unsafe {
            SetInformationJobObject(
                self.0.as_raw_handle(),
                JobObjectExtendedLimitInformation,
                (&raw const info).cast(),
                size_of_val(&info) as u32,
            )
        })
    }

    pub fn add(&self, process: HANDLE) -> io::Result<()> {
        // SAFETY: The call fails on a handle that is no process's.
        check(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }

    /// The ids of the processes that are in the job now.
    pub fn members(&self) -> io::Result<Vec<u32>> {
        const FIRST_ID: usize =
            offset_of!(JOBOBJECT_BASIC_PROCESS_ID_LIST, ProcessIdList) / size_of::<usize>();
        let mut list = vec![0_usize; 64];
        loop {
            let buffer = list.as_mut_ptr().cast();
            let length = size_of_val(list.as_slice()) as u32;
            let class = JobObjectBasicProcessIdList;
            // SAFETY: The call writes at most `length` bytes.
            match check(unsafe {
                QueryInformationJobObject(self.0.as_raw_handle(), class, buffer, length, null_mut())
            }) {
                Ok(()) => break,
                Err(error) if is_error(&error, ERROR_MORE_DATA) => list = vec![0; 2 * list.len()],
                Err(error) => return Err(error),
            }
        }
        // SAFETY: The buffer is aligned, and begins with this structure.
        let count = unsafe {
            (*list.as_ptr().cast::<JOBOBJECT_BASIC_PROCESS_ID_LIST>()).NumberOfProcessIdsInList
        };
        Ok(list[FIRST_ID..].iter().take(count as usize).map(|id| *id as u32).collect())
    }

    pub fn is_empty(&self) -> bool {
        let class = JobObjectBasicAccountingInformation;
        ask::<JOBOBJECT_BASIC_ACCOUNTING_INFORMATION>(self.0.as_raw_handle(), class)
            .is_ok_and(|counts| counts.ActiveProcesses == 0)
    }

    pub fn kill(&self, exit_code: u32) {
        // SAFETY: The handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), exit_code) };
    }
}

/// The limits of the innermost job that this process is in. There are none if it is in no job.
pub fn own_limits() -> u32 {
    ask::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(null_mut(), JobObjectExtendedLimitInformation)
        .map_or(0, |info| info.BasicLimitInformation.LimitFlags)
}

/// Asks for one class of information. `T` is that class's structure, which holds only numbers.
fn ask<T: Default>(job: HANDLE, class: JOBOBJECTINFOCLASS) -> io::Result<T> {
    let mut answer = T::default();
    let buffer = (&raw mut answer).cast();
    let length = size_of::<T>() as u32;
    // SAFETY: The call writes at most `length` bytes.
    check(unsafe { QueryInformationJobObject(job, class, buffer, length, null_mut()) })?;
    Ok(answer)
}
