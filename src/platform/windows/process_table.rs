//! Listing the machine's processes, and opening one in order to ask about it.

use std::ffi::OsString;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{FALSE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

use super::win32::{check, own, text_in};

pub struct ListedProcess {
    pub id: u32,
    #[cfg_attr(not(feature = "scripts"), expect(dead_code, reason = "only the engine asks"))]
    pub parent: u32,
    /// The name of its program's file.
    pub name: OsString,
}

pub fn list() -> io::Result<Vec<ListedProcess>> {
    let mut processes = Vec::new();
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: The snapshot's handle is new, and `entry` states its own size.
    unsafe {
        let snapshot = own(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0))?;
        check(Process32FirstW(snapshot.as_raw_handle(), &mut entry))?;
        loop {
            processes.push(ListedProcess {
                id: entry.th32ProcessID,
                parent: entry.th32ParentProcessID,
                name: text_in(&entry.szExeFile),
            });
            if Process32NextW(snapshot.as_raw_handle(), &mut entry) == FALSE {
                return Ok(processes);
            }
        }
    }
}

/// While the handle is open, the id is given to no other process.
pub fn open(id: u32) -> io::Result<OwnedHandle> {
    // SAFETY: The handle is new.
    unsafe { own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, FALSE, id)) }
}

pub fn has_exited(process: &OwnedHandle) -> bool {
    // SAFETY: The handle is open.
    unsafe { WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_OBJECT_0 }
}
