//! Pipes to and from a child, read and written on the runtime's own thread.
//!
//! The runtime cannot wait on an anonymous pipe, so these are named pipes with a random name and a
//! single instance. The child's end is an ordinary blocking handle, as programs expect.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{IntoRawHandle, OwnedHandle};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::windows::named_pipe::NamedPipeServer;
use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, FILE_READ_ATTRIBUTES,
    FILE_WRITE_ATTRIBUTES, PIPE_ACCESS_INBOUND, PIPE_ACCESS_OUTBOUND,
};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};

use super::security::Descriptor;
use super::win32::{own, wide};

/// Every pipe's name begins with this.
pub(super) const PREFIX: &str = r"\\.\pipe\kitbag-";
const BUFFER_BYTES: u32 = 1 << 16;

pub type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

pub fn to_child() -> io::Result<(Writer, PipeReader)> {
    // Node sets the mode of its input, and asks for that of its output.
    let (own_end, its_end) = pair(PIPE_ACCESS_OUTBOUND, GENERIC_READ | FILE_WRITE_ATTRIBUTES)?;
    Ok((Box::new(own_end), its_end.into()))
}

pub fn from_child() -> io::Result<(Reader, PipeWriter)> {
    let (own_end, its_end) = pair(PIPE_ACCESS_INBOUND, GENERIC_WRITE | FILE_READ_ATTRIBUTES)?;
    Ok((Box::new(own_end), its_end.into()))
}

/// A name that nobody can guess, and so cannot take first.
pub(super) fn new_name() -> io::Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    Ok(format!("{PREFIX}{}", hex::encode(random)))
}

fn pair(direction: u32, its_rights: u32) -> io::Result<(NamedPipeServer, OwnedHandle)> {
    let name = new_name()?;
    let wide_name = wide(&name);
    let descriptor = Descriptor::private()?;
    // SAFETY: The name ends in NUL, the descriptor outlives the call, and the handle is new.
    let own_end = unsafe {
        own(CreateNamedPipeW(
            wide_name.as_ptr(),
            direction | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
            PIPE_REJECT_REMOTE_CLIENTS,
            1,
            BUFFER_BYTES,
            BUFFER_BYTES,
            0,
            &descriptor.attributes(),
        ))
    }?;
    let its_end = File::options().access_mode(its_rights).open(&name)?;
    // SAFETY: The handle is a connected pipe's, was opened as overlapped, and has no other owner.
    let own_end = unsafe { NamedPipeServer::from_raw_handle(own_end.into_raw_handle()) }?;
    Ok((own_end, its_end.into()))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn more_than_the_pipes_hold_passes_through_a_child_and_then_they_end() {
        let (mut writer, mut its_input) = to_child().unwrap();
        let (mut reader, mut its_output) = from_child().unwrap();
        std::thread::spawn(move || io::copy(&mut its_input, &mut its_output).unwrap());
        let sent: Vec<u8> = (0..1_000_000_u32).map(|at| (at % 251) as u8).collect();
        let writing = async {
            for part in sent.chunks(300_000) {
                writer.write_all(part).await.unwrap();
            }
            drop(writer);
        };
        let mut received = Vec::new();
        tokio::join!(writing, reader.read_to_end(&mut received)).1.unwrap();
        assert!(received == sent);
    }
}
