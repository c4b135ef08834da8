//! Windows lets a process have 16 million handles, so memory runs out before they do.

use std::fs::File;
use std::io;

use tokio::net::TcpStream;
use windows_sys::Win32::Networking::WinSock::WSAEMFILE;

use super::paths::NULL_DEVICE;

pub fn limit() -> Option<usize> {
    None
}

pub fn open_before(_stream: &TcpStream) -> usize {
    0
}

pub fn spare() -> Option<File> {
    File::open(NULL_DEVICE).ok()
}

pub fn limit_error() -> io::Error {
    io::Error::from_raw_os_error(WSAEMFILE)
}

pub fn is_limit_error(error: &io::Error) -> bool {
    error.raw_os_error() == Some(WSAEMFILE)
}

pub fn is_out_of_files() -> bool {
    false
}
