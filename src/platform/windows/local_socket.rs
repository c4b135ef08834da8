//! Connections between processes of one user, through named pipes.
//!
//! Named pipes are not among a user's files: all users of a machine share one folder of them. So a
//! listener's path holds a small file with its pipe's name, and commands find that file as they
//! would find a socket.

use std::io::{self, ErrorKind, Write};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fs, mem};

use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeServer, ServerOptions};
use tokio::sync::Mutex;
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::{CancellationToken, DropGuard};
use windows_sys::Win32::Foundation::{ERROR_PIPE_BUSY, HANDLE};
use windows_sys::Win32::System::Pipes::{GetNamedPipeClientProcessId, GetNamedPipeServerProcessId};
use windows_sys::core::BOOL;

use super::permissions::{Writing, open_private};
use super::security::{Descriptor, is_this_user};
use super::win32::is_error;
use super::{pipe, rename};

/// The limit on any path in Windows.
pub const LONGEST_PATH: usize = 32_767;
/// A pipe is busy from when one client connects until the listener has made room for the next.
const BUSY_PAUSE: Duration = Duration::from_millis(5);

pub struct LocalListener {
    name: String,
    /// The instance of the pipe that the next client gets. The name lasts only while one exists.
    waiting: Mutex<NamedPipeServer>,
}

pub struct LocalStream {
    reader: pipe::Reader,
    writer: pipe::Writer,
    peer_process: Option<u32>,
}

impl LocalListener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = pipe::new_name()?;
        let waiting = Mutex::new(new_instance(&name, true)?);
        let draft = path.with_extension("new");
        open_private(&draft, Writing::New)?.write_all(name.as_bytes())?;
        rename::replace(&draft, path)?;
        Ok(Self { name, waiting })
    }

    pub async fn accept(&self) -> io::Result<LocalStream> {
        let mut waiting = self.waiting.lock().await;
        let connected = waiting.connect().await;
        // An instance that has failed is replaced too.
        let pipe = mem::replace(&mut *waiting, new_instance(&self.name, false)?);
        connected?;
        Ok(LocalStream::new(pipe, GetNamedPipeClientProcessId))
    }
}

fn new_instance(name: &str, is_first: bool) -> io::Result<NamedPipeServer> {
    let descriptor = Descriptor::private()?;
    let mut attributes = descriptor.attributes();
    let mut options = ServerOptions::new();
    options.first_pipe_instance(is_first).reject_remote_clients(true);
    // SAFETY: The attributes and their descriptor outlive the call.
    unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
}

impl LocalStream {
    pub async fn connect(path: &Path) -> io::Result<Self> {
        let name = fs::read_to_string(path)?;
        let random = name.strip_prefix(pipe::PREFIX);
        if !random.is_some_and(|random| random.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        let pipe = loop {
            match ClientOptions::new().open(&name) {
                Err(error) if is_error(&error, ERROR_PIPE_BUSY) => {
                    tokio::time::sleep(BUSY_PAUSE).await;
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(ErrorKind::ConnectionRefused.into());
                }
                opened => break opened?,
            }
        };
        // Once a host has been killed, any user can make a pipe of the same name. None can make it
        // in the name of another owner.
        if !is_this_user(&Descriptor::of(&pipe)?.owner()?) {
            return Err(io::Error::new(ErrorKind::ConnectionRefused, "it is another user's pipe"));
        }
        Ok(Self::new(pipe, GetNamedPipeServerProcessId))
    }

    fn new(
        pipe: impl AsyncRead + AsyncWrite + AsHandle + Send + Sync + 'static,
        ask_for_peer: unsafe extern "system" fn(HANDLE, *mut u32) -> BOOL,
    ) -> Self {
        let mut peer = 0;
        // SAFETY: The handle is a connected pipe's, and the call fills in `peer`.
        let is_known = unsafe { ask_for_peer(pipe.as_handle().as_raw_handle(), &mut peer) } != 0;
        let (reader, writer) = tokio::io::split(pipe);
        let peer_process = if is_known { Some(peer) } else { None };
        Self { reader: Box::new(reader), writer: Box::new(writer), peer_process }
    }

    pub fn peer_process(&self) -> Option<u32> {
        self.peer_process
    }

    pub fn into_pipes(self) -> io::Result<(pipe::Reader, pipe::Writer)> {
        Ok((self.reader, self.writer))
    }

    /// A pipe cannot be closed in one direction. So the reading half ends when the writing half is
    /// dropped, and the pipe closes once its reader has dropped that too.
    pub fn into_halves(self) -> (impl AsyncRead + Send + Unpin, impl AsyncWrite + Send + Unpin) {
        let dropped = CancellationToken::new();
        let writer = WritingHalf { writer: self.writer, _on_drop: dropped.clone().drop_guard() };
        let chunks = ReaderStream::new(self.reader).take_until(dropped.cancelled_owned());
        (StreamReader::new(Box::pin(chunks)), writer)
    }
}

struct WritingHalf {
    writer: pipe::Writer,
    _on_drop: DropGuard,
}

impl AsyncWrite for WritingHalf {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::super::security::{SYSTEM, this_user};
    use super::*;

    #[tokio::test]
    async fn a_pipe_admits_only_this_user_and_the_system() {
        let pipe = new_instance(&pipe::new_name().unwrap(), true).unwrap();
        let descriptor = Descriptor::of(&pipe).unwrap();
        let admitted: Vec<_> =
            descriptor.allowances().unwrap().into_iter().map(|it| it.sid).collect();
        assert_eq!(admitted, [this_user().unwrap(), SYSTEM]);
    }

    #[tokio::test]
    async fn a_client_refuses_a_pipe_of_another_owner_and_a_file_that_names_no_pipe() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("host.sock");
        let refusal = async |name: &str| {
            fs::write(&path, name).unwrap();
            LocalStream::connect(&path).await.err().unwrap()
        };
        let elsewhere = format!(r"{}\..\other", pipe::PREFIX);
        assert_eq!(refusal(&elsewhere).await.kind(), ErrorKind::ConnectionRefused);

        let name = pipe::new_name().unwrap();
        let descriptor = Descriptor::parse("O:BAD:(A;;FA;;;WD)").unwrap();
        let mut attributes = descriptor.attributes();
        let attributes = (&raw mut attributes).cast();
        // SAFETY: The attributes and their descriptor outlive the call.
        let made =
            unsafe { ServerOptions::new().create_with_security_attributes_raw(&name, attributes) };
        // Only an administrator can make a pipe that belongs to the group of administrators.
        if let Ok(_pipe) = made {
            assert_eq!(refusal(&name).await.to_string(), "it is another user's pipe");
        }
    }
}
